"""mem0, self-hosted and hosted, and OpenMemory."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise

from keepwell import limits, times
from keepwell.importing.containers import files, markdown
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.json_stream import ANY, Document
from keepwell.importing.fields import Fields, Recognised, Shape, read_record
from keepwell.importing.items import ImportedEntity, Item, Note, Notice, Skipped

# What `get_all()` returns unless it is asked for more.
_DEFAULT_PAGE = 20
_PLUGIN_START = re.compile(r"^---\nid:.*\ncreated_at:.*\n(?:.*\n){0,5}confidence:", re.MULTILINE)


def read_memory(record: Fields) -> Iterator[Item]:
    expiry = record.time("expiration_date")
    arguments = {
        "content": record.required("memory"),
        "tags": record.tags("categories"),
        "author": record.text("actor_id", "attributed_to"),
        "session": record.text("run_id"),
        "metadata": record.mapping("metadata") | record.pick("agent_id", "app_id", "role", "type", "branch", "files"),
        # mem0 keeps a memory until the end of that day.
        "expires_at": expiry and times.parse(expiry.date(), "expiration_date", end=True),
    }
    origin, owner = record.origin("mem0", "id"), record.text("user_id", "agent_id")
    yield Note(record.where, arguments, origin, owner, record.time("created_at"), record.time("updated_at"))


def is_copy(file: SourceFile) -> bool:
    """OpenMemory's zip has its memories twice, and only `memories.json` says whose they are."""
    return file.path.name == "memories.jsonl.gz" and file.beside("memories.json") is not None


def read_document(document: Document) -> Recognised | None:
    fields = document.fields
    if fields.has("export_meta", "apps"):
        return Recognised("openmemory", _open_memory(document))
    if any(map(_is_memory, fields.objects(fields.get("results")))):
        return Recognised("mem0", _results(document))
    return None


def read_markdown(file: SourceFile, head: str) -> Recognised | None:
    """The export of its editor plugin, in which each memory has front matter of its own."""
    if _PLUGIN_START.search(head[:2_000]):
        return Recognised("mem0", _plugin_export(file))
    return None


def _read_open_memory(
    record: Fields, owner: str | None = None, tags: dict[str, list[str]] | None = None
) -> Iterator[Item]:
    state = record.word("state")
    if state == "deleted":
        yield Skipped(record.where, "It was deleted in OpenMemory.")
        return
    arguments = {
        "content": record.required("content"),
        "tags": record.tags("categories") or (tags or {}).get(record.text("id") or ""),
        "metadata": record.mapping("metadata") | record.pick("app", *(["state"] if state != "active" else [])),
    }
    origin = record.origin("openmemory", "id")
    yield Note(record.where, arguments, origin, owner, record.time("created_at"), record.time("updated_at"))


def _results(document: Document) -> Iterator[Item]:
    count, owners = 0, set[str | None]()
    for item in document.read(read_memory, "results", ANY):
        count += 1
        if isinstance(item, Note) and len(owners) < 2:
            owners.add(item.owner)
        yield item
    # A relation does not say whose it is.
    read = partial(_read_relation, owner=next(iter(owners), None)) if len(owners) < 2 else _skip_relation
    if document.fields.get("relations"):
        yield from document.read(read, "relations", ANY)
    if document.fields.get("next"):
        yield Notice(f"{document.file} is only one page of the memories in mem0; import the other pages too.")
    elif count == _DEFAULT_PAGE and not document.fields.has("next"):
        yield Notice(f"{document.file} has exactly 20 memories, as mem0 returns by default; raise top_k to get all.")


def _read_relation(record: Fields, owner: str | None) -> Iterator[Item]:
    relation = {"type": record.required("relationship"), "target": record.required("destination", "target")}
    yield ImportedEntity(record.where, record.required("source"), relations=[relation], owner=owner)


def _skip_relation(record: Fields) -> Iterator[Item]:
    yield Skipped(record.where, "The file has several users, and does not say whose relation this is.")


def _open_memory(document: Document) -> Iterator[Item]:
    def records(key: str) -> Iterator[Fields]:
        return (document.fields.nested(each) for _, each in document.values(key, ANY) if isinstance(each, dict))

    names = {category.text("id"): category.text("name") for category in records("categories")}
    tags: dict[str, list[str]] = {}
    for link in records("memory_categories"):
        name = names.get(link.text("category_id"))
        if name and (id := link.text("memory_id")):
            tags.setdefault(id, []).append(name)
    owner = document.fields.child("user").text("user_id")
    yield from document.read(partial(_read_open_memory, owner=owner, tags=tags), "memories", ANY)


def _plugin_export(file: SourceFile) -> Iterator[Item]:
    block, start = "", 1
    for number, (line, following) in enumerate(pairwise(chain(files.lines(file), ["", ""])), 1):
        if not line or (line == "---\n" and following.startswith("id:")):
            values, taken = markdown.front_matter(block)
            if values:
                memory = block.split("\n", taken)[-1].strip().removesuffix("---")
                yield from read_record(read_memory, values | {"memory": memory}, f"{file} line {start}", file)
            block, start = "", number
        # Past this size it is refused anyway.
        if len(block) < 2 * limits.CONTENT_CHARS:
            block += line


def _is_memory(record: Fields) -> bool:
    return record.has("id", "memory")


SHAPES = (
    Shape("mem0", _is_memory, read_memory),
    Shape("openmemory", lambda record: record.has("id", "content", "state", "app"), _read_open_memory),
)
