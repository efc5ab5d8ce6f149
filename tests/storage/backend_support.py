"""Empty stores on the servers that `.ci/services` starts, and small helpers for writing to them."""

import asyncio
import os
import secrets
import time
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from keepwell.model import Filters, Record
from keepwell.storage.backends import log_for
from keepwell.storage.store import Store

REDIS_ADAPTER = Path(__file__).parents[2] / "examples" / "redis_adapter"
_SERVERS = {name: os.environ.get(f"KEEPWELL_TEST_{name.upper()}") for name in ("postgres", "mongodb")}


def server(name, driver):
    module = pytest.importorskip(driver, reason=f"{driver} is not installed")
    if not _SERVERS[name]:
        pytest.skip(f"no {name} server; `.ci/services run pytest` starts one")
    return _SERVERS[name], module


@contextmanager
def postgres_store(options=""):
    base, psycopg = server("postgres", "psycopg")
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{base}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
        try:
            yield f"{base}/{name}"
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def mongodb_store():
    base, pymongo = server("mongodb", "pymongo")
    with pymongo.MongoClient(base, directConnection=True) as admin:
        if not admin.admin.command("hello")["isWritablePrimary"]:
            members = [{"_id": 0, "host": urlsplit(base).netloc}]
            with suppress(pymongo.errors.OperationFailure):
                admin.admin.command("replSetInitiate", {"_id": "tests", "members": members})
            deadline = time.monotonic() + 30
            while not admin.admin.command("hello")["isWritablePrimary"]:
                assert time.monotonic() < deadline, "MongoDB elected no primary"
                time.sleep(0.1)
    name = f"test_{secrets.token_hex(6)}"
    try:
        yield f"{base}/{name}"
    finally:
        with pymongo.MongoClient(base) as admin:
            admin.drop_database(name)


def open_store(url, keep_index=False, **options):
    """Each has an index of its own unless asked, as the servers of a cluster do."""
    return Store(log_for(url), keep_index=keep_index, **options)


async def add(store, content, namespace="a"):
    return await store.write(namespace, lambda draft: draft.put(Record.new("long_term", content, draft.now), "created"))


async def commit_erase(store, id, namespace="a"):
    def decide(draft):
        draft.blanks.update(revision.ref for revision in draft.snapshot.revisions(id))
        draft.hide(id, "erased")

    await store.write(namespace, decide)


async def erase(store, id, namespace="a"):
    await commit_erase(store, id, namespace)
    assert await store.finish_erasures()


async def contents(store, namespace="a"):
    return await store.read(namespace, lambda snapshot: [record.content for record in snapshot.select(Filters())])


async def index_bytes(store):
    """Every page of the index, without catching up first."""
    return await (await store.database()).read(lambda db: db.serialize())


def folder_bytes(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


async def eventually(check):
    async with asyncio.timeout(30):
        while not await check():
            await asyncio.sleep(0.02)


class CountingEmbedder:
    """A bag of words that remembers what it was asked to embed."""

    name = "counting"

    def __init__(self):
        self.texts = []

    def embed(self, texts, *, query):
        self.texts += texts
        vectors = np.full((len(texts), 64), 0.01, np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.lower().split():
                vector[zlib.crc32(word.encode()) % 64] += 1
        return vectors


class Wire:
    """A relay to a test server, which can be cut and mended."""

    def __init__(self, url):
        self._target = urlsplit(url)
        self._url = url
        self._port = 0
        self._writers = set()
        # The reply to the next request that holds these bytes is lost, along with its connection.
        self.lose_reply_to = None

    async def __aenter__(self):
        await self.mend()
        self.url = self._url.replace(f":{self._target.port}/", f":{self._port}/")
        if self.url.startswith("mongodb"):
            self.url += "?directConnection=true&serverSelectionTimeoutMS=1000"
        return self

    async def __aexit__(self, *_):
        await self.cut()

    @property
    def connections(self):
        return [writer for writer in self._writers if not writer.is_closing()]

    async def mend(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", self._port)
        self._port = self._server.sockets[0].getsockname()[1]

    async def cut(self):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.sleep(0.01)

    async def _relay(self, client_reader, client):
        server_reader, server = await asyncio.open_connection(self._target.hostname, self._target.port)
        self._writers |= {client, server}
        is_doomed = False

        async def pump(reader, writer):
            nonlocal is_doomed
            with suppress(OSError):
                while (data := await reader.read(65536)) and not (is_doomed and writer is client):
                    if self.lose_reply_to and self.lose_reply_to in data:
                        self.lose_reply_to, is_doomed = None, True
                    writer.write(data)
            client.close()
            server.close()

        await asyncio.gather(pump(client_reader, server), pump(server_reader, client))
