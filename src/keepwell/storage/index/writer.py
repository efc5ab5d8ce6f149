"""Applying commits to the index: each record's row, passages and labels. Each function runs in one transaction."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keepwell.errors import StoreError
from keepwell.keys import compact_json, digest, folded
from keepwell.language import text
from keepwell.model import HIDING_CHANGES, MEMORY_TYPES, Change, Commit, Record
from keepwell.storage import migrations
from keepwell.storage.index import growth
from keepwell.storage.index.features import FEATURES, label_of, of_passage, of_record, pack

_SHORTEST_QUOTE = 12
# A passage's number holds its namespace's `ns` above this many bits.
PASSAGE_BITS = 32

# The `died` of a span that nothing has ended yet.
_NEVER = 2**62
# Writes to other namespaces wait for a transaction, so a large commit is applied in several of about this length.
SLICE_SECONDS = 0.2


def apply(db: sqlite3.Connection, namespace: str, commits: Sequence[Commit]) -> bool:
    """Apply the commits that come next, skipping any that another process has applied. False if some remain.

    While a commit is half applied, its namespace's `steps` is not 0, and the namespace must not be read.
    """
    query = "SELECT ns, head, steps, passages FROM namespaces WHERE name = ?"
    found = db.execute(query, (namespace,)).fetchone()
    if found is None:
        db.execute("INSERT INTO namespaces (name) VALUES (?)", (namespace,))
        found = db.execute(query, (namespace,)).fetchone()
    ns, head, steps, passages = found
    writer = _Writer(db, namespace, _Rows(db, ns, passages))
    is_done = True
    for commit in commits:
        if commit.seq != head + 1:
            continue
        steps = writer.add(commit, steps)
        if not steps:
            head = commit.seq
        if steps or writer.is_out_of_time():
            is_done = head == commits[-1].seq
            break
    values = (head, steps, writer.rows.passages, ns)
    db.execute("UPDATE namespaces SET head = ?, steps = ?, passages = ? WHERE ns = ?", values)
    return is_done


def forget(db: sqlite3.Connection, namespace: str) -> None:
    """Drop a namespace from the index. Its next use reads it from the log again."""
    for (ns,) in db.execute("SELECT ns FROM namespaces WHERE name = ?", (namespace,)).fetchall():
        _drop_passages(db, ns << PASSAGE_BITS, ((ns + 1) << PASSAGE_BITS) - 1)
        for table in ("labels", "records", "growth", "spans", "commits", "carried_vectors", "namespaces"):
            db.execute(f"DELETE FROM {table} WHERE ns = ?", (ns,))


def put_vectors(db: sqlite3.Connection, model: str, vectors: Iterable[tuple[int, bytes]]) -> None:
    # The passage may have been erased while it was being embedded.
    db.executemany(
        "INSERT OR IGNORE INTO vectors (passage, model, vector) SELECT passage, ?, ? FROM passages WHERE passage = ?",
        [(model, vector, passage) for passage, vector in vectors],
    )


def quotes(message: str) -> set[str]:
    """Digests of a message and its longer sentences, by which an erase finds the memories that have it as `source`."""
    sentences = [sentence for sentence in text.sentences(message) if len(sentence) >= _SHORTEST_QUOTE]
    return {digest(part) for part in [message.strip(), *sentences] if part}


class _Passage(NamedTuple):
    words: str
    features: bytes


class _Row(NamedTuple):
    row: int
    first_passage: int
    last_passage: int
    ordinal: int
    body: str


class _Rows:
    """Writes one namespace's rows. `passages` counts the passage numbers given out, which are never reused."""

    def __init__(self, db: sqlite3.Connection, ns: int, passages: int) -> None:
        self.db, self.ns, self.passages = db, ns, passages

    def add(self, ref: int, record: Record, body: str, ordinal: int, live: bool) -> int:
        """Returns the number of its first passage."""
        passages = _passages_of(record, ref, ordinal)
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
        db, stored = self.db, self._find(base_ref)
        if stored is None:
            # A later commit blanks both, and the log has carried out half of that.
            return 0
        base = growth.decoded(stored.body)
        record = growth.extended(base, addition)
        root = growth.root_of(db, self.ns, base_ref) or base_ref
        first, last, room = self._reuse_passages(stored, base_ref, base, ref, record, live)
        db.executemany(
            "INSERT OR IGNORE INTO growth VALUES (?, ?, ?, ?)", [(self.ns, root, root, 0), (self.ns, ref, root, room)]
        )
        db.execute(
            "UPDATE records SET ref = ?, live = ?, first_passage = ?, last_passage = ?, body = ? WHERE row = ?",
            (ref, live, first, last, growth.padded(record), stored.row),
        )
        db.execute(
            "INSERT INTO records SELECT NULL, ns, ?, id, 0, kind, key, ordinal, occurred_at, expires_at, importance, "
            "quality, category, author, session, role, known_at, 0, -1, ? FROM records WHERE row = ?",
            (base_ref, growth.stub(root, base), stored.row),
        )
        db.execute("DELETE FROM labels WHERE row = ? AND label != 'target'", (stored.row,))
        added = replace(record.entity, relations=record.entity.relations[len(base.entity.relations) :])
        self._add_labels(stored.row, replace(record, details=added))
        return first

    def set_live(self, ref: int, live: bool) -> None:
        stored = self._find(ref)
        if stored is None:
            return
        if live and growth.is_stub(stored.body):
            _, last = growth.last_held(self.db, self.ns, growth.root_in(stored.body))
            self._make_whole(ref, last, live=True)
            return
        self.db.execute("UPDATE records SET live = ? WHERE row = ?", (live, stored.row))
        query = "UPDATE passages SET live = ? WHERE passage BETWEEN ? AND ?"
        self.db.execute(query, (live, stored.first_passage, stored.last_passage))

    def drop(self, ref: int) -> bool:
        """False if the index did not hold the body."""
        stored = self._find(ref)
        if stored is None:
            return False
        _drop_passages(self.db, stored.first_passage, stored.last_passage)
        self.db.execute("DELETE FROM labels WHERE row = ?", (stored.row,))
        self.db.execute("DELETE FROM records WHERE row = ?", (stored.row,))
        root = growth.root_of(self.db, self.ns, ref)
        last = root and growth.last_held(self.db, self.ns, root)
        if last and growth.is_stub(last[1]):
            self._make_whole(last[0], stored.body, live=False)
        return True

    def _make_whole(self, ref: int, later_body: str, *, live: bool) -> None:
        stored = self._find(ref)
        assert stored is not None
        record = growth.cut(Record.decode(later_body), stored.body)
        self.db.execute("DELETE FROM records WHERE row = ?", (stored.row,))
        self.db.execute("UPDATE growth SET room = 0 WHERE ns = ? AND ref = ?", (self.ns, ref))
        self.add(ref, record, record.encode(), stored.ordinal, live)

    def _reuse_passages(
        self, stored: _Row, base_ref: int, base: Record, ref: int, record: Record, live: bool
    ) -> tuple[int, int, int]:
        """Keep unchanged passages and their vectors. Returns the first and last number, and how many are spare."""
        db, first, last = self.db, stored.first_passage, stored.last_passage
        changed_from, kept, offset = self._first_changed(first, last, base.content, record.content)
        _drop_passages(db, changed_from, last)
        # The ref comes first among the features.
        db.execute(
            "UPDATE passages SET live = ?, traits = CAST(? || substr(traits, 9) AS BLOB) WHERE passage BETWEEN ? AND ?",
            (live, ref.to_bytes(8, "little"), first, last),
        )
        new = _passages_of(record, ref, stored.ordinal, kept, offset)
        query = "SELECT total(room) FROM growth WHERE ns = ? AND ref = ?"
        room = int(db.execute(query, (self.ns, base_ref)).fetchone()[0])
        if room < len(new):
            # A record's passage numbers are one range. Reserving spare ones in proportion keeps renumbering rare.
            room = 3 * (kept + len(new))
            query = "SELECT passage FROM passages WHERE passage BETWEEN ? AND ? ORDER BY passage"
            numbers = [number for (number,) in db.execute(query, (first, last))]
            first = self._take_numbers(kept + room)
            last = first + kept - 1
            self._renumber(numbers, first)
        self._add_passages(last + 1, new, live)
        return first, last + len(new), room - len(new)

    def _first_changed(self, first: int, last: int, old: str, new: str) -> tuple[int, int, int]:
        """The first passage that may differ in the new text: its number, its part number, and its start."""
        query = "SELECT passage, traits FROM passages WHERE passage BETWEEN ? AND ? ORDER BY passage DESC"
        changed: list[tuple[int, int, int, int]] = []
        # From the end, so that only the end is read and cut into passages again.
        for number, packed in self.db.execute(query, (first, last)):
            part, start, end = np.frombuffer(packed, FEATURES)[["part", "start", "end"]].item()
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

    def _add_passages(self, first: int, passages: list[_Passage], live: bool) -> None:
        for number, passage in enumerate(passages, first):
            self.db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, passage.words))
            self.db.execute("INSERT INTO passages VALUES (?, ?, ?)", (number, live, passage.features))

    def _add_labels(self, row: int | None, record: Record) -> None:
        labels = [(self.ns, *pair, row) for pair in _labels_of(record)]
        self.db.executemany("INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?)", labels)

    def _find(self, ref: int) -> _Row | None:
        query = "SELECT row, first_passage, last_passage, ordinal, body FROM records WHERE ns = ? AND ref = ?"
        found = self.db.execute(query, (self.ns, ref)).fetchone()
        return _Row(*found) if found else None


