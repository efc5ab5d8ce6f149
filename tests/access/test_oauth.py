"""OAuth's routes, request by request and in this process."""

import asyncio
import base64
import subprocess
import sys
from pathlib import Path

import pytest
from access_support import BACK, URL, Connector, answer_in, new_token
from hypothesis import given
from hypothesis import strategies as st
from support import cli

import keepwell
from keepwell import ConfigError
from keepwell.access import oauth_grants, tokens
from keepwell.server.oauth import clients
from keepwell.server.oauth.clients import PublicAddress


@pytest.fixture
async def memory(store):
    async with keepwell.open(store, embedder="none", public_url=URL) as opened:
        yield opened


@pytest.fixture
def connector(memory):
    return Connector(memory)


@pytest.fixture
async def token(memory):
    return await new_token(memory, "team", "handbook", name="ana")


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_a_refusal_leads_to_the_metadata_even_before_there_is_a_token(connector, path):
    refused = await connector.http.get(path)
    where = refused.headers["www-authenticate"].split('resource_metadata="')[1].rstrip('"')
    resource = (await connector.http.get(where)).json()
    assert (refused.status_code, resource["resource"], resource["authorization_servers"]) == (401, URL + path, [URL])
    server = (await connector.http.get("/.well-known/oauth-authorization-server")).json()
    assert (server["issuer"], server["registration_endpoint"]) == (URL, f"{URL}/register")
    assert server["code_challenge_methods_supported"] == ["S256"]
    assert (await connector.http.get("/.well-known/openid-configuration")).status_code == 404


@pytest.mark.parametrize("access", ["read", "contribute", "write"])
async def test_a_grant_has_its_tokens_rights_or_fewer(memory, connector, access):
    token = await new_token(memory, "team", name="ana", write=access == "write", contributes=access == "contribute")
    await connector.register(scope="admin write")
    whole, reading = await connector.sign_in(token), await connector.sign_in(token, read_only="on")
    assert await oauth_grants.grant_for(memory.store, whole["access_token"]) == await tokens.grant_for(
        memory.store, token
    )
    renewed = await connector.refresh(reading["refresh_token"])
    assert (await oauth_grants.grant_for(memory.store, renewed["access_token"])).access == "read"
    assert [grant["access"] for grant in await oauth_grants.listed(memory.store)] == [access, "read"]


async def test_a_grant_ends_with_its_token(memory, connector, token):
    issued, waiting = await connector.sign_in(token), answer_in(await connector.consent(token=token))
    assert (await connector.is_let_in(issued["access_token"]), await connector.is_let_in(token)) == (True, True)
    await tokens.revoke(memory.store, "ana")
    await new_token(memory, "team", name="ana")
    assert not await connector.is_let_in(issued["access_token"])
    assert (await connector.refresh(issued["refresh_token"]))["error"] == "invalid_grant"
    assert (await connector.redeem(waiting["code"]))["error"] == "invalid_grant"
    assert await oauth_grants.listed(memory.store) == []


async def test_a_code_works_once_briefly_and_only_for_who_asked(memory, connector, token, clock):
    answer = answer_in(await connector.consent(token=token))
    code, other = answer["code"], Connector(memory)
    await other.register()
    assert answer["state"] == "a b&c"
    assert (await connector.redeem(code, code_verifier="wrong" * 10))["error"] == "invalid_grant"
    assert (await connector.redeem(code, redirect_uri=f"{BACK}2"))["error"] == "invalid_request"
    assert (await other.redeem(code))["error"] == "invalid_grant"
    together = await asyncio.gather(*(connector.redeem(code) for _ in range(3)))
    assert sorted(reply.get("error", "") for reply in together) == ["", "invalid_grant", "invalid_grant"]
    late = answer_in(await connector.consent(token=token))["code"]
    clock(minutes=6)
    assert (await connector.redeem(late))["error"] == "invalid_grant"


