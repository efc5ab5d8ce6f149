"""The SQLite file: who can read it, and what happens when it or its disk is not well."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from backend_support import add, open_store
from backend_support import contents as stored_contents
from raw_stdio import RawServer
from support import cli, cli_json, contents

import keepwell
from keepwell import StoreError
from keepwell.storage import migrations, stamps
from keepwell.storage.backup import backup
from keepwell.storage.index import schema
from keepwell.storage.index.follower import Follower

# In another process, since closing a copied file would drop this one's locks on it.
_COPY = "import shutil, sys; shutil.copy(*sys.argv[1:])"


def run_sql(store, *statements):
    with closing(sqlite3.connect(store, isolation_level=None)) as db:
        return [db.execute(statement).fetchall() for statement in statements]


def not_a_database(path):
    path.write_text("Dear diary, this is not a database.", "utf-8")


def newer_format(path):
    run_sql(path, f"PRAGMA user_version = {migrations.version() + 1}")


def another_programs(path):
    path.unlink()
    run_sql(path, "CREATE TABLE notes (text)")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (not_a_database, "not a database"),
        (newer_format, "upgrade Keepwell"),
        (another_programs, "another program's database"),
    ],
)
def test_a_store_that_cannot_be_opened_is_named_and_left_untouched(store, spoil, cause):
    path = Path(store)
    cli("add", "A fact", store=store, embedder="none")
    spoil(path)
    before = path.read_bytes()
    with RawServer(store=store, embedder="none", quick=True) as server:
        for result in (server.call("store_memory", content="x"), server.call("search_memory", query="x")):
            assert result["isError"]
            assert cause in result["content"][0]["text"]
        server.finish()
    assert path.read_bytes() == before


@pytest.mark.parametrize("origin", ["closed", "with its write-ahead log", "format 1", "JSON Lines"])
async def test_a_read_only_store_is_searched_exported_and_backed_up_and_left_untouched(store, tmp_path, origin):
    mount, samples = tmp_path / "mount", Path(__file__).parents[1] / "formats"
    url = f"jsonl://{mount}" if origin == "JSON Lines" else str(mount / "memory.db")
    async with keepwell.open(store, embedder="none") as memory:
        await memory.store_memory("The kiln fires on Fridays")
        if origin == "with its write-ahead log":
            mount.mkdir()
            for path in tmp_path.glob("memory.db*"):
                subprocess.run([sys.executable, "-c", _COPY, path, mount], check=True)
    if origin == "closed":
        mount.mkdir()
        shutil.copy(store, mount)
    elif not mount.exists():
        shutil.copytree(samples / "1" / ("jsonl" if origin == "JSON Lines" else ""), mount)
    before = {path: path.read_bytes() for path in mount.glob("*.*") if not path.name.endswith("-shm")}
    for path in [*mount.glob("*.*"), mount]:
        path.chmod(0o500)
    async with keepwell.open(url) as memory:
        assert "The kiln fires on Fridays" in str(await memory.search_memory("when is the pottery oven fired"))
        assert (await memory.export_to(tmp_path / "export.jsonl"))["exported"]
        with pytest.raises(keepwell.StoreError, match="read-only"):
            await memory.store_memory("Something new")
    await backup(url, tmp_path / "backup.db")
    async with keepwell.open(tmp_path / "backup.db", embedder="none") as memory:
        assert (await memory.search_memory("kiln"))["results"]
    assert before == {path: path.read_bytes() for path in mount.glob("*.*") if not path.name.endswith("-shm")}
    mount.chmod(0o700)


def test_an_unknown_backend_is_named_by_the_tools():
    with RawServer(store="teapot://x", embedder="none", quick=True) as server:
        assert "No backend handles teapot://" in server.call("search_memory")["content"][0]["text"]


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps a user's folders private by other means")
async def test_only_its_owner_can_read_a_new_store(memory, store):
    await memory.store_memory("A fact")
    assert {stat.S_IMODE(path.stat().st_mode) for path in Path(store).parent.iterdir()} == {0o600}


async def test_no_sqlite_extension_is_needed(store, monkeypatch):
    class Plain(sqlite3.Connection):
        enable_load_extension = load_extension = None

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *args, **named: connect(*args, **named, factory=Plain))
    async with keepwell.open(store) as memory:
        await memory.store_memory("My cat is called Miso")
        assert await contents(memory, "my pet")


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs a limit on file size")
def test_a_full_disk_refuses_writes_keeps_what_was_acknowledged_and_recovers(store):
    with RawServer(store=store, embedder="none") as server:
        server.call("store_memory", content="first")
        process = psutil.Process(server.process.pid)
        usual = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (600_000, usual[1]))
        results = [server.call("store_memory", content=f"crate {number} " * 500) for number in range(30)]
        refusals = [result["content"][0]["text"] for result in results if result["isError"]]
        assert refusals
        assert all("full" in refusal for refusal in refusals)
        process.rlimit(psutil.RLIMIT_FSIZE, usual)
        assert not server.call("store_memory", content="last")["isError"]
    assert cli_json("stats", store=store)["total"] == 2 + len(results) - len(refusals)


async def test_an_erase_on_a_nearly_full_disk_waits_for_room_and_takes_none(store, tmp_path, monkeypatch):
    usage, statements = shutil.disk_usage(tmp_path), []
    async with keepwell.open(store, embedder="none") as memory:
        id = (await memory.store_memory("the code is zxqvortex"))["id"]
        await (await memory.store.database()).alone(lambda db: db.set_trace_callback(statements.append))
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=50_000))
            assert "free 1 MB more" in (await memory.delete_memory(id, erase=True))["notice"]
            assert "VACUUM" not in statements
            await memory.store_memory("Life goes on")
            assert await contents(memory) == ["Life goes on"]
    assert b"zxqvortex" not in Path(store).read_bytes()


@pytest.mark.parametrize(
    "damage", ["DROP TABLE records", "DELETE FROM words_data", "DROP TABLE words_config", "DROP TABLE vectors"]
)
async def test_a_damaged_index_is_named_and_rebuilt_from_the_log(store, damage):
    async with keepwell.open(store) as memory:
        await memory.store_memory("My cat is called Miso")
    run_sql(store, damage)
    async with keepwell.open(store) as memory:
        with pytest.raises(StoreError, match="reindex --rebuild"):
            await memory.search_memory("cat")
        await memory.reindex(rebuild=True)
        assert await contents(memory, "my pet") == ["My cat is called Miso"]


def test_a_store_with_a_torn_index_page_can_be_copied_out_whole(store, tmp_path):
    cli("add", "My cat is called Miso", store=store, embedder="none")
    [(page,)], [(size,)] = run_sql(
        store, "SELECT rootpage FROM sqlite_master WHERE name = 'records'", "PRAGMA page_size"
    )
    with Path(store).open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert "keepwell copy" in cli("list", store=store, check=False).stderr
    cli("copy", store, tmp_path / "mended.db")
    assert "Miso" in cli("list", store=tmp_path / "mended.db").stdout


async def test_a_migration_takes_a_backup_first_which_an_erase_then_names(store, monkeypatch):
    async with keepwell.open(store, embedder="none") as memory:
        id = (await memory.store_memory("The kiln fires on Fridays"))["id"]
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, schema.reset_index])
    async with keepwell.open(store, embedder="none") as memory:
        assert await contents(memory, "kiln")
        (backup,) = (await memory.delete_memory(id, erase=True))["backups"]
    found = run_sql(backup, "PRAGMA user_version", "SELECT content FROM memories")
    assert found == [[(migrations.version() - 1,)], [("The kiln fires on Fridays",)]]


async def test_a_write_succeeds_when_a_reader_holds_back_its_checkpoint(tmp_path):
    path = tmp_path / "memory.db"
    async with open_store(str(path)) as store:
        await add(store, "first")
        database = await store.database()
        await database.empty_wal(patience=2)
        # The file's header gets its new length here, and its last page changes again below.
        await database.write(lambda db: db.execute("CREATE TABLE last (text)").close())
        with closing(sqlite3.connect(path)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM last").fetchall()
            await database.alone(lambda db: db.execute("PRAGMA wal_autocheckpoint = 1").close())
            await database.write(lambda db: db.execute("INSERT INTO last VALUES (1)").close(), durable=True)
            assert stamps.of_file_alone(path) is None
        await add(store, "second")
        assert await stored_contents(store) == ["first", "second"]


async def test_a_write_that_the_log_has_taken_succeeds_whatever_fails_afterwards(tmp_path, monkeypatch):
    @asynccontextmanager
    async def lock_that_cannot_be_released(namespace):
        yield
        raise StoreError("The connection broke.")

    async def lose_the_first_race(namespace, commit):
        monkeypatch.setattr(store.log, "append", append)
        await append(namespace, replace(commit, nonce="rival", changes=(), bodies={}))
        return False

    async def fail(*_):
        raise RuntimeError

    async with open_store(str(tmp_path / "memory.db")) as store:
        await store.database()
        append = store.log.append
        monkeypatch.setattr(store.log, "append", lose_the_first_race)
        monkeypatch.setattr(store.log, "turn", lock_that_cannot_be_released)
        monkeypatch.setattr(Follower, "apply", fail)
        await add(store, "kept")
        assert await stored_contents(store) == ["kept"]
