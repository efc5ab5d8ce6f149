"""One search of one namespace, inside one read."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from keepwell.model import Filters
from keepwell.search import ordering, relevance
from keepwell.search.arrays import is_among
from keepwell.search.candidates import Candidates, QueryVector
from keepwell.search.hits import Hit
from keepwell.search.query import Query
from keepwell.search.ranking import Ranking, hits_at, rank
from keepwell.search.view import View
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot

NEAREST = 5
# More hits need more candidates, which would reorder the first. So each depth only adds to the list of the one before.
_DEPTHS = (30, 300, 2_000, 11_000)


@dataclass(frozen=True)
class Search:
    query: Query
    vector: QueryVector | None
    filters: Filters
    count: int
    keep_weak: bool
    lead_ins: bool


@dataclass
class Finds:
    head: int
    # One list for each depth that was needed.
    depths: list[list[Hit]] = field(default_factory=list)
    # When there are no hits: long passages that a second look may confirm, and the closest memories.
    doubtful: list[Hit] = field(default_factory=list)
    nearest: list[Hit] = field(default_factory=list)
    # How many passages have no vector yet.
    missing: int = 0
    has_expired_match: bool = False


def find(snapshot: Snapshot, view: View, search: Search) -> Finds:
    """The first hits are the same, in the same order, however many are asked for."""
    allowed = view.allowed(snapshot, search.filters)
    searched = _with_superseded(snapshot, view, search, allowed)
    finds, taken = Finds(snapshot.head), set[int]()
    for depth in _DEPTHS:
        found = Candidates(snapshot, view, search.query, search.vector, searched, depth)
        finds.missing = view.count - found.table.count if found.table else 0
        ranking = rank(found)
        places = ranking.best(None if search.keep_weak else ranking.is_shown)
        if not len(places) and not taken:
            finds.doubtful = _current(snapshot, ranking, ranking.doubtful(snapshot), allowed)
            nearest = ranking.hits(snapshot, ranking.best()[: 2 * NEAREST])
            finds.nearest = _current(snapshot, ranking, nearest, allowed)[:NEAREST]
            ordering.pair_up(snapshot, ranking, finds.nearest, allowed, search.filters)
            add_replaced(snapshot, finds.nearest)
            break
        new = places[~is_among(found.traits["ordinal"][places], np.array(sorted(taken)))]
        wanted = min(max(search.count, ordering.REORDERED), depth) - len(taken)
        # A superseded memory may add no hit of its own.
        count = int(np.cumsum(allowed[found.rows[new]]).searchsorted(wanted)) + 1 if wanted > 0 else 0
        hits = ranking.hits(snapshot, new[:count], lead_ins=search.lead_ins and not taken)
        hits = _current(snapshot, ranking, hits, allowed)
        if not taken:
            ordering.pair_up(snapshot, ranking, hits, allowed, search.filters)
        add_replaced(snapshot, hits)
        finds.depths.append([hit for hit in hits if hit.ordinal not in taken])
        taken.update(hit.ordinal for hit in hits)
        has_seen_all = len(found.rows) >= np.count_nonzero(searched)
        may_find_more = not has_seen_all and (ranking.is_crowded or search.keep_weak)
        if len(taken) >= search.count or (len(new) <= count and not may_find_more):
            break
    if view.has_expiry and search.filters.unexpired_at:
        best_hits = finds.depths[0][:1] if finds.depths else []
        finds.has_expired_match = _has_expired_match(snapshot, view, search, best_hits)
    return finds


def _with_superseded(snapshot: Snapshot, view: View, search: Search, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """People ask in the words that they know, which are often those of the fact that has been replaced."""
    filters = search.filters
    if not search.query.has_topic or not (view.has_superseded or view.announced(snapshot)):
        return allowed
    replaced = view.alive & view.superseded
    if view.announced(snapshot):
        ids = snapshot.replaced_on_schedule(search.query.now, filters.known_by)
        replaced |= view.alive & np.isin(view.traits["ref"], [snapshot.ref_of(id) for id in ids])
    if filters.known_by:
        replaced &= view.traits["known_at"] <= filters.known_by.timestamp()
    return allowed | replaced


def _current(snapshot: Snapshot, ranking: Ranking, hits: list[Hit], allowed: NDArray[np.bool_]) -> list[Hit]:
    """With each superseded memory's place given to the one that stands for it now, if the filters allow that."""
    current: dict[int, Hit] = {}
    for hit in hits:
        if allowed[hit.row]:
            known = current.setdefault(hit.ordinal, hit)
            known.is_match |= hit.is_match
        elif row := _row_of_successor(snapshot, ranking.found.view, hit.record.id, allowed):
            (heir,) = hits_at(snapshot, ranking.found, np.array([row]))
            heir.shares["replaced"], heir.closeness, heir.replaces = hit.total, hit.closeness, hit.record
            current.setdefault(heir.ordinal, heir)
    return list(current.values())


def _row_of_successor(snapshot: Snapshot, view: View, id: str | None, allowed: NDArray[np.bool_]) -> int:
    passed = set()
    while id and id not in passed:
        passed.add(id)
        announced = view.announced(snapshot).get(id)
        id = index.successor_of(snapshot, id) or (announced.id if announced else None)
        row = view.first_row(snapshot, id) if id else 0
        if allowed[row]:
            return row
    return 0


def _has_expired_match(snapshot: Snapshot, view: View, search: Search, best_hits: list[Hit]) -> bool:
    """Whether a memory that has expired matches, and at least as closely as the best that has not."""
    assert search.filters.unexpired_at
    expired = view.traits["expires_at"] <= search.filters.unexpired_at.timestamp()
    expired &= view.allowed(snapshot, replace(search.filters, unexpired_at=None))
    if not expired.any():
        return False
    found = Candidates(snapshot, view, search.query, search.vector, expired, _DEPTHS[0])
    if found.is_listing or not len(found.rows):
        return bool(len(found.rows)) and not best_hits
    closest = relevance.closeness(found)[relevance.matches(found)].max(initial=-1)
    return bool(closest >= max((hit.closeness for hit in best_hits), default=0))


def add_replaced(snapshot: Snapshot, hits: list[Hit]) -> None:
    replaced = index.replaced_by(snapshot, [hit.record.id for hit in hits])
    for hit in hits:
        hit.replaces = hit.replaces or replaced.get(hit.record.id)
