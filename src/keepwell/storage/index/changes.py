"""What happened to records, without their bodies, for following a namespace from one commit to another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keepwell.keys import compact_json
from keepwell.model import Record
from keepwell.storage.index.snapshot import Snapshot


class RecordStep(NamedTuple):
    """One change to a record."""

    seq: int
    nonce: str
    # The commit's time, in seconds.
    at: float
    ref: int
    shown: bool
    change: str
    successor: str | None


def steps(snapshot: Snapshot, id: str) -> list[RecordStep]:
    """Every change to one record, oldest first."""
    rows = snapshot.db.execute(
        "SELECT born, nonce, at, ref, shown, change, successor FROM spans s "
        "JOIN commits c ON c.ns = s.ns AND c.seq = s.born WHERE s.ns = ? AND s.id = ? ORDER BY born",
        (snapshot.ns, id),
    )
    return [RecordStep(*row) for row in rows]


def ids_changed_after(snapshot: Snapshot, seq: int, but_in: Sequence[int]) -> list[str]:
    """The ids that commits after `seq` changed, in order of first change. Commits in `but_in` are skipped."""
    rows = snapshot.db.execute(
        "SELECT id FROM spans INDEXED BY spans_by_birth "
        "WHERE ns = ? AND born > ? AND born NOT IN (SELECT value FROM json_each(?)) ORDER BY born, ref",
        (snapshot.ns, seq, compact_json(but_in)),
    )
    return list(dict.fromkeys(id for (id,) in rows))


def superseded(snapshot: Snapshot) -> Iterator[Record]:
    """The records that are hidden in favour of another, and not pruned."""
    query = "SELECT ref FROM spans INDEXED BY spans_by_successor WHERE ns = ? AND successor IS NOT NULL AND died > ?"
    refs = snapshot.db.execute(query, (snapshot.ns, snapshot.head)).fetchall()
    return filter(None, (snapshot.body(ref) for (ref,) in refs))


def commits_via(snapshot: Snapshot, first: int, last: int) -> list[int]:
    """The commits from `first` to `last` that have the same `via` as the first."""
    query = (
        "SELECT seq FROM commits WHERE ns = ?1 AND seq BETWEEN ?2 AND ?3 "
        "AND via IS (SELECT via FROM commits WHERE ns = ?1 AND seq = ?2) ORDER BY seq"
    )
    return [seq for (seq,) in snapshot.db.execute(query, (snapshot.ns, first, last))]


def erased_ids(snapshot: Snapshot) -> set[str]:
    """Every record that has been erased. It reads all of the namespace's spans."""
    query = "SELECT id FROM spans WHERE ns = ? AND change = 'erased'"
    return {id for (id,) in snapshot.db.execute(query, (snapshot.ns,))}


def pruned_ids(snapshot: Snapshot) -> set[str]:
    """The records that somebody has deleted, and of which a prune has left no body."""
    query = (
        "SELECT id FROM spans s WHERE ns = ? AND died > ? AND change IN ('deleted', 'compressed') "
        "AND NOT EXISTS (SELECT 1 FROM records r INDEXED BY records_by_id WHERE r.ns = s.ns AND r.id = s.id)"
    )
    return {id for (id,) in snapshot.db.execute(query, (snapshot.ns, snapshot.head))}


def ids_with_key(snapshot: Snapshot, key: str) -> set[str]:
    """The records that have this key in any revision, deleted ones included."""
    query = "SELECT id FROM records INDEXED BY records_by_key WHERE ns = ? AND key = ?"
    return {id for (id,) in snapshot.db.execute(query, (snapshot.ns, key))}
