"""Finding the day in a heading, a file's name or the start of a line."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePath

from keepwell.errors import InvalidInput
from keepwell.importing import dates

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r"|sept)(?![a-z])\.?"
_YEAR = r"(?:19|20)\d\d"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DAY_AND_MONTH = rf"(?:{_DAY}(?: of)?[ _-]{_MONTH}|{_MONTH}[ _-]{_DAY})"
_DATE = (
    rf"(?<![^\W_])(?:(?P<year>{_YEAR})(?P<mark>[-_./ ])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
    rf"|(?P<packed>{_YEAR}[01]\d[0-3]\d)(?:\d{{4}}|\d{{6}})?"
    rf"|{_DAY_AND_MONTH},?[ _-]{_YEAR}|\d\d?(?P<sign>[-/.])\d\d?(?P=sign){_YEAR}"
    rf"|{_YEAR} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일])(?!\d)"
)
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)"
_TIME = r"(?:(?:T|,? (?:at )?)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?:Z|[+-]\d\d:?\d\d)?)?"
_BEFORE = rf"[\W_]{{0,9}}(?:on )?(?:{_WEEKDAY}\W{{1,3}})?(?:the )?"
_ANYWHERE = re.compile(_DATE, re.IGNORECASE)
_AT_START = re.compile(_BEFORE + _DATE, re.IGNORECASE)
_ALONE = re.compile(rf"{_BEFORE}{_DATE}{_TIME}(?:\W{{1,3}}{_WEEKDAY})?[\W_]{{0,9}}", re.IGNORECASE)
_WITHOUT_YEAR = re.compile(rf"{_BEFORE}({_DAY_AND_MONTH})(?:\W{{0,3}}$|\W{{0,3}} [-–—(]|:)", re.IGNORECASE)
_PERIOD = re.compile(rf"(?:({_MONTH}) )?({_YEAR})(?:-(0[1-9]|1[0-2]))?", re.IGNORECASE)
_FOLDERS = re.compile(
    rf"(?:^|/)({_YEAR})[/-](?:\1-)?(\d\d?|{_MONTH})(?:[ _-]{_MONTH})?[/_-](\d\d?)(?:[ _-][^/]*)?$", re.IGNORECASE
)


def find(words: str, *, day_first: bool | None = None) -> datetime | None:
    """The first whole date in the words. Raises `InvalidInput` if its day and its month cannot be told apart."""
    found = _ANYWHERE.search(words)
    if found is None:
        return None
    if found["year"]:
        return _day(found["year"], found["month"], found["day"])
    if found["packed"]:
        return _day(found["packed"][:4], found["packed"][4:6], found["packed"][6:])
    try:
        return dates.read(found[0].replace("_", " "), "the date", day_first=day_first)
    except InvalidInput:
        if dates.is_ambiguous(found[0]):
            raise
        return None


def at_start(words: str) -> str:
    """The date that the words start with; empty if there is none."""
    found = _AT_START.match(words)
    return found[0] if found else ""


def is_alone(words: str) -> bool:
    """True for a date with no more than its weekday, its time and marks around it."""
    return bool(_ALONE.fullmatch(words))


def removed(name: str) -> str:
    """What a name says besides when."""
    rest = _ANYWHERE.sub("", name)
    if re.fullmatch(rf"(?i)(?:[\W\d_]|{_WEEKDAY}|{_MONTH})*+", rest) and any(map(str.isdigit, name)):
        return ""
    return rest


def pieced_together(places: Sequence[str]) -> datetime | None:
    """From `18 March` under `2025`, or the start of a month that stands alone. `places` go from the inside out."""
    periods = list(filter(None, map(_PERIOD.fullmatch, places)))
    if not periods:
        return None
    month, year, number = periods[0].groups()
    for found in filter(None, map(_WITHOUT_YEAR.match, places)):
        return find(f"{found[1]} {year}")
    if month or number:
        return _day(year, month or number, "1")
    return None


def in_folders(path: PurePath) -> datetime | None:
    """From a path such as `2025/03/17.md`."""
    found = _FOLDERS.search(f"{path.parent.as_posix()}/{path.stem}")
    return _day(*found.groups()) if found else None


def _day(year: str, month: str, day: str) -> datetime | None:
    with suppress(ValueError):
        number = int(month) if month.isdigit() else [name[:3] for name in _MONTHS].index(month[:3].lower()) + 1
        return datetime(int(year), number, int(day), tzinfo=UTC)
    return None
