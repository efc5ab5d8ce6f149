"""Finding what needs tidying, settling it, and explaining a miss."""

import json

import pytest
from support import cli, in_process_client

import keepwell

TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
async def untidy(memory):
    """The ids that each kind of finding should name."""

    async def add(content, day):
        return (await memory.store_memory(content, occurred_at=day))["id"]

    await add("The user plays the cello.", "2024-01-01")
    return {
        "conflict": [
            await add("The user lives in Ghent.", "2024-02-01"),
            await add("The user lives in Tartu.", "2024-09-01"),
        ],
        "duplicate": [await add("The user keeps bees.", "2024-03-01"), await add("The user keeps bees!", "2024-04-01")],
        "passed": [await add("The user is flying to Oslo next week.", "2024-05-06")],
        "secret": [await add(f"The deploy token for the shop is {TOKEN}", "2024-06-01")],
    }


async def contents(memory):
    return sorted((hit["content"], hit["memory_type"]) for hit in (await memory.search_memory(limit=50))["results"])


async def test_each_kind_is_found_nothing_changes_and_no_secret_is_shown(memory, untidy):
    before = await contents(memory)
    async with in_process_client(memory) as client:
        reply = await client.call_tool("review_memory", {})
    findings = reply.structured_content["findings"]
    assert {finding["kind"]: finding["ids"] for finding in findings} == untidy
    assert len(findings) == 4
    assert all(finding["suggestion"] in reply.content[0].text for finding in findings)
    assert TOKEN not in reply.content[0].text + json.dumps(findings)
    assert await contents(memory) == before


async def test_settling_leaves_nothing_to_find_and_one_undo_takes_it_all_back(memory, untidy):
    before, findings = await contents(memory), (await memory.review_memory())["findings"]
    settled = await memory.settle_findings(findings)
    assert settled["settled"] == 4
    assert (await memory.review_memory())["findings"] == []
    left = str(await contents(memory))
    assert "Tartu" in left
    assert "Ghent" not in left
    assert TOKEN not in left
    await memory.restore_checkpoint(settled["undo"])
    assert await contents(memory) == before


async def test_a_finding_that_no_longer_applies_is_left_alone(memory, untidy):
    findings = [finding for finding in (await memory.review_memory())["findings"] if finding["kind"] == "conflict"]
    await memory.delete_memory(untidy["conflict"][1])
    assert (await memory.settle_findings(findings))["settled"] == 0
    assert "Ghent" in str(await contents(memory))


@pytest.mark.parametrize(("answers", "left"), [("", 4), ("y\nn\nq\n", 3), ("a\n", 0)])
async def test_the_command_asks_about_each(memory, store, untidy, answers, left):
    cli("review", "--apply", input=answers, store=store)
    assert len((await memory.review_memory())["findings"]) == left


async def test_pages_give_every_finding_once(store):
    async with keepwell.open(store, embedder="none") as memory:
        ids = [(await memory.store_memory(f"Key {n} is {TOKEN[:-3]}{n:03}", "episodic"))["id"] for n in range(70)]
        pages = [await memory.review_memory()]
        while "next_cursor" in pages[-1]:
            pages.append(await memory.review_memory(cursor=pages[-1]["next_cursor"]))
    assert len(pages) > 1
    found = [finding["ids"][0] for page in pages for finding in page["findings"] if finding["kind"] == "secret"]
    assert sorted(found) == sorted(ids)


async def test_why_not_names_the_filter_the_check_or_the_signal(memory, untidy):
    ghent, tartu = untidy["conflict"]

    async def why_not(id, query, **options):
        return (await memory.search_memory(query, why_not=id, **options))["why_not"]

    assert "tags" in await why_not(tartu, "where the user lives", tags=["work"])
    assert "close" in await why_not(tartu, "quantum chromodynamics")
    assert tartu in await why_not(ghent, "where the user lives", limit=1)
    await memory.delete_memory(ghent)
    assert "deleted" in await why_not(ghent, "where the user lives")
