"""Clients. A registered one's id is its registration, written out; another's is the address of its metadata document.

Anyone may register, so a registration proves nothing and needs no signature. Kept in the id, it holds on every server
and for good, and strangers can write nothing to the store.
"""

import base64
import secrets
from typing import Annotated, Literal, NamedTuple

from mcp.server.auth.provider import RegistrationError
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AfterValidator, AnyUrl, BaseModel, Field, TypeAdapter

from keepwell import controls, text
from keepwell.access import tokens
from keepwell.errors import InvalidInput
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

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """A program on the user's device listens on whichever port is free (RFC 8252, section 7.3)."""
        is_loopback = redirect_uri and redirect_uri.scheme == "http" and redirect_uri.host in LOOPBACK
        if redirect_uri and is_loopback and _without_port(redirect_uri) in map(_without_port, self.redirect_uris or ()):
            return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


def _without_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.username, uri.password, uri.host, uri.path or "/", uri.query, uri.fragment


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


def has_document(id: str) -> bool:
    return "://" in id


def from_id(id: str) -> Client | None:
    """The client with this id, or None if there can be none. One that has a document comes without what that says."""
    if len(id) > _ID_CHARS:
        return None
    if has_document(id):
        return Client(client_id=id, token_endpoint_auth_method="none")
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


class _Document(BaseModel):
    client_id: str
    client_name: str = ""
    redirect_uris: list[AnyUrl]
    token_endpoint_auth_method: str = "none"
    token_endpoint_auth_methods_supported: list[str] = []


def from_document(id: str, body: bytes) -> Client:
    """The client that a metadata document describes. Raises `InvalidInput` if it cannot be served."""
    try:
        found = _Document.model_validate_json(body)
    except ValueError:
        raise InvalidInput("it is not JSON with a client_id and redirect_uris") from None
    if found.client_id != id:
        raise InvalidInput("its client_id is not its own address")
    if "none" not in (found.token_endpoint_auth_method, *found.token_endpoint_auth_methods_supported):
        raise InvalidInput("it does not allow the token_endpoint_auth_method none; register the client instead")
    if not found.redirect_uris or not all(map(_is_safe_return, found.redirect_uris)):
        raise InvalidInput("a redirect URI must be https, http on loopback or an app's own scheme")
    name = _plain_name(found.client_name)
    return Client(client_id=id, client_name=name, redirect_uris=found.redirect_uris, token_endpoint_auth_method="none")
