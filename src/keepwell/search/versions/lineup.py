"""Facts side by side, to find each one's other versions."""

import zlib
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.model import Record, commit_of
from keepwell.providers.ports import Vectors
from keepwell.search.arrays import Rows, Scores, unit
from keepwell.search.vectors import FACTS, VectorTable
from keepwell.search.versions.evidence import ENOUGH_TO_MARK, ENOUGH_TO_ORDER, Pair, confidence
from keepwell.search.versions.statements import Statement
from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.traits import DAY

_LABEL_SHARE = 0.6
_NEIGHBOURS = 3
# The likeness that makes a pair worth reading, by the number of facts: the more there are, the closer strangers come.
_WORTH_READING = {200: 0.15, 1_000: 0.3, 5_000: 0.55}
_SAME, _REWORDED = 0.97, 0.8
_BLOCK = 256
_TIE, _TERSE_WORDS = 0.001, 14
# Up to this many facts are all compared. Of more, a search compares those that it has at hand.
ALL_COMPARED = 1_000
_WORD_DIMENSIONS = 512


class Link(NamedTuple):
    """To a later version, by its place in the line-up."""

    place: int
    confidence: float

    @property
    def is_sure(self) -> bool:
        return self.confidence >= ENOUGH_TO_MARK


def fact_rows(view: View, allowed: NDArray[np.bool_]) -> Rows:
    """The first row of each allowed memory that can have versions: no message, and no entity."""
    rows = np.flatnonzero(allowed & (view.families == FACTS))
    firsts: Rows = rows[(view.traits["part"][rows] == 0) & ~view.traits["is_entity"][rows]]
    return firsts


