"""A store that is deleted, replaced or copied by other means while it is open."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from backend_support import add, contents, eventually, open_store
from support import contents as found
from support import store_all

import keepwell
from keepwell.errors import StoreError
from keepwell.storage import sqlite_file, swaps
from keepwell.storage import store as stores
from keepwell.storage.backup import backup, read

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows does not let an open file be deleted or replaced")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(swaps, "STILL_SECONDS", 0.001)


def copy_over(source, target):
    # In another process: closing a descriptor here would drop this one's SQLite locks.
    assert os.spawnlp(os.P_WAIT, "cp", "cp", source, target) == 0


def rename_over(source, target):
    Path(shutil.copy(source, f"{target}.new")).replace(target)


async def reopened(url):
    async with open_store(url) as store:
        held = await contents(store)
    if "://" not in url:
        with closing(sqlite3.connect(url)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return held


@pytest.mark.parametrize("what", ["file", "all files", "folder", "lines"])
async def test_a_deleted_store_refuses_once_and_then_keeps_writes(new_store, what):
    url = new_store("jsonl" if what == "lines" else "sqlite")
    path = Path(url.removeprefix("jsonl://"))
    async with open_store(url) as store:
        await add(store, "before")
        if what in ("folder", "lines"):
            shutil.rmtree(path if what == "lines" else path.parent)
        else:
            for file in path.parent.glob("memory.db*" if what == "all files" else "memory.db"):
                file.unlink()
        with pytest.raises(StoreError, match="was deleted or moved"):
            await add(store, "refused")
        await add(store, "after")
    assert await reopened(url) == ["after"]


async def test_a_moved_store_is_whole_in_its_new_place(store, tmp_path):
    async with open_store(store) as opened:
        await add(opened, "before")
        Path(store).rename(tmp_path / "moved.db")
    assert await reopened(str(tmp_path / "moved.db")) == ["before"]
    assert not Path(store).exists()


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]])
async def test_deleting_the_side_files_loses_nothing(store, suffixes):
    async with open_store(store) as one, open_store(store) as two:
        await add(one, "first")
        await add(two, "second")
        for suffix in suffixes:
            Path(store + suffix).unlink()
        await add(one, "third")
        with suppress(StoreError):
            await contents(two)
        await add(two, "fourth")
    assert await reopened(store) == ["first", "second", "third", "fourth"]


@pytest.mark.parametrize("swap", [copy_over, rename_over])
@pytest.mark.parametrize("more", [0, 1, pytest.param(120, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("first", ["server", "newcomer", "nobody"])
async def test_a_backup_put_in_the_stores_place_is_noticed_and_stays_sound(store, tmp_path, swap, more, first):
    async with open_store(store) as one, open_store(store) as two:
        await add(one, "backed up")
        await contents(two)
        await backup(store, tmp_path / "b.db")
        for number in range(more):
            await add(one, f"later {number}")
        swap(tmp_path / "b.db", store)
        expected = ["backed up"]
        if first == "newcomer":
            async with open_store(store) as newcomer:
                expected.append((await add(newcomer, "newcomer")).content)
        for server in (one, two) if first != "nobody" else ():
            with pytest.raises(StoreError, match="was replaced"):
                await add(server, "refused")
            expected.append((await add(server, "after")).content)
            assert await contents(server) == expected
    assert await reopened(store) == expected


@pytest.mark.parametrize("swap", [copy_over, rename_over])
async def test_a_search_follows_the_swap_of_a_store_that_was_only_read(store, tmp_path, swap):
    for path, text in ((store, "The van is red"), (tmp_path / "other.db", "The kiln is hot")):
        async with keepwell.open(path, embedder="none") as memory:
            await store_all(memory, [text, "A filler"][:: 1 if path == store else -1])
    async with keepwell.open(store, embedder="none") as memory:
        assert await found(memory, "van") == ["The van is red"]
        swap(tmp_path / "other.db", store)
        with pytest.raises(StoreError, match="was replaced"):
            await found(memory, "kiln")
        assert await found(memory, "kiln") == ["The kiln is hot"]


async def test_what_a_replaced_store_held_is_saved_and_named_by_an_erase(store, tmp_path):
    async with open_store(store) as opened:
        await add(opened, "backed up")
        await backup(store, tmp_path / "b.db")
        await add(opened, "acknowledged")
        rename_over(tmp_path / "b.db", store)
        with pytest.raises(StoreError) as raised:
            await contents(opened)
        (saved,) = tmp_path.glob("*.backup")
        assert str(saved) in str(raised.value)
        assert str(saved) in await read(opened)
    assert await reopened(str(saved)) == ["backed up", "acknowledged"]


async def test_a_log_left_by_a_crash_is_applied_to_its_own_file_only(store, tmp_path):
    async with open_store(store) as opened:
        await add(opened, "backed up")
        await backup(store, tmp_path / "b.db")
        await add(opened, "later")
        for name, main in (("crashed.db", store), ("swapped.db", tmp_path / "b.db")):
            copy_over(main, tmp_path / name)
            copy_over(f"{store}-wal", tmp_path / f"{name}-wal")
    assert await reopened(str(tmp_path / "crashed.db")) == ["backed up", "later"]
    assert await reopened(str(tmp_path / "swapped.db")) == ["backed up"]


async def test_a_touch_or_another_programs_checkpoint_is_no_swap(store):
    async with open_store(store) as opened:
        for number, mode in enumerate(["PASSIVE", "TRUNCATE", "RESTART"]):
            await add(opened, str(number))
            os.utime(store, (number, number))
            await contents(opened)
            with closing(sqlite3.connect(store)) as db:
                db.execute(f"PRAGMA wal_checkpoint({mode})")
        assert await contents(opened) == ["0", "1", "2"]


async def test_the_file_alone_soon_holds_everything(store, tmp_path, monkeypatch):
    async def is_whole():
        copy_over(store, tmp_path / "copy.db")
        with suppress(StoreError):
            async with open_store(str(tmp_path / "copy.db")) as copy:
                return await contents(copy) == ["by the server", "by a command"]

    monkeypatch.setattr(stores, "UPKEEP_SECONDS", 0.02)
    async with open_store(store) as server:
        await add(server, "by the server")
        async with open_store(store) as command:
            await add(command, "by a command")
        await eventually(is_whole)


async def test_an_idle_server_does_not_make_a_deleted_store_again(new_store, monkeypatch):
    monkeypatch.setattr(stores, "UPKEEP_SECONDS", 0.01)
    folder = Path(new_store("sqlite")).parent
    async with open_store(str(folder / "memory.db")) as store:
        await contents(store)
        shutil.rmtree(folder)
        await asyncio.sleep(0.1)
        assert not folder.exists()
        with pytest.raises(StoreError, match="was deleted"):
            await contents(store)


async def test_losing_only_an_index_goes_unremarked(new_store):
    url = new_store("jsonl")
    async with open_store(url) as store:
        await add(store, "before")
        Path(url.removeprefix("jsonl://"), ".index.db").unlink()
        await add(store, "after")
        assert await contents(store) == ["before", "after"]


def test_sqlite_is_given_a_windows_share_as_a_path(tmp_path):
    assert sqlite_file.uri(PureWindowsPath(r"\\nas\home\a b.db"), "mode=ro") == "file:////nas/home/a%20b.db?mode=ro"
    assert sqlite_file.uri(PureWindowsPath(r"C:\a.db"), "mode=ro") == "file:///C:/a.db?mode=ro"
    sqlite3.connect(sqlite_file.uri(PurePosixPath(tmp_path / "a?#%.db"), "mode=rwc"), uri=True).close()
    assert (tmp_path / "a?#%.db").exists()