async def test_no_secret_stands_in_for_another_and_none_is_stored(connector, token, store):
    code = answer_in(await connector.consent(token=token))["code"]
    assert ("error" in await connector.refresh(code), await connector.is_let_in(code)) == (True, False)
    issued = await connector.redeem(code)
    access, refresh = issued["access_token"], issued["refresh_token"]
    assert not await connector.is_let_in(refresh)
    assert not await connector.is_let_in(access[:-1])
    assert "error" in await connector.refresh(access)
    assert "error" in await connector.redeem(refresh)
    assert (await connector.consent(token=access)).status_code == 403
    stored = b"".join(path.read_bytes() for path in Path(store).parent.iterdir() if path.is_file())
    for secret in (token, code, access, refresh, connector.credentials["client_secret"]):
        assert secret[-32:].encode() not in stored


async def test_tokens_expire_and_rotate_and_a_late_replay_ends_the_grant(connector, token, clock):
    first = await connector.sign_in(token)
    clock(minutes=61)
    assert not await connector.is_let_in(first["access_token"])
    second = await connector.refresh(first["refresh_token"])
    assert (await connector.refresh(first["refresh_token"]))["error"] == "invalid_grant"
    assert await connector.is_let_in(second["access_token"])
    clock(minutes=2)
    await connector.refresh(first["refresh_token"])
    assert not await connector.is_let_in(second["access_token"])
    unused = await connector.sign_in(token)
    clock(days=91)
    assert (await connector.refresh(unused["refresh_token"]))["error"] == "invalid_grant"


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
async def test_a_client_can_give_up_its_own_grant(memory, connector, token, kind):
    issued, other = await connector.sign_in(token), Connector(memory)
    await other.register()
    for who, is_left in ((other, True), (connector, False)):
        assert (await who.http.post("/revoke", data={"token": issued[kind]} | who.credentials)).status_code == 200
        assert await connector.is_let_in(issued["access_token"]) == is_left


@pytest.mark.parametrize("method", ["none", "client_secret_post", "client_secret_basic"])
async def test_each_kind_of_client_proves_itself(connector, token, method):
    await connector.register(token_endpoint_auth_method=method)
    code = answer_in(await connector.consent(token=token))["code"]
    id, secret = connector.credentials["client_id"], connector.credentials.pop("client_secret", None)

    async def redeem(given):
        connector.http.auth = (id, given) if method == "client_secret_basic" else None
        return await connector.redeem(code, **{"client_secret": given} if method == "client_secret_post" else {})

    if secret:
        for wrong in ("", "wrong", tokens.hashed(secret)):
            assert (await redeem(wrong))["error"] == "invalid_client"
    assert "access_token" in await redeem(secret)


async def test_a_request_that_does_not_fit_is_refused(connector, token):
    for query in ({"redirect_uri": "https://other.example/"}, {"client_id": "unknown"}):
        assert (await connector.authorize(**query)).status_code == 400
    assert answer_in(await connector.authorize(resource="https://other.example/mcp"))["error"] == "invalid_target"
    for query in ({"code_challenge_method": "plain"}, {"code_challenge": "short"}):
        assert answer_in(await connector.authorize(**query))["error"] == "invalid_request"
    page = (await connector.authorize(scope="any-name")).headers["location"]
    assert (await connector.http.get(page)).status_code == 200
    elsewhere = page.replace("chat.example", "other.example")
    assert (await connector.http.post(elsewhere, data={"token": token})).status_code == 400
    foreign = {"Origin": "https://other.example"}
    assert (await connector.http.post(page, data={"token": token}, headers=foreign)).status_code == 403
    denial = answer_in(await connector.consent(token=token, deny="yes"))
    assert denial == {"error": "access_denied", "state": "a b&c", "iss": URL}


