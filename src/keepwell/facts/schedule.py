"""When a memory takes place: as its writer stated, or else the day that its text names."""

from datetime import date, datetime

from dateutil.relativedelta import relativedelta

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.model import Record
from keepwell.storage.index import features

_STEPS = {"weekly": relativedelta(weeks=1), "monthly": relativedelta(months=1), "yearly": relativedelta(years=1)}
_LONGEST_DAYS = {"weekly": 7, "monthly": 31, "yearly": 366}


def check(record: Record) -> Record:
    """Raises `InvalidInput` if its stated times contradict each other."""
    start, end = record.start, record.end
    if record.repeats and not start:
        raise InvalidInput("repeats needs starts_at; give the day of one occurrence.")
    if start and end and end < start:
        raise InvalidInput("ends_at is before starts_at; correct one of the two.")
    return record


def next_repeat(first: date, repeats: str, earliest: date) -> date:
    """The first day of a series that is not before `earliest`. In a shorter month, the 31st is its last day."""
    count = max((earliest - first).days // _LONGEST_DAYS[repeats], 0)
    while first + _STEPS[repeats] * count < earliest:
        count += 1
    return first + _STEPS[repeats] * count


def next_at(record: Record, now: datetime) -> str | None:
    """When a memory that repeats next takes place, today included. None if the series is over."""
    start, end = record.start, record.end
    if not (record.repeats and start):
        return None
    start = times.local(start).replace(tzinfo=None)
    day = next_repeat(start.date(), record.repeats, times.local(now).date())
    # By the local clock, so that a class at nine stays at nine in summer.
    moment = times.local(datetime.combine(day, start.time()))
    if end and moment > end:
        return None
    if record.starts_at == start.date().isoformat():
        return day.isoformat()
    return times.show(moment)


def names_day(record: Record, now: datetime) -> str | None:
    """The last day that its text names, if that was ahead when it was said and it has no stated dates."""
    outlook = features.outlook_of(record)
    if outlook is None or outlook.repeats == "weekly":
        return None
    # A birthday comes again, so one that is behind says nothing.
    if outlook.repeats and outlook.last_day < times.local(now).date():
        return None
    return outlook.last_day.isoformat()


def marks(record: Record, now: datetime) -> dict[str, str | bool]:
    """The fields about a memory's time that are worked out for a reply, and not stored."""
    found: dict[str, str | bool | None] = {
        "passed": record.has_ended(now),
        "next_at": next_at(record, now),
        "names_day": names_day(record, now),
    }
    return {name: value for name, value in found.items() if value}
