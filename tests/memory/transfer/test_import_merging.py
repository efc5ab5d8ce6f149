"""Importing into a store that holds memories already."""

import asyncio

import pytest
from import_samples import SAMPLES, document, lines, mem0_item
from import_support import counts, exported, has, held, open_store, write
from support import contents

from keepwell import AccessDenied, InvalidInput
from keepwell.access.grants import Grant


def facts(count, **fields):
    return lines(*({"content": f"Fact {number}"} | fields for number in range(count)))


async def test_one_checkpoint_takes_back_every_batch(memory, bring):
    await memory.store_memory("Mine")
    steps = []
    result = await bring("a.jsonl", facts(1200), progress=steps.append)
    assert [step.records for step in steps] == [500, 1000, 1200]
    assert 0 < steps[0].position < steps[-1].position == steps[-1].size
    (checkpoint,) = (await memory.list_checkpoints())["checkpoints"]
    has(checkpoint, id=result["checkpoints"]["default"], name="before importing a.jsonl")
    await memory.restore_checkpoint(checkpoint["id"])
    assert await contents(memory) == ["Mine"]
    assert counts(await bring("a.jsonl", facts(1200))) == {"imported": 1200}


async def test_a_dry_run_counts_repeats_that_are_batches_apart(bring):
    assert counts(await bring("a.jsonl", facts(600) * 2, dry_run=True)) == {"imported": 600, "duplicates": 600}


async def test_two_imports_at_once_add_each_memory_once(memory, store, tmp_path):
    path = write(tmp_path / "a.jsonl", facts(700, memory_type="episodic"))
    async with open_store(store) as other:
        results = await asyncio.gather(memory.import_from(path), other.import_from(path))
    assert sum(result["imported"] for result in results) == len(await exported(memory)) == 700


@pytest.mark.parametrize("name", ["export.jsonl", "arguments.jsonl", "memory.jsonl", "claude.json", "list.txt"])
async def test_deleted_memories_come_back_and_erased_ones_do_not(memory, bring, name):
    await bring(name, SAMPLES[name][1])
    erased, deleted, *_ = await exported(memory)
    await memory.delete_memory(erased["id"], erase=True)
    await memory.delete_memory(deleted["id"])
    result = await bring(name, SAMPLES[name][1])
    assert "erased" in result["skips"][0]["reason"]
    ids = [line["id"] for line in await exported(memory)]
    assert deleted["id"] in ids
    assert erased["content"] not in await held(memory)


async def test_corrections_made_here_outlast_a_second_import(memory, bring):
    text = lines(
        {"content": "Lives in Leeds", "tags": ["home"]}, {"content": "Has a car"}, {"content": "Tea", "tags": ["x"]}
    )
    await bring("a.jsonl", text)
    first, second, third = await exported(memory)
    await memory.update_memory(first["id"], "Lives in York")
    await memory.store_memory("Has a van", supersedes=second["id"])
    await memory.update_memory(third["id"], clear=["tags"])
    before = await exported(memory)
    assert counts(await bring("a.jsonl", text)) == {"duplicates": 2, "skipped": 1}
    assert await exported(memory) == before


async def test_a_memory_edited_at_its_source_is_updated_and_never_put_back(memory, bring):
    old = document([mem0_item("1", "Lives in Leeds")])
    await bring("m.json", old)
    edited = document([mem0_item("1", "Lives in York", updated_at="2025-09-01T00:00:00Z")])
    assert counts(await bring("m.json", edited)) == {"updated": 1}
    assert counts(await bring("m.json", old)) == {"duplicates": 1}
    assert await contents(memory, namespace="zoe") == ["Lives in York"]


async def test_two_texts_under_one_id_are_both_kept(memory, bring):
    text = document([mem0_item("1", "One"), mem0_item("1", "Two")])
    assert counts(await bring("m.json", text)) == {"imported": 2}
    assert counts(await bring("m.json", text)) == {"duplicates": 2}


async def test_a_repeat_that_fills_a_gap_is_not_undone_by_the_next_import(memory, bring):
    text = document([mem0_item("1", "One"), mem0_item("1", "One", metadata={"more": 1})])
    await bring("m.json", text)
    assert (await bring("m.json", text))["checkpoints"] == {}
    has((await held(memory))["One"], metadata={"more": 1})


async def test_owners_get_namespaces_of_their_own(memory, bring):
    owners = ["zoe", "a/b", "a\\b", "default"]
    text = document([mem0_item(str(number), f"Fact {number}", user_id=owner) for number, owner in enumerate(owners)])
    result = await bring("m.json", text)
    assert len(set(result["namespaces"])) == len(result["checkpoints"]) == 4
    assert "--namespace" in result["notice"]
    assert await contents(memory) == ["Fact 3"]
    assert (await bring("m.json", text, namespace="all"))["namespaces"] == ["all"]
    assert (await exported(memory, namespace="all"))[1]["metadata"] == {"owner": "a/b"}


async def test_namespaces_that_are_not_allowed_stay_closed(tmp_path):
    path = write(tmp_path / "m.json", document([mem0_item("1", "Hers"), mem0_item("2", "His", user_id="ben")]))
    async with open_store(allowed_namespaces="zoe") as memory:
        result = await memory.import_from(path)
        assert (result["namespaces"], result["skipped"]) == (["zoe"], 1)
        guest = memory.restricted_to(Grant("t", ("zoe",), True))
        for call in (guest.import_from, guest.export_to):
            with pytest.raises(AccessDenied):
                await call(path)


async def test_limits_apply_and_a_second_import_does_not_churn(tmp_path):
    path = write(tmp_path / "a.jsonl", facts(5, memory_type="short_term"))
    async with open_store(tmp_path / "m.db", short_term_limit=3) as memory:
        assert "Dropped" in (await memory.import_from(path))["notice"]
        assert counts(await memory.import_from(path)) == {"duplicates": 3, "skipped": 2}
    async with open_store(tmp_path / "m.db", short_term_limit=10) as memory:
        assert counts(await memory.import_from(path)) == {"imported": 2, "duplicates": 3}
    async with open_store(short_term_limit=0) as memory:
        assert counts(await memory.import_from(path)) == {"skipped": 5}


async def test_the_store_is_not_a_source(memory, store, tmp_path):
    await memory.store_memory("Mine")
    with pytest.raises(InvalidInput, match="the store itself"):
        await memory.import_from(store)
    write(tmp_path / "a.txt", "A fact")
    assert counts(await memory.import_from(tmp_path)) == {"imported": 1, "skipped": 1}
