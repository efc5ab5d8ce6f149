"""The periods that a query names, such as "last March" or "two weeks ago"."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNTS = {word: number for number, word in enumerate(_NUMBERS)} | {"a": 1, "an": 1, "a couple of": 2, "a few": 3}

_FULL_MONTH = "january|february|march|april|may|june|july|august|september|october|november|december"
_MONTH = rf"(?:{_FULL_MONTH}|(?:{'|'.join(_MONTHS)}|sept)\b\.?)"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_COUNT = rf"\d{{1,3}}|{'|'.join(sorted(_COUNTS, key=len, reverse=True))}"
_UNIT = "day|week|month|year"
# A date with no year most likely means the latest one, but may mean an earlier one.
_EARLIER_YEARS = (1.0, 0.75, 0.7, 0.7, 0.7, 0.7)


class Period(NamedTuple):
    start: datetime
    end: datetime
    weight: float = 1.0


def find_periods(query: str, now: datetime) -> tuple[list[Period], str]:
    """The periods named, in the zone of `now`, and the query without those phrases."""
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    periods: list[Period] = []
    for pattern, resolve in _PHRASES:
        for match in list(pattern.finditer(query)):
            try:
                periods += resolve(*(group and group.lower() for group in match.groups()), today=today)
            except (ValueError, OverflowError):
                continue  # "31 February" is just words.
            query = query.replace(match[0], " ", 1)
    return periods, query


def _shift(moment: datetime, unit: str, count: int) -> datetime:
    from dateutil.relativedelta import relativedelta

    return moment + relativedelta(**{f"{unit}s": count})  # type: ignore[arg-type]


def _whole(unit: str, moment: datetime, weight: float = 1.0) -> Period:
    start = {
        "day": moment,
        "week": moment - timedelta(days=moment.weekday()),
        "month": moment.replace(day=1),
        "year": moment.replace(month=1, day=1),
    }[unit]
    return Period(start, _shift(start, unit, 1), weight)


def _read(text: str, today: datetime) -> datetime:
    from dateutil.parser import parse

    return parse(text, default=today.replace(month=1, day=1))


def _dated(unit: str) -> Callable[..., list[Period]]:
    return lambda text, today: [_whole(unit, _read(text, today))]


def _yearly(unit: str, moment: datetime, today: datetime, which: str | None) -> list[Period]:
    if which == "this":
        return [_whole(unit, moment)]
    if which == "next":
        return [_whole(unit, _shift(moment, "year", int(moment <= today)))]
    is_over = (_whole(unit, moment).end if which == "last" else moment) <= today
    past = [_whole(unit, _shift(moment, "year", -n - (not is_over)), weight) for n, weight in enumerate(_EARLIER_YEARS)]
    if which:
        return past
    return [*past, _whole(unit, _shift(moment, "year", int(is_over)), _EARLIER_YEARS[1])]


def _month_of_year(month: str, which: str, today: datetime) -> list[Period]:
    return [_whole("month", _shift(_read(month, today), "year", -(which == "last")))]


def _season(which: str | None, name: str, year: str | None, today: datetime) -> list[Period]:
    if not which and not year:
        raise ValueError("a season alone may be a verb or a framework")
    start = today.replace(year=int(year or today.year), month=_SEASONS[name], day=1)
    while not year and (_shift(start, "month", 3) if which == "last" else _shift(start, "month", -6)) > today:
        start = _shift(start, "year", -1)
    return [Period(start, _shift(start, "month", 3))]


def _count(text: str) -> int:
    if text.isdecimal():
        return int(text)
    return _COUNTS[" ".join(text.split())]


def _ago(count: str, unit: str, today: datetime) -> list[Period]:
    moment = _shift(today, unit, -_count(count))
    slack = timedelta(days={"day": 0, "week": 3, "month": 15, "year": 182}[unit])
    return [Period(moment - slack, moment + slack + timedelta(days=1))]


def _recent(count: str | None, unit: str, today: datetime) -> list[Period]:
    return [Period(_shift(today, unit, -_count(count or "1")), today + timedelta(days=1))]


def _weekday(which: str, name: str, today: datetime) -> list[Period]:
    first, days = (5, 2) if name == "weekend" else (_WEEKDAYS.index(name), 1)
    start = today + timedelta(days=first - today.weekday())
    if which == "next" and start <= today:
        start += timedelta(weeks=1)
    elif (which == "last" and start + timedelta(days=days) > today) or (which == "on" and start > today):
        start -= timedelta(weeks=1)
    return [Period(start, start + timedelta(days=days))]


def _days_from_today(days: int) -> Callable[..., list[Period]]:
    return lambda today: [_whole("day", today + timedelta(days=days))]


_STEPS = {"last": -1, "this": 0, "next": 1}
# The longer forms come first, because each match is taken out of the query.
_FORMS: list[tuple[str, Callable[..., list[Period]]]] = [
    (rf"({_YEAR}[-/]\d\d?[-/]\d\d?)", _dated("day")),
    (rf"((?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY})(?:, ?| ){_YEAR})", _dated("day")),
    (rf"({_MONTH},? (?:of )?{_YEAR}|{_YEAR}-(?:0[1-9]|1[0-2]))", _dated("month")),
    (rf"({_MONTH}),? (?:of )?(last|this) year", _month_of_year),
    (
        rf"({_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY})",
        lambda text, today: _yearly("day", _read(text, today), today, None),
    ),
    (
        rf"(?:(last|this|next)|in|during|since|of|from|early|late|mid) ({_FULL_MONTH})",
        lambda which, month, today: _yearly("month", _read(month, today), today, which),
    ),
    (rf"(?:(last|this) )?({'|'.join(_SEASONS)})(?: (?:of )?({_YEAR}))?", _season),
    (rf"({_COUNT}) ({_UNIT})s? ago", _ago),
    (rf"(?:past|last) ({_COUNT}) ({_UNIT})s?", _recent),
    (rf"past ()({_UNIT})", _recent),
    (rf"(last|this|next|on) ({'|'.join(_WEEKDAYS)}|weekend)", _weekday),
    (
        r"(last|this|next) (week|month|year)",
        lambda which, unit, today: [_whole(unit, _shift(today, unit, _STEPS[which]))],
    ),
    (r"day before yesterday", _days_from_today(-2)),
    (r"yesterday|last night", _days_from_today(-1)),
    (r"today|tonight|this (?:morning|afternoon|evening)", _days_from_today(0)),
    (r"tomorrow", _days_from_today(1)),
    (rf"(?:in|during|of|from|since|early|late) ({_YEAR})", _dated("year")),
]
_PHRASES = [(re.compile(rf"(?<![\w-])(?a:{form})(?![\w-])", re.IGNORECASE), resolve) for form, resolve in _FORMS]
