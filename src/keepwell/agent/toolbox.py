"""The agent's connection to the memory server, and the server's tools as one agent uses them.

Calls go to the agent's namespace and carry its name. The user is asked before an erase or a clear.
"""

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
from pydantic_core import from_json

from keepwell import limits
from keepwell.agent.turn import Listener
from keepwell.config import load_settings
from keepwell.errors import AccessDenied, ConfigError, InvalidInput, KeepwellError, StoreUnavailable
from keepwell.operations import slash

# The server ends even its calls to a language model within this time.
_PATIENCE_SECONDS = 60
_NAME = Implementation(name="keepwell chat", version=metadata.version("keepwell"))
_NEEDED_TOOLSETS = ("core", "sessions", "admin")

# Given a question, it says whether to go ahead.
Confirm = Callable[[str], bool]
Arguments = dict[str, Any]

_SIGNED = ("store_memory", "extract_memories")
_DELETING = ("delete_", "clear_", "restore_")
_ADMIN = ("memory_stats", "clear_memory")


class Reply(NamedTuple):
    text: str
    data: dict[str, Any]


class ServerConnection:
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


class Toolbox:
    def __init__(
        self, connection: ServerConnection, author: str, namespace: str, confirm: Confirm, emit: Listener
    ) -> None:
        self._connection, self._author, self._namespace = connection, author, namespace
        self._confirm, self._emit = confirm, emit
        # How many calls have taken memories away.
        self.deletions = 0

    def has(self, name: str) -> bool:
        return name in self._connection.tools

    def for_model(self) -> list[dict[str, Any]]:
        """Each tool as a function, without the arguments that are not the model's to choose."""
        functions = []
        for tool in self._connection.tools.values():
            fixed = {"namespace", *self._signature(tool.name)}
            properties = {name: part for name, part in tool.input_schema["properties"].items() if name not in fixed}
            parameters = tool.input_schema | {"properties": properties}
            functions.append({"name": tool.name, "description": tool.description, "parameters": parameters})
        return [{"type": "function", "function": function} for function in functions]

    async def call(self, name: str, arguments: Arguments) -> Reply:
        if arguments.get("namespace") not in (None, "", self._namespace):
            raise InvalidInput("Nothing was done, because this agent keeps to its own namespace; omit namespace.")
        if name.startswith(_DELETING) and arguments.get("dry_run") is not True:
            self.deletions += 1
        reply = await self._connection.call(name, arguments | self._signature(name) | {"namespace": self._namespace})
        if name == "store_memory" and reply.data.get("created"):
            outdated = f" (replaces {arguments['supersedes']})" if arguments.get("supersedes") else ""
            self._emit("remembered", f"{arguments['content']} [{reply.data['id']}]{outdated}")
        elif name == "extract_memories":
            for memory in reply.data.get("memories", []):
                if memory.get("created") and "id" in memory:
                    self._emit("remembered", f"{memory['content']} [{memory['id']}]")
        return reply

    async def call_with_consent(self, name: str, arguments: Arguments) -> Reply:
        question = _question(name, arguments)
        if question and self.has(name) and not self._confirm(question):
            raise InvalidInput("Nothing was deleted, because the user did not confirm it.")
        return await self.call(name, arguments)

    async def store_if_new(self, arguments: Arguments) -> Reply:
        """Store a memory unless its text is there already. The server would store it again for another author."""
        content = str(arguments.get("content") or "")
        if content.strip() and arguments.get("memory_type") != "episodic":
            for hit in await self.related(content):
                if _plain(hit["content"]) == _plain(content) and arguments.get("supersedes") in (None, "", hit["id"]):
                    return Reply(f"Already stored as {hit['id']}; update_memory changes it.", {})
        return await self.call("store_memory", arguments)

    async def related(self, text: str) -> list[dict[str, Any]]:
        search = {"query": text[-limits.QUERY_CHARS :], "memory_type": "long_term", "limit": 10, "min_score": 0}
        return list((await self.call("search_memory", search)).data["results"])

    async def run_for_model(self, name: str, encoded: str) -> str:
        """A failure is the call's result, so that the model can try again or tell the user."""
        self._emit("tool", name)
        arguments = decoded(encoded)
        if arguments is None:
            return f"Error: nothing was done, because the arguments are not a valid JSON object: {encoded[:200]!a}"
        try:
            if name == "memory_command" and self.has(name):
                calls = slash.parse(str(arguments.get("command") or ""))
                return "\n".join([(await self.call_with_consent(*call)).text for call in calls]) or slash.HELP
            if name == "store_memory":
                return (await self.store_if_new(arguments)).text
            return (await self.call_with_consent(name, arguments)).text
        except KeepwellError as error:
            return f"Error: {error}"

    def require(self, name: str) -> None:
        if not self.has(name):
            toolset = "admin" if name in _ADMIN else "sessions" if "session" in name or "compress" in name else "core"
            raise ConfigError(f"The server lacks the {toolset} toolset; start it with `--toolsets all` for this.")

    def _signature(self, name: str) -> Arguments:
        return {"author": self._author} if name in _SIGNED else {}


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


def decoded(encoded: str) -> Arguments | None:
    try:
        # Unlike the json module, this refuses what could not be sent on: NaN, and half a surrogate pair.
        arguments = from_json(encoded.strip().encode() or b"{}", allow_inf_nan=False)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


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


def _question(name: str, arguments: Arguments) -> str | None:
    if name == "clear_memory":
        kind = arguments.get("memory_type")
        return f"Clear {'all memories' if kind == 'all' else f'every {kind} memory'}? It can be undone."
    if name != "delete_memory" or arguments.get("dry_run") is True:
        return None
    # The server reads "true", "yes" and 1 as true as well.
    if arguments.get("erase") not in (None, False, "", "false"):
        return f"Erase the memory {arguments.get('id')} and its history? It cannot be undone."
    filters = [f"{key} {arguments[key]}" for key in ("memory_type", "author", "tags") if arguments.get(key)]
    # This is a clear by another name.
    if filters and not (arguments.get("id") or arguments.get("matching")):
        return f"Delete every memory with {' and '.join(filters)}? It can be undone."
    return None


def _plain(content: str) -> list[str]:
    return content.casefold().strip().rstrip(".").split()
