"""The periods that a question asks about, and the day that a memory looks ahead to."""

import math
import re
from datetime import date, datetime
from itertools import pairwise
from typing import NamedTuple

from keepwell import lazy, times
from keepwell.language import dates
from keepwell.language.dates import DAY, Anchor, Mention, Period, midnight, whole

_BOUND = re.compile(r"\b(since|after|before|prior to|until|till|up to|by|as of) (?:the )?$", re.IGNORECASE)
_ONWARDS = re.compile(r" on(?:wards?\b|\W*$)", re.IGNORECASE)
_RANGE = re.compile(r" ?(?:to|through|thru|until|till|[-–]) ?", re.IGNORECASE)
_BETWEEN = re.compile(r"\bbetween $", re.IGNORECASE)
_CENTURY = 36_525 * DAY


def find_periods(query: str, now: datetime, *, ahead: bool = False) -> tuple[list[Period], str]:
    """The periods named, in the zone of `now`, and the query without those phrases."""
    anchor = Anchor(midnight(now), ahead)
    found = [mention for mention in dates.find(query) if mention.periods(anchor)]
    periods: list[Period] = []
    taken: set[Mention] = set()
    for first, second in pairwise(found):
        if first not in taken and _is_range(query, first, second):
            periods += _range(first, second, anchor)
            taken |= {first, second}
    for mention in found:
        if mention not in taken:
            periods += _bounded(query, mention, anchor)
    for mention in reversed(found):
        query = f"{query[: mention.start]} {query[mention.end :]}"
    return periods, query


def _is_range(query: str, first: Mention, second: Mention) -> bool:
    between = query[first.end : second.start]
    if between.lower() == " and ":
        return bool(_BETWEEN.search(query[: first.start]))
    return bool(_RANGE.fullmatch(between))


def _range(first: Mention, second: Mention, anchor: Anchor) -> list[Period]:
    start, ends = first.periods(anchor)[0], second.periods(anchor)
    if len(first.periods(anchor)) > 1 and len(ends) == 1:
        # Only the end has a year, so the start is the last one before it.
        start = (first.periods(Anchor(midnight(ends[0].end - DAY))) or [start])[0]
    elif ends[0].end <= start.start:
        ends = second.periods(Anchor(start.start, ahead=True)) or ends
    return [Period(min(start.start, ends[0].start), max(start.end, ends[0].end))]


def _bounded(query: str, mention: Mention, anchor: Anchor) -> list[Period]:
    periods = mention.periods(anchor)
    bound = _BOUND.search(query[max(mention.start - 20, 0) : mention.start])
    word = bound[1].lower() if bound else ""
    named = periods[0]
    if word == "since" or _ONWARDS.match(query, mention.end):
        return [Period(named.start, max(named.end, anchor.today + DAY))]
    if word == "after":
        return [Period(named.end, anchor.today + _CENTURY)]
    if word in ("", "as of"):
        return periods
    end = named.start if word in ("before", "prior to") else named.end
    if anchor.ahead and end > anchor.today:
        return [Period(anchor.today, end)]
    return [Period(named.start.replace(year=1900, day=1), end)]


_AHEAD = lazy.pattern(
    r"\b(?:will|won't|going to|plans?|planned|planning|intends?|booked|scheduled|due|deadline|target|set for|must|"
    r"ha(?:s|ve) to|needs? to|expires?|until|till|next|coming|upcoming|tomorrow|tonight|moved to|postponed|"
    r"rescheduled|pushed|slipped|(?:is|are|am) \w+ing)\b|['’]ll\b",
    re.IGNORECASE,
)
PAST = lazy.pattern(
    r"\b(?:was|were|had|did|went|came|got|took|made|said|told|saw|met|left|fell|won|lost|bought|sold|paid|ran|began|"
    r"broke|found|gave|sent|spent|wrote|built|held|born|ago|since|(?<!is )(?<!are )(?<!be )[a-z]{2,}[^e\W]ed)\b",
    re.IGNORECASE,
)
_RECURS = lazy.pattern(
    r"\b(?:every|each|daily|weekly|monthly|yearly|annual(?:ly)?|always|never|usually|birthday is|anniversary is|born|"
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)days)\b",
    re.IGNORECASE,
)
_YEARLY = lazy.pattern(
    r"\b(?:birthday|anniversary|annual(?:ly)?|yearly|born|(?:every|each) (?:year|\d))", re.IGNORECASE
)
_WEEKLY = lazy.pattern(
    r"\b(?:(?:every|each) (mon|tues|wednes|thurs|fri|satur|sun)day|(mon|tues|wednes|thurs|fri|satur|sun)days)\b",
    re.IGNORECASE,
)
# "The annual report is due on 3 May" is about this year's.
_ONE_OF_A_SERIES = lazy.pattern(r"\b(?:weekly|monthly|yearly|annual)(?= .{1,80}\b(?:due|booked) )", re.IGNORECASE)
_DEFINITE = lazy.pattern(r"\b(?:next|this|coming|tomorrow|tonight|today|from now|(?:19|20)\d\d)\b", re.IGNORECASE)
_WEEKDAY_ALONE = lazy.pattern(r"(?:the )?(?:[a-z]+day|weekend)", re.IGNORECASE)
_OPENS = lazy.pattern(r"\b(?:from|since|as of|starting|effective|after) (?:the )?$", re.IGNORECASE)
_CLOSES = lazy.pattern(r"\b(?:until|till|through|for the(?: (?:rest|whole) of)?) (?:the )?(?:end of )?$", re.IGNORECASE)
_DAY_RANGE = lazy.pattern(r"\d(?:st|nd|rd|th)?(?: ?[-–] ?\d\d? ?[A-Za-z]| (?:to|until|through) )")
_ARTICLE = lazy.pattern(r"\b(?:an?|its|his|her|their) $", re.IGNORECASE)
_IN_A_WHILE = lazy.pattern(r"\bin ((?:\d{1,3}|[a-z]+) (?:day|week|month)s?)\b(?!['’]| from)", re.IGNORECASE)
_FOR_A_WHILE = lazy.pattern(r"\b((?:is|are|am) (?:on|off|away|in|\w+ing)\b[^.;]{0,60}? for) (\w+ (?:day|week)s?)\b")
_CLAUSE_END = lazy.pattern(r"[;:!?]|\.(?= )|, (?:and|but|so) ")
_LONGEST_READ = 2_000
# With no year and no word that looks ahead, a date further off than this is more likely one in the past.
_NEAR = 200 * DAY


