"""`keepwell restore`, beside running servers."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from support import cli, cli_json, contents, store_all

import keepwell
from keepwell.access import tokens
from keepwell.errors import KeepwellError
from keepwell.storage import tasks
from keepwell.storage.backup import backup
from keepwell.storage.index import schema
from keepwell.storage.restore import restore

KINDS = ["sqlite", "jsonl", "postgres", "mongodb"]
FORMAT_1 = Path(__file__).parents[1] / "formats" / "1" / "memory.db"


@pytest.mark.parametrize("kind", KINDS)
async def test_a_running_server_follows_a_restore_which_can_be_undone(new_store, tmp_path, kind):
    url, file = new_store(kind), tmp_path / "monday.db"
    async with keepwell.open(url, embedder="none") as memory:
        id = (await memory.store_memory("The van is red"))["id"]
        await backup(url, file)
        await memory.update_memory(id, "The van is blue")
        await memory.store_memory("The van is sold", namespace="later")
        assert await contents(memory, "van") == ["The van is blue"]
        result = await restore(url, file)
        assert await contents(memory, namespace="later") == []
        await memory.store_memory("The kiln is hot")
        assert await contents(memory, "van") == ["The van is red"]
        assert await contents(memory, "kiln") == ["The kiln is hot"]
        if "previous" in result:
            named = (await memory.delete_memory(id, erase=True))["backups"]
            assert set(named) == {str(file), result["previous"]}
            assert (await restore(url, result["previous"]))["erased_since"] == {"default": [id]}
        for namespace, token in result.get("undo", {}).items():
            await memory.restore_checkpoint(token, namespace=namespace)
        assert await contents(memory, "van") == ["The van is blue"]
        assert await contents(memory, namespace="later") == ["The van is sold"]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_backup_of_format_1_fills_a_new_store_and_is_left_as_it_was(new_store, tmp_path, kind):
    url, file = new_store(kind), Path(shutil.copy(FORMAT_1, tmp_path))
    assert (await restore(url, file)).keys() <= {"status", "source", "store", "namespaces", "undo"}
    assert file.read_bytes() == FORMAT_1.read_bytes()
    async with keepwell.open(url, embedder="none") as memory:
        assert "The kiln fires on Fridays" in await contents(memory, "kiln")
        assert (await memory.list_checkpoints())["checkpoints"]


@pytest.mark.parametrize("kind", ["sqlite", "jsonl"])
async def test_each_write_made_meanwhile_is_in_the_store_or_in_what_it_held(new_store, tmp_path, kind):
    async def write():
        for number in count():
            await memory.store_memory(f"note {number}")
            acknowledged.add(f"note {number}")

    url, acknowledged = new_store(kind), set()
    async with keepwell.open(url, embedder="none") as memory:
        await memory.store_memory("first")
        await backup(url, tmp_path / "b.db")
        writer = asyncio.create_task(write())
        previous = (await restore(url, tmp_path / "b.db"))["previous"]
        assert not writer.done()
        await tasks.stop(writer)
        kept = await contents(memory)
        await memory.reindex(rebuild=True)
        assert set(kept) <= set(await contents(memory))
    async with keepwell.open(f"jsonl://{previous}" if kind == "jsonl" else previous, embedder="none") as memory:
        assert acknowledged <= {*kept, *await contents(memory)}


@pytest.mark.parametrize(
    "spoil", [lambda data: b"x", lambda data: b"x" * 9_000, lambda data: data[:9_000], bytes.swapcase]
)
async def test_a_damaged_store_is_restored_and_a_damaged_backup_refused(store, tmp_path, spoil):
    async with keepwell.open(store, embedder="none") as memory:
        await store_all(memory, ["The van is red"])
    await backup(store, good := tmp_path / "good.db")
    damaged = spoil(good.read_bytes())
    (tmp_path / "bad.db").write_bytes(damaged)
    before = Path(store).read_bytes()
    with pytest.raises(KeepwellError, match=r"Nothing was restored.*bad\.db"):
        await restore(store, tmp_path / "bad.db")
    assert Path(store).read_bytes() == before

    Path(store).write_bytes(damaged)
    assert Path((await restore(store, good))["previous"]).read_bytes() == damaged
    async with keepwell.open(store, embedder="none") as memory:
        assert await contents(memory) == ["The van is red"]


async def test_mistakes_are_refused(store, tmp_path):
    Path(store).touch()
    (tmp_path / "empty.db").touch()
    for file, problem in [
        (store, "the store itself"),
        (tmp_path / "typo.db", "no backup at"),
        (tmp_path / "empty.db", "not a Keepwell store"),
        (tmp_path, "no store at"),
        ("jsonl://notes", "is a file"),
    ]:
        with pytest.raises(KeepwellError, match=problem):
            await restore(store, file)


@pytest.mark.parametrize("kind", [*KINDS, "lost"])
async def test_a_restore_opens_no_door(new_store, tmp_path, kind):
    url = new_store("sqlite" if kind == "lost" else kind)
    async with keepwell.open(url, embedder="none") as memory:
        await memory.store_memory("The van is red")
        await backup(url, tmp_path / "before any token.db")
        secrets = {name: (await tokens.create(memory.store, name, ["default"], True))[1] for name in ("kept", "gone")}
        await backup(url, tmp_path / "with both.db")
        await tokens.revoke(memory.store, "gone")
    if kind == "lost":
        Path(url).unlink()
    for name in ("with both.db", "before any token.db", "with both.db"):
        await restore(url, tmp_path / name)
        async with keepwell.open(url, embedder="none") as memory:
            assert [name for name, secret in secrets.items() if await tokens.grant_for(memory.store, secret)] == [
                "kept"
            ]


async def test_a_full_disk_is_named_rather_than_the_backup(store, monkeypatch):
    def copy_to_a_full_disk(db, target):
        with closing(sqlite3.connect(target)) as copy:
            copy.execute("PRAGMA max_page_count = 2")
            db.backup(copy)

    monkeypatch.setattr(schema, "copy_database", copy_to_a_full_disk)
    with pytest.raises(KeepwellError, match=r"the disk that holds .* is full") as raised:
        await restore(store, FORMAT_1)
    assert str(FORMAT_1) not in str(raised.value)


def test_the_command(store):
    assert "namespaces: 2" in cli("restore", FORMAT_1, store=store).stdout
    assert Path(cli_json("restore", FORMAT_1, store=store)["previous"]).exists()
