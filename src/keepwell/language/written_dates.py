"""Dates as programs, spreadsheets and people write them. A time without a zone is UTC, as everywhere in Keepwell."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from dateutil import parser

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.language.dates import MONTHS

_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE)
_TWO_NUMBERS = re.compile(r"(?<![\d:/.-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_UNSPACED_DATE = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?([+-]\d\d?(?::?\d\d)?)(?: \(.*\))?$")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
# A text is parsed with two different defaults. If the results differ, it left out part of the date.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 1))  # noqa: DTZ001
_MONTH = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + r"|sept)(?![a-z])\.?"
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


def read(value: object, name: str, *, day_first: bool | None = None) -> datetime:
    """`day_first` settles a date like 03/04/2025, which is otherwise refused."""
    text = unicodedata.normalize(
        "NFKC", str(value) if isinstance(value, str | int | float) else type(value).__name__
    ).strip()
    try:
        if _NUMBER.fullmatch(text) and not (text.isdigit() and len(text) in (4, 8)):
            return _from_number(float(text))
        try:
            return times.parse(text, name)
        except InvalidInput:
            if not isinstance(value, str) or len(text) > 80:
                raise ValueError from None
        return _from_words(text, name, day_first)
    except (ValueError, ArithmeticError):
        raise InvalidInput(f"{name} is not a date: got {text[:40]!r}; write it like 2025-03-14.") from None


def order_shown_by(text: str) -> bool | None:
    """True if this date can only have its day first, False if only its month, and otherwise None."""
    found = _TWO_NUMBERS.search(text)
    if found:
        if int(found[3]) > 12:
            return False
        if int(found[1]) > 12 or found[2] == ".":
            return True
    return None


def is_ambiguous(text: str) -> bool:
    found = _TWO_NUMBERS.search(text)
    return found is not None and int(found[1]) != int(found[3]) and order_shown_by(text) is None


def find(words: str, *, day_first: bool | None = None) -> datetime | None:
    """Return the first whole date in the words. Raises `InvalidInput` if its day and its month could be swapped."""
    found = _ANYWHERE.search(words)
    if found is None:
        return None
    if found["year"]:
        return _day(found["year"], found["month"], found["day"])
    if found["packed"]:
        return _day(found["packed"][:4], found["packed"][4:6], found["packed"][6:])
    try:
        return read(found[0].replace("_", " "), "the date", day_first=day_first)
    except InvalidInput:
        if is_ambiguous(found[0]):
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
    """Return a file's name without its date, or an empty string if it is nothing but a date."""
    rest = _ANYWHERE.sub("", name)
    if re.fullmatch(rf"(?i)(?:[\W\d_]|{_WEEKDAY}|{_MONTH})*+", rest) and any(map(str.isdigit, name)):
        return ""
    return rest


def pieced_together(places: Sequence[str]) -> datetime | None:
    """Make a date from parts, such as `18 March` under `2025`, or a month alone. `places` go from the inside out."""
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


def _from_number(number: float) -> datetime:
    if 10_000 <= number < 100_000:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if not 1e8 <= number < 1e20:
        raise ValueError
    # Milliseconds, microseconds or nanoseconds: as seconds they would lie thousands of years ahead.
    while number >= 1e11:
        number /= 1000
    return _EPOCH + timedelta(seconds=number)


def _from_words(text: str, name: str, day_first: bool | None) -> datetime:
    if day_first is None and is_ambiguous(text):
        raise InvalidInput(f"{name} {text!r} could have its day or its month first; pass --day-first or --month-first.")
    shown = order_shown_by(text)
    if shown is not None or not _TWO_NUMBERS.search(text):
        day_first = shown
    # dateutil reads GMT+1 the POSIX way, as an hour behind.
    text = _NAMED_OFFSET.sub(r"\1", _UNSPACED_DATE.sub(r"\1-\2-\3 ", text))
    first, second = (parser.parse(text, default=filler, dayfirst=bool(day_first), tzinfos=_zone) for filler in _FILLERS)
    if first != second:
        raise ValueError
    if first.tzinfo:
        return first.astimezone(UTC)
    return first.replace(tzinfo=UTC)


def _zone(name: str | None, offset: int | None) -> int | None:
    # A name such as CST or IST can mean several zones.
    if name and offset is None:
        raise ValueError
    return offset


def _day(year: str, month: str, day: str) -> datetime | None:
    with suppress(ValueError):
        number = int(month) if month.isdigit() else [name[:3] for name in MONTHS].index(month[:3].lower()) + 1
        return datetime(int(year), number, int(day), tzinfo=UTC)
    return None
