"""The MCP connection: to a server of our own over stdio, or to a URL over Streamable HTTP or SSE."""

import asyncio
import os
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError, BearerAuth
from mcp.client.sse import sse_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError
from mcp_types import Implementation, TextContent, Tool

from keepwell.agent.turn import Listener
from keepwell.config import load_settings
from keepwell.errors import AccessDenied, ConfigError, KeepwellError, StoreUnavailable

# The server ends even its calls to a language model within this time.
_PATIENCE_SECONDS = 60
_NAME = Implementation(name="keepwell chat", version=metadata.version("keepwell"))
_NEEDED_TOOLSETS = ("core", "sessions", "admin")


class Reply(NamedTuple):
    text: str
    data: dict[str, Any]


def own_server(store: str | os.PathLike[str] | None, namespace: str | None) -> Callable[[], Client]:
    settings = load_settings(store=store, namespace=namespace)
    # Not as arguments, where other users of the machine could read a password in the store's URL.
    environment = os.environ | {
        "KEEPWELL_STORE": settings.store,
        "KEEPWELL_NAMESPACE": settings.namespace,
        "KEEPWELL_TOOLSETS": ",".join(dict.fromkeys([*settings.toolsets, *_NEEDED_TOOLSETS])),
    }
    # -P keeps files in the working folder from being imported.
    command = StdioServerParameters(command=sys.executable, args=["-P", "-m", "keepwell", "serve"], env=environment)
    return lambda: Client(command, client_info=_NAME, read_timeout_seconds=_PATIENCE_SECONDS)


def remote_server(url: str, token: str | None) -> Callable[[], Client]:
    if not is_http_url(url):
        raise ConfigError("The memory server's URL is not valid; write it like http://127.0.0.1:8765/mcp.")
    parts = urlsplit(url)
    url = parts._replace(path=parts.path.rstrip("/") or "/mcp").geturl()
    # `keepwell serve` speaks plain HTTP, which a team may choose to use on its own network.
    auth = BearerAuth(token.strip(), allow_insecure_http=True) if token else None
    if parts.path.rstrip("/").endswith("/sse"):
        return lambda: Client(sse_client(url, auth=auth), client_info=_NAME, read_timeout_seconds=_PATIENCE_SECONDS)
    return lambda: Client(url, auth=auth, client_info=_NAME, read_timeout_seconds=_PATIENCE_SECONDS)


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


class Connection:
    """Connects on demand, so that a server that has died is started or reached again by the next call."""

    def __init__(self, new_client: Callable[[], Client], emit: Listener) -> None:
        self.tools: dict[str, Tool] = {}
        self._new_client, self._emit = new_client, emit
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._connecting, self._closing = asyncio.Lock(), asyncio.Event()

    async def close(self) -> None:
        if self._holder:
            if self._client is None:
                self._holder.cancel()
            self._client = None
            self._closing.set()
            await asyncio.gather(asyncio.shield(self._holder), return_exceptions=True)

    async def call(self, name: str, arguments: dict[str, Any]) -> Reply:
        try:
            return await self._call(name, arguments)
        except StoreUnavailable:
            hints = self.tools[name].annotations if name in self.tools else None
            # A write may have arrived, so only a read is sent twice.
            if not (hints and hints.read_only_hint):
                raise
        reply = await self._call(name, arguments)
        self._emit("warning", "The connection to the memory server was lost, and has been made again.")
        return reply

    async def _call(self, name: str, arguments: dict[str, Any]) -> Reply:
        client = await self._connected()
        try:
            result = await client.call_tool(name, arguments)
        except Exception as error:
            # Another call may have connected again by now.
            if self._client is client:
                await self.close()
            raise _explain(error) from error
        text = "\n".join(part.text for part in result.content if isinstance(part, TextContent))
        if result.is_error:
            raise KeepwellError(text)
        return Reply(text, result.structured_content or {})

    async def _connected(self) -> Client:
        async with self._connecting:
            if self._client is None:
                await self.close()
                self._closing, ready = asyncio.Event(), asyncio.get_running_loop().create_future()
                self._holder = asyncio.create_task(self._hold(ready))
                await asyncio.wait([ready, self._holder], return_when=asyncio.FIRST_COMPLETED)
                if self._client is None:
                    (error,) = await asyncio.gather(self._holder, return_exceptions=True)
                    raise _explain(error) from error
            return self._client

    async def _hold(self, ready: asyncio.Future[None]) -> None:
        """A failing transport cancels the task that opened it, so that task must not be the caller's."""
        try:
            async with self._new_client() as client:
                self.tools = {tool.name: tool for tool in (await client.list_tools()).tools}
                self._client = client
                ready.set_result(None)
                await self._closing.wait()
        finally:
            self._client = None


def _explain(error: BaseException | None) -> KeepwellError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, AuthorizationRequiredError) or status == 401:
        return AccessDenied("The memory server wants a valid token; set KEEPWELL_TOKEN to one.")
    if isinstance(error, RequestTimeoutError):
        return StoreUnavailable("The memory server did not answer in time; try again.")
    if status or (isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)):
        reason = f"HTTP {status}" if status else str(error).rstrip(".")
        return StoreUnavailable(f"The memory server refused the request ({reason}); check its URL and KEEPWELL_TOKEN.")
    return StoreUnavailable("The memory server has stopped or cannot be reached; check that it runs, and try again.")
