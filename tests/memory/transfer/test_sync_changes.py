"""What travels between two machines, and what happens when both change the same thing."""

import pytest
from import_support import open_store
from sync_support import everything, files, history, holders, stores, sync_all, texts

from keepwell import AccessDenied, NotFound
from keepwell.access import tokens


async def shared(pair, folder, text="Has a car", **fields):
    stored = await pair[0].store_memory(text, **fields)
    await sync_all(folder, *pair)
    return stored["id"]


async def equal(pair):
    assert await everything(pair[0]) == await everything(pair[1])
    return await texts(pair[0])


async def test_every_field_and_namespace_travels(pair, folder):
    a, b = pair
    fields = {"topic": "home", "cues": ["post"], "pinned": True, "tags": ["x"], "metadata": {"n": [1, None]}}
    await a.store_memory(" Odd\r\n\0text\u2028\u202e 😀 ", namespace="Zoë's work", **fields)
    await a.store_memory("Buy wax", "short_term")
    await a.save_session("s1", [{"role": "user", "content": text} for text in ("ok", "Mites?", "ok")])
    await a.create_checkpoint("mine")
    sent, received, *later = await sync_all(folder, a, b)
    assert (sent["sent"], received["added"], received["sent"]) == (7, 5, 0)
    assert [(result["sent"], result["undo_steps"]) for result in later] == [(0, [])] * 2
    await equal(pair)
    assert await b.resume_session("s1") == await a.resume_session("s1")
    assert (await b.list_checkpoints())["checkpoints"] == []
    assert holders(folder, "\u202e") == []


async def test_a_sync_with_nothing_to_do_writes_nothing(pair, folder):
    await shared(pair, folder)
    await sync_all(folder, *pair)
    before = files(folder), [await pair[1].store.catch_up(name) for name in ("default", "/sync")]
    await sync_all(folder, *pair)
    assert before == (files(folder), [await pair[1].store.catch_up(name) for name in ("default", "/sync")])


async def test_deletes_and_their_undoing_travel(pair, folder):
    a, b = pair
    id = await shared(pair, folder)
    deleted = await b.delete_memory(id)
    await sync_all(folder, a, b)
    assert await equal(pair) == []
    await b.restore_checkpoint(deleted["undo"])
    await sync_all(folder, a, b)
    assert await equal(pair) == ["Has a car"]


async def test_a_supersession_travels_with_what_it_replaced(pair, folder):
    a, b = pair
    old = await a.store_memory("In Leeds")
    new = await a.store_memory("In York", supersedes=old["id"])
    await a.delete_memory((await a.store_memory("A passing thought"))["id"])
    await sync_all(folder, a, b)
    assert await equal(pair) == ["In York"]
    assert await history(b, new["id"]) == ["In Leeds", "In York"]
    assert holders(folder, "passing") == []


@pytest.mark.parametrize("order", [1, -1])
async def test_the_later_of_two_edits_wins_and_both_machines_keep_the_other(pair, folder, clock, order):
    a, b = pair
    id = await shared(pair, folder)
    for text in ("Has a cart", "Has a bike"):
        await a.update_memory(id, text)
    clock(minutes=1)
    await b.update_memory(id, "Has a van")
    results = await sync_all(folder, *pair[::order])
    assert await equal(pair) == ["Has a van"]
    conflict = {"namespace": "default", "id": id, "outcome": "kept", "content": "Has a van", "other": "Has a bike"}
    assert [result["conflicts"] for result in results] == [[], *[[conflict | {"difference": ""}]] * 2, []]
    for machine in pair:
        assert (await history(machine, id))[-2:] == ["Has a bike", "Has a van"]
    await b.update_memory(id, revision=(await history(b, id)).index("Has a bike") + 1)
    await sync_all(folder, b, a)
    assert await equal(pair) == ["Has a bike"]


async def test_the_same_edit_on_both_is_no_conflict(pair, folder):
    id = await shared(pair, folder)
    for machine in pair:
        await machine.update_memory(id, "Has a van")
    assert not any(result["conflicts"] for result in await sync_all(folder, *pair))
    assert await equal(pair) == ["Has a van"]


