"""What the page shows is whole, true, and in its own words."""

import re
from datetime import UTC, datetime

import pytest
from page_support import IN_BROWSER, expect, go, panel, press, rows, told
from support import cli, in_process_client

from keepwell.access.grants import Grant

pytestmark = IN_BROWSER


@pytest.mark.parametrize("time_zone", ["Europe/Berlin"])
async def test_a_bar_and_the_list_agree_on_the_day_in_any_season(page, url, memory):
    # Whichever offset holds today, it is the wrong one for one of the first two.
    moments = {"Summer": "2026-06-30T22:30Z", "Winter": "2026-01-31T22:30Z", "Later": "2026-07-20T12:00Z"}
    for text, moment in moments.items():
        await memory.store_memory(text, occurred_at=moment)
    await page.goto(f"{url}#view=timeline")
    await press(page, "Jan 2026: 1 memory")
    await expect(page.locator(".day")).to_contain_text(["31 January 2026"])
    await expect(page.locator(".bars button")).to_have_count(31)
    await press(page, "All time")
    await press(page, "Jul 2026: 2 memories")
    await expect(rows(page).locator(".text")).to_have_text(["Later", "Summer"])
    await press(page, "1 Jul 2026: 1 memory")
    await expect(rows(page).locator(".text")).to_have_text(["Summer"])
    await expect(page.locator(".day")).to_contain_text([" 1 July 2026"])


async def test_centuries_open_down_to_years(page, url, memory):
    for year in (1066, 2020):
        await memory.store_memory(f"In {year}", occurred_at=datetime(year, 6, 1, tzinfo=UTC))
    await page.goto(f"{url}#view=timeline")
    for label in ("1000–1199", "1060–1069", "1066", "Jun 1066"):
        await press(page, f"{label}: 1 memory")
    await expect(rows(page)).to_have_count(1)


async def test_every_memory_of_a_change_can_be_opened(page, url, memory):
    await memory.add_messages("chat", [{"role": "user", "content": f"Line {number}"} for number in range(25)])
    await memory.delete_memory(matching="Line")
    await page.goto(f"{url}#view=changes")
    deletion = page.locator(".change").first
    await press(deletion, "Show more (15 left)")
    await expect(deletion.locator("[data-row]")).to_have_count(25)
    await deletion.locator("[data-row]").last.click()
    await press(page, "Bring back")
    await told(page, "Brought back")
    await expect(page.locator(".change").nth(1).locator("[data-row]")).to_have_count(25)


async def test_previews_and_history_show_what_changed(page, url, memory):
    filler = "".join(f"Sentence {number} says little. " for number in range(200))
    id = (await memory.store_memory(f"{filler}The code is red. {filler}", tags=["old"]))["id"]
    await memory.create_checkpoint("Before")
    await memory.update_memory(id, f"{filler}The code is green. {filler}")
    await memory.update_memory(id, tags=["new"])
    await page.goto(f"{url}#view=checkpoints")
    await rows(page).click()
    await expect(panel(page).locator("del, ins")).to_have_text(["green", "red"])
    await expect(panel(page)).to_contain_text("Tags: new → old")
    await go(page, "Changes")
    await expect(rows(page).first).to_contain_text("Tags: old → new")
    await rows(page).first.click()
    await expect(page.locator(".history li").first).to_contain_text("Tags: old → new")
    await expect(page.locator(".history").locator("del, ins")).to_have_text(["red", "green"])


async def test_an_erase_leads_to_what_was_made_from_it(page, url, memory):
    erased = await memory.store_entity("Carol", "person")
    naming = await memory.store_entity("Dan", "person", relations=[{"type": "knows", "target": "Carol"}])
    await page.goto(f"{url}#view=memories")
    await page.locator(f"[data-row={erased['id']}]").click()
    await press(page, "Erase…")
    await press(page.get_by_role("dialog"), "Erase")
    await told(page, "1 memory made from it")
    await expect(page.locator("#toasts")).not_to_contain_text(naming["id"])
    await page.locator("#toasts li button").click()
    await expect(panel(page).locator(".entity-name")).to_contain_text("Dan")


async def test_enter_searches_for_what_was_typed(page, url, memory):
    await memory.store_memory("Carol is my sister")
    await page.goto(f"{url}#view=memories")
    await page.get_by_role("searchbox").fill("my car")
    await expect(page.get_by_text("Showing results for “my carol”")).to_be_visible()
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Nothing matches")).to_be_visible()
    await expect(page.get_by_text("Showing results for")).to_have_count(0)


