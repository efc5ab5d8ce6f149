"""How passages stand in time: to the period that a query names, and to the present."""

from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell.language.calendar import Period, midnight, whole
from keepwell.language.told import wall_clock
from keepwell.search.arrays import Rows, Scores
from keepwell.search.query import Query
from keepwell.search.view import View
from keepwell.storage.index.traits import DAY, NO_END

# People tell of things soon after they happen, so a memory dated after a period fits it better than one before.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
_RECENT = timedelta(days=30)
_AHEAD = timedelta(days=3_650)


def today(now: datetime) -> int:
    """The day that a calendar here shows, counted from 1970."""
    return int(wall_clock(now).timestamp() // DAY)


def has_passed(traits: NDArray[Any], now: datetime) -> NDArray[np.bool_]:
    passed: NDArray[np.bool_] = (traits["day_after"] != 0) & (traits["day_after"] <= today(now))
    return passed


def is_pending(traits: NDArray[Any], now: datetime) -> NDArray[np.bool_]:
    """Whether it is still to come, or under way with an end in sight."""
    last = np.where(traits["day_after"] == NO_END, traits["first_day"] + 1, traits["day_after"])
    pending: NDArray[np.bool_] = (last != 0) & (last > today(now))
    return pending


def periods_meant(view: View, query: Query, allowed: NDArray[np.bool_]) -> tuple[Period, ...]:
    """The query's periods. Without a topic, "recently", "last time" and "coming up" stand for one too."""
    now = query.now.astimezone()
    if query.periods or query.has_topic:
        return query.periods
    if query.looks_ahead:
        return (Period(now, now + _AHEAD),)
    if not query.lately:
        return ()
    moments = view.traits["occurred_at"][allowed]
    moments = moments[(moments > 0) & (moments <= now.timestamp())]
    if not len(moments):
        return ()
    latest = wall_clock(datetime.fromtimestamp(moments.max(), UTC)).replace(tzinfo=now.tzinfo)
    day = whole("day", midnight(latest))
    if query.lately == "last time":
        return (day,)
    # After a long silence, "recently" is the last that happened.
    start = now - _RECENT if day.end > now - _RECENT else day.start - _RECENT
    return (Period(start, max(now, day.end)),)


def covered(view: View, periods: tuple[Period, ...], allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The allowed rows in the periods. A less likely reading counts only if the likelier ones cover nothing."""
    found = np.zeros(len(allowed), bool)
    for period in sorted(periods, key=lambda period: -period.weight):
        if period.weight < 1 and found.any():
            break
        found |= allowed & (_is_inside(_local(view.traits, period), period) | _is_planned_in(view.traits, period))
    return found


def near(view: View, periods: tuple[Period, ...], query: Query, allowed: NDArray[np.bool_]) -> Rows:
    """The allowed rows that time alone makes worth a look."""
    if not periods and not query.looks_ahead:
        return np.zeros(0, np.intp)
    found = np.zeros(len(allowed), bool)
    planned = np.flatnonzero(view.traits["day_after"])
    if query.looks_ahead:
        found[planned] = is_pending(view.traits[planned], query.now)
    moments = np.ascontiguousarray(view.traits["occurred_at"]) if periods else np.zeros(0)
    for period in periods:
        earliest = period.start.timestamp() - _DAYS_BEFORE * DAY
        found |= (moments >= earliest) & (moments < period.end.timestamp() + _DAYS_AFTER * DAY)
        found[planned] |= _is_planned_in(view.traits[planned], period)
    return np.flatnonzero(found & allowed)


def fit(traits: NDArray[Any], periods: tuple[Period, ...], query: Query) -> Scores:
    """1 for what occurred or is planned in a period, falling off with the distance from it."""
    scores = np.zeros(len(traits))
    for period in periods:
        local = _local(traits, period)
        early = np.maximum(period.start.timestamp() - local, 0) / (_DAYS_BEFORE * DAY)
        late = np.maximum(local - period.end.timestamp(), 0) / (_DAYS_AFTER * DAY)
        # The step at the edge puts what is inside a period clearly ahead of what is next to it.
        occurred = np.where(_is_inside(local, period), 1, 0.8 * np.exp(-np.minimum(early + late, 50)))
        if period.start > query.now:
            occurred *= local > query.now.timestamp()
        # A plan is not what happened, and a state that merely spans the period is not what is on in it.
        is_brief = (traits["day_after"] - traits["first_day"]) * float(DAY) <= (
            period.end - period.start
        ).total_seconds()
        planned = _is_planned_in(traits, period) * np.where(is_brief & (period.end > query.now), 1, 0.6)
        scores = np.maximum(scores, period.weight * np.maximum(occurred, planned))
    return scores


def _local(traits: NDArray[Any], period: Period) -> Scores:
    # A bare date is stored as midnight in UTC, but means that day wherever the user is.
    zone = (period.start.utcoffset() or timedelta()).total_seconds()
    moments = traits["occurred_at"]
    return np.where(moments % DAY == 0, moments + DAY / 2 - zone, moments)


def _is_inside(moments: Scores, period: Period) -> NDArray[np.bool_]:
    return (moments >= period.start.timestamp()) & (moments < period.end.timestamp())


def _is_planned_in(traits: NDArray[Any], period: Period) -> NDArray[np.bool_]:
    first, after = (moment.replace(tzinfo=UTC).timestamp() / DAY for moment in (period.start, period.end))
    ends = np.where(traits["day_after"] == NO_END, traits["first_day"] + 1, traits["day_after"])
    planned: NDArray[np.bool_] = (ends != 0) & (traits["first_day"] < after) & (ends > first)
    return planned
