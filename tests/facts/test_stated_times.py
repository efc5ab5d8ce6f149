"""`starts_at`, `ends_at` and `repeats`, changes announced ahead, and days that a text only names."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import contents, in_process_client

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.facts import schedule

RENT, RISE = "The rent is 2,650 a month.", "The rent rises to 2,780 a month."


def day(offset):
    return (times.local(times.now()).date() + timedelta(offset)).isoformat()


async def add(memory, content, said=None, **fields):
    return (await memory.store_memory(content, occurred_at=said, **fields))["id"]


async def hits(memory, query=None, **options):
    return (await memory.search_memory(query, **options))["results"]


async def test_a_bare_end_includes_its_day_on_the_users_clock_and_then_it_is_history(memory, zone):
    zone("America/Los_Angeles")
    id = await add(memory, "The user is in Valencia.", "2024-05-01", starts_at="2024-06-03", ends_at="2024-06-10")
    for as_of, has_passed in (("2024-06-10T23:30-07:00", False), ("2024-06-11T00:30-07:00", True)):
        (hit,) = await hits(memory, "When did the user go to Valencia?", as_of=as_of)
        assert ("passed" in hit, hit["ends_at"]) == (has_passed, "2024-06-10")
        assert (await memory.get_context(as_of=as_of))["ids"] == [id] * (not has_passed)


async def test_a_time_with_no_zone_is_the_users_and_a_series_keeps_its_hour_in_summer(memory, zone):
    zone("America/Los_Angeles")
    await add(memory, "Pottery class", "2024-01-01", starts_at="2024-01-02T18:00", repeats="weekly")
    (hit,) = await hits(memory, as_of="2024-07-04")
    assert (hit["starts_at"], hit["next_at"]) == ("2024-01-02T18:00:00-08:00", "2024-07-09T18:00:00-07:00")


@pytest.mark.parametrize(
    "times",
    [
        {"repeats": "weekly"},
        {"starts_at": "2030-02-01", "repeats": "daily"},
        {"starts_at": "2030-02-01", "ends_at": "2030-01-31"},
        {"starts_at": "next Tuesday"},
        {"ends_at": "9999-12-31"},
    ],
)
async def test_times_that_make_no_sense_are_refused(memory, times):
    id = await add(memory, "Choir")
    for call in (memory.store_memory("Yoga", **times), memory.update_memory(id, **times)):
        with pytest.raises(InvalidInput, match=r"_at|repeats"):
            await call
    assert await contents(memory) == ["Choir"]


async def test_the_same_words_about_another_day_are_another_memory(memory):
    ids = [await add(memory, "Dentist", starts_at=day(offset), ends_at=day(offset)) for offset in (3, 90, 3)]
    assert ids[0] == ids[2] != ids[1]


async def test_a_change_announced_ahead_waits_for_its_day(memory, clock):
    old = await add(memory, RENT)
    stored = await memory.store_memory(RISE, starts_at=day(30), supersedes=old)
    assert f"stays current until {day(30)}" in stored["notice"]
    assert (stored["similar"], (await memory.review_memory())["findings"]) == ([], [])
    found = await hits(memory, "How much is the rent?")
    assert [(hit["id"], hit.get("will_be_replaced_by")) for hit in found] == [(old, stored["id"]), (stored["id"], None)]
    briefing = (await memory.get_context())["context"]
    assert briefing.index(RENT) < briefing.index(RISE)

    clock(days=31)
    assert await contents(memory, "How much is the rent?") == await contents(memory) == [RISE]
    assert (await memory.get_context())["ids"] == [stored["id"]]
    assert (await memory.get_memory(old))["memory"]["outdated_by"] == stored["id"]
    assert {hit.get("outdated_by") for hit in await hits(memory, include_expired=True)} == {None, stored["id"]}
    assert set(await contents(memory, "rent", as_of=day(-10))) == {RENT, RISE}


@pytest.mark.parametrize(("days", "left"), [(0, [RENT]), (31, [])])
async def test_deleting_the_change_keeps_the_old_fact_only_before_its_day(memory, clock, days, left):
    new = await add(memory, RISE, starts_at=day(30), supersedes=await add(memory, RENT))
    clock(days=days)
    await memory.delete_memory(new)
    clock(days=40)
    assert await contents(memory) == left


async def test_the_old_fact_waits_for_a_change_that_is_put_off_and_never_comes_back(memory, clock):
    first = await add(memory, RISE, starts_at=day(30), supersedes=await add(memory, RENT))
    second = await add(memory, "The rise in rent is put off.", starts_at=day(60), supersedes=first)
    clock(days=40)
    assert set(await contents(memory)) == {RENT, "The rise in rent is put off."}
    clock(days=30)
    await add(memory, "The rent is 3,000.", supersedes=second)
    assert await contents(memory) == ["The rent is 3,000."]


@pytest.mark.parametrize(("old", "new"), [({"starts_at": 9}, {}), ({"ends_at": 9}, {}), ({}, {"at_once": True})])
async def test_a_plan_is_replaced_at_once_and_so_is_anything_on_request(memory, old, new):
    id = await add(memory, "The operation is in March.", **{name: day(offset) for name, offset in old.items()})
    stored = await memory.store_memory("The operation is in May.", starts_at=day(60), supersedes=id, **new)
    assert "replaced, as of now" in stored["notice"]
    assert await contents(memory) == ["The operation is in May."]


async def test_as_of_a_day_between_the_news_and_the_change_gives_the_old_fact(memory):
    await add(memory, RISE, "2024-02-01", starts_at="2024-05-01", supersedes=await add(memory, RENT, "2024-01-01"))
    assert (await contents(memory, "rent", as_of="2024-03-01"))[0] == RENT
    assert await contents(memory, "rent", as_of="2024-06-01") == [RISE]


async def test_what_is_coming_up_is_soonest_first_with_birthdays_and_weekly_classes(memory):
    said = "2026-06-01"
    passport = await add(memory, "The passport is valid until 2036.", said, ends_at="2036-03-01")
    await add(memory, "The user is in Valencia.", said, starts_at="2026-06-03", ends_at="2026-06-10")
    dentist = await add(memory, "Dentist", said, starts_at="2027-01-07T09:00", ends_at="2027-01-07")
    pottery = await add(memory, "Pottery class", said, starts_at="2026-06-02", repeats="weekly")
    await add(memory, "Swimming", said, starts_at="2026-06-01", ends_at="2026-12-01", repeats="weekly")
    birthday = await add(memory, "Noor's birthday", said, starts_at="1990-01-02", repeats="yearly")
    await add(memory, "The user likes figs.", "2026-12-31T11:00")

    async def ids(query):
        return [hit["id"] for hit in await hits(memory, query, as_of="2026-12-31", limit=9)]

    assert await ids("what is coming up") == [birthday, pottery, dentist, passport]
    assert await ids("what is on next week") == [pottery, dentist, passport]
    assert (await memory.get_context(as_of="2026-12-31"))["sections"]["Coming up"] == [birthday, pottery, dentist]


async def test_days_that_are_only_named_order_what_is_coming_up_too(memory):
    birthday = await add(memory, "Noor's birthday is on 2 January.", "2026-12-31")
    await add(memory, "The passport is valid until 2036.", "2026-12-31")
    await add(memory, "The January 2027 trip to Chicago was cancelled.", "2026-12-31")
    assert (await memory.get_context(as_of="2026-12-31"))["sections"]["Coming up"][0] == birthday
    assert (await hits(memory, "coming up", as_of="2026-12-31"))[0]["id"] == birthday


async def test_a_day_that_is_named_is_shown_as_that_and_hides_nothing(memory):
    old = await add(memory, "Marta works at Northlake Health.", "2024-01-10", topic="job")
    new = await add(memory, "Marta will start at Tidewater Analytics on 1 December 2024.", "2024-11-04", topic="job")
    first, second = await hits(memory, "Where does Marta work?", as_of="2024-12-28")
    assert (first["id"], first["names_day"], "passed" in first, second["id"]) == (new, "2024-12-01", False, old)
    assert list((await memory.get_context(as_of="2024-12-28"))["sections"].values()) == [[new, old]]


async def test_an_edit_that_names_a_new_day_is_read_against_the_edit(memory):
    id = await add(memory, "The plumber is coming tomorrow.", "2024-03-01")
    await memory.update_memory(id, "The roofer is coming tomorrow.")
    assert (await hits(memory))[0]["names_day"] == "2024-03-02"
    await memory.update_memory(id, "The roofer is coming in 3 days.")
    assert (await hits(memory))[0]["names_day"] == day(3)


async def test_a_search_says_when_an_expired_memory_matches(memory):
    await add(memory, "Marta is going to Valencia in June.", "2024-05-01", expires_at="2024-06-20")
    await add(memory, "Marta keeps bees.")
    async with in_process_client(memory) as client:
        reply = (await client.call_tool("search_memory", {"query": "When did Marta go to Valencia?"})).content[0].text
    assert "include_expired" in reply
    assert "nothing stored matches" not in reply
    assert "notice" not in await memory.search_memory("bees")


async def test_a_table_of_dates_is_imported_and_markdown_tells_old_from_new(memory, tmp_path):
    (tmp_path / "plans.csv").write_text("content,starts_at,ends_at,repeats\nChoir,2 March 2024,2024-06-30,Weekly\n")
    await memory.import_from(tmp_path / "plans.csv")
    (choir,) = await hits(memory)
    assert (choir["starts_at"], choir["ends_at"], choir["repeats"]) == ("2024-03-02", "2024-06-30", "weekly")
    old = await add(memory, RENT, supersedes=await add(memory, "The rent is 2,500."))
    new = await add(memory, RISE, starts_at=day(30), supersedes=old)
    await memory.export_to(tmp_path / "page.md", format="markdown")
    page = (tmp_path / "page.md").read_text("utf-8")
    assert "2,500" not in page
    assert f"superseded by {new} from {day(30)}" in page


@given(
    st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    st.sampled_from(["weekly", "monthly", "yearly"]),
    st.integers(0, 9_000),
)
def test_a_series_never_skips_an_occurrence_or_drifts(first, repeats, days):
    earliest = first + timedelta(days)
    found = schedule.next_repeat(first, repeats, earliest)
    assert 0 <= (found - earliest).days < {"weekly": 7, "monthly": 31, "yearly": 366}[repeats]
    if repeats == "weekly":
        assert found.weekday() == first.weekday()
    else:
        assert found.day == first.day or (found + timedelta(1)).day == 1


async def test_the_end_of_one_occurrence_does_not_end_the_series(memory):
    await add(memory, "Sam's birthday", "2024-01-01", starts_at="2024-06-09", ends_at="2024-06-09", repeats="yearly")
    assert (await hits(memory, as_of="2025-01-01"))[0]["next_at"] == "2025-06-09"
