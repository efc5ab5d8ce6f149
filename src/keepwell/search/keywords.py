"""How well passages match a query's words: BM25, with the namespace's own statistics."""

import numpy as np
from numpy.typing import NDArray

from keepwell.search.arrays import Rows, Scores, best
from keepwell.search.query import Query
from keepwell.search.vectors import FACTS, TURNS
from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot

# Passages are short, so a word counts once however often it occurs, and length matters little.
_K1, _B = 1.2, 0.3
# One bit for each of the query's terms, of which there are at most 64.
Terms = NDArray[np.uint64]


class Keywords:
    """Facts and turns are counted apart, so that importing a long chat does not reorder the facts."""

    def __init__(self, snapshot: Snapshot, view: View, query: Query) -> None:
        self._view = view.weak
        self.postings = [view.matching(snapshot, term) for term in query.terms]
        self.identifier_postings = [view.matching(snapshot, phrase) for phrase in query.identifiers]
        self._bits = np.uint64(1) << np.arange(len(self.postings), dtype=np.uint64)
        families = [view.families.take(rows) for rows in self.postings]
        in_turns = np.array([np.count_nonzero(held) for held in families], float)
        frequencies = np.stack([[len(rows) for rows in self.postings] - in_turns, in_turns])
        # One row for facts and one for turns, with a column for each term.
        self.idf: Scores = np.log1p((view.counts[[FACTS, TURNS], None] - frequencies + 0.5) / (frequencies + 0.5))
        # Long queries should count for more than short ones, but not in proportion.
        totals = (self.idf * (frequencies > 0)).sum(axis=1, keepdims=True)
        self._weights = (self.idf / (3 * np.sqrt(np.maximum(totals, 1e-9)))).astype(np.float32)
        # For each row of the view, the weight of the terms that it holds, and which those are.
        self.sums = np.zeros(len(view.alive), np.float32)
        self.held: Terms = np.zeros(len(view.alive), np.uint64)
        for rows, held, weights, bit in zip(self.postings, families, self._weights.T, self._bits, strict=True):
            self.sums[rows] += weights.take(held)
            self.held[rows] |= bit
        self._matched = np.flatnonzero(self.sums > 0)

    @classmethod
    def of(cls, snapshot: Snapshot, view: View, query: Query) -> "Keywords":
        """Worked out once for a search, which can then do it while it waits for its vector."""
        asked, keywords = view.derived.get("keywords", (None, None))
        if asked is not query:
            keywords = cls(snapshot, view, query)
            view.derived["keywords"] = query, keywords
        assert isinstance(keywords, Keywords)
        return keywords

    def scores(self, rows: Rows) -> Scores:
        view = self._view
        inverse_mean = view.counts / np.maximum(view.word_counts, 1)
        length = view.traits["words"][rows] * inverse_mean.take(view.families[rows])
        scores: Scores = self.sums[rows] * (_K1 + 1) / (1 + _K1 * (1 - _B + _B * length))
        return scores

    def best_rows(self, allowed: NDArray[np.bool_], count: int) -> Rows:
        """The allowed rows that hold the most of the query, whatever their length."""
        matched = self._matched[allowed[self._matched]]
        return matched[best(self.sums[matched], count)]

    def spread(self, held: Terms) -> NDArray[np.bool_]:
        """One row for each term, and one column for each of these sets of terms."""
        return (held & self._bits[:, None]).astype(bool)

    def coverage(self, rows: Rows, held: Terms) -> Scores:
        """How much of the query these terms meet, for each row."""
        weights = self._weights.take(self._view.families[rows], axis=0)
        scores: Scores = np.einsum("ij,ji->i", weights, self.spread(held))
        return scores

    def share(self, rows: Rows, holds: NDArray[np.bool_]) -> Scores:
        """As `coverage`, from 0 to 1. Words that no memory has count against it."""
        idf = self.idf[self._view.families[rows]]
        share: Scores = (idf * holds.T).sum(axis=1) / np.maximum(idf.sum(axis=1), 1e-9)
        return share
