"""Reading a namespace's passages, words and vectors in bulk, for the arrays that a search works on."""

import sqlite3

from keepwell.model import Filters
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.writer import PASSAGE_BITS

_VECTORS = "SELECT passage, vector FROM vectors"


def bounds(snapshot: Snapshot) -> tuple[int, int]:
    """The lowest and the highest number that a passage of this namespace can have."""
    first = snapshot.ns << PASSAGE_BITS
    return first, first + (1 << PASSAGE_BITS) - 1


def visible(snapshot: Snapshot) -> sqlite3.Cursor:
    """Each visible passage's number and packed traits."""
    query = "SELECT passage, traits FROM passages WHERE passage BETWEEN ? AND ? AND live"
    return snapshot.db.execute(query, bounds(snapshot))


def visible_of(snapshot: Snapshot, ids: list[str]) -> list[tuple[int, bytes]]:
    """As `visible`, for these memories."""
    query = (
        "SELECT passage, traits FROM records r INDEXED BY records_by_id CROSS JOIN passages "
        "ON passage BETWEEN first_passage AND last_passage WHERE ns = ? AND id = ? AND r.live"
    )
    return sorted(row for id in ids for row in snapshot.db.execute(query, (snapshot.ns, id)))


def holding(snapshot: Snapshot, phrase: str) -> str | None:
    """The passages with these words in order, counted from the first and joined by commas."""
    query = "SELECT group_concat(rowid - ?1) FROM words WHERE words MATCH ?3 AND rowid BETWEEN ?1 AND ?2"
    # `text.words` never gives a quotation mark.
    found: str | None = snapshot.db.execute(query, (*bounds(snapshot), f'"{phrase}"')).fetchone()[0]
    return found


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


def vectors(snapshot: Snapshot, model: str) -> sqlite3.Cursor:
    """Each passage's number and vector under this model."""
    return snapshot.db.execute(f"{_VECTORS} WHERE passage BETWEEN ? AND ? AND model = ?", (*bounds(snapshot), model))


def vectors_of(snapshot: Snapshot, model: str, passages: list[int]) -> sqlite3.Cursor:
    query = f"{_VECTORS} WHERE passage IN (SELECT value FROM json_each(?)) AND model = ?"
    return snapshot.db.execute(query, (str(passages), model))


def vectors_since(snapshot: Snapshot, model: str, arrival: int) -> sqlite3.Cursor:
    """Those that were stored after `last_arrival` gave this number."""
    query = f"{_VECTORS} NOT INDEXED WHERE arrival > ? AND passage BETWEEN ? AND ? AND model = ?"
    return snapshot.db.execute(query, (arrival, *bounds(snapshot), model))


def last_arrival(snapshot: Snapshot) -> int:
    return int(snapshot.db.execute("SELECT coalesce(max(arrival), 0) FROM vectors").fetchone()[0])
