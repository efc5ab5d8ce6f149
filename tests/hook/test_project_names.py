"""One project from anywhere: its clones, its moves, its plain name, and the names that the first release gave."""

import hashlib
import shutil

import pytest
from hook_support import git, kept, open_project, remember, repository
from support import call, cli, cli_json, contents, in_process_client, refusal

import keepwell
from keepwell import AccessDenied, InvalidInput
from keepwell.access import tokens
from keepwell.projects import namespace_of


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setenv("KEEPWELL_EMBEDDER", "none")


def clone_of(url, folder):
    git(repository(folder), "remote", "add", "origin", url)
    return folder


async def as_released(folder, fact):
    """Store a fact where the first release put a project's memories."""
    name = f"{folder.name}-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"
    async with keepwell.open(namespace=name) as memory:
        await memory.store_memory(fact)
    return name


async def found_in(namespace):
    async with keepwell.open() as memory:
        return sorted(await contents(memory, namespace=namespace))


def test_every_spelling_of_a_remote_is_one_project(tmp_path):
    urls = [
        "https://example.com/team/shop.git",
        "git@example.com:team/shop.git",
        "ssh://git@example.com:2222/Team/shop/",
        "https://ines:secret@example.com/team/shop",
    ]
    (name,) = {namespace_of(clone_of(url, tmp_path / str(number))) for number, url in enumerate(urls)}
    assert name.startswith("shop-")
    assert name != namespace_of(clone_of("https://example.com/rival/shop.git", tmp_path / "shop"))


async def test_clones_share_their_memories(shop, tmp_path):
    git(tmp_path, "clone", shop, "one")
    git(tmp_path, "clone", f"file://{shop}/.git", "two")
    await remember("Uses tabs", folder=tmp_path / "one")
    assert await kept(tmp_path / "two") == ["Uses tabs"]
    assert await found_in("shop") == await found_in("two") == ["Uses tabs"]


@pytest.mark.parametrize("kind", ["plain", "repository", "clone"])
async def test_a_moved_folder_keeps_its_memories_and_leaves_none_behind(tmp_path, kind):
    before, after = tmp_path / "shop", tmp_path / "store"
    makers = {"plain": before.mkdir, "repository": lambda: repository(before)}
    makers.get(kind, lambda: clone_of("git@example.com:team/shop", before))()
    await remember("Uses tabs", folder=before)
    before.rename(after)
    assert await kept(after) == await found_in("store") == ["Uses tabs"]
    assert await kept(repository(before)) == []


async def test_a_copy_is_not_a_move(shop, tmp_path):
    await remember("Uses tabs", folder=shop)
    assert await kept(shutil.copytree(shop, tmp_path / "fork")) == []
    assert await kept(shop) == ["Uses tabs"]


async def test_a_project_keeps_its_memories_when_it_gains_or_changes_a_remote(shop, tmp_path):
    await remember("Uses tabs", folder=shop)
    git(shop, "remote", "add", "origin", "git@example.com:ines/shop")
    assert await kept(shop) == ["Uses tabs"]
    git(shop, "remote", "set-url", "origin", "git@example.com:team/market")
    assert await kept(shop) == await kept(clone_of("https://example.com/team/market", tmp_path / "c")) == ["Uses tabs"]


async def test_another_repository_in_the_same_place_starts_empty(tmp_path):
    folder = clone_of("git@example.com:team/shop", tmp_path / "work")
    await as_released(folder, "Uses tabs")
    assert await kept(folder) == ["Uses tabs"]
    shutil.rmtree(folder)
    assert await kept(clone_of("git@example.com:team/ferry", folder)) == []


async def test_the_first_releases_projects_stay_reachable(tmp_path):
    one, two, three = (clone_of("git@example.com:team/shop", tmp_path / name / "shop") for name in "abc")
    first = await as_released(one, "Uses tabs")
    await as_released(two, "Ships on Fridays")
    assert cli_json("stats", "--project", one)["namespace"] == first
    await remember("Prices are cents", folder=two)
    everything = ["Prices are cents", "Ships on Fridays", "Uses tabs"]
    assert [sorted(await kept(folder)) for folder in (one, two, three)] == [everything] * 3
    assert await found_in("shop") == everything
    assert await found_in(first) == ["Uses tabs"]


async def test_a_plain_name_reaches_the_project_from_every_way_in(shop):
    name = await as_released(shop, "Uses tabs")
    async with keepwell.open() as memory, in_process_client(memory) as client:
        stored = await call(client, "store_memory", content="Ships on Fridays", namespace="Shop")
        assert "is new" not in stored.get("notice", "")
        await call(client, "update_memory", id=stored["id"], content="Ships on Mondays", namespace="shop")
        assert await memory.store.namespaces() == [name]
    cli("add", "Prices are cents", "--namespace", "shop")
    async with keepwell.open(namespace="shop") as memory:
        assert await contents(memory, order="oldest") == ["Uses tabs", "Ships on Mondays", "Prices are cents"]


async def test_two_projects_of_one_name_are_both_named(shop, tmp_path):
    other = repository(tmp_path / "b" / "shop")
    await remember("Uses tabs", folder=shop)
    assert await kept(other) == []
    assert await found_in("shop") == ["Uses tabs"]
    await remember("Uses spaces", folder=other)
    async with keepwell.open() as memory, in_process_client(memory) as client:
        message = await refusal(client, "store_memory", content="Ships on Fridays", namespace="shop")
    assert all(f"{namespace_of(folder)} ({folder})" in message for folder in (shop, other))


async def test_a_namespace_of_that_very_name_wins(shop):
    async with keepwell.open(namespace="shop") as memory:
        await memory.store_memory("Buy milk")
    await remember("Uses tabs", folder=shop)
    assert await found_in("shop") == ["Buy milk"]


async def test_a_plain_name_gives_a_token_nothing_more(shop, tmp_path):
    mine = await as_released(shop, "Uses tabs")
    hidden = await as_released(repository(tmp_path / "b" / "shop"), "Uses spaces")
    await as_released(repository(tmp_path / "ferry"), "Sails at dawn")
    async with open_project(shop) as memory:
        _, secret = await tokens.create(memory.store, "ines", [mine], True)
        holder = memory.restricted_to(await tokens.grant_for(memory.store, secret))
        assert await contents(holder, namespace="shop") == ["Uses tabs"]
        refusals = set()
        for name in ("ferry", "absent", hidden):
            with pytest.raises(AccessDenied) as refused:
                await holder.search_memory(namespace=name)
            refusals.add(str(refused.value))
        assert len(refusals) == 1
    async with keepwell.open(allowed_namespaces=[mine]) as memory:
        assert await contents(memory, namespace="shop") == ["Uses tabs"]
        with pytest.raises(AccessDenied):
            await memory.search_memory(namespace="ferry")
        with pytest.raises(InvalidInput):
            await memory.search_memory(namespace="/projects")


async def test_a_store_into_a_new_namespace_says_so_once(shop):
    async with keepwell.open(namespace="work", also_read=["team"]) as memory:
        assert "notice" not in await memory.search_memory(namespace="wrok")
        assert "wrok is new" in (await memory.store_memory("Uses tabs", namespace="wrok"))["notice"]
        for name in ("wrok", "work", None, "team", "default", namespace_of(shop)):
            assert "is new" not in (await memory.store_memory("Uses spaces", namespace=name)).get("notice", "")
    assert "defualt is new" in cli("add", "Uses tabs", "--namespace", "defualt").stdout
    assert "is new" not in cli("add", "Uses tabs", namespace="ines").stdout
