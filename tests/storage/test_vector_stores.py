"""Chroma and mem0 beside a log, and the import of what other programs keep in them."""

import asyncio
import os
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from backend_support import CountingEmbedder, folder_bytes
from support import cli_json

import keepwell
from keepwell.errors import InvalidInput
from keepwell.importing.formats.vector_stores import read
from keepwell.importing.items import Note, Notice, Skipped
from keepwell.storage.adapters import chroma, mem0
from keepwell.storage.backends import vector_store_for
from keepwell.storage.urls import Place


@pytest.fixture(params=["chroma", "mem0"])
def vectors(request, tmp_path):
    pytest.importorskip({"chroma": "chromadb", "mem0": "mem0"}[request.param])
    return f"{request.param}://{tmp_path / 'vectors'}"


def stored_vectors(url):
    """Counted with the library's own client."""
    adapter = chroma if url.startswith("chroma") else mem0
    with closing(adapter.connect(Place(url))) as client:
        names = adapter.collection_names(client)
        return sum(
            client.get_collection(name).count() if adapter is chroma else client.count(name).count for name in names
        )


async def test_vectors_follow_the_log_and_hold_no_text(vectors, tmp_path):
    async with keepwell.open(tmp_path / "memory.db", vectors=vectors, embedder=CountingEmbedder()) as memory:
        secret = await memory.store_memory("the code is zxqvortex")
        await memory.store_memory("the kiln fires on Fridays", namespace="other")
        await memory.reindex()
    assert stored_vectors(vectors) == 2
    assert b"zxqvortex" not in folder_bytes(tmp_path / "vectors")
    async with keepwell.open(tmp_path / "memory.db", vectors=vectors, embedder=(model := CountingEmbedder())) as memory:
        await memory.reindex(rebuild=True)
        assert "the kiln fires on Fridays" not in model.texts
        await memory.delete_memory(secret["id"], erase=True)
    assert stored_vectors(vectors) == 1


async def test_another_log_is_not_given_the_vectors_of_the_last(vectors):
    for text in ("the kiln fires on Fridays", "the van needs new tyres"):
        async with keepwell.open("memory://", vectors=vectors, embedder=(model := CountingEmbedder())) as memory:
            await memory.store_memory(text)
            await memory.reindex()
            assert text in model.texts


async def test_memories_are_kept_and_found_while_the_vector_store_is_down(vectors, tmp_path):
    (tmp_path / "vectors").write_text("a file where its folder should be", "utf-8")
    async with keepwell.open(tmp_path / "memory.db", vectors=vectors, embedder=CountingEmbedder()) as memory:
        stored = await memory.store_memory("the kiln fires on Fridays")
        found = await memory.search_memory("kiln")
        assert [hit["id"] for hit in found["results"]] == [stored["id"]]
        assert "Cannot use the vector store" in found["notice"]
        (tmp_path / "vectors").unlink()
        assert "notice" not in await memory.search_memory("kiln")


async def test_two_servers_take_turns_at_one_folder(vectors):
    one, two = vector_store_for(vectors), vector_store_for(vectors)
    for ref, store in enumerate((one, two, one), 1):
        await store.put("a", "model", {(ref, 0): np.float32([0.6, 0.8])})
    assert len(await two.get("a", "model", [(1, 0), (2, 0), (3, 0)])) == 3
    await asyncio.gather(one.close(), two.close())


def test_no_connection_is_opened_and_telemetry_is_off(vectors):
    script = """
import asyncio, sys, numpy
from keepwell.storage.backends import vector_store_for

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event)
        raise OSError("no network")

async def main():
    sys.addaudithook(refuse)
    store = vector_store_for(sys.argv[1])
    await store.put("a", "model", {(1, 0): numpy.float32([0.6, 0.8])})
    if sys.argv[1].startswith("mem0"):
        print(sys.modules["mem0.memory.telemetry"].MEM0_TELEMETRY)
    else:
        print(store._client.get_settings().anonymized_telemetry)
    await store.close()

asyncio.run(main())
"""
    asking_for_it = os.environ | {"MEM0_TELEMETRY": "True", "ANONYMIZED_TELEMETRY": "True"}
    ran = subprocess.run([sys.executable, "-c", script, vectors], env=asking_for_it, capture_output=True, check=True)
    assert ran.stdout.split() == [b"False"]


def fill_chroma(url, name, records):
    pytest.importorskip("chromadb")
    with closing(chroma.connect(Place(url))) as client:
        client.create_collection(name, embedding_function=None).add(
            ids=[str(number) for number in range(len(records))],
            embeddings=[[1.0, number] for number in range(len(records))],
            documents=[document for document, _ in records],
            metadatas=[metadata for _, metadata in records],
        )


