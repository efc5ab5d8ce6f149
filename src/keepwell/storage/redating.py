"""Setting right the dates of memories that were stored while the clock was ahead."""

from dataclasses import replace
from datetime import datetime, timedelta

from keepwell.model import MEMORY_TYPES, Commit, Filters, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index import clock
from keepwell.storage.index.snapshot import Snapshot

# The id of the record that lists the memories which were last redated.
_NOTE = "redated~note"
_MOMENT = timedelta(milliseconds=1)
# For this long, memories that other machines stored meanwhile may still arrive.
_ARRIVALS = timedelta(days=30)


def correction(snapshot: Snapshot, now: datetime) -> Commit | None:
    """The commit that dates them just before now, so that what is stored next counts as later. Usually None."""
    ids = clock.misdated_ids(snapshot, now)
    if not ids:
        return None
    draft, redated = Draft(snapshot, now), []
    for record in filter(None, map(snapshot.get, ids)):
        if record.kind in MEMORY_TYPES and record.created_at > now + clock.TOLERANCE:
            _redate(draft, record, now - _MOMENT)
            redated.append(record.id)
    if redated:
        draft.put(Record.new("sync", "", now, id=_NOTE, metadata={"ids": redated}))
    return draft.to_commit()


def put_before_later_arrivals(draft: Draft) -> None:
    """A redated memory has the latest date that it can have, so what reached the store after it counts as later."""
    snapshot = draft.snapshot
    note = snapshot.get(_NOTE)
    if note is None or draft.now - note.created_at > _ARRIVALS:
        return
    ids = note.metadata["ids"]
    recent = Filters(since=note.created_at - clock.PROBATION, until=note.created_at)
    sound = [
        (snapshot.revisions(record.id)[0].seq, record.created_at)
        for record in snapshot.select(recent)
        if record.id not in ids and record.created_at == record.occurred_at
    ]
    for record in filter(None, map(snapshot.get, ids)):
        stored = snapshot.revisions(record.id)[0].seq
        floor = max((at for seq, at in sound if seq < stored), default=note.created_at - clock.PROBATION)
        later = [at for seq, at in sound if seq > stored and at > floor]
        if later and min(later) <= record.created_at:
            _redate(draft, record, min(later) - _MOMENT)


def _redate(draft: Draft, record: Record, moment: datetime) -> None:
    # A date that the caller gave is not the clock's doing.
    occurred_at = moment if record.occurred_at == record.created_at else record.occurred_at
    draft.put(replace(record, created_at=moment, updated_at=draft.now, occurred_at=occurred_at), "redated")
