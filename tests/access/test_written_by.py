"""`written_by` names whoever wrote the words, whatever is done to them later."""

import re

import pytest
from access_support import holder, writer_of
from support import call, in_process_client

import keepwell


@pytest.fixture
async def memory(store):
    async with keepwell.open(store, embedder="none", toolsets="all", short_term_limit=2) as opened:
        yield opened


@pytest.fixture
async def ana(memory):
    return await holder(memory, "ana")


@pytest.fixture
async def ben(memory):
    return await holder(memory, "ben")


async def test_every_way_to_add_is_signed(memory, ana):
    await ana.store_memory("A fact")
    await ana.store_memory("A passing thought", "short_term")
    await ana.add_messages("s", [{"role": "user", "content": "A message"}])
    await ana.save_session("t", [{"role": "user", "content": "Another message"}])
    await ana.summarize_session("s", "A summary")
    await ana.compress_memory(0, "Thoughts, folded")
    await ana.store_entity("Ledger", "project")
    await ana.create_entities([{"name": "Vault", "entityType": "place", "observations": []}])
    await ana.extract_memories("I live in Ghent")
    await ana.memory_command("/memory add A command")
    hits = (await memory.search_memory(limit=50))["results"]
    assert [hit.get("written_by") for hit in hits] == ["ana"] * 9


async def test_no_argument_forges_it(memory, ana):
    forged = {"written_by": "ben", "token_id": "t0"}
    async with in_process_client(ana) as client:
        stored = await call(client, "store_memory", content="x", author="ben", metadata=forged, **forged)
        await call(client, "update_memory", id=stored["id"], metadata={"details": forged}, importance=0.1, **forged)
        await client.call_tool("update_memory", {"id": stored["id"], "clear": ["written_by"]})
        await call(client, "add_messages", session="s", messages=[{"role": "user", "content": "y", **forged}])
    assert [hit["written_by"] for hit in (await memory.search_memory())["results"]] == ["ana", "ana"]
    assert "token_id" not in (await memory.get_memory(stored["id"]))["memory"]


async def test_new_words_take_the_editors_name_and_other_edits_keep_the_writers(memory, ana, ben):
    id = (await ana.store_memory("I prefer tabs"))["id"]
    for editor in (ben, memory):
        await editor.update_memory(id, "I prefer tabs", tags=[f"by-{editor is ben}"])
        assert await writer_of(memory, id) == "ana"
    assert (await ben.update_memory(id, "I prefer spaces"))["memory"]["written_by"] == "ben"
    await memory.update_memory(id, "We indent with spaces")
    assert await writer_of(memory, id) is None
    await ana.update_memory(id, importance=1)
    assert await writer_of(memory, id) is None


async def test_a_repeat_keeps_the_writer_and_a_colleagues_same_words_are_their_own(memory, ana, ben):
    hers = (await ana.store_memory("I prefer tabs"))["id"]
    owners = (await memory.store_memory("Deploys are on Friday"))["id"]
    for repeater in (memory, ana, await holder(memory, "ana")):
        assert (await repeater.store_memory("I prefer tabs", tags=["style"]))["id"] == hers
    assert (await ben.store_memory("Deploys are on Friday", importance=1))["id"] == owners
    his = (await ben.store_memory("I prefer tabs"))["id"]
    assert [await writer_of(memory, id) for id in (hers, owners, his)] == ["ana", None, "ben"]


async def test_what_comes_back_has_its_writer(memory, ana, ben):
    id = (await ana.store_memory("Rent is 900"))["id"]
    await memory.create_checkpoint("start")
    await ben.restore_checkpoint((await ben.update_memory(id, "Rent is 950"))["undo"])
    assert await writer_of(memory, id) == "ana"
    await ben.update_memory(id, "Rent is 990")
    await ben.restore_checkpoint("start")
    assert await writer_of(memory, id) == "ana"
    newer = (await ben.store_memory("Rent is 1000", supersedes=id))["id"]
    await ben.update_memory(newer, revision=1)
    assert await writer_of(memory, newer) == "ana"
    await ben.update_memory(newer, "Rent is 1", revision=1)
    assert await writer_of(memory, newer) == "ben"


async def test_promotion_and_a_resumed_buffer_keep_the_writer(memory, ana, ben):
    important = (await ana.store_memory("Keep this", "short_term", importance=0.9))["id"]
    passing = (await ana.store_memory("Just now", "short_term"))["id"]
    await ben.save_session("s")
    for text in ("one", "two"):
        await ben.store_memory(text, "short_term")
    await ben.clear_memory("short_term")
    await memory.prune(0)
    assert (await ben.resume_session("s"))["restored"] == 1
    assert [await writer_of(memory, id) for id in (important, passing)] == ["ana", "ana"]


async def test_an_entity_is_signed_by_the_last_to_add_to_it(memory, ana, ben):
    await ben.store_entity("Vault")
    id = (await ana.store_entity("Ledger", observations=["Slow"], relations=[{"type": "in", "target": "Vault"}]))["id"]
    await ben.store_entity("Ledger", observations=["Slow"])
    await ben.delete_entity("Vault")
    assert await writer_of(memory, id) == "ana"
    await ben.store_entity("Ledger", observations=["Mended"])
    assert await writer_of(memory, id) == "ben"


async def test_a_model_is_shown_it_wherever_it_meets_a_colleagues_words(ana, ben):
    id = (await ana.store_memory("I prefer tabs"))["id"]
    await ana.add_messages("s", [{"role": "user", "content": "Hello"}])
    await ana.store_entity("Ledger")
    asked = {
        "search_memory": {"query": "tabs"},
        "get_context": {"query": "tabs"},
        "get_memory": {"id": id},
        "resume_session": {"session": "s"},
        "get_entities": {},
    }
    async with in_process_client(ben) as client:
        for tool, arguments in asked.items():
            result = await client.call_tool(tool, arguments)
            for half in (result.content[0].text, str(result.structured_content)):
                assert re.search(r"\bana\b", half), (tool, half)
    await ben.update_memory(id, "I prefer spaces")
    assert [entry["written_by"] for entry in (await ben.get_memory(id))["history"]] == ["ana", "ben"]


async def test_what_one_says_of_oneself_does_not_replace_what_a_colleague_said(memory, ana, ben):
    await ana.extract_memories("I live in Tartu")
    await ben.extract_memories("I live in Ghent")
    assert sorted(hit["written_by"] for hit in (await memory.search_memory())["results"]) == ["ana", "ben"]