class _Writer:
    def __init__(self, db: sqlite3.Connection, namespace: str, rows: _Rows) -> None:
        self.db, self.namespace, self.rows, self.ns = db, namespace, rows, rows.ns
        self._deadline = time.monotonic() + SLICE_SECONDS
        self._has_carried_vectors = migrations.has_carried_vectors(db, self.ns)

    def is_out_of_time(self) -> bool:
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
            if done < len(steps) and self.is_out_of_time():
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
            (*key, commit.seq, _NEVER, change.ref, shown, change.change, change.successor),
        )
        if body:
            self._add_body(commit, change, body, shown)
            return
        if shown:
            self.rows.set_live(change.ref, True)
        if self._has_carried_vectors:
            migrations.drop_carried_vectors(db, self.ns, change.ref)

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
            migrations.take_carried_vectors(self.db, self.ns, change.ref, commit.nonce, first_passage)

    def _ordinal(self, id: str) -> int:
        query = "SELECT ref FROM spans WHERE ns = ? AND id = ? ORDER BY born LIMIT 1"
        return int(self.db.execute(query, (self.ns, id)).fetchone()[0])

    def _note_erasure(self, commit: Commit, was_held: bool) -> None:
        refs = compact_json(commit.blanks)
        self.db.execute("DELETE FROM growth WHERE ns = ? AND ref IN (SELECT value FROM json_each(?))", (self.ns, refs))
        erasure = (self.namespace, refs, "blank" if was_held else "replayed")
        self.db.execute("INSERT INTO erasures (namespace, refs, step) VALUES (?, ?, ?)", erasure)


