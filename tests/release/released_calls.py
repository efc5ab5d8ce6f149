"""Call every released tool and route as a program would, and note the shape of each answer."""

import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from mcp import Client

import keepwell
from keepwell.server.handlers import build_server

FACT = {
    "content": "The kiln fires on Fridays",
    "importance": 0.9,
    "tags": ["workshop"],
    "category": "work_project",
    "metadata": {"room": "shed"},
    "occurred_at": "2024-05-01",
    "author": "potter",
    "session": "firing",
    "expires_at": "2999-01-01",
    "quality": 0.8,
    "source": "notebook",
}
ENTITY = {
    "name": "Kiln",
    "entity_type": "tool",
    "attributes": {"fuel": "gas"},
    "observations": ["Reaches cone ten"],
    "relations": [{"type": "stands_in", "target": "Shed"}],
}
EDGE = {"from": "Kiln", "to": "Shed", "relationType": "stands_in"}
MESSAGES = [{"role": "user", "content": f"I mixed glaze number {number} today."} for number in range(4)]


def shape(value):
    """The names and JSON types in a value. That of a list is its first item's. A notice may come or go."""
    if isinstance(value, dict):
        return {name: shape(part) for name, part in value.items() if name != "notice"}
    if isinstance(value, list):
        return {"first": shape(value[0])} if value else {}
    return {bool: "boolean", int: "number", float: "number", str: "text"}.get(type(value), {})


async def tool_results():
    shapes = {}

    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, f"{tool}: {result.content[0].text}"
        shapes[f"{tool}({', '.join(arguments)})"] = shape(result.structured_content)
        return result.structured_content

    async with (
        keepwell.open("memory://", embedder="none", toolsets="all") as memory,
        Client(build_server(memory)) as client,
    ):
        for calls in (_use_memories, _use_sessions, _use_entities):
            await calls(call)
    return shapes


async def _use_memories(call):
    id = (await call("store_memory", **FACT))["id"]
    await call("search_memory", query="kiln")
    await call("create_checkpoint", name="before")
    await call("list_checkpoints")
    await call("update_memory", id=id, content="The kiln fires on Mondays")
    await call("get_memory", id=id)
    await call("get_context", query="kiln")
    await call("store_memory", content="The kiln is cold", supersedes=id)
    await call("restore_checkpoint", checkpoint="before", dry_run=True)
    await call("restore_checkpoint", checkpoint="before")
    await call("delete_checkpoint", checkpoint="before")
    await call("delete_memory", matching="kiln", dry_run=True)
    await call("delete_memory", id=id)
    await call("delete_memory", id=id, erase=True)
    await call("memory_stats")
    await call("memory_command", command="/memory show")


async def _use_sessions(call):
    await call("add_messages", session="glazing", messages=MESSAGES)
    await call("save_session", session="glazing")
    await call("summarize_session", session="glazing", summary="Four glazes were mixed.", topics=["glaze"])
    await call("resume_session", session="glazing")
    await call("list_sessions")
    await call("search_memory", limit=1)
    await call("compress_memory", keep=1)
    await call("extract_memories", user_message="My name is Ada and I live in Ghent.")
    await call("delete_session", session="glazing")
    await call("clear_memory", memory_type="long_term")


async def _use_entities(call):
    await call("store_entity", **ENTITY)
    await call("get_entities", name="Kiln")
    await call("create_entities", entities=[{"name": "Shed", "entityType": "place", "observations": ["Has a roof"]}])
    await call("create_relations", relations=[{"from": "Shed", "to": "Kiln", "relationType": "holds"}])
    await call("add_observations", observations=[{"entityName": "Shed", "contents": ["Is damp"]}])
    await call("read_graph")
    await call("search_nodes", query="Shed")
    await call("open_nodes", names=["Kiln", "Shed"])
    await call("delete_observations", deletions=[{"entityName": "Shed", "observations": ["Is damp"]}])
    await call("delete_relations", relations=[EDGE])
    await call("delete_entities", entityNames=["Shed"])
    await call("delete_entity", name="Kiln")


@contextmanager
def _running(*arguments):
    """Yields the first address that the command prints."""
    command = [sys.executable, "-m", "keepwell", *arguments, "--store", "memory://"]
    variables = os.environ | {"KEEPWELL_EMBEDDER": "none"}
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        try:
            addresses = (re.search(r"http://127\S+", line) for line in process.stdout)
            yield next(filter(None, addresses))[0]
        finally:
            process.kill()


@contextmanager
def _requesting(url, message=None):
    parts = urlsplit(url)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    with closing(http.client.HTTPConnection(parts.netloc, timeout=120)) as connection:
        if message is None:
            connection.request("GET", parts.path)
        else:
            connection.request("POST", f"{parts.path}?{parts.query}", json.dumps(message), headers)
        yield connection.getresponse()


def _answer(reply):
    described = {"status": reply.status, "type": reply.headers.get_content_type()}
    if described["type"] == "application/json":
        described["body"] = shape(json.load(reply))
    return described


def server_routes():
    client = {"name": "test", "version": "1"}
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    initialize = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}
    routes = {}
    with _running("serve", "--transport", "http", "--port", "0") as url:
        base = url.removesuffix("/mcp")
        with _requesting(f"{base}/healthz") as reply:
            routes["GET /healthz"] = _answer(reply)
        with _requesting(f"{base}/mcp", initialize) as reply:
            routes["POST /mcp"] = _answer(reply)
        with _requesting(f"{base}/sse") as events:
            routes["GET /sse"] = _answer(events)
            endpoint = next(line for line in events if line.startswith(b"data: ")).decode().split()[1]
            with _requesting(base + endpoint, initialize) as reply:
                routes[f"POST {urlsplit(endpoint).path}"] = _answer(reply)
    return routes
