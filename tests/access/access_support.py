"""Callers with tokens, in this process and over HTTP."""

from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from keepwell.access import tokens


async def new_token(memory, *namespaces, name=None, write=True, contributes=False):
    return (await tokens.create(memory.store, name, namespaces or ["default"], write, contributes=contributes))[1]


async def holder(memory, name, **rights):
    """The memory as the holder of a new token sees it."""
    secret = await new_token(memory, name=name, **rights)
    return memory.restricted_to(await tokens.grant_for(memory.store, secret))


async def writer_of(memory, id):
    return (await memory.get_memory(id))["memory"].get("written_by")


@asynccontextmanager
async def connect(url, route, secret):
    headers = {"Authorization": f"Bearer {secret}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        sse = route == "sse"
        transport = sse_client(f"{url}/sse", headers) if sse else streamable_http_client(f"{url}/mcp", http_client=http)
        async with Client(transport) as client:
            yield client


SAMPLES = {"string": "all", "array": [], "object": {}}


def least_arguments(tool):
    schema = tool.input_schema
    given = {"messages": [{"role": "user", "content": "x"}], "tags": ["x"], "user_message": "I live in Ghent"}
    required = {name: SAMPLES[schema["properties"][name]["type"]] for name in schema.get("required", ())}
    return required | {name: value for name, value in given.items() if name in schema["properties"]}
