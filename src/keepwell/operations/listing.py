"""Memories in the order of time."""

from datetime import datetime
from typing import Literal

from keepwell.model import Filters, Record
from keepwell.operations.pages import Entry
from keepwell.search import timing
from keepwell.search.filtering import fits
from keepwell.search.view import View
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Position, Snapshot

Order = Literal["newest", "oldest"]


def page(snapshot: Snapshot, filters: Filters, order: Order, count: int, after: Position | None) -> list[Entry]:
    """The next `count` memories, and any that were still current at the time that the filters look from."""
    revived = _placed(snapshot, index.revived(snapshot, filters), filters, order, after)
    return _entries(snapshot, snapshot.page(filters, order, count, after) + revived)


def superseded_or_ended(
    snapshot: Snapshot, view: View, _: object, *, filters: Filters, now: datetime, order: Order, after: Position | None
) -> list[Entry]:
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


def _entries(snapshot: Snapshot, found: list[tuple[Position, Record]]) -> list[Entry]:
    replaced = index.replaced_by(snapshot, [record.id for _, record in found])
    announced = snapshot.announced()
    return [
        Entry(snapshot.namespace, record, place, replaces=replaced.get(record.id), successor=announced.get(record.id))
        for place, record in found
    ]


def mark_outdated(snapshot: Snapshot, entries: list[Entry], now: datetime, known_by: datetime | None) -> None:
    own = [entry for entry in entries if entry.namespace == snapshot.namespace]
    successors = index.outdated_by(snapshot, [entry.record.id for entry in own], now, known_by)
    for entry in own:
        entry.outdated_by = successors.get(entry.record.id)


def refresh(snapshot: Snapshot, entries: list[Entry], filters: Filters) -> None:
    """Give this namespace's entries their present text, and note those that are gone."""
    revived = index.revived(snapshot, filters)
    for entry in entries:
        if entry.namespace != snapshot.namespace:
            continue
        record = snapshot.get(entry.record.id)
        if record and record != entry.record:
            entry.record, entry.span, entry.has_days = record, (0, 0), True
        entry.is_gone = record is None and snapshot.ref_of(entry.record.id) not in revived
