"""Callers with tokens, in this process and over HTTP."""

import base64
import hashlib
import secrets
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from keepwell.access import tokens
from keepwell.server.http import build_app

URL = "https://memory.example"
BACK = "https://chat.example/callback"
VERIFIER = secrets.token_urlsafe(40)
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")


class Connector:
    """A client and its user's browser. Nothing leaves this process."""

    def __init__(self, memory):
        self.http = httpx2.AsyncClient(transport=httpx2.ASGITransport(build_app(memory)), base_url=URL)
        self.credentials = {}

    async def register(self, **metadata):
        response = await self.http.post("/register", json={"client_name": "Chat", "redirect_uris": [BACK]} | metadata)
        self.credentials = {k: v for k, v in response.json().items() if k in ("client_id", "client_secret")}
        return response

    async def authorize(self, **query):
        if not self.credentials:
            await self.register()
        usual = {"client_id": self.credentials["client_id"], "response_type": "code", "redirect_uri": BACK}
        usual |= {"code_challenge": CHALLENGE, "state": "a b&c", "resource": f"{URL}/mcp"}
        return await self.http.get("/authorize", params=usual | query)

    async def consent(self, **form):
        return await self.http.post((await self.authorize()).headers["location"], data=form)

    async def redeem(self, code, **form):
        usual = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER, "redirect_uri": BACK}
        return (await self.http.post("/token", data=usual | self.credentials | form)).json()

    async def sign_in(self, token, **form):
        return await self.redeem(answer_in(await self.consent(token=token, **form))["code"])

    async def refresh(self, secret):
        form = {"grant_type": "refresh_token", "refresh_token": secret} | self.credentials
        return (await self.http.post("/token", data=form)).json()

    async def is_let_in(self, secret):
        status = (await self.http.get("/no-such-route", headers={"Authorization": f"Bearer {secret}"})).status_code
        return {404: True, 401: False}[status]


def answer_in(response, back=BACK):
    assert response.headers["location"].startswith(back)
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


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