async def test_a_later_edit_does_not_bring_back_what_was_deleted(pair, folder, clock):
    a, b = pair
    id = await shared(pair, folder)
    await a.delete_memory(id)
    clock(days=365)
    await a.prune(0)
    await b.update_memory(id, "Has a van")
    results = await sync_all(folder, a, b)
    assert await equal(pair) == []
    assert [conflict["outcome"] for result in results for conflict in result["conflicts"]] == ["deleted"] * 2
    assert "Has a van" in await history(a, id)


async def test_an_undone_delete_does_not_undo_an_edit_made_elsewhere(pair, folder, clock):
    a, b = pair
    id = await shared(pair, folder)
    await b.update_memory(id, "Has a van")
    clock(minutes=1)
    await a.restore_checkpoint((await a.clear_memory("all"))["undo"])
    assert not any(result["conflicts"] for result in await sync_all(folder, a, b))
    assert await equal(pair) == ["Has a van"]


async def test_a_clock_that_is_years_ahead_does_not_pin_a_memory(pair, folder, clock):
    a, b = pair
    clock(days=3650)
    id = await shared(pair, folder)
    clock(days=-3650)
    await b.update_memory(id, "Has a van")
    assert not any(result["conflicts"] for result in await sync_all(folder, b, a))
    assert await equal(pair) == ["Has a van"]


async def test_of_two_opposite_supersessions_the_later_stands(pair, folder, clock):
    a, b = pair
    leeds, york = await shared(pair, folder, "In Leeds"), await shared(pair, folder, "In York")
    await a.update_memory(leeds, supersedes=york)
    clock(minutes=1)
    await b.update_memory(york, supersedes=leeds)
    await sync_all(folder, a, b)
    assert await equal(pair) == ["In York"]


async def test_an_entity_keeps_what_both_add_and_loses_what_either_forgets(pair, folder, clock):
    a, b = pair
    await a.store_entity("Hive", attributes={"frames": 10, "queen": "old"}, observations=["Blue", "Leaks"])
    await sync_all(folder, a, b)
    await a.store_entity("Hive", attributes={"frames": 11}, observations=["Tall"], forget=["Leaks"])
    clock(minutes=1)
    await b.store_entity("hive", "box", observations=["Loud"], relations=[{"type": "in", "target": "Orchard"}])
    assert not any(result["conflicts"] for result in await sync_all(folder, a, b))
    assert await equal(pair) == ["Hive (box): queen=old; frames=11; Blue; Tall; Loud; in Orchard"]
    await a.store_entity("Hive", attributes={"queen": "red"}, observations=["Heavy"])
    clock(minutes=1)
    await b.store_entity("Hive", attributes={"queen": "new"})
    (conflict,) = (await sync_all(folder, a, b))[1]["conflicts"]
    assert "queen=red" in conflict["other"]
    assert await equal(pair) == ["Hive (box): frames=11; queen=new; Blue; Tall; Loud; Heavy; in Orchard"]


async def test_an_addition_to_an_entity_does_not_undo_its_tags(pair, folder, clock):
    a, b = pair
    stored = await a.store_entity("Hive")
    await sync_all(folder, a, b)
    await a.update_memory(stored["id"], tags=["garden"])
    clock(minutes=1)
    await b.store_entity("Hive", observations=["Loud"])
    assert not any(result["conflicts"] for result in await sync_all(folder, a, b))
    assert await equal(pair) == ["Hive: Loud"]
    assert (await b.get_memory(stored["id"]))["memory"]["tags"] == ["garden"]


async def test_what_both_learnt_apart_becomes_one_and_later_additions_follow(pair, folder, clock):
    a, b = pair
    for machine, word in ((a, "Blue"), (b, "Tall")):
        await machine.store_memory("Has a car", tags=[word])
        await machine.store_entity("Hive", observations=[word, f"Very {word}"])
        clock(minutes=1)
    await b.sync(folder)
    await a.sync(folder)
    await b.store_entity("Hive", observations=["Loud"], forget=["Very Tall"])
    await sync_all(folder, b, a)
    assert await equal(pair) == ["Has a car", "Hive: Blue; Very Blue; Tall; Loud"]
    assert (await b.search_memory("car"))["results"][0]["tags"] == ["Blue", "Tall"]


