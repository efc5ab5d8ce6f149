"""One model's vectors for the rows of a view, as int8: a quarter of the memory, and scanned with SIMD."""

from typing import Any, Protocol

import numpy as np
import simsimd
from numpy.typing import NDArray

from keepwell.providers.ports import Vectors
from keepwell.search.arrays import Growing, Rows, Scores
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot

_LOAD_BATCH = 5_000
# The mean of a few vectors is mostly the vectors themselves, so it counts for less until there are more.
_MEAN_DAMPING = 30


class Passages(Protocol):
    @property
    def passages(self) -> NDArray[np.int64]: ...
    @property
    def alive(self) -> NDArray[np.bool_]: ...
    def rows_of(self, passages: NDArray[np.int64]) -> Rows: ...


def quantise(vectors: Vectors) -> NDArray[np.int8]:
    """Only the direction is kept, so each vector is stretched to use the whole range."""
    peaks = np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-12)
    quantised: NDArray[np.int8] = np.rint(vectors * (127 / peaks)).astype(np.int8)
    return quantised


class VectorTable:
    def __init__(self, model: str, dimensions: int) -> None:
        self.model = model
        self._matrix = Growing(np.int8, dimensions)
        # One over each vector's length; zero where there is no vector.
        self._scales = Growing(np.float32)
        self._sum = np.zeros(dimensions)
        self._count = 0
        self._last_arrival = 0

    @property
    def present(self) -> NDArray[np.bool_]:
        present: NDArray[np.bool_] = self._scales.values > 0
        return present

    @property
    def count(self) -> int:
        return self._count

    @property
    def mean(self) -> Vectors:
        """What all memories of the namespace have in common, and so says nothing of any one."""
        return (self._sum / (self._count + _MEAN_DAMPING)).astype(np.float32)

    def scan(self, vector: Vectors) -> Scores:
        """For every row, a score in proportion to its dot product with `vector`."""
        products = simsimd.cdist(quantise(vector)[None], self._matrix.values, "dot", out_dtype="float32")
        scores: Scores = np.asarray(products).ravel() * self._scales.values
        return scores

    def unit(self, rows: Rows) -> Vectors:
        vectors: Vectors = self._matrix.values[rows] * self._scales.values[rows, None]
        return vectors

    def remove(self, rows: Rows) -> None:
        rows = rows[rows < len(self._scales.values)]
        self._sum -= self.unit(rows).sum(axis=0, dtype=np.float64)
        self._count -= int(np.count_nonzero(self._scales.values[rows]))
        self._matrix.values[rows] = self._scales.values[rows] = 0

    def follow(self, snapshot: Snapshot, view: Passages) -> None:
        """Load the vectors of the view's new rows, and those that have arrived for its older ones."""
        known = len(self._scales.values)
        self._matrix.grow_to(len(view.alive))
        self._scales.grow_to(len(view.alive))
        if not known:
            self._load(view, index.vectors(snapshot, self.model))
        elif self._count < np.count_nonzero(view.alive):
            if (view.alive & ~self.present)[:known].any():
                self._load(view, index.vectors_since(snapshot, self.model, self._last_arrival))
            self._load(view, index.vectors_of(snapshot, self.model, view.passages[known:].tolist()))
        self._last_arrival = index.last_arrival(snapshot)

    def _load(self, view: Passages, cursor: Any) -> None:
        while batch := cursor.fetchmany(_LOAD_BATCH):
            rows = view.rows_of(np.array([passage for passage, _ in batch]))
            vectors = np.frombuffer(b"".join(blob for _, blob in batch), np.int8).reshape(len(batch), -1)
            wanted = (rows > 0) & (self._scales.values[rows] == 0)
            rows, vectors = rows[wanted], vectors[wanted]
            exact = vectors.astype(np.float32)
            scales = 1 / np.maximum(np.sqrt(np.einsum("ij,ij->i", exact, exact)), 1)
            self._matrix.values[rows], self._scales.values[rows] = vectors, scales
            self._sum += np.einsum("i,ij->j", scales, exact)
            self._count += len(rows)
