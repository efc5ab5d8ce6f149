"""A `--contribute` token reads, adds, and changes only what it wrote."""

import json
from contextlib import suppress

import pytest
from access_support import holder, writer_of
from hypothesis import given, settings
from hypothesis import strategies as st
from support import contents

import keepwell
from keepwell import AccessDenied, KeepwellError
from keepwell.access import tokens

SAID = [{"role": "user", "content": "Hello"}]
NODE = {"name": "Ledger", "entityType": "project", "observations": ["Slow"]}
LINK = {"from": "Ledger", "to": "Vault", "relationType": "in"}


def opened(**given):
    return keepwell.open("memory://", embedder="none", **given)


async def furnish(writer):
    """One of each kind of record. Returns the ids and undo tokens that name them."""
    made = {"checkpoint": (await writer.create_checkpoint("start"))["id"]}
    made["gone"] = (await writer.store_memory("Deleted since"))["id"]
    made["undo_delete"] = (await writer.delete_memory(made["gone"]))["undo"]
    made["id"] = (await writer.store_memory("The user lives in Tartu", tags=["x"]))["id"]
    made["undo_update"] = (await writer.update_memory(made["id"], importance=0.7))["undo"]
    await writer.store_memory("A passing thought", "short_term")
    await writer.save_session("talk", SAID)
    await writer.summarize_session("talk", "A greeting")
    await writer.create_entities([NODE])
    await writer.create_relations([LINK])
    return made


