"""Importing and capturing again what version 0.1.0 took in."""

from pathlib import Path

import pytest
from import_samples import lines
from import_support import exported, held, open_store, write
from reread_samples import CAPTURED, IMPORTED, write_all


@pytest.fixture
async def upgraded(memory):
    await memory.import_from(Path(__file__).with_name("imported_by_0.1.0.jsonl"))
    return memory


async def take_in(memory, folder):
    result = await memory.import_from(write_all(folder / "f"))
    await memory.capture_conversation("s3", transcript=write(folder / "s3.jsonl", lines(*CAPTURED)))
    return result


async def texts(memory):
    return sorted((line["content"], line["memory_type"]) for line in await exported(memory))


async def test_the_store_ends_up_with_each_memory_once(upgraded, tmp_path):
    result = await take_in(upgraded, tmp_path)
    async with open_store() as new:
        await take_in(new, tmp_path)
        current = await texts(new)
    # Lead-ins and dates that it took for memories stay until someone deletes them.
    assert [line for line in await texts(upgraded) if line in current] == current
    # The three that were lost before, or were part of another.
    assert (result["imported"], result["superseded"]) == (3, 0)
    assert "history" in result["notice"]
    assert (await held(upgraded))["A swarm left."]["occurred_at"] == "2025-05-06T00:00:00Z"
    assert (await take_in(upgraded, tmp_path))["checkpoints"] == {}


async def test_what_was_erased_or_corrected_stays_so(upgraded, tmp_path):
    before = await held(upgraded)
    for text in ("Allergic to stings.", "Pine it is.", "Using it.", "Which unit?", "In grams.", "Work: the market"):
        await upgraded.delete_memory(before[text]["id"], erase=True)
    await upgraded.update_memory(before["Apiary: Feed shop honey"]["id"], "Syrup only")
    await upgraded.store_memory("White is fine", supersedes=before["brown sugar"]["id"])
    await take_in(upgraded, tmp_path)
    now = " ".join(await held(upgraded))
    assert [
        word for word in ("stings", "Pine it", "Using", "unit", "grams", "market", "shop", "brown") if word in now
    ] == []
    assert "Syrup only" in now


async def test_a_line_that_has_changed_since_supersedes_the_old_reading(upgraded, bring):
    result = await bring("CLAUDE.md", IMPORTED["CLAUDE.md"].replace("in rain", "in wind"))
    assert (result["superseded"], [line["content"] for line in result["left"]]) == (1, ["Apiary: Never do these:"])
    assert "rain" not in " ".join(await held(upgraded))
