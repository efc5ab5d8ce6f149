"""The clock, and times as ISO 8601 text."""

import re
from datetime import UTC, date, datetime, time, timedelta

from keepwell.errors import InvalidInput

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_LENGTH = len("2025-03-14")
_WHOLE_PERIOD = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?")


def now() -> datetime:
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


def local(moment: datetime) -> datetime:
    """The moment in this machine's zone, in any year. One without a zone is taken to be in that zone already."""
    try:
        return moment.astimezone()
    except (OSError, OverflowError, ValueError):
        # Windows knows its zone only from 1970 to 3000, so borrow the offset of that day in a leap year that it knows.
        zone = moment.replace(year=2000).astimezone().tzinfo
    if moment.tzinfo is None:
        return moment.replace(tzinfo=zone)
    try:
        return moment.astimezone(zone)
    except OverflowError:
        # The offset would carry it out of the years 1 to 9999.
        return moment


def from_timestamp(seconds: float) -> datetime:
    """The moment in UTC, or the nearest that exists. On Windows `datetime.fromtimestamp` refuses most years."""
    try:
        return _EPOCH + timedelta(seconds=float(seconds))
    except OverflowError:
        return datetime.max.replace(tzinfo=UTC) if seconds > 0 else datetime.min.replace(tzinfo=UTC)


def show(moment: datetime) -> str:
    precision = "microseconds" if moment.microsecond % 1000 else "milliseconds" if moment.microsecond else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


def parse(value: str | date, field: str, *, end: bool = False) -> datetime:
    """Read a time, as UTC if it has no zone. A bare day, month or year means its start, or with `end` its end."""
    text = value.isoformat() if isinstance(value, date) else value.strip()
    try:
        period = _WHOLE_PERIOD.fullmatch(text)
        if period:
            return _edge(*(int(part) if part else None for part in period.groups()), end=end)
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo:
            return moment.astimezone(UTC)
        return moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{field} is not an ISO 8601 time: got {text[:40]!r}; write it like 2025-03-14 or 2025-03-14T09:30:00Z."
        ) from None


def parse_optional(value: str | date | None, field: str, *, end: bool = False) -> datetime | None:
    return None if value is None else parse(value, field, end=end)


def parse_stated(value: str | date, field: str, *, end: bool = False) -> datetime:
    """As `parse`, for when something takes place: a day or a time with no zone is read in this machine's zone."""
    text = value.isoformat() if isinstance(value, date) else value.strip()
    moment = parse(text, field, end=end)
    if not 1 < moment.year < 9999:
        raise InvalidInput(f"{field} must lie between the years 2 and 9998; leave it out if there is none.")
    if _WHOLE_PERIOD.fullmatch(text):
        return local(moment.replace(tzinfo=None))
    given = datetime.fromisoformat(text.upper())
    if end and len(text) <= _DAY_LENGTH:
        given = datetime.combine(given, time.max)
    return given if given.tzinfo else local(given)


def stated(value: str | date, field: str, *, end: bool = False) -> str:
    """As it is stored: a day stays that day in every zone, and a time keeps its zone."""
    moment = parse_stated(value, field, end=end)
    if len(str(value).strip()) <= _DAY_LENGTH:
        return moment.date().isoformat()
    return show(moment)


def wall_clock(moment: datetime) -> datetime:
    """What a clock here showed then, labelled as UTC. A bare date, stored as midnight in UTC, stays that day."""
    if moment.time() == time.min and not moment.utcoffset():
        return moment
    return local(moment).replace(tzinfo=UTC)


def viewpoint(as_of: str | date | None) -> tuple[datetime, datetime | None]:
    """The moment to take for the present, and the last one at which something can have become known."""
    if as_of is None:
        return now(), None
    start, end = parse(as_of, "as_of"), parse(as_of, "as_of", end=True)
    if not 1900 < end.year < 9000:
        raise InvalidInput("as_of must lie between the years 1901 and 8999.")
    if start == end:
        return end, end
    # Noon of a bare date is that day in nearly every zone.
    return end - timedelta(hours=12), end


def _edge(year: int | None, month: int | None = None, day: int | None = None, *, end: bool) -> datetime:
    start = datetime(year or 0, 1 if month is None else month, 1 if day is None else day, tzinfo=UTC)
    if not end:
        return start
    if day is None and month in (None, 12):
        start = start.replace(month=12, day=31)
    elif day is None:
        start = start.replace(month=start.month + 1) - timedelta(days=1)
    return start.replace(hour=23, minute=59, second=59, microsecond=999_999)
