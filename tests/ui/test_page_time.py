"""Days and times, seen from west of UTC."""

from datetime import timedelta

import pytest
from page_support import IN_BROWSER, expect, fields, go, panel, press, rows, told

from keepwell import times

pytestmark = [IN_BROWSER, pytest.mark.parametrize("time_zone", ["America/Los_Angeles"])]


async def test_a_memory_dated_by_its_day_stays_on_that_day(page, url, memory):
    await memory.store_memory("The first of March", occurred_at="2024-03-01")
    await memory.store_memory("The evening before", occurred_at="2024-03-01T03:00:00Z")
    await page.goto(f"{url}#view=timeline")
    await expect(page.locator(".day")).to_contain_text(["1 March 2024", "29 February 2024"])
    await press(page, "1 Mar 2024: 1 memory")
    await expect(rows(page).locator(".text")).to_have_text(["The first of March"])
    await go(page, "Memories")
    await press(page, "Filters")
    for day, text in (("2024-03-01", "The first of March"), ("2024-02-29", "The evening before")):
        await page.get_by_label("From").fill(day)
        await page.get_by_label("To", exact=True).fill(day)
        await expect(rows(page).locator(".text")).to_have_text([text])


async def test_days_times_and_tags_are_taken_as_typed(page, url, memory):
    await page.goto(url)
    await press(page, "New memory")
    await page.get_by_label("Text").fill("Pottery class")
    await page.get_by_label("Repeats").select_option("weekly")
    await press(page, "Save")
    await expect(panel(page).locator(".problem")).to_have_text("To repeat, it needs a day under “Starts”.")
    typed = {"Starts": "2090-01-05", "Ends": "2090-03-30", "Happened": "2024-03-01", "Tags": "Smith, Jones"}
    for label, value in typed.items():
        await panel(page).get_by_label(label, exact=True).fill(value)
    await page.get_by_label("Starts: time").fill("18:30")
    await press(page, "Save")
    await told(page, "Saved")
    (hit,) = (await memory.search_memory())["results"]
    stored = await fields(memory, hit["id"], "starts_at", "ends_at", "repeats", "occurred_at", "tags")
    assert stored == ["2090-01-06T02:30:00Z", "2090-03-30", "weekly", "2024-03-01T00:00:00Z", ["Smith, Jones"]]
    await press(panel(page), "Edit")
    for label in ("Starts", "Ends", "Happened"):
        await expect(page.get_by_label(label, exact=True)).to_have_value(typed[label])
    await expect(page.get_by_label("Starts: time")).to_have_value("18:30")
    await page.get_by_label("Ends", exact=True).fill("")
    await page.get_by_label("Repeats").select_option("")
    await press(page, "Save")
    await expect(panel(page).locator(".lead")).to_be_visible()
    assert await fields(memory, hit["id"], "ends_at", "repeats", "tags") == [None, None, ["Smith, Jones"]]


async def test_the_timeline_shows_what_is_ahead_soonest_first(page, url, memory):
    def day(days):
        return (times.local(times.now()) + timedelta(days=days)).date()

    await memory.store_memory("Trip to Vienna", starts_at=day(40), ends_at=day(45))
    await memory.store_memory("Wears a cast", ends_at=day(20))
    await memory.store_memory("Pottery class", starts_at=day(-4), repeats="weekly")
    await memory.store_memory("Had a cold", ends_at=day(-3))
    await page.goto(f"{url}#view=timeline")
    ahead = page.locator(".ahead")
    await expect(ahead.locator(".text")).to_have_text(["Pottery class", "Wears a cast", "Trip to Vienna"])
    await expect(ahead.locator(".day")).to_contain_text([f"{day(n).day} {day(n):%B %Y}" for n in (3, 20, 40)])
    await expect(ahead.locator("strong")).to_have_text(["Comes again", "Ends", "Starts"])
