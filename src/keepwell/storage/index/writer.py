"""Writing the index. Each function runs inside one transaction."""

import sqlite3
from collections.abc import Iterable, Sequence

from keepwell.errors import StoreError
from keepwell.keys import compact_json, folded
from keepwell.model import HIDING_CHANGES, Change, Commit, Record
from keepwell.storage.index import searchable

# The `died` of a span that nothing has ended yet.
NEVER = 2**62
PASSAGE_BITS = 32


def apply(db: sqlite3.Connection, namespace: str, commits: Sequence[Commit]) -> None:
    """Add the commits that come next. Processes share the index, so some may be in it already."""
    query = "SELECT ns, head, passages FROM namespaces WHERE name = ?"
    found = db.execute(query, (namespace,)).fetchone()
    if found is None:
        db.execute("INSERT INTO namespaces (name, head, passages) VALUES (?, 0, 0)", (namespace,))
        found = db.execute(query, (namespace,)).fetchone()
    ns, head, passages = found
    writer = _Writer(db, ns, passages)
    for commit in commits:
        if commit.seq == head + 1:
            was_held = writer.add(commit)
            if commit.blanks:
                erasure = (namespace, compact_json(commit.blanks), "blank" if was_held else "replayed")
                db.execute("INSERT INTO erasures (namespace, refs, step) VALUES (?, ?, ?)", erasure)
            head = commit.seq
    db.execute("UPDATE namespaces SET head = ?, passages = ? WHERE ns = ?", (head, writer.passages, ns))


def forget(db: sqlite3.Connection, namespace: str) -> None:
    """Drop a namespace from the index. Its next use reads it from the log again."""
    for (ns,) in db.execute("SELECT ns FROM namespaces WHERE name = ?", (namespace,)).fetchall():
        _drop_passages(db, ns << PASSAGE_BITS, ((ns + 1) << PASSAGE_BITS) - 1)
        for table in ("labels", "records", "spans", "commits", "namespaces"):
            db.execute(f"DELETE FROM {table} WHERE ns = ?", (ns,))


def put_vectors(db: sqlite3.Connection, model: str, vectors: Iterable[tuple[int, bytes]]) -> None:
    # The passage may have been erased while it was being embedded.
    db.executemany(
        "INSERT OR IGNORE INTO vectors (passage, model, vector) SELECT passage, ?, ? FROM passages WHERE passage = ?",
        [(model, vector, passage) for passage, vector in vectors],
    )


def _drop_passages(db: sqlite3.Connection, first: int, last: int) -> None:
    for table, column in (("words", "rowid"), ("passages", "passage"), ("vectors", "passage")):
        db.execute(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", (first, last))


def _folded(name: str | None) -> str | None:
    return name and folded(name)


class _Writer:
    def __init__(self, db: sqlite3.Connection, ns: int, passages: int) -> None:
        self.db, self.ns, self.passages = db, ns, passages

    def add(self, commit: Commit) -> bool:
        """True if the index held any of the bodies that the commit blanks."""
        row = (self.ns, commit.seq, commit.nonce, commit.at.timestamp(), commit.by)
        self.db.execute("INSERT INTO commits VALUES (?, ?, ?, ?, ?)", row)
        for change in commit.changes:
            self._change(commit, change)
        held = [ref for ref in commit.blanks if self._find(ref)]
        for ref in held:
            self._blank(ref)
        return bool(held)

    def _change(self, commit: Commit, change: Change) -> None:
        db, key = self.db, (self.ns, change.id)
        shown = change.change not in HIDING_CHANGES
        latest = "SELECT born, ref FROM spans WHERE ns = ? AND id = ? ORDER BY born DESC LIMIT 1"
        ordinal = change.ref
        before = db.execute(latest, key).fetchone()
        if before:
            db.execute("UPDATE spans SET died = ? WHERE ns = ? AND id = ? AND born = ?", (commit.seq, *key, before[0]))
            self._set_live(before[1], False)
            (ordinal,) = db.execute(
                "SELECT ref FROM spans WHERE ns = ? AND id = ? ORDER BY born LIMIT 1", key
            ).fetchone()
        db.execute(
            "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*key, commit.seq, NEVER, change.ref, shown, change.change, change.successor),
        )
        body = commit.bodies.get(change.ref)
        if body:
            self._add_record(change.ref, body, ordinal, shown)
        elif shown:
            self._set_live(change.ref, True)

    def _add_record(self, ref: int, body: str, ordinal: int, live: bool) -> None:
        try:
            record = Record.decode(body)
        except (ValueError, TypeError, KeyError) as error:
            raise StoreError(f"The log is damaged at body {ref}; restore a backup.") from error
        first = self.ns << PASSAGE_BITS | self.passages
        passages = searchable.passages(record, ref, ordinal)
        for number, passage in enumerate(passages, first):
            self.db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, passage.words))
            self.db.execute("INSERT INTO passages VALUES (?, ?, ?)", (number, live, passage.traits))
        self.passages += len(passages)
        row = self.db.execute(
            "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(self.ns, ref, record.id, live, record.kind, record.key, ordinal),
                *(record.occurred_at.timestamp(), record.expires_at and record.expires_at.timestamp()),
                *(record.importance, record.quality, _folded(record.category), _folded(record.author)),
                *(record.session, record.role, record.known_at.timestamp(), first, first + len(passages) - 1, body),
            ),
        ).lastrowid
        self.db.executemany(
            "INSERT INTO labels VALUES (?, ?, ?, ?)", [(self.ns, *pair, row) for pair in searchable.labels(record)]
        )

    def _find(self, ref: int) -> list[tuple[int, int, int]]:
        query = "SELECT row, first_passage, last_passage FROM records WHERE ns = ? AND ref = ?"
        return self.db.execute(query, (self.ns, ref)).fetchall()

    def _set_live(self, ref: int, live: bool) -> None:
        for row, first, last in self._find(ref):
            self.db.execute("UPDATE records SET live = ? WHERE row = ?", (live, row))
            self.db.execute("UPDATE passages SET live = ? WHERE passage BETWEEN ? AND ?", (live, first, last))

    def _blank(self, ref: int) -> None:
        for row, first, last in self._find(ref):
            _drop_passages(self.db, first, last)
            self.db.execute("DELETE FROM labels WHERE row = ?", (row,))
            self.db.execute("DELETE FROM records WHERE row = ?", (row,))