def fill_mem0(provider, folder):
    """With mem0 itself. It is given an embedder that calls no one."""
    library = pytest.importorskip("mem0")
    from mem0.embeddings.mock import MockEmbeddings

    unused = {"provider": "openai", "config": {"api_key": "none", "openai_base_url": "http://127.0.0.1:9/v1"}}
    config = {"path": str(folder)} | ({"embedding_model_dims": 10, "on_disk": True} if provider == "qdrant" else {})
    memory = library.Memory.from_config(
        {"vector_store": {"provider": provider, "config": config}, "llm": unused, "embedder": unused}
        | {"history_db_path": ":memory:"}
    )
    memory.embedding_model = MockEmbeddings()
    memory.add("Drinks rooibos", user_id="ines", metadata={"topic": "tea"}, infer=False)
    memory.add("Lives in Lyon", user_id="tomas", run_id="chat-1", expiration_date="2099-03-04", infer=False)
    return memory


def test_chroma_metadata_becomes_fields_where_it_fits(tmp_path):
    url = f"chroma://{tmp_path / 'chroma'}"
    fitting = {
        "timestamp": "2024-11-02T10:00:00+00:00",
        "memory_type": "core_memory",
        "tags": "a, b",
        "importance": 0.9,
    }
    odd = {"timestamp": "soon", "memory_type": "other", "importance": 7, "data": "x"}
    fill_chroma(url, "chat_memories", [("Born in Ghent", fitting), ("東京", odd), ("", {"uri": "photo.png"})])
    before = folder_bytes(tmp_path / "chroma")
    first, second, third = read(url)
    assert first.created_at == datetime(2024, 11, 2, 10, tzinfo=UTC)
    assert first.arguments == {
        "content": "Born in Ghent",
        "category": "core_bio",
        "tags": ["a", "b"],
        "importance": 0.9,
        "metadata": {"collection": "chat_memories"},
    }
    kept = {"collection": "chat_memories", "timestamp": "soon", "memory_type": "other", "importance": 7}
    assert second.arguments == {"content": "東京", "metadata": kept | {"source_data": "x"}}
    assert third == Skipped("chat_memories record '2'", "It has no text.")
    assert folder_bytes(tmp_path / "chroma") == before


def test_a_chroma_server_is_read_in_pages_and_by_collection(chroma_server):
    fill_chroma(chroma_server, "large", [(f"note {n}", None) for n in range(1_100)])
    fill_chroma(chroma_server, "small", [("alone", None)])
    fill_chroma(chroma_server, "small_entities", [("Ghent", None)])
    notice, *notes = read(chroma_server)
    assert notice == Notice("These collections hold no memories and were left out: small_entities.")
    assert len({note.origin for note in notes}) == 1_101
    assert [note.arguments["content"] for note in read(f"{chroma_server}?collection=small")] == ["alone"]
    with pytest.raises(InvalidInput, match="it has large, small"):
        list(read(f"{chroma_server}?collection=typo"))


@pytest.mark.parametrize(("provider", "scheme"), [("qdrant", "mem0"), ("chroma", "chroma")])
def test_what_mem0_wrote_is_read_while_it_is_open(tmp_path, provider, scheme):
    with closing(fill_mem0(provider, tmp_path / "theirs").vector_store.client):
        notes = {item.owner: item for item in read(f"{scheme}://{tmp_path / 'theirs'}") if isinstance(item, Note)}
    assert notes["ines"].arguments["content"] == "Drinks rooibos"
    assert notes["ines"].arguments["metadata"] == {"collection": "mem0", "topic": "tea", "role": "user"}
    assert notes["ines"].created_at is not None
    assert notes["tomas"].arguments["session"] == "chat-1"
    assert notes["tomas"].arguments["expires_at"].isoformat().startswith("2099-03-04T23:59")


def test_the_import_command_takes_a_url_and_can_be_repeated(store, tmp_path):
    fill_mem0("qdrant", tmp_path / "theirs").vector_store.client.close()
    url, settings = f"mem0://{tmp_path / 'theirs'}", {"store": store, "embedder": "none"}
    for counts in ((2, 0), (0, 2)):
        result = cli_json("import", url, **settings)
        assert (result["format"], result["imported"], result["duplicates"]) == ("mem0", *counts)
    found = cli_json("search", "rooibos", "--namespace", "ines", **settings)["results"]
    assert [hit["content"] for hit in found] == ["Drinks rooibos"]


async def test_what_cannot_be_imported_says_why(vectors, tmp_path):
    with pytest.raises(InvalidInput, match="name the folder that holds"):
        list(read(vectors))
    assert not (tmp_path / "vectors").exists()
    store = vector_store_for(vectors)
    await store.put("a", "model", {(1, 0): np.float32([0.6, 0.8])})
    await store.close()
    with pytest.raises(InvalidInput, match="without text"):
        list(read(vectors))
    (tmp_path / "vectors" / ("chroma.sqlite3" if vectors.startswith("chroma") else "meta.json")).write_bytes(b"?" * 999)
    with pytest.raises(InvalidInput, match="readable and whole"):
        list(read(vectors))
