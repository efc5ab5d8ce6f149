"""`supersedes` and `also_true`: stored, undoable, asked once, and carried everywhere."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import cli_json, contents

import keepwell
from keepwell.errors import InvalidInput, NotFound

CARS = ("Marta drives a Subaru Outback.", "Marta drives a Hyundai Ioniq 5.")


async def two_cars(memory):
    return [(await memory.store_memory(text, topic="car"))["id"] for text in CARS]


async def is_asked(memory):
    """Whether the review, a search and a repeated store still raise the pair. They must agree."""
    hits = (await memory.search_memory("what does Marta drive"))["results"]
    ways = {
        bool((await memory.review_memory())["findings"]),
        any("later" in hit for hit in hits),
        bool((await memory.store_memory(hits[0]["content"]))["similar"]),
    }
    (answer,) = ways
    return answer


async def test_also_true_ends_the_question_until_it_is_undone_or_a_text_changes(memory):
    old, new = await two_cars(memory)
    assert await is_asked(memory)
    judged = await memory.update_memory(new, also_true=old)
    assert judged["memory"]["also_true"] == [old]
    assert not await is_asked(memory)
    await memory.restore_checkpoint(judged["undo"])
    assert await is_asked(memory)

    await memory.update_memory(old, also_true=[new])
    await memory.update_memory(new, pinned=True)
    assert not await is_asked(memory)
    await memory.update_memory(new, "Marta drives a Hyundai Ioniq 6.")
    assert await is_asked(memory)


async def test_also_true_takes_back_a_supersession(memory):
    old, new = await two_cars(memory)
    await memory.update_memory(new, supersedes=old)
    await memory.update_memory(new, also_true=old)
    assert set(await contents(memory)) == set(CARS)


async def test_a_verdict_that_makes_no_sense_changes_nothing(memory):
    old, new = await two_cars(memory)
    for verdicts, error in [
        ({"also_true": new}, InvalidInput),
        ({"also_true": old, "supersedes": old}, InvalidInput),
        ({"also_true": "m-missing", "supersedes": old}, NotFound),
    ]:
        with pytest.raises(error):
            await memory.update_memory(new, **verdicts)
    assert await is_asked(memory)


async def test_the_new_version_takes_over_the_pin_and_the_topic(memory):
    old = await memory.store_memory("The dose is 50 mg", topic="dose", pinned=True, category="core_bio")
    new = await memory.store_memory("The dose is 25 mg")
    updated = (await memory.update_memory(new["id"], supersedes=old["id"]))["memory"]
    assert (updated["topic"], updated["pinned"], updated["category"]) == ("dose", True, "core_bio")


@pytest.mark.parametrize("way", ["export", "sync"])
async def test_verdicts_and_stated_times_travel(memory, tmp_path, way):
    old, new = await two_cars(memory)
    rent = await memory.store_memory("The rent is 900.")
    async with keepwell.open(tmp_path / "other.db") as other:

        async def carry():
            if way == "sync":
                for side in (memory, other):
                    await side.sync(tmp_path / "folder", plain=True)
            else:
                await memory.export_to(tmp_path / "export.jsonl")
                await other.import_from(tmp_path / "export.jsonl")

        (tmp_path / "folder").mkdir()
        await carry()
        await memory.update_memory(new, also_true=old)
        await memory.store_memory("The rent rises to 980.", starts_at="2999-05-01", supersedes=rent["id"])
        await memory.store_memory("Choir", starts_at="2024-01-02T19:00+01:00", ends_at="2998-06-30", repeats="weekly")
        await carry()
        assert (await other.review_memory())["findings"] == []
        assert "The rent is 900." not in await contents(other, "rent", as_of="2999-05-02")
        for as_of in (None, "2999-05-02"):
            assert await other.search_memory(limit=9, as_of=as_of) == await memory.search_memory(limit=9, as_of=as_of)


async def test_the_commands_give_verdicts_and_times(memory, store):
    old, new = await two_cars(memory)
    options = ("--also-true", old, "--starts-at", "2030-01-31", "--ends-at", "2031", "--repeats", "monthly")
    updated = cli_json("update", new, *options, store=store)["memory"]
    assert [updated[name] for name in ("also_true", "ends_at", "repeats")] == [[old], "2031-12-31", "monthly"]


@pytest.mark.parametrize("embedder", ["local", "none"])
async def test_an_observation_is_asked_about_and_superseded_by_itself(store, embedder):
    async with keepwell.open(store, embedder=embedder) as memory:
        await memory.store_entity("Priya Shah", "person", observations=["Marta's manager", "Runs marathons"])
        stored = await memory.store_memory("Marta's manager is Greg Lindqvist.", topic="manager")
        (observation,) = stored["similar"]
        assert observation["content"] == "Priya Shah: Marta's manager"
        (finding,) = (await memory.review_memory())["findings"]
        assert finding["ids"] == [observation["id"], stored["id"]]
        assert (await memory.get_memory(observation["id"]))["memory"]["name"] == "Priya Shah"

        judged = await memory.update_memory(stored["id"], also_true=observation["id"])
        assert (await memory.review_memory())["findings"] == []
        await memory.restore_checkpoint(judged["undo"])

        replaced = await memory.update_memory(stored["id"], supersedes=observation["id"])
        assert (await memory.get_entities("Priya Shah"))["entities"][0]["observations"] == ["Runs marathons"]
        assert (await memory.search_memory("manager"))["results"][0]["replaces"]["content"] == observation["content"]
        await memory.restore_checkpoint(replaced["undo"])
        assert (await memory.review_memory())["findings"] == [finding]


_facts = st.builds(
    "{} {} {}{}.".format,
    st.sampled_from(["Marta", "The user", "Dan"]),
    st.sampled_from(["lives in", "no longer lives in", "moved to", "will fly to", "now works in"]),
    st.sampled_from(["Ghent", "Tartu"]),
    st.sampled_from(["", " on 3 May 2024", " until March", " instead"]),
)


@settings(max_examples=8)
@given(st.lists(_facts, min_size=2, max_size=7, unique=True), st.sampled_from([None, "home"]))
def test_no_wording_marks_or_hides_a_fact(facts, topic):
    async def check():
        async with keepwell.open("memory://") as memory:
            for day, fact in enumerate(facts, 1):
                await memory.store_memory(fact, topic=topic, occurred_at=f"2024-01-{day:02}")
            found = (await memory.search_memory("Ghent or Tartu", 20, min_score=0))["results"]
            assert {hit["content"] for hit in found} == set(facts)
            assert not any("outdated_by" in hit or "passed" in hit for hit in found)
            assert {hit["later"] for hit in found if "later" in hit} <= {hit["id"] for hit in found}
            assert len((await memory.get_context())["ids"]) == len(facts)

    asyncio.run(check())
