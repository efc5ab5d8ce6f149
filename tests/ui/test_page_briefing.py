"""What a conversation and a coding session are told."""

import page_sample
from page_support import IN_BROWSER, ON_OTHER_STORES, expect, fields, press, rows, told
from support import contents

pytestmark = IN_BROWSER
IDS = "rows => rows.map(row => row.dataset.row)"


def belief(page, text):
    return page.locator(".belief", has_text=text)


async def exact_words(page):
    await page.get_by_text("The exact words").click()
    return await page.locator("details pre").text_content()


async def test_the_first_view_is_what_a_conversation_is_told_and_what_did_not_fit(page, url, memory, edited):
    await page_sample.add_doubts(memory)
    await memory.store_memory("I take ramipril every morning.", topic="medication", pinned=True)
    await memory.store_memory("I take a statin every morning.", topic="medication")
    extra = [await memory.store_memory(f"Shelf {number} holds {'spare parts, ' * 20}") for number in range(20)]
    context = await memory.get_context()
    await page.goto(url)
    await expect(page.locator(".group h2")).to_have_text(list(context["sections"]))
    assert await rows(page).evaluate_all(IDS) == [id for ids in context["sections"].values() for id in ids]
    await expect(page.locator(".group").first).to_contain_text("ramipril")
    assert await exact_words(page) == context["context"]
    await page.get_by_text("What did not fit").click()
    await expect(page.locator(".not-told [data-row]").first).to_be_visible()
    left_out = set(await page.locator(".not-told [data-row]").evaluate_all(IDS))
    assert left_out.isdisjoint(context["ids"])
    assert {each["id"] for each in extra} <= left_out | set(context["ids"])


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


async def test_a_line_is_ended_and_stays_as_history(page, url, memory):
    await memory.store_memory("Wears a cast")
    await page.goto(url)
    await press(belief(page, "cast"), "End")
    await expect(page.get_by_text("Nothing to tell yet")).to_be_visible()
    assert (await memory.search_memory("cast"))["results"][0]["passed"]


async def test_ending_a_plan_that_has_not_started_offers_to_delete_it(page, url, memory):
    await memory.store_memory("Flight to Oslo", starts_at="2900-03-15")
    await page.goto(url)
    await press(belief(page, "Oslo"), "End")
    await press(page.get_by_role("dialog"), "Delete it")
    await told(page, "Deleted “Flight to Oslo”")
    assert await contents(memory) == []


async def test_tomorrow_in_a_correction_counts_from_the_correction(page, url, memory):
    await memory.store_memory("The plumber is coming.", occurred_at="2020-01-01")
    await page.goto(url)
    await press(belief(page, "plumber"), "Correct")
    await page.get_by_label("Text").fill("The plumber is coming tomorrow.")
    await press(page, "Save")
    await expect(page.locator(".group", has_text="Coming up")).to_contain_text("coming tomorrow")


async def test_a_global_memory_is_marked_for_the_hooks_of_a_project(page, url, memory):
    project = "shop-74f7a756"
    await memory.store_memory("The shop is built with Django.", namespace=project)
    id = (await memory.store_memory("Indents with tabs.", tags=["style"]))["id"]
    await memory.store_memory("Is allergic to nuts.")
    await page.goto(url)
    await page.get_by_label("Told to").select_option(project)
    await expect(rows(page)).to_contain_text(["Django"])
    await page.get_by_text("not marked for hooks (2)").click()
    await press(belief(page, "tabs"), "Mark for hooks")
    await expect(page.locator(".group h2")).to_have_text(["This project", "How the user works"])
    assert await exact_words(page) == (await memory.recall_for_session(namespace=project))["context"]
    assert await fields(memory, id, "tags") == [["style", "coding"]]
    await press(belief(page, "Django"), "Delete")
    await told(page, "Deleted")
    assert await contents(memory, namespace=project) == []
