"""What every HTTP request passes first: the Host and Origin checks, then the token check."""

from collections.abc import Collection
from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from keepwell.access import tokens
from keepwell.errors import KeepwellError, StoreUnavailable
from keepwell.keys import digest
from keepwell.memory.api import Memory
from keepwell.server.callers import VERDICT

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_UNAVAILABLE = "The server cannot reach its store just now, so nothing was done; try again."


class Gate:
    def __init__(self, app: ASGIApp, memory: Memory, *, needs_token: bool, open_to_all: bool) -> None:
        """Without `needs_token`, one is needed from the moment that the store has had any, unless `open_to_all`."""
        self._app, self._memory = app, memory
        self._needs_token = needs_token
        self._open_to_all = open_to_all or not memory.settings.is_configured
        self._hosts = {
            *_LOOPBACK,
            *(_hostname(f"//{host.rpartition('//')[2]}") for host in memory.settings.allowed_hosts),
        }
        # Who has been let in before, so that in an outage they can be told what is wrong.
        self._known: dict[str, str] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        # The address that the request arrived at is ours too, and no other site's page can have it as its host.
        hosts = {*self._hosts, scope["server"][0]}
        if not _are_ours([f"//{host}" for host in headers.getlist("host") or [""]], hosts):
            return _refuse(421, "This Host is not allowed; add its name to KEEPWELL_ALLOWED_HOSTS.")
        if not _are_ours(headers.getlist("origin"), hosts):
            return _refuse(403, "This Origin is not allowed; add its host name to KEEPWELL_ALLOWED_HOSTS.")
        if scope["path"] == "/healthz":
            return await self._health()
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        return await self._authorise(scope, secret.strip() if scheme.lower() == "bearer" else "")

    async def _authorise(self, scope: Scope, secret: str) -> Response | None:
        store, seen_as = self._memory.store, digest(secret)
        scope[VERDICT] = None
        try:
            self._needs_token = self._needs_token or (not self._open_to_all and await tokens.were_ever_made(store))
            if not self._needs_token:
                return None
            grant = await tokens.grant_for(store, secret) if secret else None
        except KeepwellError as error:
            if self._needs_token and seen_as not in self._known:
                return _refuse(503, _UNAVAILABLE, {"Retry-After": "5"})
            # Let in to hear why, and to do nothing. Only the owner may learn where the store is.
            scope[VERDICT] = StoreUnavailable(_UNAVAILABLE) if self._needs_token else error
        else:
            if grant is None:
                self._known.pop(seen_as, None)
                message = "Send a valid token as `Authorization: Bearer TOKEN`; `keepwell token create` makes one."
                return _refuse(401, message, {"WWW-Authenticate": 'Bearer realm="keepwell"'})
            scope[VERDICT], self._known[seen_as] = grant, grant.id
        if seen_as in self._known:
            # The SDK ties an SSE stream to this user, so that no other token can post to it.
            scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=self._known[seen_as], scopes=[]))
        return None

    async def _health(self) -> Response:
        try:
            await tokens.were_ever_made(self._memory.store)
        except KeepwellError:
            return JSONResponse({"status": "unavailable"}, 503)
        return JSONResponse({"status": "ok"})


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
