"""Edits, drafts and undo, while other clients write too."""

import pytest
from page_sample import SECRET
from page_support import IN_BROWSER, ON_OTHER_STORES, come_back, dialog, expect, fields, go, panel, press, rows, told
from support import contents

pytestmark = IN_BROWSER


async def start_editing(page, url, memory, text="I live in Porto"):
    stored = await memory.store_memory("I live in Lisbon", tags=["home"])
    await page.goto(f"{url}#view=memories")
    await rows(page).press("e")
    await page.get_by_label("Text").fill(text)
    return stored["id"]


@ON_OTHER_STORES
@pytest.mark.parametrize(
    ("choice", "left"),
    [
        ("Save mine", ["I live in Porto"]),
        ("Keep theirs", ["I live in Faro"]),
        ("Save as new", ["I live in Faro", "I live in Porto"]),
    ],
)
async def test_two_edits_of_one_text_are_both_shown(page, url, memory, choice, left):
    id = await start_editing(page, url, memory)
    await panel(page).get_by_label("Topic").fill("home city")
    await memory.update_memory(id, "I live in Faro", category="theirs")
    await press(page, "Save")
    await expect(page.locator(".version")).to_contain_text(["I live in Faro", "I live in Porto"])
    assert await contents(memory) == ["I live in Faro"]
    await press(page, choice)
    await told(page, "Saved")
    assert sorted(await contents(memory)) == left
    assert await fields(memory, id, "category", "tags") == ["theirs", ["home"]]
    assert (await memory.search_memory())["results"][0]["topic"] == "home city"


async def test_a_choice_does_not_overwrite_a_third_edit(page, url, memory):
    id = await start_editing(page, url, memory)
    await memory.update_memory(id, "I live in Faro")
    await press(page, "Save")
    await expect(page.locator(".version").first).to_contain_text("Faro")
    await memory.update_memory(id, "I live in Braga")
    await press(page, "Save mine")
    await expect(page.locator(".version").first).to_contain_text("Braga")
    assert await contents(memory) == ["I live in Braga"]


@pytest.mark.parametrize(
    ("fate", "choice", "keeps_id"),
    [
        ("deleted", "Bring it back with my text", True),
        ("deleted", "Save as new", False),
        ("replaced", "Bring it back with my text", True),
        ("erased", "Save as new", False),
    ],
)
async def test_an_edit_outlives_its_memory(page, url, memory, fate, choice, keeps_id):
    id = await start_editing(page, url, memory)
    if fate == "replaced":
        await memory.store_memory("Moved to Faro", supersedes=id)
    else:
        await memory.delete_memory(id, erase=fate == "erased")
    await press(page, "Save")
    await expect(page.locator(".conflict")).to_contain_text(f"was {fate} elsewhere")
    await press(page, choice)
    await expect(panel(page).locator(".lead")).to_have_text("I live in Porto")
    (hit,) = (await memory.search_memory(tags=["home"]))["results"]
    assert (hit["content"], hit["id"] == id) == ("I live in Porto", keeps_id)


async def test_history_does_not_restore_over_an_unseen_edit(page, url, memory, edited):
    await page.goto(f"{url}#view=memories")
    await rows(page, "Thursday").click()
    await expect(panel(page)).to_contain_text("History")
    await memory.update_memory(edited, "Atlas is deployed on Fridays.")
    await press(page, "Bring back this text, of revision 1")
    await told(page, "changed elsewhere")
    await expect(panel(page).locator(".lead")).to_contain_text("Fridays")
    assert await fields(memory, edited, "content") == ["Atlas is deployed on Fridays."]


async def test_a_repeated_text_adds_its_details_and_asks_before_replacing_any(page, url, memory):
    id = (await memory.store_memory("Likes tea", tags=["drinks"], category="food"))["id"]
    await page.goto(url)
    for label, value in (("Tags", "morning"), ("Category", "habits")):
        await press(page, "New memory")
        await page.get_by_label("Text").fill("Likes tea")
        await panel(page).get_by_label(label).fill(value)
        await press(page, "Save")
        await expect(page.locator("#toasts, .conflict").filter(has_text="stored already")).to_be_visible()
    await expect(page.locator(".version")).to_contain_text(["food", "habits"])
    assert await fields(memory, id, "tags", "category") == [["drinks", "morning"], "food"]
    await press(page, "Save mine")
    await told(page, "Saved")
    assert await fields(memory, id, "tags", "category") == [["drinks", "morning"], "habits"]


