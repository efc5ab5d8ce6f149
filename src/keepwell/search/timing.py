"""How passages stand in time: to the period that a query names, and to the present.

A passage's days are those that were stated, or else those that its text names. Here they only rank.
"""

import math
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell import times
from keepwell.facts.schedule import next_repeat
from keepwell.language.dates import Period, midnight, whole
from keepwell.language.query import Query
from keepwell.search.arrays import Rows, Scores
from keepwell.search.view import View
from keepwell.storage.index.features import DAY, REPEATS, day_number

# People tell of things soon after they happen, so a memory dated after a period fits it better than one before.
_DAYS_BEFORE, _DAYS_AFTER = 2, 7
_RECENT = timedelta(days=30)
_AHEAD = timedelta(days=3_650)
_FORTNIGHT = timedelta(days=14)
_WEEKLY = REPEATS.index("weekly")
_WEEKLY_IN_ORDER = 2
_FIRST_DAY = date(1970, 1, 1)
# A reading of more days than this, such as "in January", does not say when in that time.
_EXACT_DAYS = 20
_YEAR_DAYS = 366
# How well what was only stored today fits a question about what is on today.
_MERELY_STORED = 0.5


def has_ended(features: NDArray[Any], now: datetime) -> NDArray[np.bool_]:
    """Whether its stated end is behind."""
    ended: NDArray[np.bool_] = features["is_stated"] & (features["day_after"] <= _clock(now))
    return ended


def is_behind(features: NDArray[Any], now: datetime) -> NDArray[np.bool_]:
    """Whether its last day is behind, be that stated or only named."""
    behind: NDArray[np.bool_] = features["day_after"] <= _clock(now)
    return behind


def is_under_way(features: NDArray[Any], now: datetime) -> NDArray[np.bool_]:
    """Whether it has begun and has an end that is still ahead."""
    begun, ends = features["first_day"] <= _clock(now), features["day_after"]
    under_way: NDArray[np.bool_] = begun & (ends > _clock(now)) & np.isfinite(ends)
    return under_way


def days_ahead(features: NDArray[Any], now: datetime) -> Scores:
    """How soon its time comes, or for what is under way, ends. Not a number if neither is ahead."""
    today = math.floor(_clock(now))
    first, after = _occurrences(features, today)
    is_vague = ~features["is_stated"] & (after - first > _EXACT_DAYS)
    is_under_way = first < today
    days: Scores = np.select([is_under_way, is_vague], [after - 1, (first + after) / 2], first) - today
    days[after <= _clock(now)] = np.nan
    return np.maximum(days, 0)


def periods_meant(view: View, query: Query, allowed: NDArray[np.bool_]) -> tuple[Period, ...]:
    """The query's periods. Without a topic, "recently", "last time" and "coming up" stand for one too."""
    if query.periods or query.has_topic:
        return query.periods
    now = times.local(query.now)
    if query.looks_ahead:
        return (Period(now, now + _AHEAD),)
    if not query.lately:
        return ()
    moments = view.occurred_at[allowed]
    moments = moments[(moments > 0) & (moments <= now.timestamp())]
    if not len(moments):
        return ()
    latest = times.wall_clock(times.from_timestamp(moments.max())).replace(tzinfo=now.tzinfo)
    day = whole("day", midnight(latest))
    if query.lately == "last time":
        return (day,)
    # After a long silence, "recently" is the last that happened.
    start = now - _RECENT if day.end > now - _RECENT else day.start - _RECENT
    return (Period(start, max(now, day.end)),)


