"""One namespace's passages as arrays in memory, kept in step with the index."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell.model import Filters
from keepwell.search.arrays import Growing, Rows, parse_integers
from keepwell.search.vectors import VectorTable
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.traits import TRAITS

_LOAD_BATCH = 10_000
# Past this many changed records, loading afresh is quicker than following them one by one.
_MOST_CHANGES_TO_FOLLOW = 5_000


class View:
    """Rows are only ever added; one that is no longer visible is switched off in `alive`.

    Row 0 is never alive and stands for "no row", so that any lookup can be used as an index.
    Use a view only inside `Store.read`, whose single thread keeps it consistent.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.epoch = snapshot.epoch
        self.head = snapshot.head
        self.first, _ = index.bounds(snapshot)
        self.vectors: VectorTable | None = None
        self.count = 0
        self.total_words = 0
        self.authors: set[int] = set()
        self._traits = Growing(TRAITS)
        self._passages = Growing(np.int64)
        self._alive = Growing(np.bool_)
        self._groups = Growing(np.int32)
        self._before = Growing(np.int32)
        self._after = Growing(np.int32)
        self._row_of_passage = Growing(np.int32)
        self._group_numbers: dict[int, int] = {}
        self._last_turn: dict[int, int] = {}
        self._is_linked = False
        self._has_expiry = False
        self._resize(1)
        cursor = index.visible(snapshot)
        while batch := cursor.fetchmany(_LOAD_BATCH):
            self._add(batch)

    @property
    def traits(self) -> NDArray[Any]:
        return self._traits.values

    @property
    def passages(self) -> NDArray[np.int64]:
        return self._passages.values

    @property
    def alive(self) -> NDArray[np.bool_]:
        return self._alive.values

    @property
    def groups(self) -> Rows:
        """A small number for each session or moment."""
        return self._groups.values

    @property
    def group_count(self) -> int:
        return len(self._group_numbers) + 1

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
        rows = self.rows_of(parse_integers(index.holding(snapshot, phrase)) + self.first)
        return rows[rows > 0]

    def allowed(self, snapshot: Snapshot, filters: Filters) -> NDArray[np.bool_]:
        if filters != Filters(unexpired_at=filters.unexpired_at):
            found = index.refs_fitting(snapshot, filters)
            return self.alive & np.isin(self.traits["ref"], parse_integers(found))
        if filters.unexpired_at and self._has_expiry:
            unexpired: NDArray[np.bool_] = self.traits["expires_at"] > filters.unexpired_at.timestamp()
            return self.alive & unexpired
        return self.alive

    def follow(self, snapshot: Snapshot) -> bool:
        """Take in the commits since the last call. False if a new view should be loaded instead."""
        if snapshot.epoch != self.epoch or len(self.alive) > 2 * self.count + 1_000:
            return False
        if snapshot.head == self.head:
            return True
        ids = index.changed_since(snapshot, self.head, _MOST_CHANGES_TO_FOLLOW)
        if len(ids) == _MOST_CHANGES_TO_FOLLOW:
            return False
        ended = index.refs_at(snapshot, ids, self.head)
        if ended:
            self._remove(np.flatnonzero(self.alive & np.isin(self.traits["ref"], ended)))
        added = index.visible_of(snapshot, ids)
        if added:
            self._add(added)
        self.head = snapshot.head
        return True

    def load_vectors(self, snapshot: Snapshot, model: str, dimensions: int) -> VectorTable:
        if self.vectors is None or self.vectors.model != model:
            self.vectors = VectorTable(model, dimensions)
        self.vectors.follow(snapshot, self)
        return self.vectors

    def _resize(self, size: int) -> None:
        for column in (self._traits, self._passages, self._alive, self._groups, self._before, self._after):
            column.grow_to(size)

    def _add(self, batch: list[tuple[int, bytes]]) -> None:
        start = len(self.alive)
        rows = np.arange(start, start + len(batch))
        passages = np.array([passage for passage, _ in batch])
        traits = np.frombuffer(b"".join(packed for _, packed in batch), TRAITS)
        self._resize(start + len(batch))
        self.traits[start:], self.passages[start:], self.alive[start:] = traits, passages, True
        numbers = self._group_numbers
        self.groups[start:] = [numbers.setdefault(group, len(numbers) + 1) for group in traits["group"].tolist()]
        self._row_of_passage.grow_to(int(passages.max()) - self.first + 1)
        self._row_of_passage.values[passages - self.first] = rows
        self.count += len(batch)
        self.total_words += int(traits["words"].sum())
        self.authors.update(traits["author"].tolist())
        self._has_expiry |= bool(np.isfinite(traits["expires_at"]).any())
        for row in rows[traits["is_turn"]].tolist() if self._is_linked else ():
            self._link(row)

    def _remove(self, rows: NDArray[np.intp]) -> None:
        self.alive[rows] = False
        self._row_of_passage.values[self.passages[rows] - self.first] = 0
        self.count -= len(rows)
        self.total_words -= int(self.traits["words"][rows].sum())
        self._is_linked &= not self.traits["is_turn"][rows].any()
        if self.vectors:
            self.vectors.remove(rows)

    def _link(self, row: int) -> None:
        def place(row: int) -> tuple[float, int, int]:
            return self.traits["occurred_at"][row], self.traits["ordinal"][row], self.traits["part"][row]

        group = int(self.groups[row])
        last = self._last_turn.get(group)
        if last:
            self._is_linked &= bool(place(last) < place(row))
            self._before.values[row], self._after.values[last] = last, row
        self._last_turn[group] = row

    def _link_all(self) -> None:
        rows = np.flatnonzero(self.alive & self.traits["is_turn"])
        rows = rows[
            np.lexsort([*(self.traits[key][rows] for key in ("part", "ordinal", "occurred_at")), self.groups[rows]])
        ]
        same = self.groups[rows[1:]] == self.groups[rows[:-1]]
        before, after = self._before.values, self._after.values
        before[:] = after[:] = 0
        before[rows[1:][same]], after[rows[:-1][same]] = rows[:-1][same], rows[1:][same]
        ends = rows[after[rows] == 0]
        self._last_turn = dict(zip(self.groups[ends].tolist(), ends.tolist(), strict=True))
        self._is_linked = True