async def test_one_machines_limits_drop_nothing_on_another(folder):
    async with (
        open_store() as roomy,
        open_store(long_term_limit=1, short_term_limit=0, episodic_retention_days=1) as tight,
    ):
        for text, importance in (("Minor", 0.1), ("Major", 0.9)):
            await roomy.store_memory(text, importance=importance)
        await roomy.store_memory("Buffered", "short_term")
        await roomy.store_memory("Long ago", "episodic", occurred_at="2001")
        results = await sync_all(folder, roomy, tight)
        assert "Evicted" in results[1]["notice"]
        await sync_all(folder, roomy, tight)
        assert await texts(tight) == ["Major"]
        assert await texts(roomy) == ["Buffered", "Long ago", "Major", "Minor"]


async def test_a_sync_can_be_undone_and_later_work_stays(pair, folder):
    a, b = pair
    await shared(pair, folder)
    await shared(pair, folder, "Works late", namespace="work")
    for namespace in ("default", "work"):
        await a.clear_memory("all", namespace=namespace)
    await sync_all(folder, a, b)
    await b.store_memory("Stored since")
    assert (await b.undo_sync())["added"] == 2
    with pytest.raises(NotFound, match="no sync to undo"):
        await b.undo_sync()
    await sync_all(folder, b, a)
    assert await equal(pair) == ["Has a car", "Stored since", "Works late"]


async def test_erased_text_leaves_every_store_and_the_folder(tmp_path, folder, clock):
    async with stores(*(tmp_path / f"{name}.db" for name in "abc")) as (a, b, c):
        await c.store_memory("Code zebra1", "short_term")
        clock(minutes=1)
        await a.store_memory("Code zebra1", "short_term")
        await a.store_memory("Stays")
        await sync_all(folder, a, b, c)
        (hit,) = (await a.search_memory("zebra1"))["results"]
        await b.save_session("s1")
        for machine, text in ((a, "Code zebra2"), (b, "Code zebra3")):
            await machine.update_memory(hit["id"], text)
        await sync_all(folder, a, b)
        await c.update_memory(hit["id"], "Code zebra4")
        await b.delete_memory(hit["id"], erase=True)
        results = [await machine.sync(folder) for machine in (b, c, a)]
        assert results[1]["erased"]
        assert await texts(a) == await texts(b) == await texts(c) == ["Stays", "s1"]
    assert holders(tmp_path, "zebra") == []


async def test_an_erase_reaches_the_twin_that_another_machine_united_it_with(pair, folder, clock):
    a, b = pair
    await b.store_memory("Code zebra")
    clock(minutes=1)
    stored = await a.store_memory("Code zebra")
    await a.sync(folder)
    await b.sync(folder)
    await a.delete_memory(stored["id"], erase=True)
    await sync_all(folder, a, b)
    assert await equal(pair) == []
    assert holders(folder, "zebra") == []


async def test_an_import_cannot_bring_back_what_another_machine_erased(pair, folder, tmp_path):
    a, b = pair
    stored = await a.store_memory("Code zebra")
    await a.export_to(tmp_path / "old.jsonl")
    await a.delete_memory(stored["id"], erase=True)
    await sync_all(folder, a, b)
    assert (await b.import_from(tmp_path / "old.jsonl"))["skipped"] == 1


async def test_the_writer_travels_but_tokens_do_not(pair, folder):
    a, b = pair
    _, secret = await tokens.create(a.store, "zoe", ["default"], True, contributes=True)
    zoe = a.restricted_to(await tokens.grant_for(a.store, secret))
    stored = await zoe.store_memory("I prefer tabs")
    await b.store_memory("I prefer tabs")
    await sync_all(folder, a, b)
    assert {line.get("written_by") for line in (await everything(b)).values()} == {"zoe", None}
    assert await tokens.listed(b.store) == []
    await b.update_memory(stored["id"], tags=["style"])
    await sync_all(folder, b, a)
    await zoe.update_memory(stored["id"], "I prefer spaces")
    await a.sync(folder)
    await zoe.delete_memory(stored["id"], erase=True)
    with pytest.raises(AccessDenied):
        await zoe.sync(folder)
