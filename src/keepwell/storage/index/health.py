"""Checking that the index agrees with itself."""

import sqlite3

from keepwell.model import Filters
from keepwell.storage.index import spans
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.writer import PASSAGE_BITS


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
