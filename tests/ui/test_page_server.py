"""`keepwell ui` without a browser: who may call it, and what it answers."""

import json
import re
import sys
import time
from urllib.parse import urljoin, urlsplit

import pytest
from page_sample import SECRET
from page_support import ask, fetch, launched
from support import cli

import keepwell
from keepwell.ui.entities import MOST_NODES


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
        assert fetch(urljoin(urljoin(url, path), "api/add_memory"), write)[0] == 403
    for host in ("other.example", "127.0.0.1.other.example", ""):
        assert fetch(f"{url}api/add_memory", write, Host=host)[0] == 421
    for foreign in ("http://other.example", "null", "http://127.0.0.1:1", origin.replace("http", "https")):
        assert fetch(f"{url}api/add_memory", write, Origin=foreign)[0] == 403
    assert fetch(f"{url}api/add_memory")[0] == 405
    assert ask(url, "summary")["total"] == 0
    assert fetch(f"{url}api/add_memory", write, Origin=origin)[0] == 200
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
        ("delete_as_shown", '{"seen": ["nothing"]}', 400, "seen"),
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


async def test_a_cut_through_a_credential_shows_no_part_of_it(memory, url):
    where = {"namespace": memory.settings.namespace}
    for start in (170, 335, 1_975):
        text = f"{'word ' * (start // 5)}{SECRET} opens the heron vault."
        id = (await memory.store_memory(text, metadata={"password": "hunter2x"}))["id"]
        await memory.update_memory(id, text.replace("a1B2", "z9Y8", 1), clear="metadata")
        answers = [
            ask(url, "browse", query="heron", **where),
            ask(url, "memory_story", id=id, **where),
            *(ask(url, name, **where) for name in ("browse", "briefing", "timeline", "recent_changes", "questions")),
        ]
        assert not re.search("ghp_|a1B2|z9Y8|hunter2x", json.dumps(answers))
    assert SECRET in json.dumps(ask(url, "memory_story", id=id, reveal=True, **where))


async def test_only_exact_duplicates_are_answered_in_bulk(memory, url):
    where = {"namespace": memory.settings.namespace}
    for dose in ("I take 5 mg of ramipril daily.", "I take 20 mg of statin daily."):
        await memory.store_memory(dose, topic="medication")
    (question,) = ask(url, "questions", **where)["questions"]
    queued = {name: question[name] for name in ("ids", "from_sync", "shown")}
    status, _, text = fetch(f"{url}api/merge_duplicates", json.dumps({"queue": [queued], **where}))
    assert (status, "not all exact duplicates" in text) == (409, True)
    assert ask(url, "summary", **where)["total"] == 2


async def test_a_renamed_entity_is_one_entity_on_another_machine(memory, url, tmp_path):
    name = memory.settings.namespace
    id = (await memory.store_entity("Misu", "cat", observations=["Grey"]))["id"]
    await memory.store_entity("Ana", relations=[{"type": "owns", "target": "Misu"}])
    async with keepwell.open(tmp_path / "laptop.db", name, embedder="none") as laptop:
        for was, new in ((None, None), ("Misu", "Miso"), ("Miso", "Misu")):
            if new:
                given = {"was": {"name": was, "entity_type": "cat"}, "name": new, "entity_type": "cat"}
                id = ask(url, "rename_entity", id=id, namespace=name, **given)["memory"]["id"]
            for machine in (memory, laptop):
                await machine.sync(tmp_path / "shared", plain=True)
            graph = await laptop.read_graph()
            assert sorted(entity["name"] for entity in graph["entities"]) == ["Ana", new or "Misu"]
            assert graph["relations"] == [{"from": "Ana", "to": new or "Misu", "relationType": "owns"}]


async def test_the_timeline_pages_through_days_and_times_in_the_viewer_s_order(memory, url):
    moments = [f"2024-03-{day:02}{clock}" for day in range(1, 31) for clock in ("", "T03:00:00Z", "T22:00:00Z")]
    await memory.add_messages("diary", [{"role": "user", "content": each, "occurred_at": each} for each in moments])
    # Eight hours west, 03:00 in UTC is on the evening before.
    expected = [f"2024-03-{day:02}{clock}" for day in range(30, 0, -1) for clock in ("T22:00:00Z", "", "T03:00:00Z")]
    listed, page = [], {"next": None}
    while not listed or page["next"]:
        page = ask(url, "timeline", end=page["next"], utc_offset=-8 * 3600, namespace=memory.settings.namespace)
        listed += [item["content"] for item in page["items"]]
    assert listed == expected
