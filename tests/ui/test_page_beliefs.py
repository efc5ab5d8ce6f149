"""The briefing, the review, and a fact among its versions."""

import page_sample
from page_support import IN_BROWSER, ON_OTHER_STORES, expect, go, panel, press, rows, told
from support import contents

from keepwell.access.grants import Grant

pytestmark = IN_BROWSER


def belief(page, text):
    return page.locator(".belief", has_text=text)


def finding(page, kind):
    return page.locator(".finding", has=page.get_by_role("heading", name=kind, exact=True))


async def test_the_first_view_is_what_a_conversation_is_told(page, url, memory, edited):
    await page_sample.add_doubts(memory)
    context = await memory.get_context()
    await page.goto(url)
    await expect(rows(page)).to_have_count(len(context["ids"]))
    assert set(await rows(page).evaluate_all("rows => rows.map(row => row.dataset.row)")) == set(context["ids"])
    home = page.locator(".group", has=page.get_by_role("heading", name="Home city"))
    await expect(home.locator(".row > .text")).to_have_text(["I live in Lisbon."])
    assert await page.locator("details pre").text_content() == context["context"]


@ON_OTHER_STORES
async def test_the_briefing_pins_corrects_and_deletes_in_place(page, url, memory):
    id = (await memory.store_memory("Likes tea", topic="drinks"))["id"]
    await memory.store_memory("Owns a bicycle")
    await page.goto(url)
    await press(belief(page, "tea"), "Pin")
    await expect(belief(page, "tea")).to_contain_text("Pinned")
    await press(belief(page, "tea"), "Correct")
    await page.get_by_label("Text").fill("Likes green tea")
    await press(belief(page, "bicycle"), "Delete")
    await told(page, "Deleted “Owns a bicycle”")
    await page.get_by_role("link", name="Memories").click()
    await press(page.get_by_role("dialog"), "Cancel")
    await memory.delete_memory(id)
    await press(page, "Save")
    await press(page, "Bring it back with my text")
    await expect(belief(page, "green tea")).to_contain_text("Pinned")
    assert await contents(memory) == ["Likes green tea"]


@ON_OTHER_STORES
async def test_findings_are_settled_and_unsettled(page, url, memory):
    await page_sample.add_doubts(memory)
    before = await contents(memory)
    await page.goto(f"{url}#view=review")
    await expect(page.locator(".finding h2")).to_have_text(["Secret", "Conflict", "Duplicate", "Passed"])
    await expect(finding(page, "Conflict").locator(".row > .text")).to_contain_text(["Porto", "Lisbon"])
    assert page_sample.SECRET not in await page.content()
    for choice, gone in (("Keep the later", "I live in Porto."), ("Keep the earlier", "I live in Lisbon.")):
        await press(page, choice)
        await told(page, "Kept")
        assert set(before) - set(await contents(memory)) == {gone}
        await press(page, "Undo")
        await told(page, "Undone")
    await press(page, "Settle all 4")
    await told(page, "Settled 4 findings")
    await expect(page.get_by_text("Nothing to review")).to_be_visible()
    await press(page, "Undo")
    await expect(page.locator(".finding")).to_have_count(4)
    assert await contents(memory) == before


async def test_a_finding_is_not_settled_over_an_unseen_edit(page, url, memory):
    await page_sample.add_doubts(memory)
    await page.goto(f"{url}#view=review")
    id = await rows(page, "Porto").get_attribute("data-row")
    await memory.update_memory(id, "My sister studies in Porto.", topic="sister")
    await press(page, "Keep the later")
    await told(page, "nothing was done")
    assert "My sister studies in Porto." in await contents(memory)


async def test_marks_are_in_rows_filters_and_the_form(page, url, memory):
    await page_sample.add_doubts(memory)
    colleague = memory.restricted_to(Grant("id", ("default",), can_write=True, name="laptop"))
    await colleague.store_memory("Allergic to penicillin", topic="allergy", cues=["antibiotic"], pinned=True)
    await page.goto(f"{url}#view=memories")
    await press(page, "Filters")
    filters = page.locator(".filters")
    for mark, text in (("Outdated", "Porto"), ("Passed", "dentist"), ("Pinned", "penicillin")):
        await filters.get_by_label("Marked").select_option(label=mark)
        await expect(rows(page).locator(".text")).to_contain_text([text])
        await expect(rows(page).locator(".mark")).to_have_text([mark])
    for label, value in (("Topic", "Allergy"), ("Cues", "Antibiotic"), ("Written by", "laptop")):
        await press(page, "Clear")
        await expect(rows(page)).to_have_count(7)
        await filters.get_by_label(label).fill(value)
        await expect(rows(page)).to_have_count(1)
    for shown in ("allergy", "Cues: antibiotic", "written by laptop"):
        await expect(rows(page)).to_contain_text(shown)
    await rows(page).press("e")
    await expect(panel(page)).to_contain_text("written by laptop")
    await panel(page).get_by_label("Pinned").uncheck()
    await panel(page).get_by_label("Topic").fill("")
    await panel(page).get_by_label("Cues").fill("antibiotic, infection")
    await press(page, "Save")
    await told(page, "Saved")
    (hit,) = (await memory.search_memory("penicillin"))["results"]
    assert (hit.get("pinned"), hit.get("topic"), hit["cues"]) == (None, None, ["antibiotic", "infection"])


async def test_a_fact_s_versions_are_one_story(page, url, memory):
    first = await memory.store_memory("I live in Braga.", topic="home city", occurred_at="2019-01-01")
    await memory.store_memory("I live in Faro.", topic="home city", occurred_at="2021-01-01", supersedes=first["id"])
    await memory.store_memory("I live in Porto.", topic="home city", occurred_at="2023-01-01")
    await memory.store_memory("I live in Lisbon.", topic="home city", occurred_at="2025-01-01")
    await page.goto(f"{url}#view=memories")
    await expect(rows(page, "Faro")).to_contain_text("Was: I live in Braga.")
    story = page.locator(".history .text")
    await rows(page, "Faro").click()
    await expect(story).to_contain_text(["Lisbon", "Porto", "Faro", "Braga"])
    await rows(page, "Porto").click()
    await expect(story).to_contain_text(["Lisbon", "Porto", "Faro"])
    await expect(panel(page).locator(".banner")).to_contain_text("outdated by “I live in Lisbon”")
    await press(page, "Replace it with that")
    await expect(panel(page).locator(".banner")).to_contain_text("replaced by “I live in Lisbon”")
    await go(page, "Briefing")
    await expect(rows(page).locator(".text")).to_have_text(["I live in Lisbon."])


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