class Outlook(NamedTuple):
    """On the wall clock of whoever reads it, as seconds from 1970. What starts for good ends at infinity."""

    start: float
    end: float
    # The last day that the text names.
    last_day: date
    # "weekly" or "yearly", for such as a class on Tuesdays or a birthday.
    repeats: str | None = None


def outlook(text: str, said_at: datetime) -> Outlook | None:
    """None for a text that names no day that is ahead of when it was said."""
    if _AHEAD.search(text):
        text = _IN_A_WHILE.sub(r"\1 from now", text)
    text = _FOR_A_WHILE.sub(r"\1 the next \2", text)
    found = dates.find(text)
    if not 1900 < said_at.year < 9000:
        return None
    anchor = Anchor(midnight(times.wall_clock(said_at)), ahead=True)
    named: list[tuple[Mention, Period]] = []
    for mention in found:
        period = _ahead(text, mention, anchor)
        if period and named and _CLOSES.search(text[: mention.start][-30:]):
            # In "from Friday until Tuesday", the Tuesday is the one after that Friday.
            period = (mention.periods(Anchor(named[-1][1].start, ahead=True)) or [period])[0]
        if period:
            named.append((mention, _generous(period, text[mention.start : mention.end], anchor.today)))
    if not named:
        return _series(text, found, anchor)
    start = min(period.start for _, period in named)
    end = max(period.end for _, period in named).timestamp()
    last_day = (max(period.end for _, period in named) - DAY).date()
    first, last = named[0][0], named[-1][0]
    if _CLOSES.search(text[: first.start][-30:]):
        start = anchor.today
    if _OPENS.search(text[: last.start][-30:]) and not _DAY_RANGE.search(text, last.start, last.end):
        end, last_day = math.inf, max(period.start for _, period in named).date()
    if last_day <= anchor.today.date():
        return None
    return Outlook(start.timestamp(), end, last_day)


def date_words(text: str) -> set[str]:
    """The phrases in it that name a time."""
    text = _IN_A_WHILE.sub(r"\1 from now", text[:_LONGEST_READ])
    return {text[mention.start : mention.end].casefold() for mention in dates.find(text)}


def _series(text: str, found: list[Mention], anchor: Anchor) -> Outlook | None:
    """The next day of what the text says comes every year or every week."""
    if _YEARLY.search(text):
        days = [
            period for mention in found for period in mention.periods(anchor)[:1] if period.end - period.start == DAY
        ]
        for day in days[:1]:
            return Outlook(day.start.timestamp(), math.inf, day.start.date(), "yearly")
    weekly = _WEEKLY.search(text)
    if weekly and not PAST.search(text):
        for day in dates.find(f"on {weekly[1] or weekly[2]}day")[0].periods(anchor)[:1]:
            return Outlook(day.start.timestamp(), math.inf, day.start.date(), "weekly")
    return None


def _generous(period: Period, phrase: str, today: datetime) -> Period:
    """Said on a Monday, "next Friday" may be in this week or the next. It has not passed until both have."""
    is_this_week = period.start < whole("week", today).end
    if not (is_this_week and re.fullmatch(r"next \w+day", phrase, re.IGNORECASE)):
        return period
    if period.start - today == DAY:
        return Period(period.start + 7 * DAY, period.end + 7 * DAY)
    return Period(period.start, period.end + 7 * DAY)


def _ahead(text: str, mention: Mention, anchor: Anchor) -> Period | None:
    """The period, unless the words around it put it in the past or make it recur."""
    periods = mention.periods(anchor)
    if not periods or periods[0].end <= anchor.today or _ARTICLE.search(text[: mention.start][-10:]):
        return None
    period, phrase = periods[0], text[mention.start : mention.end]
    before = _CLAUSE_END.split(text[: mention.start])[-1]
    clause = before + phrase + _CLAUSE_END.split(text[mention.end :])[0]
    looks_ahead = bool(_AHEAD.search(clause))
    is_definite = bool(_DEFINITE.search(phrase))
    if _CLOSES.search(before) or (is_definite and period.start > anchor.today):
        return period
    if _RECURS.search(_ONE_OF_A_SERIES.sub("", clause)) or (PAST.search(clause) and not looks_ahead):
        return None
    # "Bins go out on Monday" is a habit.
    if _WEEKDAY_ALONE.fullmatch(phrase) and not is_definite:
        is_appointment = re.search(r"\b(?:has|have) an? \b", clause)
        return period if looks_ahead or is_appointment else None
    if looks_ahead:
        return period
    is_dated = is_definite or any(character.isdecimal() for character in phrase)
    if is_dated and period.start - anchor.today < _NEAR and period.end - period.start < _NEAR:
        return period
    return None
