"""Reading a namespace's passages, words and vectors in bulk, for the arrays that a search works on."""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.keys import compact_json, digest
from keepwell.language import english
from keepwell.model import Filters, Record
from keepwell.storage.index import spans
from keepwell.storage.index.snapshot import Position, Snapshot
from keepwell.storage.index.writer import PASSAGE_BITS

_SIZE = 5_000
# In older versions, group_concat may end at a zero byte.
_CAN_JOIN_BYTES = sqlite3.sqlite_version_info >= (3, 40)


class Batch(NamedTuple):
    passages: NDArray[np.int64]
    # The value of each, one after another.
    packed: bytes


def of_rows(rows: Iterable[tuple[int, bytes]]) -> Iterator[Batch]:
    remaining = iter(rows)
    while some := list(islice(remaining, _SIZE)):
        passages, values = zip(*some, strict=True)
        yield Batch(np.array(passages), b"".join(values))


def of_range(db: sqlite3.Connection, query: str, first: int, last: int, *values: object) -> Iterator[Batch]:
    """`query` selects `passage` and `packed`, and its first two parameters are a range of passages.

    SQLite joins each batch without Python's lock, so a namespace can load beside a server's imports.
    """
    if not _CAN_JOIN_BYTES:
        yield from of_rows(db.execute(f"{query} ORDER BY passage", (first, last, *values)))
        return
    columns = "group_concat(passage), CAST(group_concat(packed, '') AS BLOB)"
    joined = f"SELECT {columns} FROM ({query} ORDER BY passage LIMIT {_SIZE})"
    while True:
        numbers, packed = db.execute(joined, (first, last, *values)).fetchone()
        if numbers is None:
            return
        passages = np.fromstring(numbers, np.int64, sep=",")
        yield Batch(passages, packed)
        first = int(passages.max()) + 1


# The loser of a sync's conflict is a version of the same memory.
_NO_LOSER = "id NOT GLOB '*.v*'"
_VECTORS = "SELECT passage, vector AS packed FROM vectors"


def bounds(snapshot: Snapshot) -> tuple[int, int]:
    """The lowest and the highest number that a passage of this namespace can have."""
    first = snapshot.ns << PASSAGE_BITS
    return first, first + (1 << PASSAGE_BITS) - 1


def visible(snapshot: Snapshot) -> Iterator[Batch]:
    """Each visible passage's number and packed features."""
    query = "SELECT passage, traits AS packed FROM passages WHERE passage BETWEEN ? AND ? AND live"
    return of_range(snapshot.db, query, *bounds(snapshot))


def visible_of(snapshot: Snapshot, ids: list[str]) -> Iterator[Batch]:
    """As `visible`, for these memories."""
    query = (
        "SELECT passage, traits FROM records r INDEXED BY records_by_id CROSS JOIN passages "
        "ON passage BETWEEN first_passage AND last_passage WHERE ns = ? AND id = ? AND r.live"
    )
    return of_rows(sorted(row for id in ids for row in snapshot.db.execute(query, (snapshot.ns, id))))


def visible_at(snapshot: Snapshot, seq: int) -> Iterator[Batch]:
    """As `visible` was at commit `seq`."""
    refs = f"SELECT ref FROM spans WHERE ns = :ns AND {spans.visible('spans', ':seq')}"
    return _of_bodies(snapshot, refs, seq=seq)


def superseded_at(snapshot: Snapshot, seq: int, ids: list[str] | None = None) -> Iterator[Batch]:
    """As `visible`, for the memories that stood superseded at commit `seq`: those with these ids, or all."""
    source, among = "spans INDEXED BY spans_by_successor", ""
    if ids is not None:
        source, among = "spans", "AND id IN (SELECT value FROM json_each(:ids))"
    refs = (
        f"SELECT ref FROM {source} WHERE ns = :ns AND successor IS NOT NULL AND born <= :seq AND :seq < died "
        f"AND {_NO_LOSER} {among}"
    )
    return _of_bodies(snapshot, refs, seq=seq, ids=compact_json(ids))


def _of_bodies(snapshot: Snapshot, refs: str, **values: object) -> Iterator[Batch]:
    rows = snapshot.db.execute(
        "SELECT passage, traits FROM records CROSS JOIN passages ON passage BETWEEN first_passage AND last_passage "
        f"WHERE ns = :ns AND ref IN ({refs})",
        {"ns": snapshot.ns, **values},
    )
    return of_rows(sorted(rows))


