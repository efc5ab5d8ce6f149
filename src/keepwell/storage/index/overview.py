"""Summaries of a whole namespace, for the web page and for checks of the index."""

import heapq
import sqlite3
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from keepwell import times
from keepwell.model import Filters, Record
from keepwell.storage.index import spans
from keepwell.storage.index.snapshot import Position, Snapshot
from keepwell.storage.index.writer import PASSAGE_BITS

_PASSAGES_SAMPLED = 200
_DAY = 86_400
# What a sync notes about a record is no change to it. Once erased, such a note is known only by its id.
_NOT_SYNC_NOTE = "s.id NOT LIKE '%~sync'"


class CommitSummary(NamedTuple):
    seq: int
    nonce: str
    at: datetime
    # The name of the token that made it.
    by: str | None
    via: str | None
    # How many records had each kind of change.
    counts: dict[str, int]
    # How many of them still have their text.
    readable: int


class Changed(NamedTuple):
    change: str
    record: Record
    # The revision that it took the place of, if that was visible and still has its text.
    before: Record | None


def commonest(snapshot: Snapshot, limit: int) -> dict[str, list[str]]:
    """The most used categories, authors and sessions."""
    fields = ("category", "author", "session")
    rows = snapshot.query(", ".join(fields), Filters()).fetchall()
    counts = {field: Counter(row[place] for row in rows if row[place]) for place, field in enumerate(fields)}
    return {field: [value for value, _ in values.most_common(limit)] for field, values in counts.items()}


def commonest_labels(snapshot: Snapshot, label: Literal["tag", "cue", "topic", "written_by"], limit: int) -> list[str]:
    rows = snapshot.db.execute(
        "SELECT value FROM labels WHERE ns = :ns AND label = :label "
        "AND +row IN (SELECT row FROM records INDEXED BY records_by_kind WHERE ns = :ns AND live) "
        "GROUP BY value ORDER BY count(*) DESC, value LIMIT :limit",
        {"ns": snapshot.ns, "label": label, "limit": limit},
    )
    return [value for (value,) in rows]


def placed(moment: float, utc_offset: int) -> float:
    """A bare date is stored as midnight in UTC. For a viewer it stands at noon of that day in their own zone."""
    if moment % _DAY:
        return moment
    return moment + _DAY / 2 - utc_offset


def time_span(snapshot: Snapshot, filters: Filters, utc_offset: int) -> list[float]:
    """When the first and the last record occurred, in seconds from 1970. Empty if there is none."""
    first = snapshot.query("occurred_at", filters, "oldest", 1).fetchall()
    last = snapshot.query("occurred_at", filters, "newest", 1).fetchall()
    return [placed(moment, utc_offset) for (moment,) in first + last]


def by_period(snapshot: Snapshot, filters: Filters, edges: Sequence[float], utc_offset: int) -> Counter[int]:
    """How many records occurred from each edge up to the next, keyed by the edge's index."""
    moments = snapshot.query("occurred_at", filters)
    return Counter(bisect_right(edges, placed(moment, utc_offset)) - 1 for (moment,) in moments)


def latest_before(
    snapshot: Snapshot, filters: Filters, start: float, end: Position, count: int, utc_offset: int
) -> list[Position]:
    """The last `count` records from `start` up to `end`, newest first, as `placed` puts them."""
    reach = abs(_DAY / 2 - utc_offset)
    filters = replace(filters, until=times.from_timestamp(end.occurred_at + reach + 1))
    latest: list[Position] = []
    for moment, ordinal, id in snapshot.query("occurred_at, ordinal, id", filters, "newest"):
        if moment + reach < start:
            break
        position = Position(placed(moment, utc_offset), ordinal, id)
        if start <= position.occurred_at and position < end:
            heapq.heappush(latest, position)
        if len(latest) > count:
            start = heapq.heappop(latest).occurred_at
    return sorted(latest, reverse=True)


def last_use_by_via(snapshot: Snapshot) -> dict[str, datetime]:
    """Each `via` of the namespace's commits, with the time of its last."""
    query = "SELECT via, max(at) FROM commits WHERE ns = ? AND via IS NOT NULL GROUP BY via"
    return {via: times.from_timestamp(at) for via, at in snapshot.db.execute(query, (snapshot.ns,))}


