"""A clock that jumps, and comes back."""

import pytest
from support import contents

import keepwell
from keepwell.config import load_settings
from keepwell.setup.doctor import check_store


@pytest.fixture
async def memory(store):
    async with keepwell.open(store, embedder="none", episodic_retention_days=30) as opened:
        yield opened


async def warnings(store):
    findings = await check_store(load_settings(store=store, embedder="none"), None)
    return [finding["detail"] for finding in findings if finding["check"] == "clock"]


@pytest.mark.parametrize("days", [120, 3_650])
async def test_a_jump_ahead_drops_nothing_is_noticed_and_does_not_outrank_later_writes(memory, store, clock, days):
    await memory.store_memory("We walked to the pier.", "episodic")
    assert not await warnings(store)
    clock(days=days)
    await memory.store_memory("Rent is 900.")
    party = await memory.store_memory("A party was held.", occurred_at="2020-05-01")
    assert "jump" in (await warnings(store))[0]
    clock(days=-days, seconds=2)
    assert "future" in (await warnings(store))[0]
    await memory.store_memory("Rent is 950.")
    assert await contents(memory) == ["Rent is 950.", "Rent is 900.", "We walked to the pier.", "A party was held."]
    assert await contents(memory, "rent") == ["Rent is 950.", "Rent is 900."]
    assert (await memory.get_memory(party["id"]))["memory"]["occurred_at"].startswith("2020-05-01")
    assert "the clock jumped" in (await warnings(store))[0]
    clock(days=31)
    assert not await warnings(store)


async def test_after_a_real_absence_old_episodes_go_a_week_later(memory, clock):
    await memory.store_memory("We walked to the pier.", "episodic")
    clock(days=200)
    await memory.store_memory("Back again.")
    clock(days=8)
    assert "Dropped 1 episodic" in (await memory.store_memory("Still here."))["notice"]


@pytest.mark.parametrize("days", [45, 20_000])
async def test_a_clock_that_falls_behind_changes_no_date(memory, clock, days):
    for text in ("One.", "Two.", "Three."):
        last = await memory.store_memory(text)
        clock(days=10)
    before = await memory.get_memory(last["id"])
    clock(days=-days)
    await memory.store_memory("Four.")
    assert await memory.get_memory(last["id"]) == before


async def test_a_write_dated_ahead_does_not_stop_pruning(memory, clock):
    clock(days=3_650)
    id = (await memory.store_memory("Rent is 900.", occurred_at="2020-05-01"))["id"]
    clock(days=-3_650)
    await memory.update_memory(id, "Rent is 950.")
    assert (await memory.prune())["freed"] == 0
    clock(days=31)
    await memory.prune()
    assert [entry["content"] for entry in (await memory.get_memory(id))["history"]] == ["Rent is 950."]