def first_passages(snapshot: Snapshot, id: str) -> list[int]:
    """The first two of a memory's latest body, since the first may be its label."""
    query = (
        "SELECT first_passage, last_passage FROM records WHERE ns = ?1 AND ref = "
        "(SELECT ref FROM spans WHERE ns = ?1 AND id = ?2 ORDER BY born DESC LIMIT 1)"
    )
    first, last = snapshot.db.execute(query, (snapshot.ns, id)).fetchone() or (0, -1)
    return list(range(first, min(first + 1, last) + 1))


def successor_of(snapshot: Snapshot, id: str) -> str | None:
    """The memory that superseded this one."""
    query = "SELECT successor FROM spans WHERE ns = ? AND id = ? ORDER BY born DESC LIMIT 1"
    found = snapshot.db.execute(query, (snapshot.ns, id)).fetchone()
    return found[0] if found else None


def revived(snapshot: Snapshot, filters: Filters) -> list[int]:
    """The superseded bodies that these filters bring back: all, or those still current at the time asked about."""
    if not (filters.known_by or filters.superseded_too):
        return []
    rows = snapshot.db.execute(
        "SELECT ref, successor, (SELECT min(known_at) FROM records r INDEXED BY records_by_id "
        "WHERE r.ns = :ns AND r.id = s.successor), EXISTS (SELECT 1 FROM labels "
        "WHERE ns = :ns AND label = 'will_supersede' AND value = s.id) FROM spans s INDEXED BY spans_by_successor "
        f"WHERE ns = :ns AND successor IS NOT NULL AND died > :head AND {_NO_LOSER}",
        {"ns": snapshot.ns, "head": snapshot.head},
    ).fetchall()
    moment, refs = filters.known_by, []
    for ref, successor, known_at, was_announced in rows:
        is_current = moment is not None and known_at is not None and known_at > moment.timestamp()
        if moment and was_announced and (announcer := snapshot.get(successor)):
            is_current |= not announcer.has_started(filters.unexpired_at or moment)
        if is_current or filters.superseded_too:
            refs.append(ref)
    return refs


def outdated_by(snapshot: Snapshot, ids: list[str], now: datetime, known_by: datetime | None) -> dict[str, str]:
    """For each of these that had been superseded at that time, the id of what superseded it."""
    current = set(revived(snapshot, Filters(known_by=known_by, unexpired_at=now)))
    rows = snapshot.db.execute(
        "SELECT id, successor, ref FROM spans WHERE ns = ? AND id IN (SELECT value FROM json_each(?)) "
        "AND successor IS NOT NULL AND died > ?",
        (snapshot.ns, compact_json(ids), snapshot.head),
    )
    found = {id: successor.id for id, successor in snapshot.replaced_on_schedule(now, known_by).items()}
    return found | {id: successor for id, successor, ref in rows if ref not in current}


def superseding_refs(snapshot: Snapshot) -> list[int]:
    """The visible bodies of memories that have superseded another."""
    query = (
        "SELECT r.ref FROM spans s INDEXED BY spans_by_successor CROSS JOIN records r INDEXED BY records_by_id "
        "ON r.ns = s.ns AND r.id = s.successor WHERE s.ns = ? AND s.successor IS NOT NULL AND live"
    )
    return [ref for (ref,) in snapshot.db.execute(query, (snapshot.ns,))]


def replaced_by(snapshot: Snapshot, ids: list[str]) -> dict[str, Record]:
    """For each of these that has one, the last memory that it superseded, if that is still hidden and not erased."""
    rows = snapshot.db.execute(
        "SELECT successor, ref FROM spans INDEXED BY spans_by_successor "
        "WHERE ns = ? AND successor IN (SELECT value FROM json_each(?)) AND successor IS NOT NULL AND died > ? "
        f"AND {_NO_LOSER} ORDER BY born",
        (snapshot.ns, compact_json(ids), snapshot.head),
    )
    bodies = {id: snapshot.body(ref) for id, ref in dict(rows).items()}
    return {id: record for id, record in bodies.items() if record}


def holding(snapshot: Snapshot, phrase: str, start: int) -> str | None:
    """The passages from `start` on that have these words in order, counted from the first and joined by commas."""
    query = "SELECT group_concat(rowid - ?1) FROM words WHERE words MATCH ?3 AND rowid BETWEEN ?1 + ?4 AND ?2"
    # `text.words` never gives a quotation mark.
    match = " OR ".join(f'"{form}"' for form in english.OTHER_FORMS.get(phrase, [phrase]))
    found: str | None = snapshot.db.execute(query, (*bounds(snapshot), match, start)).fetchone()[0]
    return found


