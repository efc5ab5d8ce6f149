"""The memories that another program keeps in Chroma, or in mem0's store, Qdrant."""

import io
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from keepwell import times
from keepwell.errors import InvalidInput, KeepwellError
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.fields import Fields, fold, read_record
from keepwell.importing.items import Item, Note, Notice
from keepwell.keys import digest
from keepwell.storage.adapters import chroma, mem0
from keepwell.storage.adapters.blocking import COLLECTION_PREFIX
from keepwell.storage.urls import Place

# mem0 keeps the text under this name, in Chroma too.
_TEXT = "data"
_DERIVED = ("hash", "text_lemmatized", "content_hash")
_TYPES = ("short_term", "long_term", "episodic")
# As the Atomic Agents memory example names them.
_CATEGORIES = {"core_memory": "core_bio", "event_memory": "event", "work_project_memory": "work_project"}
_UUID = re.compile(r"[0-9a-f-]{36}")


def read(url: str) -> Iterator[Item]:
    """Every collection that holds memories, or the one that `?collection=NAME` names."""
    kind, place = _KINDS[url.partition("://")[0].lower()], Place(url, ("collection",))
    source = SourceFile(PurePosixPath(place.location), 0, io.BytesIO)

    def records(client: Any, collection: str) -> Iterator[tuple[str, dict[str, Any]]]:
        with _reporting_errors(place):
            yield from kind.records(client, collection)

    with ExitStack() as resources:
        with _reporting_errors(place):
            if place.folder:
                place.folder = _copy_of(place.folder, kind.marker, resources)
            client = resources.enter_context(closing(kind.connect(place)))
            found = kind.collection_names(client)
        chosen = _choose(found, place)
        passed_over = [name for name in found if name not in chosen and "collection" not in place.options]
        if passed_over:
            yield Notice(f"These collections hold no memories and were left out: {', '.join(passed_over)}.")
        for name in chosen:
            for id, values in records(client, name):
                yield from read_record(partial(_note, name, id), values, f"{name} record {id[:40]!r}", source)


class _Kind(NamedTuple):
    # A file that every folder of this kind has.
    marker: str
    connect: Callable[[Place], Any]
    collection_names: Callable[[Any], list[str]]
    records: Callable[[Any, str], Iterator[tuple[str, dict[str, Any]]]]


def _chroma_records(client: Any, collection: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for id, document, metadata in chroma.documents(client, collection):
        values = dict(metadata or {})
        if document and _TEXT in values:
            values["source_data"] = values[_TEXT]
        yield id, (values | {_TEXT: document}) if document else values


def _mem0_records(client: Any, collection: str) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((str(point.id), point.payload or {}) for point in mem0.points(client, collection))


@contextmanager
def _reporting_errors(place: Place) -> Iterator[None]:
    try:
        yield
    except KeepwellError:
        raise
    except Exception as error:
        # These libraries have no error class of their own for most failures, and their messages can hold the key.
        cause, remedy = type(error).__name__, "readable and whole" if place.folder else "running and the URL is right"
        raise InvalidInput(f"Cannot read {place.location} ({cause}); check that it is {remedy}.") from None


def _copy_of(folder: Path, marker: str, resources: ExitStack) -> Path:
    """Opening a folder locks it, and upgrades it past what the program that owns it may be able to read."""

    def unrelated(parent: str, names: list[str]) -> list[str]:
        # Qdrant has one folder for all collections, and Chroma one for each.
        others = [name for name in names if not name.startswith((marker, "collection")) and not _UUID.fullmatch(name)]
        return others if Path(parent) == folder else []

    if not (folder / marker).is_file():
        raise InvalidInput(f"Cannot import {folder}: it has no {marker}; name the folder that holds that file.")
    scratch = resources.enter_context(tempfile.TemporaryDirectory(prefix="keepwell-", ignore_cleanup_errors=True))
    return shutil.copytree(folder, Path(scratch, "copy"), ignore=unrelated, copy_function=shutil.copyfile)


def _choose(names: list[str], place: Place) -> list[str]:
    wanted = place.options.get("collection")
    if wanted:
        if wanted not in names:
            raise InvalidInput(f"{place.location} has no collection {wanted}; it has {', '.join(names) or 'none'}.")
        return [wanted]
    # mem0 keeps an index of names beside each collection, and a record of its own use.
    internal = {"mem0migrations", *(f"{name}_entities" for name in names)}
    chosen = [name for name in names if name not in internal and not name.startswith(COLLECTION_PREFIX)]
    if chosen:
        return chosen
    raise InvalidInput(f"{place.location} has no collection of memories; Keepwell's own vectors come without text.")


def _note(collection: str, id: str, fields: Fields) -> Iterator[Item]:
    """Metadata is free-form, so a value that does not fit the field of its name stays metadata."""
    used = {fold(name) for name in (_TEXT, *_DERIVED)}

    def take(read: Callable[[str], Any], *names: str) -> Any:
        for name in names:
            with suppress(InvalidInput):
                value = read(name)
                if value not in (None, []):
                    used.add(fold(name))
                    return value
        return None

    def share(name: str) -> float | None:
        number = fields.number(name)
        if number is not None and 0 <= number <= 1:
            return number
        return None

    def end_of_day(name: str) -> datetime | None:
        return (day := fields.time(name)) and times.parse(day.date(), name, end=True)

    content = fields.text(_TEXT)
    if content is None:
        raise InvalidInput("It has no text.")
    arguments = {
        "content": content,
        "memory_type": take(lambda name: fields.word(name) if fields.word(name) in _TYPES else None, "memory_type"),
        "category": take(fields.text, "category")
        or take(lambda name: _CATEGORIES.get(fields.word(name)), "memory_type"),
        "tags": take(fields.tags, "tags", "categories"),
        "importance": take(share, "importance"),
        "quality": take(share, "quality"),
        "author": take(fields.text, "actor_id", "attributed_to", "author"),
        "session": take(fields.text, "run_id", "session_id"),
        "expires_at": take(end_of_day, "expiration_date"),
    }
    # mem0 uses the same id in its exports. Other programs' ids are often counters, which repeat across stores.
    is_from_mem0 = fields.has("hash") and _UUID.fullmatch(id)
    note = Note(
        fields.where,
        {name: value for name, value in arguments.items() if value is not None},
        origin=f"mem0:{id}" if is_from_mem0 else f"chroma:{digest(collection, id, content)}",
        owner=take(fields.text, "user_id", "agent_id"),
        created_at=take(fields.time, "created_at", "timestamp", "date"),
        updated_at=take(fields.time, "updated_at"),
    )
    note.arguments["metadata"] = {"collection": collection} | fields.others(frozenset(used))
    yield note


_KINDS = {
    "chroma": _Kind("chroma.sqlite3", chroma.connect, chroma.collection_names, _chroma_records),
    "mem0": _Kind("meta.json", mem0.connect, mem0.collection_names, _mem0_records),
}