async def test_staying_with_a_draft_stays_in_its_namespace(page, url, memory):
    await memory.store_memory("At work", namespace="work")
    await page.goto(url)
    await press(page, "New memory")
    await page.get_by_label("Text").fill("At home")
    await page.get_by_label("Namespace").select_option("work")
    await press(page.get_by_role("dialog"), "Cancel")
    await expect(page.get_by_label("Namespace")).to_have_value("default")
    await press(page, "Save")
    await told(page, "Saved")
    assert await contents(memory) == ["At home"]


async def test_undo_names_what_it_did_and_stays_in_the_namespace_shown(page, url, memory):
    await memory.store_memory("At work", namespace="work")
    await start_editing(page, url, memory)
    await press(page, "Save")
    await told(page, "Saved")
    await page.get_by_label("Namespace").select_option("work")
    await rows(page, "At work").press("u")
    await told(page, "Nothing here to undo")
    assert await contents(memory) == ["I live in Porto"]
    await rows(page).press("Delete")
    await told(page, "Deleted")
    await page.keyboard.press("u")
    await told(page, "Undone: Deleted “At work”")


async def test_an_undo_that_cannot_act_says_so(page, url, memory):
    id = await start_editing(page, url, memory)
    await press(page, "Save")
    await told(page, "Saved")
    await memory.update_memory(id, "I live in Faro")
    await press(page, "Undo")
    await told(page, "Nothing was taken back. 1 memory changed again since")
    await expect(page.locator("#toasts li")).to_have_text("“I live in Faro”")
    await expect(page.locator("#toasts")).not_to_contain_text(id)


async def test_a_double_click_acts_once(browser, page, url, memory, edited):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright sends Firefox two single clicks, with no click count.")
    # Slow enough for the page to be redrawn between the clicks.
    delay = 150
    await memory.update_memory(edited, "Atlas is deployed on Fridays.")
    await page.goto(f"{url}#view=checkpoints")
    await page.get_by_role("button", name="Create checkpoint").dblclick(delay=delay)
    await told(page, "Created")
    await go(page, "Memories")
    await rows(page, "Fridays").click()
    await page.get_by_label("Bring back this text, of revision 1").dblclick(delay=delay)
    await told(page, "Brought back")
    await rows(page, "A grey cat").click()
    await page.get_by_label("New observation").fill("Sleeps all day")
    await panel(page).get_by_role("button", name="Add").first.dblclick(delay=delay)
    await told(page, "Added")
    assert len((await memory.list_checkpoints())["checkpoints"]) == 2
    assert len((await memory.get_memory(edited))["history"]) == 4
    assert (await memory.get_entities("Miso"))["entities"][0]["observations"] == ["A grey cat", "Sleeps all day"]


async def test_typed_text_outlives_a_change_of_view_and_a_redraw(page, url, memory):
    await memory.store_entity("Miso", "pet")
    await page.goto(f"{url}#view=checkpoints")
    await page.get_by_label("Checkpoint name").fill("Before the move")
    await go(page, "Entities")
    await rows(page).press("Enter")
    await page.get_by_label("New observation").fill("Sleeps")
    await go(page, "Checkpoints")
    await expect(page.get_by_label("Checkpoint name")).to_have_value("Before the move")
    await go(page, "Entities")
    await rows(page).press("Enter")
    await page.get_by_label("New observation").press("End")
    await memory.store_entity("Miso", observations=["Grey"])
    await page.evaluate("dispatchEvent(new Event('focus'))")
    await expect(panel(page).locator(".facts").first).to_contain_text("Grey")
    await page.keyboard.type(" all day")
    await page.keyboard.press("Enter")
    await told(page, "Added “Sleeps all day”")
    await expect(page.get_by_label("New observation")).to_have_value("")
    await press(page, "Undo")
    await told(page, "Undone")
    assert (await memory.get_entities("Miso"))["entities"][0]["observations"] == ["Grey"]


