"""A change is recorded under the name that its client gave, on every transport."""

import pytest
from mcp import Client
from mcp.client.sse import sse_client
from mcp_types import Implementation
from support import call, http_server, stdio_client

from keepwell.server.handlers import build_server


def named(name):
    return Implementation(name=name, version="1")


async def recorded_by(connecting):
    async with connecting as client:
        stored = await call(client, "store_memory", content="The kiln is lit", memory_type="episodic")
        return (await call(client, "get_memory", id=stored["id"]))["history"][-1]["via"]


async def test_over_http_with_and_without_a_handshake(store):
    with http_server(store=store, embedder="none") as url:
        for mode in ("auto", "legacy"):
            for server in (f"{url}/mcp", sse_client(f"{url}/sse")):
                assert await recorded_by(Client(server, mode=mode, client_info=named("Zoë's 2.0"))) == "Zoë's 2.0"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_stdio(store, mode):
    # The SDK's own name for a client that is given none.
    assert await recorded_by(stdio_client(mode, store=store, embedder="none")) == "mcp"


@pytest.mark.parametrize(
    ("claimed", "recorded"),
    [
        ("sync", "sync (MCP client)"),
        (" Command\nLine\u200b", "Command Line (MCP client)"),
        ("\x1b[2Jred", "[2Jred"),
        ("", "MCP client"),
        ("x" * 5_000, "x" * 59 + "…"),
    ],
    ids=["reserved", "disguised", "control", "empty", "long"],
)
async def test_a_name_is_one_short_line_and_never_one_of_keepwell_s_own(memory, claimed, recorded):
    assert await recorded_by(Client(build_server(memory), client_info=named(claimed))) == recorded
