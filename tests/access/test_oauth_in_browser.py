"""The whole sign-in: the SDK's OAuth client, Chromium, and two real servers of one store behind one address."""

import asyncio
import os
import shutil
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from access_support import new_token
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from support import call, http_server

from keepwell.access import oauth_grants

NAME = 'Chat <img src=x onerror="alert(1)">'


@dataclass
class Keyring:
    tokens: object = None
    client: object = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@asynccontextmanager
async def listening(answer):
    with closing(await asyncio.start_server(answer, "127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def balancer(ports):
    """Passes each connection to the next of the ports."""

    async def copy(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65_536):
                writer.write(data)

    async def answer(reader, writer):
        ports.append(ports.pop(0))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", ports[0])
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    return answer


async def callback(reader, writer):
    with closing(writer), suppress(asyncio.IncompleteReadError):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\nConnection: close\r\n\r\nDone")


@pytest.fixture
async def tab():
    playwright = pytest.importorskip("playwright.async_api", reason="Install the browser-test extra.")
    chromium = os.environ.get("KEEPWELL_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Install Chromium, or set KEEPWELL_TEST_CHROMIUM to its path.")
    async with playwright.async_playwright() as driver:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        browser = await driver.chromium.launch(executable_path=chromium, args=flags)
        yield await browser.new_page()
        await browser.close()


async def test_signing_in_holds_across_two_servers_and_a_restart(memory, store, tab):
    token = await new_token(memory, "team", name="ana", contributes=True)
    keyring, ports, visits = Keyring(), [], []

    async def approve(address):
        visits.append(address)
        await tab.goto(address)
        assert await tab.get_by_role("heading").inner_text() == f"Let {NAME} use your memory?"
        assert f"{app}/back" in await tab.inner_text("main")
        await tab.get_by_label("Your Keepwell token").fill("kw_wrong")
        await tab.get_by_role("button", name="Approve").click()
        await tab.get_by_text("That is not a token").wait_for()
        await tab.get_by_label("Your Keepwell token").fill(token)
        await tab.keyboard.press("Enter")
        await tab.wait_for_url(f"{app}/back?*")

    async def read_answer():
        return AuthorizationCodeResult(**dict(parse_qsl(urlsplit(tab.url).query)))

    def start(servers, count):
        urls = [
            servers.enter_context(http_server("--public-url", url, store=store, embedder="none")) for _ in range(count)
        ]
        ports[:] = [urlsplit(address).port for address in urls]

    async def use(tool, **arguments):
        # A new connection for each request, so that the servers take turns.
        async with (
            httpx2.AsyncClient(auth=auth, limits=httpx2.Limits(max_keepalive_connections=0), timeout=60) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
        ):
            return await call(client, tool, **arguments)

    async with listening(balancer(ports)) as url, listening(callback) as app:
        metadata = OAuthClientMetadata(client_name=NAME, redirect_uris=[f"{app}/back"])
        auth = OAuthClientProvider(f"{url}/mcp", metadata, keyring, approve, read_answer)
        with ExitStack() as servers:
            start(servers, 2)
            await use("store_memory", content="I prefer tabs")
        first = keyring.tokens
        with ExitStack() as servers:
            start(servers, 1)
            assert [hit["written_by"] for hit in (await use("search_memory"))["results"]] == ["ana"]
            auth.context.token_expiry_time = 1
            assert (await use("store_memory", content="I prefer tabs"))["created"] is False
            assert (len(visits), keyring.tokens.refresh_token == first.refresh_token) == (1, False)
            await oauth_grants.revoke(memory.store, (await oauth_grants.listed(memory.store))[0]["id"])
            assert len((await use("search_memory"))["results"]) == 1
            assert len(visits) == 2
