"""Keeping a fact and its later neighbour together in a search's results, so that the reader can judge them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from keepwell.facts import similarity
from keepwell.facts.similarity import FactSet, Pair
from keepwell.language import text
from keepwell.language.query import Query
from keepwell.model import Filters
from keepwell.search.arrays import best, distinct
from keepwell.search.hits import Match
from keepwell.search.ranking import Ranking, hits_at
from keepwell.search.vectors import FACTS
from keepwell.storage.index.features import DAY
from keepwell.storage.index.snapshot import Snapshot

_AT_HAND = 40
# Only these many hits are reordered, on whichever page they fall.
REORDERED = 12
# An earlier fact that is this far up anyway moves up to its later neighbour.
_FIRST_PAGE = 3
_LONGEST_CHAIN = 4
# Facts that are less alike than this are never paired. Between it and close, only if both match the query.
_LEAST_LIKENESS, _LEAST_WITH_TOPICS = 0.2, 0.33
_VERY_CLOSE = 0.8
# Two texts that share this much of their words are one sentence with a word or two changed.
_SAME_SENTENCE = 0.6
# A query that is this much closer to one of them names what sets that one apart.
_NAMED = 0.25
# Leads are how much higher the earlier's total must be for it to stay ahead of the later. The usual one starts here at
# the least likeness, and grows with each 0.1 above that.
_LEAD, _LEAD_PER_LIKENESS, _MOST_LEAD = 3.2, 1.3, 7.0
# The leads of a near tie, and of two that both match well.
_SLIGHT, _ALIKE = 0.5, 1.8
# The share of its usual lead that a fact needs if the query spells out its topic.
_SINGLED_OUT = 0.7
# What is stated within days of a fact, and is only somewhat like it, adds detail to it.
_SAME_STORY = 14 * DAY


def pair_up(
    snapshot: Snapshot, ranking: Ranking, hits: list[Match], allowed: NDArray[np.bool_], filters: Filters
) -> None:
    """Name each fact's later neighbour or announced successor, and add those of the best hits that were missed."""
    found = ranking.found
    view, query = found.view, found.query
    if all(hit.is_turn for hit in hits):
        return
    current = similarity.current_rows(snapshot, view, query.now, filters.known_by)
    # Of a crowd of near-copies, only the best match and the newest are paired.
    current[found.rows[found.copies_before > 1]] = False
    if view.counts[FACTS] > similarity.ALL_COMPARED:
        is_fact = current[found.rows]
        rows = found.rows[is_fact][best(ranking.totals[is_fact], max(_AT_HAND, len(hits)))]
    else:
        rows = np.flatnonzero(current)
    facts = FactSet.of(snapshot, view, found.table, distinct(rows), query.now)
    by_ordinal = {hit.ordinal: hit for hit in hits}

    def hit_for(row: int) -> Match | None:
        ordinal = int(view.features["ordinal"][row])
        if ordinal not in by_ordinal and allowed[row]:
            among = np.flatnonzero(found.rows == row)
            hits.extend(ranking.hits(snapshot, among) or hits_at(snapshot, found, np.array([row])))
            by_ordinal[ordinal] = hits[-1]
        return by_ordinal.get(ordinal)

    leading = hits[:REORDERED]
    _pair_announced(snapshot, ranking, leading, hit_for)
    ranks = {facts.places[hit.ordinal]: rank for rank, hit in enumerate(leading) if hit.ordinal in facts.places}
    for place, rank in ranks.items():
        facts.know(place, leading[rank].record)
    pending = list(ranks)
    for _ in range(_LONGEST_CHAIN):
        pairs, pending = facts.ordered_pairs(pending, _LEAST_LIKENESS), []
        for pair in pairs:
            is_wanted = query.asks_earlier and pair.is_close and ranks.get(pair.later, REORDERED) < 3
            earlier = hit_for(facts.rows[pair.earlier]) if pair.earlier in ranks or is_wanted else None
            if earlier is None or earlier.later or earlier.successor:
                continue
            later_row = facts.rows[pair.later]
            lead = earlier.total - _total_of(ranking, later_row)
            if not (is_wanted or _is_worth_a_place(query, facts, pair, ranks[pair.earlier], lead)):
                continue
            if not facts.is_open(pair):
                continue
            earlier.later = facts.record(pair.later).id
            later = None if found.is_listing else hit_for(later_row)
            if later is None:
                continue
            is_near_top = pair.is_close and (ranks.get(pair.earlier, REORDERED) < _FIRST_PAGE or is_wanted)
            _link(query, earlier, later, _lead_over(query, facts, pair, earlier, later), is_near_top)
            if pair.later not in ranks:
                ranks[pair.later] = REORDERED
                pending.append(pair.later)


def put_together(hits: list[Match]) -> None:
    """Order by total, with each pair that `pair_up` has linked side by side."""
    hits.sort(key=lambda hit: -round(hit.total, 4))
    ordered: dict[int, Match] = {}
    entered: set[int] = set()

    def place(hit: Match, total: float) -> None:
        if id(hit) in entered:
            return
        entered.add(id(hit))
        for other in hit.ahead:
            place(other, total)
        if hit.total < total:
            hit.shares["neighbour"] = total - hit.total
        ordered[id(hit)] = hit
        for other in hit.behind:
            place(other, total)

    for hit in hits:
        place(hit, hit.total)
    hits[:] = ordered.values()


