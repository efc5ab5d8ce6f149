"""Markdown notes: CLAUDE.md, MEMORY.md and its topic files, diaries, vaults, and the marks of basic-memory."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

from keepwell import limits
from keepwell.importing import dates, markup
from keepwell.importing.containers import decoding, front_matter, markdown
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.statements import NoteStatement
from keepwell.importing.fields import Fields, Recognised, clean, fold, read_record
from keepwell.importing.formats import note_pages, old_ids
from keepwell.importing.formats.note_pages import NotesPage
from keepwell.importing.items import Counted, ImportedEntity, Item, Skipped

_TAG = re.compile(r"(?<!\S)(?:#(?!\d+\b)[\w/-]{1,100})+")
_RELATION = re.compile(rf"""(?:"([^"\n]{{1,100}})"|([\w-]{{1,100}}))?\s*{markup.LINK.pattern}(?:\s*\(([^\n]*)\))?""")
_INDEX_LINE = re.compile(r"\[[^\]\n]*\]\(([^()\n]+\.md)\)")
_INCLUDE = re.compile(r"@\S+")
_MARKED = re.compile(r"\A\s*?---\n[\w -]+:|^#{1,6} \S", re.MULTILINE)
_TITLED = re.compile(r"^# \S|^\S.*\n=+$", re.MULTILINE)
_DATE_LINE = re.compile(r"\W{0,3}([\w ]{1,20}?)[*_]{0,2}:[*_]{0,2} (.{6,60})")
_DATE_NAMES = frozenset(map(fold, (*note_pages.CREATED, *note_pages.UPDATED)))
# Properties that tell a program how to show or file the note.
_HOUSEKEEPING = _DATE_NAMES | set("title name tags permalink metadata originsessionid nodetype cssclasses id".split())  # noqa: SIM905


def looks_like_markdown(head: str) -> bool:
    """For a file whose name does not say."""
    return bool(_MARKED.search(head[:20_000]))


def read(file: SourceFile, head: str) -> Recognised:
    """A memory for each statement, or one for the note's properties if it has nothing else."""
    values, taken = front_matter.split(head)
    if not values:
        values, taken = _outliner_properties(head)
    # Claude Code nests some of its fields.
    if isinstance(values.get("metadata"), dict):
        values = values["metadata"] | values
    is_titled = bool(_TITLED.search(head[:20_000])) or "description" in values
    return Recognised("markdown", read_record(partial(_read, taken, is_titled), values, str(file), file))


def _outliner_properties(head: str) -> tuple[dict[str, Any], int]:
    """Logseq's `name:: value` lines at the top of a page."""
    values = {}
    for line in head[:20_000].split("\n"):
        found = markup.PROPERTY.fullmatch(line)
        if not found or found[1] in values:
            break
        values[found[1]] = markup.plain(found[2])
    return values, len(values)


def _read(taken: int, is_titled: bool, fields: Fields) -> Iterator[Item]:
    page, written = NotesPage(fields, is_named_by_slug=not is_titled), old_ids.Written(taken + 1)
    lines = written.keep(map(_clean_line, islice(decoding.lines(fields.file), taken, None)))
    passed_over: Counter[str] = Counter()
    # The days that lines such as `Date: …` give their sections.
    given_days: dict[tuple[str, ...], datetime] = {}
    former_ids, is_empty = old_ids.FormerIds(fields), True
    for statement in markdown.cut(markup.visible(lines, passed_over), passed_over, taken + 1):
        former = former_ids.in_markdown(statement, written.text_of(statement))
        is_only_day = _note_days(page, statement, given_days)
        if statement.is_lead or is_only_day or not markup.plain(statement.text):
            continue
        is_empty = False
        sections = (statement.headings[:depth] for depth in range(len(statement.headings), -1, -1))
        yield from _items(page, statement, next(filter(None, map(given_days.get, sections)), None), former)
    if is_empty:
        yield _properties(page)
    yield from (Counted(what, count) for what, count in passed_over.items() if count)
    yield page.notes_file


