"""What a new conversation is told."""

from datetime import timedelta

import pytest
from support import store_all

import keepwell
from keepwell import times


async def briefing(memory, **options):
    return (await memory.get_context(**options))["context"]


async def test_it_gives_the_user_what_is_pinned_and_what_is_coming_each_dated(memory):
    await memory.store_memory("Never book flights before nine.", pinned=True, occurred_at="2024-01-02")
    await memory.store_memory("The user is a beekeeper.", occurred_at="2024-01-03")
    await memory.store_memory("The user prefers metric units.", occurred_at="2024-01-04")
    await memory.store_memory("The user sees the dentist next Tuesday.")
    lines = (await briefing(memory)).splitlines()
    today = times.show(times.now())[:10]
    for words, day in [
        ("flights", "2024-01-02"),
        ("beekeeper", "2024-01-03"),
        ("metric", "2024-01-04"),
        ("dentist", today),
    ]:
        [line] = [line for line in lines if words in line]
        assert day in line


async def test_who_the_user_is_comes_before_other_people_and_it_says_what_does_not_fit(memory):
    job = await memory.store_memory("Marta is a data analyst.", category="core_bio", occurred_at="2024-01-02")
    await store_all(memory, ["Marta's friend Jess is vegan.", "Marta's sister Elena lives in Berlin."])
    assert (await memory.get_context(max_tokens=80))["ids"][0] == job["id"]
    assert (await memory.get_context())["sections"]["Important facts about the user"] == [job["id"]]
    await memory.store_memory("Marta was born in Porto and grew up in Lisbon.", category="core_bio")
    assert "1 more facts about the user" in (await memory.get_context(max_tokens=60))["notice"]


async def test_a_fact_about_the_user_survives_a_crowd_of_facts_about_others(store):
    async with keepwell.open(store, embedder="none") as memory:
        await memory.store_memory("The user lives in Ghent")
        await store_all(memory, (f"Person{number} works at Firm{number}" for number in range(100)))
        assert "Ghent" in await briefing(memory)


async def test_a_pinned_fact_stays_when_a_like_one_is_added(memory):
    pinned = await memory.store_memory("The user takes 50 mg of sertraline.", pinned=True)
    later = await memory.store_memory("The user takes 10 mg of cetirizine.")
    assert set((await memory.get_context())["ids"]) == {pinned["id"], later["id"]}


async def test_a_line_is_dated_by_the_users_clock(memory, zone):
    zone("America/Los_Angeles")
    await memory.store_memory("The boiler was serviced.", occurred_at="2024-12-29T18:20:00-08:00")
    assert "- 2024-12-29 The boiler" in await briefing(memory)


async def test_what_is_pinned_survives_a_crowd_of_newer_and_weightier_memories(store):
    async with keepwell.open(store, embedder="none") as memory:
        await memory.store_memory("Carries an adrenaline pen.", pinned=True, importance=0.1, occurred_at="2020-01-01")
        for number in range(120):
            await memory.store_memory(f"The user prefers option{number} for task{number}.", importance=1)
        assert "adrenaline pen" in await briefing(memory)


@pytest.mark.parametrize("query", ["what does my manager expect of me", "What is the manager's opinion of the user?"])
async def test_a_question_with_a_subject_of_its_own_is_not_answered_with_the_profile(memory, query):
    await memory.store_memory("The user is a beekeeper.", pinned=True)
    await memory.store_memory("The manager wants a report every week.")
    assert (await memory.search_memory(query))["results"][0]["content"] == "The manager wants a report every week."


@pytest.mark.parametrize(
    "query",
    ["who am I", "what do you know about me", "Tell me about the user", "what have you learned about me"],
)
async def test_a_question_about_the_user_in_general_gives_the_profile(memory, query):
    old = await memory.store_memory("The user lives in Tartu.", occurred_at=times.now() - timedelta(days=90))
    facts = {"The user is a beekeeper.", "The user lives in Ghent."}
    for fact in facts:
        await memory.store_memory(fact, supersedes=old["id"] if "Ghent" in fact else None)
    assert {hit["content"] for hit in (await memory.search_memory(query))["results"]} == facts


async def test_a_vital_fact_stays_beside_a_later_one_about_the_same_thing(memory):
    allergy = "The user has a severe nut allergy and carries an injector."
    await memory.store_memory(allergy, importance=0.9, occurred_at="2024-02-01")
    await memory.store_memory("The user's injector is now kept in the glove box.", occurred_at="2024-09-01")
    assert allergy in await briefing(memory)