async def test_memories_deleted_together_leave_their_saved_session(page, url, memory):
    for text in ("First", "Second"):
        await memory.store_memory(text, "short_term", session="work")
    await memory.save_session("work")
    await page.goto(f"{url}#view=memories")
    await page.get_by_role("checkbox", name="Select").first.check()
    await press(page, "Select all shown")
    await press(page, "Delete selected")
    await told(page, "Deleted 2")
    await memory.resume_session("work")
    assert await contents(memory) == []


@ON_OTHER_STORES
async def test_an_entity_comes_back_with_the_relations_to_it(page, url, memory):
    await memory.store_entity("Lisbon", "place")
    await memory.store_entity("Miso", "pet", relations=[{"type": "lives in", "target": "Lisbon"}])
    await memory.create_relations([{"from": "Tram 28", "to": "Lisbon", "relationType": "crosses"}])
    before = (await memory.read_graph())["relations"]
    await page.goto(f"{url}#view=memories")
    await rows(page, "Lisbon (place)").click()
    await press(page, "Delete")
    await told(page, "Deleted")
    await memory.store_entity("Miso", observations=["Added meanwhile"])
    await press(page, "Bring back")
    await told(page, "Brought back")
    assert sorted(map(str, (await memory.read_graph())["relations"])) == sorted(map(str, before))
    assert (await memory.get_entities("Miso"))["entities"][0]["observations"] == ["Added meanwhile"]


@ON_OTHER_STORES
async def test_a_restore_does_only_what_was_shown(page, url, memory):
    await memory.create_checkpoint("Empty")
    await memory.store_memory("Seen")
    await page.goto(f"{url}#view=checkpoints")
    await rows(page).click()
    await expect(page.locator(".preview .removed")).to_have_count(1)
    await memory.store_memory("Unseen")
    await press(page, "Restore")
    await told(page, "Nothing was done")
    await expect(page.locator(".preview .removed")).to_have_count(2)
    assert await contents(memory) == ["Unseen", "Seen"]
    await press(page, "Restore")
    await told(page, "Restored")
    assert await contents(memory) == []


async def test_an_erase_does_only_what_was_shown(page, url, memory):
    id = (await memory.store_memory("Seen"))["id"]
    await page.goto(f"{url}#view=memories")
    await rows(page).click()
    await press(page, "Erase…")
    await expect(page.get_by_role("dialog")).to_contain_text("Seen")
    await memory.update_memory(id, "Rewritten")
    await press(page.get_by_role("dialog"), "Erase")
    await expect(page.get_by_role("dialog")).to_contain_text("Rewritten")
    assert await contents(memory) == ["Rewritten"]


async def test_a_delete_shows_a_change_made_elsewhere_first(page, url, memory):
    id = (await memory.store_memory("The rent is 900"))["id"]
    await page.goto(url)
    await expect(rows(page)).to_have_count(1)
    await memory.update_memory(id, "The rent is 950")
    await press(page, "Delete")
    await expect(dialog(page).locator("blockquote")).to_have_text(["The rent is 900", "The rent is 950"])
    assert await contents(memory) == ["The rent is 950"]
    await press(dialog(page), "Delete it")
    await told(page, "Deleted “The rent is 950”")
    assert await contents(memory) == []


async def test_delete_selected_takes_what_has_left_the_list_and_names_what_stays(page, url, memory):
    ids = [(await memory.store_memory(text))["id"] for text in ("Plain", "Edited", "Removed")]
    await page.set_viewport_size({"width": 1280, "height": 500})
    await page.goto(f"{url}#view=memories")
    await page.get_by_role("checkbox", name="Select").first.check()
    await press(page, "Select all shown")
    await memory.add_messages("chat", [{"role": "user", "content": f"Line {number}"} for number in range(45)])
    await come_back(page)
    await expect(rows(page)).to_have_count(40)
    await memory.update_memory(ids[1], "Edited elsewhere")
    await memory.delete_memory(ids[2])
    await press(page, "Delete selected")
    await told(page, "Deleted 1 memory. 1 memory had been deleted or replaced already. Not deleted")
    await expect(page.locator("#toasts li")).to_have_text("“Edited elsewhere”")
    assert await contents(memory, memory_type="long_term") == ["Edited elsewhere"]


