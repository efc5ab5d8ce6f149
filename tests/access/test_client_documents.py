"""Client ID metadata documents. Every name leads to this test's own server, on loopback."""

import asyncio
import json
import ssl
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from access_support import BACK, URL, Connector, answer_in, new_token
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import keepwell
from keepwell.server.oauth import clients

HOST = "chat.example"
is_public = clients.is_public


def write_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={HOST}")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem) + secret)


class Site:
    def __init__(self):
        self.head, self.fields, self.requests, self.handshakes = "200 OK", {}, [], []

    async def answer(self, reader, writer):
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
            if self.head is None:
                await reader.read()
                return
            body = json.dumps({"client_id": self.id, "client_name": "Chat", "redirect_uris": [BACK]} | self.fields)
            writer.write(f"HTTP/1.1 {self.head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())


@pytest.fixture
async def site(tmp_path, monkeypatch):
    async def resolve(_):
        return ["127.0.0.1"]

    site, context = Site(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    write_certificate(tmp_path / "site.pem")
    context.load_cert_chain(tmp_path / "site.pem")
    context.sni_callback = lambda _socket, name, _context: site.handshakes.append(name)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "site.pem"))
    monkeypatch.setattr(clients, "resolve", resolve)
    monkeypatch.setattr(clients, "is_public", lambda place: place == "127.0.0.1")
    with closing(await asyncio.start_server(site.answer, "127.0.0.1", 0, ssl=context)) as server:
        site.port = server.sockets[0].getsockname()[1]
        site.id = f"https://{HOST}:{site.port}/client.json"
        yield site


@pytest.fixture
async def memory(store):
    async with keepwell.open(store, embedder="none", public_url=URL) as opened:
        yield opened


@pytest.fixture
def connector(memory, site):
    connector = Connector(memory)
    connector.credentials = {"client_id": site.id}
    return connector


async def refusal(connector, **query):
    response = await connector.authorize(**query)
    assert response.status_code == 400
    return response.json()["error_description"]


async def test_a_client_signs_in_with_its_document_and_renews_without_it(memory, connector, site, clock):
    server = (await connector.http.get("/.well-known/oauth-authorization-server")).json()
    assert server["client_id_metadata_document_supported"]
    page = await connector.http.get((await connector.authorize()).headers["location"])
    assert ("Let <bdi>Chat</bdi>" in page.text, site.id in page.text) == (True, True)
    issued = await connector.sign_in(await new_token(memory))
    assert "not registered" in await refusal(connector, redirect_uri="https://other.example/")
    site.head = "503 Down"
    clock(minutes=61)
    assert await connector.is_let_in((await connector.refresh(issued["refresh_token"]))["access_token"])
    assert (site.handshakes, f"Host: {HOST}:{site.port}" in site.requests[0]) == ([HOST], True)
    assert "503" in await refusal(connector)


async def test_a_code_is_only_for_the_client_whose_document_it_was(memory, connector, site):
    code = answer_in(await connector.consent(token=await new_token(memory)))["code"]
    assert (await connector.redeem(code, client_id=f"{site.id}2"))["error"] == "invalid_grant"


@pytest.mark.parametrize(
    ("head", "fields", "reason"),
    [
        ("302 Found\r\nLocation: /other.json", {}, "HTTP 302"),
        ("200 OK", {"client_id": "https://other.example/client.json"}, "not its own address"),
        ("200 OK", {"redirect_uris": None}, "not JSON with"),
        ("200 OK", {"redirect_uris": ["javascript:alert(1)"]}, "redirect URI"),
        ("200 OK", {"token_endpoint_auth_method": "client_secret_post"}, "register the client"),
        ("200 OK", {"padding": "x" * clients.LARGEST_BYTES}, "larger than"),
    ],
)
async def test_a_document_that_does_not_fit_is_refused(connector, site, head, fields, reason):
    site.head, site.fields = head, fields
    assert (reason in await refusal(connector), len(site.requests)) == (True, 1)


async def test_a_slow_site_and_another_names_certificate_are_refused(connector, site, monkeypatch):
    assert "could not be fetched" in await refusal(connector, client_id=site.id.replace(HOST, "other.example"))
    assert (site.handshakes, site.requests) == (["other.example"], [])
    site.head = None
    monkeypatch.setattr(clients, "SECONDS", 0.2)
    assert "within 0.2 s" in await refusal(connector)


async def test_a_private_or_odd_address_is_refused_without_any_connection(connector, site, monkeypatch):
    place = f"{HOST}:{site.port}"
    for id in (f"http://{place}/a", f"https://{place}", f"https://u@{place}/a", f"{site.id}#a", f"{site.id}/../a"):
        assert "must be https" in await refusal(connector, client_id=id)
    monkeypatch.setattr(clients, "is_public", is_public)
    assert "public address" in await refusal(connector)
    assert site.handshakes == []


async def test_fetches_are_limited(connector, site):
    site.head = "404 Not Found"
    reasons = [await refusal(connector) for _ in range(12)]
    assert ("too many" in reasons[-1], len(site.requests) < 12) == (True, True)


def test_which_addresses_are_public():
    private = "127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 ::1 fe80::1 fc00::1"
    standing_for_ipv4 = "::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1"
    assert list(filter(is_public, [*private.split(), *standing_for_ipv4.split()])) == []
    assert all(map(is_public, ["11.22.33.44", "2600::1"]))
