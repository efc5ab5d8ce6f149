"""One namespace's passages as arrays in memory, kept in step with the index."""

import threading
import weakref
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell.model import Filters, Record
from keepwell.search.arrays import Growing, Rows, distinct, parse_integers
from keepwell.search.hits import fits
from keepwell.search.vectors import EXACT_ROWS, FACTS, LABELS, TURNS, VectorTable
from keepwell.storage.index import passages as index
from keepwell.storage.index.features import FEATURES, Voice
from keepwell.storage.index.passages import Batch
from keepwell.storage.index.snapshot import Snapshot

# A rarer word is quick to look up, and is not kept, so that no erased secret lingers here.
_COMMON = 50
_MOST_PHRASES = 2_000
_MOST_PASSAGES = 4_000_000
# Past this many changed records, loading afresh is quicker than following them one by one.
_MOST_CHANGES_TO_FOLLOW = 5_000


class Postings:
    """A passage's words never change and its number is never reused, so a list only grows at its end."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[Rows, int]] = {}
        self._size = 0

    def of(self, snapshot: Snapshot, phrase: str, end: int) -> Rows:
        """The numbers below `end` of the passages that hold the phrase, visible or not."""
        numbers, start = self._known.pop(phrase, (np.zeros(0, np.int32), 0))
        self._size -= len(numbers)
        if start < end:
            new = parse_integers(index.holding(snapshot, phrase, start))
            numbers = np.concatenate([numbers, new[new < end].astype(np.int32)])
        if len(numbers) >= _COMMON:
            self._known[phrase] = numbers, end
            self._size += len(numbers)
        while len(self._known) > _MOST_PHRASES or self._size > _MOST_PASSAGES:
            self._size -= len(self._known.pop(next(iter(self._known)))[0])
        return numbers


class View:
    """Rows are only ever added; one that is no longer visible is switched off in `alive`.

    A superseded memory stays alive, since a query in its words should find what replaced it.
    Row 0 is never alive and stands for "no row", so that any lookup can be used as an index.
    Use a view only inside `Store.read`, whose single thread keeps it consistent.
    """

    def __init__(self, snapshot: Snapshot, seq: int | None = None) -> None:
        """With `seq`, the namespace as it was at that commit."""
        # For what the view keeps and that needs it in turn. In a cycle, its arrays would long outlive their use.
        self.weak: View = weakref.proxy(self)
        self.epoch = snapshot.epoch
        self.head = snapshot.head
        self.has_superseded = False
        self.first, _ = index.bounds(snapshot)
        self.vectors: VectorTable | None = None
        # For each family, how many passages are alive and how many words they have.
        self.counts = np.zeros(3, np.int64)
        self.word_counts = np.zeros(3, np.int64)
        self.authors: set[int] = set()
        # How many passages it had when its language was last judged, and whether the model could not read it.
        self.language_check = 0, False
        self.latest_known = -np.inf
        # Whatever is worked out from the rows, and holds until they change.
        self.derived: dict[str, Any] = {}
        self._postings = Postings()
        self._features = Growing(FEATURES)
        self._passages = Growing(np.int64)
        self._alive = Growing(np.bool_)
        self._superseded = Growing(np.bool_)
        self._families = Growing(np.uint8)
        # Copies of features that every call reads for all rows, which is far quicker from an array of their own.
        self._starts_fact = Growing(np.bool_)
        self._has_days = Growing(np.bool_)
        self._has_stated_end = Growing(np.bool_)
        self._occurred_at = Growing(np.float64)
        self._before = Growing(np.int32)
        self._after = Growing(np.int32)
        self._row_of_passage = Growing(np.int32)
        self._last_turn: dict[int, int] = {}
        self._is_linked = False
        self.has_expiry = self.has_entities = False
        self._resize(1)
        self._add(index.visible(snapshot) if seq is None else index.visible_at(snapshot, seq))
        self._add(index.superseded_at(snapshot, self.head if seq is None else seq), are_superseded=True)

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def families(self) -> NDArray[np.uint8]:
        """For each row, `FACTS`, `TURNS` or `LABELS`. A label's memory starts in the next row."""
        return self._families.values

    @property
    def features(self) -> NDArray[Any]:
        return self._features.values

    @property
    def passages(self) -> NDArray[np.int64]:
        return self._passages.values

    @property
    def alive(self) -> NDArray[np.bool_]:
        return self._alive.values

    @property
    def superseded(self) -> NDArray[np.bool_]:
        return self._superseded.values

    @property
    def starts_fact(self) -> NDArray[np.bool_]:
        """For each row, whether it is the first passage of a fact."""
        return self._starts_fact.values

    @property
    def occurred_at(self) -> NDArray[np.float64]:
        return self._occurred_at.values

    def rows_with_days(self) -> Rows:
        return np.flatnonzero(self.alive & self._has_days.values)

    def rows_with_stated_end(self) -> Rows:
        return np.flatnonzero(self._has_stated_end.values)

    def neighbours(self) -> tuple[Rows, Rows]:
        """For each turn of a conversation, the row before it and the row after it."""
        if not self._is_linked:
            self._link_all()
        return self._before.values, self._after.values

    def rows_of(self, passages: NDArray[np.int64]) -> Rows:
        known = self._row_of_passage.values
        local = passages - self.first
        rows: Rows = np.zeros(len(local), np.int32)
        inside = local < len(known)
        rows[inside] = known[local[inside]]
        return rows

    def matching(self, snapshot: Snapshot, phrase: str) -> Rows:
        """The visible rows that hold these words in order."""
        known = self._row_of_passage.values
        rows: Rows = known[self._postings.of(snapshot, phrase, len(known))]
        return rows[rows > 0]

    def first_row(self, snapshot: Snapshot, id: str) -> int:
        """Where a memory's latest text starts; 0 if the view does not have it."""
        rows = self.rows_of(np.array(index.first_passages(snapshot, id), np.int64))
        return next((int(row) for row in rows if self.families[row] != LABELS), 0)

    def announced(self, snapshot: Snapshot) -> dict[str, Record]:
        if "announced" not in self.derived:
            self.derived["announced"] = snapshot.announced()
        announced: dict[str, Record] = self.derived["announced"]
        return announced

    def allowed(self, snapshot: Snapshot, filters: Filters) -> NDArray[np.bool_]:
        """The rows that fit the filters. Do not change the result."""
        allowed, revived = self.alive, []
        if self.has_superseded:
            allowed, revived = allowed & ~self.superseded, index.revived(snapshot, filters)
        if revived:
            allowed = allowed | (self.alive & np.isin(self.features["ref"], revived))
        # The rest the index decides, which is slower.
        others = replace(filters, unexpired_at=None, known_by=None, superseded_too=False)
        if others != Filters():
            refs = parse_integers(index.refs_fitting(snapshot, others)).tolist()
            refs += [ref for ref in revived if fits(snapshot.body(ref), others)]
            allowed = allowed & np.isin(self.features["ref"], refs)
        if filters.unexpired_at and self.has_expiry:
            allowed = allowed & (self.features["expires_at"] > filters.unexpired_at.timestamp())
        if filters.unexpired_at and self.announced(snapshot):
            replaced = snapshot.replaced_on_schedule(filters.unexpired_at, filters.known_by)
            allowed = allowed & ~np.isin(self.features["ref"], [snapshot.ref_of(id) for id in replaced])
        if filters.known_by and filters.known_by.timestamp() < self.latest_known:
            allowed = allowed & (self.features["known_at"] <= filters.known_by.timestamp())
        return allowed

    def follow(self, snapshot: Snapshot) -> bool:
        """Take in the commits since the last call. False if a new view should be loaded instead."""
        if snapshot.epoch != self.epoch or len(self.alive) > 2 * self.count + 1_000:
            return False
        if snapshot.head == self.head:
            return True
        if self.has_superseded and snapshot.blanked_at > self.head:
            return False
        ids = index.changed_since(snapshot, self.head, _MOST_CHANGES_TO_FOLLOW)
        if len(ids) == _MOST_CHANGES_TO_FOLLOW:
            return False
        ended = index.refs_at(snapshot, ids, self.head)
        if ended:
            self._remove(np.flatnonzero(self.alive & np.isin(self.features["ref"], ended)))
        self._add(index.visible_of(snapshot, ids))
        self._add(index.superseded_at(snapshot, snapshot.head, ids), are_superseded=True)
        self.head = snapshot.head
        self.derived.clear()
        return True

    def load_vectors(self, snapshot: Snapshot, model: str, dimensions: int) -> VectorTable:
        if self.vectors is None or self.vectors.model != model:
            self.vectors = VectorTable(model, dimensions, self.weak)
        self.vectors.follow(snapshot)
        return self.vectors

    def warm_up(self, snapshot: Snapshot) -> None:
        """Work out all that a first search needs, taking the newest vector's model for the one that is loading."""
        self.neighbours()
        model = index.latest_model(snapshot)
        if model and self.vectors is None:
            table = self.load_vectors(snapshot, *model)
            if table.count > EXACT_ROWS:
                table.sign_new_rows()

    def _resize(self, size: int) -> None:
        flags = self._alive, self._superseded, self._families
        copies = self._starts_fact, self._has_days, self._has_stated_end, self._occurred_at
        for column in (self._features, self._passages, *flags, *copies, self._before, self._after):
            column.grow_to(size)

    def _add(self, batches: Iterable[Batch], *, are_superseded: bool = False) -> None:
        every = list(batches)
        if not every:
            return
        passages = np.concatenate([batch.passages for batch in every])
        start = len(self.alive)
        rows = np.arange(start, start + len(passages))
        self._resize(start + len(passages))
        features = self.features[start:]
        # As bytes, since numpy would copy them field by field.
        np.concatenate([np.frombuffer(batch.packed, np.uint8) for batch in every], out=features.view(np.uint8))
        self.passages[start:], self.alive[start:], self.superseded[start:] = passages, True, are_superseded
        self.has_superseded |= are_superseded
        self.families[start:] = np.select(
            [features["is_label"], features["voice"] == Voice.FACT], [LABELS, FACTS], TURNS
        )
        self.starts_fact[start:] = (self.families[start:] == FACTS) & (features["part"] == 0) & ~features["is_entity"]
        self._has_days.values[start:] = ~np.isnan(features["first_day"])
        self._has_stated_end.values[start:] = features["is_stated"] & np.isfinite(features["day_after"])
        self.occurred_at[start:] = features["occurred_at"]
        self._row_of_passage.grow_to(int(passages.max()) - self.first + 1)
        self._row_of_passage.values[passages - self.first] = rows
        self._tally(rows, 1)
        self.latest_known = max(self.latest_known, features["known_at"].max())
        self.authors.update(distinct(features["author"]).tolist())
        self.has_entities |= not are_superseded and bool(features["is_entity"].any())
        self.has_expiry |= bool(np.isfinite(features["expires_at"]).any())
        for row in rows[self.families[start:] == TURNS].tolist() if self._is_linked else ():
            self._link(row)

    def _remove(self, rows: NDArray[np.intp]) -> None:
        self.alive[rows] = False
        self._row_of_passage.values[self.passages[rows] - self.first] = 0
        self._tally(rows, -1)
        self._is_linked &= TURNS not in self.families[rows]
        if self.vectors:
            self.vectors.remove(rows)

    def _tally(self, rows: Rows, sign: int) -> None:
        self.counts += sign * np.bincount(self.families[rows], minlength=3)
        self.word_counts += sign * np.bincount(self.families[rows], self.features["words"][rows], 3).astype(np.int64)

    def _link(self, row: int) -> None:
        def place(row: int) -> tuple[float, int, int]:
            return self.features["occurred_at"][row], self.features["ordinal"][row], self.features["part"][row]

        group = int(self.features["group"][row])
        last = self._last_turn.get(group)
        if last:
            self._is_linked &= bool(place(last) < place(row))
            self._before.values[row], self._after.values[last] = last, row
        self._last_turn[group] = row

    def _link_all(self) -> None:
        rows = np.flatnonzero(self.alive & (self.families == TURNS))
        rows = rows[np.lexsort([self.features[key][rows] for key in ("part", "ordinal", "occurred_at", "group")])]
        groups = self.features["group"][rows]
        same = groups[1:] == groups[:-1]
        before, after = self._before.values, self._after.values
        before[:] = after[:] = 0
        before[rows[1:][same]], after[rows[:-1][same]] = rows[:-1][same], rows[1:][same]
        ends = rows[after[rows] == 0]
        self._last_turn = dict(zip(self.features["group"][ends].tolist(), ends.tolist(), strict=True))
        self._is_linked = True


class Views:
    def __init__(self, most: int) -> None:
        self._most = most
        # Different namespaces are read on different threads.
        self._lock = threading.Lock()
        self._views: dict[str, View] = {}
        self._earlier: tuple[object, View] | None = None

    def of(self, snapshot: Snapshot) -> View:
        """The view that matches this snapshot. Call it only inside `Store.read`."""
        # Taken out first, so that a view left half updated by an error is never used again.
        with self._lock:
            view = self._views.pop(snapshot.namespace, None)
        if view is None or not view.follow(snapshot):
            del view
            view = View(snapshot)
        with self._lock:
            self._views[snapshot.namespace] = view
            if len(self._views) > self._most:
                del self._views[next(iter(self._views))]
        return view

    def at(self, snapshot: Snapshot, seq: int) -> View:
        """The view at commit `seq`."""
        if seq >= snapshot.head:
            self._earlier = None
            return self.of(snapshot)
        key = snapshot.epoch, snapshot.head, seq
        earlier = self._earlier
        if earlier is None or earlier[0] != key:
            earlier = self._earlier = key, View(snapshot, seq)
        return earlier[1]
