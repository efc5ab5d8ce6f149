"""Deleting, which can be undone, and erasing, which leaves nothing."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import call, contents, in_process_client, refusal, stdio_client

import keepwell
from keepwell import InvalidInput, NotFound


def files_holding(store, needle):
    return [path.name for path in Path(store).parent.iterdir() if path.is_file() and needle in path.read_bytes()]


async def test_a_delete_by_filter_can_be_previewed_and_undone_leaving_later_writes(memory):
    for text, tags in (("Invoice sent", ["client-x"]), ("Call booked", ["client-x", "phone"]), ("Milk", [])):
        await memory.store_memory(text, tags=tags)
    preview = await memory.delete_memory(tags="client-x", dry_run=True)
    assert (preview["deleted"], len(await contents(memory))) == (2, 3)
    deleted = await memory.delete_memory(tags="client-x")
    assert (deleted["ids"], await contents(memory)) == (preview["ids"], ["Milk"])
    await memory.store_memory("Bread")
    assert (await memory.restore_checkpoint(deleted["undo"]))["added"] == 2
    assert await contents(memory) == ["Bread", "Milk", "Call booked", "Invoice sent"]


async def test_matching_is_literal_and_selectors_combine(memory):
    for text, author in (("[IMAGE] 100%", "ines"), ("I am 100 today", "ines"), ("[IMAGE] a dog", "tomas")):
        await memory.store_memory(text, author=author)
    assert (await memory.delete_memory(matching="0%", dry_run=True))["deleted"] == 1
    assert (await memory.delete_memory(matching="[IMAGE]", author="ines"))["deleted"] == 1
    assert await contents(memory) == ["[IMAGE] a dog", "I am 100 today"]


async def test_a_delete_that_could_go_too_wide_is_refused(memory):
    await memory.store_memory("Keep me", author="ines")
    async with in_process_client(memory) as client:
        assert "Say what to delete" in await refusal(client, "delete_memory", tags=[], matching="", id=None)
        assert "tag is unknown" in await refusal(client, "delete_memory", author="ines", tag="old")
        assert "erase needs an id" in await refusal(client, "delete_memory", author="ines", erase=True)
        assert await contents(memory) == ["Keep me"]
        assert (await call(client, "delete_memory", author="ines", wait_for_previous=True))["deleted"] == 1
    with pytest.raises(InvalidInput):
        await memory.delete_memory(matching=" ")


async def test_a_second_server_sees_a_delete_at_once(memory, store):
    id = (await memory.store_memory("The old gate is painted teal"))["id"]
    async with stdio_client(store=store) as other:
        assert (await call(other, "search_memory", query="teal gate"))["results"]
        await memory.delete_memory(id)
        assert (await call(other, "search_memory", query="teal gate"))["results"] == []
        assert (await call(other, "search_memory"))["results"] == []
        assert "teal" not in (await call(other, "get_context"))["context"]


async def test_an_erase_leaves_no_text_or_vector_in_any_file_with_a_second_server_attached(memory, store):
    for number in range(30):
        await memory.store_memory(f"Filler number {number}")
    id = (await memory.store_memory("The password is xylovantrix", "short_term", tags=["quorblat"]))["id"]
    await memory.save_session("s")
    await memory.create_checkpoint("with it")
    await memory.update_memory(id, "The password is zemphuric")
    with closing(sqlite3.connect(store)) as db:
        vectors = [blob[:64] for (blob,) in db.execute("SELECT vector FROM vectors ORDER BY arrival")][30:]
    needles = [b"xylovantrix", b"zemphur", b"quorblat", *vectors]
    assert vectors
    assert all(files_holding(store, needle) for needle in needles)
    async with stdio_client(store=store) as other:
        assert (await call(other, "search_memory", query="zemphuric"))["results"]
        erased = await memory.delete_memory(id, erase=True)
        assert (erased["deleted"], erased["undo"], erased.get("notice")) == (1, None, None)
        assert [files_holding(store, needle) for needle in needles] == [[]] * len(needles)
        assert (await call(other, "search_memory", query="zemphuric"))["results"] == []
    assert "cannot come back" in (await memory.restore_checkpoint("with it"))["notice"]
    assert (await memory.resume_session("s"))["restored"] == 0
    with pytest.raises(NotFound, match="erased"):
        await memory.update_memory(id, revision=1)


async def test_an_erase_that_must_wait_says_so_and_finishes_by_itself(memory, store):
    id = (await memory.store_memory("The password is xylovantrix"))["id"]
    with closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM memories").fetchall()
        assert "when that read ends" in (await memory.delete_memory(id, erase=True))["notice"]
    async with asyncio.timeout(60):
        while files_holding(store, b"xylovantrix"):
            await asyncio.sleep(0.1)


async def test_an_erase_names_what_was_made_from_the_memory(memory):
    said = "I live in Ghent"
    await memory.add_messages("s", [{"role": "user", "content": said}])
    (message,) = (await memory.resume_session("s"))["messages"]
    summary = await memory.summarize_session("s")
    (fact,) = (await memory.extract_memories(said))["memories"]
    erased = await memory.delete_memory(message["id"], erase=True)
    assert set(erased["derived"]) == {summary["id"], fact["id"]}
    assert fact["id"] in erased["notice"]


async def test_an_erase_reaches_the_versions_that_the_memory_superseded(memory, store):
    old = await memory.store_memory("The password is xylovantrix")
    new = await memory.store_memory("The password has changed", supersedes=old["id"])
    assert (await memory.delete_memory(new["id"], erase=True))["also_erased"] == [old["id"]]
    assert files_holding(store, b"xylovantrix") == []


async def test_clearing_one_type_or_all_can_be_undone(memory):
    for kind in ("short_term", "long_term", "episodic"):
        await memory.store_memory(kind, kind)
    await memory.store_entity("Ines")
    assert (await memory.clear_memory("short_term"))["deleted"] == 1
    cleared = await memory.clear_memory("all")
    assert (await memory.memory_stats())["total"] == 0
    await memory.restore_checkpoint(cleared["undo"])
    assert (await memory.memory_stats())["by_type"] == {"long_term": 1, "short_term": 0, "episodic": 1, "entity": 1}


async def test_prune_frees_only_what_no_checkpoint_or_undo_needs(store, clock):
    async with keepwell.open(store, embedder="none") as memory:
        id = (await memory.store_memory("held by a checkpoint"))["id"]
        await memory.create_checkpoint("early")
        await memory.update_memory(id, "xylovantrix, held by nothing")
        undo = (await memory.update_memory(id, "current"))["undo"]
        assert (await memory.prune())["freed"] == 0
        clock(days=31)
        with pytest.raises(NotFound, match="expired"):
            await memory.restore_checkpoint(undo)
        assert (await memory.prune(dry_run=True))["freed"] == 1
        assert files_holding(store, b"xylovantrix")
        assert (await memory.prune())["freed"] == 1
        assert files_holding(store, b"xylovantrix") == []
        await memory.restore_checkpoint("early")
        assert await contents(memory) == ["held by a checkpoint"]


async def test_an_erase_names_every_other_place_that_may_repeat_it(memory):
    async def named(id):
        return (await memory.delete_memory(id, erase=True))["derived"]

    name, home = (await memory.extract_memories("My name is John and I live in Zqxwv"))["memories"]
    assert await named(home["id"]) == [name["id"]]
    note = await memory.store_memory("A secret note", "short_term")
    summary = await memory.compress_memory(0)
    await memory.restore_checkpoint(summary["undo"])
    assert await named(note["id"]) == [summary["id"]]
    friend = await memory.store_entity("Ines", relations={"type": "knows", "target": "Zqxwv"})
    assert await named((await memory.store_entity("Zqxwv"))["id"]) == [friend["id"]]
    old = await memory.store_memory("The pin is 4417")
    new = await memory.store_memory("The pin has changed", supersedes=old["id"])
    assert (await memory.erase_memories(matching="4417", dry_run=True))["ids"] == [old["id"]]
    await memory.update_memory(new["id"], revision=1)
    assert await named(old["id"]) == [new["id"]]


async def test_a_misspelt_preview_does_nothing(memory):
    await memory.create_checkpoint("empty")
    id = (await memory.store_memory("Keep me"))["id"]
    async with in_process_client(memory) as client:
        assert "dryRun is unknown" in await refusal(client, "restore_checkpoint", checkpoint="empty", dryRun=True)
        assert "dryRun is unknown" in await refusal(client, "delete_memory", id=id, dryRun=True)
    assert await contents(memory) == ["Keep me"]
