"""The routes that need no token: the SDK's OAuth routes and the consent page, each within limits."""

import base64
import math
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.metadata import MetadataHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    TokenError,
    construct_redirect_uri,
)
from mcp.server.auth.routes import (
    AUTHORIZATION_PATH,
    REGISTRATION_PATH,
    REVOCATION_PATH,
    TOKEN_PATH,
    build_metadata,
    cors_middleware,
    create_auth_routes,
    create_protected_resource_routes,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.transport_security import RequestBodyLimitMiddleware
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from keepwell.access import grants, oauth_grants, tokens
from keepwell.access.grants import RateLimit
from keepwell.errors import InvalidInput, KeepwellError
from keepwell.server.oauth import clients, consent
from keepwell.server.oauth.clients import RESOURCE_PATHS, Documents, PublicAddress
from keepwell.storage.store import Store

_METADATA_PATH = "/.well-known/oauth-authorization-server"
_BODY_BYTES = 32_000
_REGISTRATIONS_A_MINUTE = 20
_POSTS_A_MINUTE = 120


class SignIn:
    """The ASGI application for signing in. It answers at `paths`."""

    def __init__(self, store: Store, address: PublicAddress) -> None:
        self.address = address
        self._provider, self._documents = _Provider(store, address), Documents()
        routes = _sdk_routes(self._provider)
        routes.append(Route(AUTHORIZATION_PATH, self._authorize, methods=["GET", "POST"]))
        # Their credentials are in the request and never in a cookie, so the pages of other sites may call them.
        self.cross_origin_paths = {route.path for route in routes}
        page = consent.ConsentPage(store, address.url, self._documents)
        routes.append(Route(consent.PATH, page.handle, methods=["GET", "POST"]))
        self.paths = {route.path for route in routes}
        app = Starlette(routes=routes, exception_handlers={KeepwellError: _unavailable})
        self._app = RequestBodyLimitMiddleware(app, _BODY_BYTES)
        self._registrations = RateLimit(_REGISTRATIONS_A_MINUTE)
        self._posts = RateLimit(_POSTS_A_MINUTE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(Request(scope)) or self._app)(scope, receive, send)

    async def _authorize(self, request: Request) -> Response:
        asked = await request.form() if request.method == "POST" else request.query_params
        try:
            client = await self._documents.client(str(asked.get("client_id", "")), consent.address_of(request))
        except InvalidInput as error:
            return JSONResponse({"error": "invalid_client", "error_description": str(error)}, 400)
        response = await AuthorizationHandler(replace(self._provider, described=client)).handle(request)
        # An error that goes back to the client names its issuer too (RFC 9207), and the SDK leaves that out.
        location = response.headers.get("location")
        if location and not location.startswith(f"{self.address.url}{consent.PATH}?"):
            response.headers["location"] = construct_redirect_uri(location, iss=self.address.url)
        return response

    def _refusal(self, request: Request) -> Response | None:
        if request.method != "POST":
            return None
        limit = self._registrations if request.scope["path"] == REGISTRATION_PATH else self._posts
        wait = limit.take(consent.address_of(request))
        if wait:
            return _try_later(429, f"Too many requests from this address; try again in {wait} s.", wait)
        return None


@dataclass(frozen=True)
class _Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """What the SDK's OAuth handlers call to find clients, and to issue and revoke tokens."""

    store: Store
    address: PublicAddress
    # The client secrets that one request came with. The SDK compares secrets whole, and only their hashes are known.
    presented: Sequence[str] = ()
    # The client of one authorization request, with what its metadata document says.
    described: clients.OAuthClient | None = None

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        if self.described and self.described.client_id == client_id:
            return self.described
        client = clients.from_id(client_id)
        if client and client.client_secret:
            right = [secret for secret in self.presented if tokens.matches(secret, client.client_secret)]
            client.client_secret = right[0] if right else secrets.token_hex()
        return client

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        client_info.client_id = clients.id_for(client_info)

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        if params.resource and not self.address.serves(params.resource):
            raise AuthorizeError("invalid_target", f"This server is {self.address.url}/mcp.")
        try:
            asked = consent.AuthorizationRequest(
                client_id=client.client_id,
                redirect_uri=params.redirect_uri if params.redirect_uri_provided_explicitly else None,
                code_challenge=params.code_challenge,
                scope=" ".join(params.scopes or ()),
                state=params.state,
            )
        except ValidationError:
            raise AuthorizeError(
                "invalid_request", "code_challenge is not an S256 one, or scope is too long."
            ) from None
        return f"{self.address.url}{consent.PATH}?{urlencode(asked.model_dump(exclude_defaults=True))}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        terms = await oauth_grants.with_code(self.store, authorization_code)
        if terms is None:
            return None
        return AuthorizationCode(
            code=authorization_code,
            client_id=terms.client_id,
            scopes=terms.scopes,
            # One that has expired is not found.
            expires_at=math.inf,
            code_challenge=terms.code_challenge,
            redirect_uri=AnyUrl(terms.redirect_uri),
            redirect_uri_provided_explicitly=terms.names_redirect_uri,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return await self._redeem(authorization_code.code)

    async def load_refresh_token(self, client: OAuthClientInformationFull, refresh_token: str) -> RefreshToken | None:
        terms = await oauth_grants.with_refresh_token(self.store, refresh_token)
        if terms is None:
            return None
        return RefreshToken(token=refresh_token, client_id=terms.client_id, scopes=terms.scopes)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await self._redeem(refresh_token.token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        terms = await oauth_grants.with_access_token(self.store, token)
        if terms is None:
            return None
        return AccessToken(token=token, client_id=terms.client_id, scopes=terms.scopes)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        await oauth_grants.revoke(self.store, token.token)

    async def _redeem(self, secret: str) -> OAuthToken:
        issued = await oauth_grants.redeem(self.store, secret)
        if issued is None:
            raise TokenError("invalid_grant", "It has been used already, or its grant has ended; sign in again.")
        return OAuthToken(
            access_token=issued.access_token,
            refresh_token=issued.refresh_token,
            expires_in=int(oauth_grants.ACCESS_LIFETIME.total_seconds()),
        )


class _HashedSecrets(ClientAuthenticator):
    """Shows the provider the secrets in a request, and leaves every decision to the SDK."""

    provider: _Provider

    async def authenticate_request(self, request: Request) -> OAuthClientInformationFull:
        presented = [str((await request.form()).get("client_secret", ""))]
        with suppress(ValueError):
            basic = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic "))
            presented.append(basic.decode().partition(":")[2])
        return await ClientAuthenticator(replace(self.provider, presented=presented)).authenticate_request(request)


def _sdk_routes(provider: _Provider) -> list[Route]:
    # By way of these settings an address keeps its exact form, which clients compare letter by letter.
    url = provider.address.url
    resources = [
        AuthSettings.model_validate(
            {"issuer_url": url, "resource_server_url": url + path, "validate_token_resource": False}
        )
        for path in RESOURCE_PATHS
    ]
    issuer = resources[0].issuer_url
    options = ClientRegistrationOptions(enabled=True), RevocationOptions(enabled=True)
    routes = create_auth_routes(provider, issuer, None, *options)
    metadata = build_metadata(issuer, None, *options)
    metadata.client_id_metadata_document_supported = True
    metadata.authorization_response_iss_parameter_supported = True
    authenticator = _HashedSecrets(provider)
    handlers = {
        TOKEN_PATH: TokenHandler(provider, authenticator).handle,
        REVOCATION_PATH: RevocationHandler(provider, authenticator).handle,
    }
    routes = [route for route in routes if route.path not in (*handlers, AUTHORIZATION_PATH, _METADATA_PATH)]
    methods = ["GET", "OPTIONS"]
    routes.append(Route(_METADATA_PATH, cors_middleware(MetadataHandler(metadata).handle, methods), methods=methods))
    methods = ["POST", "OPTIONS"]
    routes += [Route(path, cors_middleware(handle, methods), methods=methods) for path, handle in handlers.items()]
    for resource in resources:
        assert resource.resource_server_url
        routes += create_protected_resource_routes(resource.resource_server_url, [issuer], resource_name="Keepwell")
    return routes


async def _unavailable(_: Request, error: Exception) -> Response:
    assert isinstance(error, KeepwellError)
    # Never invalid_grant, at which a client throws its tokens away.
    return _try_later(503, str(grants.for_token_holder(error)), 5)


def _try_later(status: int, message: str, seconds: int) -> Response:
    body = {"error": "temporarily_unavailable", "error_description": message}
    return JSONResponse(body, status, {"Retry-After": str(seconds)})
