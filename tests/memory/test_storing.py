"""Storing, repeating, correcting and reading back."""

from datetime import timedelta

import pytest
from support import contents

import keepwell
from keepwell import InvalidInput, NotFound, times


async def test_every_field_comes_back_unchanged(memory):
    fields = {
        "importance": 0.3,
        "tags": ["felt", "Workshop"],
        "category": "work_project",
        "metadata": {"sizes": [3, 5], "note": None},
        "author": "Ines",
        "session": "s1",
        "quality": 0.9,
        "source": "the order form",
    }
    text = "  Use 3 mm felt, NOT 5 mm\r\nĐà Lạt → 東京 🌱 '; DROP TABLE records; -- \x00"
    stored = await memory.store_memory(text, "episodic", occurred_at="2023-04-02T10:00:00+02:00", **fields)
    found = (await memory.get_memory(stored["id"]))["memory"]
    assert found | fields | {"content": text, "occurred_at": "2023-04-02T08:00:00Z"} == found


async def test_an_exact_repeat_gives_the_earlier_id_and_applies_its_fields(memory):
    first = await memory.store_memory("The kiln fires on Fridays", tags=["kiln"])
    again = await memory.store_memory("The kiln fires on Fridays", importance=1)
    assert (again["id"], again["created"]) == (first["id"], False)
    found = (await memory.get_memory(first["id"]))["memory"]
    assert (found["importance"], found["tags"]) == (1, ["kiln"])


@pytest.mark.parametrize(
    "difference",
    [
        {"author": "Tomas"},
        {"session": "s"},
        {"occurred_at": "2020-01-01"},
        {"memory_type": "short_term"},
        {"namespace": "b"},
    ],
)
async def test_any_difference_in_origin_makes_a_new_memory(memory, difference):
    await memory.store_memory("The kiln fires on Fridays")
    assert (await memory.store_memory("The kiln fires on Fridays", **difference))["created"]


async def test_an_episode_repeats_only_with_its_date(memory):
    created = [
        (await memory.store_memory("Fed the cat", "episodic", occurred_at=date))["created"]
        for date in (None, None, "2024-05-01", "2024-05-01")
    ]
    assert created == [True, True, True, False]


async def test_a_correction_is_kept_names_the_older_and_ranks_first(memory):
    await memory.store_memory("The van needs new tyres")
    old = await memory.store_memory("Atlas uses PostgreSQL 16")
    new = await memory.store_memory("Atlas uses PostgreSQL 17")
    assert new["created"]
    assert [(other["id"], other["content"]) for other in new["similar"]] == [(old["id"], "Atlas uses PostgreSQL 16")]
    assert (await contents(memory, "which database does Atlas use"))[0] == "Atlas uses PostgreSQL 17"
    assert (await contents(memory, "Atlas PostgreSQL 16"))[0] == "Atlas uses PostgreSQL 16"


async def test_superseding_hides_the_old_fact_keeps_it_in_history_and_can_be_undone(memory):
    old = await memory.store_memory("Tomas lives in Ghent")
    new = await memory.store_memory("Tomas lives in Lyon", supersedes=old["id"])
    assert await contents(memory, "where does Tomas live") == ["Tomas lives in Lyon"]
    history = (await memory.get_memory(new["id"]))["history"]
    assert [entry["content"] for entry in history] == ["Tomas lives in Ghent", "Tomas lives in Lyon"]
    await memory.restore_checkpoint(new["undo"])
    assert await contents(memory) == ["Tomas lives in Ghent"]


async def test_following_the_advice_to_store_again_with_supersedes_leaves_one_memory(memory):
    old = await memory.store_memory("Tomas lives in Ghent")
    await memory.store_memory("Tomas lives in Lyon")
    for _ in range(2):
        await memory.store_memory("Tomas lives in Lyon", supersedes=old["id"])
    assert await contents(memory) == ["Tomas lives in Lyon"]


async def test_superseding_an_unknown_id_stores_nothing(memory):
    with pytest.raises(NotFound, match="no memory with the id"):
        await memory.store_memory("Tomas lives in Lyon", supersedes="nothing")
    assert await contents(memory) == []


async def test_an_update_changes_only_what_is_given_and_a_revision_comes_back(memory):
    id = (await memory.store_memory("The gate is teal", tags=["gate"], category="house"))["id"]
    updated = (await memory.update_memory(id, "The gate is crimson", clear="category"))["memory"]
    assert (updated["tags"], updated["category"]) == (["gate"], None)
    await memory.delete_memory(id)
    assert (await memory.get_memory(id))["deleted"]
    with pytest.raises(NotFound, match="was deleted"):
        await memory.update_memory(id, "The gate is gone")
    assert (await memory.update_memory(id, revision=1))["memory"]["category"] == "house"
    assert await contents(memory, "teal gate") == ["The gate is teal"]
    changes = [entry["change"] for entry in (await memory.get_memory(id))["history"]]
    assert changes == ["created", "updated", "deleted", "restored"]


