"""From candidates to hits, best first."""

import math
from collections.abc import Container
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.search import relevance
from keepwell.search.arrays import Rows, Scores
from keepwell.search.candidates import Candidates
from keepwell.search.hits import Hit
from keepwell.search.signals import SIGNALS, WEIGHTS
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.traits import Voice

# When nothing seems to fit, the best few long passages get a second look. Each sentence is a chance for a fluke.
_LONG_CHARS, _DOUBTFUL, _FLUKE_MARGIN = 400, 2, 0.05
# With no topic to match, only these tell one memory of a period from another.
_FOR_LISTINGS = ("speaker", "date", "outlook", "substance", "personal", "tie_break")


class Ranking(NamedTuple):
    """What each signal gives each candidate, and which of them have anything to do with the query."""

    found: Candidates
    # One row for each signal.
    shares: Scores
    totals: Scores
    is_match: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]

    @property
    def is_crowded(self) -> bool:
        """So many candidates are worth showing that more would be found by looking further."""
        return self.found.is_thinned or bool(np.count_nonzero(self.is_shown) >= self.found.per_source // 2)

    def best(self, among: NDArray[np.bool_] | None = None) -> Rows:
        """The place of each memory's best passage, best first."""
        traits = self.found.traits
        places = np.arange(len(traits)) if among is None else np.flatnonzero(among)
        # Rounded, so that the order does not hang on the order in which a mean was summed.
        totals = self.totals[places].round(4)
        order = places[np.lexsort((-traits["ordinal"][places], -totals))]
        _, firsts = np.unique(traits["ref"][order], return_index=True)
        return order[np.sort(firsts)]

    def doubtful(self, snapshot: Snapshot) -> list[Hit]:
        """The best long passages, each with the bar that one of its sentences must reach."""
        traits = self.found.traits
        is_long = (traits["end"] - traits["start"] >= _LONG_CHARS) | (traits["part"] > 0)
        hits = self.hits(snapshot, self.best(is_long)[:_DOUBTFUL])
        for hit in hits:
            hit.doubt = relevance.bar(self.found) + _FLUKE_MARGIN
        return hits

    def hits(self, snapshot: Snapshot, places: Rows, *, lead_ins: bool = False) -> list[Hit]:
        found = self.found
        closeness = relevance.closeness(found)
        hits = hits_at(snapshot, found, found.rows[places])
        shares, holds = self.shares[:, places].T.tolist(), found.holds_term[:, places].T.tolist()
        for hit, place, own_shares, own_terms in zip(hits, places.tolist(), shares, holds, strict=True):
            hit.shares = dict(zip(SIGNALS, own_shares, strict=True))
            hit.terms = frozenset(term for term, is_held in zip(found.query.terms, own_terms, strict=True) if is_held)
            hit.cosine, hit.closeness = float(found.cosines[place]), float(closeness[place])
            hit.is_match = bool(self.is_match[place])
            if found.vectors is not None and found.has_vector[place]:
                hit.vector = found.vectors[place]
            if lead_ins and found.before[place]:
                hit.lead_in = hits_at(snapshot, found, found.before[[place]])[0].passage
        return hits


def rank(found: Candidates) -> Ranking:
    shares = np.zeros((len(SIGNALS), len(found.rows)))
    if not len(found.rows):
        return Ranking(found, shares, np.zeros(0), np.zeros(0, bool), np.zeros(0, bool))
    weights = np.array([WEIGHTS[name] for name in SIGNALS])
    is_used = np.count_nonzero(weights[:, np.bincount(found.voices).nonzero()[0]], axis=1)
    names: Container[str] = SIGNALS
    if found.is_listing:
        names = ("outlook",) if found.query.looks_ahead else _FOR_LISTINGS
    for place, (name, signal) in enumerate(SIGNALS.items()):
        if is_used[place] and name in names:
            shares[place] = signal(found)
    shares *= weights.take(found.voices, axis=1)
    is_match = relevance.plain_matches(found, relevance.closeness(found))
    is_shown = relevance.worth_showing(found, relevance.matches(found))
    return Ranking(found, shares, shares.sum(axis=0), is_match, is_shown)


def hits_at(snapshot: Snapshot, found: Candidates, rows: Rows) -> list[Hit]:
    """Hits with no score yet."""
    traits = found.view.traits[rows]
    records = snapshot.bodies(traits["ref"].tolist())
    columns = [traits[name].tolist() for name in ("ref", "ordinal", "start", "end", "voice", "first_day")]
    hits = []
    for row, ref, ordinal, start, end, voice, first_day in zip(rows.tolist(), *columns, strict=True):
        hit = Hit(snapshot.namespace, records[ref], ordinal, row, (start, end), dict.fromkeys(SIGNALS, 0.0))
        hit.is_turn, hit.has_days = voice != Voice.FACT, not math.isnan(first_day)
        hit.passed = hit.record.has_ended(found.query.now)
        hits.append(hit)
    return hits