class Lineup:
    """Use it only inside `Store.read`, after setting `snapshot` to that read's."""

    def __init__(self, snapshot: Snapshot, view: View, table: VectorTable | None, rows: Rows, now: datetime) -> None:
        self.snapshot, self._view, self._table = snapshot, view.weak, table
        traits = view.traits[rows]
        confirmed_at = np.where(traits["confirmed_at"] <= now.timestamp(), traits["confirmed_at"], -np.inf)
        order = np.lexsort((traits["ordinal"], np.maximum(traits["known_at"], confirmed_at)))
        # Oldest first, so a later version has a higher place.
        self.rows, self.traits = rows[order], traits[order]
        self.places = {row: place for place, row in enumerate(self.rows.tolist())}
        sizes, bars = zip(*_WORTH_READING.items(), strict=True)
        self._worth_reading = float(np.interp(np.log1p(view.counts[FACTS]), np.log(sizes), bars))
        self._is_crowd = bool(view.counts[FACTS] > ALL_COMPARED)
        # Each fact that `pairs` has found a later one to say again, with the place of that one.
        self.repeats: dict[int, int] = {}
        # For each fact that has been asked about, the best chance that any later one replaces it, however small.
        self.doubts: dict[int, float] = {}
        self._statements: dict[int, Statement] = {}
        self._links: dict[int, Link | None] = {}
        self._holders: dict[str, int] = {}

    def statement(self, place: int) -> Statement:
        if place not in self._statements:
            record = self.snapshot.body(int(self.traits["ref"][place]))
            assert record is not None
            self._statements[place] = Statement(record)
        return self._statements[place]

    def know(self, place: int, record: Record) -> None:
        """Spare it the reading of a record that the caller has."""
        self._statements.setdefault(place, Statement(record))

    def current_versions(self, places: list[int]) -> list[Link | None]:
        """For each, the last of its later versions. A fact that has become true again has none."""
        self._link(places)
        return [self._current(place) for place in places]

    def earlier_versions(self, place: int) -> list[tuple[int, float]]:
        """The places of the facts that this one may replace, each with the confidence, surest first."""
        likeness = self.likeness([place])[0, :place]
        closest = np.argsort(-likeness)[:_NEIGHBOURS]
        closest = closest[likeness[closest] >= self._worth_reading].tolist()
        found = [(earlier, confidence(pair)) for earlier, _, pair in self.pairs(closest, only=place)]
        return sorted(found, key=lambda item: -item[1])

    def likeness(self, places: list[int]) -> Scores:
        """Of each of these to every fact."""
        texts, labels = self._vectors
        likeness = _products(texts[places], texts)
        if labels is not texts:
            likeness += _LABEL_SHARE * (_products(labels[places], labels) - likeness)
        likeness[np.arange(len(places)), places] = -1
        return likeness

    def pairs(self, places: list[int], only: int | None = None) -> Iterator[tuple[int, int, Pair]]:
        """Each of these with the later facts that are alike enough to be read beside it, or with `only` that one."""
        for start in range(0, len(places), _BLOCK):
            block = places[start : start + _BLOCK]
            likeness = self.likeness(block)
            likeness[np.arange(len(self.rows)) <= np.array(block)[:, None]] = -1
            found = [(block[number], later, likeness[number]) for number, later in self._closest(likeness, only)]
            if not found:
                continue
            laters = sorted({later for _, later, _ in found})
            backwards = dict(zip(laters, self.likeness(laters), strict=True))
            for earlier, later, forwards in found:
                if not only and self._is_lost_in_crowd(later, forwards[later], backwards[later]):
                    continue
                if self._is_repeat(earlier, later):
                    self.repeats.setdefault(earlier, later)
                elif not self._are_siblings(earlier, later):
                    yield earlier, later, self._pair(earlier, later, forwards, backwards[later])

    def next_version(self, place: int) -> Link | None:
        """The fact that likeliest replaced this one, once `current_versions` has been asked about it."""
        return self._links[place]

    def _link(self, places: list[int]) -> None:
        unknown = [place for place in dict.fromkeys(places) if place not in self._links]
        links: dict[int, Link | None] = dict.fromkeys(unknown)
        for earlier, later, pair in self.pairs(unknown):
            link, rival = Link(later, confidence(pair)), links[earlier]
            self.doubts[earlier] = max(link.confidence, self.doubts.get(earlier, 0))
            if link.confidence >= (rival.confidence if rival else ENOUGH_TO_ORDER):
                links[earlier] = link
        self._links |= links
        if any(links.values()):
            self._link([link.place for link in links.values() if link])

    def _current(self, place: int) -> Link | None:
        link = self._links[place]
        while link:
            onward = self._links[link.place]
            if onward is None or (link.is_sure and not onward.is_sure):
                break
            link = Link(onward.place, min(link.confidence, onward.confidence))
        if link and self._is_repeat(place, link.place):
            return None
        return link

    def _closest(self, likeness: Scores, only: int | None) -> list[tuple[int, int]]:
        """For each row of `likeness`, its number with each of the places that are worth reading beside it."""
        if only:
            return [(number, only) for number in range(len(likeness))]
        numbers, laters = np.nonzero(likeness >= self._worth_reading)
        order = np.lexsort((-likeness[numbers, laters], numbers))
        order = order[np.arange(len(order)) - numbers.searchsorted(numbers) < _NEIGHBOURS]
        numbers, laters = numbers[order], laters[order]
        if self._is_crowd:
            # Reading a pair is slow, so among many facts it takes a topic, or great likeness, or some promise.
            alike = likeness[numbers, laters]
            is_promising = self.traits["tells_change"][laters] | (self.traits["words"][laters] <= _TERSE_WORDS)
            is_promising &= alike >= likeness.max(axis=1)[numbers] - _TIE
            is_read = is_promising | (alike >= _REWORDED) | self.traits["has_label"][laters]
            numbers, laters = numbers[is_read], laters[is_read]
        return list(zip(numbers.tolist(), laters.tolist(), strict=True))

    def _is_lost_in_crowd(self, later: int, alike: float, backwards: Scores) -> bool:
        """A pair that only has promise is passed over if the later is closer to another fact."""
        if not self._is_crowd or alike >= _REWORDED or self.traits["has_label"][later]:
            return False
        return bool(alike < backwards[:later].max() - _TIE)

    def _are_siblings(self, earlier: int, later: int) -> bool:
        """The items of one list are stored together, under one date and often one topic."""
        first, second = self.traits[earlier], self.traits[later]
        is_one_batch = commit_of(int(first["ordinal"])) == commit_of(int(second["ordinal"]))
        return bool(is_one_batch and first["known_at"] == second["known_at"] and not second["tells_change"])

    def _is_repeat(self, earlier: int, later: int) -> bool:
        first, second = self.statement(earlier), self.statement(later)
        texts, _ = self._vectors
        if second.restates(first) or first.restates(second):
            return True
        return bool(np.vecdot(texts[earlier], texts[later]) >= _REWORDED) and second.rewords(first)

    def _pair(self, earlier: int, later: int, forwards: Scores, backwards: Scores) -> Pair:
        texts, labels = self._vectors
        alike = float(forwards[later])
        # A repeat of either is no rival to the other.
        before, after = backwards[:later].copy(), forwards.copy()
        before[earlier] = after[later] = 0
        first, second = self.traits[earlier], self.traits[later]
        return Pair(
            self.statement(earlier),
            self.statement(later),
            text=float(np.vecdot(texts[earlier], texts[later])),
            label=float(np.vecdot(labels[earlier], labels[later])),
            lead_of_earlier=alike - float(before.max(initial=0, where=before < _SAME)),
            lead_of_later=alike - float(after.max(initial=0, where=after < _SAME)),
            are_plans=bool(first["day_after"] and second["day_after"]),
            was_over=bool(0 < first["day_after"] <= second["known_at"] // DAY),
            is_rare=self._is_rare,
            is_everywhere=self._is_everywhere,
        )

    def _is_rare(self, word: str) -> bool:
        return bool(self._holders_of(word) <= 4 + self._view.counts[FACTS] ** 0.5 / 3)

    def _is_everywhere(self, word: str) -> bool:
        return bool(self._holders_of(word) > 8 + self._view.counts[FACTS] / 8)

    def _holders_of(self, word: str) -> int:
        if word not in self._holders:
            rows = self._view.matching(self.snapshot, word)
            self._holders[word] = int(np.count_nonzero(self._view.families[rows] == FACTS))
        return self._holders[word]

    @cached_property
    def _vectors(self) -> tuple[Vectors, Vectors]:
        """Of each fact's text, and of its label or else its text again."""
        table, labelled = self._table, np.flatnonzero(self.traits["has_label"])
        if table is None or 2 * np.count_nonzero(table.present[self.rows]) < len(self.rows):
            return self._word_vectors(labelled)
        texts = labels = table.centred(self.rows) * table.present[self.rows, None]
        labelled = labelled[table.present[self.rows[labelled] - 1]]
        if len(labelled):
            labels = texts.copy()
            labels[labelled] = table.centred(self.rows[labelled] - 1)
        return texts, labels

    def _word_vectors(self, labelled: Rows) -> tuple[Vectors, Vectors]:
        """With no model, shared words stand in for closeness in meaning."""
        statements = [self.statement(place) for place in range(len(self.rows))]
        texts = labels = _counted([statement.stems for statement in statements])
        if len(labelled):
            labels = texts.copy()
            labels[labelled] = _counted([statements[place].topic | statements[place].cues for place in labelled])
        return texts, labels


def _counted(bags: list[frozenset[str]]) -> Vectors:
    counts = np.zeros((len(bags), _WORD_DIMENSIONS), np.float32)
    for row, bag in zip(counts, bags, strict=True):
        row[[zlib.crc32(word.encode()) % _WORD_DIMENSIONS for word in bag]] = 1
    # What most facts share tells little.
    return unit(counts / np.sqrt(1 + counts.sum(axis=0) / 10, dtype=np.float32))


def _products(some: Vectors, every: Vectors) -> Scores:
    # BLAS is far quicker at scale, but for a few rows it would only wake a pool of spinning threads.
    if len(some) * len(every) > 30_000:
        return some @ every.T
    products: Scores = np.vecdot(some[:, None], every)
    return products