def values_in_use(snapshot: Snapshot, field: str) -> list[str]:
    """The tags, topics, categories, authors or sessions of the visible memories, commonest first."""
    query = f"SELECT {field} AS value FROM records INDEXED BY records_by_kind WHERE ns = :ns AND live"
    if field in ("tag", "topic", "written_by"):
        query = (
            "SELECT value FROM labels CROSS JOIN records USING (row) WHERE labels.ns = :ns AND label = :field AND live"
        )
    ranked = f"SELECT value FROM ({query}) WHERE value IS NOT NULL GROUP BY value ORDER BY count(*) DESC LIMIT 2000"
    return [value for (value,) in snapshot.db.execute(ranked, {"ns": snapshot.ns, "field": field})]


def refs_fitting(snapshot: Snapshot, filters: Filters) -> str | None:
    """The bodies that fit the filters, joined by commas."""
    found: str | None = snapshot.query("group_concat(ref)", filters).fetchone()[0]
    return found


def changed_since(snapshot: Snapshot, seq: int, limit: int) -> list[str]:
    """The ids that commits after `seq` touched."""
    query = "SELECT DISTINCT id FROM spans INDEXED BY spans_by_birth WHERE ns = ? AND born > ? LIMIT ?"
    return [id for (id,) in snapshot.db.execute(query, (snapshot.ns, seq, limit))]


def refs_at(snapshot: Snapshot, ids: list[str], seq: int) -> list[int]:
    """The bodies that these ids had at commit `seq`, erased ones too."""
    query = "SELECT ref FROM spans WHERE ns = ? AND id = ? AND born <= ? ORDER BY born DESC LIMIT 1"
    return [ref for id in ids for (ref,) in snapshot.db.execute(query, (snapshot.ns, id, seq))]


def vectors(snapshot: Snapshot, model: str) -> Iterator[Batch]:
    """Each passage's number and vector under this model."""
    query = f"{_VECTORS} WHERE passage BETWEEN ? AND ? AND model = ?"
    return of_range(snapshot.db, query, *bounds(snapshot), model)


def vectors_of(snapshot: Snapshot, model: str, passages: list[int]) -> Iterator[Batch]:
    query = f"{_VECTORS} WHERE passage IN (SELECT value FROM json_each(?)) AND model = ?"
    return of_rows(snapshot.db.execute(query, (str(passages), model)))


def vectors_since(snapshot: Snapshot, model: str, arrival: int) -> Iterator[Batch]:
    """Those that were stored after `last_arrival` gave this number."""
    query = f"{_VECTORS} NOT INDEXED WHERE arrival > ? AND passage BETWEEN ? AND ? AND model = ?"
    return of_rows(snapshot.db.execute(query, (arrival, *bounds(snapshot), model)))


def last_arrival(snapshot: Snapshot) -> int:
    return int(snapshot.db.execute("SELECT coalesce(max(arrival), 0) FROM vectors").fetchone()[0])


def latest_model(snapshot: Snapshot) -> tuple[str, int] | None:
    """The model of the newest passage's vector, and its number of dimensions."""
    query = "SELECT model, length(vector) FROM vectors WHERE passage BETWEEN ? AND ? ORDER BY passage DESC LIMIT 1"
    found: tuple[str, int] | None = snapshot.db.execute(query, bounds(snapshot)).fetchone()
    return found


def with_text(snapshot: Snapshot, kind: str, content: str) -> list[Record]:
    """The visible memories with this text, whoever said it and wherever, other than messages."""
    rows = snapshot.db.execute(
        "SELECT body FROM labels CROSS JOIN records USING (row) "
        "WHERE labels.ns = ? AND label = 'text' AND value = ? AND live",
        (snapshot.ns, digest(kind, content)),
    )
    return [*(Record.decode(body) for (body,) in rows), *snapshot.with_key(digest(kind, content, None, None))]


def around(snapshot: Snapshot, record: Record, count: int, now: datetime) -> tuple[list[Record], list[Record]]:
    """Up to `count` memories before this one in its session and as many after it, each in the order of time."""
    position = position_of(snapshot, record.id)
    filters = Filters(kinds=("episodic", "short_term"), session=record.session, unexpired_at=now)
    before = [found for _, found in snapshot.page(filters, "newest", count, position)]
    return before[::-1], [found for _, found in snapshot.page(filters, "oldest", count, position)]


def position_of(snapshot: Snapshot, id: str) -> Position:
    """Where a memory's latest revision stands in the order of time."""
    query = "SELECT occurred_at, ordinal, id FROM records INDEXED BY records_by_id WHERE ns = ? AND id = ? ORDER BY row"
    return Position(*snapshot.db.execute(query, (snapshot.ns, id)).fetchall()[-1])
