"""No text, however it mixes dates, makes a store or a search fail."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keepwell

WORDS = """since before after between and from to until by on in the of next last this every ago for at am pm
day days week weeks month months year years quarter weekend morning tonight today tomorrow yesterday recently
Monday Sunday January February May December Sept spring winter first second last 1st 31st 30th 0 1 2 12 13 29 30 31 99
0000 0001 1969 2024 9999 99999999999999999999 2024-02-30 9999-12-31 0001-01-01 31/12/9999 1/2 2024-13
Q4 25:61 ² ٣ - , . 's
""".split()  # noqa: SIM905
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(" ".join)
moments = st.sampled_from(["0001-01-02", "1969-12-31", "2024-02-29T23:59:00Z", "9999-12-30", None])


@pytest.mark.sweep
@settings(max_examples=25)
@given(st.lists(texts, min_size=20, max_size=20), moments)
def test_any_mix_of_dates_is_stored_searched_and_briefed(phrases, said):
    async def use():
        async with keepwell.open("memory://", embedder="none") as memory:
            for phrase in phrases:
                stored = await memory.store_memory(f"The user will see Ines {phrase}", occurred_at=said)
                assert stored["status"] == "ok"
                assert (await memory.search_memory(f"Ines {phrase}"))["status"] == "ok"
            assert (await memory.get_context())["status"] == "ok"
            assert (await memory.review_memory())["status"] == "ok"

    asyncio.run(use())


@pytest.mark.parametrize(
    ("content", "names_day"),
    [
        ("The annual audit is due 20 May.", True),
        ("On site in Cork for the whole of June.", True),
        ("The annual fair is on 20 May.", False),
        ("The annual fee is due every 20 May.", False),
    ],
)
async def test_one_of_a_series_names_its_day_and_the_series_does_not(memory, content, names_day):
    await memory.store_memory(content, occurred_at="2024-05-02")
    (hit,) = (await memory.search_memory(as_of="2024-09-01"))["results"]
    assert ("names_day" in hit, "passed" in hit) == (names_day, False)


LAST, NEXT = "The boiler was serviced.", "Piano exam at the town hall."


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("what do I have on Friday", [NEXT]),
        ("What have we got on Friday?", [NEXT]),
        ("am I free on Friday?", [NEXT, LAST]),
        ("what's on in June", [NEXT]),
        ("is anything happening on the 7th", [NEXT]),
        ("what happened on Friday", [LAST]),
        ("what have we discussed on Friday", [LAST]),
        ("what have I done on Friday", [LAST]),
        ("what do we know about Friday", [LAST]),
        ("what are the notes for Friday", [LAST]),
        ("is there anything from Friday", [LAST]),
    ],
)
async def test_the_tense_says_whether_a_bare_day_is_the_last_or_the_next(memory, query, wanted):
    await memory.store_memory("Moved to the coast.", occurred_at="2023-06-10T12:00:00Z")
    await memory.store_memory(LAST, "episodic", occurred_at="2024-05-31T12:00:00Z")
    await memory.store_memory(NEXT, occurred_at="2024-04-02T12:00:00Z", starts_at="2024-06-07", ends_at="2024-06-07")
    as_of = "2024-05-20T12:00:00Z" if "June" in query else "2024-06-04T12:00:00Z"
    assert [hit["content"] for hit in (await memory.search_memory(query, as_of=as_of))["results"]] == wanted
    both = await memory.search_memory("anything on Friday?", as_of="2024-06-04T12:00:00Z")
    assert {hit["content"] for hit in both["results"]} == {LAST, NEXT}


async def test_what_is_on_is_what_is_planned_and_not_what_was_stored_or_merely_holds(memory):
    morning, noon = "2024-06-04T08:00:00Z", "2024-06-04T12:00:00Z"
    await memory.store_memory("The fishing permit that I bought online is valid until 2031.", occurred_at=morning)
    await memory.store_memory("I have always preferred the window seat on long train journeys.", occurred_at=morning)
    await memory.store_memory("Quiz at Ola's.", occurred_at=morning, starts_at="2024-06-04", ends_at="2024-06-04")
    assert (await memory.search_memory("what is on today?", as_of=noon))["results"][0]["content"] == "Quiz at Ola's."
    assert (await memory.search_memory("what do I have tomorrow?", as_of=noon))["results"] == []


async def test_a_full_timetable_leaves_room_for_the_one_appointment(memory):
    stored = {"occurred_at": "2024-05-01T08:00:00Z"}
    for day, name in enumerate(["Swimming", "Choir", "Chess club", "Bins", "Spanish class"], 6):
        await memory.store_memory(name, starts_at=f"2024-05-{day:02}", repeats="weekly", **stored)
    await memory.store_memory("Eye test", starts_at="2024-06-15", ends_at="2024-06-15", **stored)
    for query in ("what is on next week", "what is coming up"):
        found = await memory.search_memory(query, 9, as_of="2024-06-09T12:00:00Z")
        names = [hit["content"] for hit in found["results"]]
        assert names == ["Swimming", "Choir", "Eye test", "Chess club", "Bins", "Spanish class"]


async def test_a_question_about_now_finds_what_is_under_way(memory):
    leave = "Teodor is on leave and cannot be reached, so invoices wait until he is back."
    for number in range(70):
        await memory.store_memory(f"Shelf {number} holds jars.", occurred_at="2024-05-01")
    await memory.store_memory(leave, occurred_at="2024-05-20", starts_at="2024-06-01", ends_at="2024-06-20")
    found = await memory.search_memory("who is away right now?", as_of="2024-06-09T12:00:00Z")
    assert [hit["content"] for hit in found["results"]][:1] == [leave]