async def test_every_answer_names_its_issuer(connector, token):
    server = (await connector.http.get("/.well-known/oauth-authorization-server")).json()
    assert server["authorization_response_iss_parameter_supported"]
    for response in (await connector.consent(token=token), await connector.authorize(response_type="token")):
        assert answer_in(response)["iss"] == server["issuer"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
async def test_a_loopback_redirect_may_have_any_port_and_nothing_else_may_differ(connector, token, host):
    await connector.register(redirect_uris=[f"http://{host}:33418", f"http://{host}/back", BACK])
    for uri in (f"http://{host}:50123/", f"http://{host}:50123/back"):
        page = (await connector.authorize(redirect_uri=uri)).headers["location"]
        code = answer_in(await connector.http.post(page, data={"token": token}), uri)["code"]
        assert "error" in await connector.redeem(code, redirect_uri=uri.replace("50123", "50124"))
        assert "access_token" in await connector.redeem(code, redirect_uri=uri)
    others = [f"http://{host}:1/other", f"http://{host}:1/back?x", f"http://a@{host}:1/back", f"https://{host}:1/back"]
    for uri in (*others, "https://chat.example:8443/callback"):
        assert (await connector.authorize(redirect_uri=uri)).status_code == 400


async def test_a_registration_is_checked_and_writes_nothing(memory, connector):
    for uri in ("javascript:alert(1)", "http://chat.example/", f"{BACK}#x", "https://a@b.example/", BACK + "x" * 2000):
        assert (await connector.register(redirect_uris=[uri])).json()["error"] == "invalid_redirect_uri"
    for uri in ("http://localhost:6274/callback", "http://[::1]:1/", "cursor://app/callback"):
        assert (await connector.register(redirect_uris=[uri])).status_code == 201
    assert (await connector.http.post("/register", content=b" " * 40_000)).status_code == 413
    assert await memory.store.log.namespaces() == []


@given(st.text() | st.binary().map(lambda data: base64.urlsafe_b64encode(data).decode()))
def test_text_that_is_no_registration_is_no_client(id):
    assert clients.has_document(id) or clients.from_id(id) is None


async def test_registrations_and_wrong_tokens_are_limited(connector, token, clock):
    assert [(await connector.register()).status_code for _ in range(25)][19::5] == [201, 429]
    clock(minutes=1)
    for _ in range(12):
        assert (await connector.consent(token=f" {token}\n")).status_code == 303
    assert [(await connector.consent(token="kw_wrong")).status_code for _ in range(13)][9::3] == [403, 429]
    assert (await connector.consent(token=token)).status_code == 429
    clock(minutes=1)
    assert (await connector.consent(token=token)).status_code == 303


async def test_a_token_keeps_only_its_latest_grants(memory, connector, token):
    for _ in range(52):
        await connector.consent(token=token)
    assert len(await oauth_grants.listed(memory.store)) == 50


async def test_grants_are_listed_and_revoked_on_the_command_line(memory, connector, token, store):
    await connector.register(client_name="Chat\x1b[2J\n[t0] root")
    issued = await connector.sign_in(token, read_only="on")
    (grant,) = await oauth_grants.listed(memory.store)
    _, line = cli("token", "list", store=store).stdout.splitlines()
    assert line.startswith(f"  [{grant['id']}] granted to Chat[2J [t0] root ({BACK}): may read;")
    cli("token", "revoke", grant["id"], store=store)
    assert (await connector.is_let_in(issued["access_token"]), await connector.is_let_in(token)) == (False, True)


async def test_an_outage_is_not_taken_for_a_dead_grant(memory, connector, token):
    issued = await connector.sign_in(token)
    await memory.store.close()
    reply, page = await connector.refresh(issued["refresh_token"]), await connector.consent(token=token)
    assert (reply["error"], page.status_code) == ("temporarily_unavailable", 503)
    assert "whoever runs it" in reply["error_description"]
    assert "whoever runs it" in page.text


def test_the_public_url_is_read_as_people_type_it():
    for typed in (URL, f"{URL}/", f"{URL}/mcp", f" {URL.upper()}:443/sse/ "):
        assert PublicAddress.parse(typed).url == URL
    for typed in ("memory.example", "http://memory.example", f"{URL}/keepwell", f"{URL}?a=1", "https://a:b@c.example"):
        with pytest.raises(ConfigError, match="public URL"):
            PublicAddress.parse(typed)


@pytest.mark.parametrize("flags", [["--no-auth"], ["--transport", "stdio"]])
def test_a_public_url_is_never_served_without_tokens(store, flags):
    done = cli("serve", "--public-url", URL, "--port", "0", *flags, store=store, embedder="none", check=False)
    assert (done.returncode, f"leave out {flags[0]}" in done.stderr) == (1, True)


def test_stdio_loads_none_of_it():
    script = "import sys, keepwell.cli.serving, keepwell.server.stdio; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith("keepwell") and "oauth" in name] == []
