"""The product as a user meets it, on each backend: through MCP clients, real servers and the command line."""

import itertools
import json
import re
from urllib.parse import urlsplit

import httpx2
import pytest
from backend_support import CountingEmbedder, Wire
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from support import call, cli, cli_json, http_server, in_process_client, refusal, stdio_client

import keepwell

FACTS = (
    "Ines drinks rooibos at breakfast",
    "The van needs new tyres",
    "The kiln fires on Fridays",
    "Tomas lives in Ghent",
    "仓库的钥匙放在前台抽屉里",
    "Ticket OPS-417 is about lib/net/io.c",
)
QUERIES = ("what does she drink?", "car repairs", "where does Tomas live", "钥匙", "OPS-417", "pottery")


async def transcript(client, clock):
    """The tools and what a session with them returns, with ids numbered and times left out."""
    results = []

    async def use(tool, **arguments):
        # Facts of one moment rank as a group, so no two calls may fall in one tick of the clock.
        clock(seconds=1)
        results.append(await call(client, tool, **arguments))
        return results[-1]

    async def search():
        for query in QUERIES:
            assert (await use("search_memory", query=query, min_score=0))["results"]

    ids = [(await use("store_memory", content=fact, tags=["fact"]))["id"] for fact in FACTS]
    ids.append((await use("store_entity", name="Miso", entity_type="cat"))["id"])
    ids.append((await use("create_checkpoint", name="before"))["id"])
    ids.append((await use("store_memory", content="Tomas lives in Lyon", supersedes=ids[3]))["id"])
    await use("update_memory", id=ids[1], content="The van needs new brakes")
    await use("restore_checkpoint", checkpoint=(await use("delete_memory", id=ids[0]))["undo"])
    await search()
    await use("get_memory", id=ids[1])
    await use("delete_memory", id=ids[2], erase=True)
    await use("restore_checkpoint", checkpoint="before")
    await search()
    await use("get_entities", name="miso")
    text = json.dumps(results, ensure_ascii=False, indent=1)
    for number, id in enumerate(ids):
        text = text.replace(id, f"#{number}")
    return (await client.list_tools()).tools, re.sub(
        r'(?<=next_cursor": ")[^"]+|(?<=undo-)\d+-\w+|\d{4}-\d\d-\d\dT[\d:.]+Z', "", text
    )


@pytest.mark.parametrize("kind", ["memory", "jsonl", "postgres", "mongodb", "redis", "chroma", "mem0"])
async def test_tools_and_ranking_are_those_of_sqlite(kind, new_store, tmp_path, clock):
    if kind in ("chroma", "mem0"):
        pytest.importorskip("chromadb" if kind == "chroma" else kind)
        chosen = {"store": new_store("sqlite"), "vectors": f"{kind}://{tmp_path / 'vectors'}"}
    else:
        chosen = {"store": "memory://" if kind == "memory" else new_store(kind)}
    transcripts = []
    for settings in (chosen, {"store": new_store("sqlite")}):
        async with keepwell.open(**settings) as memory, in_process_client(memory) as client:
            await memory.reindex()
            transcripts.append(await transcript(client, clock))
    assert transcripts[0] == transcripts[1]


async def test_a_full_memory_store_drops_the_oldest_and_says_so():
    async with keepwell.open("memory://?max_size=3", embedder="none") as memory, in_process_client(memory) as client:
        replies = [await client.call_tool("store_memory", {"content": fact}) for fact in FACTS[:4]]
        assert ["Evicted as oldest" in reply.content[0].text for reply in replies] == [False, False, False, True]
        assert FACTS[0] in replies[3].structured_content["notice"]
        listed = await call(client, "search_memory", order="oldest")
        assert [hit["content"] for hit in listed["results"]] == list(FACTS[1:4])
        await memory.store.finish_erasures()
        assert (await memory.store.log.read("default", 0, 1))[0].bodies == {}


@pytest.mark.parametrize("kind", ["postgres", "mongodb"])
async def test_a_new_server_embeds_only_the_query_and_ranks_alike(kind, new_store):
    url, answers = new_store(kind), []
    messages = [{"role": "user", "content": f"crate {n} holds {'apples ' * (n % 7)}"} for n in range(600)]
    for is_first in (True, False):
        async with keepwell.open(url, embedder=(model := CountingEmbedder())) as memory:
            if is_first:
                await memory.add_messages("stock", messages)
                await memory.reindex()
            answers.append(await memory.search_memory("crate 5 apples"))
        assert sum("holds" in text for text in model.texts) == (600 if is_first else 0)
    assert "notice" not in answers[1]
    assert answers[0]["results"] == answers[1]["results"]


