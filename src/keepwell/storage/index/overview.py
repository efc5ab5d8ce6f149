"""Questions about a namespace as a whole, for a person who is looking through it."""

from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

from keepwell.model import Filters, Record
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.writer import PASSAGE_BITS

_PASSAGES_SAMPLED = 200


class CommitSummary(NamedTuple):
    seq: int
    nonce: str
    at: datetime
    # How many records had each kind of change.
    counts: dict[str, int]
    # A few of them, each with its change. Those whose text is gone are left out.
    samples: list[tuple[str, Record]]


def commonest(snapshot: Snapshot, limit: int) -> dict[str, list[str]]:
    """The most used categories, authors and sessions."""
    fields = ("category", "author", "session")
    rows = snapshot.query(", ".join(fields), Filters()).fetchall()
    counts = {field: Counter(row[place] for row in rows if row[place]) for place, field in enumerate(fields)}
    return {field: [value for value, _ in values.most_common(limit)] for field, values in counts.items()}


def commonest_tags(snapshot: Snapshot, limit: int) -> list[str]:
    rows = snapshot.db.execute(
        "SELECT value FROM labels WHERE ns = :ns AND label = 'tag' "
        "AND +row IN (SELECT row FROM records INDEXED BY records_by_kind WHERE ns = :ns AND live) "
        "GROUP BY value ORDER BY count(*) DESC, value LIMIT :limit",
        {"ns": snapshot.ns, "limit": limit},
    )
    return [tag for (tag,) in rows]


def by_day(snapshot: Snapshot, filters: Filters, utc_offset_seconds: int) -> dict[int, int]:
    """How many records occurred on each day, counted from 1970."""
    moments = snapshot.query("occurred_at", filters)
    return Counter(int((moment + utc_offset_seconds) // 86_400) for (moment,) in moments)


def commits_before(snapshot: Snapshot, seq: int, limit: int, samples: int) -> list[CommitSummary]:
    """Newest first."""
    db = snapshot.db
    changed = "FROM spans INDEXED BY spans_by_birth WHERE ns = ? AND born = ?"
    query = "SELECT seq, nonce, at FROM commits WHERE ns = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
    summaries = []
    for number, nonce, at in db.execute(query, (snapshot.ns, seq, limit)).fetchall():
        counts = dict(db.execute(f"SELECT change, count(*) {changed} GROUP BY change", (snapshot.ns, number)))
        first = db.execute(f"SELECT change, ref {changed} LIMIT ?", (snapshot.ns, number, samples)).fetchall()
        shown = [(change, record) for change, ref in first if (record := snapshot.body(ref))]
        summaries.append(CommitSummary(number, nonce, datetime.fromtimestamp(at, UTC), counts, shown))
    return summaries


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