def _link(query: Query, earlier: Match, later: Match, lead: float, is_near_top: bool) -> None:
    later.closeness = max(later.closeness, earlier.closeness)
    if _wants_earlier(query, earlier, later, lead):
        earlier.behind.append(later)
        if is_near_top and (query.asks_earlier or earlier.total > later.total or _is_ahead(query, earlier, later)):
            later.ahead.append(earlier)
    else:
        earlier.ahead.append(later)
        if is_near_top:
            later.behind.append(earlier)


def _wants_earlier(query: Query, earlier: Match, later: Match, lead: float) -> bool:
    is_in_past_period = earlier.shares["date"] > later.shares["date"] and query.names_past
    if query.asks_earlier or is_in_past_period or _is_ahead(query, earlier, later):
        return True
    has_number = any(term.isdigit() for term in earlier.terms - later.terms) and not query.asks_now
    if has_number or earlier.shares["identifier"] > later.shares["identifier"]:
        return True
    return earlier.total - later.total > lead


def _lead_over(query: Query, facts: FactSet, pair: Pair, earlier: Match, later: Match) -> float:
    """The usual lead, or less where the query says which of the two it means."""
    lead = _lead(query, facts, pair)
    if not later.terms < earlier.terms:
        return lead
    # "The staging host" names what both are about, and then which one.
    is_singled_out = bool(later.terms - query.names) and earlier.terms == set(query.terms)
    if similarity.shared_words(earlier.record.content, later.record.content) >= _SAME_SENTENCE:
        # "Penicillin" means one of two allergies, while a verb that the later only rewords means neither.
        is_named = earlier.cosine - later.cosine >= _NAMED and not query.asks_now
        return _SLIGHT if is_singled_out or is_named else lead
    if not is_singled_out:
        return lead
    if not (earlier.record.topic and later.record.topic):
        return _SLIGHT
    # The later's topic may be the same one in new words.
    is_in_topic = not (earlier.terms - later.terms).isdisjoint(text.words(earlier.record.topic))
    return _SINGLED_OUT * lead if is_in_topic else lead


def _lead(query: Query, facts: FactSet, pair: Pair) -> float:
    """How much better the earlier must match the query to stay ahead."""
    lead = min(_LEAD + _LEAD_PER_LIKENESS * 10 * (pair.likeness - _LEAST_LIKENESS), _MOST_LEAD)
    if query.asks_now:
        return 2 * lead
    apart = facts.features["known_at"][pair.later] - facts.features["known_at"][pair.earlier]
    if apart > _SAME_STORY:
        return lead
    if not pair.is_close:
        return _SLIGHT
    return _ALIKE + (lead - _ALIKE) / 3 * (pair.likeness >= _VERY_CLOSE)


def _is_worth_a_place(query: Query, facts: FactSet, pair: Pair, rank: int, lead: float) -> bool:
    """A later neighbour takes the place of another hit, so the less alike the two are, the better both must match."""
    if pair.is_close:
        is_answer = rank == 0 and not query.asks_past
        return is_answer or pair.likeness >= _VERY_CLOSE or lead <= _ALIKE * (rank < _FIRST_PAGE)
    earlier, later = facts.features[pair.earlier], facts.features[pair.later]
    if rank > 0 or query.asks_past or later["is_event"] or lead > _lead(query, facts, pair):
        return False
    # With topics, versions of one fact are more alike. And whoever has judged the later fact was shown its nearest.
    is_alike = pair.likeness >= _LEAST_WITH_TOPICS or not (earlier["has_label"] and later["has_label"])
    return is_alike and not facts.record(pair.later).also_true


def _total_of(ranking: Ranking, row: int) -> float:
    place = min(int(ranking.found.rows.searchsorted(row)), len(ranking.totals) - 1)
    return float(ranking.totals[place]) if ranking.found.rows[place] == row else -math.inf


def _is_ahead(query: Query, earlier: Match, later: Match) -> bool:
    """The earlier holds now and the later does not yet, and the query is about now."""
    is_waiting = not later.record.has_started(query.now) and not later.record.repeats
    holds = earlier.record.has_started(query.now) and not earlier.record.ends_at
    return is_waiting and holds and not query.looks_ahead and earlier.total > later.total - _SLIGHT


def _pair_announced(
    snapshot: Snapshot, ranking: Ranking, hits: list[Match], hit_for: Callable[[int], Match | None]
) -> None:
    """A change that waits for its day goes just after what it will replace, or before if the query looks ahead."""
    view, query = ranking.found.view, ranking.found.query
    ids = {hit.record.id for hit in hits}
    for id, successor in view.announced(snapshot).items():
        if successor.has_started(query.now) or ids.isdisjoint((id, successor.id)):
            continue
        if ranking.found.is_listing:
            for hit in hits:
                hit.successor = successor if hit.record.id == id else hit.successor
            continue
        old, new = hit_for(view.first_row(snapshot, id)), hit_for(view.first_row(snapshot, successor.id))
        if old and new:
            old.successor = successor
            first, second = (new, old) if query.looks_ahead else (old, new)
            first.behind.append(second)
            second.ahead.append(first)
