"""OAuth clients, and the public address at which they reach this server.

A registered client's id is its registration, encoded. Anyone may register, so a registration proves nothing and needs
no signature. Because it is kept in the id, it is valid on every server and for good, and strangers can write nothing to
the store.

Any other client's id is the address of its metadata document. A stranger chooses that address, so fetching it must not
reach this server's own network, nor keep the server busy.
"""

import asyncio
import base64
import ipaddress
import re
import secrets
import socket
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple, Self

import httpx2
from mcp.server.auth.provider import RegistrationError
from mcp.server.auth.routes import build_resource_metadata_url
from mcp.shared.auth import OAuthClientInformationFull
from pydantic import AfterValidator, AnyHttpUrl, AnyUrl, BaseModel, Field, TypeAdapter, ValidationError

from keepwell import controls, times
from keepwell.access import tokens
from keepwell.access.grants import RateLimit
from keepwell.errors import ConfigError, InvalidInput
from keepwell.language import text

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
# What a user may type into a client after the address.
RESOURCE_PATHS = ("/mcp", "/sse", "")

_NAME_CHARS = 80
_ID_CHARS = 2_000
# A browser runs or reads these itself. Any other scheme is that of an installed app, such as cursor://.
_BROWSER_SCHEMES = ("javascript", "vbscript", "data", "blob", "file", "filesystem", "about", "ftp", "ws", "wss")

# Limits on fetching a metadata document.
SECONDS = 5.0
LARGEST_BYTES = 16_000
_CACHE_LIFETIME = timedelta(minutes=5)
_MOST_CACHED = 200
_FETCHES_A_MINUTE = 10
_URL = re.compile(r"https://[A-Za-z0-9.:\[\]-]+(/(?!\.\.?(/|$))[\w~.%+=,:@-]*)+(\?[\w~.%+=,:@&-]*)?", re.ASCII)
# Public IPv6 addresses lie in here. This leaves out those that stand for an IPv4 address, except 6to4's.
_IPV6_UNICAST = ipaddress.ip_network("2000::/3")


@dataclass(frozen=True)
class PublicAddress:
    # Scheme, host and port, with no slash at the end.
    url: str

    @classmethod
    def parse(cls, given: str) -> Self:
        """Takes the address by itself, or as a client is given it. Raises `ConfigError` for any other."""
        try:
            url = AnyHttpUrl(given)
        except ValidationError:
            raise ConfigError("The public URL is not a web address; write it as https://memory.example.com.") from None
        if url.scheme != "https" and url.host not in LOOPBACK:
            raise ConfigError("The public URL must start with https://, because tokens are sent to it.")
        path = (url.path or "").rstrip("/")
        if path not in RESOURCE_PATHS or url.username or url.password or url.query or url.fragment:
            raise ConfigError(
                "The public URL is a scheme, a host and perhaps a port, because clients look for OAuth at the root; "
                "give Keepwell a host name of its own, such as https://memory.example.com."
            )
        port = "" if url.port == {"https": 443, "http": 80}[url.scheme] else f":{url.port}"
        return cls(f"{url.scheme}://{url.host}{port}")

    def serves(self, resource: str) -> bool:
        """Whether a client that asks for this resource means this server."""
        try:
            return self.parse(resource) == self
        except ConfigError:
            return False

    def metadata_url(self, path: str) -> str:
        """Where a client that was refused at this path learns how to sign in."""
        resource = "/sse" if path.startswith(("/sse", "/messages")) else "/mcp"
        return str(build_resource_metadata_url(AnyHttpUrl(self.url + resource)))


class OAuthClient(OAuthClientInformationFull):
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


class Documents:
    """Fetches and caches metadata documents."""

    def __init__(self) -> None:
        self._cache: dict[str, tuple[datetime, OAuthClient]] = {}
        self._fetches = RateLimit(_FETCHES_A_MINUTE)

    async def client(self, id: str, sender: str) -> OAuthClient | None:
        """The client with this id, whole. Raises `InvalidInput` if it has a document that cannot be used."""
        client = from_id(id)
        if client is None or not has_document(id):
            return client
        if id in self._cache and self._cache[id][0] > times.now():
            return self._cache[id][1]
        try:
            if wait := self._fetches.take(sender):
                raise InvalidInput(f"too many were asked for from this address; try again in {wait} s")
            client = _from_document(id, await _fetch(id))
        except InvalidInput as error:
            raise InvalidInput(f"The client's metadata document cannot be used: {error}.") from None
        self._cache[id] = times.now() + _CACHE_LIFETIME, client
        if len(self._cache) > _MOST_CACHED:
            del self._cache[next(iter(self._cache))]
        return client


def id_for(client: OAuthClientInformationFull) -> str:
    """The id from which `from_id` makes this client again. Raises `RegistrationError` if it cannot be served."""
    if not all(map(_is_safe_redirect, client.redirect_uris or ())):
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


