"""No token's holder learns where the store is, from an error, a notice or a result."""

import sys
from contextlib import suppress
from itertools import count

import httpx2
import psutil
import pytest
from access_support import connect, holder, least_arguments, new_token
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from support import call, http_server, in_process_client, refusal

import keepwell
from keepwell import StoreError, StoreUnavailable, tools
from keepwell.config import TOOLSETS

PLACE = "quillfeather"


class Fuse:
    """Makes a store fail from its nth use on, with an error that names its place as real ones do."""

    def __init__(self, store, error, monkeypatch):
        self.left, self.has_blown, self._error = None, False, error
        for name in ("read", "write", "finish_erasures"):
            monkeypatch.setattr(store, name, self._guarded(getattr(store, name)))

    def _guarded(self, method):
        async def guarded(*values, **named):
            if self.left == 0:
                self.has_blown = True
                raise self._error(f"Cannot use /srv/{PLACE}/memory.db")
            self.left = self.left and self.left - 1
            return await method(*values, **named)

        return guarded


async def replies_as_the_store_fails(memory, error, monkeypatch, chosen):
    """All that a holder is shown, when the store fails at each step of each of the chosen calls."""
    fuse, shown = Fuse(memory.store, error, monkeypatch), []
    async with in_process_client(await holder(memory, "ana")) as client:
        for name, arguments in chosen:
            for uses in count():
                fuse.left, fuse.has_blown = None, False
                id = (await memory.store_memory(f"All of {name} {uses}"))["id"]
                fuse.left = uses
                given = arguments | {"id": id} if "id" in arguments else arguments
                shown.append(str(await client.call_tool(name, given)))
                if not fuse.has_blown:
                    break
        fuse.left = 0
        for asking in (client.read_resource("keepwell://context"), client.get_prompt("context")):
            with pytest.raises(MCPError) as raised:
                await asking
            shown.append(str(raised.value))
    fuse.left = None
    return shown


@pytest.mark.parametrize("error", [StoreError, StoreUnavailable, OSError])
async def test_no_tool_names_it_at_whichever_step_the_store_fails(tmp_path, monkeypatch, error):
    chosen = [(tool.name, least_arguments(tool)) for tool in tools.of(TOOLSETS).values()]
    chosen.append(("delete_memory", {"id": "", "erase": True}))
    async with keepwell.open(tmp_path / PLACE / "memory.db", embedder="none", toolsets="all") as memory:
        shown = await replies_as_the_store_fails(memory, error, monkeypatch, chosen)
    assert len(shown) > 1.5 * len(chosen)
    assert [reply for reply in shown if PLACE in reply] == []


async def test_nor_does_a_search_whose_vectors_cannot_be_kept(tmp_path, monkeypatch, caplog):
    async def fail(*_):
        raise StoreUnavailable(f"Cannot use the vector store chroma://{PLACE}:8000")

    async with keepwell.open(tmp_path / "memory.db") as memory:
        await memory.engine.embedding.wait(60)
        monkeypatch.setattr(memory.engine._backfill, "step", fail)
        async with in_process_client(await holder(memory, "ana")) as client:
            stored = await call(client, "store_memory", content="My cat is called Miso")
            found = [await call(client, tool, query="cat") for tool in ("search_memory", "get_context")]
    assert ("notice" in found[0], PLACE in str([stored, found]), PLACE in caplog.text) == (True, False, True)


def process_serving(url):
    """The one among this process's descendants."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(url.endswith(f":{each.laddr.port}") for each in process.net_connections()):
                return process
    raise AssertionError("The server is gone.")


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("scheme", ["", "jsonl://"])
async def test_a_full_disk_does_not_give_it_away(tmp_path, scheme):
    store = f"{scheme}{tmp_path / PLACE / 'memory'}"
    async with keepwell.open(store, embedder="none") as memory:
        secret = await new_token(memory)
    with http_server(store=store, embedder="none") as url:
        async with connect(url, "mcp", secret) as client:
            process_serving(url).rlimit(psutil.RLIMIT_FSIZE, (50_000, 50_000))
            message = await refusal(client, "store_memory", content="word " * 19_000)
    assert ("whoever runs it" in message, PLACE in message) == (True, False)


async def test_a_store_that_has_never_answered_is_named_only_to_a_local_caller_with_no_token(tmp_path):
    store = tmp_path / f"{PLACE}.db"
    store.write_text("This is not a database, and it is long enough.", "utf-8")
    with http_server(store=store, embedder="none", allowed_hosts="memory.example") as url:
        for proxied in ({"Host": "memory.example"}, {"X-Forwarded-For": "192.0.2.1"}):
            refused = httpx2.post(f"{url}/mcp", headers=proxied, json={})
            assert (refused.status_code, PLACE in refused.text) == (503, False)
        for headers in ({}, {"Authorization": "Bearer kw_x"}):
            async with (
                httpx2.AsyncClient(headers=headers, timeout=60) as http,
                Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
            ):
                assert (PLACE in await refusal(client, "search_memory")) == (not headers)
