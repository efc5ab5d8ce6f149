"""Fetching client ID metadata documents.

A stranger chooses the address, so it must not lead into this server's own network, nor keep the server busy.
"""

import asyncio
import ipaddress
import re
import socket
from datetime import datetime, timedelta

import httpx2

from keepwell import times
from keepwell.access.rate_limit import RateLimit
from keepwell.errors import InvalidInput
from keepwell.server.oauth import clients

SECONDS = 5.0
LARGEST_BYTES = 16_000
_KEPT = timedelta(minutes=5)
_MOST_KEPT = 200
_FETCHES_A_MINUTE = 10
_URL = re.compile(r"https://[A-Za-z0-9.:\[\]-]+(/(?!\.\.?(/|$))[\w~.%+=,:@-]*)+(\?[\w~.%+=,:@&-]*)?", re.ASCII)
# Public IPv6 addresses lie in here. This leaves out those that stand for an IPv4 address, except 6to4's.
_IPV6_UNICAST = ipaddress.ip_network("2000::/3")


class Documents:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[datetime, clients.Client]] = {}
        self._fetches = RateLimit(_FETCHES_A_MINUTE)

    async def client(self, id: str, sender: str) -> clients.Client | None:
        """The client with this id, whole. Raises `InvalidInput` if it has a document that cannot be used."""
        client = clients.from_id(id)
        if client is None or not clients.has_document(id):
            return client
        if id in self._kept and self._kept[id][0] > times.now():
            return self._kept[id][1]
        try:
            if wait := self._fetches.take(sender):
                raise InvalidInput(f"too many were asked for from this address; try again in {wait} s")
            client = clients.from_document(id, await fetch(id))
        except InvalidInput as error:
            raise InvalidInput(f"The client's metadata document cannot be used: {error}.") from None
        self._kept[id] = times.now() + _KEPT, client
        if len(self._kept) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return client


async def fetch(address: str) -> bytes:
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


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(place[0]) for *_, place in found))


def is_public(place: str) -> bool:
    address = ipaddress.ip_address(place)
    if isinstance(address, ipaddress.IPv6Address) and (address not in _IPV6_UNICAST or address.sixtofour):
        return False
    return address.is_global and not address.is_multicast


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
