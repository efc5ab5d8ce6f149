"""The periods that a question names: "in May", "since April", "between March and July"."""

import re
from datetime import datetime
from itertools import pairwise

from keepwell.language import mentions
from keepwell.language.calendar import DAY, Period, midnight
from keepwell.language.mentions import Anchor, Mention

_BOUND = re.compile(r"\b(since|after|before|prior to|until|till|up to|by|as of) (?:the )?$", re.IGNORECASE)
_ONWARDS = re.compile(r" on(?:wards?\b|\W*$)", re.IGNORECASE)
_RANGE = re.compile(r" ?(?:to|through|thru|until|till|[-–]) ?", re.IGNORECASE)
_BETWEEN = re.compile(r"\bbetween $", re.IGNORECASE)
_CENTURY = 36_525 * DAY


def find_periods(query: str, now: datetime, *, ahead: bool = False) -> tuple[list[Period], str]:
    """The periods named, in the zone of `now`, and the query without those phrases."""
    anchor = Anchor(midnight(now), ahead)
    found = [mention for mention in mentions.find(query) if mention.periods(anchor)]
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
