"""Finding the phrases that name a date, such as "last March", and the periods that they stand for."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from keepwell import lazy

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


MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNTS = {word: number for number, word in enumerate(_NUMBERS)} | {"a": 1, "an": 1, "a couple of": 2, "a few": 3}
_COUNTS |= {"few": 3, "couple of": 2}
_FIRSTS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth
    fifteenth sixteenth seventeenth eighteenth nineteenth twentieth""".split()  # noqa: SIM905
_ORDINALS = [*_FIRSTS, *(f"twenty {word}" for word in _FIRSTS[:9]), "thirtieth", "thirty first"]
_STEPS = {"last": -1, "this": 0, "next": 1}

_FULL_MONTH = "|".join(MONTHS)
_MONTH = rf"(?:{_FULL_MONTH}|(?:{'|'.join(name[:3] for name in MONTHS)}|sept)\b\.?)"
_DAY = rf"(?:\d{{1,2}}(?:st|nd|rd|th)?|{'|'.join(word.replace(' ', '[ -]') for word in reversed(_ORDINALS))})"
_YEAR = r"(?:19|20)\d\d"
_COUNT = rf"\d{{1,3}}|{'|'.join(sorted(_COUNTS, key=len, reverse=True))}"
_UNIT = "day|week|month|year"
_WEEKDAY = "|".join(_WEEKDAYS)
_TO = r"(?: ?[-–] ?| (?:to|and|until|through) (?:the )?)"
_LEADS = "in|during|since|of|from|by|for|until|till|before|after|between|and|to|through|early|late|mid"
_AFTER_LEAD = "(?:" + "|".join(f"(?<=\\b{word}[ -])" for word in _LEADS.split("|")) + ")"
# Every form holds one of these, and most texts hold none.
_HINT = lazy.pattern(
    r"\d|day|week|month|year|night|morning|afternoon|evening|tomorrow|spring|summer|autumn|fall|winter"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)


class Anchor(NamedTuple):
    """What a phrase is read against: the day it was said, and whether the speaker looks ahead."""

    today: datetime
    ahead: bool = False


class Mention(NamedTuple):
    start: int
    end: int
    resolver: Callable[..., list[Period]]
    parts: tuple[str | None, ...]

    def periods(self, anchor: Anchor) -> list[Period]:
        """Its readings, likeliest first. There are none for "31 February"."""
        try:
            return self.resolver(anchor, *self.parts)
        except (ValueError, OverflowError):
            return []


def find(text: str) -> list[Mention]:
    """The phrases in order, none overlapping."""
    if not _HINT.search(text.lower()):
        return []
    found = []
    for pattern, resolver in _PHRASES:
        for match in list(pattern.finditer(text)):
            parts = tuple(group and " ".join(group.lower().split()) for group in match.groups())
            found.append(Mention(match.start(), match.end(), resolver, parts))
            text = text[: match.start()] + "\0" * len(match[0]) + text[match.end() :]
    return sorted(found, key=lambda mention: mention.start)


def _month_number(name: str) -> int:
    return [month[:3] for month in MONTHS].index(name[:3]) + 1


def _day_number(day: str) -> int:
    if day[0].isdecimal():
        return int(day.rstrip("stndrh"))
    return _ORDINALS.index(day.replace("-", " ")) + 1


def _count(text: str | None) -> int:
    if not text:
        return 1
    if text in _COUNTS:
        return _COUNTS[text]
    return int(text)


def _in_year(anchor: Anchor, period: Period, year: str | None, which: str | None = None) -> list[Period]:
    if year:
        return [period]
    return yearly(period, anchor.today, which, ahead=anchor.ahead)


def _first_of(anchor: Anchor, month: int, year: str | None) -> datetime:
    return anchor.today.replace(year=int(year or anchor.today.year), month=month, day=1)


def _days(anchor: Anchor, first: str, last: str | None, month: str, year: str | None) -> list[Period]:
    start = _first_of(anchor, _month_number(month), year)
    days = sorted(start.replace(day=_day_number(day)) for day in (first, last or first))
    return _in_year(anchor, Period(days[0], days[1] + DAY), year)


def _numeric(anchor: Anchor, year: str, month: str, day: str | None) -> list[Period]:
    start = _first_of(anchor, int(month), year)
    if day:
        return [whole("day", start.replace(day=int(day)))]
    return [whole("month", start)]


def _month(anchor: Anchor, which: str | None, month: str, year: str | None = None) -> list[Period]:
    return _in_year(anchor, whole("month", _first_of(anchor, _month_number(month), year)), year, which)


def _month_of_year(anchor: Anchor, month: str, which: str) -> list[Period]:
    return _month(anchor, None, month, str(anchor.today.year + _STEPS[which]))


def _three_months(anchor: Anchor, which: str | None, month: int, year: str | None) -> list[Period]:
    start = _first_of(anchor, month, year)
    # In January, winter is the one that began last year.
    if not year and shift(start, "month", -9) > anchor.today:
        start = shift(start, "year", -1)
    return _in_year(anchor, Period(start, shift(start, "month", 3)), year, which)[:1]


def _season(anchor: Anchor, which: str | None, name: str, year: str | None = None) -> list[Period]:
    return _three_months(anchor, which, _SEASONS[name], year)


