"""Deleting and erasing by text: every field and copy is reached, or named."""

from pathlib import Path

import pytest
from support import contents

import keepwell
from keepwell import InvalidInput


@pytest.fixture
async def memory(store, tmp_path):
    async with keepwell.open(store, embedder="none", file_roots=[tmp_path]) as opened:
        yield opened


def is_on_disk(store):
    return any(b"zebra77" in path.read_bytes().lower() for path in Path(store).parent.glob("memory.db*"))


async def saved_and_cleared(memory):
    id = (await memory.store_memory("Gate word is zebra77.", "short_term"))["id"]
    await memory.save_session("s")
    await memory.clear_memory("short_term")
    return id


@pytest.mark.parametrize(
    "field",
    [
        {"source": "My locker code is Zebra77"},
        {"topic": "zebra77"},
        {"cues": ["locker", "zebra77"]},
        {"tags": ["zebra77"]},
        {"category": "zebra77"},
        {"author": "zebra77"},
        {"session": "zebra77"},
        {"metadata": {"codes": [{"locker": "zebra77"}]}},
        {"metadata": {"zebra77": True}},
    ],
    ids=str,
)
async def test_a_text_in_another_field_is_named_and_then_erased_everywhere(memory, store, field):
    id = (await memory.store_memory("The user has a locker.", **field))["id"]
    await memory.store_memory("Unrelated")
    named = await memory.erase_memories(matching="zebra77")
    assert (named["deleted"], named["still_held"]) == (0, [id])
    assert f"{id} ({next(iter(field))})" in named["notice"]
    erased = await memory.erase_memories(matching="zebra77", everywhere=True)
    assert (erased["ids"], "still_held" in erased, is_on_disk(store)) == ([id], False, False)
    assert await contents(memory) == ["Unrelated"]


async def test_everywhere_reaches_deleted_memories_and_earlier_revisions_within_the_filters(memory, store):
    deleted, revised, other = [(await memory.store_memory(f"zebra77 {n}", author=n))["id"] for n in ("a", "A", "b")]
    await memory.delete_memory(deleted)
    await memory.update_memory(revised, "Nothing here")
    await memory.delete_memory(other)
    erased = await memory.erase_memories(matching="zebra77", author="a", everywhere=True)
    assert (set(erased["ids"]), erased["still_held"]) == ({deleted, revised}, [other])


@pytest.mark.parametrize("is_pruned", [False, True])
async def test_an_erase_reaches_what_only_a_saved_session_holds(memory, store, is_pruned):
    id = await saved_and_cleared(memory)
    if is_pruned:
        await memory.prune(0)
    preview = await memory.erase_memories(matching="zebra77", dry_run=True)
    assert preview["preview"] == [{"id": id, "content": "Gate word is zebra77."}]
    assert (await memory.erase_memories(matching="zebra77"))["ids"] == [id]
    assert ((await memory.resume_session("s"))["restored"], is_on_disk(store)) == (0, False)


async def test_an_item_that_was_corrected_stays_and_loses_its_outdated_copy(memory):
    id = (await memory.store_memory("Gate word is zebra77.", "short_term"))["id"]
    await memory.save_session("s")
    await memory.update_memory(id, "The gate has a word.")
    assert (await memory.erase_memories(matching="zebra77"))["still_held"] == [id]
    assert await contents(memory) == ["The gate has a word."]
    await memory.clear_memory("short_term")
    assert (await memory.resume_session("s"))["restored"] == 0


@pytest.mark.parametrize("by", ["id", "matching"])
async def test_a_delete_reaches_a_saved_copy_of_a_cleared_item_and_can_be_undone(memory, by):
    id = await saved_and_cleared(memory)
    deleted = await memory.delete_memory(**{by: {"id": id, "matching": "zebra77"}[by]})
    assert (deleted["ids"], (await memory.resume_session("s"))["restored"]) == ([id], 0)
    await memory.restore_checkpoint(deleted["undo"])
    assert (await memory.resume_session("s"))["restored"] == 1


async def test_clearing_a_promoted_item_takes_its_saved_copy(memory):
    id = (await memory.store_memory("Gate word is zebra77.", "short_term"))["id"]
    await memory.save_session("s")
    await memory.update_memory(id, memory_type="long_term")
    await memory.clear_memory("long_term")
    assert (await memory.resume_session("s"))["restored"] == 0


async def test_checkpoints_and_session_names_are_named_and_the_advice_clears_them(memory, store, tmp_path):
    (tmp_path / "notes.txt").write_text("code zebra77", "utf-8")
    with_file = await memory.create_checkpoint("draft", files=["notes.txt"])
    by_name = await memory.create_checkpoint("before zebra77")
    await memory.save_session("zebra77")
    notice = (await memory.erase_memories(matching="zebra77"))["notice"]
    assert all(name in notice for name in (with_file["id"], by_name["id"], "saved session's name"))
    assert "zebra77" not in notice
    for checkpoint in (with_file, by_name):
        await memory.delete_checkpoint(checkpoint["id"])
    await memory.delete_session("zebra77")
    await memory.prune(0)
    assert ("notice" in await memory.erase_memories(matching="zebra77"), is_on_disk(store)) == (False, False)


@pytest.mark.parametrize("empty", [{"matching": ""}, {"author": ""}, {"tags": []}, {"tags": [""]}], ids=str)
async def test_an_empty_selector_never_widens_an_erase(memory, empty):
    await memory.store_memory("Keep me")
    with pytest.raises(InvalidInput):
        await memory.erase_memories(memory_type="long_term", **empty)
    assert await contents(memory) == ["Keep me"]


async def test_a_match_inside_words_stays_literal_and_warns(memory):
    texts = ("Tom owes me a book.", "Tomorrow is bin day.", "Check the bottom drawer.", "東京に住む")
    whole, *inside, _ = [(await memory.store_memory(text))["id"] for text in texts]
    preview = await memory.delete_memory(matching="Tom", dry_run=True)
    assert preview["ids"] == [whole, *inside]
    assert preview["notice"] == f"The text matched only inside longer words in {', '.join(inside)}."
    for text in ("bin day", "book.", "京"):
        assert "notice" not in await memory.delete_memory(matching=text, dry_run=True)
