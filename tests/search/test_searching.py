"""What a search finds, what it leaves out, and how it replies."""

import asyncio
import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import OFF_TOPIC, PERSONAL
from support import cli_json, contents, in_process_client, store_all

import keepwell
from keepwell import times


async def test_paraphrases_find_their_fact_and_other_topics_find_nothing(memory):
    await store_all(memory, PERSONAL)
    found = [fact in await contents(memory, question, 3) for fact, question in PERSONAL.items()]
    assert sum(found) >= 0.9 * len(found)
    silent = [not await contents(memory, question) for question in OFF_TOPIC]
    assert sum(silent) >= 0.9 * len(silent)
    async with in_process_client(memory) as client:
        reply = await client.call_tool("search_memory", {"query": "capital of Mongolia"})
    assert reply.structured_content["results"] == []
    assert reply.content[0].text.startswith("No memories found")
    assert len(await contents(memory, "capital of Mongolia", 5, min_score=0)) == 5


@pytest.mark.parametrize("embedder", ["local", "none"])
async def test_identifiers_accents_and_unspaced_scripts(store, embedder):
    ticket = r"Ticket OPS-417 is about D:\apps\sync\run.py and lib/net/io.c"
    queries = {
        ticket: ["OPS-417", "lib/net/io.c", r"D:\apps\sync", "what's OPS-417?"],
        "Le café ferme à midi à Łódź": ["cafe", "LODZ"],
        "仓库的钥匙放在前台抽屉里": ["前台抽屉", "钥匙"],
        "会議室の鍵は受付にあります": ["受付", "鍵"],
        "The wifi is called zqxvault": ["zqxvault", "what is zqxvault used for"],
    }
    async with keepwell.open(store, "team-north", embedder=embedder) as memory:
        await store_all(memory, [*queries, "Ticket OPS-471 is about lib/io/net.c", *list(PERSONAL)[:10]])
        for text, asked in queries.items():
            for query in asked:
                assert (await contents(memory, query))[:1] == [text], query


SYNTAX = [*'"*()-^:', "AND", "OR", "NOT", "NEAR", "31", "feb", "0000", "9999", "last", "years", "ago"]


@settings(max_examples=30)
@given(st.lists(st.text(max_size=30) | st.sampled_from(SYNTAX)))
def test_no_query_is_a_syntax_error(parts):
    async def search():
        async with keepwell.open("memory://", embedder="none") as memory:
            await memory.store_memory("The quokka sleeps")
            return await contents(memory, " ".join(["quokka", *parts]), min_score=0)

    assert asyncio.run(search()) == ["The quokka sleeps"]


async def test_a_higher_score_is_closer_and_min_score_cuts_between(memory):
    await store_all(memory, ["Ines drinks rooibos at breakfast", "The van needs new tyres"])
    tea, van = (await memory.search_memory("rooibos", min_score=0))["results"]
    assert "rooibos" in tea["content"]
    assert 1 >= tea["score"] > van["score"] >= 0
    assert await contents(memory, "rooibos", min_score=(tea["score"] + van["score"]) / 2) == [tea["content"]]


async def test_a_long_memory_is_searchable_to_its_end_and_the_reply_stays_small(memory):
    filler = "The committee met again and went through the minutes. " * 930
    long = await memory.store_memory(f"{filler}My parrot answers to Biscuit.")
    await store_all(memory, (f"Committee minutes {number}: {filler[:700]}" for number in range(40)))
    async with in_process_client(memory) as client:
        bird = await client.call_tool("search_memory", {"query": "what is my bird called"})
        many = await client.call_tool("search_memory", {"query": "committee minutes", "limit": 100})
    hit = bird.structured_content["results"][0]
    assert hit["id"] == long["id"]
    assert "Biscuit" in hit["content"]
    assert "get_memory" in bird.structured_content["notice"]
    assert len(json.dumps(many.structured_content)) + len(many.content[0].text) < 20_000
    assert many.structured_content["next_cursor"]


@pytest.mark.parametrize(
    "only",
    [
        {"tags": ["a", "b"]},
        {"category": "event"},
        {"author": "Ines"},
        {"session": "s"},
        {"memory_type": "episodic"},
    ],
)
async def test_filters_apply_before_the_limit(memory, only):
    await store_all(memory, (f"Watered the garden, bed {number}" for number in range(8)), tags=["a"])
    await memory.store_memory("Bought a hose", **only)
    assert await contents(memory, "watered the garden", 1, min_score=0, **only) == ["Bought a hose"]
    assert await contents(memory, None, 1, **only) == ["Bought a hose"]


