"""The name that an MCP client gives itself, which its changes are recorded under."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote

from mcp.server.context import ServerRequestContext
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from keepwell import controls, text

_SESSION_HEADER = "mcp-session-id"
_LONGEST_NAME = 60
_LONGEST_HANDSHAKE = 100_000
# Keepwell's own ways in, some of which it treats specially.
_RESERVED = ("page", "command line", "python", "hook", "import", "sync")


def of(context: ServerRequestContext) -> str:
    claimed = ""
    if context.session.client_params:
        claimed = context.session.client_params.client_info.name
    elif context.request is not None:
        claimed = unquote(context.request.headers.get(_SESSION_HEADER, "").partition(".")[2])
    name = _cleaned(claimed)
    if name.casefold() in _RESERVED:
        return f"{name} (MCP client)"
    return name or "MCP client"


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


def _name_in_handshake(body: bytearray) -> str:
    if b"clientInfo" in body:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            return _cleaned(str(json.loads(body)["params"]["clientInfo"]["name"]))
    return ""


def _cleaned(name: str) -> str:
    printable = "".join(filter(str.isprintable, controls.removed(" ".join(name[: 10 * _LONGEST_NAME].split()))))
    return text.shorten(printable.strip(), _LONGEST_NAME)
