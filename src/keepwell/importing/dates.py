"""Dates as programs, spreadsheets and people write them. A time without a zone is UTC, as everywhere in Keepwell."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta

from dateutil import parser

from keepwell import times
from keepwell.errors import InvalidInput

ISO_DAY = re.compile(r"(?<!\d)(?:19|20)\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)")
_NUMBER = re.compile(r"\d+(\.\d+)?(e\+?\d+)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(?<![\d:/.-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
_UNSPACED_DATE = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?([+-]\d\d?(?::?\d\d)?)(?: \(.*\))?$")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
# Two different fillers show which parts the text left out.
_FILLERS = (datetime(2000, 1, 1), datetime(2004, 3, 1))  # noqa: DTZ001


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
    found = _DAY_AND_MONTH.search(text)
    if found:
        if int(found[3]) > 12:
            return False
        if int(found[1]) > 12 or found[2] == ".":
            return True
    return None


def is_ambiguous(text: str) -> bool:
    found = _DAY_AND_MONTH.search(text)
    return found is not None and int(found[1]) != int(found[3]) and order_shown_by(text) is None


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
    if shown is not None or not _DAY_AND_MONTH.search(text):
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
    # A name such as CST or IST stands for several zones.
    if name and offset is None:
        raise ValueError
    return offset
