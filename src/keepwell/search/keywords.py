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


class Keywords:
    """Facts and turns are counted apart, so that importing a long chat does not reorder the facts."""

    def __init__(self, snapshot: Snapshot, view: View, query: Query) -> None:
        self._view = view
        self.postings = [view.matching(snapshot, term) for term in query.terms]
        self.identifier_postings = [view.matching(snapshot, phrase) for phrase in query.identifiers]
        families = [view.families[rows] for rows in self.postings]
        in_turns = np.array([np.count_nonzero(held) for held in families], float)
        frequencies = np.stack([[len(rows) for rows in self.postings] - in_turns, in_turns])
        # One row for facts and one for turns, with a column for each term.
        self.idf: Scores = np.log1p((view.counts[[FACTS, TURNS], None] - frequencies + 0.5) / (frequencies + 0.5))
        # Long queries should count for more than short ones, but not in proportion.
        totals = (self.idf * (frequencies > 0)).sum(axis=1, keepdims=True)
        self._weights = (self.idf / (3 * np.sqrt(np.maximum(totals, 1e-9)))).astype(np.float32)
        self.sums = np.zeros(len(view.alive), np.float32)
        for rows, held, weights in zip(self.postings, families, self._weights.T, strict=True):
            self.sums[rows] += weights[held]

    def scores(self, rows: Rows) -> Scores:
        view = self._view
        inverse_mean = view.counts / np.maximum(view.word_counts, 1)
        length = view.traits["words"][rows] * inverse_mean[view.families[rows]]
        scores: Scores = self.sums[rows] * (_K1 + 1) / (1 + _K1 * (1 - _B + _B * length))
        return scores

    def best_rows(self, allowed: NDArray[np.bool_], count: int) -> Rows:
        """The allowed rows that hold the most of the query, whatever their length."""
        matched = np.flatnonzero((self.sums > 0) & allowed)
        return matched[best(self.sums[matched], count)]

    def holding(self, rows: Rows, postings: list[Rows] | None = None) -> NDArray[np.bool_]:
        """For each term, or each of these other `postings`, which of the rows hold it."""
        return _contains(self.postings if postings is None else postings, rows, len(self.sums))

    def group_holding(self, groups: Rows) -> NDArray[np.bool_]:
        """As `holding`, for whole sessions."""
        return _contains([self._view.groups[rows] for rows in self.postings], groups, self._view.group_count)

    def coverage(self, rows: Rows, holds: NDArray[np.bool_]) -> Scores:
        """How much of the query is met for each row, given which terms are."""
        scores: Scores = (self._weights[self._view.families[rows]] * holds.T).sum(axis=1)
        return scores

    def share(self, rows: Rows, holds: NDArray[np.bool_]) -> Scores:
        """As `coverage`, from 0 to 1. Words that no memory has count against it."""
        idf = self.idf[self._view.families[rows]]
        share: Scores = (idf * holds.T).sum(axis=1) / np.maximum(idf.sum(axis=1), 1e-9)
        return share


def _contains(sets: list[Rows], members: Rows, size: int) -> NDArray[np.bool_]:
    found = np.zeros((len(sets), *members.shape), bool)
    marks = np.zeros(size, bool)
    for place, values in enumerate(sets):
        marks[values] = True
        found[place] = marks[members]
        marks[values] = False
    return found
