"""An entity that grows is stored as additions, and behaves as if each revision were whole."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from backend_support import CountingEmbedder, folder_bytes
from support import contents

import keepwell
from keepwell.storage.adapters.in_memory import InMemoryLog
from keepwell.storage.copying import copy
from keepwell.storage.index import growth, overview


def observation(number):
    return f"note{number}x was seen in the yard, near the kiln, on a wet day".ljust(60, ".")


async def grow(memory, numbers):
    for number in numbers:
        stored = await memory.store_entity("Atlas", observations=[observation(number)])
    return stored["id"]


async def observations(memory):
    (atlas,) = (await memory.get_entities("Atlas"))["entities"]
    return atlas["observations"]


async def revisions(memory, id):
    return await memory.store.read("default", lambda snapshot: snapshot.revisions(id))


@pytest.mark.parametrize("what", ["observations", "relations", "attributes"])
async def test_space_grows_in_proportion(store, what):
    sizes = []
    for numbers in (range(60), range(60, 100)):
        async with keepwell.open(store, embedder="none") as memory:
            for number in numbers:
                text = observation(number)
                values = {
                    "observations": [text],
                    "relations": [{"type": "saw", "target": text}],
                    "attributes": {text: 1},
                }
                await memory.store_entity("Atlas", **{what: values[what]})
        with closing(sqlite3.connect(store)) as db:
            db.execute("VACUUM")
        sizes.append(Path(store).stat().st_size)
    assert sizes[1] - sizes[0] < 40 * 2_500


async def test_only_what_is_new_is_embedded_and_all_is_found(store):
    async with keepwell.open(store, embedder=(model := CountingEmbedder())) as memory:
        await grow(memory, range(100))
        await memory.reindex()
    async with keepwell.open(store, embedder=(model := CountingEmbedder())) as memory:
        await memory.search_memory("kiln")
        for number in range(100, 140):
            await grow(memory, [number])
            assert await contents(memory, f"note{number}x")
        await memory.reindex()
        assert not any("note50x" in text for text in model.texts)
        for number in (0, 50, 139):
            assert f"note{number}x" in (await memory.search_memory(f"note{number}x"))["results"][0]["content"]


@pytest.mark.parametrize("kind", ["sqlite", "jsonl", "postgres", "mongodb"])
async def test_a_pruned_entity_is_whole_in_a_copy_and_an_erase_leaves_nothing(new_store, kind):
    url, copied = new_store(kind), new_store("sqlite")
    async with keepwell.open(url, embedder="none") as memory:
        id = await grow(memory, range(30))
        assert (await memory.prune(0))["freed"] == 29
        await copy(url, copied)
        await memory.delete_memory(id, erase=True)
        assert not any(commit.bodies for commit in await memory.store.log.read("default", 0, 99))
    async with keepwell.open(copied, embedder="none") as memory:
        assert await observations(memory) == [observation(number) for number in range(30)]
        assert len((await memory.get_memory(id))["history"]) == 1


async def test_a_prune_frees_what_was_forgotten_or_undone(store, tmp_path):
    async with keepwell.open(store, embedder="none") as memory:
        await grow(memory, range(25))
        await memory.create_checkpoint("before")
        await grow(memory, range(25, 30))
        await memory.restore_checkpoint("before")
        await memory.prune(0)
        assert b"note27x" not in folder_bytes(tmp_path)
        await memory.delete_checkpoint("before")
        await memory.store_entity("Atlas", forget=[observation(22)])
        await memory.prune(0)
        assert b"note22x" not in folder_bytes(tmp_path)
        assert len(await observations(memory)) == 24


STEPS = ["observe"] * 4 + ["relate", "describe", "forget", "mark", "go back", "undo", "prune", "delete", "rebuild"]


async def play(steps, takes_additions, monkeypatch):
    """What each step leaves of the entity's history, and what a search finds."""

    async def mark_format(_):
        return takes_additions

    monkeypatch.setattr(InMemoryLog, "mark_format", mark_format)
    seen = []
    async with keepwell.open("memory://", embedder="none") as memory:
        id = await grow(memory, [0])
        await memory.create_checkpoint("mark")
        for number, step in enumerate(steps, 1):
            await take_step(memory, id, step, number)
            history = [(item.change, item.record and item.record.details) for item in await revisions(memory, id)]
            seen.append((history, await contents(memory, f"note{number}x"), await contents(memory, "note0x")))
            _, lost, passages, words, _ = await memory.store.read("default", lambda now: overview.count(None, now))
            assert (lost, passages) == (0, words)
    return seen


async def take_step(memory, id, step, number):
    entities = (await memory.get_entities("Atlas"))["entities"]
    if step == "observe":
        await memory.store_entity("Atlas", observations=[observation(number) * 6])
    elif step == "relate":
        await memory.store_entity("Atlas", relations=[{"type": "saw", "target": f"note{number}x"}])
    elif step == "describe":
        await memory.store_entity("Atlas", attributes={f"key{number % 3}": number})
    elif step == "forget" and entities and entities[0]["observations"]:
        await memory.store_entity("Atlas", forget=entities[0]["observations"][-1:])
    elif step == "mark":
        await memory.create_checkpoint("mark")
    elif step == "go back":
        await memory.restore_checkpoint("mark")
    elif step == "undo":
        *_, earlier, last = [None, *await revisions(memory, id)]
        nonce, _ = await memory.store.read("default", lambda snapshot: snapshot.commit(last.seq))
        if earlier and earlier.record:
            await memory.restore_checkpoint(f"undo-{last.seq}-{nonce}")
    elif step == "prune":
        await memory.prune(0)
    elif step == "delete":
        await memory.delete_entity("Atlas")
    elif step == "rebuild":
        await memory.reindex(rebuild=True)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(2, 12))])
async def test_additions_behave_as_whole_revisions_do(seed, monkeypatch):
    monkeypatch.setattr(growth, "SHORTEST", 0)
    steps = [*random.Random(seed).choices(STEPS, k=40), "rebuild"]
    assert await play(steps, True, monkeypatch) == await play(steps, False, monkeypatch)
