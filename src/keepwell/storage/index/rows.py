"""The rows that one body has in the index: its record, labels, passages, words and vectors."""

import sqlite3
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keepwell import text
from keepwell.keys import folded
from keepwell.model import Record
from keepwell.storage.index import growth, searchable
from keepwell.storage.index.traits import TRAITS

PASSAGE_BITS = 32


class _Row(NamedTuple):
    row: int
    first_passage: int
    last_passage: int
    ordinal: int
    body: str


def drop_passages(db: sqlite3.Connection, first: int, last: int) -> None:
    for table, column in (("words", "rowid"), ("passages", "passage"), ("vectors", "passage")):
        db.execute(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", (first, last))


class Rows:
    """Of one namespace. `passages` counts the passage numbers given out; none is ever given to other text."""

    def __init__(self, db: sqlite3.Connection, ns: int, passages: int) -> None:
        self.db, self.ns, self.passages = db, ns, passages

    def add(self, ref: int, record: Record, body: str, ordinal: int, live: bool) -> int:
        """Returns the number of its first passage."""
        passages = searchable.passages(record, ref, ordinal)
        first = self._take_numbers(len(passages))
        self._add_passages(first, passages, live)
        row = self.db.execute(
            "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(self.ns, ref, record.id, live, record.kind, record.key, ordinal),
                *(record.occurred_at.timestamp(), record.expires_at and record.expires_at.timestamp()),
                *(record.importance, record.quality, _folded(record.category), _folded(record.author)),
                *(record.session, record.role, record.known_at.timestamp(), first, first + len(passages) - 1, body),
            ),
        ).lastrowid
        self._add_labels(row, record)
        return first

    def grow(self, base_ref: int, ref: int, addition: str, live: bool) -> int:
        """As `add`, giving the base's rows to the revision that adds to it, and leaving a stub in their place."""
        db, held = self.db, self._find(base_ref)
        if held is None:
            # A later commit blanks both, and the log has carried out half of that.
            return 0
        base = Record.decode(held.body)
        record = growth.extended(base, addition)
        root = growth.root_of(db, self.ns, base_ref) or base_ref
        first, last, room = self._pass_on_passages(held, base_ref, base, ref, record, live)
        db.executemany(
            "INSERT OR IGNORE INTO growth VALUES (?, ?, ?, ?)", [(self.ns, root, root, 0), (self.ns, ref, root, room)]
        )
        db.execute(
            "UPDATE records SET ref = ?, live = ?, first_passage = ?, last_passage = ?, body = ? WHERE row = ?",
            (ref, live, first, last, growth.padded(record), held.row),
        )
        db.execute(
            "INSERT INTO records SELECT NULL, ns, ?, id, 0, kind, key, ordinal, occurred_at, expires_at, importance, "
            "quality, category, author, session, role, known_at, 0, -1, ? FROM records WHERE row = ?",
            (base_ref, growth.stub(root, base), held.row),
        )
        db.execute("DELETE FROM labels WHERE row = ? AND label != 'target'", (held.row,))
        added = replace(record.entity, relations=record.entity.relations[len(base.entity.relations) :])
        self._add_labels(held.row, replace(record, details=added))
        return first

    def set_live(self, ref: int, live: bool) -> None:
        held = self._find(ref)
        if held is None:
            return
        if live and growth.is_stub(held.body):
            _, last = growth.last_held(self.db, self.ns, growth.root_in(held.body))
            self._make_whole(ref, last, live=True)
            return
        self.db.execute("UPDATE records SET live = ? WHERE row = ?", (live, held.row))
        query = "UPDATE passages SET live = ? WHERE passage BETWEEN ? AND ?"
        self.db.execute(query, (live, held.first_passage, held.last_passage))

    def drop(self, ref: int) -> bool:
        """False if the index did not hold the body."""
        held = self._find(ref)
        if held is None:
            return False
        drop_passages(self.db, held.first_passage, held.last_passage)
        self.db.execute("DELETE FROM labels WHERE row = ?", (held.row,))
        self.db.execute("DELETE FROM records WHERE row = ?", (held.row,))
        root = growth.root_of(self.db, self.ns, ref)
        last = root and growth.last_held(self.db, self.ns, root)
        if last and growth.is_stub(last[1]):
            self._make_whole(last[0], held.body, live=False)
        return True

    def _make_whole(self, ref: int, later_body: str, *, live: bool) -> None:
        held = self._find(ref)
        assert held is not None
        record = growth.cut(Record.decode(later_body), held.body)
        self.db.execute("DELETE FROM records WHERE row = ?", (held.row,))
        self.db.execute("UPDATE growth SET room = 0 WHERE ns = ? AND ref = ?", (self.ns, ref))
        self.add(ref, record, record.encode(), held.ordinal, live)

    def _pass_on_passages(
        self, held: _Row, base_ref: int, base: Record, ref: int, record: Record, live: bool
    ) -> tuple[int, int, int]:
        """Keep those that read the same, with their vectors. Returns the first and last number, and the spare count."""
        db, first, last = self.db, held.first_passage, held.last_passage
        changed_from, kept, offset = self._first_changed(first, last, base.content, record.content)
        drop_passages(db, changed_from, last)
        # The ref comes first among the traits.
        db.execute(
            "UPDATE passages SET live = ?, traits = CAST(? || substr(traits, 9) AS BLOB) WHERE passage BETWEEN ? AND ?",
            (live, ref.to_bytes(8, "little"), first, last),
        )
        new = searchable.passages(record, ref, held.ordinal, kept, offset)
        query = "SELECT total(room) FROM growth WHERE ns = ? AND ref = ?"
        room = int(db.execute(query, (self.ns, base_ref)).fetchone()[0])
        if room < len(new):
            # A record's numbers are one range. Spare ones in proportion keep such moves rare.
            room = 3 * (kept + len(new))
            query = "SELECT passage FROM passages WHERE passage BETWEEN ? AND ? ORDER BY passage"
            numbers = [number for (number,) in db.execute(query, (first, last))]
            first = self._take_numbers(kept + room)
            last = first + kept - 1
            self._renumber(numbers, first)
        self._add_passages(last + 1, new, live)
        return first, last + len(new), room - len(new)

    def _first_changed(self, first: int, last: int, old: str, new: str) -> tuple[int, int, int]:
        """The first passage that the new text may not have alike: its number, its place among them, and its start."""
        query = "SELECT passage, traits FROM passages WHERE passage BETWEEN ? AND ? ORDER BY passage DESC"
        changed: list[tuple[int, int, int, int]] = []
        # From the end, so that only the end is read and cut into passages again.
        for number, packed in self.db.execute(query, (first, last)):
            part, start, end = np.frombuffer(packed, TRAITS)[["part", "start", "end"]].item()
            reach = start + text.PASSAGE_WIDTH
            if reach < len(old) and new.startswith(old[: reach + 1]):
                break
            changed.insert(0, (number, part, start, end))
        spans = text.passages(new, changed[0][2])
        for (number, part, start, end), span in zip(changed, spans, strict=False):
            if (start, end) != span or old[start:end] != new[start:end] or span == spans[-1]:
                return number, part, span[0]
        return last + 1, changed[-1][1] + 1, spans[len(changed)][0]

    def _renumber(self, numbers: list[int], first: int) -> None:
        moves = list(enumerate(numbers, first))
        self.db.executemany("UPDATE words SET rowid = ? WHERE rowid = ?", moves)
        for table in ("passages", "vectors"):
            self.db.executemany(f"UPDATE {table} SET passage = ? WHERE passage = ?", moves)

    def _take_numbers(self, count: int) -> int:
        first = self.ns << PASSAGE_BITS | self.passages
        self.passages += count
        return first

    def _add_passages(self, first: int, passages: list[searchable.Passage], live: bool) -> None:
        for number, passage in enumerate(passages, first):
            self.db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, passage.words))
            self.db.execute("INSERT INTO passages VALUES (?, ?, ?)", (number, live, passage.traits))

    def _add_labels(self, row: int | None, record: Record) -> None:
        labels = [(self.ns, *pair, row) for pair in searchable.labels(record)]
        self.db.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?)", labels)

    def _find(self, ref: int) -> _Row | None:
        query = "SELECT row, first_passage, last_passage, ordinal, body FROM records WHERE ns = ? AND ref = ?"
        found = self.db.execute(query, (self.ns, ref)).fetchone()
        return _Row(*found) if found else None


def _folded(name: str | None) -> str | None:
    return name and folded(name)
