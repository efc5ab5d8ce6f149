"""Marking outdated memories, and putting a fact's current version first."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.model import Filters, Record
from keepwell.search import timing
from keepwell.search.arrays import Rows, best, distinct
from keepwell.search.hits import Hit
from keepwell.search.query import Query
from keepwell.search.ranking import Ranking, hits_at
from keepwell.search.vectors import FACTS, VectorTable
from keepwell.search.versions.evidence import ENOUGH_TO_ORDER
from keepwell.search.versions.lineup import ALL_COMPARED, Lineup, fact_rows
from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.traits import DAY

_AT_HAND = 60
# Only these many hits are reordered, on whichever page they fall.
REORDERED = 12
_JUST_ABOVE = 0.02


class Fact(NamedTuple):
    """A memory that is no message, and how it stands now."""

    namespace: str
    record: Record
    # The id of a later memory that seems to replace it, and of one that only may.
    outdated_by: str | None
    later_version: str | None
    passed: bool
    # In how many days its time comes: 0 if it is under way, and None if it looks ahead to nothing.
    days_ahead: int | None
    # It states a preference or a rule.
    is_standing: bool
    # The chance that it has been replaced, from 0 to 1.
    doubt: float = 0.0


def true_at(now: datetime, as_of: datetime | None) -> Filters:
    """The memories that can outdate another, whatever else a caller filters by."""
    return Filters(unexpired_at=now, known_by=as_of)


def lineup_of(snapshot: Snapshot, view: View, table: VectorTable | None, rows: Rows, now: datetime) -> Lineup:
    """The same one as last time, with all that it has worked out, if nothing has changed."""
    key = rows.tobytes(), table and (table.model, table.count), now.timestamp() // DAY
    known_key, lineup = view.derived.get("lineup", (None, None))
    if known_key != key or view.traits["confirmed_at"][rows].max(initial=0) > now.timestamp():
        lineup = Lineup(snapshot, view, table, rows, now)
        if len(rows) <= ALL_COMPARED:
            view.derived["lineup"] = key, lineup
    lineup.snapshot = snapshot
    assert isinstance(lineup, Lineup)
    return lineup


def facts_at(lineup: Lineup, rows: Rows, now: datetime) -> list[Fact]:
    places = [lineup.places[row] for row in rows.tolist()]
    traits = lineup.traits[places]
    passed, pending = timing.has_passed(traits, now).tolist(), timing.is_pending(traits, now).tolist()
    days_ahead = np.maximum(traits["first_day"] - timing.today(now), 0).tolist()
    facts = []
    for number, link in enumerate(lineup.current_versions(places)):
        later = lineup.statement(link.place).record.id if link else None
        facts.append(
            Fact(
                lineup.snapshot.namespace,
                lineup.statement(places[number]).record,
                outdated_by=later if link and link.is_sure else None,
                later_version=later,
                passed=passed[number],
                days_ahead=days_ahead[number] if pending[number] else None,
                is_standing=bool(traits["is_standing"][number]),
                doubt=lineup.doubts.get(places[number], 0) if places[number] not in lineup.repeats else 0,
            )
        )
    return facts


def mark(
    snapshot: Snapshot, ranking: Ranking, hits: list[Hit], allowed: NDArray[np.bool_], true_now: NDArray[np.bool_]
) -> None:
    """Name each hit's later version, and add the other versions of the best hits if the search missed them."""
    found = ranking.found
    view, query = found.view, found.query
    if all(hit.is_turn for hit in hits):
        return
    if view.counts[FACTS] > ALL_COMPARED:
        is_fact = view.families[found.rows] == FACTS
        closest = found.rows[is_fact][best(ranking.shares.sum(axis=0)[is_fact], max(_AT_HAND, len(hits)))]
        rows = distinct(closest - view.traits["part"][closest])
        rows = rows[(view.traits["part"][rows] == 0) & true_now[rows] & ~view.traits["is_entity"][rows]]
    else:
        rows = fact_rows(view, true_now)
    lineup = lineup_of(snapshot, view, found.table, rows, query.now)
    places = dict(zip(lineup.traits["ordinal"].tolist(), range(len(rows)), strict=True))
    for hit in hits:
        if hit.ordinal in places:
            lineup.know(places[hit.ordinal], hit.record)

    def hit_for(place: int) -> Hit | None:
        ordinal, row = lineup.traits["ordinal"][place], int(lineup.rows[place])
        known = next((hit for hit in hits if hit.ordinal == ordinal), None)
        if known or not allowed[row]:
            return known
        among = ranking.best(found.traits["ordinal"] == ordinal)
        hits.append(ranking.hits(snapshot, among)[0] if len(among) else hits_at(snapshot, found, np.array([row]))[0])
        return hits[-1]

    leading = [hit for hit in hits[:REORDERED] if hit.ordinal in places]
    if query.asks_earlier:
        for hit in leading[:3]:
            for earlier, confidence in lineup.earlier_versions(places[hit.ordinal])[:1]:
                if confidence >= ENOUGH_TO_ORDER:
                    _lift(hit_for(earlier), hit, "earlier_version")
    facts = [hit for hit in hits if hit.ordinal in places]
    for hit, link in zip(facts, lineup.current_versions([places[hit.ordinal] for hit in facts]), strict=True):
        if link is None:
            continue
        hit.later_version = lineup.statement(link.place).record.id
        if link.is_sure:
            hit.outdated_by = hit.later_version
        if any(hit is leader for leader in leading) and _wants_current(query, hit):
            later = hit_for(link.place)
            if later and not _singles_out(query, hit, later, link.is_sure):
                later.closeness = max(later.closeness, hit.closeness)
                hit.goes_after = later


def put_current_first(hits: list[Hit]) -> None:
    """Order by total, with each current version just above the one that it replaces."""
    for hit in hits:
        _lift(hit.goes_after, hit, "newer_version")
    hits.sort(key=lambda hit: -round(hit.total, 4))


def _lift(hit: Hit | None, above: Hit, reason: str) -> None:
    if hit and hit.total <= above.total:
        hit.shares[reason] = hit.shares.get(reason, 0) + above.total - hit.total + _JUST_ABOVE


def _wants_current(query: Query, hit: Hit) -> bool:
    is_in_past_period = hit.shares["date"] > 0 and any(period.end <= query.now for period in query.periods[:1])
    return not query.asks_earlier and not is_in_past_period


def _singles_out(query: Query, hit: Hit, later: Hit, is_sure: bool) -> bool:
    """The query spells out a code or a number of the earlier one alone, or names someone else than the later does."""
    if any(term.isdigit() for term in hit.terms - later.terms) and not query.asks_now:
        return True
    reasons = ("identifier",) if is_sure else ("identifier", "author")
    return any(hit.shares[name] > later.shares[name] for name in reasons)
