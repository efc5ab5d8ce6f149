"""Keepwell's own two formats: the lines of an export, and the arguments of `store_memory`."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.importing.fields import NO_VALUE, Fields, Shape, clean, fold
from keepwell.importing.items import ExportedLine, Item, Note

_AS_GIVEN = ("content", "category", "author", "session", "source", "topic")
_TIMES = ("occurred_at", "expires_at", "created_at", "updated_at")
_OTHER_TIMES = ("timestamp", "datetime", "date", "time", "when")
_READ = (
    *_AS_GIVEN,
    *_TIMES,
    "memory_type",
    "importance",
    "quality",
    "tags",
    "metadata",
    "role",
    "namespace",
    "cues",
    "pinned",
    "supersedes",
    "starts_at",
    "ends_at",
    "repeats",
)
_ONLY_EXPORTED = (
    *("id", "details", "derived_from", "written_by", "confirmed_at", "stated_at"),
    *("also_true", "will_supersede", "joined"),
)
_FLAGS = dict.fromkeys(("true", "yes", "y", "1", "1.0", "x", "✓", "wahr", "vrai", "verdadero"), True)
_FLAGS |= dict.fromkeys(("false", "no", "n", "0", "0.0", "falsch", "faux", "falso"), False)
_KNOWN = frozenset(map(fold, _READ))
_EXPORTED = {fold(name): name for name in (*_READ, *_ONLY_EXPORTED)}


def read_arguments(record: Fields) -> Iterator[Item]:
    """Fields that `store_memory` does not have are kept in the metadata."""
    stated = record.time("occurred_at")
    arguments = {name: record.get(name) for name in _AS_GIVEN} | {
        "memory_type": record.word("memory_type"),
        "importance": _unless_bad(_share, record, "importance"),
        "quality": _unless_bad(_share, record, "quality"),
        "tags": _names(record, "tags"),
        "cues": _names(record, "cues"),
        "supersedes": _names(record, "supersedes"),
        "pinned": _unless_bad(_flag, record, "pinned"),
        "metadata": (record.others(_KNOWN) | record.mapping("metadata")) or None,
        "occurred_at": stated or _other_time(record),
        "expires_at": record.time("expires_at"),
        "starts_at": _stated(record, "starts_at"),
        "ends_at": _stated(record, "ends_at"),
        "repeats": record.word("repeats") or None,
    }
    yield Note(
        record.where,
        arguments,
        owner=record.text("namespace"),
        created_at=record.time("created_at"),
        updated_at=record.time("updated_at"),
        role=record.text("role"),
        read_before=(clean(str(record.get("content"))), stated),
    )


def _other_time(record: Fields) -> datetime | None:
    """These names may mean something else, so a value that is no date only stays in the metadata."""
    for name in _OTHER_TIMES:
        try:
            moment = record.time(name)
        except InvalidInput as error:
            record.file.notices.append(f"{record.where} is kept without a date: {error}")
        else:
            if moment:
                return moment
    return None


def _stated(record: Fields, name: str) -> str | None:
    """A day stays a day, however it is written, and a time with no zone is the user's own."""
    with suppress(InvalidInput):
        return times.stated(record.text(name) or "", name, end=name == "ends_at")
    moment = record.time(name)
    return times.show(moment).removesuffix("Z").removesuffix("T00:00:00") if moment else None


def _names(record: Fields, name: str) -> Any:
    if isinstance(record.get(name), list):
        return record.get(name)
    return record.tags(name)


def _flag(record: Fields, name: str) -> bool | None:
    word = record.word(name)
    if word in NO_VALUE:
        return None
    if word not in _FLAGS:
        raise InvalidInput(f"{name} is neither true nor false: got {word[:20]!r}.")
    return _FLAGS[word]


def _share(record: Fields, name: str) -> Any:
    value = record.get(name)
    if isinstance(value, dict | list) or (name == "quality" and str(value).lstrip().startswith("{")):
        return value
    number = record.number(name)
    if number is not None and not 0 <= number <= 1:
        raise InvalidInput(f"{name} is not from 0 to 1: got {record.word(name)[:20]!r}.")
    return number


def _unless_bad(read: Callable[[Fields, str], Any], record: Fields, name: str) -> Any:
    """For a field that only ranks a memory, which is as true without it."""
    try:
        return read(record, name)
    except InvalidInput as error:
        record.file.notices.append(f"{record.where} is kept without its {name}: {error}")
        return None


def _is_exported(record: Fields) -> bool:
    return all(record.get(name) is not None for name in ("id", "content", "memory_type", "created_at", "updated_at"))


def _read(record: Fields) -> Iterator[Item]:
    if not _is_exported(record):
        yield from read_arguments(record)
        return
    values = {name: record.get(name) for name in _EXPORTED.values() if name != "namespace"}
    unknown = record.others(frozenset(_EXPORTED))
    if unknown:
        raise InvalidInput(f"It has the unknown field {next(iter(unknown))[:40]!r}; remove that, or upgrade Keepwell.")
    moments = {name: record.time(name) for name in _TIMES}
    values |= {name: times.show(moment) for name, moment in moments.items() if moment}
    yield ExportedLine(record.where, values, str(record.file), record.text("namespace"))


SHAPES = (Shape("keepwell", _is_exported, _read), Shape("store_memory", lambda record: record.has("content"), _read))
