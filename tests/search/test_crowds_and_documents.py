"""What must be found in spite of near-copies, dates, a long text or a short name."""

import json

import pytest
from support import contents, in_process_client, store_all

PRAWNS = "Prawns and lobster give me anaphylaxis"
CLAUSES = [
    f"{number}. The tenant shall keep the {part} clean and in good repair, and report any damage to it within a week."
    for number, part in enumerate(["roof", "stairs", "windows", "gutters", "floors", "fence", "drains", "locks"] * 2, 1)
]
CLAUSES[7] = "8. No furnace, forge or pottery oven may be installed or fired anywhere on the premises."
LEASE = "\n".join(["Lease of 4 Mill Lane", *CLAUSES])


@pytest.mark.parametrize("copies", [30, pytest.param(400, marks=pytest.mark.sweep)])
async def test_a_crowd_of_near_copies_hides_nothing_and_can_still_be_listed(memory, tmp_path, copies):
    await memory.store_memory(PRAWNS)
    notes = [f"Joanna is allergic to most reptiles and animals with fur (note {n})" for n in range(copies)]
    (tmp_path / "notes.jsonl").write_text("".join(json.dumps({"content": note}) + "\n" for note in notes))
    await memory.import_from(tmp_path / "notes.jsonl")
    await memory.reindex()
    assert PRAWNS in await contents(memory, "seafood allergy", limit=5)
    assert len(set(await contents(memory, "What is Joanna allergic to?", limit=30)) & set(notes)) >= 29
    assert (await contents(memory, "Joanna's note 17", limit=5))[0] == notes[17]


async def test_a_fact_holds_beyond_its_date(memory):
    await memory.store_memory("Marta's manager is Priya Shah.", occurred_at="2026-01-12")
    await memory.store_memory("Marta's GP is Dr. Anil Patel.", occurred_at="2026-02-09")
    assert "Priya" in (await contents(memory, "who was Marta's manager in February 2026"))[0]


async def test_a_question_with_no_subject_lists_the_period(memory):
    await memory.store_memory("Repotted the ferns", "episodic", occurred_at="2024-05-02")
    await memory.store_memory("Mended the gate", "episodic", occurred_at="2024-06-02")
    assert await contents(memory, "what did I do", since="2024-05-01", until="2024-05-31") == ["Repotted the ferns"]


async def test_what_is_so_now_is_above_what_was(memory):
    told = ["Tavish is drinking rooibos", "Tavish stopped drinking rooibos", "Tavish started drinking barley coffee"]
    await store_all(memory, told)
    found = await contents(memory, "What does Tavish drink now?")
    assert found.index(told[2]) < found.index(told[0])


async def test_a_long_document_gives_its_matching_part_marked_as_one(memory):
    stored = await memory.store_memory(LEASE)
    async with in_process_client(memory) as client:
        reply = await client.call_tool("search_memory", {"query": "may I fire a kiln at home"})
    (hit,) = reply.structured_content["results"]
    assert CLAUSES[7] in hit["content"]
    assert len(hit["content"]) < 500
    assert all(words in reply.content[0].text for words in ("part of a longer text", "get_memory"))
    assert (await memory.search_memory("kiln oven", whole=True))["results"][0]["content"] == LEASE

    about_kiln = (await memory.get_context("setting up a kiln for firing pottery"))["context"]
    assert CLAUSES[7] in about_kiln
    assert "part of a longer text" in about_kiln
    assert f"Lease of 4 Mill Lane (start of a longer text) [{stored['id']}]" in (await memory.get_context())["context"]


async def test_part_of_a_name_gives_the_candidates_unless_one_has_just_that_name(memory):
    async def names(name):
        return [entity["name"] for entity in (await memory.get_entities(name))["entities"]]

    for name in ("Dan Okafor", "Dan Müller", "Danuta"):
        await memory.store_entity(name)
    assert (await names("Dan"), await names("muller")) == (["Dan Okafor", "Dan Müller"], ["Dan Müller"])
    await memory.store_entity("Dan")
    assert await names("Dan") == ["Dan"]


async def test_of_many_versions_that_nobody_has_judged_the_last_is_first(memory):
    for month in range(1, 10):
        await memory.store_memory(f"The user's desk is on floor {month * 7 % 10}.", occurred_at=f"2024-{month:02}-01")
    assert (await contents(memory, "Which floor is my desk on?"))[0] == "The user's desk is on floor 3."