async def test_an_exact_name_comes_first_and_hides_no_other(page, url, memory):
    for name in ("Anna", "Ann Lee", "Ann", "Bob"):
        await memory.store_entity(name, "person")
    await page.goto(f"{url}#view=entities")
    await page.get_by_role("searchbox").fill("Ann")
    await expect(page.locator(".node")).to_have_text(["Ann", "Anna", "Ann Lee"])


async def test_a_graph_that_cannot_be_read_is_a_list(page, url, memory):
    for number in range(40):
        await memory.store_entity(f"Person {number}", relations=[{"type": "knows", "target": f"Person {number // 2}"}])
    await page.set_viewport_size({"width": 375, "height": 700})
    await page.goto(f"{url}#view=entities")
    await expect(page.locator(".row")).to_have_count(40)
    await expect(rows(page).last).to_contain_text(re.compile(r"Person \d+knows Person \d+"))
    await press(page, "Graph")
    await expect(page.locator(".node")).to_have_count(40)


async def test_problems_are_put_in_the_page_s_words(page, url, memory):
    await page.goto(f"{url}#view=memories")
    await press(page, "New memory")
    problem = panel(page).locator(".problem")
    await press(page, "Save")
    await expect(problem).to_have_text("The text is blank. Write what should be remembered.")
    await page.get_by_label("Text").fill("Over already")
    await page.get_by_label("Importance").fill("7")
    await press(page, "Save")
    await expect(problem).to_have_text("“Importance” is a number from 0 to 1.")
    await page.get_by_label("Importance").fill("")
    await panel(page).get_by_label("Tags").fill("x" * 600)
    await press(page, "Save")
    await expect(problem).to_contain_text("“Tags” is not valid")
    await panel(page).get_by_label("Tags").fill("")
    await page.get_by_label("Expires", exact=True).fill("2020-01-01")
    await press(page, "Save")
    await told(page, "It has expired already")
    await expect(page.locator("#toasts")).not_to_contain_text("_")
    await press(page, "Filters")
    await page.get_by_label("Expired too").check()
    await expect(rows(page)).to_contain_text(["Expired"])

    (hit,) = (await memory.search_memory(include_expired=True))["results"]
    await page.get_by_role("checkbox", name="Select").check()
    await memory.delete_memory(hit["id"])
    await press(page, "Delete selected")
    await expect(page.locator("#toasts")).to_contain_text("1 memory had been deleted or replaced already.")
    await page.get_by_label("From").fill("2021-01-01")
    await page.get_by_label("To", exact=True).fill("2020-01-01")
    await expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("“From” is after “To”")


async def test_a_new_memory_leads_to_those_like_it(page, url, memory):
    await memory.store_memory("I live in Porto.", topic="home city")
    await page.goto(url)
    await press(page, "New memory")
    await page.get_by_label("Text").fill("I live in Lisbon.")
    await panel(page).get_by_label("Topic").fill("home city")
    await press(page, "Save")
    await expect(page.locator(".toast span")).to_have_text("Saved “I live in Lisbon”. It is like:")
    await press(page, "“I live in Porto”")
    await expect(panel(page).locator(".lead")).to_have_text("I live in Porto.")


async def test_marks_are_in_rows_filters_and_the_form(page, url, memory):
    old = await memory.store_memory("I live in Porto.")
    await memory.store_memory("I live in Lisbon.", supersedes=old["id"])
    await memory.store_memory("Seeing the dentist.", ends_at="2020-01-01")
    colleague = memory.restricted_to(Grant("id", ("default",), can_write=True, name="laptop"))
    await colleague.store_memory("Allergic to penicillin", topic="allergy", cues=["antibiotic"], pinned=True)
    await page.goto(f"{url}#view=memories")
    await press(page, "Filters")
    filters = page.locator(".filters")
    for mark, text in (("Replaced", "Porto"), ("Ended", "dentist"), ("Pinned", "penicillin")):
        await filters.get_by_label("Marked").select_option(label=mark)
        await expect(rows(page).locator(".text")).to_contain_text([text])
        await expect(rows(page).locator(".mark")).to_have_text([mark])
    for label, value in (("Topic", "Allergy"), ("Cues", "Antibiotic"), ("Written by", "laptop")):
        await press(page, "Clear")
        await expect(rows(page)).to_have_count(3)
        await filters.get_by_label(label).fill(value)
        await expect(rows(page)).to_have_count(1)
    for shown in ("allergy", "Cues: antibiotic", "written by laptop"):
        await expect(rows(page)).to_contain_text(shown)
    await rows(page).press("e")
    await expect(panel(page)).to_contain_text("written by laptop")
    await panel(page).get_by_label("Pinned").uncheck()
    await panel(page).get_by_label("Topic").fill("")
    await panel(page).get_by_label("Cues").fill("infection, fever")
    await press(page, "Save")
    await told(page, "Saved")
    (hit,) = (await memory.search_memory("penicillin"))["results"]
    assert (hit.get("pinned"), hit.get("topic"), hit["cues"]) == (None, None, ["antibiotic", "infection, fever"])


