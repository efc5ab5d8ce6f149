"""The page, used as a person would."""

import re

import page_sample
import pytest
from page_support import IN_BROWSER, ON_OTHER_STORES, VIEWS, expect, go, panel, press, rows, told
from support import contents

pytestmark = IN_BROWSER
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp; </script>'


@pytest.mark.parametrize("embedder_name", ["local"])
async def test_searching_and_filtering(page, url, memory, edited):
    await page.goto(f"{url}#view=memories")
    await expect(rows(page)).to_have_count(22)
    await page.keyboard.type("garl")
    await expect(rows(page).first.locator("mark")).to_have_text("garlic")
    await page.get_by_role("searchbox").fill("what can my pet not eat?")
    await expect(rows(page).first).to_contain_text("allergic to chicken")
    await page.get_by_role("searchbox").fill("")
    await press(page, "Episodic 5")
    await expect(rows(page)).to_have_count(5)
    await press(page, "Filters")
    await expect(page.locator("#tags-choices [value=garden]")).to_have_count(1)
    await page.get_by_label("Tags").fill("beacon")
    await page.keyboard.press("Enter")
    await page.keyboard.type("release")
    await expect(rows(page)).to_contain_text(["Moved the Beacon"])
    await expect(rows(page)).to_have_count(1)
    await press(page, "Clear")

    # In the browser's zone this is the morning of 2 March.
    await memory.store_memory("Late in UTC", "episodic", occurred_at="2020-03-01T23:00:00Z")
    await page.get_by_label("To", exact=True).fill("2020-03-01")
    await expect(page.get_by_text("Nothing matches")).to_be_visible()
    await page.get_by_label("To", exact=True).fill("2020-03-02")
    await expect(rows(page)).to_contain_text(["Late in UTC"])
    await page.get_by_label("From").fill("2021-01-01")
    await expect(page.get_by_role("alert")).to_contain_text("swap them")


@ON_OTHER_STORES
async def test_editing_and_history(page, url, memory, edited):
    before = (await memory.get_memory(edited))["memory"]
    await page.goto(f"{url}#view=memories")
    await rows(page, "Thursday").click()
    await expect(panel(page).locator("ins")).to_have_text("Thursday")
    await press(page, "Edit")
    await page.get_by_label("Text").fill(" ")
    await press(page, "Save")
    await expect(panel(page).get_by_role("alert")).to_contain_text("blank")
    await page.get_by_label("Text").fill("Atlas is deployed daily.")
    for tag in ("atlas", "release"):
        await press(page, f"Remove “{tag}”")
    await page.keyboard.press("Escape")
    await press(page.get_by_role("dialog"), "Cancel")
    await memory.update_memory(edited, category="set elsewhere")
    await press(page, "Save")
    await expect(rows(page, "deployed daily")).to_be_visible()
    after = (await memory.get_memory(edited))["memory"]
    changes = {"content": "Atlas is deployed daily.", "tags": [], "category": "set elsewhere"}
    assert after == before | changes | {"updated_at": after["updated_at"]}
    await press(page, "Bring back this text, of revision 1")
    await expect(rows(page, "Tuesday mornings")).to_be_visible()


@ON_OTHER_STORES
async def test_deleting_undoing_and_erasing(page, url, memory, edited):
    await page.goto(f"{url}#view=memories")
    for text in ("garlic", "Vienna"):
        await page.get_by_role("listitem").filter(has_text=text).get_by_role("checkbox").check()
    await press(page, "Delete selected")
    await expect(rows(page)).to_have_count(20)
    await press(page, "Undo")
    await expect(rows(page)).to_have_count(22)

    await rows(page, "Thursday").click()
    await press(page, "Delete")
    await expect(panel(page)).to_contain_text("This memory was deleted")
    await go(page, "Changes")
    await rows(page, "Thursday").first.click()
    await press(page, "Erase…")
    await press(page.get_by_role("dialog"), "Cancel")
    await press(page, "Bring back")
    await told(page, "Brought back")
    assert not (await memory.get_memory(edited))["deleted"]
    await press(page, "Erase…")
    await press(page.get_by_role("dialog"), "Erase")
    await expect(page.locator(".change").first).to_contain_text("Erased")
    await told(page, "Erased for good")
    assert "mornings" not in await page.content()
    await memory.restore_checkpoint("Before the new schedule")
    assert not [text for text in await contents(memory) if "mornings" in text]


