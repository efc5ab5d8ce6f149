"""Several stores on one database, as the servers of a cluster have."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pytest
from backend_support import (
    CountingEmbedder,
    Wire,
    add,
    commit_erase,
    contents,
    erase,
    eventually,
    index_bytes,
    open_store,
    postgres_store,
    server,
)

import keepwell
from keepwell.errors import StoreError, StoreUnavailable
from keepwell.model import body_ref
from keepwell.storage import store as stores
from keepwell.storage.conformance import sample_commit
from keepwell.storage.index import follower


@pytest.fixture(params=["postgres", "mongodb"])
def url(request, new_store, monkeypatch):
    url = new_store(request.param)
    monkeypatch.setattr(stores, "UPKEEP_SECONDS", 0.05)
    if request.param == "postgres":
        monkeypatch.setattr("keepwell.storage.adapters.postgres.WAIT_SECONDS", 1)
    return url


def run_sql(url, statement):
    with server("postgres", "psycopg")[1].connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def mongo_client(url):
    return server("mongodb", "pymongo")[1].MongoClient(url)


async def test_the_next_read_elsewhere_sees_a_write(url):
    async with open_store(url) as one, open_store(url) as two:
        for n in range(20):
            writer, reader = (one, two) if n % 3 else (two, one)
            await add(writer, str(n))
            assert (await contents(reader))[-1] == str(n)


async def test_an_erase_reaches_an_idle_cache(url):
    async with open_store(url) as one, open_store(url) as two:
        secret = await add(one, "the code is zxqvortex")
        await contents(two)
        assert b"zxqvortex" in await index_bytes(two)
        await erase(one, secret.id)
        assert b"zxqvortex" not in await index_bytes(one)
        assert [commit.bodies for commit in await one.log.read("a", 0, 9)] == [{}, {}]

        async def is_gone():
            return b"zxqvortex" not in await index_bytes(two)

        await eventually(is_gone)


async def test_old_erasures_do_not_make_a_new_server_rewrite_its_cache(url):
    async with open_store(url) as first:
        await erase(first, (await add(first, "secret")).id)
    async with open_store(url) as store:
        statements = []
        await (await store.database()).alone(lambda db: db.set_trace_callback(statements.append))
        await contents(store)
        assert await store.finish_erasures()
        assert "VACUUM" not in statements
        await erase(store, (await add(store, "secret")).id)
        assert "VACUUM" in statements


async def test_an_erase_leaves_neither_text_nor_vector_in_the_database(url):
    def stored():
        if url.startswith("postgres"):
            return str(run_sql(url, "SELECT body FROM keepwell_bodies")), len(run_sql(url, "TABLE keepwell_vectors"))
        with mongo_client(url) as client:
            database = client.get_default_database()
            return str(list(database.keepwell_commits.find())), database.keepwell_vectors.count_documents({})

    async with keepwell.open(url, embedder=CountingEmbedder()) as memory:
        await memory.store_memory("kept")
        secret = await memory.store_memory("the code is zxqvortex")
        await memory.reindex()
        assert ("zxqvortex" in stored()[0], stored()[1]) == (True, 2)
        await memory.delete_memory(secret["id"], erase=True)
        assert ("zxqvortex" in stored()[0], stored()[1]) == (False, 1)


async def test_another_server_finishes_an_erase_that_was_cut_short(url, monkeypatch):
    async def never(**_):
        return False

    async with open_store(url) as dying:
        monkeypatch.setattr(dying, "finish_erasures", never)
        await commit_erase(dying, (await add(dying, "secret")).id)
    async with open_store(url) as other:
        await other.database()
        assert (await other.log.read("a", 0, 1))[0].bodies
        await contents(other)

        async def is_gone():
            return not (await other.log.read("a", 0, 1))[0].bodies

        await eventually(is_gone)


async def test_the_cache_is_bounded_and_keeps_no_text_of_what_left_it(url, monkeypatch):
    monkeypatch.setattr(follower, "SCRUB_SECONDS", 0.05)
    names = [f"team{n}" for n in range(30)]
    async with open_store(url, cached_namespaces=3) as store:
        await asyncio.gather(*(add(store, f"zxqvortex of {name}", name) for name in names))
        found = await asyncio.gather(*(contents(store, name) for name in names))
        assert found == [[f"zxqvortex of {name}"] for name in names]
        for name in "xyz":
            await add(store, "recent", name)
        cached = await (await store.database()).read(lambda db: db.execute("SELECT name FROM namespaces").fetchall())
        assert sorted(cached) == [("x",), ("y",), ("z",)]

        async def is_gone():
            return b"zxqvortex" not in await index_bytes(store)

        await eventually(is_gone)


async def test_an_outage_is_reported_and_then_forgotten(url):
    async with Wire(url) as wire, open_store(wire.url) as store:
        await add(store, "before")
        await wire.cut()
        calls = [contents(store), *(add(store, "during") for _ in range(8))]
        for error in await asyncio.gather(*calls, return_exceptions=True):
            assert isinstance(error, StoreUnavailable)
            assert f"Cannot reach the store {store.log.location}" in str(error)
        await wire.mend()
        await add(store, "after")
        assert await contents(store) == ["before", "after"]


async def test_a_store_that_starts_during_an_outage_recovers(url):
    async with Wire(url) as wire, open_store(wire.url) as store:
        await wire.cut()
        with pytest.raises(StoreUnavailable):
            await contents(store)
        await wire.mend()
        await add(store, "after")
        assert await contents(store) == ["after"]


async def test_a_reply_lost_on_the_wire_writes_once(url):
    async with Wire(url) as wire, open_store(wire.url) as store:
        await add(store, "first")
        wire.lose_reply_to = b"only once"
        await add(store, "only once")
        assert wire.lose_reply_to is None
        assert await contents(store) == ["first", "only once"]


async def test_closing_releases_every_connection(url):
    async with Wire(url) as wire:
        async with open_store(wire.url) as store:
            await asyncio.gather(*(add(store, "text", f"n{n}") for n in range(12)))
            assert wire.connections

        async def are_closed():
            return not wire.connections

        await eventually(are_closed)


async def test_closing_ends_even_if_the_driver_swallows_a_cancellation(new_store, monkeypatch):
    monkeypatch.setattr(stores, "UPKEEP_SECONDS", 0.01)
    is_inside = asyncio.Event()

    async def swallow(*_):
        monkeypatch.setattr(store.log, "nonces", nonces)
        is_inside.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        return await nonces(*_)

    async with asyncio.timeout(30), open_store(new_store("jsonl")) as store:
        await add(store, "text")
        nonces = store.log.nonces
        monkeypatch.setattr(store.log, "nonces", swallow)
        await is_inside.wait()
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_database_put_back_to_an_earlier_state_is_read_again(url):
    async with open_store(url) as one, open_store(url) as two:
        await add(one, "kept")
        await add(one, "lost")
        if url.startswith("postgres"):
            run_sql(url, "DELETE FROM keepwell_commits WHERE seq = 2")
            run_sql(url, f"DELETE FROM keepwell_bodies WHERE ref >= {body_ref(2, 0)}")
        else:
            with mongo_client(url) as client:
                client.get_default_database().keepwell_commits.delete_one({"seq": 2})
        await add(two, "new")
        assert await contents(one) == ["kept", "new"]


async def test_a_newer_format_is_refused(url):
    async with open_store(url) as store:
        await add(store, "text")
    if url.startswith("postgres"):
        run_sql(url, "UPDATE keepwell_format SET format = format + 1")
    else:
        with mongo_client(url) as client:
            client.get_default_database().keepwell_format.update_one({}, {"$inc": {"format": 1}})
    async with open_store(url) as store:
        with pytest.raises(StoreError, match="upgrade Keepwell"):
            await contents(store)


async def test_a_wrong_password_is_named_and_not_shown(url):
    parts = urlsplit(url)
    async with open_store(f"{parts.scheme}://nobody:hunter2@{parts.hostname}:{parts.port}{parts.path}") as store:
        with pytest.raises(StoreError, match=r"(?i)authentication ?failed") as raised:
            await contents(store)
    assert "hunter2" not in str(raised.value)


async def test_postgres_keeps_vectors_in_pgvector_where_it_can(new_store):
    column = "SELECT pg_typeof(embedding)::text FROM keepwell_vectors"
    plain, privileged = new_store("postgres"), new_store("postgres")
    parts = urlsplit(plain)
    role = f"{parts.path[1:]}_user"
    run_sql(plain, f"CREATE ROLE {role} LOGIN PASSWORD 'word'; GRANT ALL ON SCHEMA public TO {role}")
    as_user = f"postgres://{role}:word@{parts.hostname}:{parts.port}{parts.path}"
    for url, expected in ((as_user, "real[]"), (privileged, "vector")):
        async with open_store(url) as store:
            await store.database()
            await store.log.vector_store().put("a", "model", {(1, 0): np.float32([0.6, 0.8])})
            assert (await store.log.vector_store().get("a", "model", [(1, 0)]))[1, 0] == pytest.approx([0.6, 0.8])
        assert run_sql(url, column) == [(expected,)]


async def test_postgres_with_a_narrow_encoding_is_refused():
    with postgres_store("ENCODING 'LATIN1' TEMPLATE template0") as url:
        async with open_store(url) as store:
            with pytest.raises(StoreError, match="create it as UTF8"):
                await contents(store)


async def test_mongodb_keeps_no_part_of_a_large_commit_that_lost(new_store):
    async with open_store(url := new_store("mongodb")) as store:
        await add(store, "winner")
        assert not await store.log.append("a", sample_commit(1, "x" * 17_000_000))
    with mongo_client(url) as client:
        assert client.get_default_database().keepwell_parts.count_documents({}) == 0


async def test_mongodb_can_be_sharded_by_namespace(new_store):
    """MongoDB shards a collection only by a key that all its unique indexes start with."""
    async with open_store(url := new_store("mongodb")) as store:
        await store.database()
    with mongo_client(url) as client:
        for name in ("keepwell_commits", "keepwell_parts", "keepwell_vectors"):
            indexes = client.get_default_database()[name].index_information().values()
            assert [index["key"][0][0] for index in indexes if index.get("unique")] == ["namespace"]