async def test_an_earlier_text_comes_back_alone(page, url, memory):
    id = (await memory.store_memory("Likes tea"))["id"]
    await memory.update_memory(id, "Likes coffee")
    await memory.update_memory(id, pinned=True, topic="drinks")
    await page.goto(url)
    await rows(page).click()
    await press(page, "Bring back this text, of revision 1")
    await told(page, "Brought back")
    assert await fields(memory, id, "content", "pinned", "topic") == ["Likes tea", True, "drinks"]


@pytest.mark.parametrize("memory_type", ["long_term", "episodic"])
async def test_a_dated_text_that_is_added_again_is_the_same_memory(page, url, memory, memory_type):
    await memory.store_memory("Moved to Lisbon", memory_type, occurred_at="2021-05-03T10:00:00Z", session="import")
    await page.goto(url)
    await press(page, "New memory")
    await page.get_by_label("Text").fill("Moved to Lisbon")
    await press(page, "Save")
    await told(page, "stored already")
    assert await contents(memory) == ["Moved to Lisbon"]


async def test_an_erase_shows_an_entity_that_repeats_it_and_a_memory_with_its_rare_word(page, url, memory):
    await memory.store_entity("Gym", observations=["Opens at six", "The locker combination is okapi-4242"])
    await memory.store_memory("A friend saw a tapir")
    await memory.store_memory("The locker combination is okapi-4242, by the tapir poster")
    await page.goto(f"{url}#view=memories")
    await rows(page, "poster").click()
    await press(page, "Erase…")
    quoted = ["poster", "Gym: Opens at six; The locker", "A friend saw a tapir"]
    await expect(dialog(page).locator("blockquote")).to_contain_text(quoted)


async def test_an_erase_names_what_goes_and_what_stays_beforehand(page, url, memory):
    old = await memory.store_memory("The locker combination is quagga-17")
    await memory.store_memory("The locker combination is okapi-4242", supersedes=old["id"])
    await memory.store_memory("Gym: the locker combination is okapi-4242", namespace="sport")
    await page.goto(f"{url}#view=memories")
    await rows(page).click()
    await press(page, "Erase…")
    await expect(dialog(page).locator("blockquote")).to_contain_text(["okapi-4242", "quagga-17", "Gym: the locker"])
    await expect(dialog(page)).to_contain_text("It may stay in the namespace sport")
    await press(dialog(page), "Erase")
    await told(page, "Copies may stay in the namespace sport")


async def test_memories_move_to_another_namespace_and_back(page, url, memory):
    for text in ("First", "Second"):
        await memory.store_memory(text)
    await page.goto(f"{url}#view=memories")
    await page.get_by_role("checkbox", name="Select").first.check()
    await press(page, "Move selected…")
    await page.keyboard.type("work")
    await page.keyboard.press("Enter")
    await told(page, "Moved “Second” to work")
    assert (await contents(memory), await contents(memory, namespace="work")) == (["First"], ["Second"])
    await go(page, "Changes")
    await page.get_by_role("button", name="Undo…").first.click()
    await expect(page.locator(".preview .text")).to_have_text(["Second", "Second"])
    await press(page, "Undo this change")
    await told(page, "Undone")
    assert (await contents(memory), await contents(memory, namespace="work")) == (["Second", "First"], [])


async def test_a_credential_is_masked_until_clicked_and_an_edit_keeps_it(page, url, memory):
    id = (await memory.store_memory(f"The deploy token is {SECRET} for now"))["id"]
    await page.goto(f"{url}#view=memories")
    await page.get_by_role("searchbox").fill("deploy token")
    await expect(rows(page).locator("mark").first).to_be_visible()
    await rows(page).click()
    await expect(panel(page).locator(".lead")).to_contain_text("[credential hidden]")
    assert SECRET not in await page.content()
    await press(panel(page), "[credential hidden]")
    await expect(panel(page).locator(".lead")).to_contain_text(SECRET)
    await press(page, "Hide credentials")
    await press(page, "Edit")
    await page.get_by_label("Text").press("Control+End")
    await page.keyboard.type(", in CI")
    await press(page, "Save")
    await told(page, "Saved")
    assert SECRET not in await page.content()
    assert await fields(memory, id, "content") == [f"The deploy token is {SECRET} for now, in CI"]
