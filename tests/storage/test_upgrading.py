"""From each released format to today's: what is kept, and what an older server then meets."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from backend_support import add, contents, open_store, server

import keepwell
from keepwell.model import Record
from keepwell.storage.adapters.in_memory import InMemoryLog
from keepwell.storage.index import growth
from keepwell.storage.ports import Log

FORMATS = Path(__file__).parents[1] / "formats"
_VECTORS = """
SELECT r.ns, ref, passage - first_passage, vector FROM records r
JOIN vectors ON passage BETWEEN first_passage AND last_passage
"""


@pytest.fixture(params=["1", "2"])
def folder(tmp_path, request):
    return shutil.copytree(FORMATS / request.param, tmp_path / "store")


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return sorted(db.execute(statement))


async def test_an_upgrade_keeps_every_vector(folder):
    before = run_sql(folder / "memory.db", _VECTORS)
    async with keepwell.open(folder / "memory.db", embedder="none") as memory:
        for namespace in await memory.store.namespaces():
            await memory.store.catch_up(namespace)
    assert len(before) > 10
    assert run_sql(folder / "memory.db", _VECTORS) == before
    assert run_sql(folder / "memory.db", "SELECT * FROM carried_vectors") == []


async def test_an_upgrade_finishes_an_erase_that_was_cut_short(folder):
    file = folder / "memory.db"
    ((ref,),) = run_sql(file, "SELECT ref FROM log_bodies WHERE namespace = 'other'")
    run_sql(file, f"INSERT INTO erasures (namespace, refs, step) VALUES ('other', '[{ref}]', 'blank')")
    async with open_store(str(file)) as store:
        await store.database()
    assert run_sql(file, "SELECT ref FROM log_bodies WHERE namespace = 'other'") == []


@pytest.mark.parametrize("damage", ["DROP TABLE vectors", "DROP TABLE namespaces", "DROP TABLE words_config"])
async def test_a_damaged_index_does_not_stop_an_upgrade(folder, damage):
    run_sql(folder / "memory.db", damage)
    async with open_store(str(folder / "memory.db")) as store:
        assert "The kiln fires on Fridays" in await contents(store, "default")


async def test_a_folder_is_marked_and_its_index_leaves_no_backup(folder):
    shutil.copy(folder / "memory.db", folder / "jsonl" / ".index.db")
    async with keepwell.open(f"jsonl://{folder / 'jsonl'}", embedder="none") as memory:
        await memory.memory_stats()
    assert json.loads((folder / "jsonl" / "keepwell.json").read_bytes()) == {"format": 3}
    assert not list(folder.rglob("*.backup"))


@pytest.mark.parametrize(
    ("old_format", "table"), [(1, "keepwell_commits"), (2, "keepwell_commits"), (2, "keepwell_commits_2")]
)
async def test_postgres_is_marked_and_turns_away_an_older_servers_queries(new_store, old_format, table):
    url, psycopg = new_store("postgres"), server("postgres", "psycopg")[1]
    async with open_store(url) as store:
        await add(store, "before")
    with psycopg.connect(url, autocommit=True) as old_server:
        old_server.execute(f"UPDATE keepwell_format SET format = {old_format}")
        if table != "keepwell_commits":
            old_server.execute(f"ALTER TABLE keepwell_commits RENAME TO {table}")
        for count in (2, 3):
            async with open_store(url) as store:
                await add(store, "after")
                assert (len(await contents(store)), await store.namespaces()) == (count, ["a"])
        assert old_server.execute("TABLE keepwell_format").fetchall() == [(3,)]
        with pytest.raises(psycopg.Error, match="upgrade Keepwell"):
            old_server.execute(f"SELECT nonce FROM {table} WHERE namespace = 'new'")


async def test_mongodb_is_marked_and_turns_away_an_older_servers_commits(new_store):
    url, pymongo = new_store("mongodb"), server("mongodb", "pymongo")[1]
    async with open_store(url) as store:
        await add(store, "before")
    with pymongo.MongoClient(url) as client:
        database = client.get_default_database()
        database.keepwell_format.update_one({}, {"$set": {"format": 2}})
        database.keepwell_commits.update_many({}, {"$set": {"format": 2}})
        async with open_store(url) as store:
            await add(store, "after")
            assert await contents(store) == ["before", "after"]
            await store.log.blank("a", list((await store.log.read("a", 0, 1))[0].bodies))
        assert database.keepwell_format.find_one()["format"] == 3
        with pytest.raises(pymongo.errors.WriteError):
            database.keepwell_commits.insert_one({"namespace": "a", "seq": 3, "nonce": "", "format": 2, "parts": 0})


async def test_a_log_that_cannot_be_marked_is_given_whole_bodies(monkeypatch):
    monkeypatch.setattr(InMemoryLog, "mark_format", Log.mark_format)
    async with keepwell.open("memory://", embedder="none") as memory:
        for letter in "ab":
            await memory.store_entity("Atlas", observations=[letter * growth.SHORTEST])
        last = (await memory.store.log.read("default", 0, 9))[-1]
    assert [len(Record.decode(body).entity.observations) for body in last.bodies.values()] == [2]