async def test_a_bare_date_covers_its_whole_day(memory):
    await memory.store_memory("Planted the pear tree", occurred_at="2023-04-02T23:30:00Z")
    assert await contents(memory, since="2023-04-02", until="2023-04-02")
    assert await contents(memory, "pear", since="2023-04", until="2023-04")
    assert not await contents(memory, "pear", since=times.now().date())
    with pytest.raises(keepwell.InvalidInput, match="swap"):
        await memory.search_memory(since="2024", until="2023")


@pytest.mark.parametrize("query", [None, "crate"])
@pytest.mark.parametrize("order", ["relevance", "newest", "oldest"])
async def test_cursors_give_every_memory_once(store, query, order):
    texts = [f"crate {number}" for number in range(11)]
    async with keepwell.open(store, embedder="none") as memory:
        await store_all(memory, texts, occurred_at="2024-01-01")
        seen, page = [], {}
        while not seen or "next_cursor" in page:
            page = await memory.search_memory(query, 4, order=order, cursor=page.get("next_cursor"))
            seen += [hit["content"] for hit in page["results"]]
        with pytest.raises(keepwell.InvalidInput, match="cursor"):
            await memory.search_memory(query, cursor="nonsense")
    assert seen == (texts if order == "oldest" else texts[::-1])


async def test_dates_in_a_query_count_against_when_things_happened(memory):
    now = times.now()
    march = now.replace(year=now.year - (now.month <= 3), month=3, day=14)
    events = {
        "Repainted the hallway": march,
        "Adopted a tortoise": march.replace(year=march.year - 1),
        "Sold the piano": "2023-05-03T12:00:00Z",
        "Mended the fence": now - timedelta(weeks=2),
    }
    await store_all(memory, PERSONAL, occurred_at="2021-01-01")
    for text, moment in events.items():
        await memory.store_memory(text, "episodic", occurred_at=moment)
    assert (await contents(memory, "what did I do last March"))[0] == "Repainted the hallway"
    assert (await contents(memory, "what happened on 3 May 2023"))[0] == "Sold the piano"
    assert (await contents(memory, "what did I do two weeks ago?"))[0] == "Mended the fence"


async def test_importance_does_not_beat_relevance(memory):
    await memory.store_memory("The boiler was serviced in May", importance=0, occurred_at="2015-01-01")
    await memory.store_memory("The radiator in the hall leaks", importance=1)
    assert (await contents(memory, "boiler service"))[0] == "The boiler was serviced in May"


async def test_a_large_namespace_does_not_change_a_small_ones_scores(memory):
    await store_all(memory, list(PERSONAL)[:5])
    before = (await memory.search_memory("my cat", min_score=0))["results"]
    await store_all(memory, (f"Cat number {number} is mine" for number in range(60)), namespace="large")
    assert (await memory.search_memory("my cat", min_score=0))["results"] == before


@pytest.mark.parametrize("hours", [-8, 0, 13])
async def test_a_bare_date_is_that_day_in_any_time_zone(store, hours):
    for day, deed in ((2, "rowing"), (3, "hiking"), (4, "swimming")):
        async with keepwell.open(store, embedder="none") as memory:
            await memory.store_memory(f"Went {deed}", occurred_at=f"2023-05-0{day}")
    hits = cli_json("search", "what did I do on 3 May 2023", store=store, embedder="none", TZ=f"XXX{-hours}")["results"]
    assert hits[0]["content"] == "Went hiking"


async def test_today_alone_does_not_make_every_new_memory_a_match(memory):
    await store_all(memory, list(PERSONAL)[:4])
    for query in ("weather in Ulaanbaatar today", "who won the world cup this year"):
        assert await contents(memory, query) == await contents(memory, query, min_score=0.1) == []
    assert len(await contents(memory, "what did I tell you today?")) == 4


async def test_the_oldest_match_is_chosen_among_all_matches(store):
    async with keepwell.open(store, embedder="none") as memory:
        await memory.add_messages("s", [{"role": "user", "content": f"standup note {n}"} for n in range(300)])
        assert await contents(memory, "standup", 1, order="oldest") == ["standup note 0"]
