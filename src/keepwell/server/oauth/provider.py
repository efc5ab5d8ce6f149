"""What the SDK's OAuth routes ask of a server: its clients, a consent page, and codes and tokens."""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl, ValidationError

from keepwell.access import oauth_grants, tokens
from keepwell.server.oauth import clients, consent
from keepwell.server.oauth.address import PublicAddress
from keepwell.storage.store import Store


@dataclass(frozen=True)
class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    store: Store
    address: PublicAddress
    # The client secrets that one request came with. The SDK compares secrets whole, and only their hashes are known.
    presented: Sequence[str] = ()
    # The client of one authorization request, with what its metadata document says.
    described: clients.Client | None = None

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
            asked = consent.Asked(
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
