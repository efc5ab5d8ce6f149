"""Checking what a reader yields, and sorting it into batches that are ready to store.

This runs outside the event loop.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from keepwell import lazy, limits, projects
from keepwell.config import check_namespace
from keepwell.errors import AccessDenied, InvalidInput
from keepwell.importing import export_lines, items, messages, speech
from keepwell.importing.digests import Work
from keepwell.importing.items import (
    ChatMessage,
    Counted,
    ImportedEntity,
    InProject,
    Item,
    Note,
    NoteLine,
    NotesFile,
    Notice,
    SessionEnd,
    Skipped,
    imported_id,
)
from keepwell.keys import digest
from keepwell.model import Record
from keepwell.operations import records
from keepwell.operations.arguments import Content, Json, Name, Names, RelationArgument, validated
from keepwell.operations.operation import checked
from keepwell.operations.storing import store_memory

_BATCH_RECORDS = 500
_BATCH_CHARS = 4_000_000
_NAME: TypeAdapter[str] = lazy.made(TypeAdapter, Name)
_JSON: TypeAdapter[Mapping[str, Any]] = lazy.made(TypeAdapter, Json)
_ENTITY_FIELDS: Mapping[str, TypeAdapter[Any]] = {
    "name": _NAME,
    "entity_type": lazy.made(TypeAdapter, Name | None),
    "attributes": _JSON,
    "observations": lazy.made(TypeAdapter, list[Content]),
    "relations": lazy.made(TypeAdapter, list[RelationArgument]),
    "tags": lazy.made(TypeAdapter, Names),
}

# Gives the namespace for an owner, or else for a project's folder.
ChooseNamespace = Callable[[str | None, str | None], str]


class NoteEntry(NamedTuple):
    where: str
    # Worked out from the source, so that every import of it gives the same one.
    id: str
    kind: str
    content: str
    # The fields of a `Record` that the source gave.
    fields: Mapping[str, Any]
    # The time that distinguishes it from the same text said or stored at another time.
    dated: datetime | None
    has_origin: bool
    is_repeat: bool
    supersedes: tuple[str, ...]
    line: NoteLine | None
    former_ids: Sequence[str]


class EntityEntry(NamedTuple):
    where: str
    entity: ImportedEntity
    is_repeat: bool


class RecordEntry(NamedTuple):
    where: str
    record: Record
    is_repeat: bool
    # The same export has this fact under another id too, so the two must not be merged.
    is_kept_apart: bool


class MessageEntry(NamedTuple):
    where: str
    message: ChatMessage
    is_repeat: bool


Entry = NoteEntry | MessageEntry | EntityEntry | RecordEntry | NotesFile


class ImportBatch(NamedTuple):
    by_namespace: dict[str, list[Entry]]
    skipped: list[Skipped]
    notices: list[str]
    counted: Counter[str]
    # The sessions whose last messages are in this batch or an earlier one.
    sessions: dict[str, list[Work]]


def is_from_notes(entry: Entry) -> bool:
    """True for a file of notes, and for its lines."""
    return isinstance(entry, NotesFile) or (isinstance(entry, NoteEntry) and entry.line is not None)


def namespace_for(owner: str) -> str:
    """Return the owner's name, or a similar and unique name if theirs is not valid for a namespace."""
    try:
        return check_namespace(owner)
    except InvalidInput:
        plain = re.sub(r"[^\w@]+", "-", owner).strip("-")[: limits.NAMESPACE_CHARS - 7]
        return f"{plain}-{digest(ascii(owner))[:6]}"


def batches(found: Iterable[Item], place: ChooseNamespace) -> Generator[ImportBatch]:
    batch, count, size = ImportBatch({}, [], [], Counter(), {}), 0, 0
    folder = None
    with closing(_Seen()) as seen:
        for item in _fit_to_keep(_by_project(found)):
            if isinstance(item, Counted):
                batch.counted[item.what] += item.count
                continue
            if isinstance(item, InProject):
                folder = item.folder
                continue
            if isinstance(item, SessionEnd):
                batch.sessions.setdefault(place(None, folder), []).append(item.work)
            elif isinstance(item, NotesFile):
                batch.by_namespace.setdefault(place(None, folder), []).append(item)
            elif isinstance(item, Notice):
                batch.notices.append(item.text)
            elif isinstance(item, Skipped):
                batch.skipped.append(item)
            else:
                try:
                    namespace = place(item.owner, folder)
                    entry = _entry(item, namespace, seen)
                    batch.by_namespace.setdefault(namespace, []).append(entry)
                    size += len(repr(entry))
                except (InvalidInput, AccessDenied) as error:
                    batch.skipped.append(Skipped(item.where, str(error)))
            count += 1
            if count >= _BATCH_RECORDS or size >= _BATCH_CHARS:
                yield batch
                batch, count, size = ImportBatch({}, [], [], Counter(), {}), 0, 0
    yield batch


def _by_project(found: Iterable[Item]) -> Iterator[Item]:
    """Drop the items of projects that have a `.no-keepwell` file."""
    folders: dict[str | None, str] = {}
    is_left_out = False
    for item in found:
        if isinstance(item, InProject):
            if item.folder and item.session:
                folders[item.session] = item.folder
            item.folder = item.folder or folders.get(item.session)
            was_left_out, is_left_out = is_left_out, bool(item.folder and projects.is_left_out(item.folder))
            if is_left_out and not was_left_out:
                yield Counted(f"sessions and notes of folders with {projects.LEFT_OUT}")
        if not is_left_out:
            yield item


