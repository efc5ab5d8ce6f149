"""Local times and timestamps, in the years that Windows refuses too."""

from datetime import UTC, datetime, timedelta

import pytest
from support import contents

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


async def test_no_date_stops_a_namespace(memory, tmp_path):
    for text in MOMENTS:
        await memory.store_memory(f"I was born on 4 March 1965, and go there tomorrow ({text})", occurred_at=text)
    await memory.store_memory("My cat is called Miso")
    for query in ("cat", "my cat in March 1965", "my cat in 3500", "my cat last week", "my latest cat"):
        assert any("Miso" in content for content in await contents(memory, query))
    assert len(await contents(memory, "born", as_of="1966-01-01")) == 3
    assert len(await contents(memory, until="1969-12-31")) == 3
    assert "Miso" in (await memory.get_context())["context"]
    assert (await memory.review_memory())["status"] == "ok"
    for name in ("all.md", "all.jsonl"):
        assert (await memory.export_to(tmp_path / name))["exported"] == len(MOMENTS) + 1
    assert (await memory.import_from(tmp_path / "all.jsonl", namespace="copy"))["imported"] == len(MOMENTS) + 1
