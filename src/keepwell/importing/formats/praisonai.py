"""PraisonAI: the folder of its FileMemory, that memory's export and checkpoints, and its SQLite tables."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from keepwell.errors import InvalidInput
from keepwell.importing import messages
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.json_stream import ANY, Document
from keepwell.importing.fields import Fields, Recognised, Shape
from keepwell.importing.items import ImportedEntity, Item, Note

_FORMAT = "praisonai"
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# PraisonAI makes up such a user id at each start if the agent has no user.
_NOBODY = re.compile(r"agent-[0-9a-f]{12}")
_TIERS = ("long_term.json", "short_term.json", "entities.json", "episodic")


def is_not_current(file: SourceFile) -> bool:
    """True for its settings file and its checkpoints, which hold only earlier states."""
    if file.path.name == "config.json":
        return any(map(file.beside, _TIERS)) or ".praisonai" in file.path.parts
    return file.path.parent.name == "checkpoints" and file.path.parent.parent / "config.json" in file.collection


def read_document(document: Document) -> Recognised | None:
    fields, folder_owner = document.fields, _folder_owner(document.file)
    if fields.has("short_term", "long_term"):
        return Recognised(_FORMAT, _export(document, _owner(fields.text("user_id"))))
    if fields.has("memory_export"):
        owner = _owner(fields.child("memory_export").text("user_id"))
        return Recognised(_FORMAT, _export(document, owner, "memory_export"))
    if fields.has("conversation_history", "long_term_snapshot"):
        return Recognised(_FORMAT, _session(document, folder_owner or _owner(fields.text("user_id"))))
    is_no_entities = document.outline == {} and document.file.path.name == "entities.json"
    values = fields.objects(list(fields.values.values()))
    if is_no_entities or any(each.has("name", "relationships") for each in values):
        return Recognised(_FORMAT, document.read(partial(_read_entity, owner=folder_owner), ANY))
    return None


def _owner(name: str | None) -> str | None:
    return None if not name or _NOBODY.fullmatch(name) else name


def _folder_owner(file: SourceFile) -> str | None:
    """The name of the user's folder, if the file was found in one."""
    folder = file.path.parent.parent if file.path.parent.name in ("episodic", "sessions") else file.path.parent
    # Files that were zipped without their folder have only the zip's name.
    is_known = folder / "config.json" in file.collection and (file.on_disk or len(folder.parts) > 1)
    return _owner(folder.name) if is_known else None


def _read_item(record: Fields, kind: str, owner: str | None, session: str | None = None) -> Iterator[Item]:
    metadata = record.mapping("metadata")
    importance = record.number("importance")
    arguments = {
        "content": record.required("content", "summary"),
        "memory_type": kind,
        "importance": importance and min(max(importance, 0), 1),
        "quality": _quality(record.nested(metadata)),
        "metadata": metadata | record.pick("source_type", "source_count"),
        "session": session,
    }
    times = record.time("created_at", "timestamp"), record.time("updated_at")
    yield Note(record.where, arguments, record.origin(_FORMAT, "id"), owner, *times)


def _quality(metadata: Fields) -> float | None:
    # Metadata is free-form, and one of PraisonAI's two scores goes up to 10.
    with suppress(InvalidInput):
        score = metadata.number("quality")
        if score is not None and 0 <= score <= 10:
            return score / 10 if score > 1 else score
    return None


def _read_tier(record: Fields) -> Iterator[Item]:
    """Only its file's name says which type an item has."""
    name = record.file.path.name.lower()
    kind = "long_term"
    if _DAY.match(name):
        kind = "episodic"
    elif name.startswith("short_term"):
        kind = "short_term"
    return _read_item(record, kind, _folder_owner(record.file))


def _read_row(record: Fields) -> Iterator[Item]:
    kind = "short_term" if record.text("table") == "short_term_memory" else "long_term"
    return _read_item(record, kind, _owner(record.child("metadata").text("user_id")))


def _read_entity(record: Fields, owner: str | None) -> Iterator[Item]:
    links = map(record.nested, record.sequence("relationships"))
    yield ImportedEntity(
        record.where,
        record.required("name"),
        record.text("entity_type"),
        record.mapping("attributes"),
        relations=[{"type": link.required("type"), "target": link.required("target")} for link in links],
        owner=owner,
        created_at=record.time("created_at"),
        updated_at=record.time("updated_at"),
    )


def _export(document: Document, owner: str | None, *path: str) -> Iterator[Item]:
    # Long-term comes first, because a promoted item is in both lists.
    for key, kind in (("long_term", "long_term"), ("short_term", "short_term"), ("summaries", "long_term")):
        yield from document.read(partial(_read_item, kind=kind, owner=owner), *path, key, ANY)
    yield from document.read(partial(_read_entity, owner=owner), *path, "entities", ANY)


def _session(document: Document, owner: str | None) -> Iterator[Item]:
    name = document.fields.text("name") or document.file.path.stem
    conversation = messages.Conversation(_FORMAT, name, document.fields.time("saved_at"), owner=owner)

    def read_message(record: Fields) -> Iterator[Item]:
        return conversation.message(record.where, record.required("role"), record.required("content"))

    yield from document.read(read_message, "conversation_history", ANY)
    # Imported as episodes, because old items would push newer ones out of short-term memory.
    yield from document.read(partial(_read_item, kind="episodic", owner=owner, session=name), "short_term", ANY)


def _is_item(record: Fields) -> bool:
    return record.has("content", "importance", "access_count") or record.has("summary", "source_type", "source_count")


SHAPE = Shape(_FORMAT, _is_item, _read_tier)
ROW = Shape(_FORMAT, lambda record: record.get("table") in ("short_term_memory", "long_term_memory"), _read_row)
