"""Who sent a request: the name of the client, and the memory that its token allows it to use."""

import asyncio
import json
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote

from mcp.server.context import ServerRequestContext
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keepwell import controls
from keepwell.access import grants
from keepwell.access.grants import Grant, RateLimit
from keepwell.errors import KeepwellError
from keepwell.language import text
from keepwell.memory import Memory

logger = logging.getLogger(__name__)


_SESSION_HEADER = "mcp-session-id"
_LONGEST_NAME = 60
_LONGEST_HANDSHAKE = 100_000
# Keepwell's own values of `via`, some of which it treats specially.
_RESERVED_NAMES = ("page", "command line", "python", "hook", "import", "sync")

# The key in the ASGI scope at which `RequestGuard` leaves a grant, None for the store's owner, or the error that kept
# it from deciding.
ACCESS_KEY = "keepwell.access"


class Callers:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._rate_limit = RateLimit(memory.settings.rate_limit) if memory.settings.rate_limit else None
        self._in_flight = 0

    @contextmanager
    def serving(self, context: ServerRequestContext) -> Iterator[Memory]:
        """Yield the memory as this request's sender may use it. Errors are reworded for that sender."""
        memory = self._memory_for(context).through(_client_name(context))
        self._in_flight += 1
        try:
            yield memory
        except KeepwellError as error:
            if memory.grant is None:
                raise
            raise grants.for_token_holder(error) from None
        except Exception as error:
            # The text of an unforeseen error can hold anything, such as a path.
            logger.exception("A call failed.")
            name = type(error).__name__
            raise KeepwellError(f"Keepwell failed with {name}; its log says where. Please report it.") from None
        finally:
            self._in_flight -= 1

    async def finished(self, patience: float) -> None:
        """Wait until the calls that have arrived are answered."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                # Quiet twice in a row, because a call is not counted on its way in or out.
                quiet = 0
                while quiet < 2:
                    await asyncio.sleep(0.02)
                    quiet = 0 if self._in_flight else quiet + 1

    def _memory_for(self, context: ServerRequestContext) -> Memory:
        access: Grant | KeepwellError | None = None
        if context.request is not None:
            access = context.request.scope[ACCESS_KEY]
        if isinstance(access, KeepwellError):
            raise access
        if access is None:
            return self._memory
        if self._rate_limit:
            self._rate_limit.spend(access.id)
        return self._memory.restricted_to(access)


@dataclass
class NamedSessions:
    """Before the protocol of 2026-07-28, a client names itself only in its handshake, and this server keeps no state.

    So the name goes into a session id, which the client sends back with each request.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != "/mcp":
            return await self.app(scope, receive, send)
        body = bytearray()

        async def receive_and_keep() -> Message:
            message = await receive()
            body.extend(message.get("body", b"")[: _LONGEST_HANDSHAKE - len(body)])
            return message

        async def send_with_session(message: Message) -> None:
            if message["type"] == "http.response.start" and (name := _name_in_handshake(body)):
                MutableHeaders(scope=message)[_SESSION_HEADER] = f"{secrets.token_hex(16)}.{quote(name, safe='')}"
            await send(message)

        return await self.app(scope, receive_and_keep, send_with_session)


def _client_name(context: ServerRequestContext) -> str:
    claimed = ""
    if context.session.client_params:
        claimed = context.session.client_params.client_info.name
    elif context.request is not None:
        claimed = unquote(context.request.headers.get(_SESSION_HEADER, "").partition(".")[2])
    name = _cleaned(claimed)
    if name.casefold() in _RESERVED_NAMES:
        return f"{name} (MCP client)"
    return name or "MCP client"


def _name_in_handshake(body: bytearray) -> str:
    if b"clientInfo" in body:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return _cleaned(str(json.loads(body)["params"]["clientInfo"]["name"]))
    return ""


def _cleaned(name: str) -> str:
    printable = "".join(filter(str.isprintable, controls.removed(" ".join(name[: 10 * _LONGEST_NAME].split()))))
    return text.shorten(printable.strip(), _LONGEST_NAME)
