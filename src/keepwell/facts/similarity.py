"""Which facts are alike. Likeness puts facts in order and raises questions; it never says that one is false."""

import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.keys import digest
from keepwell.language import text
from keepwell.model import Filters, Record, commit_of
from keepwell.providers.ports import Vectors
from keepwell.search import timing
from keepwell.search.arrays import Rows, Scores, unit
from keepwell.search.vectors import FACTS, VectorTable
from keepwell.search.view import View
from keepwell.storage.index import features
from keepwell.storage.index.snapshot import Snapshot

# Versions of one fact often share no word, but they share their topic and cues.
_LABEL_SHARE = 0.6
# What happened once is seldom replaced.
_EVENT = 0.1
# By the number of facts. Among few, their mean is not known yet. Among many, unrelated ones come close by chance.
_BY_CHANCE = {2: 0.05, 40: 0.0, 200: 0.0, 1_000: 0.06, 10_000: 0.15}
# Topics and cues are made of few words, so they are more alike by chance than texts are.
_LABELS = 0.07
# The likeness at which two facts are always read together.
_CLOSE = 0.45
# One sentence with another name in it is less alike to a model than it is to a reader.
_SAME_WORDS, _USUAL_SAME_WORDS, _LEAST_FOR_WORDS, _MOST_FOR_WORDS = 0.6, 0.45, 0.25, 0.8
_NEAREST, _MUTUAL = 3, 2
_BLOCK = 256
_WORD_DIMENSIONS, _PREFIX_LETTERS, _WORD_DAMPING = 384, 5, 30
# Up to this many facts are all compared. Of more, a search or a briefing compares those that it has at hand.
ALL_COMPARED = 1_000


class Pair(NamedTuple):
    """Two facts, by their places among the `FactSet`."""

    earlier: int
    later: int
    likeness: float
    # Each is among the other's two nearest, and they are very alike.
    is_close: bool


def pair_digest(one: str, other: str) -> str:
    """Stands for two texts that were judged together, so that the verdict lapses when either changes."""
    return digest(*sorted((one, other)))[:8]


def are_judged(one: Record, other: Record) -> bool:
    if other.id in one.will_supersede or one.id in other.will_supersede:
        return True
    # By digest and not by id, since a sync or an import can give a fact another id.
    verdicts = [*one.also_true.values(), *other.also_true.values()]
    return bool(verdicts) and pair_digest(one.content, other.content) in verdicts


def shared_words(one: str, other: str) -> float:
    """The share of their opening words that two texts have in common."""
    first, second = (set(each[:200].casefold().split()) for each in (one, other))
    return 2 * len(first & second) / (len(first) + len(second))


def by_chance(view: View) -> float:
    """How much of a likeness says nothing, in a namespace of this size."""
    return float(np.interp(np.log1p(view.counts[FACTS]), np.log(list(_BY_CHANCE)), list(_BY_CHANCE.values())))


def current_rows(
    snapshot: Snapshot, view: View, now: datetime, as_of: datetime | None = None, ended_by: datetime | None = None
) -> NDArray[np.bool_]:
    """For each row, whether it starts a fact that holds: no message, no entity, and nothing hidden or over.

    A fact about an earlier day can replace a plan that was open then, so `ended_by` can lie before `now`.
    """
    allowed = view.allowed(snapshot, Filters(unexpired_at=now, known_by=as_of))
    current: NDArray[np.bool_] = allowed & view.starts_fact
    ending = view.rows_with_stated_end()
    current[ending[timing.has_ended(view.features.take(ending), ended_by or now)]] = False
    return current


