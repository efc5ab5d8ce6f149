"""Serving Streamable HTTP at /mcp and legacy SSE at /sse, on one port."""

import ipaddress
import logging
from dataclasses import dataclass
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from keepwell import limits, listening
from keepwell.access import tokens
from keepwell.errors import ConfigError
from keepwell.memory import Memory
from keepwell.server.assembly import build_server
from keepwell.server.client_names import NamedSessions
from keepwell.server.gate import Gate
from keepwell.server.oauth.address import PublicAddress
from keepwell.server.oauth.routes import SignIn

logger = logging.getLogger(__name__)


@dataclass
class _SseEndpoint:
    """A class, because Starlette calls a plain function with a request instead."""

    server: Server[Any]
    transport: SseServerTransport

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.transport.connect_sse(scope, receive, send) as (read, write):
            await self.server.run(read, write, self.server.create_initialization_options())


def build_app(memory: Memory, *, needs_token: bool = False, open_to_all: bool = False) -> ASGIApp:
    """The whole web application. With the setting `public_url`, it offers OAuth and always needs a token."""
    sign_in = None
    if memory.settings.public_url:
        sign_in = SignIn(memory.store, PublicAddress.parse(memory.settings.public_url))
    server = build_server(memory)
    # The gate makes these checks for every route, and says how to allow a host.
    left_to_gate = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(
        # With no sessions, any server of a group can answer any request.
        stateless_http=True,
        json_response=True,
        transport_security=left_to_gate,
        max_request_body_size=limits.MESSAGE_BYTES,
    )
    sse = SseServerTransport("/messages/", left_to_gate, limits.MESSAGE_BYTES)
    app.router.routes += [
        Route("/sse", _SseEndpoint(server, sse), methods=["GET"]),
        Mount("/messages/", sse.handle_post_message),
    ]
    needs_token = needs_token or sign_in is not None
    return Gate(NamedSessions(app), memory, needs_token=needs_token, open_to_all=open_to_all, sign_in=sign_in)


async def serve(memory: Memory, host: str, port: int, *, no_auth: bool) -> None:
    """Serve until stopped. Raises `ConfigError` rather than let others reach the memory without a token."""
    public_url = memory.settings.public_url
    if public_url and no_auth:
        raise ConfigError("Refusing to serve a public URL without authentication; leave out --no-auth.")
    family, address = listening.resolve(host, port)
    is_exposed = not ipaddress.ip_address(address[0]).is_loopback
    if is_exposed and (no_auth or not await tokens.listed(memory.store)):
        raise ConfigError(
            f"Refusing to serve on {host} without authentication, because others could read your memory; "
            "make a token with `keepwell token create` and leave out --no-auth, or bind to 127.0.0.1."
        )
    app = build_app(memory, needs_token=is_exposed, open_to_all=no_auth)
    listener = listening.listen(family, address)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    logger.warning("Serving %s/mcp (Streamable HTTP) and %s/sse.", url, url)
    if public_url:
        logger.warning(
            "Connectors sign in at %s/mcp, with a token from `keepwell token create`.",
            PublicAddress.parse(public_url).url,
        )
    await listening.serve(app, listener)
