"""Serving Streamable HTTP at /mcp and legacy SSE at /sse on one port, and checking each request's host and token."""

import ipaddress
import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from keepwell import limits, listening
from keepwell.access import oauth_grants, tokens
from keepwell.access.grants import Grant
from keepwell.errors import ConfigError, KeepwellError, StoreUnavailable
from keepwell.keys import digest
from keepwell.memory import Memory
from keepwell.server.callers import ACCESS_KEY, NamedSessions
from keepwell.server.handlers import build_server
from keepwell.server.oauth.clients import PublicAddress
from keepwell.server.oauth.routes import SignIn

logger = logging.getLogger(__name__)


_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PROXY_HEADERS = ("forwarded", "via", "x-real-ip", "cf-connecting-ip", "true-client-ip")
_UNAVAILABLE = "The server cannot reach its store just now, so nothing was done; try again."
# Access tokens are renewed every hour, so the table of known ones needs a limit.
_MOST_KNOWN = 10_000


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


def build_app(memory: Memory, *, needs_token: bool = False, open_to_all: bool = False) -> ASGIApp:
    """The whole web application. With the setting `public_url`, it offers OAuth and always needs a token."""
    sign_in = None
    if memory.settings.public_url:
        sign_in = SignIn(memory.store, PublicAddress.parse(memory.settings.public_url))
    server = build_server(memory)
    # `RequestGuard` makes these checks for every route, and says how to allow a host.
    left_to_guard = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(
        # With no sessions, any server of a group can answer any request.
        stateless_http=True,
        json_response=True,
        transport_security=left_to_guard,
        max_request_body_size=limits.MESSAGE_BYTES,
    )
    sse = SseServerTransport("/messages/", left_to_guard, limits.MESSAGE_BYTES)
    app.router.routes += [
        Route("/sse", _SseEndpoint(server, sse), methods=["GET"]),
        Mount("/messages/", sse.handle_post_message),
    ]
    needs_token = needs_token or sign_in is not None
    return RequestGuard(NamedSessions(app), memory, needs_token=needs_token, open_to_all=open_to_all, sign_in=sign_in)


class RequestGuard:
    def __init__(
        self, app: ASGIApp, memory: Memory, *, needs_token: bool, open_to_all: bool, sign_in: SignIn | None = None
    ) -> None:
        """A proxied request always needs a token. Unless `open_to_all`, so do all once the store has had one."""
        self._app, self._memory, self._sign_in = app, memory, sign_in
        self._needs_token = needs_token
        self._open_to_all = open_to_all or not memory.settings.is_configured
        self._hosts = {
            *_LOOPBACK,
            *(_hostname(f"//{host.rpartition('//')[2]}") for host in memory.settings.allowed_hosts),
        }
        if sign_in:
            self._hosts.add(_hostname(sign_in.address.url))
        # The grant id of each secret that was accepted before, so that in an outage its holder hears what is wrong.
        self._known: dict[str, str] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            app = await self._choose(scope)
        await app(scope, receive, send)

    async def _choose(self, scope: Scope) -> ASGIApp:
        headers, path, sign_in = Headers(scope=scope), scope["path"], self._sign_in
        # The address that the request arrived at is ours too, and no other site's page can have it as its host.
        hosts = {*self._hosts, scope["server"][0]}
        if not _are_ours(_hosts_named(headers), hosts):
            return _refuse(421, "This Host is not allowed; add its name to KEEPWELL_ALLOWED_HOSTS.")
        # Clients try several places for metadata, and must hear 404 rather than 401 where there is none.
        if sign_in and (path in sign_in.cross_origin_paths or path.startswith("/.well-known/")):
            return sign_in
        if not _are_ours(headers.getlist("origin"), hosts):
            return _refuse(403, "This Origin is not allowed; add its host name to KEEPWELL_ALLOWED_HOSTS.")
        if sign_in and path in sign_in.paths:
            return sign_in
        if path == "/healthz":
            return await self._health()
        return await self._authorise(scope, headers) or self._app

    async def _authorise(self, scope: Scope, headers: Headers) -> Response | None:
        """Leave the caller's access in the scope, or return the refusal."""
        secret = _bearer(headers)
        store, secret_digest = self._memory.store, digest(secret)
        scope[ACCESS_KEY] = None
        # A proxied request needs a token whatever the store says, since a restore may have left it with none.
        is_proxied = self._memory.settings.is_configured and not _is_local(headers, scope["server"][0])
        try:
            self._needs_token = self._needs_token or (not self._open_to_all and await tokens.were_ever_made(store))
            if not self._needs_token and not is_proxied:
                return None
            grant = await self._grant_for(secret)
        except KeepwellError as error:
            if (self._needs_token or is_proxied) and secret_digest not in self._known:
                return _refuse(503, _UNAVAILABLE, {"Retry-After": "5"})
            # The request is let in only to be answered with the error. Only the owner may learn where the store is, and
            # a store that has never answered cannot say whether it has tokens.
            is_owner = not self._needs_token and not secret and _is_local(headers, scope["server"][0])
            scope[ACCESS_KEY] = error if is_owner else StoreUnavailable(_UNAVAILABLE)
        else:
            self._known.pop(secret_digest, None)
            if grant is None:
                return self._challenge(scope["path"], was_sent=bool(secret))
            scope[ACCESS_KEY], self._known[secret_digest] = grant, grant.id
            if len(self._known) > _MOST_KNOWN:
                del self._known[next(iter(self._known))]
        if secret_digest in self._known:
            # The SDK ties an SSE stream to this user, so that no other token can post to it.
            scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=self._known[secret_digest], scopes=[]))
        return None

    async def _grant_for(self, secret: str) -> Grant | None:
        if not secret:
            return None
        store = self._memory.store
        return await oauth_grants.grant_for(store, secret) or await tokens.grant_for(store, secret)

    def _challenge(self, path: str, *, was_sent: bool) -> Response:
        challenge = 'Bearer realm="keepwell"'
        if self._sign_in:
            challenge += f', resource_metadata="{self._sign_in.address.metadata_url(path)}"'
            if was_sent:
                challenge += ', error="invalid_token"'
        message = "Send a valid token as `Authorization: Bearer TOKEN`; `keepwell token create` makes one."
        return _refuse(401, message, {"WWW-Authenticate": challenge})

    async def _health(self) -> Response:
        try:
            await tokens.were_ever_made(self._memory.store)
        except KeepwellError:
            return JSONResponse({"status": "unavailable"}, 503)
        return JSONResponse({"status": "ok"})


@dataclass
class _SseEndpoint:
    """A class, because Starlette calls a plain function with a request instead."""

    server: Server[Any]
    transport: SseServerTransport

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self.transport.connect_sse(scope, receive, send) as (read, write):
            await self.server.run(read, write, self.server.create_initialization_options())


def _bearer(headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _hosts_named(headers: Headers) -> list[str]:
    return [f"//{host}" for host in headers.getlist("host") or [""]]


def _is_local(headers: Headers, address: str) -> bool:
    """False if it names another host than the address that it arrived at, or a proxy has marked it."""
    is_marked = any(name in _PROXY_HEADERS or name.startswith("x-forwarded-") for name in headers)
    return _are_ours(_hosts_named(headers), (*_LOOPBACK, address)) and not is_marked


def _hostname(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.port == 0:
            return None
        return parts.hostname
    except ValueError:
        return None


def _are_ours(urls: list[str], hosts: Collection[str | None]) -> bool:
    return all(name is not None and name in hosts for name in map(_hostname, urls))


def _refuse(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    # In JSON-RPC's shape, because clients show such a message to the user.
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}}, status, headers)
