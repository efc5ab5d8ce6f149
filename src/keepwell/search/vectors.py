"""One model's vectors for the rows of a view: as int8, and as sign bits for a quick first pass over many."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from keepwell.providers.ports import Vectors
from keepwell.search.arrays import Growing, Rows, Scores, best, inverse_lengths, unit
from keepwell.storage.index import passages as index
from keepwell.storage.index.passages import Batch
from keepwell.storage.index.snapshot import Snapshot

_SIGN_BATCH = 5_000
# The mean of a few vectors is mostly the vectors themselves, so it counts for less until there are more.
_MEAN_DAMPING = 30
# Up to this many rows are all compared exactly. Of more, the sign bits choose those that are.
EXACT_ROWS = 3_000
_SHORTLIST = 800
_BLOCK, _AGREEMENT_BLOCK = 200, 32_768
# So many passages that are this alike are a crowd.
_CROWD, _NEAR_COPY = 5, 0.86
_CROWD_SAMPLE, _CROWDS_SOUGHT, _SKETCH = 48, 14, 96
# Each has a mean of its own, so that importing a long chat does not change what sets the facts apart.
FACTS, TURNS, LABELS = range(3)


class Passages(Protocol):
    @property
    def passages(self) -> NDArray[np.int64]: ...
    @property
    def alive(self) -> NDArray[np.bool_]: ...
    @property
    def families(self) -> NDArray[np.uint8]: ...
    def rows_of(self, passages: NDArray[np.int64]) -> Rows: ...


def quantise(vectors: Vectors) -> NDArray[np.int8]:
    """Only the direction is kept, so each vector is stretched to use the whole range."""
    peaks = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-12)
    quantised: NDArray[np.int8] = np.rint(vectors * (127 / peaks)).astype(np.int8)
    return quantised


class VectorTable:
    def __init__(self, model: str, dimensions: int, view: Passages) -> None:
        self.model = model
        self.count = 0
        self._view = view
        self._matrix = Growing(np.int8, dimensions)
        # One over each vector's length; zero where there is no vector.
        self._scales = Growing(np.float32)
        self._present = Growing(np.bool_)
        # One array for each 64 dimensions, of whether each is above `_centre`.
        self._signs = [Growing(np.uint64) for _ in range(0, dimensions, 64)]
        self._centre = np.zeros(dimensions, np.int8)
        self._centred_on = self._signed = 0
        self._sums = np.zeros((3, dimensions))
        self._counts = np.zeros(3)
        self._last_arrival = 0

    @property
    def present(self) -> NDArray[np.bool_]:
        return self._present.values

    @property
    def means(self) -> Vectors:
        """For each family, what its vectors have in common, and so says nothing of any one."""
        means: Vectors = (self._sums / (self._counts + _MEAN_DAMPING)[:, None]).astype(np.float32)
        return means

    def has_direction(self, rows: Rows) -> NDArray[np.bool_]:
        """False where there is no vector, or the zeros that stand for a passage which the model refused."""
        scales = self._scales.values[rows]
        return (scales > 0) & (scales < 1)

    def unit(self, rows: Rows) -> Vectors:
        vectors: Vectors = self._matrix.values.take(rows, axis=0).astype(np.float32)
        vectors *= self._scales.values[rows, None]
        return vectors

    def centred(self, rows: Rows, vectors: Vectors | None = None) -> Vectors:
        """Of length one, once their family's mean is taken out."""
        if vectors is None:
            vectors = self.unit(rows)
        # In one array, since each further one costs more than the arithmetic.
        centred: Vectors = self.means.take(self._view.families[rows], axis=0)
        np.subtract(vectors, centred, out=centred)
        centred *= inverse_lengths(centred)[:, None]
        return centred

    def shortlist(self, vector: Vectors, allowed: NDArray[np.bool_], wanted: int) -> Rows:
        """Allowed rows among which the `wanted` closest are."""
        if np.count_nonzero(allowed) <= max(EXACT_ROWS, 4 * wanted):
            return np.flatnonzero(allowed)
        return self._agreeing(vector, allowed, max(_SHORTLIST, 4 * wanted))

    def closest(self, vector: Vectors, allowed: NDArray[np.bool_], count: int) -> Rows:
        rows = self.shortlist(vector, allowed, count)
        return rows[best(self.products(rows, vector), count)]

    def copy_ranks(self, rows: Rows, moments: Scores) -> NDArray[np.int32]:
        """For rows that are in order, best first: each one's place in its crowd of near-copies, or 0.

        The latest by `moments` comes second, since a crowd may be the versions of one fact.
        """
        ranks = np.zeros(len(rows), np.int32)
        first = self._sketches(rows[:_CROWD_SAMPLE])
        if np.count_nonzero(first @ first.T >= _NEAR_COPY, axis=1).max(initial=0) < _CROWD:
            return ranks
        sketches, is_open = self._sketches(rows), np.ones(len(rows), bool)
        for _ in range(_CROWDS_SOUGHT):
            leader = int(is_open.argmax())
            copies = (is_open & (sketches @ sketches[leader] >= _NEAR_COPY)).nonzero()[0]
            is_open[leader] = is_open[copies] = False
            if len(copies) >= _CROWD:
                ranks[copies] = np.arange(len(copies))
                latest = copies[1 + np.lexsort((rows[copies[1:]], moments[copies[1:]]))[-1]]
                ranks[copies[1]], ranks[latest] = ranks[latest], 1
        return ranks

    def _sketches(self, rows: Rows) -> Vectors:
        """A quarter of the dimensions is enough to tell a near-copy."""
        return unit(self._matrix.values[rows, :_SKETCH].astype(np.float32))

    def products(self, rows: Rows, vector: Vectors) -> Scores:
        """A rough closeness: each one's product with the centred `vector`."""
        centred = vector - (self._sums.sum(axis=0) / (self.count + _MEAN_DAMPING)).astype(np.float32)
        # In blocks that stay in the processor's cache, and are too small for BLAS to wake its threads.
        blocks = [rows[start : start + _BLOCK] for start in range(0, len(rows) + 1, _BLOCK)]
        products = [self._matrix.values.take(block, axis=0).astype(np.float32) @ centred for block in blocks]
        scores: Scores = np.concatenate(products) * self._scales.values[rows]
        return scores

    def remove(self, rows: Rows) -> None:
        rows = rows[rows < len(self.present)]
        rows = rows[self.present[rows]]
        self._tally(rows, self.unit(rows), -1)
        self._matrix.values[rows] = self._scales.values[rows] = self.present[rows] = 0

    def follow(self, snapshot: Snapshot) -> None:
        """Load the vectors of the view's new rows, and those that have arrived for its older ones."""
        view, known = self._view, len(self.present)
        for column in (self._matrix, self._scales, self._present):
            column.grow_to(len(view.alive))
        if self.count == np.count_nonzero(view.alive):
            return
        if not known:
            self._load_all(index.vectors(snapshot, self.model))
        else:
            if (view.alive & ~self.present)[:known].any():
                self._load(index.vectors_since(snapshot, self.model, self._last_arrival))
            self._load(index.vectors_of(snapshot, self.model, view.passages[known:].tolist()))
        self._last_arrival = index.last_arrival(snapshot)

    def sign_new_rows(self) -> None:
        matrix = self._matrix.values
        if self._centred_on < _SIGN_BATCH // 2 and self.count > 2 * self._centred_on:
            sample = matrix[np.flatnonzero(self.present)[:_SIGN_BATCH]]
            self._centre, self._centred_on, self._signed = np.rint(sample.mean(axis=0)).astype(np.int8), len(sample), 0
        for column in self._signs:
            column.grow_to(len(matrix))
        for start in range(self._signed, len(matrix), _SIGN_BATCH):
            packed = self._pack(matrix[start : start + _SIGN_BATCH])
            for column, bits in zip(self._signs, packed.T, strict=True):
                column.values[start : start + len(bits)] = bits
        self._signed = len(matrix)

    def _load_all(self, batches: Iterable[Batch]) -> None:
        """Taking a batch in lasts as long as reading it, so the next is read meanwhile."""
        with ThreadPoolExecutor(1) as helper:
            taking = None
            for batch in batches:
                if taking:
                    taking.result()
                taking = helper.submit(self._take, batch)
            if taking:
                taking.result()

    def _load(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self._take(batch)

    def _take(self, batch: Batch) -> None:
        rows = self._view.rows_of(batch.passages)
        vectors = np.frombuffer(batch.packed, np.int8).reshape(len(rows), -1)
        wanted = (rows > 0) & ~self.present[rows]
        if not wanted.all():
            rows, vectors = rows[wanted], vectors[wanted]
        exact = vectors.astype(np.float32)
        scales = 1 / np.maximum(np.sqrt(np.vecdot(exact, exact)), 1)
        self._matrix.values[rows], self._scales.values[rows], self.present[rows] = vectors, scales, True
        self._tally(rows, exact, 1, scales)
        self._signed = int(rows.min(initial=self._signed))

    def _tally(self, rows: Rows, vectors: Vectors, sign: int, scales: Scores | float = 1.0) -> None:
        families = self._view.families[rows]
        for family in np.bincount(families).nonzero()[0].tolist():
            is_member = families == family
            self._sums[family] += sign * np.einsum("i,ij->j", (is_member * scales).astype(np.float32), vectors)
            self._counts[family] += sign * np.count_nonzero(is_member)
        self.count += sign * len(rows)

    def _agreeing(self, vector: Vectors, allowed: NDArray[np.bool_], count: int) -> Rows:
        self.sign_new_rows()
        count = min(count, len(allowed) // 2)
        agreement = np.ones(len(allowed), np.uint16)
        opposite = ~self._pack(quantise(vector)[None])[0]
        # In blocks, so that the intermediate arrays stay in the processor's cache.
        for start in range(0, len(allowed), _AGREEMENT_BLOCK):
            block = slice(start, start + _AGREEMENT_BLOCK)
            for column, bits in zip(self._signs, opposite, strict=True):
                agreement[block] += np.bitwise_count(column.values[block] ^ bits)
        agreement *= allowed
        # A sample gives the cut, which is far quicker than ranking every row.
        step = max(len(agreement) // 20_000, 1)
        cut = np.partition(agreement[::step], -(count // step + 1))[-(count // step + 1)]
        rows = np.flatnonzero(agreement >= max(int(cut), 1))
        return rows[best(agreement[rows], 2 * count)]

    def _pack(self, vectors: NDArray[np.int8]) -> NDArray[np.uint64]:
        packed = np.zeros((len(vectors), 8 * len(self._signs)), np.uint8)
        bits = np.packbits(vectors > self._centre, axis=1)
        packed[:, : bits.shape[1]] = bits
        return packed.view(np.uint64)