async def test_the_keyboard_alone_is_enough(page, url, memory):
    await page.goto(f"{url}#view=memories")
    await expect(page.get_by_text("No memories yet")).to_be_visible()
    await page.keyboard.press("Escape")
    for text in ("First note", "Second note"):
        await page.keyboard.press("n")
        await expect(page.get_by_label("Text")).to_be_focused()
        await page.keyboard.type(text)
        await page.keyboard.press("Control+Enter")
        await expect(panel(page).locator(".lead")).to_have_text(text)
        await expect(rows(page, text)).to_be_visible()
        await page.keyboard.press("Escape")
        await expect(rows(page, text)).to_be_focused()
    await page.keyboard.press("j")
    await page.keyboard.press("Delete")
    await expect(rows(page)).to_have_count(1)
    await expect(rows(page, "Second")).to_be_focused()
    await page.keyboard.press("u")
    await expect(rows(page)).to_have_count(2)
    await page.keyboard.press("e")
    await expect(page.get_by_label("Text")).to_be_focused()
    await page.keyboard.type(", edited")
    await page.keyboard.press("Control+Enter")
    await expect(panel(page).locator(".lead")).to_contain_text("edited")
    assert await contents(memory) == ["Second note, edited", "First note"]
    await page.keyboard.press("4")
    await expect(page).to_have_title(re.compile("Timeline"))
    await page.keyboard.press("/")
    await expect(page.get_by_role("searchbox")).to_be_focused()
    await expect(rows(page)).to_have_count(2)
    await page.keyboard.press("ArrowDown")
    for key in ("x", "j", "x", "Delete"):
        await page.keyboard.press(key)
    await told(page, "Deleted 2 memories")
    await page.keyboard.press("?")
    await expect(page.get_by_role("dialog")).to_contain_text("Undo")


async def test_the_timeline_opens_periods_and_loads_as_it_scrolls(page, url, memory):
    days = [f"2024-{month:02}-{day:02}T20:00:00Z" for month in range(1, 11) for day in range(1, 11)]
    days += ["2023-01-31T20:00:00Z"]
    await memory.add_messages("diary", [{"role": "user", "content": day, "occurred_at": day} for day in days])
    await page.goto(f"{url}#view=timeline")
    await expect(rows(page)).to_have_count(40)
    for total in (80, 101):
        await rows(page).last.scroll_into_view_if_needed()
        await expect(rows(page)).to_have_count(total)
    assert await rows(page).locator(".text").all_inner_texts() == sorted(days, reverse=True)
    await press(page, "Feb 2024: 10 memories")
    await expect(rows(page)).to_have_count(10)
    await expect(page.locator(".day").first).to_contain_text("11 February 2024")
    await press(page, "All time")
    await press(page, "Feb 2023: 1 memory")
    await expect(rows(page)).to_have_count(1)


async def test_the_graph_leads_to_entities_and_edits_them(page, url, memory, edited):
    await page.goto(f"{url}#view=entities")
    await expect(page.locator(".edge")).to_have_count(10)
    await page.get_by_role("searchbox").fill("lisb")
    await expect(page.locator(".node")).to_have_text(["Lisbon", "Platform team", "Miso"])
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await press(panel(page), "Miso")
    await expect(panel(page)).to_contain_text("A grey cat")
    await page.get_by_label("New observation").fill("Sleeps all day")
    await page.keyboard.press("Enter")
    await expect(panel(page).locator(".facts").first).to_contain_text("Sleeps all day")
    await page.get_by_label("Remove observation").first.click()
    await expect(page.get_by_label("Remove observation")).to_have_count(1)
    await page.get_by_label("Remove relation").click()
    await expect(page.locator(".node")).to_have_text(["Lisbon", "Platform team"])
    (miso,) = (await memory.get_entities("Miso"))["entities"]
    assert (miso["observations"], miso["relations"]) == (["Sleeps all day"], [])