def _fit_to_keep(found: Iterable[Item]) -> Iterator[Item]:
    """Remove private passages from notes, and also credentials from those that come from chats."""
    for item in found:
        written = item.arguments.get("content") if isinstance(item, Note) else None
        if not isinstance(item, Note) or not isinstance(written, str) or len(written) > limits.CONTENT_CHARS:
            yield item
            continue
        kept = messages.fit_to_keep(written) if item.is_chat or item.role else speech.without_private(written)
        if kept != written and written.strip():
            yield from messages.removals(written, kept)
            item.arguments, item.written = item.arguments | {"content": kept}, written
        if kept or not item.written:
            yield item


class _Seen:
    """Counts what this import has seen. It keeps digests in a temporary file, so that memory use does not grow."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (digest TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def before(self, *parts: object) -> int:
        """How often these have been passed before."""
        key = digest(ascii(parts))
        if self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, 0)", (key,)).rowcount:
            return 0
        self._db.execute("UPDATE seen SET times = times + 1 WHERE digest = ?", (key,))
        return int(self._db.execute("SELECT times FROM seen WHERE digest = ?", (key,)).fetchone()[0])

    def close(self) -> None:
        self._db.close()


def _entry(item: items.Storable, namespace: str, seen: _Seen) -> Entry:
    if isinstance(item, Note):
        return _note(item, namespace, seen)
    if isinstance(item, ChatMessage):
        return _message(item, namespace, seen)
    if isinstance(item, ImportedEntity):
        fields = {name: validated(name, adapter, getattr(item, name)) for name, adapter in _ENTITY_FIELDS.items()}
        return EntityEntry(item.where, replace(item, **fields), bool(seen.before(namespace, fields)))
    record = export_lines.record_of(item.values)
    given_time = record.occurred_at != record.created_at and record.occurred_at
    is_repeat = bool(seen.before(namespace, record.encode()))
    is_kept_apart = bool(seen.before(namespace, item.export, record.key, record.role, given_time))
    return RecordEntry(item.where, record, is_repeat, is_kept_apart)


def _message(message: ChatMessage, namespace: str, seen: _Seen) -> MessageEntry:
    message.session, message.role = validated("session", _NAME, message.session), validated("role", _NAME, message.role)
    message.metadata = validated("metadata", _JSON, _owner_label(message.owner, namespace) | dict(message.metadata))
    # Two texts under one id are two messages.
    is_repeat = bool(seen.before(namespace, message.id, message.content))
    if seen.before(namespace, message.id) and message.origin and not is_repeat:
        message.id, message.origin = imported_id(message.id, message.content), None
    return MessageEntry(message.where, message, is_repeat)


def _owner_label(owner: str | None, namespace: str) -> dict[str, Any]:
    """Metadata that says whose it is, where the namespace does not."""
    if owner and owner != "default" and namespace_for(owner) != namespace:
        return {"owner": validated("owner", _NAME, owner)}
    return {}


def _note(note: Note, namespace: str, seen: _Seen) -> NoteEntry:
    given = checked(store_memory, note.arguments)
    content, supersedes = given.pop("content"), given.pop("supersedes", ())
    kind = given.pop("memory_type", "episodic" if note.role else "long_term")
    role = note.role and validated("role", _NAME, note.role).lower()
    given["metadata"] = _owner_label(note.owner, namespace) | given.get("metadata", {})
    created_at = note.created_at or note.updated_at
    fields = records.stored_fields(**given, role=role, created_at=created_at, updated_at=note.updated_at or created_at)
    # A message that has only its conversation's time may well be said twice.
    dated_by_source = None if role else created_at
    if note.line and note.line.file.path:
        # The day on which a file was last changed says nothing about one of its lines.
        dated_by_source = note.created_at
    dated = fields.get("occurred_at") or dated_by_source
    fact = (kind, fields.get("author"), fields.get("session"), role, dated)
    repeats, former_ids = seen.before(namespace, content, fact), list(note.former_ids)
    can_recur = kind == "episodic" and dated is None
    is_repeat = bool(repeats) and not can_recur
    if note.origin is None:
        occurrence = repeats if can_recur else 0
        id = items.by_text(content, *fact, occurrence)
        # Earlier releases made the id from another text or date; see `formats/former_ids.py`.
        if note.read_before and note.read_before != (content, fields.get("occurred_at")):
            was_dated = note.read_before[1] or dated_by_source
            before = (note.read_before[0], *fact[:-1], was_dated)
            times_before = seen.before(namespace, "before", before)
            if not times_before or (kind == "episodic" and not was_dated):
                former_ids.append(items.by_text(*before, repeats=times_before))
        if note.written:
            former_ids.append(items.by_text(note.written, *fact, occurrence))
    else:
        origin = ascii((note.owner, note.origin))
        is_same = seen.before(namespace, origin, content)
        # Two texts under one id at one time are two memories, not an edit.
        is_clash = seen.before(namespace, origin, fields.get("updated_at")) and not is_same
        id = items.by_origin(note.owner, note.origin, content if is_clash else None)
        is_repeat = is_repeat or bool(is_same)
    former_ids = [former for former in former_ids if former != id]
    has_origin = note.origin is not None
    return NoteEntry(
        note.where, id, kind, content, fields, dated, has_origin, is_repeat, supersedes, note.line, former_ids
    )
