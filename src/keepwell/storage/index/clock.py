"""What the times of a namespace's commits say about the clocks that dated them."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from keepwell import times
from keepwell.storage.index.snapshot import Snapshot

# Clocks that differ by less may only have their time zones wrong.
TOLERANCE = timedelta(days=1)
# A silence this long may be a clock that jumped ahead.
_LONG_SILENCE = timedelta(days=90)
# A clock that has kept its new time for this long is believed.
PROBATION = timedelta(days=7)
# No right clock is earlier than this, since Keepwell is younger.
_EARLIEST = datetime(2025, 1, 1, tzinfo=UTC)


class Jump(NamedTuple):
    """The times of two commits in a row, of which the second is the earlier."""

    before: datetime
    after: datetime


def trusted_time(snapshot: Snapshot, now: datetime) -> datetime:
    """`now`, or in the first week after a long silence, the time of the last commit before it."""
    query = "SELECT at FROM commits WHERE ns = ? AND at <= ? ORDER BY seq DESC LIMIT 1"
    found = snapshot.db.execute(query, (snapshot.ns, (now - PROBATION).timestamp())).fetchone()
    if found and now - _moment(found[0]) > _LONG_SILENCE:
        return _moment(found[0])
    return now


def last_written(snapshot: Snapshot) -> datetime | None:
    """The time of the last commit."""
    found = snapshot.commit(snapshot.head)
    if found is None:
        return None
    return found[1]


def misdated_ids(snapshot: Snapshot, now: datetime) -> list[str]:
    """The records written during a short spell of a clock that was ahead, if that spell has just ended."""
    last = last_written(snapshot)
    if last is None or last <= now + TOLERANCE or now < _EARLIEST:
        return []
    query = "SELECT min(seq) FROM commits WHERE ns = :ns AND at > :limit"
    values = {"ns": snapshot.ns, "limit": (now + TOLERANCE).timestamp(), "spell": (last - PROBATION).timestamp()}
    # If commits lead up to the later time step by step, it is the present clock that is behind.
    if snapshot.db.execute(f"{query} AND at < :spell", values).fetchone()[0]:
        return []
    query = (
        "SELECT DISTINCT id FROM commits c CROSS JOIN spans s INDEXED BY spans_by_birth "
        "ON s.ns = c.ns AND born = seq WHERE c.ns = :ns AND at > :limit ORDER BY seq"
    )
    return [id for (id,) in snapshot.db.execute(query, values)]


def last_step_back(snapshot: Snapshot) -> Jump | None:
    """The last place in the log at which time runs backwards."""
    found = snapshot.db.execute(
        "SELECT previous, at FROM (SELECT seq, at, lag(at) OVER (ORDER BY seq) AS previous FROM commits WHERE ns = ?) "
        "WHERE previous - at > ? ORDER BY seq DESC LIMIT 1",
        (snapshot.ns, TOLERANCE.total_seconds()),
    ).fetchone()
    if found is None:
        return None
    return Jump(_moment(found[0]), _moment(found[1]))


def _moment(timestamp: float) -> datetime:
    return times.from_timestamp(timestamp)
