"""A namespace's arrays in memory: loading them, and letting them go."""

import asyncio
import gc
import weakref

import pytest
from support import store_all

import keepwell
from keepwell.search import backfill
from keepwell.storage.index import passages

FACTS = [f"The {thing} is kept in the {place}" for thing in ("kite", "drill", "tent") for place in ("shed", "attic")]


async def ranked(memory):
    hits = (await memory.search_memory("where is the tent", 20, min_score=0))["results"]
    return [(hit["id"], hit["score"]) for hit in hits]


@pytest.mark.parametrize("joins", sorted({False, passages._CAN_JOIN_BYTES}))
async def test_a_namespace_loaded_in_batches_ranks_as_one_that_was_followed(memory, store, monkeypatch, joins):
    for fact in FACTS:
        stored = await memory.store_memory(fact, topic=fact.split()[1])
        await memory.store_memory(f"Is it true that {fact}?", memory_type="episodic", session="tidying")
        await memory.store_memory(fact, namespace="other")
    await memory.delete_memory(stored["id"])
    followed = await ranked(memory)

    monkeypatch.setattr(passages, "_SIZE", 4)
    monkeypatch.setattr(passages, "_CAN_JOIN_BYTES", joins)
    async with keepwell.open(store) as again:
        assert await ranked(again) == followed
    assert len(followed) == 11


async def test_the_vectors_load_before_the_model_has(memory, store, monkeypatch):
    await store_all(memory, FACTS)
    async with keepwell.open(store) as again:
        monkeypatch.setattr(again.engine.embedding, "start", lambda: None)
        await again.engine.warm_up("default")
        view = await again.store.read("default", again.engine._views.of)
        assert again.engine.embedding.model is None
        assert view.vectors.count == len(FACTS)


async def test_a_dropped_view_frees_its_arrays_at_once(memory):
    await store_all(memory, FACTS)
    await ranked(memory)
    view = await memory.store.read("default", lambda snapshot: weakref.ref(memory.engine._views.of(snapshot)))
    assert view().vectors
    assert view().derived
    gc.disable()
    try:
        memory.engine._views._views.clear()
        assert view() is None
    finally:
        gc.enable()


async def test_progress_counts_what_another_task_embeds(store, monkeypatch):
    async with keepwell.open(store, embedder="none") as memory:
        await store_all(memory, FACTS)
    monkeypatch.setattr(backfill, "_BULK_BATCH", 1)
    steps = []
    async with keepwell.open(store) as memory:
        fill = memory.engine.fill
        await asyncio.gather(fill("default", lambda *step: steps.append(step)), fill("default"))
    assert 1 < len(steps) < len(FACTS)
    assert len({done + left for done, left in steps}) == 1
    assert steps[-1][1] == 0