@pytest.mark.parametrize("tags", [["garden"], "garden", '["garden"]', ["garden", "Garden", "", None]])
async def test_lists_and_objects_are_taken_in_any_form_that_clients_send(memory, tags):
    stored = await memory.store_memory("Prune the vine", tags=tags, metadata='{"bed": 2}', importance="0.4", author="")
    found = (await memory.get_memory(stored["id"]))["memory"]
    assert (found["tags"], found["metadata"], found["importance"], found["author"]) == (
        ["garden"],
        {"bed": 2},
        0.4,
        None,
    )


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"content": "  "}, "content"),
        ({"content": None}, "content"),
        ({"content": "a\ud800"}, "content"),
        ({"importance": 2}, "importance"),
        ({"importance": float("nan")}, "importance"),
        ({"importance": True}, "importance"),
        ({"memory_type": "forever"}, "memory_type"),
        ({"occurred_at": "last spring"}, "occurred_at"),
        ({"expires_at": "2024-02-30"}, "expires_at"),
        ({"metadata": "[1]"}, "metadata"),
        ({"metadata": {"x": float("inf")}}, "metadata"),
        ({"tags": [["nested"]]}, "tags"),
        ({"quality": 7}, "quality"),
        ({"namespace": "../up"}, "namespace"),
        ({"namespace": "/tokens"}, "namespace"),
    ],
)
async def test_bad_input_is_named_and_nothing_is_stored(store, arguments, named):
    async with keepwell.open(store, embedder="none") as memory:
        with pytest.raises(InvalidInput, match=named):
            await memory.store_memory(**{"content": "A fact"} | arguments)
        assert await contents(memory) == []


async def test_quality_is_given_or_worked_out_and_filters_before_the_limit(memory):
    metrics = {"completeness": 1, "relevance": 0.5, "clarity": 0.5, "accuracy": 0}
    for number in range(6):
        await memory.store_memory(f"Glaze recipe {number}", quality=0.1)
    await memory.store_memory("Notes on firing glaze", metadata=metrics)
    await memory.store_memory("Glaze hazards", quality=metrics | {"weights": {"completeness": 3, "accuracy": 1}})
    hits = (await memory.search_memory("glaze recipe", 2, min_quality=0.5))["results"]
    assert {hit["content"]: hit["quality"] for hit in hits} == {"Notes on firing glaze": 0.5, "Glaze hazards": 0.75}


async def test_an_expired_memory_is_hidden_unless_asked_for(memory, clock):
    await memory.store_memory("The lift is out of order", expires_at=times.now() + timedelta(hours=1))
    await memory.store_memory("The lift holds six people")
    assert len(await contents(memory, "lift")) == 2
    clock(hours=2)
    assert await contents(memory, "lift") == await contents(memory) == ["The lift holds six people"]
    assert "out of order" not in (await memory.get_context("lift"))["context"]
    assert len(await contents(memory, "lift", include_expired=True)) == 2
    assert (await memory.memory_stats())["expired"] == 1


async def test_namespaces_are_apart(memory):
    id = (await memory.store_memory("The safe code is on the fridge", namespace="ines"))["id"]
    checkpoint = await memory.create_checkpoint(namespace="ines")
    undo = (await memory.update_memory(id, importance=1, namespace="ines"))["undo"]
    assert (await memory.store_memory("The safe code is on the fridge door"))["similar"] == []
    assert await contents(memory, "safe code") == ["The safe code is on the fridge door"]
    for attempt in (
        memory.get_memory(id),
        memory.delete_memory(id),
        memory.restore_checkpoint(checkpoint["id"]),
        memory.restore_checkpoint(undo),
    ):
        with pytest.raises(NotFound):
            await attempt
    assert (await memory.clear_memory("all"))["deleted"] == 1
    assert len(await contents(memory, namespace="ines")) == 1


async def test_a_project_also_reads_the_global_namespace_and_no_other(store):
    async with keepwell.open(store, "ferry", also_read="global", allowed_namespaces="orchard,global") as memory:
        await memory.store_memory("Uses tabs")
        await memory.store_memory("Uses spaces", namespace="orchard")
        shared = await memory.store_memory("Prefers narrow indentation", namespace="global")
        assert set(await contents(memory, "tabs or spaces for indentation")) == {
            "Uses tabs",
            "Prefers narrow indentation",
        }
        assert "narrow" in (await memory.get_context())["context"]
        assert (await memory.get_memory(shared["id"]))["memory"]["namespace"] == "global"
        with pytest.raises(keepwell.AccessDenied, match="KEEPWELL_ALLOWED_NAMESPACES"):
            await memory.search_memory(namespace="other")


async def test_empty_values_in_any_form_wipe_nothing(memory):
    id = (await memory.store_memory("A fact", tags="kept", metadata={"kept": 1}))["id"]
    await memory.store_memory("A fact", metadata={})
    updated = (await memory.update_memory(id, importance=0.3, tags="[]", metadata="{}"))["memory"]
    assert (updated["tags"], updated["metadata"]) == (["kept"], {"kept": 1})
