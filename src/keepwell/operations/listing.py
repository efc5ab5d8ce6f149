"""Memories in the order of time, each with its marks."""

from datetime import datetime
from functools import partial
from typing import Literal

from keepwell.model import Filters
from keepwell.operations.pages import Entry
from keepwell.search.engine import SearchEngine
from keepwell.search.facts import Facts
from keepwell.search.filtering import fits
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Position, Snapshot
from keepwell.storage.index.traits import Voice, voice_of

Order = Literal["newest", "oldest"]


def page(snapshot: Snapshot, filters: Filters, order: Order, count: int, after: Position | None) -> list[Entry]:
    """The next `count` memories, and any that were still current at the time that the filters look from."""
    found = snapshot.page(filters, order, count, after)
    for ref in index.superseded_after(snapshot, filters.known_by) if filters.known_by else ():
        record = snapshot.body(ref)
        if record and fits(record, filters):
            position = index.position_of(snapshot, record.id)
            if after is None or (position != after and (position < after) == (order == "newest")):
                found.append((position, record))
    replaced = index.replaced_by(snapshot, [record.id for _, record in found])
    return [Entry(snapshot.namespace, record, place, replaces=replaced.get(record.id)) for place, record in found]


async def mark(engine: SearchEngine, entries: list[Entry], now: datetime, as_of: datetime | None) -> None:
    """Say of each whether it is outdated or has passed."""
    facts = {(entry.namespace, entry.record.id): entry for entry in entries if voice_of(entry.record) == Voice.FACT}
    for namespace in {namespace for namespace, _ in facts}:
        named = partial(Facts.named, ids=[id for own, id in facts if own == namespace])
        for fact in await engine.read_facts(namespace, named, now, as_of):
            entry = facts[namespace, fact.record.id]
            entry.outdated_by, entry.passed = fact.outdated_by, fact.passed


def refresh(snapshot: Snapshot, entries: list[Entry], filters: Filters) -> None:
    """Give this namespace's entries their present text, and note those that are gone."""
    revived = index.superseded_after(snapshot, filters.known_by) if filters.known_by else []
    for entry in entries:
        if entry.namespace != snapshot.namespace:
            continue
        record = snapshot.get(entry.record.id)
        if record and record != entry.record:
            entry.record, entry.span = record, (0, 0)
        entry.is_gone = record is None and snapshot.ref_of(entry.record.id) not in revived
