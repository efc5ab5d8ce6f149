"""Conversation history, summaries and slash commands."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import contents

from keepwell import InvalidInput, NotFound
from keepwell.operations import session_records, slash

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "I want to plan a cycling trip along the Danube in June.", "author": "Ines"},
    {"role": "assistant", "content": "The Danube route from Passau to Vienna takes six days of cycling."},
    {"role": "user", "content": "ok"},
    {"role": "assistant", "content": "Shall I look for hotels?"},
    {"role": "user", "content": "ok"},
]


def said(messages):
    return [(message["role"], message["content"]) for message in messages]


async def test_history_is_kept_in_order_searchable_and_trimmed_around_system_messages(memory):
    assert (await memory.add_messages("trip", CHAT))["count"] == 6
    assert said((await memory.resume_session("trip"))["messages"]) == said(CHAT)
    assert said((await memory.resume_session("trip", 3))["messages"]) == said([CHAT[0], *CHAT[-2:]])
    assert said((await memory.resume_session("trip", 1))["messages"]) == said(CHAT[:1])
    assert await contents(memory, "bike holiday", 1, session="trip", author="Ines") == [CHAT[1]["content"]]
    assert await contents(memory, None, 2, session="trip", order="oldest") == [m["content"] for m in CHAT[:2]]


async def test_one_bad_message_adds_none(memory):
    with pytest.raises(InvalidInput, match=r"messages\[1\]\.content"):
        await memory.add_messages("trip", [CHAT[0], {"role": "user"}])
    assert await contents(memory) == []


async def test_saving_a_growing_or_trimmed_history_adds_only_what_is_new(memory):
    counts = [(await memory.save_session("trip", part))["count"] for part in (CHAT[:3], CHAT[:3], CHAT[:4])]
    counts.append((await memory.save_session("trip", [CHAT[0], *CHAT[3:]]))["count"])
    assert counts == [3, 0, 1, 2]
    assert said((await memory.resume_session("trip"))["messages"]) == said(CHAT)


async def test_resuming_brings_back_the_saved_buffer_and_loses_nothing_newer(memory):
    saved = await memory.store_memory("Draft is half done", "short_term")
    await memory.save_session("work")
    await memory.clear_memory("short_term")
    await memory.store_memory("A newer note", "short_term")
    assert [(await memory.resume_session("work"))["restored"] for _ in range(2)] == [1, 0]
    assert await contents(memory, memory_type="short_term") == ["A newer note", "Draft is half done"]
    assert not (await memory.get_memory(saved["id"]))["deleted"]


async def test_summaries_are_created_read_replaced_listed_and_deleted(memory):
    await memory.add_messages("trip", CHAT)
    made = await memory.summarize_session("trip")
    assert "Danube" in made["summary"]
    assert len(made["summary"]) < sum(len(message["content"]) for message in CHAT) / 2
    assert {"danube", "cycling"} <= set(made["topics"])
    await memory.summarize_session("trip", "A Danube tour.", ["travel"])
    await memory.summarize_session("other", "Talked about tax.")
    other, trip = (await memory.list_sessions())["sessions"]
    assert (other["session"], trip["summary"], trip["topics"]) == ("other", "A Danube tour.", ["travel"])
    assert await contents(memory, tags="travel") == [(await memory.resume_session("trip"))["summary"]]
    assert (await memory.delete_session("trip", summary_only=True))["deleted"] == 1
    resumed = await memory.resume_session("trip")
    assert ("summary" in resumed, len(resumed["messages"])) == (False, 6)


async def test_deleting_a_session_keeps_its_facts_and_can_be_undone(memory):
    await memory.save_session("trip", CHAT)
    await memory.store_memory("Likes cycling", session="trip")
    deleted = await memory.delete_session("trip")
    assert (deleted["deleted"], await contents(memory)) == (6, ["Likes cycling"])
    for attempt in (memory.resume_session("trip"), memory.delete_session("trip"), memory.summarize_session("trip")):
        with pytest.raises(NotFound):
            await attempt
    await memory.restore_checkpoint(deleted["undo"])
    assert len((await memory.resume_session("trip"))["messages"]) == 6


async def test_every_slash_command(memory):
    async def run(command):
        return (await memory.memory_command(f"/memory {command}"))["text"]

    id = (await memory.memory_command('/memory add User likes  coffee, doesn\'t "mind" tea'))["result"]["id"]
    assert await contents(memory) == ['User likes  coffee, doesn\'t "mind" tea']
    for command in ("show", "list", "search hot drinks"):
        assert id in await run(command)
    assert "1 memory" in await run("refresh")
    await run("checkpoint before images")
    assert "before images" in await run("checkpoints")
    await run("add [IMAGE] a cat")
    await run("add I am a MAGE")
    assert "Deleted 1 memory" in await run("delete --query [IMAGE]")
    assert id in await run(f"delete {id}")
    for number in range(12):
        await memory.store_memory(f"Short note number {number}", "short_term")
    assert "Compressed 2" in await run("compress")
    await run("save my_session")
    assert "my_session" in await run("sessions")
    assert "Deleted 10" in await run("clear short")
    assert "10 short-term items back" in await run("resume my_session")
    await run("clear all")
    assert "1 added" in await run("restore before images")
    assert await run("help") == await run("") == slash.HELP


@pytest.mark.parametrize("command", ["frobnicate", "add", "delete", "delete --query", "delete --query ''", "list x"])
def test_an_incomplete_command_says_how_to_write_it(command):
    with pytest.raises(InvalidInput, match="/memory"):
        slash.parse(f"/memory {command}")


@given(st.sampled_from([line.split()[1] for line in slash.HELP.splitlines()]) | st.text(), st.text())
def test_any_line_is_a_command_or_a_clear_error(verb, rest):
    try:
        calls = slash.parse(f"/memory {verb} {rest}")
    except InvalidInput as error:
        assert "/memory" in str(error)
    else:
        assert verb != "add" or calls == [("store_memory", {"content": rest.strip()})]


async def test_saving_again_adds_nothing_twice_after_other_changes_to_the_session(memory):
    turns = [{"role": "user", "content": f"turn {number}"} for number in range(6)]
    await memory.save_session("s", turns[:5])
    await memory.erase_memories(matching="turn 2")
    await memory.add_messages("s", {"role": "user", "content": "an aside"})
    assert (await memory.save_session("s", turns))["count"] == 1
    assert (await memory.save_session("s", [turns[0], {"role": "user", "content": "new"}, turns[1]]))["count"] == 3


async def test_a_deleted_item_leaves_the_saved_buffer_and_a_pruned_one_can_still_be_erased_from_it(memory):
    deleted, cleared = [(await memory.store_memory(text, "short_term"))["id"] for text in ("one", "two")]
    await memory.save_session("s")
    await memory.delete_memory(deleted)
    await memory.clear_memory("short_term")
    await memory.prune(0)
    await memory.delete_memory(cleared, erase=True)
    assert (await memory.resume_session("s"))["restored"] == 0


async def test_short_repeated_messages_are_not_taken_for_ones_that_were_deleted(memory):
    await memory.save_session("s", [{"role": "user", "content": "ok"}] * 50)
    assert (await memory.save_session("s", [{"role": "user", "content": t} for t in ("ok", "go") * 25]))["count"] == 49


@given(st.lists(st.sampled_from("ab")), st.lists(st.sampled_from("ab")))
def test_a_history_that_starts_with_the_stored_end_overlaps_by_as_much_as_it_can(old, new):
    overlaps = [size for size in range(min(len(old), len(new)) + 1) if old[len(old) - size :] == new[:size]]
    assert session_records.stored_already(old, new) == max(overlaps)


@given(st.sets(st.integers(3, 18), max_size=3), st.integers(0, 5))
def test_a_resent_history_is_known_whichever_messages_were_deleted(deleted, added):
    kept = [number for number in range(20) if number not in deleted]
    assert session_records.stored_already([*kept, "an aside"], list(range(20 + added))) == 20