def _note_days(page: NotesPage, statement: NoteStatement, given_days: dict[tuple[str, ...], datetime]) -> bool:
    """Lines such as `Date: …` date their section, and `Created: …` the file. True if it has no other lines."""
    lines, dating = markup.plain(statement.text[:1_000]).split("\n"), 0
    for found in filter(None, map(_DATE_LINE.fullmatch, lines)):
        name = fold(found[1])
        day = page.read_day(found[2]) if name in _DATE_NAMES and dates.is_alone(found[2]) else None
        if day is None:
            continue
        dating += 1
        if name == "date" or len(statement.headings) > 1:
            given_days[statement.headings] = day
        elif name in map(fold, note_pages.UPDATED):
            page.updated = day
        else:
            page.created = day
    return dating == len(lines)


def _items(page: NotesPage, statement: NoteStatement, day: datetime | None, former: str) -> Iterator[Item]:
    where, prose = f"{page.file} line {statement.line}", markup.prose(statement.text)
    is_entity = page.fields.has("permalink")
    relation = _RELATION.fullmatch(statement.text) if statement.is_item else None
    kind, targets = "links_to", [link[1] for link in markup.LINK.finditer(prose) if is_entity]
    if relation:
        kind, targets = relation[1] or relation[2] or kind, [relation[3]]
    if targets:
        name = page.title or clean(page.file.path.stem)
        relations = [{"type": kind, "target": target} for target in targets]
        entity = ImportedEntity(where, name, page.shared["category"], relations=relations, tags=page.tags)
        yield replace(entity, created_at=page.created, updated_at=page.updated)
    reason = _why_no_statement(statement, page.file)
    if reason:
        yield Skipped(where, reason)
    # Elsewhere, "Met [[Ann]]" is a sentence as well.
    elif not relation or relation[5] or statement.leads or not (is_entity or _is_plainly_a_relation(statement)):
        own_tags = " ".join(_TAG.findall(prose) if statement.is_item else []).replace("#", " ").split()
        words, label = _labelled(statement)
        arguments: dict[str, Any] = {"tags": list(dict.fromkeys([*page.tags, *own_tags]))[: limits.TAGS]}
        if label:
            arguments["category"] = label
        note = page.note(statement._replace(text=words), day, **arguments)
        note.former_ids = [former]
        yield note


def _is_plainly_a_relation(statement: NoteStatement) -> bool:
    is_typed = statement.text.startswith('"') or "_" in statement.text.partition("[[")[0]
    return is_typed or "relations" in map(fold, statement.headings)


def _labelled(statement: NoteStatement) -> tuple[str, str | None]:
    """Its plain text, and the label of `- [label] text` unless that is a date."""
    label = old_ids.LABEL.match(statement.text) if statement.is_item else None
    if label is None or label[1].startswith("!"):
        return markup.plain(statement.text), None
    words = f"{label[1]}: {markup.plain(statement.text[label.end() :])}"
    if dates.is_alone(label[1]):
        return words, None
    return words, label[1]


def _why_no_statement(statement: NoteStatement, file: SourceFile) -> str | None:
    if all(map(_INCLUDE.fullmatch, statement.text.split("\n"))):
        return "It only includes another file; import that file too."
    link = _INDEX_LINE.match(statement.text)
    if statement.is_item and link and file.beside(link[1]):
        return "It is an index entry for a file that is imported itself."
    return None


def _properties(page: NotesPage) -> Item:
    fields = page.fields
    description = fields.text("description")
    named = {name: _spelt_out(value) for name, value in fields.others(_HOUSEKEEPING | {"description"}).items()}
    said = [description, *(f"{name}: {value}" for name, value in named.items() if value)]
    words = markup.plain(clean("; ".join(filter(None, said))))
    if not (words or page.title):
        return Skipped(str(page.file), "It holds nothing but headings and comments.")
    note = page.note(NoteStatement(1, (), (), words, False, range(1, 2)))
    note.arguments["content"] = note.arguments["content"].removesuffix(": ")
    note.former_ids = [old_ids.FormerIds(fields).of(description or page.title or "")]
    return note


def _spelt_out(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_spelt_out(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(filter(None, map(_spelt_out, value)))
    return str(value)


def _clean_line(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))] + clean(line)
