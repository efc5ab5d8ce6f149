"""No limit pushes out a pinned memory."""

import pytest
from support import contents, store_all

import keepwell

CROWD = [f"Note number {number}" for number in range(6)]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("long_term", {"long_term_limit": 2}),
        ("short_term", {"short_term_limit": 2, "auto_promote": False}),
        ("short_term", {"short_term_limit": 4, "auto_compress": True}),
    ],
)
async def test_a_crowd_does_not_push_it_out(store, kind, settings):
    async with keepwell.open(store, embedder="none", **settings) as memory:
        await memory.store_memory("Allergic to penicillin", kind, pinned=True, importance=0)
        await store_all(memory, CROWD, memory_type=kind)
        assert await contents(memory, "penicillin") == ["Allergic to penicillin"]
        assert len(await contents(memory, memory_type=kind)) <= 4


async def test_retention_passes_over_it(store):
    async with keepwell.open(store, embedder="none", episodic_retention_days=30) as memory:
        await memory.store_memory("The wedding", "episodic", occurred_at="2001-01-01", pinned=True)
        await memory.store_memory("A lunch", "episodic", occurred_at="2001-01-02")
        assert await contents(memory) == ["The wedding"]
