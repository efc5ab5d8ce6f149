"""Finding, editing and bringing back entities."""

import pytest
from page_sample import SECRET
from page_support import IN_BROWSER, dialog, expect, go, panel, press, rows, told

pytestmark = IN_BROWSER


async def relations(memory):
    return sorted(
        tuple(each[end] for end in ("from", "relationType", "to")) for each in (await memory.read_graph())["relations"]
    )


async def save(page, button, **typed):
    await page.get_by_label(button).first.click()
    for label, value in typed.items():
        await dialog(page).get_by_label(label).fill(value)
    await press(dialog(page), "Save")


async def test_a_name_a_type_and_each_fact_are_edited(page, url, memory):
    links = [{"type": "lives in", "target": "Porto"}]
    await memory.store_entity("Misu", "dog", attributes={"age": 3}, observations=["Grey", "Shy"], relations=links)
    await memory.store_entity("Ana", "person", relations=[{"type": "owns", "target": "Misu"}])
    await page.goto(f"{url}#view=memories")
    await rows(page, "Misu (dog)").click()
    await save(page, "Edit name and type", Name="ana")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("Another entity is called ana")
    await press(dialog(page), "Cancel")
    for button, typed in (
        ("Edit name and type", {"Name": "Miso", "Type": "cat"}),
        ("Edit attribute", {"Value": "4"}),
        ("Edit observation", {"Observation": "Black"}),
        ("Edit relation", {"Relation": "was born in"}),
    ):
        await save(page, button, **typed)
        await expect(dialog(page)).to_have_count(0)
    miso = {entity["name"]: entity for entity in (await memory.get_entities())["entities"]}.pop("Miso")
    assert (miso["entity_type"], miso["attributes"], miso["observations"]) == ("cat", {"age": 4}, ["Black", "Shy"])
    assert await relations(memory) == [("Ana", "owns", "Miso"), ("Miso", "was born in", "Porto")]
    history = page.locator(".history")
    await expect(history.locator("del")).to_have_text(["lives in Porto", "Grey", "age=3"])
    await expect(history.locator("ins")).to_have_text(["was born in Porto", "Black", "age=4"])
    await expect(history).to_contain_text("Name: Misu → Miso")
    await go(page, "Changes")
    await expect(rows(page).nth(1)).to_have_text("MisoGreyBlack")


async def test_a_rename_is_undone_in_one_step(page, url, memory):
    await memory.store_entity("Misu", "cat")
    await memory.store_entity("Ana", relations=[{"type": "owns", "target": "Misu"}])
    before = await memory.read_graph()
    await page.goto(f"{url}#view=memories")
    await rows(page, "Misu (cat)").click()
    await save(page, "Edit name and type", Name="Miso")
    await expect(dialog(page)).to_have_count(0)
    await press(page, "Undo")
    await told(page, "Undone")
    assert await memory.read_graph() == before


async def test_a_fact_with_a_credential_is_masked_and_edited_whole(page, url, memory):
    await memory.store_entity("CI", attributes={"password": "hunter2x"}, observations=[f"Uses {SECRET} to deploy"])
    await page.goto(f"{url}#view=entities")
    await rows(page).press("Enter")
    await expect(panel(page).locator(".facts .text")).to_contain_text(["[credential hidden]"] * 2)
    await press(page, "Edit observation")
    await expect(dialog(page).get_by_label("Observation")).to_have_value(f"Uses {SECRET} to deploy")
    await press(dialog(page), "Cancel")
    await press(page, "Remove observation")
    await told(page, "Removed")
    assert "hunter2x" not in await page.content()
    assert (await memory.get_entities("CI"))["entities"][0]["observations"] == []


@pytest.mark.parametrize("order", [("Lisbon", "Miso"), ("Miso", "Lisbon")])
async def test_two_related_entities_come_back_with_their_relation(page, url, memory, order):
    lisbon = await memory.store_entity("Lisbon", "place")
    miso = await memory.store_entity("Miso", "pet", relations=[{"type": "lives in", "target": "Lisbon"}])
    ids = {"Lisbon": lisbon["id"], "Miso": miso["id"]}
    for id in ids.values():
        await memory.delete_memory(id)
    await page.goto(f"{url}#view=changes")
    for name in order:
        await page.locator(f"[data-row={ids[name]}]").last.click()
        await expect(panel(page).locator(".lead")).to_contain_text(name)
        await press(page, "Bring back")
        await told(page, f"Brought back “{name}")
    assert await relations(memory) == [("Miso", "lives in", "Lisbon")]


async def test_a_name_is_found_without_its_accents(page, url, memory):
    for name in ("José Müller", "Joan"):
        await memory.store_entity(name, "person")
    await page.goto(f"{url}#view=entities")
    await page.get_by_role("searchbox").fill("jose mull")
    await expect(page.locator(".node")).to_have_text(["José Müller"])


async def test_a_dot_under_another_s_name_opens_its_own_entity(page, url, memory):
    for number in range(30):
        hub = [{"type": "knows", "target": "A rather long name 0"}]
        await memory.store_entity(f"A rather long name {number}", relations=hub)
    await page.set_viewport_size({"width": 1280, "height": 420})
    await page.goto(f"{url}#view=entities")
    await rows(page).first.press("Enter")
    await expect(panel(page)).to_contain_text("History")
    await press(page, "Graph")
    await expect(page.locator(".node")).to_have_count(30)
    covered = await page.locator(".node").evaluate_all(
        """nodes => nodes.flatMap(node => {
            const { x, y, width } = node.querySelector("circle").getBoundingClientRect();
            const centre = [x + width / 2, y + width / 2];
            const above = document.elementFromPoint(...centre).closest(".node");
            return above && above !== node ? [[node.ariaLabel, ...centre]] : [];
        })"""
    )
    assert covered
    for name, x, y in covered[:3]:
        await page.mouse.click(x, y)
        await expect(page.locator(".entity-name bdi")).to_have_text(name)
