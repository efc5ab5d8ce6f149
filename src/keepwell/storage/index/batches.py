"""Passages' packed traits or vectors, many at a time, for the arrays that a search works on."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SIZE = 5_000
# In older versions, group_concat may end at a zero byte.
_CAN_JOIN_BYTES = sqlite3.sqlite_version_info >= (3, 40)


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
    if not _CAN_JOIN_BYTES:
        yield from of_rows(db.execute(f"{query} ORDER BY passage", (first, last, *values)))
        return
    columns = "group_concat(passage), CAST(group_concat(packed, '') AS BLOB)"
    joined = f"SELECT {columns} FROM ({query} ORDER BY passage LIMIT {_SIZE})"
    while True:
        numbers, packed = db.execute(joined, (first, last, *values)).fetchone()
        if numbers is None:
            return
        passages = np.fromstring(numbers, np.int64, sep=",")
        yield Batch(passages, packed)
        first = int(passages.max()) + 1