@ON_OTHER_STORES
async def test_a_restore_is_previewed_and_can_be_undone(page, url, memory, edited):
    await memory.delete_memory(matching="boiler")
    await memory.store_memory("Added later")
    before = await contents(memory)
    await page.goto(f"{url}#view=checkpoints")
    await page.get_by_label("Checkpoint name").fill("Just now")
    await press(page, "Create checkpoint")
    await rows(page, "Just now").click()
    await expect(panel(page)).to_contain_text("No memory would change")
    await press(page, "Delete checkpoint")
    await expect(rows(page)).to_have_count(1)
    await rows(page).click()
    await expect(page.locator(".preview .added")).to_contain_text(["boiler", "Tuesday"])
    await expect(page.locator(".preview .removed")).to_contain_text(["Thursday", "Added later"])
    assert await contents(memory) == before
    await press(page, "Restore")
    await told(page, "Restored")
    assert "Added later" not in await contents(memory)
    await go(page, "Changes")
    await page.get_by_role("button", name="Undo…").first.click()
    await press(page, "Undo this change")
    await told(page, "Undone")
    assert await contents(memory) == before


async def test_markup_stays_text_everywhere(page, url, memory):
    await memory.create_checkpoint(MARKUP)
    await memory.store_entity(MARKUP, MARKUP, observations=[MARKUP], relations=[{"type": MARKUP, "target": "<i>"}])
    fields = dict.fromkeys(("topic", "cues", "tags", "category", "author", "session", "source"), MARKUP)
    await memory.store_memory(MARKUP, metadata={MARKUP: MARKUP}, **fields)
    await memory.through(MARKUP).add_messages(MARKUP, [{"role": "user", "content": f"Said {MARKUP}"}])
    await memory.store_memory(f"{MARKUP} {page_sample.SECRET}")
    await page.goto(f"{url}#view=memories")
    await page.get_by_role("searchbox").fill(MARKUP)
    await expect(page.locator("mark").first).to_be_visible()
    for view in VIEWS:
        await go(page, view)
        await rows(page).first.press("Enter")
        await expect(panel(page)).to_contain_text(MARKUP)
        await expect(page.locator(":is(main, aside) :is(img, b, script)")).to_have_count(0)


async def test_namespaces_and_writes_from_elsewhere(page, url, memory):
    await memory.store_memory("At home")
    await memory.store_memory("At work", namespace="work & play")
    await page.goto(f"{url}#view=memories")
    await page.get_by_label("Namespace").select_option("work & play")
    await expect(rows(page)).to_contain_text(["At work"])
    await page.reload()
    await expect(page.get_by_label("Namespace")).to_have_value("work & play")
    await memory.store_memory("Written by an assistant", namespace="work & play")
    await page.evaluate("dispatchEvent(new Event('focus'))")
    await expect(rows(page)).to_have_count(2)
    await rows(page, "At work").press("Delete")
    await told(page, "Deleted")
    assert await contents(memory, namespace="work & play") == ["Written by an assistant"]
    assert await contents(memory) == ["At home"]


async def test_a_lost_connection_is_said_and_keeps_the_draft(page, url, memory):
    await page.goto(url)
    await press(page, "New memory")
    await page.get_by_label("Text").fill("Not lost")
    await page.route("**/api/*", lambda route: route.abort())
    await press(page, "Save")
    await expect(panel(page).get_by_role("alert")).to_contain_text("not answering")
    await page.unroute("**/api/*")
    await press(page, "Save")
    await told(page, "Saved")
    assert await contents(memory) == ["Not lost"]


async def test_it_follows_the_theme(page, url, browser):
    await page.goto(url)
    await expect(page.get_by_role("main")).to_have_css("background-color", "rgb(255, 255, 255)")
    if browser.browser_type.name == "chromium":
        await page.emulate_media(color_scheme="dark")
    else:
        # Firefox cannot be told from outside.
        await page.evaluate("document.documentElement.style.colorScheme = 'dark'")
    await expect(page.get_by_role("main")).to_have_css("background-color", "rgb(25, 29, 28)")


async def test_it_fits_a_phone(page, url, memory, edited):
    await memory.store_memory("x" * 500, tags=["y" * 200], topic="z" * 200, cues=["w" * 200], pinned=True)
    await memory.add_messages("v" * 200, [{"role": "user", "content": "u" * 500}])
    await page_sample.add_doubts(memory)
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto(url)
    overflowing = "elements => elements.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.className)"
    for view in VIEWS:
        await go(page, view)
        await rows(page).first.press("Enter")
        await expect(panel(page)).to_be_focused()
        assert await page.locator("body, aside").evaluate_all(overflowing) == []
        await press(panel(page), "Close")
        assert await page.locator("body, nav, .controls, .scroller").evaluate_all(overflowing) == []
