"""Correcting the dates of memories that were stored while the clock was ahead."""

from dataclasses import replace
from datetime import datetime, timedelta

from keepwell.model import MEMORY_TYPES, Commit, Filters, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index import spans
from keepwell.storage.index.snapshot import Snapshot

# The id of the record that lists the memories which were last redated.
_NOTE = "redated~note"
_MOMENT = timedelta(milliseconds=1)
# For this long, memories that other machines stored meanwhile may still arrive.
_ARRIVALS = timedelta(days=30)


def clock_correction(snapshot: Snapshot, now: datetime) -> Commit | None:
    """A commit that moves misdated memories to just before now, so that new ones sort after them. Usually None."""
    ids = spans.misdated_ids(snapshot, now)
    if not ids:
        return None
    draft, redated = Draft(snapshot, now), []
    for record in filter(None, map(snapshot.get, ids)):
        if record.kind in MEMORY_TYPES and record.created_at > now + spans.TOLERANCE:
            _redate(draft, record, now - _MOMENT)
            redated.append(record.id)
    if redated:
        draft.put(Record.new("sync", "", now, id=_NOTE, metadata={"ids": redated}))
    return draft.to_commit()


def put_before_later_arrivals(draft: Draft) -> None:
    """Move each redated memory before the memories that a sync brought after it was stored.

    Its corrected date was only the latest that it could have.
    """
    snapshot = draft.snapshot
    note = snapshot.get(_NOTE)
    if note is None or draft.now - note.created_at > _ARRIVALS:
        return
    ids = note.metadata["ids"]
    recent = Filters(since=note.created_at - spans.PROBATION, until=note.created_at)
    well_dated = [
        (snapshot.revisions(record.id)[0].seq, record.created_at)
        for record in snapshot.select(recent)
        if record.id not in ids and record.created_at == record.occurred_at
    ]
    for record in filter(None, map(snapshot.get, ids)):
        stored = snapshot.revisions(record.id)[0].seq
        floor = max((at for seq, at in well_dated if seq < stored), default=note.created_at - spans.PROBATION)
        later = [at for seq, at in well_dated if seq > stored and at > floor]
        if later and min(later) <= record.created_at:
            _redate(draft, record, min(later) - _MOMENT)


def _redate(draft: Draft, record: Record, moment: datetime) -> None:
    # A date that the caller gave did not come from the clock, so it stays.
    occurred_at = moment if record.occurred_at == record.created_at else record.occurred_at
    draft.put(replace(record, created_at=moment, updated_at=draft.now, occurred_at=occurred_at), "redated")
