"""Setting right the dates of memories that were stored while the clock was ahead."""

from dataclasses import replace
from datetime import datetime, timedelta

from keepwell.model import MEMORY_TYPES, Commit
from keepwell.storage.draft import Draft
from keepwell.storage.index import clock
from keepwell.storage.index.snapshot import Snapshot


def correction(snapshot: Snapshot, now: datetime) -> Commit | None:
    """The commit that dates them just before now, so that what is stored next counts as later. Usually None."""
    ids = clock.misdated_ids(snapshot, now)
    if not ids:
        return None
    draft, latest = Draft(snapshot, now), now - timedelta(milliseconds=1)
    for record in filter(None, map(snapshot.get, ids)):
        if record.kind not in MEMORY_TYPES or record.created_at <= now + clock.TOLERANCE:
            continue
        # A date that the caller gave is not the clock's doing.
        occurred_at = latest if record.occurred_at == record.created_at else record.occurred_at
        draft.put(replace(record, created_at=latest, updated_at=now, occurred_at=occurred_at), "redated")
    return draft.to_commit()