def covered(view: View, periods: tuple[Period, ...], query: Query, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The allowed rows in the periods. A less likely reading counts only if the likelier ones cover nothing."""
    found = np.zeros(len(allowed), bool)
    planned = view.rows_with_days()
    plans = view.features.take(planned)
    for period in sorted(periods, key=lambda period: -period.weight):
        if period.weight < 1 and found.any():
            break
        inside = _is_inside(_local(view.features, period), period)
        if query.looks_ahead:
            # Whatever was stored today is not on today.
            inside &= view.occurred_at > np.maximum(query.now.timestamp(), view.features["known_at"])
        inside[planned] |= _is_planned_in(plans, period)
        found |= allowed & inside
    return found


def near(view: View, periods: tuple[Period, ...], query: Query, allowed: NDArray[np.bool_]) -> Rows:
    """The allowed rows that time alone makes worth a look."""
    if not periods and not query.looks_ahead:
        return np.zeros(0, np.intp)
    found = np.zeros(len(allowed), bool)
    planned = view.rows_with_days()
    plans = view.features.take(planned)
    if query.looks_ahead:
        found[planned] = ~np.isnan(days_ahead(plans, query.now))
    moments = view.occurred_at
    for period in periods:
        earliest = period.start.timestamp() - _DAYS_BEFORE * DAY
        found |= (moments >= earliest) & (moments < period.end.timestamp() + _DAYS_AFTER * DAY)
        found[planned] |= _is_planned_in(plans, period)
    return np.flatnonzero(found & allowed)


def fit(features: NDArray[Any], periods: tuple[Period, ...], query: Query) -> Scores:
    """1 for what occurred or is planned in a period, falling off with the distance from it."""
    scores = np.zeros(len(features))
    for period in periods:
        local = _local(features, period)
        early = np.maximum(period.start.timestamp() - local, 0) / (_DAYS_BEFORE * DAY)
        late = np.maximum(local - period.end.timestamp(), 0) / (_DAYS_AFTER * DAY)
        # The step at the edge puts what is inside a period clearly ahead of what is next to it.
        occurred = np.where(_is_inside(local, period), 1, 0.8 * np.exp(-np.minimum(early + late, 50)))
        if period.start > query.now:
            occurred *= local > query.now.timestamp()
        elif query.asks_agenda:
            occurred *= _MERELY_STORED
        start, end = _days_of(period)
        first, after = _occurrences(features, start)
        # A plan is not what happened, and a state that merely spans the period is not what is on in it.
        is_on = ((first >= math.floor(start)) | (after - first <= _EXACT_DAYS)) & ~_outlasts(features, after, end)
        weights = np.where(is_on & ~_is_routine(features, period, query), 1 if period.end > query.now else 0.7, 0.5)
        planned = ((first < end) & (after > start)) * weights * np.where(features["repeats"] == _WEEKLY, 0.85, 1)
        scores = np.maximum(scores, period.weight * np.maximum(occurred, planned))
    return scores


def soonness(features: NDArray[Any], period: Period, query: Query) -> Scores:
    """From 1 down to 0, in the order in which things take place from the start of the period on."""
    start = max(query.now, period.start)
    days = days_ahead(features, start)
    days = np.where(np.isnan(days), np.abs(features["occurred_at"] - start.timestamp()) / DAY, days)
    if query.periods:
        days += _is_routine(features, period, query) * (period.end - period.start).days
    # A full weekly timetable would push the one appointment off the first page.
    weekly = np.flatnonzero(features["repeats"] == _WEEKLY)
    days[weekly[np.argsort(days[weekly], kind="stable")[_WEEKLY_IN_ORDER:]]] += _FORTNIGHT.days
    scores: Scores = 1 - np.log1p(days) / np.log1p(max(days.max(initial=0), 1))
    return scores


def _is_routine(features: NDArray[Any], period: Period, query: Query) -> NDArray[np.bool_]:
    """A weekly class is on next week, but it is not what is special about January, nor what happened in July."""
    is_routine: NDArray[np.bool_] = features["repeats"] > 0
    if period.end > query.now:
        is_routine &= (features["repeats"] != REPEATS.index("yearly")) & (period.end - period.start > _FORTNIGHT)
    return is_routine


def _clock(now: datetime) -> float:
    return day_number(times.local(now))


def _days_of(period: Period) -> tuple[float, float]:
    return day_number(period.start), day_number(period.end)


def _occurrences(features: NDArray[Any], earliest: float) -> tuple[Scores, Scores]:
    """Each one's first day and the day after it. Of what repeats, those of its next time from `earliest` on."""
    first, ends = features["first_day"].copy(), features["day_after"]
    # What starts for good is on only on that day.
    after = np.where(np.isinf(ends), np.floor(first) + 1, ends)
    for place in np.flatnonzero(features["repeats"]).tolist():
        start = _FIRST_DAY + timedelta(math.floor(first[place]))
        day = next_repeat(start, REPEATS[features["repeats"][place]], _FIRST_DAY + timedelta(math.floor(earliest)))
        first[place] += (day - start).days
        after[place] = math.floor(first[place]) + 1
        if first[place] >= ends[place]:
            first[place] = after[place] = np.nan
    return first, after


def _local(features: NDArray[Any], period: Period) -> Scores:
    # A bare date is stored as midnight in UTC, but means that day wherever the user is.
    zone = (period.start.utcoffset() or timedelta()).total_seconds()
    moments = features["occurred_at"]
    return np.where(moments % DAY == 0, moments + DAY / 2 - zone, moments)


def _is_inside(moments: Scores, period: Period) -> NDArray[np.bool_]:
    return (moments >= period.start.timestamp()) & (moments < period.end.timestamp())


def _is_planned_in(features: NDArray[Any], period: Period) -> NDArray[np.bool_]:
    start, end = _days_of(period)
    first, after = _occurrences(features, start)
    planned: NDArray[np.bool_] = (first < end) & (after > start) & ~_outlasts(features, after, end)
    return planned


def _outlasts(features: NDArray[Any], after: Scores, end: float) -> NDArray[np.bool_]:
    """A permit whose text says "valid until 2034" is not what is on tomorrow."""
    outlasts: NDArray[np.bool_] = ~features["is_stated"] & (after > end + _YEAR_DAYS)
    return outlasts