def from_id(id: str) -> OAuthClient | None:
    """The client with this id, or None if the id is not valid. A metadata document is not fetched."""
    if len(id) > _ID_CHARS:
        return None
    if has_document(id):
        return OAuthClient(client_id=id, token_endpoint_auth_method="none")
    try:
        found = _REGISTRATION.validate_json(base64.urlsafe_b64decode(id + "=="))
    except ValueError:
        return None
    if not all(map(_is_safe_redirect, found.redirect_uris)):
        return None
    return OAuthClient(
        client_id=id,
        client_name=found.name,
        redirect_uris=found.redirect_uris,
        token_endpoint_auth_method=found.method,
        client_secret=None if found.method == "none" else found.hash,
    )


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(place[0]) for *_, place in found))


def is_public(place: str) -> bool:
    address = ipaddress.ip_address(place)
    if isinstance(address, ipaddress.IPv6Address) and (address not in _IPV6_UNICAST or address.sixtofour):
        return False
    return address.is_global and not address.is_multicast


def _plain_name(name: str) -> str:
    return text.shorten(" ".join(controls.removed(name).split()), _NAME_CHARS) or "An unnamed client"


class _Registration(NamedTuple):
    name: Annotated[str, AfterValidator(_plain_name)]
    redirect_uris: Annotated[list[AnyUrl], Field(min_length=1)]
    method: Literal["none", "client_secret_post", "client_secret_basic"]
    # The hash of its secret. A client with no secret has one too, which sets it apart from its namesakes.
    hash: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


_REGISTRATION = TypeAdapter(_Registration)


class _Document(BaseModel):
    client_id: str
    client_name: str = ""
    redirect_uris: list[AnyUrl]
    token_endpoint_auth_method: str = "none"
    token_endpoint_auth_methods_supported: list[str] = []


def _without_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.username, uri.password, uri.host, uri.path or "/", uri.query, uri.fragment


def _is_safe_redirect(uri: AnyUrl) -> bool:
    if uri.fragment is not None or uri.username or uri.password or uri.scheme in _BROWSER_SCHEMES:
        return False
    return uri.scheme != "http" or uri.host in LOOPBACK


def _from_document(id: str, body: bytes) -> OAuthClient:
    """The client that a metadata document describes. Raises `InvalidInput` if it cannot be served."""
    try:
        found = _Document.model_validate_json(body)
    except ValueError:
        raise InvalidInput("it is not JSON with a client_id and redirect_uris") from None
    if found.client_id != id:
        raise InvalidInput("its client_id is not its own address")
    if "none" not in (found.token_endpoint_auth_method, *found.token_endpoint_auth_methods_supported):
        raise InvalidInput("it does not allow the token_endpoint_auth_method none; register the client instead")
    if not found.redirect_uris or not all(map(_is_safe_redirect, found.redirect_uris)):
        raise InvalidInput("a redirect URI must be https, http on loopback or an app's own scheme")
    name = _plain_name(found.client_name)
    return OAuthClient(
        client_id=id, client_name=name, redirect_uris=found.redirect_uris, token_endpoint_auth_method="none"
    )


async def _fetch(address: str) -> bytes:
    if not _URL.fullmatch(address):
        raise InvalidInput("its address must be https, with a path, and without a user, a fragment or dot segments")
    try:
        url = httpx2.URL(address)
        async with asyncio.timeout(SECONDS):
            places = await resolve(url.host)
            if all(map(is_public, places)):
                return await _get(url, places)
    except (OSError, ValueError, OverflowError, httpx2.HTTPError, httpx2.InvalidURL):
        pass
    # One message for all of these, so that nobody learns which names exist on this server's network.
    raise InvalidInput(f"it could not be fetched from a public address, over HTTPS, within {SECONDS:g} s")


async def _get(url: httpx2.URL, places: list[str]) -> bytes:
    """From the addresses that were checked, since a second look-up could give others. So no proxy is used either."""
    headers = {"Host": url.netloc.decode(), "Accept": "application/json", "Accept-Encoding": "identity"}
    async with httpx2.AsyncClient(transport=httpx2.AsyncHTTPTransport(), headers=headers, trust_env=False) as http:
        for place in places:
            request = http.build_request("GET", url.copy_with(host=place), extensions={"sni_hostname": url.host})
            try:
                return await _read(await http.send(request, stream=True))
            except httpx2.ConnectError:
                continue
    raise ConnectionError


async def _read(response: httpx2.Response) -> bytes:
    if response.status_code != 200:
        raise InvalidInput(f"its address answers with HTTP {response.status_code}, and only 200 will do")
    body = b""
    # Raw, so that a small compressed body cannot grow.
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > LARGEST_BYTES:
            raise InvalidInput(f"it is larger than {LARGEST_BYTES:,} bytes")
    return body