def _away(anchor: Anchor, count: int, unit: str) -> list[Period]:
    day = shift(anchor.today, unit, count)
    if unit == "week":
        return [Period(day - 3 * DAY, day + 4 * DAY)]
    return [whole(unit, day)]


def _latest(anchor: Anchor, count: str | None, unit: str) -> list[Period]:
    return [Period(shift(anchor.today, unit, -_count(count)), anchor.today + DAY)]


def _coming(anchor: Anchor, count: str | None, unit: str) -> list[Period]:
    return [Period(anchor.today, shift(anchor.today, unit, _count(count)) + DAY)]


def _weekday(anchor: Anchor, which: str | None, name: str) -> list[Period]:
    first, length = 5, 2 * DAY
    if name != "weekend":
        first, length = _WEEKDAYS.index(name), DAY
    today, week = anchor.today, timedelta(weeks=1)
    start = today + timedelta(days=first - today.weekday())
    is_over = start + length <= today
    if which == "next":
        start += week * (start <= today)
    elif which == "last":
        start -= week * (not is_over)
    elif anchor.ahead or which == "this coming":
        start += week * is_over
    elif which is None:
        start -= week * (start > today)
    return [Period(start, start + length)]


def _day_of_month(anchor: Anchor, day: str) -> list[Period]:
    number, today = _day_number(day), anchor.today
    months = -int(number > today.day)
    if anchor.ahead:
        months = int(number < today.day)
    return [whole("day", shift(today, "month", months).replace(day=number))]


# The longer forms come first, because each match is taken out of the text.
_FORMS: list[tuple[str, Callable[..., list[Period]]]] = [
    (rf"({_YEAR})[-/](\d\d?)[-/](\d\d?)(?:T[\d:]+Z?)?", _numeric),
    (rf"(?:(?:{_WEEKDAY}),? )?(?:the )?({_DAY})(?:{_TO}({_DAY}))? (?:of )?({_MONTH})(?:(?:, ?| )({_YEAR}))?", _days),
    (
        rf"(?:(?:{_WEEKDAY}),? )?({_MONTH}) (?:the )?({_DAY})(?:{_TO}({_DAY}))?(?:(?:, ?| )({_YEAR}))?",
        lambda anchor, month, first, last, year: _days(anchor, first, last, month, year),
    ),
    (rf"({_YEAR})-(0[1-9]|1[0-2])()", _numeric),
    (rf"()({_MONTH}),? (?:of )?({_YEAR})", _month),
    (rf"({_MONTH}),? (?:of )?(last|this|next) year", _month_of_year),
    (rf"(?:(last|this|next) |{_AFTER_LEAD})({_FULL_MONTH})(?!['’]s)", _month),
    (rf"(last|this|next) ({'|'.join(_SEASONS)})", _season),
    (rf"()({'|'.join(_SEASONS)}) (?:of )?({_YEAR})", _season),
    (rf"(?:(?<=\bthe )|(?<=\buntil ))()({'|'.join(_SEASONS)})(?=[.,;?!]|$)", _season),
    (rf"q([1-4])(?: ({_YEAR}))?", lambda anchor, number, year: _three_months(anchor, None, 3 * int(number) - 2, year)),
    (rf"({_COUNT}) ({_UNIT})s? ago", lambda anchor, count, unit: _away(anchor, -_count(count), unit)),
    (
        rf"({_COUNT}) ({_UNIT})s?(?:['’] time| from (?:now|today))",
        lambda anchor, count, unit: _away(anchor, _count(count), unit),
    ),
    (rf"(?:past|last|previous) ({_COUNT}) ({_UNIT})s?", _latest),
    (rf"(?:past|previous|(?<=\bthe )last) ()({_UNIT})(?! of)", _latest),
    (rf"(?:next|coming) ({_COUNT}) ({_UNIT})s?", _coming),
    (rf"coming ()({_UNIT})s?", _coming),
    (rf"(last|this coming|this|next) ({_WEEKDAY}|weekend)", _weekday),
    (rf"(?:the )?({_WEEKDAY}|(?<=the )weekend)", lambda anchor, name: _weekday(anchor, None, name)),
    (
        r"(?:(last|this|next)|(?<=\b(?:end|est) of )the) (week|month|year)",
        lambda anchor, which, unit: [whole(unit, shift(anchor.today, unit, _STEPS[which or "this"]))],
    ),
    (r"day before yesterday", lambda anchor: _away(anchor, -2, "day")),
    (r"day after tomorrow", lambda anchor: _away(anchor, 2, "day")),
    (r"yesterday|last night", lambda anchor: _away(anchor, -1, "day")),
    (
        r"today|tonight|(?:this|earlier in the) (?:morning|afternoon|evening)",
        lambda anchor: _away(anchor, 0, "day"),
    ),
    (r"tomorrow", lambda anchor: _away(anchor, 1, "day")),
    (rf"(?:{_AFTER_LEAD}|(?<=\bon ))the (\d\d?(?:st|nd|rd|th))(?! [a-z]{{4}})", _day_of_month),
    (
        rf"{_AFTER_LEAD}({_YEAR})(?! (?:[a-z]+s|ms|px)\b|[.,]\d)",
        lambda anchor, year: [whole("year", _first_of(anchor, 1, year))],
    ),
]
_PHRASES = [(lazy.pattern(rf"(?<!\w)(?a:{form})(?!\w|-\w\d)", re.IGNORECASE), resolver) for form, resolver in _FORMS]
