"""The stdio server as a process: its output, its start, its end, and several at once."""

import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest
from raw_stdio import RawServer

from keepwell import limits

NOISY_MODEL = """
import os
from keepwell.providers.local import LocalEmbedder as Model
def noisily(work):
    def noisy(*args, **named):
        print("noise"); os.write(1, b"raw noise\\n")
        return work(*args, **named)
    return noisy
Model.__init__, Model.embed = noisily(Model.__init__), noisily(Model.embed)
"""
STUCK_MODEL = """
import threading
from keepwell.providers.local import LocalEmbedder
LocalEmbedder.__init__ = lambda *_: threading.Event().wait()
"""


def stored(store):
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return sorted(content for (content,) in db.execute("SELECT content FROM memories"))


@pytest.mark.parametrize("protocol", ["2024-11-05", "2025-03-26", "2025-11-25"])
def test_older_clients_are_answered_in_their_protocol(store, protocol):
    with RawServer(store=store, protocol=protocol, embedder="none", quick=True) as server:
        assert server.handshake["protocolVersion"] == protocol
        assert "search_memory" in server.handshake["instructions"][:512]
        assert server.call("store_memory", content="A fact")["content"][0]["text"].startswith("Stored as")


def test_a_model_that_prints_does_not_reach_stdout(store):
    with RawServer(NOISY_MODEL, store=store) as server:
        server.call("store_memory", content="My cat is called Miso")
        assert server.found("my pet") == ["My cat is called Miso"]
        assert server.finish() == []
        assert "raw noise" in server.stderr()


def test_a_model_that_never_loads_holds_up_neither_the_handshake_a_store_nor_the_end(store):
    with RawServer(STUCK_MODEL, store=store) as server:
        server.send("tools/list")
        assert server.read()["result"]["tools"]
        assert not server.call("store_memory", content="Kept while loading")["isError"]
        assert psutil.Process(server.process.pid).children() == []
        server.finish()
    assert stored(store) == ["Kept while loading"]


def test_the_server_ends_cleanly_while_the_real_model_loads(store):
    with RawServer(store=store) as server:
        assert server.finish() == []


def test_text_is_utf8_whatever_the_locale(store):
    text = "Đà Lạt → Київ, 東京 🌱"
    with RawServer(store=store, embedder="none", PYTHONIOENCODING="cp1252", LC_ALL="C", PYTHONUTF8="0") as server:
        server.call("store_memory", content=text)
        assert server.found("Київ") == [text]


def test_calls_that_are_piped_in_are_done_before_the_server_ends(store):
    with RawServer(store=store, embedder="none", quick=True) as server:
        for number in range(20):
            server.send_call("store_memory", content=f"crate {number}")
        for _ in range(5):
            server.send_call("search_memory", query="crate")
        assert [reply["result"]["isError"] for reply in server.finish()] == [False] * 25
    assert len(stored(store)) == 20


def test_malformed_and_oversized_messages_are_refused_and_never_logged(store):
    with RawServer(store=store, embedder="none", quick=True) as server:
        server.write(b'{"jsonrpc":"2.0","id":"bad","method":"tools/call","params":["xylovantrix"]}')
        assert "error" in server.read()
        id = server.send_call("store_memory", content="x" * limits.MESSAGE_BYTES)
        refusal = server.read()
        assert (refusal["id"], "split it" in refusal["error"]["message"]) == (id, True)
        assert server.call("store_memory", content="xylovantrix", importance="xylovantrix")["isError"]
        server.call("store_memory", content="xylovantrix")
        server.write(b"xylovantrix \xff")
        server.finish()
        assert "xylovantrix" not in server.stderr()


def test_four_servers_that_start_on_one_new_file_lose_nothing_and_see_each_other(store):
    def burst(number, server):
        for item in range(100):
            server.send_call("store_memory", content=f"crate{number}x{item}")
        return [server.read()["result"]["isError"] for _ in range(100)]

    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        servers = [stack.enter_context(server) for server in [RawServer(store=store) for _ in range(4)]]
        assert list(pool.map(burst, range(4), servers)) == [[False] * 100] * 4
        for number, server in enumerate(servers):
            assert server.found(f"crate{(number + 1) % 4}x99")[0] == f"crate{(number + 1) % 4}x99"
    assert len(set(stored(store))) == 400


def test_a_kill_in_the_middle_of_a_burst_loses_nothing_acknowledged(store):
    with RawServer(store=store) as server:
        sent = {server.send_call("store_memory", content=f"crate {n}"): f"crate {n}" for n in range(200)}
        acknowledged = {sent[server.read()["id"]] for _ in range(40)}
        server.process.kill()
    with RawServer(store=store) as server:
        assert server.found("crate")
    assert acknowledged <= set(stored(store))


def test_a_cancelled_call_is_done_whole_or_not_at_all(store):
    messages = [{"role": "user", "content": f"message {number}"} for number in range(300)]
    with RawServer(store=store, embedder="none", toolsets="all", quick=True) as server:
        for session in "abc":
            id = server.send_call("add_messages", session=session, messages=messages)
            if session != "a":
                server.call("memory_stats")
            server.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
        assert not server.call("store_memory", content="Still working")["isError"]
        server.finish()
    assert len(stored(store)) % 300 == 1


def test_a_line_that_is_no_message_is_answered_and_the_input_is_not_left_on_descriptor_0(store):
    with RawServer(store=store, embedder="none") as server:
        for line, code in ((b'{"jsonrpc":"2.0","id":7,"method":"ping"', -32700), (b"[]", -32600), (b"{}", -32600)):
            server.write(line)
            reply = server.read()
            assert (reply["id"], reply["error"]["code"]) == (None, code)
        assert server.found() == []
        if sys.platform == "linux":
            assert Path(f"/proc/{server.process.pid}/fd/0").samefile(os.devnull)