class FactSet:
    """Some facts side by side, oldest first. Use it only inside `Store.read`."""

    def __init__(self, snapshot: Snapshot, view: View, table: VectorTable | None, rows: Rows, now: datetime) -> None:
        self._snapshot, self._table, self._by_chance = snapshot, table, by_chance(view)
        found = view.features.take(rows)
        confirmed_at = np.where(found["confirmed_at"] <= now.timestamp(), found["confirmed_at"], -np.inf)
        order = np.lexsort((found["ordinal"], np.maximum(found["known_at"], confirmed_at)))
        self.rows, self.features = rows[order], found.take(order)
        self.places = {ordinal: place for place, ordinal in enumerate(self.features["ordinal"].tolist())}
        self._is_event = (self.features["is_event"] & np.isnan(self.features["first_day"])).tolist()
        self._has_label = self.features["has_label"].tolist()
        self._records: dict[int, Record] = {}
        self._nearest: dict[int, list[tuple[int, float]]] = {}

    @classmethod
    def of(cls, snapshot: Snapshot, view: View, table: VectorTable | None, rows: Rows, now: datetime) -> "FactSet":
        """The same object as last time, with all that it has worked out, if nothing has changed."""
        are_confirmed = view.features["confirmed_at"][rows] <= now.timestamp()
        key = rows.tobytes(), table and (table.model, table.count), are_confirmed.tobytes()
        known_key, found = view.derived.get("neighbours", (None, None))
        if known_key != key:
            found = cls(snapshot, view, table, rows, now)
            view.derived["neighbours"] = key, found
        assert isinstance(found, cls)
        found._snapshot = snapshot
        return found

    def record(self, place: int) -> Record:
        if place not in self._records:
            record = self._snapshot.body(int(self.features["ref"][place]))
            assert record is not None
            self._records[place] = record
        return self._records[place]

    def know(self, place: int, record: Record) -> None:
        """Spare it the reading of a record that the caller has."""
        self._records[place] = record

    def likeness(self, places: Sequence[int]) -> Scores:
        """Of each of these to every fact, from about 0 for unrelated ones to 1."""
        scores = _products(self._vectors[places], self._vectors)
        scores[np.arange(len(places)), places] = -1
        return scores

    def likeness_to(self, texts: Sequence[str], vectors: Vectors | None) -> Scores:
        """As `likeness`, of texts that are no memories. Without their `vectors`, words are compared."""
        if vectors is not None and self._table and self._has_vectors:
            return _products(unit(vectors - self._table.means[FACTS]), self._vectors)
        both = _word_vectors([*texts, *(self.record(place).content for place in range(len(self.rows)))])
        return _products(both[: len(texts)], both[len(texts) :])

    def strength(self, earlier: int, later: int, likeness: float) -> float:
        """A likeness, less what comes by chance and what makes the earlier fact an unlikely one to replace."""
        have_labels = self._has_label[earlier] and self._has_label[later]
        return float(likeness - self._by_chance - _EVENT * self._is_event[earlier] - _LABELS * have_labels)

    def pairs(self, places: Sequence[int], least: float) -> Iterator[Pair]:
        """The pairs that these facts are in, judged or not, each fact's nearest first."""
        self._find_nearest(places)
        floor = min(least, _LEAST_FOR_WORDS)
        near = [(place, *other) for place in places for other in self._nearest[place] if other[1] >= floor]
        self._find_nearest([other for _, other, _ in near])
        for place, other, likeness in near:
            ranks = [self._rank(place, other), self._rank(other, place)]
            earlier, later = sorted((place, other))
            strength = self.strength(earlier, later, likeness)
            if ranks == [0, 0] and strength < _MOST_FOR_WORDS:
                strength = min(strength + self._for_same_words(earlier, later), 1)
            if strength < least or (min(ranks) > 0 and max(ranks) == _NEAREST):
                continue
            yield Pair(earlier, later, strength, max(ranks) < _MUTUAL and strength >= _CLOSE)

    def is_open(self, pair: Pair) -> bool:
        """Whether nobody has judged it. This reads both, so ask it last."""
        return not are_judged(self.record(pair.earlier), self.record(pair.later))

    def ordered_pairs(self, places: Sequence[int], least: float | None = None) -> list[Pair]:
        """Those of `pairs` in which one is really the later, most alike first. Without `least`, only close ones."""
        pairs = {pair[:2]: pair for pair in self.pairs(places, least or _CLOSE) if least or pair.is_close}
        return sorted(
            (pair for pair in pairs.values() if not self._are_one_list(pair)), key=lambda pair: -pair.likeness
        )

    def _for_same_words(self, earlier: int, later: int) -> float:
        shared = shared_words(self.record(earlier).content, self.record(later).content)
        return _SAME_WORDS * max(shared - _USUAL_SAME_WORDS, 0)

    def _are_one_list(self, pair: Pair) -> bool:
        first, second = self.features[pair.earlier], self.features[pair.later]
        is_one_commit = commit_of(int(first["ordinal"])) == commit_of(int(second["ordinal"]))
        return bool(is_one_commit and first["known_at"] == second["known_at"] > second["confirmed_at"])

    def _rank(self, place: int, other: int) -> int:
        return next((rank for rank, (near, _) in enumerate(self._nearest[place]) if near == other), _NEAREST)

    def _find_nearest(self, places: Sequence[int]) -> None:
        unknown = [place for place in dict.fromkeys(places) if place not in self._nearest]
        for start in range(0, len(unknown), _BLOCK):
            block = unknown[start : start + _BLOCK]
            scores, own = self.likeness(block), np.arange(len(block))
            columns = []
            for _ in range(_NEAREST):
                nearest = scores.argmax(axis=1)
                columns.append(zip(nearest.tolist(), scores[own, nearest].round(4).tolist(), strict=True))
                scores[own, nearest] = -1
            self._nearest.update(zip(block, map(list, zip(*columns, strict=True)), strict=True))

    @cached_property
    def _has_vectors(self) -> bool:
        return self._table is not None and 2 * int(self._table.present[self.rows].sum()) >= len(self.rows)

    @cached_property
    def _vectors(self) -> Vectors:
        """For each fact, a blend of its text's and that of its topic and cues, less what the namespace shares."""
        table, labelled = self._table, np.flatnonzero(self.features["has_label"])
        if table and self._has_vectors:
            vectors = table.centred(self.rows) * table.has_direction(self.rows)[:, None]
            # A label is the row before its memory's first.
            rows = self.rows[labelled] - 1
            labels = table.centred(rows) * table.has_direction(rows)[:, None]
        else:
            vectors = _word_vectors([self.record(place).content for place in range(len(self.rows))])
            labels = _word_vectors([features.label_of(self.record(place)) for place in labelled.tolist()])
        vectors[labelled] = unit((1 - _LABEL_SHARE) * vectors[labelled] + _LABEL_SHARE * labels)
        return vectors


def _word_vectors(texts: Sequence[str]) -> Vectors:
    """With no model, shared words stand in for closeness in meaning."""
    vectors = np.zeros((len(texts), _WORD_DIMENSIONS), np.float32)
    for vector, content in zip(vectors, texts, strict=True):
        for word in set(text.content_words(content[: text.PASSAGE_WIDTH])):
            code = zlib.crc32(word[:_PREFIX_LETTERS].encode())
            # With a sign, words that share a dimension cancel out on average.
            vector[code % _WORD_DIMENSIONS] += 1 if code >> 31 else -1
    vectors = unit(vectors)
    has_words = vectors.any(axis=1, keepdims=True)
    vectors -= vectors.sum(axis=0) / (len(texts) + _WORD_DAMPING)
    return unit(vectors * has_words)


def _products(some: Vectors, every: Vectors) -> Scores:
    # BLAS is far quicker at scale, but for a few rows it would only wake a pool of spinning threads.
    if len(some) * len(every) > 30_000:
        return some @ every.T
    products: Scores = np.vecdot(some[:, None], every)
    return products
