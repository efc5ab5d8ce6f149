"""What is forgotten is gone, or the reply says where it still is; and moving memories between namespaces."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import call, cli, cli_json, contents, in_process_client

import keepwell
from keepwell import AccessDenied, InvalidInput, NotFound
from keepwell.access.grants import Grant
from keepwell.operations import history


@pytest.fixture
async def memory(store):
    async with keepwell.open(store, embedder="none") as opened:
        yield opened


def is_on_disk(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def run(command, store):
    return cli(*shlex.split(command)[1:], store=store, embedder="none").stdout


async def superseded(memory, **fields):
    old = await memory.store_memory("Jess is pregnant", occurred_at="2026-01-01", tags=["news"], **fields)
    new = await memory.store_memory("The baby is here", occurred_at="2026-06-01", supersedes=old["id"], **fields)
    return old["id"], new["id"]


@pytest.mark.parametrize("selector", ["matching", "tags", "id", "clear"])
async def test_a_delete_takes_the_superseded_versions_that_match_and_an_undo_puts_them_back(memory, selector):
    old, new = await superseded(memory)
    assert await contents(memory, as_of="2026-03-01") == ["Jess is pregnant"]
    if selector == "clear":
        deleted = await memory.clear_memory("long_term")
    else:
        deleted = await memory.delete_memory(**{selector: {"matching": "jess", "tags": ["news"], "id": old}[selector]})
        assert deleted["ids"] == [old]
        assert "Jess" not in str(await memory.search_memory("baby", include_expired=True))
    assert await contents(memory, as_of="2026-03-01") == []
    assert (await memory.restore_checkpoint(deleted["undo"], dry_run=True))["preview"]
    undone = await memory.restore_checkpoint(deleted["undo"])
    assert await contents(memory, as_of="2026-03-01") == ["Jess is pregnant"]
    assert [hit["id"] for hit in (await memory.search_memory())["results"]] == [new]
    await memory.restore_checkpoint(undone["undo"])
    assert await contents(memory, as_of="2026-03-01") == []


@pytest.mark.parametrize(
    ("stored", "said", "secret"),
    [
        ("The alarm word is pelican-orchard.", "Note that the alarm word is pelican-orchard", "pelican"),
        ("The user's alarm word at home is pelican-orchard", "to disarm it, say Pelican Orchard", "pelican"),
        ("The code of the user's bicycle lock is 80417", "I set it to 80417 today", "80417"),
        ("The user has been diagnosed with endometriosis", "so it turns out to be endometriosis", "endometriosis"),
    ],
)
async def test_an_erase_names_what_repeats_the_text_and_its_commands_take_that(memory, store, stored, said, secret):
    others = ["The alarm went off at the user's home", "The bicycle has a flat tyre", "That word has been on my mind"]
    await memory.add_messages("s", [{"role": "user", "content": text} for text in [said, *others]], namespace="my app")
    await memory.store_memory("Has a car", source=said)
    id = (await memory.store_memory(stored))["id"]
    preview = await memory.delete_memory(id, erase=True, dry_run=True)
    async with in_process_client(memory) as client:
        result = await call(client, "delete_memory", id=id, erase=True)
    assert result["copies"] == preview["copies"]
    assert secret not in str(result).lower()
    assert re.search(r"In the namespace my app, [^.]*: \w+ \(message\)\. ", result["notice"])
    for copies in result["copies"]:
        assert copies["command"] in result["notice"]
        run(copies["command"], store)
    assert sorted(await contents(memory, namespace="my app")) == sorted(others)
    if secret != "endometriosis":
        assert not is_on_disk(Path(store).parent, secret)


async def test_an_erase_names_only_what_its_caller_may_read(memory, store, tmp_path):
    for namespace in ("mine", "ours", "theirs"):
        id = (await memory.store_memory("The code is zebra77", namespace=namespace))["id"]
    await memory.sync(tmp_path / "folder", plain=True)
    cli("backup", tmp_path / "backup.db", store=store)
    guest = memory.restricted_to(Grant("t", ("theirs", "ours"), True))
    result = await guest.delete_memory(id, erase=True, dry_run=True)
    assert [copies["where"] for copies in result["copies"]] == ["the namespace ours"]
    assert not re.search("mine|folder|backup", str(result))
    async with keepwell.open(store, "theirs", embedder="none", allowed_namespaces="ours") as narrow:
        assert "mine" not in str(await narrow.delete_memory(id, erase=True))


async def test_the_command_names_other_namespaces_and_can_take_them_all(memory, store):
    for namespace in ("default", "app", "other"):
        await memory.store_memory(f"Word: pelican-orchard, says {namespace}", namespace=namespace)
        await memory.store_memory("Stays", namespace=namespace)
    said = run("keepwell delete --matching pelican-orchard --erase --everywhere", store)
    assert all(part in said for part in ("namespace app", "namespace other", "--all-namespaces"))
    assert "pelican" not in said
    assert "Would delete 2" in run("keepwell delete --matching pelican --all-namespaces --dry-run", store)
    said = run("keepwell delete --matching pelican --all-namespaces", store)
    assert await contents(memory, namespace="app") == ["Stays"]
    run(re.search("keepwell .* app", said)[0], store)
    assert len(await contents(memory, namespace="app")) == 2
    result = cli_json("delete", "--matching", "pelican", "--erase", "--everywhere", "--all-namespaces", store=store)
    assert (list(result["by_namespace"]), "copies" in result) == (["app", "other"], False)
    assert not is_on_disk(Path(store).parent, "pelican")
    assert cli("delete", "--all-namespaces", store=store, check=False).returncode == 1


def test_an_erase_after_an_upgrade_gives_the_command_that_deletes_the_backup(store, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "formats" / "1" / "memory.db", store)
    said = run("keepwell delete --matching 'kiln fires' --erase --everywhere", store)
    assert is_on_disk(tmp_path, "kiln fires")
    for other in (store, __file__):
        assert "is not a backup" in cli("backup", "--delete", other, store=store, check=False).stderr
    run(re.search("`(keepwell backup .*?)`", said)[1], store)
    assert not is_on_disk(tmp_path, "kiln fires")


async def test_a_move_takes_a_memory_whole_and_one_undo_takes_it_back(memory, store):
    _, id = await superseded(memory, topic="family", pinned=True)
    entity = await memory.store_entity("Jess", observations=["Vegan"])
    await memory.store_entity("Jess", observations=["Tall"], namespace="private")
    before = (await memory.get_memory(id))["memory"]

    async def held():
        return [
            sorted({*await contents(memory, namespace=name), *await contents(memory, as_of="2026-03", namespace=name)})
            for name in ("default", "private")
        ]

    at_first = await held()
    moved = cli_json("move", id, entity["id"], "--to", "private", store=store, embedder="none")
    assert await held() == [[], ["Jess is pregnant", "Jess: Tall; Vegan", "The baby is here"]]
    assert (await memory.get_memory(id, namespace="private"))["memory"] == before
    undone = await memory.restore_checkpoint(moved["undo"])
    assert await held() == at_first
    await memory.restore_checkpoint(undone["undo"])
    assert (await held())[0] == []
    await memory.move_memories([id], "default", namespace="private")
    assert (await held())[0] == ["Jess is pregnant", "The baby is here"]


async def test_a_move_that_cannot_be_made_changes_nothing(memory):
    id = (await memory.store_memory("Has a car"))["id"]
    guest = memory.restricted_to(Grant("t", ("default", "work"), True))
    for caller, ids, to, error in [
        (memory, [id, "missing"], "work", NotFound),
        (memory, [id], "default", InvalidInput),
        (memory, [id], "/tokens", InvalidInput),
        (guest, [id], "work", AccessDenied),
    ]:
        with pytest.raises(error):
            await caller.move_memories(ids, to)
    assert (await contents(memory), await memory.store.namespaces()) == (["Has a car"], ["default"])


async def test_a_token_for_several_commits_leaves_what_came_another_way(memory):
    importer = memory.through("import")
    id = (await memory.store_memory("Mine"))["id"]
    first = await importer.update_memory(id, "Imported once")
    await memory.store_memory("Stored meanwhile")
    await importer.store_memory("Imported too")
    last = await importer.update_memory(id, "Imported twice")
    await importer.store_memory("Another import")
    await memory.restore_checkpoint(history.token_spanning(first["undo"], last["undo"]))
    assert sorted(await contents(memory)) == ["Another import", "Mine", "Stored meanwhile"]


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        ("The user was diagnosed with lupus by Dr Okonkwo", "I found out I have lupus"),
        ("The acquisition codename is Quillfeather", "Quillfeather closes in March"),
        ("The user tested positive for HIV at the clinic", "HIV does not scare me"),
    ],
)
@pytest.mark.parametrize("others", [0, 40])
async def test_an_erase_names_what_shares_a_rare_word_and_not_what_shares_a_common_one(memory, stored, said, others):
    for number in range(others):
        await memory.store_memory(f"The user tested acquisition {number} and diagnosed it")
    await memory.store_memory("The user has a cat")
    fact = (await memory.store_memory(said))["id"]
    await memory.add_messages("s", [{"role": "user", "content": said}])
    result = await memory.delete_memory((await memory.store_memory(stored))["id"], erase=True)
    assert (len(result["still_held"]), fact in result["still_held"]) == (2, True)
    assert all(id in result["notice"] for id in result["still_held"])


async def test_the_many_words_of_a_long_text_do_not_name_half_the_store(memory):
    words = [first + second + "ing" for first in "bcdfghjk" for second in "aeiou"]
    for word in words:
        await memory.store_memory(f"Enjoys {word}")
    result = await memory.delete_memory((await memory.store_memory(" ".join(words)))["id"], erase=True)
    assert len(result["still_held"]) == 10


async def lucia(memory):
    relations = [{"type": "sister of", "target": "Ana"}, {"type": "knows", "target": "Rafa"}]
    observations = ["Is allergic to penicillin", "Used to date Rafa"]
    attributes = {"ex": "Rafa", "town": "Ghent"}
    await memory.store_entity("Lucia", "person", attributes=attributes, observations=observations, relations=relations)
    return await contents(memory)


async def test_a_delete_by_text_takes_only_the_parts_of_an_entity_that_have_it(memory):
    before = await lucia(memory)
    preview = await memory.delete_memory(matching="rafa", dry_run=True)
    assert [each["content"][7:] for each in preview["preview"]] == ["ex=Rafa", "Used to date Rafa", "knows Rafa"]
    result = await memory.delete_memory(matching="rafa")
    assert all(f"one {kind} of" in result["notice"] for kind in ("attribute", "observation", "relation"))
    assert await contents(memory) == ["Lucia (person): town=Ghent; Is allergic to penicillin; sister of Ana"]
    await memory.restore_checkpoint(result["undo"])
    assert await contents(memory) == before


@pytest.mark.parametrize("everywhere", [False, True])
async def test_an_erase_takes_an_entity_whole_and_says_so_beforehand(memory, store, everywhere):
    await lucia(memory)
    preview = await memory.erase_memories(matching="rafa", everywhere=everywhere, dry_run=True)
    assert ("go whole" in preview["notice"], preview["deleted"]) == (True, 1)
    assert "penicillin" in preview["preview"][0]["content"]
    await memory.erase_memories(matching="rafa", everywhere=everywhere)
    assert not is_on_disk(Path(store).parent, "Rafa")


async def test_the_id_of_an_observation_does_not_erase_its_entity(memory):
    before = await lucia(memory)
    (id,) = (await memory.delete_memory(matching="to date", dry_run=True))["ids"]
    with pytest.raises(InvalidInput, match="one observation of the entity"):
        await memory.delete_memory(id, erase=True)
    assert await contents(memory) == before


async def test_an_observation_is_deleted_by_its_id_or_as_it_is_shown_and_an_entity_by_its_name(memory):
    await lucia(memory)
    (id,) = (await memory.delete_memory(matching="to date", dry_run=True))["ids"]
    assert (await memory.delete_memory(id))["ids"] == [id]
    assert "deleted already" in (await memory.delete_memory(id))["notice"]
    await memory.delete_memory(matching="Ghent; Is allergic")
    assert await contents(memory) == ["Lucia (person): ex=Rafa; sister of Ana; knows Rafa"]
    assert "go whole" in (await memory.delete_memory(matching="lucia"))["notice"]
    assert await contents(memory) == []


async def test_the_command_that_takes_other_copies_leaves_an_entity_to_a_command_of_its_own(memory, store):
    await memory.store_entity("Mum", observations=["Takes warfarin", "Alarm word is zebra77"])
    await memory.store_memory("Wrote zebra77 down")
    result = await memory.delete_memory((await memory.store_memory("Mum has the word zebra77"))["id"], erase=True)
    assert "(whole entity)" in result["notice"]
    assert "destroys all their observations" in result["notice"]
    run(result["copies"][0]["command"], store)
    assert await contents(memory) == ["Mum: Takes warfarin; Alarm word is zebra77"]
    run(result["copies"][1]["command"], store)
    assert not is_on_disk(Path(store).parent, "zebra77")
