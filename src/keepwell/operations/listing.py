"""Memories in the order of time, and those that hold a literal text."""

import base64
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Literal

from keepwell.keys import folded
from keepwell.language import text
from keepwell.model import EntityDetails, Filters, Record, SavedFile, SavedItem
from keepwell.operations.paging import PageEntry
from keepwell.search import timing
from keepwell.search.hits import fits
from keepwell.search.view import View
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Position, Snapshot

Order = Literal["newest", "oldest"]


def page(snapshot: Snapshot, filters: Filters, order: Order, count: int, after: Position | None) -> list[PageEntry]:
    """The next `count` memories, and any that were still current at the time that the filters look from."""
    revived = _placed(snapshot, index.revived(snapshot, filters), filters, order, after)
    return _entries(snapshot, snapshot.page(filters, order, count, after) + revived)


def superseded_or_ended(
    snapshot: Snapshot, view: View, _: object, *, filters: Filters, now: datetime, order: Order, after: Position | None
) -> list[PageEntry]:
    """All that a mark can apply to. They are few, and may lie anywhere among the rest."""
    planned = timing.planned_rows(view)
    planned = planned[view.allowed(snapshot, filters)[planned]]
    refs = view.traits["ref"][planned[timing.has_ended(view.traits[planned], now)]].tolist()
    refs += index.revived(snapshot, filters)
    if filters.superseded_too:
        refs += map(snapshot.ref_of, filter(snapshot.get, snapshot.replaced_on_schedule(now, filters.known_by)))
    return _entries(snapshot, _placed(snapshot, list(dict.fromkeys(refs)), filters, order, after))


def _placed(
    snapshot: Snapshot, refs: list[int], filters: Filters, order: Order, after: Position | None
) -> list[tuple[Position, Record]]:
    found = []
    for record in filter(None, map(snapshot.body, refs)):
        if fits(record, filters):
            position = index.position_of(snapshot, record.id)
            if after is None or (position != after and (position < after) == (order == "newest")):
                found.append((position, record))
    return found


def _entries(snapshot: Snapshot, found: list[tuple[Position, Record]]) -> list[PageEntry]:
    replaced = index.replaced_by(snapshot, [record.id for _, record in found])
    announced = snapshot.announced()
    return [
        PageEntry(
            snapshot.namespace, record, place, replaces=replaced.get(record.id), successor=announced.get(record.id)
        )
        for place, record in found
    ]


def mark_outdated(snapshot: Snapshot, entries: list[PageEntry], now: datetime, known_by: datetime | None) -> None:
    own = [entry for entry in entries if entry.namespace == snapshot.namespace]
    successors = index.outdated_by(snapshot, [entry.record.id for entry in own], now, known_by)
    for entry in own:
        entry.outdated_by = successors.get(entry.record.id)


def refresh(snapshot: Snapshot, entries: list[PageEntry], filters: Filters) -> None:
    """Give this namespace's entries their present text, and note those that are gone."""
    revived = index.revived(snapshot, filters)
    for entry in entries:
        if entry.namespace != snapshot.namespace:
            continue
        record = snapshot.get(entry.record.id)
        if record and record != entry.record:
            entry.record, entry.span, entry.has_days = record, (0, 0), True
        entry.is_gone = record is None and snapshot.ref_of(entry.record.id) not in revived


_FIELDS = ("content", "source", "topic", "cues", "tags", "category", "author", "session", "role", "metadata")
_NAMED = 5


class LiteralText:
    def __init__(self, wanted: str) -> None:
        self._folded = folded(wanted)
        self._words = set(text.words(wanted))

    def is_in(self, content: str) -> bool:
        return self._folded in folded(content)

    def is_only_inside_words_of(self, content: str) -> bool:
        """For a text that holds it: whether it is there only as a part of longer words."""
        return not self._words.issubset(text.words(content, single_characters=True))

    def field_in(self, record: Record) -> str | None:
        """The name of the first field that holds it, of all that a caller can write."""
        for name, value in _fields(record):
            if any(map(self.is_in, _texts(value))):
                return name
        return None


def texts_of(record: Record) -> Iterator[str]:
    """All that a caller can write in it."""
    for _, value in _fields(record):
        yield from _texts(value)


def inside_words_notice(names: list[str]) -> str:
    """A warning about the things that matched only inside longer words; empty if there are none."""
    if not names:
        return ""
    return f"The text matched only inside longer words in {text.shorten(listed(names, _NAMED), 500)}."


def listed(names: list[str], most: int) -> str:
    """The first names, with a count of the others."""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return ", ".join(names)


def _fields(record: Record) -> Iterator[tuple[str, Any]]:
    yield from ((name, getattr(record, name)) for name in _FIELDS)
    # An entity's other parts are all in its content.
    match record.details:
        case EntityDetails(attributes=attributes):
            yield "attributes", attributes
        case SavedItem(session=session):
            yield "session", session
        case SavedFile(data=str(data)):
            yield "file", base64.b64decode(data).decode(errors="replace")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