CHANGES = {
    "edit": lambda m, made: m.update_memory(made["id"], "Other words"),
    "retag": lambda m, made: m.update_memory(made["id"], tags=["y"]),
    "old revision": lambda m, made: m.update_memory(made["id"], revision=1),
    "undelete": lambda m, made: m.update_memory(made["gone"], revision=1),
    "supersede": lambda m, made: m.store_memory("Newer", supersedes=made["id"]),
    "delete": lambda m, made: m.delete_memory(made["id"]),
    "delete matching": lambda m, made: m.delete_memory(matching="Tartu"),
    "erase": lambda m, made: m.delete_memory(made["id"], erase=True),
    "erase the deleted": lambda m, made: m.delete_memory(made["gone"], erase=True),
    "clear": lambda m, made: m.clear_memory("all"),
    "slash": lambda m, made: m.memory_command("/memory clear short"),
    "undo a delete": lambda m, made: m.restore_checkpoint(made["undo_delete"]),
    "undo an edit": lambda m, made: m.restore_checkpoint(made["undo_update"]),
    "restore": lambda m, made: m.restore_checkpoint("start"),
    "delete a checkpoint": lambda m, made: m.delete_checkpoint(made["checkpoint"]),
    "take a checkpoint's name": lambda m, made: m.create_checkpoint("start"),
    "prune": lambda m, made: m.prune(0),
    "save a session": lambda m, made: m.save_session("talk"),
    "summarise a session": lambda m, made: m.summarize_session("talk", "Other words"),
    "delete a session": lambda m, made: m.delete_session("talk"),
    "extend an entity": lambda m, made: m.store_entity("ledger", observations=["Fast"]),
    "forget": lambda m, made: m.store_entity("Ledger", forget=["Slow"]),
    "delete an entity": lambda m, made: m.delete_entity("Ledger"),
    "add observations": lambda m, made: m.add_observations([{"entityName": "Ledger", "contents": ["Fast"]}]),
    "delete observations": lambda m, made: m.delete_observations([{"entityName": "Ledger", "observations": ["Slow"]}]),
    "delete relations": lambda m, made: m.delete_relations([LINK]),
    "delete a relation's target": lambda m, made: m.delete_entities(["Vault"]),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_each_change_is_refused_on_others_records_and_made_on_ones_own(change):
    for other in ("owner", "ben", "ana", "itself"):
        async with opened() as memory:
            ana = await holder(memory, "ana", contributes=True)
            writers = {"owner": memory, "itself": ana}
            made = await furnish(writers.get(other) or await holder(memory, other, contributes=True))
            head = await memory.store.catch_up("default")
            if other == "itself":
                await CHANGES[change](ana, made)
            else:
                with pytest.raises(AccessDenied, match="only what it wrote"):
                    await CHANGES[change](ana, made)
            assert (await memory.store.catch_up("default") > head) == (other == "itself")


async def test_it_reads_and_adds_beside_others():
    async with opened() as memory:
        made = await furnish(memory)
        ana = await holder(memory, "ana", contributes=True)
        repeat = await ana.store_memory("The user lives in Tartu", tags=["mine"], pinned=True)
        assert (repeat["created"], (await ana.get_memory(made["id"]))["memory"]["tags"]) == (True, ["x"])
        assert (await ana.add_messages("talk", SAID))["count"] == 1
        await ana.store_entity("Audit", relations=[{"type": "of", "target": "Ledger"}])
        assert (await ana.save_session("hers", SAID))["buffered"] == 1
        await memory.clear_memory("short_term")
        assert (await ana.save_session("hers", SAID))["buffered"] == 0
        assert (await ana.delete_session("hers"))["deleted"] == 1


async def test_a_preview_is_refused_as_the_change_would_be():
    async with opened() as memory:
        await memory.store_memory("The owner's")
        with pytest.raises(AccessDenied, match="the store's owner"):
            await (await holder(memory, "ana", contributes=True)).delete_memory(matching="owner", dry_run=True)


async def test_a_colleagues_edit_takes_a_memory_out_of_its_hands():
    async with opened() as memory:
        ana, ben = await holder(memory, "ana", contributes=True), await holder(memory, "ben")
        id = (await ana.store_memory("Rent is 900"))["id"]
        await ben.update_memory(id, "Rent is 950")
        await ben.delete_memory(id)
        with pytest.raises(AccessDenied, match="written by ben"):
            await ana.update_memory(id, revision=1)
        await ben.update_memory(id, revision=1)
        with pytest.raises(AccessDenied, match="written by ben"):
            await ana.delete_memory(id, erase=True)
        assert (await ana.delete_memory(id))["deleted"] == 1


@pytest.mark.parametrize("kind", ["short_term", "long_term"])
async def test_it_makes_room_only_among_its_own(kind):
    async with opened(short_term_limit=2, long_term_limit=2) as memory:
        ana, ben = await holder(memory, "ana", contributes=True), await holder(memory, "ben", contributes=True)
        await memory.store_memory("The owner's", kind, importance=0.1)
        for text in ("First", "Second"):
            await ana.store_memory(text, kind, importance=0.5)
        with pytest.raises(AccessDenied, match="fill the room"):
            await ben.store_memory("Third", kind)
        assert sorted(await contents(memory)) == ["Second", "The owner's"]


async def test_the_owners_retention_period_does_not_stop_it(clock):
    async with opened(episodic_retention_days=30) as memory:
        await memory.store_memory("Long ago", "episodic")
        for _ in range(31):
            clock(days=1)
            await (await holder(memory, "ana", contributes=True)).store_memory("A fact", "episodic")
        assert "Long ago" not in await contents(memory)


async def test_a_server_that_knows_no_contributors_takes_one_for_a_reader():
    async with opened() as memory:
        token, _ = await tokens.create(memory.store, "ana", ["default"], True, contributes=True)
        record = await memory.store.read("/tokens", lambda snapshot: snapshot.get(token["id"]))
        assert (token["access"], json.loads(record.encode())["details"]["write"]) == ("contribute", False)


@settings(max_examples=25)
@given(st.lists(st.sampled_from([*CHANGES, "furnish"]), max_size=12))
async def test_no_run_of_calls_changes_a_colleagues_memories(steps):
    async def bens():
        hits = (await memory.search_memory(limit=100))["results"]
        return [(await memory.get_memory(hit["id"]))["memory"] for hit in hits if hit["written_by"] == "ben"]

    async with opened(short_term_limit=2) as memory:
        ana = await holder(memory, "ana", contributes=True)
        own = (await ana.store_memory("Hers"))["id"]
        made = await furnish(await holder(memory, "ben"))
        before = await bens()
        for step in steps:
            with suppress(KeepwellError):
                await (furnish(ana) if step == "furnish" else CHANGES[step](ana, made))
        assert (await bens(), await writer_of(memory, own)) == (before, "ana")


async def test_it_compresses_and_resumes_only_its_own_items():
    async with opened(short_term_limit=10, auto_compress=True) as memory:
        ana = await holder(memory, "ana", contributes=True)
        await memory.store_memory("The owner's", "short_term")
        await memory.save_session("talk", SAID)
        for number in range(8):
            await ana.store_memory(f"Thought {number}", "short_term")
        await ana.compress_memory(0)
        assert await contents(memory, memory_type="short_term") == ["The owner's"]
        await memory.clear_memory("short_term")
        resumed = await ana.resume_session("talk")
        assert (resumed["restored"], len(resumed["messages"]), "left out" in resumed["notice"]) == (0, 1, True)
