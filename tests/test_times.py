"""Local times and timestamps, in the years that Windows refuses too."""

from datetime import UTC, datetime, timedelta

import pytest

from keepwell import times

MOMENTS = [
    "0001-01-01T00:00:00Z",
    "1604-02-29T12:00:00Z",
    "1965-03-04T06:30:00Z",
    "1970-01-01T00:00:00Z",
    "2025-07-01T23:59:59.250Z",
    "3500-06-01T00:00:00Z",
    "9999-12-31T23:59:59.999999Z",
]


@pytest.mark.parametrize("text", MOMENTS)
def test_any_moment_has_a_local_time_and_comes_back_from_its_timestamp(text):
    moment = times.parse(text, "at")
    assert times.local(moment) == moment
    assert times.from_timestamp(moment.timestamp()) == moment


@pytest.mark.parametrize("text", MOMENTS)
def test_a_time_without_a_zone_keeps_its_clock_reading(text):
    reading = times.parse(text, "at").replace(tzinfo=None)
    assert times.local(reading).replace(tzinfo=None) == reading
    assert times.local(reading).utcoffset() is not None


def test_a_year_that_the_system_refuses_still_gets_the_zone_of_the_machine():
    moment = datetime(1965, 7, 4, 6, 30, tzinfo=UTC)
    known = moment.replace(year=2000).astimezone()
    assert abs(times.local(moment).utcoffset() - known.utcoffset()) <= timedelta(hours=1)
