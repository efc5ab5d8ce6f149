"""Days, weeks, months and years as periods."""

from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

DAY = timedelta(days=1)
# A date with no year most likely means the latest one, but may mean an earlier one.
_EARLIER_YEARS = (1.0, 0.75, 0.7, 0.7, 0.7, 0.7)


class Period(NamedTuple):
    start: datetime
    end: datetime
    # Below 1 for a less likely reading.
    weight: float = 1.0


def midnight(moment: datetime) -> datetime:
    return moment.replace(hour=0, minute=0, second=0, microsecond=0)


def shift(moment: datetime, unit: str, count: int) -> datetime:
    return moment + relativedelta(**{f"{unit}s": count})  # type: ignore[arg-type]


def whole(unit: str, day: datetime) -> Period:
    """The day, week, month or year that holds this day."""
    start = day
    if unit == "week":
        start = day - timedelta(days=day.weekday())
    elif unit == "month":
        start = day.replace(day=1)
    elif unit == "year":
        start = day.replace(month=1, day=1)
    return Period(start, shift(start, unit, 1))


def yearly(period: Period, today: datetime, which: str | None, *, ahead: bool) -> list[Period]:
    """The readings of a period that was named without its year, likeliest first. `period` is this year's."""

    def moved(years: int, weight: float = 1.0) -> Period:
        return Period(shift(period.start, "year", years), shift(period.end, "year", years), weight)

    if which == "next":
        return [moved(int(period.start <= today))]
    if which != "last" and ahead:
        return [moved(int(period.end <= today))]
    if which == "this":
        return [period]
    has_come = period.start <= today
    if which == "last":
        has_come = period.end <= today
    past = [moved(-years - (not has_come), weight) for years, weight in enumerate(_EARLIER_YEARS)]
    if which == "last":
        return past
    return [*past, moved(int(has_come), _EARLIER_YEARS[1])]
