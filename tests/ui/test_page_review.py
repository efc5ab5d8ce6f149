"""Answering the review's questions, and taking a verdict back."""

import page_sample
import pytest
from page_support import IN_BROWSER, ON_OTHER_STORES, dialog, expect, fields, go, panel, press, rows, told
from support import contents

import keepwell

pytestmark = IN_BROWSER


async def left(page, count):
    await expect(page.locator(".controls .note")).to_contain_text(f"{count} question")


async def two_homes(memory):
    porto = await memory.store_memory("I live in Porto.", topic="home city", occurred_at="2021-03-04")
    lisbon = await memory.through("Claude").store_memory(
        "I live in Lisbon.", topic="home city", occurred_at="2024-05-06"
    )
    return porto["id"], lisbon["id"]


@ON_OTHER_STORES
async def test_each_answer_is_one_key_and_can_be_undone(page, url, memory):
    await two_homes(memory)
    await page.goto(f"{url}#view=review")
    await expect(page.locator(".sides mark")).to_have_text(["Porto", "Lisbon"])
    await expect(page.locator(".sides .meta")).to_contain_text(["4 Mar 2021via python", "6 May 2024via Claude"])
    outcomes = {"a": ["I live in Lisbon."], "b": ["I live in Lisbon.", "I live in Porto."], "c": ["I live in Porto."]}
    for key, remaining in outcomes.items():
        await page.keyboard.press(key)
        await left(page, 0)
        assert await contents(memory) == remaining
        assert (await memory.review_memory())["findings"] == []
        await page.keyboard.press("u")
        await told(page, "Undone")
        await left(page, 1)


async def test_the_queue_counts_down_skips_and_reviews_only_once(page, url, memory):
    await page_sample.add_doubts(memory)
    before, reviews = await contents(memory), []
    page.on("request", lambda request: request.url.endswith("/questions") and reviews.append(request))
    await page.goto(f"{url}#view=review")
    await left(page, 4)
    assert page_sample.SECRET not in await page.content()
    for key, count in (("a", 3), ("s", 2), ("a", 1)):
        await page.keyboard.press(key)
        await left(page, count)
    assert len(reviews) == 1
    assert "[credential removed]" in "".join(await contents(memory))
    await press(page, "Ask the 1 skipped again")
    await left(page, 2)
    for count in (3, 4):
        await press(page, "Undo")
        await left(page, count)
    assert await contents(memory) == before


async def test_a_credential_is_kept_for_good_and_a_new_tag_is_not_lost(page, url, memory):
    id = (await memory.store_memory(f"The staging deploy script reads {page_sample.SECRET} at night"))["id"]
    await page.goto(f"{url}#view=review")
    await left(page, 1)
    await memory.update_memory(id, tags=["shop"])
    await press(page, "Keep it")
    await told(page, "nothing was done")
    await page.reload()
    await left(page, 1)
    await page.keyboard.press("d")
    await left(page, 0)
    await page.reload()
    await left(page, 0)
    assert await fields(memory, id, "tags") == [["shop", "credential-kept"]]


async def test_a_question_is_not_answered_over_an_unseen_edit(page, url, memory):
    porto, _ = await two_homes(memory)
    await page.goto(f"{url}#view=review")
    await left(page, 1)
    await memory.update_memory(porto, "My sister studies in Porto.", topic="sister")
    await press(page, "The later replaces the earlier")
    await told(page, "nothing was done")
    assert "My sister studies in Porto." in await contents(memory)


async def test_exact_duplicates_are_merged_after_a_preview_and_lose_nothing(page, url, memory):
    await two_homes(memory)
    for text in ("Drinks tea", "Owns a bicycle"):
        await memory.store_memory(text, topic=text, cues=["first"], tags=["old"], occurred_at="2020-01-01")
        kept = await memory.store_memory(text.upper(), tags=["new"])
    await page.goto(f"{url}#view=review")
    await press(page, "Merge exact duplicates…")
    await expect(dialog(page).locator("blockquote")).to_have_count(2)
    assert len(await contents(memory)) == 6
    await press(dialog(page), "Merge")
    await left(page, 1)
    assert len(await contents(memory)) == 4
    assert await fields(memory, kept["id"], "topic", "cues", "tags") == ["Owns a bicycle", ["first"], ["new", "old"]]
    await page.keyboard.press("u")
    await told(page, "Undone")
    assert len(await contents(memory)) == 6


async def test_an_entity_s_observation_is_asked_about_like_a_memory(page, url, memory):
    await memory.store_entity("Miso", "pet", observations=["eats salmon food", "is grey"])
    await memory.store_memory("Miso eats tuna food")
    await page.goto(f"{url}#view=review")
    await expect(rows(page).locator(".text")).to_have_text(["Miso: eats salmon food", "Miso eats tuna food"])
    await page.keyboard.press("a")
    await left(page, 0)
    assert (await memory.get_entities("Miso"))["entities"][0]["observations"] == ["is grey"]


@pytest.mark.parametrize(
    ("verdict", "given", "seen_from"),
    [
        ("supersedes", {}, {"Lisbon": "Replaces", "Porto": "Replaced by"}),
        ("supersedes", {"starts_at": "2999-01-01"}, {"Lisbon": "Will replace", "Porto": "Will be replaced by"}),
        ("also_true", {}, {"Lisbon": "Also true", "Porto": "Also true"}),
    ],
)
async def test_a_verdict_is_shown_on_both_memories_and_taken_back_on_either(
    page, url, memory, verdict, given, seen_from
):
    porto, lisbon = await two_homes(memory)
    await page.goto(f"{url}#view=changes")
    for city, label in seen_from.items():
        await memory.update_memory(lisbon, **{verdict: porto}, **given)
        await rows(page, city).last.click()
        await expect(panel(page).locator(".lead")).to_contain_text(city)
        await expect(page.locator(".verdicts strong")).to_have_text([label])
        await page.get_by_role("button", name="Take back").click()
        await expect(page.locator(".verdicts")).to_have_count(0)
        assert len(await contents(memory)) == 2
        assert len((await memory.review_memory())["findings"]) == 1


@pytest.mark.parametrize(
    ("here", "choice", "remaining"),
    [
        ("The rent is 950", "Keep this version", ["The rent is 950"]),
        ("The rent is 950", "Use the other version", ["The rent is 920"]),
        (None, "Keep it deleted", []),
        (None, "Bring back the edit", ["The rent is 920"]),
    ],
)
async def test_a_sync_s_conflict_is_shown_and_settled(page, url, memory, tmp_path, clock, here, choice, remaining):
    folder = tmp_path / "shared"
    folder.mkdir()
    id = (await memory.store_memory("The rent is 900"))["id"]
    async with keepwell.open(tmp_path / "laptop.db", embedder="none") as laptop:
        for machine in (memory, laptop):
            await machine.sync(folder, plain=True)
        await laptop.update_memory(id, "The rent is 920")
        clock(seconds=1)
        await (memory.update_memory(id, here) if here else memory.delete_memory(id))
        for machine in (laptop, memory):
            await machine.sync(folder, plain=True)
    await page.goto(f"{url}#view=changes")
    await expect(page.locator(".sync")).to_contain_text(f"Syncs through {folder} (not encrypted)")
    await page.get_by_role("link", name="Sync: 1 conflict").click()
    await expect(page.locator(".sides")).to_contain_text("The rent is 920")
    await press(page, choice)
    await left(page, 0)
    await go(page, "Changes")
    await expect(page.locator("#sync")).to_be_empty()
    assert await contents(memory) == remaining
