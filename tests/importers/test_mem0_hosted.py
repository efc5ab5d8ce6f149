"""mem0's hosted service, against a stand-in on loopback that follows mem0's own client."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from support import cli, contents, store_all

import keepwell
from keepwell import ConfigError, StoreError, times
from keepwell.importing import mem0_hosted

KEY = "m0-stand-in-key"
URL = "mem0://ana"
SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


class StandIn:
    """It gives two memories a page, and carries a write out only when asked about it for the second time."""

    def __init__(self):
        self.memories, self.events, self.requests = {}, {}, []
        # Replies for the next requests whose path starts with the key.
        self.faults = {}
        self.is_stuck, self.fails_on, self.loses_replies = False, None, False

    def put(self, text, user_id="ana", **fields):
        id = str(uuid.uuid4())
        now = times.show(times.now())
        self.memories[id] = {
            "id": id,
            "memory": text,
            "user_id": user_id,
            "created_at": now,
            "updated_at": now,
        } | fields
        return id

    def texts(self):
        return sorted(memory["memory"] for memory in self.memories.values())

    def answer(self, method, path, query, body):
        self.requests.append((method, path, body))
        for start, replies in self.faults.items():
            if path.startswith(start) and replies:
                return replies.pop(0)
        id = path.split("/")[-2]
        if path == "/v3/memories/":
            found = [memory for memory in self.memories.values() if memory["user_id"] == body["filters"]["user_id"]]
            end = 2 * int(query["page"])
            return 200, {"count": len(found), "next": "more" if found[end:] else None, "results": found[end - 2 : end]}
        if path == "/v3/memories/add/":
            assert body["infer"] is False
            event = str(uuid.uuid4())
            self.events[event] = {"status": "NEW", "body": body}
            return (504, {}) if self.loses_replies else (200, {"status": "PENDING", "event_id": event})
        if path.startswith("/v1/event/"):
            return 200, {"status": self.advance(self.events[id])}
        if method == "PUT":
            self.memories[id] |= {"memory": body["text"], "metadata": body["metadata"]}
        else:
            del self.memories[id]
        return 200, {}

    def advance(self, event):
        text = event["body"]["messages"][0]["content"]
        if event["status"] == "NEW" or self.is_stuck:
            event["status"] = "PENDING"
        elif event["status"] == "PENDING" and text == self.fails_on:
            event["status"] = "FAILED"
        elif event["status"] == "PENDING":
            event["status"] = "SUCCEEDED"
            self.put(text, event["body"]["user_id"], metadata=event["body"]["metadata"])
        return event["status"]


@pytest.fixture
def mem0(monkeypatch):
    service = StandIn()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply, *wait = 401, {"detail": "Invalid API key"}
            if self.headers["Authorization"] == f"Token {KEY}":
                query = dict(parse_qsl(url.query))
                status, reply, *wait = service.answer(self.command, url.path, query, json.loads(body or "{}"))
            self.send_response(status)
            self.send_header("Retry-After", wait[0] if wait else "0")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("MEM0_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MEM0_API_KEY", KEY)
        monkeypatch.setattr(mem0_hosted, "POLL_SECONDS", 0)
        yield service
        server.shutdown()


@pytest.fixture
async def memory(store):
    async with keepwell.open(store, embedder="none") as opened:
        yield opened


async def export(memory, namespace="default"):
    async with mem0_hosted.connect(URL) as service:
        plan = await mem0_hosted.plan_export(service, memory.store, namespace)
        return await mem0_hosted.export(service, plan, lambda: None)


async def test_an_import_reads_every_page_of_one_user_and_adds_nothing_twice(mem0, memory):
    ids = [mem0.put(f"Fact {number}", categories=["food"]) for number in range(5)]
    mem0.put("Not hers", "bo")
    mem0.faults["/v3/memories/"] = [(429, {}), (503, {})]
    assert (await memory.import_from(URL))["imported"] == 5
    mem0.memories[ids[0]] |= {"memory": "Fact zero", "updated_at": times.show(times.now())}
    again = await memory.import_from(URL)
    assert (again["imported"], again["updated"], again["duplicates"]) == (0, 1, 4)
    assert sorted(await contents(memory, namespace="ana", tags=["food"])) == [
        *(f"Fact {number}" for number in range(1, 5)),
        "Fact zero",
    ]
    await export(memory, "ana")
    assert {method for method, path, _ in mem0.requests if path != "/v3/memories/"} == set()


async def test_an_export_follows_changes_and_never_comes_back_twice(mem0, memory):
    theirs = mem0.put("Likes tea")
    await memory.store_memory("Likes tea")
    home, cat, gone = [await memory.store_memory(text) for text in ("Lives in Ghent", "Cat is Miso", "Has a bike")]
    assert await export(memory) == await export(memory) == []
    assert mem0.texts() == ["Cat is Miso", "Has a bike", "Likes tea", "Lives in Ghent"]
    await memory.store_memory("Lives in Lyon", supersedes=home["id"])
    await memory.update_memory(cat["id"], content="Cat is Mochi")
    await memory.delete_memory(gone["id"])
    del mem0.memories[theirs]
    assert (await memory.import_from(URL))["imported"] == 0
    await export(memory)
    assert mem0.texts() == ["Cat is Mochi", "Likes tea", "Lives in Lyon"]


async def test_an_edit_made_in_mem0_is_neither_overwritten_nor_missed(mem0, memory):
    await memory.store_memory("Cat is Miso")
    await export(memory)
    next(iter(mem0.memories.values()))["memory"] = "Cat is Mochi"
    await export(memory)
    assert mem0.texts() == ["Cat is Mochi"]
    assert (await memory.import_from(URL))["imported"] == 1


async def test_another_store_gets_the_topic_and_the_date_back(mem0, memory, tmp_path):
    await memory.store_memory("Born in Ghent", topic="birth", tags=["life"], occurred_at="1965-03-04T06:30:00Z")
    await export(memory)
    async with keepwell.open(str(tmp_path / "other.db"), embedder="none") as other:
        await other.import_from(URL, namespace="default")
        (hit,) = (await other.search_memory(topic="birth", tags=["life"]))["results"]
        assert (hit["occurred_at"], hit.get("metadata")) == ("1965-03-04T06:30:00Z", {"owner": "ana"})
        await export(other)
    assert mem0.texts() == ["Born in Ghent"]


async def test_writes_that_are_still_queued_are_not_sent_again(mem0, memory, monkeypatch):
    await store_all(memory, ["One", "Two"])
    mem0.is_stuck = True
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="queued"):
        patch.setattr(mem0_hosted, "QUEUE_SECONDS", -1)
        await export(memory)
    mem0.is_stuck = False
    await export(memory)
    assert (mem0.texts(), len(mem0.events)) == (["One", "Two"], 2)


async def test_a_write_is_repeated_after_a_rate_limit_but_not_after_a_lost_reply(mem0, memory):
    await memory.store_memory("One")
    mem0.faults["/v3/memories/add/"], mem0.loses_replies = [(429, {})], True
    with pytest.raises(StoreError, match="504"):
        await export(memory)
    (late,) = mem0.events.values()
    mem0.loses_replies = False
    await export(memory)
    assert [mem0.advance(late), mem0.advance(late), *mem0.texts()] == ["PENDING", "SUCCEEDED", "One", "One"]
    await export(memory)
    assert mem0.texts() == ["One"]


async def test_a_memory_that_mem0_does_not_store_is_named_and_sent_next_time(mem0, memory):
    ids = [(await memory.store_memory(text))["id"] for text in ("One", "Two", "Three")]
    mem0.faults["/v3/memories/add/"], mem0.fails_on = [(400, {"detail": f"No, {KEY}"})], "Two"
    refusals = await export(memory)
    assert ([refusal.id for refusal in refusals], mem0.texts(), KEY in str(refusals)) == (ids[:2], ["Three"], False)
    mem0.fails_on = None
    assert (await export(memory), mem0.texts()) == ([], ["One", "Three", "Two"])


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([(429, {})] * 6, "rate limit"),
        ([(429, {}, "3600")], "rate limit"),
        ([(413, {})], "quota"),
        ([(302, {})], "HTTP 302"),
        ([(200, {"detail": "hello"})], "page of memories"),
        ([(200, {"results": [], "next": "more"})], "not the last"),
    ],
)
async def test_a_failure_is_never_an_empty_import(mem0, memory, replies, message):
    mem0.faults["/"] = replies
    with pytest.raises(StoreError, match=message):
        await memory.import_from(URL)


@pytest.mark.parametrize("key", ["", "wrong"])
async def test_a_missing_or_wrong_key_is_named(mem0, memory, monkeypatch, key):
    monkeypatch.setenv("MEM0_API_KEY", key)
    with pytest.raises(ConfigError, match="MEM0_API_KEY"):
        await memory.import_from(URL)


async def test_a_folder_of_that_name_is_still_a_folder(mem0, memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ana").mkdir()
    (tmp_path / "ana" / "meta.json").touch()
    for url in (URL, "mem0://./bo", "mem0://~", "mem0://127.0.0.1:6333", "mem0://C:/data"):
        assert await mem0_hosted.hosted_source(url, memory.store, str) is None


async def test_the_command_says_what_will_leave_asks_first_and_sends_no_credentials(mem0, memory, store):
    await memory.store_memory(f"The deploy token is {SECRET}", tags=[SECRET], metadata={"pin": "open-sesame"})
    for answer in ("", "n\n"):
        asked = cli("export", URL, input=answer, check=False, store=store)
        assert (asked.returncode, mem0.events) == (1, {})
        assert "1 memory of default will leave this machine for the user ana" in asked.stderr
    assert "Exported 1 to mem0" in cli("export", URL, input="y\n", store=store).stdout
    assert json.loads(cli("export", URL, "--json", input="", store=store).stdout)["duplicates"] == 1
    assert json.loads(cli("import", URL, "--json", store=store, embedder="none").stdout)["imported"] == 0
    assert mem0.texts()[0].startswith("The deploy token is")
    assert SECRET[4:] not in str(mem0.requests)
    assert "sesame" not in str(mem0.requests)
