"""Markdown notes: CLAUDE.md, MEMORY.md and its topic files, diaries, and the marks of basic-memory."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from keepwell import limits
from keepwell.importers import dates
from keepwell.importers.containers import decoding, front_matter, markdown
from keepwell.importers.containers.files import File
from keepwell.importers.fields import Fields, Reading, clean, fold, read_record
from keepwell.importers.items import Entity, Item, Note, Skipped

_CREATED = ("created", "created_at", "date")
_UPDATED = ("modified", "updated", "updated_at")
_READ = frozenset(map(fold, (*_CREATED, *_UPDATED, "tags", "type", "author", "metadata", "originSessionId")))
# Not a checkbox, a time code or a link.
_OBSERVATION = re.compile(r"\[(?![ xX/>?-]\]|[\d:.]+\])([^\[\]()\n]{1,60})\]\s+(?=\S)")
_TAG = re.compile(r"(?<!\S)(?:#(?!\d+\b)[\w/-]{1,100})+")
_LINK = re.compile(r"\[\[([^\[\]\n|]{1,200})(?:\|[^\[\]\n]{0,200})?\]\]")
_RELATION = re.compile(rf"""(?:"([^"\n]{{1,100}})"|([\w-]{{1,100}}))?\s*{_LINK.pattern}(?:\s*\(([^\n]*)\))?""")
_INDEX_LINE = re.compile(r"\[[^\]\n]*\]\(([^()\n]+\.md)\)")
_INCLUDE = re.compile(r"@\S+")
_MARKED = re.compile(r"\A\s*?---\n[\w-]+:|^#{1,6} \S", re.MULTILINE)


def looks_like_markdown(head: str) -> bool:
    return bool(_MARKED.search(head[:20_000]))


def read(file: File, head: str) -> Reading:
    values, taken = front_matter.split(head)
    # Claude Code nests some of its fields.
    values = (nested if isinstance(nested := values.get("metadata"), dict) else {}) | values
    return Reading("markdown", read_record(lambda fields: _statements(fields, taken), values, str(file), file))


def _statements(fields: Fields, skipped_lines: int) -> Iterator[Item]:
    file, title = fields.file, fields.text("title")
    name, tags = title or clean(file.path.stem), fields.tags("tags")
    created, updated = fields.time(*_CREATED), fields.time(*_UPDATED)
    shared: dict[str, Any] = {
        "category": ", ".join(fields.tags("type")) or None,
        "session": fields.text("originSessionId"),
    }
    shared |= {
        "author": ", ".join(fields.tags("author")),
        "metadata": fields.others(_READ) | {"file": clean(file.path.name)},
    }
    is_empty, is_entity = True, fields.has("permalink")
    for block in markdown.blocks(
        map(_clean_line, islice(decoding.lines(file), skipped_lines, None)), skipped_lines + 1
    ):
        where, is_empty = f"{file} line {block.line}", False
        relation = _RELATION.fullmatch(block.text) if block.is_item else None
        links = [relation[3]] if relation else _LINK.findall(block.text) if is_entity else []
        if links:
            kind = (relation and (relation[1] or relation[2])) or "links_to"
            relations = [{"type": kind, "target": target} for target in links]
            yield Entity(
                where, name, shared["category"], relations=relations, tags=tags, created_at=created, updated_at=updated
            )
        reason = _why_no_statement(block, file)
        if reason:
            yield Skipped(where, reason)
        elif not relation or relation[4]:
            yield Note(where, _arguments(block, title, tags, shared), created_at=created, updated_at=updated)
    if is_empty and (description := fields.text("description", "title")):
        yield Note(str(file), shared | {"content": description, "tags": tags}, created_at=created, updated_at=updated)
    elif is_empty:
        yield Skipped(str(file), "It holds nothing but headings and comments.")


def _why_no_statement(block: markdown.Block, file: File) -> str | None:
    if all(map(_INCLUDE.fullmatch, block.text.split("\n"))):
        return "It only includes another file; import that file too."
    if block.is_item and (link := _INDEX_LINE.match(block.text)) and file.beside(link[1]):
        return "It is an index entry for a file that is imported itself."
    return None


def _arguments(block: markdown.Block, title: str | None, tags: list[str], shared: dict[str, Any]) -> dict[str, Any]:
    arguments = dict(shared)
    # A diary has its days in its headings or its file names.
    days = (dates.ISO_DAY.search(place) for place in (*reversed(block.headings), shared["metadata"]["file"]))
    arguments["occurred_at"] = next((day[0] for day in days if day), None)
    if block.is_item and (observation := _OBSERVATION.match(block.text)):
        if dates.ISO_DAY.fullmatch(observation[1]):
            arguments["occurred_at"] = observation[1]
        else:
            arguments["category"] = observation[1]
        block = block._replace(text=block.text[observation.end() :])
    own_tags = [tag for run in _TAG.findall(block.text) for tag in run.split("#") if tag] if block.is_item else []
    headings = [heading for heading in block.headings if fold(heading) not in ("observations", "relations")]
    if title:
        headings = [title[: limits.NAME_CHARS], *[heading for heading in headings if heading != title][-1:]]
    content = block._replace(headings=tuple(headings)).with_heading()
    return arguments | {"content": content, "tags": list(dict.fromkeys([*tags, *own_tags]))[: limits.TAGS]}


def _clean_line(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))] + clean(line)
