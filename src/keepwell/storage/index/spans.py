"""Questions about the past: what a restore or an undo would change, what a prune may free, and clock jumps."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from keepwell import times
from keepwell.storage.index.snapshot import Snapshot

# Clocks that differ by less may only have their time zones wrong.
TOLERANCE = timedelta(days=1)
# A gap this long between commits may mean that the clock jumped ahead.
_LONG_SILENCE = timedelta(days=90)
# A clock that has kept its new time for this long is believed.
PROBATION = timedelta(days=7)
# A clock that shows an earlier time is wrong, since Keepwell did not exist then.
_EARLIEST = datetime(2025, 1, 1, tzinfo=UTC)


class Jump(NamedTuple):
    """The times of two commits in a row, of which the second is the earlier."""

    before: datetime
    after: datetime


class Difference(NamedTuple):
    """A record's body now and at an earlier commit. None means that it is not visible then."""

    id: str
    kind: str | None
    now: int | None
    then: int | None
    # The earlier body has been erased or pruned.
    is_lost: bool
    is_erased: bool
    # A commit after the first one in question changed the record too.
    changed_later: bool
    # For a record that is hidden both then and now: the memory that had superseded it, or None if it was deleted.
    successor_then: str | None
    was_stored: bool


def visible(span: str, seq: str) -> str:
    """The one definition of "visible at commit `seq`", as SQL."""
    return f"{span}.shown AND {span}.born <= {seq} AND {seq} < {span}.died"


def differences(snapshot: Snapshot, seq: int, *, only_next_commit: bool = False) -> list[Difference]:
    """How the records that were changed after commit `seq` differ from what they were then."""
    rows = snapshot.db.execute(
        f"""
        SELECT touched.id, coalesce(old.kind, new.kind), iif(now.shown, now.ref, NULL), past.ref,
            past.ref IS NOT NULL AND old.ref IS NULL, now.change = 'erased',
            iif(now.shown, now.ref, NULL) IS NOT iif(next.shown, next.ref, NULL) OR now.successor IS NOT next.successor,
            hidden.successor, hidden.change, now.change
        FROM (SELECT DISTINCT id FROM spans INDEXED BY spans_by_birth WHERE ns = :ns AND born > :seq AND born <= :last)
            touched
        JOIN spans now ON now.ns = :ns AND now.id = touched.id AND now.died > :head
        LEFT JOIN spans past ON past.ns = :ns AND past.id = touched.id AND {visible("past", ":seq")}
        LEFT JOIN spans hidden ON hidden.ns = :ns AND hidden.id = touched.id AND NOT hidden.shown
            AND hidden.born <= :seq AND :seq < hidden.died
        LEFT JOIN spans next ON next.ns = :ns AND next.id = touched.id AND next.born = :seq + 1
        LEFT JOIN records old ON old.ns = :ns AND old.ref = past.ref
        LEFT JOIN records new ON new.ns = :ns AND new.ref = now.ref
        """,
        {"ns": snapshot.ns, "seq": seq, "head": snapshot.head, "last": seq + 1 if only_next_commit else snapshot.head},
    )
    found = []
    for *row, change_then, change_now in rows:
        item = Difference._make([*row, change_then is not None or row[3] is not None])
        # A superseded memory is hidden, but a search of an earlier time finds it.
        is_toggled = {change_then, change_now} == {"superseded", "deleted"}
        has_arrived = only_next_commit and not item.was_stored and change_now == "superseded"
        if item.now != item.then or (item.kind and (is_toggled or has_arrived)):
            found.append(item)
    return found


def last_commit_before(snapshot: Snapshot, moment: datetime, now: datetime) -> int:
    """The end of the run of commits that are all at least this old. Writers' clocks may disagree."""
    # A commit that is dated ahead of now is as old as the next one that is not.
    query = (
        "SELECT coalesce(max(seq), 0) FROM commits WHERE ns = :ns AND at <= :moment AND seq < coalesce("
        "(SELECT min(seq) FROM commits WHERE ns = :ns AND at > :moment AND at <= :latest), :head + 1)"
    )
    bounds = {"moment": moment.timestamp(), "latest": (now + TOLERANCE).timestamp()}
    return int(snapshot.db.execute(query, {"ns": snapshot.ns, "head": snapshot.head, **bounds}).fetchone()[0])


def unneeded_refs(snapshot: Snapshot, horizon: int, lapsed: Sequence[str] = ()) -> list[int]:
    """Bodies that no commit from `horizon` on shows, and that no checkpoint needs except the `lapsed` ones."""
    # Decided per body and not per span, because a restore makes several spans share one body.
    recent = "WITH recent AS (SELECT ref FROM spans WHERE ns = :ns AND iif(shown, died, born) > :horizon)"
    values = {"ns": snapshot.ns, "horizon": horizon, "lapsed": json.dumps(lapsed)}
    (checkpoints,) = snapshot.db.execute(
        f"""
        {recent} SELECT json_group_array(json_extract(body, '$.details.seq')) FROM records
        WHERE ns = :ns AND kind = 'checkpoint' AND ref IN recent AND id NOT IN (SELECT value FROM json_each(:lapsed))
        """,
        values,
    ).fetchone()
    rows = snapshot.db.execute(
        f"""
        {recent}, held AS (
            SELECT ref FROM spans CROSS JOIN json_each(:checkpoints) kept
            WHERE ns = :ns AND died <= :horizon AND {visible("spans", "kept.value")})
        SELECT ref FROM records WHERE ns = :ns AND ref NOT IN recent
            AND (ref NOT IN held OR kind IN ('checkpoint', 'file'))
        """,
        values | {"checkpoints": checkpoints},
    )
    return [ref for (ref,) in rows]


def refs_not_visible_at(snapshot: Snapshot, id: str, commits: Iterable[int]) -> set[int]:
    """The bodies of one record that are visible at none of these commits."""
    key = {"ns": snapshot.ns, "id": id}
    query = "SELECT ref FROM spans WHERE ns = :ns AND id = :id"
    refs = {ref for (ref,) in snapshot.db.execute(query, key)}
    for seq in commits:
        refs -= {ref for (ref,) in snapshot.db.execute(f"{query} AND {visible('spans', ':seq')}", key | {"seq": seq})}
    return refs


def trusted_time(snapshot: Snapshot, now: datetime) -> datetime:
    """`now`, or in the first week after a long gap between commits, the time of the last commit before the gap."""
    query = "SELECT at FROM commits WHERE ns = ? AND at <= ? ORDER BY seq DESC LIMIT 1"
    found = snapshot.db.execute(query, (snapshot.ns, (now - PROBATION).timestamp())).fetchone()
    if found and now - times.from_timestamp(found[0]) > _LONG_SILENCE:
        return times.from_timestamp(found[0])
    return now


def last_written(snapshot: Snapshot) -> datetime | None:
    """The time of the last commit."""
    found = snapshot.commit(snapshot.head)
    if found is None:
        return None
    return found[1]


def misdated_ids(snapshot: Snapshot, now: datetime) -> list[str]:
    """The records written while the clock was briefly ahead, if it has just been set back."""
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
    return Jump(times.from_timestamp(found[0]), times.from_timestamp(found[1]))