async def test_a_message_opens_within_its_conversation(page, url, memory):
    await memory.add_messages("chat", [{"role": "user", "content": f"Line {number}."} for number in range(9)])
    await memory.add_messages("other", [{"role": "user", "content": "Elsewhere"}])
    await page.goto(f"{url}#view=memories")
    await rows(page, "Line 4.").click()
    await expect(page.locator(".message .text")).to_have_text([f"Line {number}." for number in range(1, 8)])
    await expect(page.locator(".message[aria-current]")).to_contain_text("Line 4.")
    await press(page, "Show more of it")
    await expect(page.locator(".message")).to_have_count(9)
    await page.locator(".message").first.click()
    await expect(panel(page).locator(".lead")).to_have_text("Line 0.")


async def test_changes_and_history_say_which_way_each_write_came(page, url, memory, store):
    cli("add", "From a terminal", store=store, embedder="none")
    async with in_process_client(memory) as client:
        await client.call_tool("store_memory", {"content": "From a client"})
    await page.goto(f"{url}#view=changes")
    await rows(page, "From a terminal").click()
    await press(page, "Pin")
    await expect(page.locator(".history .via")).to_have_text(["via page", "via command line"])
    await expect(page.locator(".change .via")).to_have_text(["via page", "via mcp", "via command line"])
    await page.get_by_label("Made via").select_option("mcp")
    await expect(rows(page)).to_have_text(["From a client"])


async def test_changes_keep_their_place_after_an_action(page, url, memory):
    for number in range(45):
        await memory.store_memory(f"Note {number}.")
    await page.goto(f"{url}#view=changes")
    await rows(page, "Note 16.").scroll_into_view_if_needed()
    entry = page.locator(".change", has_text="Note 8.").last
    await press(entry, "Undo…")
    await expect(panel(page)).to_contain_text("Note 8.")
    before = (await entry.bounding_box())["y"]
    await press(page, "Undo this change")
    await told(page, "Undone")
    assert abs((await entry.bounding_box())["y"] - before) < 2
    await expect(entry.get_by_role("button", name="Undo…")).to_be_focused()


async def test_a_preview_lists_the_sessions_and_checkpoints_that_would_go(page, url, memory):
    await memory.create_checkpoint("Empty")
    await memory.add_messages("chat", [{"role": "user", "content": "Hello"}])
    await memory.save_session("saved")
    await memory.create_checkpoint("Later")
    await page.goto(f"{url}#view=checkpoints")
    await rows(page, "Empty").click()
    for name in ("chat", "saved"):
        await expect(panel(page)).to_contain_text(f"Removed: the session “{name}”")
    await go(page, "Changes")
    await page.get_by_role("button", name="Undo…").first.click()
    await expect(panel(page)).to_contain_text("Removed: the checkpoint “Later”")


async def test_sessions_read_as_their_digests(page, url, memory):
    for session in ("first", "second"):
        await memory.add_messages(session, [{"role": "user", "content": f"Please mend the {session} test"}])
    await memory.store_memory(
        "Request: mend a test\nEdited: cart.py", "episodic", session="second", category="session_summary"
    )
    await page.goto(f"{url}#view=sessions")
    await expect(rows(page).locator(".text")).to_contain_text(["Edited: cart.py", "Begins: Please mend the first test"])
    await rows(page).first.click()
    await expect(page.locator(".conversation")).to_contain_text("Please mend the second test")
