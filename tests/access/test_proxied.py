"""A request that comes through a proxy needs a token, whatever the store says."""

import httpx2
import pytest

import keepwell
from keepwell.access import tokens
from keepwell.server.http import RequestGuard


async def served(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body"})


@pytest.mark.parametrize("no_auth", [False, True])
@pytest.mark.parametrize(
    "headers",
    [{"Host": "memory.example"}, {"X-Forwarded-For": "192.0.2.1"}, {"X-Forwarded-Proto": "https"}, {"Via": "1.1 p"}],
    ids=str,
)
async def test_a_proxied_request_needs_a_token_even_before_the_first_is_made(headers, no_auth):
    async with keepwell.open("memory://", embedder="none", allowed_hosts="memory.example") as memory:
        transport = httpx2.ASGITransport(RequestGuard(served, memory, needs_token=False, open_to_all=no_auth))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1:8765") as client:
            assert (await client.post("/mcp")).status_code == 200
            assert (await client.post("/mcp", headers=headers)).status_code == 401
            assert (await client.get("/healthz", headers=headers)).status_code == 200
            _, secret = await tokens.create(memory.store, "ines", ["default"], True)
            assert (await client.post("/mcp", headers=headers | {"Authorization": f"Bearer {secret}"})).is_success