def commits_before(snapshot: Snapshot, seq: int, limit: int, via: str | None = None) -> list[CommitSummary]:
    """Newest first."""
    db = snapshot.db
    commits = (
        "SELECT seq, nonce, at, writer, via FROM commits WHERE ns = :ns AND seq < :seq "
        "AND (:via IS NULL OR via = :via) ORDER BY seq DESC LIMIT :limit"
    )
    changes = (
        "SELECT change, count(*), count(r.ref) FROM spans s INDEXED BY spans_by_birth "
        "LEFT JOIN records r ON r.ns = s.ns AND r.ref = s.ref "
        f"WHERE s.ns = ? AND born = ? AND {_NOT_SYNC_NOTE} GROUP BY change"
    )
    summaries = []
    values = {"ns": snapshot.ns, "seq": seq, "via": via, "limit": limit}
    for number, nonce, at, by, way in db.execute(commits, values).fetchall():
        rows = db.execute(changes, (snapshot.ns, number)).fetchall()
        counts = {change: total for change, total, _ in rows}
        readable = sum(kept for _, _, kept in rows)
        summaries.append(CommitSummary(number, nonce, times.from_timestamp(at), by, way, counts, readable))
    return summaries


def changed_in(snapshot: Snapshot, seq: int, start: int = 0, limit: int = -1) -> list[Changed]:
    """What one commit did to each record that still has its text."""
    rows = snapshot.db.execute(
        f"""
        SELECT s.change, r.body, (
            SELECT iif(shown, ref, NULL) FROM spans WHERE ns = s.ns AND id = s.id AND born < s.born
            ORDER BY born DESC LIMIT 1)
        FROM spans s INDEXED BY spans_by_birth CROSS JOIN records r ON r.ns = s.ns AND r.ref = s.ref
        WHERE s.ns = ? AND s.born = ? AND {_NOT_SYNC_NOTE} ORDER BY s.ref LIMIT ? OFFSET ?
        """,
        (snapshot.ns, seq, limit, start),
    )
    return [Changed(change, Record.decode(body), ref and snapshot.body(ref)) for change, body, ref in rows.fetchall()]


def complete_word(snapshot: Snapshot, start: str) -> str:
    """The likeliest stored word that starts so, or `start` if a search finds it as it is. It is from `text.words`."""
    first = snapshot.ns << PASSAGE_BITS
    query = (
        "SELECT text FROM words CROSS JOIN passages ON passage = words.rowid "
        "WHERE words MATCH ? AND words.rowid BETWEEN ? AND ? AND live ORDER BY words.rowid DESC LIMIT ?"
    )

    def matching(match: str, limit: int) -> list[tuple[str]]:
        return snapshot.db.execute(query, (match, first, first + (1 << PASSAGE_BITS) - 1, limit)).fetchall()

    if matching(f'"{start}"', 1):
        return start
    # The index holds stems, and the stem of "migration" is shorter than "migratio".
    for cut in range(max(min(len(start) - 2, 7), 1)):
        rows = matching(f'"{start[: len(start) - cut]}"*', _PASSAGES_SAMPLED)
        words = Counter(word for (text,) in rows for word in text.split() if word.startswith(start))
        if words:
            return words.most_common(1)[0][0]
    return start


def check_words(db: sqlite3.Connection) -> None:
    # FTS5 spells its check as an insert. It changes nothing.
    db.execute("INSERT INTO words (words) VALUES ('integrity-check')")


def count(fingerprint: str | None, snapshot: Snapshot) -> tuple[int, ...]:
    """Memories and lost records; then passages, those in the keyword index, and those with a vector."""
    (lost,) = snapshot.db.execute(
        f"SELECT count(*) FROM spans s WHERE ns = :ns AND {spans.visible('s', ':head')} "
        "AND NOT EXISTS (SELECT 1 FROM records r WHERE r.ns = s.ns AND r.ref = s.ref AND live)",
        {"ns": snapshot.ns, "head": snapshot.head},
    ).fetchone()
    passages = snapshot.db.execute(
        "SELECT count(*), total(EXISTS (SELECT 1 FROM words WHERE rowid = p.passage)), "
        "total(EXISTS (SELECT 1 FROM vectors v WHERE v.passage = p.passage AND model = ?)) "
        "FROM passages p WHERE live AND passage >= ? AND passage < ?",
        (fingerprint, snapshot.ns << PASSAGE_BITS, (snapshot.ns + 1) << PASSAGE_BITS),
    ).fetchone()
    return snapshot.count(Filters()), lost, *map(int, passages)
