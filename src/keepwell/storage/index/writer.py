"""Writing the index. Each function runs inside one transaction."""

import sqlite3
import time
from collections.abc import Iterable, Sequence

from keepwell.errors import StoreError
from keepwell.keys import compact_json
from keepwell.model import HIDING_CHANGES, Change, Commit, Record
from keepwell.storage.index import growth, rows, upgrade
from keepwell.storage.index.rows import PASSAGE_BITS as PASSAGE_BITS

# The `died` of a span that nothing has ended yet.
NEVER = 2**62
# Writes to other namespaces wait for a transaction, so a large commit is applied in several of about this length.
SLICE_SECONDS = 0.2


def apply(db: sqlite3.Connection, namespace: str, commits: Sequence[Commit]) -> bool:
    """Add the commits that come next; processes share the index, so some may be in it. False if some are still to do.

    While a commit is half applied, its namespace's `steps` is not 0, and the namespace must not be read.
    """
    query = "SELECT ns, head, steps, passages FROM namespaces WHERE name = ?"
    found = db.execute(query, (namespace,)).fetchone()
    if found is None:
        db.execute("INSERT INTO namespaces (name) VALUES (?)", (namespace,))
        found = db.execute(query, (namespace,)).fetchone()
    ns, head, steps, passages = found
    writer = _Writer(db, namespace, rows.Rows(db, ns, passages))
    is_done = True
    for commit in commits:
        if commit.seq != head + 1:
            continue
        steps = writer.add(commit, steps)
        if not steps:
            head = commit.seq
        if steps or writer.is_late():
            is_done = head == commits[-1].seq
            break
    values = (head, steps, writer.rows.passages, ns)
    db.execute("UPDATE namespaces SET head = ?, steps = ?, passages = ? WHERE ns = ?", values)
    return is_done


def forget(db: sqlite3.Connection, namespace: str) -> None:
    """Drop a namespace from the index. Its next use reads it from the log again."""
    for (ns,) in db.execute("SELECT ns FROM namespaces WHERE name = ?", (namespace,)).fetchall():
        rows.drop_passages(db, ns << PASSAGE_BITS, ((ns + 1) << PASSAGE_BITS) - 1)
        for table in ("labels", "records", "growth", "spans", "commits", "carried_vectors", "namespaces"):
            db.execute(f"DELETE FROM {table} WHERE ns = ?", (ns,))


def put_vectors(db: sqlite3.Connection, model: str, vectors: Iterable[tuple[int, bytes]]) -> None:
    # The passage may have been erased while it was being embedded.
    db.executemany(
        "INSERT OR IGNORE INTO vectors (passage, model, vector) SELECT passage, ?, ? FROM passages WHERE passage = ?",
        [(model, vector, passage) for passage, vector in vectors],
    )


class _Writer:
    def __init__(self, db: sqlite3.Connection, namespace: str, rows: rows.Rows) -> None:
        self.db, self.namespace, self.rows, self.ns = db, namespace, rows, rows.ns
        self._deadline = time.monotonic() + SLICE_SECONDS
        self._has_carried_vectors = upgrade.has_carried_vectors(db, self.ns)

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def add(self, commit: Commit, done: int) -> int:
        """Go on after `done` steps of a commit. Returns how many are done if time runs out first, else 0."""
        if not done:
            row = (self.ns, commit.seq, commit.nonce, commit.at.timestamp(), commit.by, commit.via)
            self.db.execute("INSERT INTO commits VALUES (?, ?, ?, ?, ?, ?)", row)
        # Earlier bodies first, so that none of an entity's stubs is made whole only to be dropped.
        steps: list[Change | int] = [*commit.changes, *sorted([*commit.blanks, *commit.retired])]
        was_held = done > len(commit.changes)
        for step in steps[done:]:
            if isinstance(step, Change):
                self._change(commit, step)
            else:
                was_held |= self.rows.drop(step)
            done += 1
            if done < len(steps) and self.is_late():
                return done
        if commit.blanks:
            self.db.execute("UPDATE namespaces SET blanked_at = ? WHERE ns = ?", (commit.seq, self.ns))
            self._note_erasure(commit, was_held)
        return 0

    def _change(self, commit: Commit, change: Change) -> None:
        db, key = self.db, (self.ns, change.id)
        shown = change.change not in HIDING_CHANGES
        body = commit.bodies.get(change.ref)
        latest = "SELECT born, ref, shown FROM spans WHERE ns = ? AND id = ? ORDER BY born DESC LIMIT 1"
        before = db.execute(latest, key).fetchone()
        if before:
            born, ref, was_shown = before
            db.execute("UPDATE spans SET died = ? WHERE ns = ? AND id = ? AND born = ?", (commit.seq, *key, born))
            if was_shown and not (body and growth.base_of(body) == ref):
                self.rows.set_live(ref, False)
        db.execute(
            "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*key, commit.seq, NEVER, change.ref, shown, change.change, change.successor),
        )
        if body:
            self._add_body(commit, change, body, shown)
            return
        if shown:
            self.rows.set_live(change.ref, True)
        if self._has_carried_vectors:
            upgrade.drop_carried_vectors(db, self.ns, change.ref)

    def _add_body(self, commit: Commit, change: Change, body: str, live: bool) -> None:
        try:
            base = growth.base_of(body)
            if base is None:
                first_passage = self.rows.add(change.ref, Record.decode(body), body, self._ordinal(change.id), live)
            else:
                first_passage = self.rows.grow(base, change.ref, body, live)
        except (ValueError, TypeError, KeyError) as error:
            raise StoreError(f"The log is damaged at body {change.ref}; restore a backup.") from error
        if self._has_carried_vectors:
            upgrade.take_carried_vectors(self.db, self.ns, change.ref, commit.nonce, first_passage)

    def _ordinal(self, id: str) -> int:
        query = "SELECT ref FROM spans WHERE ns = ? AND id = ? ORDER BY born LIMIT 1"
        return int(self.db.execute(query, (self.ns, id)).fetchone()[0])

    def _note_erasure(self, commit: Commit, was_held: bool) -> None:
        refs = compact_json(commit.blanks)
        self.db.execute("DELETE FROM growth WHERE ns = ? AND ref IN (SELECT value FROM json_each(?))", (self.ns, refs))
        erasure = (self.namespace, refs, "blank" if was_held else "replayed")
        self.db.execute("INSERT INTO erasures (namespace, refs, step) VALUES (?, ?, ?)", erasure)
