"""Questions as people ask them, and what an empty answer offers."""

import pytest
from support import in_process_client

import keepwell


async def contents(memory, query=None, **options):
    return [hit["content"] for hit in (await memory.search_memory(query, **options))["results"]]


async def store_all(memory, *texts, **fields):
    for content in texts:
        await memory.store_memory(content, **fields)


async def test_the_word_user_matches_nothing_and_the_nearest_are_shown_as_not_matching(memory):
    await store_all(memory, "The user is a beekeeper.", "The user lives in Ghent.")
    async with in_process_client(memory) as client:
        miss = await client.call_tool("search_memory", {"query": "the user's shoe size"})
        match = await client.call_tool("search_memory", {"query": "Ghent"})
    assert miss.structured_content["results"] == []
    assert len(miss.structured_content["nearest"]) == 2
    text = miss.content[0].text
    assert text.index("not match") < text.index("beekeeper")
    assert "nearest" not in match.structured_content


@pytest.mark.parametrize(
    ("worse", "better", "query"),
    [
        (
            "Coffee stains are on the hall carpet.",
            "The user drinks coffee black, no sugar.",
            "How do I take my coffee?",
        ),
        ("Her blood test is due.", "Her blood type is O.", "blood type"),
    ],
)
async def test_a_capital_is_no_author_and_a_noun_is_no_stop_word(memory, worse, better, query):
    await store_all(memory, better, worse)
    assert (await contents(memory, query))[0] == better


@pytest.mark.parametrize(
    ("query", "months"),
    [
        ("what happened since April", [4, 6, 12]),
        ("what happened after April 2026", [6, 12]),
        ("what happened before June 2026", [2, 4]),
        ("what happened between March and July", [4, 6]),
        ("what happened from February to April", [2, 4]),
        ("what happened recently", [12]),
        ("what did we do last time", [12]),
        ("what happened on April the 10th", [4]),
        ("what happened on the tenth of June", [6]),
        ("what happened last Sunday", [12]),
    ],
)
async def test_a_period_with_no_topic_lists_what_it_covers(memory, query, months):
    for day in ("02-10", "04-10", "06-10", "12-20"):
        await memory.store_memory("Boiler serviced.", occurred_at=f"2026-{day}")
    found = (await memory.search_memory(query, as_of="2026-12-24T12:00:00Z"))["results"]
    assert sorted(int(hit["occurred_at"][5:7]) for hit in found) == months


async def test_a_filter_with_no_topic_lists_what_it_covers_and_a_wrong_one_is_named(memory):
    await memory.store_memory("Bought a kettle.", occurred_at="2026-05-03", tags=["home"], category="errands")
    await memory.store_memory("Painted the shed.", occurred_at="2026-05-20", tags=["home"])
    assert len(await contents(memory, "list all notes", tags=["home"])) == 2
    assert len(await contents(memory, "what did we discuss", since="2026-05-01")) == 2
    for name, wrong, in_use in [("tags", ["house"], "home"), ("category", "chores", "errands")]:
        result = await memory.search_memory("kettle", **{name: wrong})
        assert (result["results"], result["filtered_by"]) == ([], [name])
        assert in_use in result["notice"]


async def test_a_question_after_a_pasted_log_is_answered(memory):
    await store_all(memory, "The user has a cat called Miso.", "The user is a beekeeper.", "The user lives in Ghent.")
    log = "\n".join(f"INFO worker{i} finished job{i} in {i + 7}ms" for i in range(30))
    assert "Miso" in (await contents(memory, f"{log}\nWhat is my cat called?"))[0]


async def test_a_tag_is_the_same_however_its_accent_is_composed(memory):
    await memory.store_memory("Opens at eight.", tags=["caf\u00e9"])
    assert await contents(memory, tags=["cafe\u0301"]) == ["Opens at eight."]


@pytest.mark.parametrize("model", ["local", "none"])
async def test_pages_neither_repeat_nor_skip_while_others_write(store, model):
    async with keepwell.open(store, embedder=model) as memory:
        messages = [{"role": "user", "content": f"Backup {i} ran" + " again" * (i % 7)} for i in range(400)]
        await memory.add_messages("night", messages)
        await memory.engine.fill("default")
        seen, cursor = [], None
        for page_number in range(20):
            page = await memory.search_memory("backup", 20, cursor=cursor)
            seen += [hit["content"] for hit in page["results"]]
            cursor = page.get("next_cursor")
            await memory.store_memory(f"Backup drive {page_number} was swapped.")
    assert sorted(seen) == sorted(message["content"] for message in messages)


async def test_around_gives_the_messages_on_either_side(memory):
    words = ["apples", "bricks", "cellos", "dunes", "eagles", "ferries"]
    await memory.add_messages("talk", [{"role": "user", "content": f"About {word}."} for word in words])
    await memory.add_messages("other", [{"role": "user", "content": "About glaciers."}])
    [hit] = (await memory.search_memory("eagles", 1))["results"]
    async with in_process_client(memory) as client:
        text = (await client.call_tool("get_memory", {"id": hit["id"], "around": 2})).content[0].text
    assert [word for word in [*words, "glaciers"] if word in text] == words[2:]
