"""No connection leaves the machine, and too much input gets a quick refusal."""

import shutil
import subprocess

import psutil
import pytest
from raw_stdio import RawServer
from support import KEEPWELL, environment

from keepwell import limits


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_whole_run_opens_no_network_socket(store, tmp_path):
    def traced(name):
        return ["strace", "-f", "-qq", "-e", "trace=%network", "-o", str(tmp_path / f"{name}.trace")]

    with RawServer(store=store, wrapper=traced("serve")) as server:
        server.call("store_memory", content="My cat is called Miso")
        assert server.found("what pet did I get last year?")
        server.finish()
    for command in (["export", str(tmp_path / "all.jsonl")], ["import", str(tmp_path / "all.jsonl")], ["reindex"]):
        subprocess.run([*traced(command[0]), *KEEPWELL, *command], env=environment(store=store), check=True)
    calls = [line for trace in tmp_path.glob("*.trace") for line in trace.read_text("utf-8").splitlines()]
    # The event loop's own pair of sockets shows that the trace works.
    assert any("socketpair(" in line for line in calls)
    assert [line for line in calls if "AF_INET" in line] == []


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


MESSAGE = {"role": "user", "content": "x"}
# A tool, an argument, a value at its limit and one past it.
EDGES = [
    ("store_memory", "content", "x " * (limits.CONTENT_CHARS // 2), "x" * 20_000_000),
    ("store_memory", "tags", list(map(str, range(limits.TAGS))), list(map(str, range(200_000)))),
    ("store_memory", "author", "x" * limits.NAME_CHARS, "x" * (limits.NAME_CHARS + 1)),
    ("store_memory", "metadata", {"x": "x" * (limits.METADATA_CHARS - 8)}, {"x": "x" * limits.METADATA_CHARS}),
    ("store_memory", "metadata", nested(limits.METADATA_DEPTH), nested(limits.METADATA_DEPTH + 1)),
    ("store_memory", "metadata", "{}", '{"a":' * 100_000),
    ("search_memory", "query", "1 may " * (limits.QUERY_CHARS // 6), "x" * (limits.QUERY_CHARS + 1)),
    ("add_messages", "messages", [MESSAGE] * limits.BATCH_ITEMS, [MESSAGE] * 200_000),
    ("add_messages", "messages", [MESSAGE], [MESSAGE | {"content": "x" * limits.CONTENT_CHARS}] * 31),
    ("add_messages", "messages", [MESSAGE], [{}] * 500_000),
    ("store_memory", "tags", ["x"], [[0]] * 400_000),
    ("create_entities", "entities", [{"name": "x", "entityType": "", "observations": []}], [{}] * 900_000),
    ("extract_memories", "user_message", "I am a " * (limits.CONTENT_CHARS // 7), "x" * (limits.CONTENT_CHARS + 1)),
]


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_CPU"), reason="needs limits on a process")
def test_each_limit_is_reached_and_refused_under_a_cap_on_memory_and_processor_time(store):
    with RawServer(store=store, embedder="none", toolsets="all") as server:
        server.call("store_memory", content="warm")
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 400_000_000,) * 2)
        process.rlimit(psutil.RLIMIT_CPU, (60, 60))
        for tool, name, largest, too_large in EDGES:
            usual = {"store_memory": {"content": "x"}, "add_messages": {"session": "s"}}.get(tool, {})
            assert not server.call(tool, **usual | {name: largest})["isError"], name
            refusal = server.call(tool, **usual | {name: too_large})
            assert refusal["isError"]
            assert refusal["content"][0]["text"].startswith((f"{name} is not valid", f"{name}[0]"))
            assert len(refusal["content"][0]["text"]) < 200
