"""The few hundred passages that are worth ranking, with everything the signals need to know of them."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell.providers.embedding import Embedding
from keepwell.providers.ports import Vectors
from keepwell.search.arrays import Rows, Scores, best
from keepwell.search.query import Query
from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.traits import name_code

_PER_SOURCE = 100
# BM25. Passages are short, so a word counts once however often it occurs, and length matters little.
_K1, _B = 1.2, 0.3
# People tell of things soon after they happen, so a memory dated after a period fits it better than one before.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
_DAY = 86_400


@dataclass(frozen=True)
class QueryVector:
    embedding: Embedding
    values: Vectors


class Candidates:
    """Arrays named after a quality have one value for each of `rows`."""

    def __init__(
        self,
        snapshot: Snapshot,
        view: View,
        query: Query,
        vector: QueryVector | None,
        allowed: NDArray[np.bool_],
        wanted: int,
    ) -> None:
        self.view, self.query, self.vector = view, query, vector
        model = vector.embedding if vector else None
        self.table = view.load_vectors(snapshot, model.fingerprint, model.dimensions) if model else None
        self.postings = [view.matching(snapshot, term) for term in query.terms]
        self.identifier_postings = [view.matching(snapshot, phrase) for phrase in query.identifiers]
        frequencies = np.array([len(rows) for rows in self.postings])
        self.idf: Scores = np.log1p((view.count - frequencies + 0.5) / (frequencies + 0.5))
        # Long queries should count for more than short ones, but not in proportion.
        self._term_weights = self.idf / (3 * np.sqrt(max(self.idf[frequencies > 0].sum(), 1e-9)))
        self._term_sums = self._sum_over_terms()
        self.rows = self._choose(allowed, max(_PER_SOURCE, 2 * wanted))
        self.traits: NDArray[Any] = view.traits[self.rows]
        self.before, self.after = (links[self.rows] for links in view.neighbours())
        self.groups = view.groups[self.rows]

    @cached_property
    def vectors(self) -> Vectors | None:
        return self.table.unit(self.rows) if self.table else None

    @cached_property
    def has_vector(self) -> NDArray[np.bool_]:
        if self.table:
            return self.table.present[self.rows]
        return np.zeros(len(self.rows), bool)

    @cached_property
    def cosines(self) -> Scores:
        """Similarity to the query, on the default model's scale."""
        if self.vector is None or self.vectors is None:
            return np.zeros(len(self.rows))
        scale = self.vector.embedding
        return np.where(self.has_vector, _dot(self.vectors, self.vector.values) * scale.gain + scale.offset, 0)

    @cached_property
    def meaning(self) -> Scores:
        return self.meaning_of(self.rows, self.vectors)

    def meaning_of(self, rows: Rows, vectors: Vectors | None = None) -> Scores:
        """The cosine to the query once the namespace's mean is taken from both."""
        if self.vector is None or self.table is None:
            return np.zeros(len(rows))
        mean = self.table.mean
        centred = (self.table.unit(rows) if vectors is None else vectors) - mean
        query = self.vector.values - mean
        lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred)) * np.linalg.norm(query)
        return np.where(self.table.present[rows], _dot(centred, query) / np.maximum(lengths, 1e-9), 0)

    def keywords_of(self, rows: Rows) -> Scores:
        length = self.view.traits["words"][rows] * (self.view.count / max(self.view.total_words, 1))
        scores: Scores = self._term_sums[rows] * (_K1 + 1) / (1 + _K1 * (1 - _B + _B * length))
        return scores

    @cached_property
    def holds_term(self) -> NDArray[np.bool_]:
        """One row for each term, and one column for each candidate."""
        return self.holding(self.postings, self.rows)

    def holding(self, postings: list[Rows], rows: Rows) -> NDArray[np.bool_]:
        return _contains(postings, rows, len(self.view.alive))

    def coverage(self, holds: NDArray[np.bool_]) -> Scores:
        """How much of the query is met, given which terms are."""
        scores: Scores = np.einsum("i,ij->j", self._term_weights, holds)
        return scores

    def group_holds_term(self) -> NDArray[np.bool_]:
        return _contains([self.view.groups[rows] for rows in self.postings], self.groups, self.view.group_count)

    @cached_property
    def named_authors(self) -> dict[str, int]:
        return {term: code for term in self.query.terms if (code := name_code(term)) in self.view.authors}

    @cached_property
    def date_fit(self) -> Scores:
        return self._date_fit(self.traits["occurred_at"])

    def _date_fit(self, moments: Scores) -> Scores:
        fit = np.zeros(len(moments))
        for start, end, weight in self.query.periods:
            # A bare date is stored as midnight in UTC, but means that day wherever the user is.
            zone = (start.utcoffset() or timedelta()).total_seconds()
            local = np.where(moments % _DAY == 0, moments + _DAY / 2 - zone, moments)
            early = np.maximum(start.timestamp() - local, 0) / (_DAYS_BEFORE * _DAY)
            late = np.maximum(local - end.timestamp(), 0) / (_DAYS_AFTER * _DAY)
            # The step at the edge puts what is inside a period clearly ahead of what is next to it.
            is_inside = (local >= start.timestamp()) & (local < end.timestamp())
            fit = np.maximum(fit, weight * np.where(is_inside, 1, 0.8 * np.exp(-np.minimum(early + late, 50))))
        return fit

    def _sum_over_terms(self) -> Scores:
        sums = np.zeros(len(self.view.alive), np.float32)
        for rows, weight in zip(self.postings, self._term_weights, strict=True):
            sums[rows] += np.float32(weight)
        return sums

    def _choose(self, allowed: NDArray[np.bool_], count: int) -> Rows:
        pool = np.flatnonzero(allowed)
        if len(pool) <= 4 * count:
            return pool
        matched = pool[self._term_sums[pool] > 0]
        sources: list[NDArray[Any]] = [matched[best(self.keywords_of(matched), count)]]
        rough = self._term_sums
        if self.vector and self.table:
            dense = self.table.scan(self.vector.values - self.table.mean)
            sources.append(pool[best(dense[pool], count)])
            rough = rough + dense / max(float(dense.max()), 1e-9)
            sources.append(matched[best(rough[matched], count)])
        sources += [rows[allowed[rows]][-count:] for rows in self.identifier_postings]
        if self.query.periods:
            dated = self._near_periods(pool)
            sources.append(dated[best(rough[dated] + self._date_fit(self.view.traits["occurred_at"][dated]), count)])
        rows: Rows = np.unique(np.concatenate(sources))
        before, after = self.view.neighbours()
        rows = np.unique(np.concatenate([rows, before[rows], after[rows]]))
        return rows[allowed[rows]]

    def _near_periods(self, rows: Rows) -> Rows:
        moments = self.view.traits["occurred_at"][rows]
        near = np.zeros(len(rows), bool)
        for start, end, _ in self.query.periods:
            near |= (moments >= start.timestamp() - _DAYS_BEFORE * _DAY) & (
                moments < end.timestamp() + _DAYS_AFTER * _DAY
            )
        return rows[near]


def _dot(matrix: Vectors, vector: Vectors) -> Scores:
    # Not `@`: BLAS would wake a pool of spinning threads for a product this small.
    products: Scores = np.einsum("ij,j->i", matrix, vector)
    return products


def _contains(sets: list[Rows], members: Rows, size: int) -> NDArray[np.bool_]:
    found = np.zeros((len(sets), *members.shape), bool)
    marks = np.zeros(size, bool)
    for place, values in enumerate(sets):
        marks[values] = True
        found[place] = marks[members]
        marks[values] = False
    return found