@pytest.mark.parametrize("kind", ["postgres", "mongodb"])
async def test_any_server_answers_any_request(kind, new_store):
    settings = {"store": new_store(kind), "embedder": "none"}
    token = cli_json("token", "create", "--namespace", "team", "--write", **settings)["token"]
    with http_server(**settings) as one, http_server(**settings) as two:
        ports = itertools.cycle(urlsplit(server).port for server in (one, two))

        async def balance(request):
            request.url = request.url.copy_with(port=next(ports))

        for mode in ("auto", "legacy"):
            headers = {"Authorization": f"Bearer {token}"}
            async with (
                httpx2.AsyncClient(headers=headers, event_hooks={"request": [balance]}) as http,
                Client(streamable_http_client(f"{one}/mcp", http_client=http), mode=mode) as client,
            ):
                id = (await call(client, "store_memory", content="the code is zxqvortex"))["id"]
                for _ in (one, two):
                    assert (await call(client, "search_memory", query="zxqvortex"))["results"][0]["id"] == id
                await call(client, "delete_memory", id=id, erase=True)
                for _ in (one, two):
                    assert (await call(client, "search_memory", query="zxqvortex"))["results"] == []


@pytest.mark.parametrize("kind", ["postgres", "mongodb"])
async def test_a_server_reports_an_outage_and_recovers(kind, new_store):
    async with Wire(new_store(kind)) as wire, stdio_client(store=wire.url, embedder="none") as client:
        await call(client, "store_memory", content="before the outage")
        await wire.cut()
        message = await refusal(client, "search_memory", query="outage")
        assert "Cannot reach the store" in message
        assert "@" not in message
        await wire.mend()
        await call(client, "store_memory", content="after the outage")
        assert len((await call(client, "search_memory", query="outage"))["results"]) == 2


async def test_the_largest_batch_fits_in_mongodb(new_store):
    url = new_store("mongodb")
    messages = [{"role": "user", "content": f"{n:02}" + "🌱" * 99_900} for n in range(30)]
    async with keepwell.open(url, embedder="none") as memory:
        await memory.add_messages("long", messages)
        (commit,) = await memory.store.log.read("default", 0, 9)
        assert sum(len(body.encode()) for body in commit.bodies.values()) > 11_900_000
    async with keepwell.open(url, embedder="none") as memory:
        resumed = (await memory.resume_session("long"))["messages"]
    is_intact = [message["content"] for message in resumed] == [message["content"] for message in messages]
    assert is_intact


async def test_history_checkpoints_and_undo_survive_a_round_trip(new_store, tmp_path):
    stores = [new_store(kind) for kind in ("sqlite", "postgres", "mongodb", "jsonl")]
    async with keepwell.open(stores[0], embedder="none") as memory:
        id = (await memory.store_memory("Tomas lives in Ghent"))["id"]
        await memory.create_checkpoint("ghent")
        await memory.update_memory(id, "Tomas lives in Lyon")
        undo = (await memory.delete_memory(id))["undo"]
        before = await memory.get_memory(id)
    for source, target in itertools.pairwise(stores):
        said = cli("copy", source, target).stdout
        assert "verified" in said
        assert "@" not in said
    async with keepwell.open(stores[-1], embedder="none") as memory:
        assert await memory.get_memory(id) == before
        for checkpoint, town in ((undo, "Lyon"), ("ghent", "Ghent")):
            await memory.restore_checkpoint(checkpoint)
            assert (await memory.get_memory(id))["memory"]["content"] == f"Tomas lives in {town}"


def test_backup_and_restore_on_the_command_line(store, tmp_path):
    settings, file = {"store": store, "embedder": "none"}, tmp_path / "backups" / "monday.db"
    id = cli_json("add", "The kiln fires on Fridays", **settings)["id"]
    assert cli_json("backup", file, **settings)["path"] == str(file)
    assert cli_json("delete", id, "--erase", **settings)["backups"] == [str(file)]
    assert cli_json("copy", file, tmp_path / "restored.db")["namespaces"] == 1
    assert "kiln" in cli("show", id, "--store", tmp_path / "restored.db").stdout
    for arguments, problem in (
        ([file], "already exists"),
        ([tmp_path / "b.db", "--namespace", "a"], "every namespace"),
    ):
        failed = cli("backup", *arguments, check=False, **settings)
        assert (failed.returncode, failed.stdout, len(failed.stderr.splitlines())) == (1, "", 1)
        assert problem in failed.stderr
