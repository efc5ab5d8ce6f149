"""Small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Rows = NDArray[np.integer[Any]]
Scores = NDArray[np.floating[Any]]


class Growing:
    """An array that can be lengthened in constant time on average. New places hold zeros."""

    def __init__(self, dtype: DTypeLike, width: int | None = None) -> None:
        self._room: NDArray[Any] = np.zeros((0, width) if width else 0, dtype)
        self.values = self._room

    def grow_to(self, size: int) -> None:
        if size > len(self._room):
            self._room = np.zeros((size + size // 4 + 64, *self._room.shape[1:]), self._room.dtype)
            self._room[: len(self.values)] = self.values
        self.values = self._room[: max(size, len(self.values))]


def parse_integers(joined: str | None) -> NDArray[np.int64]:
    """Read the result of SQL's `group_concat`, which is several times quicker than fetching rows."""
    if joined:
        return np.fromstring(joined, np.int64, sep=",")
    return np.zeros(0, np.int64)


def best(scores: Scores | Rows, count: int) -> Rows:
    """The places of the highest scores, in the array's order. Among equals the last win, so the choice never varies."""
    if len(scores) <= count:
        return np.arange(len(scores))
    # Many scores are equal, which makes `np.partition` far slower than a sort.
    lowest = np.sort(scores)[-count]
    is_chosen = scores >= lowest
    too_many = np.count_nonzero(is_chosen) - count
    if too_many:
        is_chosen[(scores == lowest).nonzero()[0][:too_many]] = False
    places: Rows = is_chosen.nonzero()[0]
    return places


def distinct(rows: Rows) -> Rows:
    """As `np.unique`, which takes several times as long."""
    rows = np.sort(rows)
    is_first = np.ones(len(rows), bool)
    is_first[1:] = rows[1:] != rows[:-1]
    return rows[is_first]


def is_among(rows: Rows, ordered: Rows) -> NDArray[np.bool_]:
    """As `np.isin`, which takes several times as long."""
    if not len(ordered):
        return np.zeros(len(rows), bool)
    found: NDArray[np.bool_] = ordered.take(ordered.searchsorted(rows), mode="clip") == rows
    return found


def dot(matrix: NDArray[Any], vector: NDArray[Any]) -> Scores:
    """Each row's product with the vector."""
    # Not `@`, for which BLAS would wake a pool of spinning threads for a product this small.
    products: Scores = np.vecdot(matrix, vector)
    return products


def inverse_lengths(matrix: NDArray[Any]) -> Scores:
    inverses: Scores = 1 / np.maximum(np.sqrt(np.vecdot(matrix, matrix)), 1e-9)
    return inverses


def unit(matrix: NDArray[Any]) -> NDArray[np.float32]:
    """Each row stretched to length one."""
    stretched: NDArray[np.float32] = matrix * inverse_lengths(matrix)[:, None]
    return stretched
