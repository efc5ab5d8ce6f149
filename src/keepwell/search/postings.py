"""Which passages hold a word, remembered between searches."""

import numpy as np

from keepwell.search.arrays import Rows, parse_integers
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot

# A rarer word is quick to look up, and is not kept, so that no erased secret lingers here.
_COMMON = 50
_MOST_PHRASES = 2_000
_MOST_PASSAGES = 4_000_000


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
