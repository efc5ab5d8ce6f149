"""What a new conversation is told."""

from datetime import timedelta

import pytest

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


@pytest.mark.parametrize(
    ("plan", "still_ahead_on"),
    [
        ("The user is flying to Oslo next week.", "2025-03-05"),
        ("The user is staying in Oslo until May.", "2025-04-10"),
        ("The user has a table booked in Oslo on 14 July.", "2025-07-01"),
    ],
)
async def test_a_plan_is_read_against_when_it_was_said(memory, plan, still_ahead_on):
    await memory.store_memory(plan, occurred_at="2025-03-03")
    assert "Oslo" in await briefing(memory, as_of=still_ahead_on)
    assert "passed" not in (await memory.search_memory("Oslo", as_of=still_ahead_on))["results"][0]
    assert "Oslo" not in await briefing(memory, as_of="2025-09-01")
    assert (await memory.search_memory("Oslo", as_of="2025-09-01"))["results"][0]["passed"] is True


async def test_what_is_pinned_survives_a_crowd_of_newer_and_weightier_memories(store):
    async with keepwell.open(store, embedder="none") as memory:
        await memory.store_memory("Carries an adrenaline pen.", pinned=True, importance=0.1, occurred_at="2020-01-01")
        for number in range(120):
            await memory.store_memory(f"The user prefers option{number} for task{number}.", importance=1)
        assert "adrenaline pen" in await briefing(memory)


@pytest.mark.parametrize("query", ["who am I", "what do you know about me", "Tell me about the user"])
async def test_a_question_about_the_user_in_general_gives_the_profile(memory, query):
    await memory.store_memory("The user lives in Tartu.", occurred_at=times.now() - timedelta(days=90))
    facts = {"The user is a beekeeper.", "The user lives in Ghent."}
    for fact in facts:
        await memory.store_memory(fact)
    assert {hit["content"] for hit in (await memory.search_memory(query))["results"]} == facts


async def test_a_vital_fact_stays_beside_a_later_one_about_the_same_thing(memory):
    allergy = "The user has a severe nut allergy and carries an injector."
    await memory.store_memory(allergy, importance=0.9, occurred_at="2024-02-01")
    await memory.store_memory("The user's injector is now kept in the glove box.", occurred_at="2024-09-01")
    assert allergy in await briefing(memory)


async def test_a_credential_is_told_only_when_asked_for_or_pinned(memory):
    await memory.store_memory("I live in Bristol")
    stored = await memory.store_memory("My router password is hunter2!x9", importance=0.9)
    assert stored["id"] not in (await memory.get_context())["ids"]
    assert [hit["content"] for hit in (await memory.search_memory("who am I"))["results"]] == ["I live in Bristol"]
    assert stored["id"] in (await memory.get_context("router password"))["ids"]
    await memory.update_memory(stored["id"], pinned=True)
    assert stored["id"] in (await memory.get_context())["ids"]
