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


def best(scores: Scores, count: int) -> Rows:
    """The places of the highest scores, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.argpartition(scores, -count)[-count:]