def _passages_of(record: Record, ref: int, ordinal: int, first_part: int = 0, offset: int = 0) -> list[_Passage]:
    """The parts of a memory that are embedded and ranked. Other records have none.

    Its topic and cues are a passage of their own, just before the first, and their words count as the first one's.
    """
    if record.kind not in MEMORY_TYPES:
        return []
    shared = of_record(record, ref, ordinal)
    spans = text.passages(record.content, offset)
    label = label_of(record) if record.kind != "entity" else ""
    found = []
    if label:
        found.append(_Passage("", pack(shared | {"is_label": True, "part": len(spans)})))
    for part, (start, end) in enumerate(spans, first_part):
        passage = record.content[start:end]
        words = text.words(passage, single_characters=True)
        own = {"start": start, "end": end, "part": part, "words": len(words), "has_label": bool(label) and not part}
        if part == 0:
            words += text.words(" ".join([*record.tags, record.topic or "", *record.cues]), single_characters=True)
        packed = pack(shared | own | of_passage(passage, shared["voice"]))
        found.append(_Passage(" ".join(words), packed))
    return found


def _labels_of(record: Record) -> set[tuple[str, str]]:
    """The (label, value) pairs by which it can be looked up."""
    found = {("tag", folded(tag)) for tag in record.tags}
    found |= {("cue", folded(cue)) for cue in record.cues}
    found |= {("also_true", id) for id in record.also_true}
    found |= {("derived_from", id) for id in record.derived_from}
    found |= {("supersedes", id) for id in record.supersedes}
    found |= {("will_supersede", id) for id in record.will_supersede}
    found |= {("quote", quote) for quote in quotes(record.source or "")}
    if record.kind == "entity":
        found |= {("target", relation.target_key) for relation in record.entity.relations}
    if (record.author or record.session) and not record.role:
        found.add(("text", digest(record.kind, record.content)))
    if record.topic:
        found.add(("topic", folded(record.topic)))
    if record.pinned:
        found.add(("pinned", "yes"))
    if record.written_by:
        found.add(("written_by", record.written_by))
    return found


def _drop_passages(db: sqlite3.Connection, first: int, last: int) -> None:
    for table, column in (("words", "rowid"), ("passages", "passage"), ("vectors", "passage")):
        db.execute(f"DELETE FROM {table} WHERE {column} BETWEEN ? AND ?", (first, last))


def _folded(name: str | None) -> str | None:
    return name and folded(name)
