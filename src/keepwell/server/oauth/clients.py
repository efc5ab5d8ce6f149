"""Registered clients. A client's id is its registration, written out.

Anyone may register, so a registration proves nothing and needs no signature. Kept in the id, it holds on every server
and for good, and strangers can write nothing to the store.
"""

import base64
import secrets
from typing import Annotated, Literal, NamedTuple

from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AfterValidator, AnyUrl, Field, TypeAdapter

from keepwell import controls, text
from keepwell.access import tokens
from keepwell.server.oauth.address import LOOPBACK

_NAME_CHARS = 80
_ID_CHARS = 2_000
# A browser runs or reads these itself. Any other scheme is that of an installed app, such as cursor://.
_BROWSER_SCHEMES = ("javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "ftp", "ws", "wss")


class Client(OAuthClientInformationFull):
    """Its `client_secret` is the hash of the secret."""

    def validate_scope(self, requested_scope: str | None) -> list[str] | None:
        """Rights come from the approving token, so a client may call them what it likes."""
        return (requested_scope or "").split() or None


def _is_safe_return(uri: AnyUrl) -> bool:
    if uri.fragment is not None or uri.username or uri.password or uri.scheme in _BROWSER_SCHEMES:
        return False
    return uri.scheme != "http" or uri.host in LOOPBACK


def _plain_name(name: str) -> str:
    return text.shorten(" ".join(controls.removed(name).split()), _NAME_CHARS) or "An unnamed client"


class _Registration(NamedTuple):
    name: Annotated[str, AfterValidator(_plain_name)]
    redirect_uris: Annotated[list[AnyUrl], Field(min_length=1)]
    method: Literal["none", "client_secret_post", "client_secret_basic"]
    # The hash of its secret. A client with no secret has one too, which sets it apart from its namesakes.
    hash: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


_REGISTRATION = TypeAdapter(_Registration)


def id_for(client: OAuthClientInformationFull) -> str:
    """The id from which `from_id` makes this client again. Raises `RegistrationError` if it cannot be served."""
    if not all(map(_is_safe_return, client.redirect_uris or ())):
        raise RegistrationError(
            "invalid_redirect_uri",
            "A redirect URI is https, http on loopback or an app's own scheme, with no user or fragment.",
        )
    secret_hash = tokens.hashed(client.client_secret or secrets.token_hex())
    given = (client.client_name or "", client.redirect_uris, client.token_endpoint_auth_method, secret_hash)
    id = base64.urlsafe_b64encode(_REGISTRATION.dump_json(_REGISTRATION.validate_python(given))).decode().rstrip("=")
    if len(id) > _ID_CHARS:
        raise RegistrationError("invalid_redirect_uri", "The redirect URIs are too many or too long.")
    return id


def from_id(id: str) -> Client | None:
    """The client with this id, or None if registering could not have given it."""
    if len(id) > _ID_CHARS:
        return None
    try:
        found = _REGISTRATION.validate_json(base64.urlsafe_b64decode(id + "=="))
    except ValueError:
        return None
    if not all(map(_is_safe_return, found.redirect_uris)):
        return None
    return Client(
        client_id=id,
        client_name=found.name,
        redirect_uris=found.redirect_uris,
        token_endpoint_auth_method=found.method,
        client_secret=None if found.method == "none" else found.hash,
    )
