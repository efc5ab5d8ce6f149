"""A real server process, over each transport and protocol era."""

import pytest
from mcp import Client
from mcp.client.sse import sse_client
from support import call, http_server, stdio_client


async def remember_and_roll_back(client):
    stored = await call(client, "store_memory", content="My cat is called Miso")
    await call(client, "create_checkpoint", name="before")
    await call(client, "delete_memory", id=stored["id"])
    assert (await call(client, "search_memory", query="what pet do I have?"))["results"] == []
    assert (await call(client, "restore_checkpoint", checkpoint="before"))["added"] == 1
    found = await client.call_tool("search_memory", {"query": "what pet do I have?"})
    assert [hit["id"] for hit in found.structured_content["results"]] == [stored["id"]]
    assert stored["id"] in found.content[0].text
    assert "Miso" in (await client.read_resource("keepwell://context")).contents[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_stdio(store, mode):
    async with stdio_client(mode, store=store) as client:
        await remember_and_roll_back(client)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("route", ["mcp", "sse"])
async def test_http(store, route, mode):
    with http_server(store=store) as url:
        async with Client(sse_client(f"{url}/sse") if route == "sse" else f"{url}/mcp", mode=mode) as client:
            await remember_and_roll_back(client)
