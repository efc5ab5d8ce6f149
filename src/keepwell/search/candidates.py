"""The few hundred passages that are worth ranking, with everything the signals need to know of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.language.query import Query
from keepwell.providers.embedding import Embedding
from keepwell.providers.ports import Vectors
from keepwell.search import timing
from keepwell.search.arrays import Rows, Scores, best, distinct, is_among, unit
from keepwell.search.vectors import EXACT_ROWS, FACTS, LABELS, TURNS
from keepwell.search.view import View
from keepwell.storage.index.features import Voice, name_code
from keepwell.storage.index.snapshot import Snapshot

# Passages are short, so a word counts once however often it occurs, and length matters little.
_K1, _B = 1.2, 0.3
# The most rows that are looked at for holding the query's words, or for lying in its period.
_SHORTLIST = 300
# A list of cues is close to more queries by chance than a sentence is. But cues are written for requests.
_LABEL_PENALTY, _REQUEST_TERMS = 0.04, 3
# The first look keeps only a few of a crowd of near-copies, to leave room for what else matches.
_THINNED_UP_TO, _COPIES_KEPT = 60, 5
_USUAL_COSINE = 0.5
_WORDS_AROUND = 0.7
_FREQUENT, _NAME_SAMPLE, _NAME_SHARE = 12, 100, 0.7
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
        self._best_of_all = self._matched[best(self.sums[self._matched], _SHORTLIST)]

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
        length = view.features["words"][rows] * inverse_mean.take(view.families[rows])
        scores: Scores = self.sums[rows] * (_K1 + 1) / (1 + _K1 * (1 - _B + _B * length))
        return scores

    def best_rows(self, allowed: NDArray[np.bool_], count: int) -> Rows:
        """The allowed rows that hold the most of the query, whatever their length."""
        if count == _SHORTLIST and allowed[self._best_of_all].all():
            return self._best_of_all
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


@dataclass(frozen=True)
class QueryVector:
    embedding: Embedding
    values: Vectors


class Around(NamedTuple):
    """How well the turns next to each candidate match the query."""

    before: Scores
    after: Scores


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
        self.table = None
        if vector:
            self.table = view.load_vectors(snapshot, vector.embedding.fingerprint, vector.embedding.dimensions)
        self.keywords = Keywords.of(snapshot, view, query)
        self.vector = self._without_frequent_names(vector)
        self.periods = timing.periods_meant(view, query, allowed)
        # It asks for whatever a period covers.
        self.is_listing = bool(self.periods) and not query.has_topic
        if self.is_listing:
            allowed = timing.covered(view, self.periods, query, allowed)
        self.per_source = 2 * wanted
        # Some near-copies were passed over, which a deeper look would take.
        self.is_thinned = False
        self._copy_ranks: tuple[Rows, NDArray[np.int32]] | None = None
        self.rows = self._choose(allowed, self.per_source)
        self.features: NDArray[Any] = view.features.take(self.rows)
        self.voices: NDArray[np.uint8] = self.features["voice"]
        self.before, self.after = (links[self.rows] for links in view.neighbours())
        self.groups = self.features["group"]

    @cached_property
    def vectors(self) -> Vectors | None:
        return self.table.unit(self.rows) if self.table else None

    @cached_property
    def centred(self) -> Vectors | None:
        return self.table.centred(self.rows, self.vectors) if self.table else None

    @cached_property
    def has_vector(self) -> NDArray[np.bool_]:
        if self.table is None:
            return np.zeros(len(self.rows), bool)
        return self.table.has_direction(self.rows)

    @cached_property
    def cosines(self) -> Scores:
        """Similarity to the query, of the passage or its label, on the default model's scale."""
        return self._to_query(Embedding.similarities)

    @cached_property
    def centred_cosines(self) -> Scores:
        """As `cosines`, without the model's background if it has one."""
        if self.vector is None or self.vector.embedding.background is None:
            return self.cosines
        return self._to_query(Embedding.centred_similarities)

    @cached_property
    def meaning(self) -> Scores:
        return self.meaning_of(self.rows, self.centred)

    @cached_property
    def label_meaning(self) -> Scores:
        """As `meaning`, of the topic and cues. A passage with none stands in for them itself."""
        scores = self.meaning.copy()
        scores[self._labelled] = self.meaning_of(self.rows[self._labelled] - 1)
        return scores

    def meaning_of(self, rows: Rows, centred: Vectors | None = None) -> Scores:
        """The cosine to the query, once what the passage's family has in common is taken from both."""
        if self.table is None or not len(rows):
            return np.zeros(len(rows), np.float32)
        if centred is None:
            centred = self.table.centred(rows)
        to_each_family = np.vecdot(centred[:, None], self._centred_queries)
        scores: Scores = to_each_family[np.arange(len(rows)), self.view.families[rows]] * self.table.has_direction(rows)
        return scores

    @cached_property
    def keyword_scores(self) -> Scores:
        return self.keywords.scores(self.rows)

    @cached_property
    def around(self) -> Around:
        rows = np.concatenate([self.before, self.after])
        meaning = self.meaning.take(self.rows.searchsorted(rows), mode="clip")
        is_other = ~is_among(rows, self.rows)
        # Most are candidates themselves, and row 0, which stands for no turn, gives nothing.
        others = distinct(rows[is_other])
        meaning[is_other] = self.meaning_of(others)[others.searchsorted(rows[is_other])]
        return Around(*(meaning + _WORDS_AROUND * self.keywords.scores(rows)).reshape(2, -1))

    @cached_property
    def holds_term(self) -> NDArray[np.bool_]:
        """One row for each term, and one column for each candidate."""
        return self.keywords.spread(self.keywords.held[self.rows])

    @cached_property
    def holds_identifier(self) -> NDArray[np.bool_]:
        postings = self.keywords.identifier_postings
        return np.array([np.isin(self.rows, rows) for rows in postings], bool).reshape(len(postings), len(self.rows))

    @cached_property
    def is_by_term(self) -> NDArray[np.bool_]:
        """As `holds_term`, for whether the term names its author, or is the name that it starts with."""
        found = np.zeros(self.holds_term.shape, bool)
        for place, term in enumerate(self.query.terms):
            code = name_code(term)
            if code in self.view.authors:
                found[place] = self.features["author"] == code
            if term in self.query.names:
                found[place] |= (self.features["author"] == 0) & (self.features["subject"] == code)
        return found

    @cached_property
    def share_of_words(self) -> Scores:
        """How much of the query each passage spells out, with rare words counting for more."""
        return self.keywords.share(self.rows, self.holds_term | self.is_by_term)

    @cached_property
    def date_fit(self) -> Scores:
        return timing.fit(self.features, self.periods, self.query)

    @cached_property
    def copies_before(self) -> NDArray[np.int32]:
        """How many near-copies of each match better than it does, where there is a crowd of them."""
        if self._copy_ranks is None:
            return self._ranks_in_crowds(self.rows, self.keyword_scores + self.cosines / _USUAL_COSINE)
        pool, ranks = self._copy_ranks
        found: NDArray[np.int32] = ranks.take(pool.searchsorted(self.rows), mode="clip") * is_among(self.rows, pool)
        return found

    @cached_property
    def days_ahead(self) -> Scores:
        return timing.days_ahead(self.features, self.query.now)

    @cached_property
    def _centred_queries(self) -> Vectors:
        assert self.vector and self.table
        return unit(self.vector.values - self.table.means)

    @cached_property
    def _labelled(self) -> Rows:
        has_label = self.features["has_label"]
        if self.table:
            has_label = has_label & self.table.present[self.rows - 1]
        return np.flatnonzero(has_label)

    def _to_query(self, compare: Callable[[Embedding, Vectors, Vectors], Vectors]) -> Scores:
        if self.vector is None or self.vectors is None or self.table is None:
            return np.zeros(len(self.rows))
        embedding = self.vector.embedding
        cosines = compare(embedding, self.vectors, self.vector.values)
        labelled = self._labelled
        if len(labelled):
            labels = compare(embedding, self.table.unit(self.rows[labelled] - 1), self.vector.values)
            penalty = _LABEL_PENALTY * (self.query.asks_fact or len(self.query.terms) < _REQUEST_TERMS)
            cosines[labelled] = np.maximum(cosines[labelled], labels - penalty)
        return np.where(self.has_vector, cosines, 0)

    def _without_frequent_names(self, vector: QueryVector | None) -> QueryVector | None:
        """A name that many facts hold would make them all seem close, so its direction is taken out."""
        if vector is None or self.table is None or len(self.query.terms) < 2:
            return vector
        values = vector.values
        for term, rows in zip(self.query.terms, self.keywords.postings, strict=True):
            facts = rows[self.view.families[rows] == FACTS] if term in self.query.names else rows[:0]
            if len(facts) >= max(_FREQUENT, self.view.counts[FACTS] / 10) and 2 * len(facts) > len(rows):
                sample = facts[:: len(facts) // _NAME_SAMPLE + 1]
                direction = unit(self.table.unit(sample).mean(axis=0, keepdims=True))[0]
                values = values - _NAME_SHARE * max(float(values @ direction), 0) * direction
        return QueryVector(vector.embedding, unit(values[None])[0])

    def _choose(self, allowed: NDArray[np.bool_], count: int) -> Rows:
        view = self.view
        if np.count_nonzero(allowed) <= 4 * count:
            return self._owners(np.flatnonzero(allowed))
        if self.is_listing and self.query.looks_ahead:
            covered = np.flatnonzero(allowed)
            soonness = timing.soonness(view.features[covered], self.periods[0], self.query)
            return self._owners(covered[best(soonness, 4 * count)])
        shortlist = max(_SHORTLIST, 2 * count)
        matched = self.keywords.best_rows(allowed, shortlist)
        dated = timing.near(view, self.periods, self.query, allowed)
        if len(dated) > EXACT_ROWS:
            dated = dated[best(self.keywords.sums[dated], max(EXACT_ROWS, count))]
        pool, dense = self._compare(allowed, count, np.concatenate([matched, dated]))
        words = self.keywords.scores(pool)
        both = words + dense / max(float(dense.max(initial=0)), 1e-9)

        ranks = self._ranks_in_crowds(pool, words + dense / _USUAL_COSINE)
        self._copy_ranks = pool, ranks
        if count <= _THINNED_UP_TO and ranks.any():
            self.is_thinned, kept = True, ranks < _COPIES_KEPT
            dated = dated[kept[pool.searchsorted(dated)]]
            pool, dense, words, both = pool[kept], dense[kept], words[kept], both[kept]

        sources = [rows[allowed[rows]][-count:] for rows in self.keywords.identifier_postings]
        sources.append(dated[best(both[np.searchsorted(pool, dated)], 2 * count)])
        # Each kind has places of its own, so that long answers cannot crowd out facts and what the user said.
        voices = view.features["voice"][pool]
        for voice in np.bincount(voices).nonzero()[0].tolist():
            own = (voices == voice).nonzero()[0]
            most = count // 2 if voice == Voice.ASSISTANT else count
            sources += [pool[own[best(scores[own], most)]] for scores in (dense, both)]
            own = own[words[own] > 0]
            sources.append(pool[own[best(words[own], most // 2)]])
        rows = self._owners(np.concatenate(sources))
        strongest = pool[best(both, count)]
        before, after = view.neighbours()
        rows = distinct(np.concatenate([rows, before[strongest], after[strongest], after[after[strongest]]]))
        return rows[allowed[rows]]

    def _ranks_in_crowds(self, rows: Rows, scores: Scores) -> NDArray[np.int32]:
        ranks = np.zeros(len(rows), np.int32)
        if self.table and not self.is_listing:
            # Many facts share a topic without being copies.
            texts = (self.view.families[rows] != LABELS).nonzero()[0]
            order = texts[np.lexsort((-rows[texts], -scores[texts]))]
            ranks[order] = self.table.copy_ranks(rows[order], self.view.features["known_at"][rows[order]])
        return ranks

    def _compare(self, allowed: NDArray[np.bool_], count: int, others: Rows) -> tuple[Rows, Scores]:
        """The rows that may be close in meaning and the `others`, in order, each with a rough closeness."""
        if not self.vector or not self.table:
            pool = distinct(others)
            return pool, np.zeros(len(pool))
        pool = self.table.shortlist(self.vector.values, allowed, count)
        counts = self.view.counts
        if counts[FACTS] + counts[LABELS] <= _SHORTLIST * 3 < len(allowed):
            # A few facts among many turns are all compared.
            others = np.concatenate([others, np.flatnonzero(allowed & (self.view.features["voice"] == Voice.FACT))])
        pool = distinct(np.concatenate([pool, others]))
        return pool, self.table.products(pool, self.vector.values)

    def _owners(self, rows: Rows) -> Rows:
        """In order, with each label's memory in its place."""
        return distinct(rows + (self.view.families[rows] == LABELS))
