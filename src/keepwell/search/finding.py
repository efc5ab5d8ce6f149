"""One search of one namespace, inside one read."""

from dataclasses import dataclass, field

import numpy as np

from keepwell.model import Filters
from keepwell.search.arrays import is_among
from keepwell.search.candidates import Candidates, QueryVector
from keepwell.search.hits import Hit
from keepwell.search.query import Query
from keepwell.search.ranking import rank
from keepwell.search.versions import marking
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


def find(snapshot: Snapshot, view: View, search: Search) -> Finds:
    """The first hits are the same, in the same order, however many are asked for."""
    allowed = view.allowed(snapshot, search.filters)
    unfiltered = marking.true_at(search.query.now, search.filters.known_by)
    true_now = allowed if search.filters == unfiltered else view.allowed(snapshot, unfiltered)
    finds, taken = Finds(snapshot.head), set[int]()
    for depth in _DEPTHS:
        found = Candidates(snapshot, view, search.query, search.vector, allowed, depth)
        finds.missing = view.count - found.table.count if found.table else 0
        ranking = rank(found)
        places = ranking.best(None if search.keep_weak else ranking.is_shown)
        if not len(places) and not taken:
            finds.doubtful = ranking.doubtful(snapshot)
            finds.nearest = ranking.hits(snapshot, ranking.best()[:NEAREST])
            marking.mark(snapshot, ranking, finds.nearest, allowed, true_now)
            add_replaced(snapshot, finds.nearest)
            break
        new = places[~is_among(found.traits["ordinal"][places], np.array(sorted(taken)))]
        wanted = min(max(search.count, marking.REORDERED), depth) - len(taken)
        hits = ranking.hits(snapshot, new[: max(wanted, 0)], lead_ins=search.lead_ins and not taken)
        marking.mark(snapshot, ranking, hits, allowed, true_now)
        add_replaced(snapshot, hits)
        finds.depths.append([hit for hit in hits if hit.ordinal not in taken])
        taken.update(hit.ordinal for hit in hits)
        has_seen_all = len(found.rows) >= np.count_nonzero(allowed)
        may_find_more = not has_seen_all and (ranking.is_crowded or search.keep_weak)
        if len(taken) >= search.count or (len(new) <= wanted and not may_find_more):
            break
    return finds


def add_replaced(snapshot: Snapshot, hits: list[Hit]) -> None:
    replaced = index.replaced_by(snapshot, [hit.record.id for hit in hits])
    for hit in hits:
        hit.replaces = replaced.get(hit.record.id)
