"""`keepwell ui` without a browser: who may call it, and what it answers."""

import json
import sys
import time
from urllib.parse import urljoin, urlsplit

import pytest
from page_support import ask, fetch, launched
from support import cli

import keepwell
from keepwell.ui.entity_map import MOST_NODES


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One launch for the tests that each keep to a namespace of their own."""
    store = tmp_path_factory.mktemp("page") / "memory.db"
    with launched(store=store, embedder="none") as address:
        yield store, address


@pytest.fixture
def url(served):
    return served[1]


@pytest.fixture
async def memory(served, request):
    async with keepwell.open(served[0], request.node.name[:100], embedder="none") as opened:
        yield opened


def test_only_this_launch_s_address_on_this_host_from_this_origin_is_let_in(url, store):
    write = json.dumps({"content": "Let in"})
    origin = url.rsplit("/", 2)[0]
    with launched(store=store, embedder="none") as other:
        other_token = urlsplit(other).path
    for path in ("/", "/app.js", other_token, urlsplit(url).path[:-2] + "/", "/%C3%A9/"):
        assert fetch(urljoin(url, path))[0] == 403
        assert fetch(urljoin(urljoin(url, path), "api/store_memory"), write)[0] == 403
    for host in ("other.example", "127.0.0.1.other.example", ""):
        assert fetch(f"{url}api/store_memory", write, Host=host)[0] == 421
    for foreign in ("http://other.example", "null", "http://127.0.0.1:1", origin.replace("http", "https")):
        assert fetch(f"{url}api/store_memory", write, Origin=foreign)[0] == 403
    assert fetch(f"{url}api/store_memory")[0] == 405
    assert ask(url, "summary")["total"] == 0
    assert fetch(f"{url}api/store_memory", write, Origin=origin)[0] == 200
    assert ask(url, "summary")["total"] == 1


def test_files_come_with_a_strict_policy_and_are_never_cached(url):
    status, headers, _ = fetch(url)
    assert (status, headers["Cache-Control"]) == (200, "no-store")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert fetch(f"{url}app.js")[1]["Content-Type"].startswith("text/javascript")
    assert [fetch(url + name)[0] for name in ("gate.py", "../gate.py", "..%2Fgate.py")] == [404] * 3


def test_the_browser_gets_an_address_that_works_once(store, tmp_path):
    script, seen = tmp_path / "browser.py", tmp_path / "seen"
    script.write_text(f"import sys, pathlib; pathlib.Path({str(seen)!r}).write_text(sys.argv[1])", encoding="utf-8")
    with launched(opens_browser=True, store=store, embedder="none", BROWSER=f'"{sys.executable}" "{script}" %s') as url:
        deadline = time.monotonic() + 60
        while not (seen.exists() and seen.read_text()) and time.monotonic() < deadline:
            time.sleep(0.05)
        given = seen.read_text()
        assert urlsplit(url).path.strip("/") not in given
        assert fetch(given)[1]["Location"] == url
        assert fetch(given)[0] == 403


def test_bad_calls_are_named(url):
    for operation, body, status, cause in [
        ("export_to", "{}", 404, "no such operation"),
        ("browse", "{", 400, "JSON object"),
        ("browse", '{"other": 1}', 400, "JSON object"),
        ("browse", '{"search": {"since": "soon"}}', 400, "since"),
        ("get_memory", '{"id": "nothing"}', 404, "no memory"),
        ("delete_selected", '{"ids": ["nothing"]}', 404, "no memory"),
        ("summary", '{"namespace": "../x"}', 400, "namespace"),
    ]:
        answered, _, text = fetch(f"{url}api/{operation}", body)
        assert (answered, cause in json.loads(text)["error"]) == (status, True), text


async def test_only_allowed_namespaces_are_offered(memory, served):
    for name in ("work", "private"):
        await memory.store_memory("A note", namespace=name)
    with launched(store=served[0], embedder="none", allowed_namespaces="work") as url:
        assert ask(url, "summary")["namespaces"] == ["default", "work"]
        assert "KEEPWELL_ALLOWED_NAMESPACES" in fetch(f"{url}api/browse", '{"namespace": "private"}')[2]


@pytest.mark.parametrize("problem", ["off", "damaged", "port"])
def test_what_stops_it_is_said_in_the_terminal(problem, tmp_path):
    (damaged := tmp_path / "damaged.db").write_bytes(b"not a database" * 100)
    arguments, cause = {
        "off": (["--store", "none"], "not configured"),
        "damaged": (["--store", damaged], "damaged.db"),
        "port": (["--port", "70000"], "--port"),
    }[problem]
    done = cli("ui", "--no-browser", *arguments, check=False)
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr


async def test_an_unfinished_word_is_completed_from_current_memories(memory, url):
    await memory.store_memory("The migration to Kubernetes is deployed")
    await memory.store_memory("Kubrick films", namespace="other")
    await memory.delete_memory((await memory.store_memory("Zanzibar"))["id"])
    completed = {"the Kub": "the kubernetes", "migratio": "migration"}
    for typed in (*completed, "kub ", "deploy", "zanz", "kubr", 'a"b* (', "東京"):
        found = ask(url, "browse", query=typed, namespace=memory.settings.namespace)
        assert found["query"] == completed.get(typed, typed)


async def test_a_long_memory_is_listed_by_its_matching_part(memory, url):
    await memory.store_memory("Some filler text. " * 300 + "The spare key is under the heron.")
    (row,) = ask(url, "browse", query="heron", namespace=memory.settings.namespace)["results"]
    assert "heron" in row["content"] and len(row["content"]) < 400


async def test_a_large_graph_is_cut_to_its_hubs_or_to_one_neighbourhood(memory, url):
    leaves = [f"Leaf {number}" for number in range(2 * MOST_NODES)]
    await memory.create_entities([{"name": name, "entityType": "", "observations": []} for name in [*leaves, "Hub"]])
    await memory.create_relations([{"from": leaf, "to": "Hub", "relationType": "joins"} for leaf in leaves])
    whole = ask(url, "entity_map", namespace=memory.settings.namespace)
    assert (whole["total"], len(whole["nodes"]), whole["nodes"][0]["name"]) == (len(leaves) + 1, MOST_NODES, "Hub")
    near = ask(url, "entity_map", matching="leaf 99", namespace=memory.settings.namespace)
    assert [node["name"] for node in near["nodes"]] == ["Leaf 99", "Hub"]
    assert near["links"] == [{"from": 0, "type": "joins", "to": 1}]


async def test_days_are_counted_at_a_fixed_offset(memory, url):
    await memory.store_memory("Late in UTC", occurred_at="1970-01-02T23:00:00Z")
    for minutes, day in ((0, 1), (120, 2)):
        answer = ask(url, "memories_by_day", utc_offset_minutes=minutes, namespace=memory.settings.namespace)
        assert answer["days"] == [[day, 1]]
