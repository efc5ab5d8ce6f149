"""HTTP guards, tokens and the rate limit."""

import json
import urllib.error
import urllib.request
from pathlib import Path

import httpx2
import pytest
from access_support import connect, least_arguments, new_token
from mcp import Client, MCPError
from support import call, cli, cli_json, http_server, refusal

import keepwell
from keepwell import AccessDenied, tools
from keepwell.access.grants import RateLimit
from keepwell.config import TOOLSETS

PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode()
ROUTES = (("/mcp", PING), ("/sse", None), ("/messages/?session_id=0", PING))


def status(url, body=PING, **headers):
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(url, body, headers)) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
async def test_a_foreign_host_or_origin_is_refused_whatever_the_bind_address(memory, store, host):
    token = {"Authorization": f"Bearer {await new_token(memory, 'a')}"}
    with http_server("--host", host, store=store, embedder="none", allowed_hosts="memory.example") as url:
        for route, body in ROUTES:
            assert status(url + route, body, Host="evil.example", **token) == 421
            for origin in ("https://evil.example", "null", "http://localhost.evil.example"):
                assert status(url + route, body, Origin=origin, **token) == 403
        assert status(f"{url}/mcp", Host="memory.example", Origin="https://memory.example", **token) == 200
        assert status(f"{url}/mcp", Origin="http://localhost:6274", **token) == 200


@pytest.mark.parametrize("flags", [[], ["--no-auth"]])
def test_serving_beyond_loopback_without_a_token_is_refused(store, flags):
    done = cli("serve", "--transport", "http", "--host", "0.0.0.0", "--port", "0", *flags, store=store, check=False)
    assert (done.returncode, "keepwell token create" in done.stderr) == (1, True)


def test_tokens_take_effect_and_end_with_no_restart_and_are_stored_hashed(store):
    with http_server(store=store, embedder="none") as url:
        assert status(f"{url}/mcp") == 200
        secret = cli_json("token", "create", "laptop", "--namespace", "a", "--write", store=store)["token"]
        for route, body in ROUTES:
            assert status(url + route, body) == status(url + route, body, Authorization="Bearer kw_wrong") == 401
        assert status(f"{url}/mcp", Authorization=f"Bearer {secret}") == status(f"{url}/healthz", None) == 200
        assert "laptop: may write a" in (listing := cli("token", "list", store=store).stdout)
        assert secret not in listing
        assert not any(secret.encode() in path.read_bytes() for path in Path(store).parent.iterdir())
        cli("token", "revoke", "laptop", store=store)
        assert status(f"{url}/mcp", Authorization=f"Bearer {secret}") == status(f"{url}/mcp") == 401
    with http_server("--no-auth", store=store, embedder="none") as url:
        assert status(f"{url}/mcp") == 200


@pytest.mark.parametrize("route", ["mcp", "sse"])
async def test_a_caller_learns_nothing_of_another_namespace(memory, store, route, tmp_path):
    id = (await memory.store_memory("The vault code is xylovantrix", namespace="theirs"))["id"]
    checkpoint = (await memory.create_checkpoint(namespace="theirs"))["id"]
    secret = await new_token(memory, "mine")
    with http_server(store=store, toolsets="all", also_read="theirs", namespace="theirs", file_roots=tmp_path) as url:
        async with connect(url, route, secret) as client:
            for tool in tools.of(TOOLSETS).values():
                arguments = least_arguments(tool) | ({"importance": 1} if tool.name == "update_memory" else {})
                existing = await refusal(client, tool.name, **arguments, namespace="theirs")
                assert existing == await refusal(client, tool.name, **arguments, namespace="absent")
                assert "only for the namespaces mine" in existing, tool.name
            assert (await call(client, "store_memory", content="The vault code is unknown"))["similar"] == []
            for tool in ("search_memory", "get_context"):
                assert "xylovantrix" not in str(await call(client, tool, query="vault code"))
            assert "no memory with the id" in await refusal(client, "get_memory", id=id)
            assert "no checkpoint" in await refusal(client, "restore_checkpoint", checkpoint=checkpoint)
            assert "shared server" in await refusal(client, "create_checkpoint", files=[store])
            stats = await call(client, "memory_stats")
            assert (stats["namespace"], stats["total"], "store" in stats) == ("mine", 1, False)
            assert "xylovantrix" not in (await client.read_resource("keepwell://context")).contents[0].text
            with pytest.raises(MCPError, match="only for"):
                await client.read_resource("keepwell://context?namespace=theirs")
            with pytest.raises(MCPError, match="only for"):
                await client.get_prompt("context", {"namespace": "theirs"})


async def test_a_read_token_changes_nothing_by_any_tool(memory, store):
    await memory.store_memory("A note", "short_term", tags="x")
    await memory.save_session("all")
    await memory.create_checkpoint("all")
    await memory.clear_memory("short_term")
    head = await memory.store.catch_up("default")
    with http_server(store=store, toolsets="all", embedder="none") as url:
        async with connect(url, "mcp", await new_token(memory, "default", write=False)) as client:
            for tool in tools.of(TOOLSETS).values():
                await client.call_tool(tool.name, least_arguments(tool))
            assert "may only read" in await refusal(client, "memory_command", command="/memory add x")
            assert (await call(client, "resume_session", session="all"))["restored"] == 0
    assert await memory.store.catch_up("default") == head


async def test_one_token_cannot_post_to_anothers_sse_stream(memory, store):
    mine, theirs = [{"Authorization": f"Bearer {await new_token(memory, name)}"} for name in "ab"]
    with http_server(store=store, embedder="none") as url:
        async with httpx2.AsyncClient(headers=theirs) as http, http.stream("GET", f"{url}/sse") as stream:
            lines = stream.aiter_lines()
            while not (line := await anext(lines)).startswith("data: "):
                pass
            assert status(url + line.removeprefix("data: "), **mine) == 404
            assert status(url + line.removeprefix("data: "), **theirs) == 202


async def test_the_rate_limit_refuses_one_token_clearly_and_spares_the_others(memory, store):
    busy, calm = await new_token(memory, "a"), await new_token(memory, "a")
    with http_server(store=store, embedder="none", rate_limit=1) as url:
        async with connect(url, "mcp", busy) as client:
            await call(client, "store_memory", content="one")
            assert "try again in" in await refusal(client, "store_memory", content="two")
        async with connect(url, "mcp", calm) as client:
            assert len((await call(client, "search_memory"))["results"]) == 1


def test_the_rate_limit_refills(clock):
    limit = RateLimit(2)
    for minutes in (0, 60):
        clock(minutes=minutes)
        limit.spend("t")
        limit.spend("t")
        with pytest.raises(AccessDenied, match="2 calls a minute"):
            limit.spend("t")


async def test_over_http_a_broken_store_fails_the_health_check_and_is_named_by_tools(store):
    Path(store).write_text("This is not a database, and it is long enough.", "utf-8")
    with http_server(store=store, embedder="none") as url:
        assert status(f"{url}/healthz", None) == 503
        async with Client(f"{url}/mcp") as client:
            assert "not a database" in await refusal(client, "search_memory")
            Path(store).unlink()
            await call(client, "store_memory", content="Mended with no restart")
        assert status(f"{url}/healthz", None) == 200
    async with keepwell.open(store) as memory:
        assert (await memory.memory_stats())["total"] == 1
