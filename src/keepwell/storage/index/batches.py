"""Passages' packed traits or vectors, many at a time, for the arrays that a search works on."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SIZE = 5_000


class Batch(NamedTuple):
    passages: NDArray[np.int64]
    # The value of each, one after another.
    packed: bytes


def of_rows(rows: Iterable[tuple[int, bytes]]) -> Iterator[Batch]:
    remaining = iter(rows)
    while some := list(islice(remaining, _SIZE)):
        passages, values = zip(*some, strict=True)
        yield Batch(np.array(passages), b"".join(values))


def of_range(db: sqlite3.Connection, query: str, first: int, last: int, *values: object) -> Iterator[Batch]:
    """`query` selects `passage` and `packed`, and its first two parameters are a range of passages.

    SQLite joins each batch without Python's lock, so a namespace can load beside a server's imports.
    """
    # As hex, because before SQLite 3.37 group_concat ends at a zero byte.
    joined = (
        f"SELECT group_concat(passage), group_concat(hex(packed), '') FROM ({query} ORDER BY passage LIMIT {_SIZE})"
    )
    while True:
        numbers, packed = db.execute(joined, (first, last, *values)).fetchone()
        if numbers is None:
            return
        passages = np.fromstring(numbers, np.int64, sep=",")
        yield Batch(passages, bytes.fromhex(packed))
        first = int(passages.max()) + 1
