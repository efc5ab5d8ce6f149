"""Choosing, changing and losing the embedding model."""

import asyncio
import hashlib
import math
import socket
import sys
import threading

import numpy as np
import pytest
from raw_stdio import RawServer
from samples import OFF_TOPIC, PERSONAL
from scripted_openai import Status, scripted_openai
from support import cli_json, contents, store_all

import keepwell
from keepwell import wiring
from keepwell.agent.model import Model
from keepwell.config import load_settings
from keepwell.errors import ModelError
from keepwell.providers import loading, local
from keepwell.providers.embedding import calibrate
from keepwell.providers.openai_models import OpenAIChat, OpenAIEmbedder
from keepwell.providers.ports import RefusedInput

THREE = ["The kiln fires on Fridays", "The van needs new tyres", "Ines drinks rooibos"]
MULTILINGUAL = "sentence-transformers:ibm-granite/granite-embedding-97m-multilingual-r2"


class WordHasher:
    """Another model under the same name."""

    name = "hasher"

    def __init__(self, dimensions, salt=""):
        self.dimensions, self.salt, self.seen = dimensions, salt, []

    def embed(self, texts, *, query):
        self.seen += texts
        return np.array([sum(map(self._vector, text.lower().split())) for text in texts], np.float32)

    def _vector(self, word):
        return np.frombuffer(hashlib.shake_128(f"{self.salt}{word}".encode()).digest(self.dimensions), np.uint8) - 127.5


async def test_a_change_of_model_is_noticed_even_under_one_name_and_size(store):
    async with keepwell.open(store, embedder=WordHasher(8)) as memory:
        await store_all(memory, THREE)
    for model, is_new in ((WordHasher(4), True), (WordHasher(8, "other"), True), (WordHasher(8), False)):
        async with keepwell.open(store, embedder=model) as memory:
            for text in THREE:
                assert (await contents(memory, text.lower()))[0] == text
        assert (set(THREE) <= set(model.seen)) == is_new


async def test_two_models_on_one_store_keep_each_others_vectors(store):
    async with keepwell.open(store, embedder=WordHasher(8)) as first, keepwell.open(store) as second:
        await first.store_memory(THREE[0])
        await second.store_memory(THREE[1])
        assert [(await memory.reindex())["embedded"] for memory in (first, second, first, second)] == [1, 0, 0, 0]


async def test_a_search_leaves_a_slow_download_and_a_reindex_waits_for_it(store, monkeypatch):
    async with keepwell.open(store, embedder="none") as memory:
        await store_all(memory, THREE)
    files, has_arrived = local.cached_files(), threading.Event()
    monkeypatch.setattr(local, "cached_files", lambda *_: None)
    monkeypatch.setattr(local, "download", lambda _: has_arrived.wait(60) and files)
    memory = wiring.build(load_settings(store=store), download_patience=0)
    try:
        assert "still downloading" in (await memory.search_memory("kiln"))["notice"]
        asyncio.get_running_loop().call_later(0.2, has_arrived.set)
        await memory.reindex()
        assert "notice" not in await memory.search_memory("kiln")
    finally:
        await wiring.close(memory)


async def test_re_embedding_resumes_and_search_works_meanwhile(store):
    async with keepwell.open(store, embedder="none") as memory:
        await memory.add_messages("s", [{"role": "user", "content": f"crate{number}"} for number in range(900)])

    def interrupt(done, left):
        raise InterruptedError

    async with keepwell.open(store, embedder=WordHasher(8)) as memory:
        with pytest.raises(InterruptedError):
            await memory.reindex(progress=interrupt)
    async with keepwell.open(store, embedder=WordHasher(8)) as memory:
        found = await memory.search_memory("crate7")
        assert found["results"][0]["content"] == "crate7"
        assert "388 passages are not embedded yet" in found["notice"]
    async with keepwell.open(store, embedder=WordHasher(8)) as memory:
        assert 0 < (await memory.reindex())["embedded"] <= 388


async def test_a_failing_model_loses_nothing_and_its_gaps_are_filled_later(store, embedder, monkeypatch):
    class Flaky:
        name, is_down = "flaky", False

        def embed(self, texts, *, query):
            if self.is_down:
                raise RuntimeError(texts)
            return embedder.embed(texts, query=query)

    async with keepwell.open(store, embedder=(model := Flaky())) as memory:
        await memory.store_memory("The van needs new tyres")
        model.is_down = True
        await memory.store_memory("The boiler was serviced in May")
        found = await memory.search_memory("boiler")
        assert (len(found["results"]), "keywords only" in found["notice"]) == (1, True)
        model.is_down = False
        monkeypatch.setattr(loading, "RETRY_SECONDS", 0)
        assert (await contents(memory, "heating maintenance"))[0] == "The boiler was serviced in May"


def test_with_no_cached_model_and_no_network_search_uses_keywords_and_says_so(store, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
    with RawServer(store=store, HF_HUB_CACHE=tmp_path / "empty", HF_ENDPOINT=nowhere) as server:
        server.call("store_memory", content="My cat is called Miso")
        found = server.call("search_memory", query="cat")["structuredContent"]
        assert (len(found["results"]), "keywords only" in found["notice"]) == (1, True)
        server.finish()
    assert cli_json("search", "what pet do I have?", store=store)["results"]


async def test_embedding_runs_off_the_event_loop(store):
    threads = set()

    class Watched(WordHasher):
        def embed(self, texts, *, query):
            threads.add(threading.current_thread())
            return super().embed(texts, query=query)

    async with keepwell.open(store, embedder=Watched(8)) as memory:
        await memory.store_memory("A fact")
        await memory.search_memory("fact")
    assert threads
    assert threading.current_thread() not in threads


async def test_an_openai_endpoint_is_batched_retried_and_survived(store, embedder, monkeypatch):
    async with keepwell.open(store, embedder="none") as memory:
        await memory.add_messages("s", [{"role": "user", "content": f"crate {number}"} for number in range(300)])
    with scripted_openai(monkeypatch, embed=lambda text: embedder.embed([text], query=False)[0]) as endpoint:
        async with keepwell.open(store, embedder="openai:small") as memory:
            endpoint.fail_embeddings(Status(429, is_passing=True))
            assert (await memory.reindex())["embedded"] == 300
            assert len(endpoint.embeddings) < 20
            assert max(len(request["input"]) for request in endpoint.embeddings) == 32
            await memory.store_memory("My cat is called Miso")
            assert (await contents(memory, "what pet do I have?"))[0] == "My cat is called Miso"
            endpoint.fail_embeddings(Status(500))
            assert "keywords only" in (await memory.search_memory("Miso"))["notice"]


def test_the_default_model_measures_as_the_scale_itself(embedder):
    measured = calibrate(embedder)
    assert (*measured.scale, measured.strictness) == pytest.approx((1, 0, 1), abs=0.05)


async def test_a_missing_extra_prints_its_install_command(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    async with keepwell.open(store, embedder="sentence-transformers:any") as memory:
        assert "[sentence-transformers]" in (await memory.search_memory("x"))["notice"]


@pytest.fixture
def torch_models():
    return pytest.importorskip("sentence_transformers", reason="needs the sentence-transformers extra")


async def test_a_french_memory_is_found_by_an_english_question(store, torch_models):
    french = "La voiture est garée derrière la boulangerie"
    async with keepwell.open(store) as memory:
        await store_all(memory, [french, *list(PERSONAL)[:20]])
    async with keepwell.open(store, embedder=MULTILINGUAL) as memory:
        assert (await memory.reindex())["embedded"] == 21
        assert french in await contents(memory, "where is the car parked", 3)


@pytest.mark.parametrize(
    "model",
    [
        MULTILINGUAL,
        "sentence-transformers:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "sentence-transformers:sentence-transformers/all-MiniLM-L12-v2",
    ],
)
async def test_knowing_nothing_holds_for_each_documented_model(store, torch_models, model):
    async with keepwell.open(store, embedder=model) as memory:
        await memory.engine.embedding.wait(math.inf)
        await store_all(memory, PERSONAL)
        await memory.reindex()
        found = [fact in await contents(memory, question, 3) for fact, question in PERSONAL.items()]
        silent = [not await contents(memory, question) for question in OFF_TOPIC]
    print(model, sum(found), sum(silent))
    assert (sum(found) >= 0.8 * len(found), sum(silent) >= 0.9 * len(silent)) == (True, True), (sum(found), sum(silent))


async def test_a_model_folder_works_with_its_own_prompts(store, tmp_path, torch_models, monkeypatch):
    prompts = {"query": "question: ", "document": "note: "}
    model = torch_models.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", prompts=prompts)
    model.save(str(tmp_path / "model"))
    async with keepwell.open(store, embedder=f"sentence-transformers:{tmp_path / 'model'}") as memory:
        await memory.store_memory("Use 3 mm felt, NOT 5 mm")
        assert await contents(memory, "how thick should the fabric be") == ["Use 3 mm felt, NOT 5 mm"]
        loaded = memory.engine.embedding.model
        for is_query, prompt in zip((True, False), prompts.values(), strict=True):
            assert np.allclose(loaded.embed(["felt"], query=is_query), model.encode([f"{prompt}felt"]), atol=1e-4)


async def test_the_reranker_adds_its_judgement(store, torch_models):
    async with keepwell.open(store, reranker="sentence-transformers:cross-encoder/ms-marco-MiniLM-L6-v2") as memory:
        await store_all(memory, ["Berlin has many museums", "Berlin is home to 3.7 million people"])
        while await memory.engine.reranker.wait(60) is None:
            assert "still" in memory.engine.reranker.problem
            await asyncio.sleep(1)
        best, other = (await memory.search_memory("How many people live in Berlin?", explain=True))["results"]
    assert "million" in best["content"]
    assert best["signals"]["reranker"] > other["signals"]["reranker"]


async def test_a_revision_embeds_only_the_passages_that_changed(store):
    async with keepwell.open(store, embedder=(model := WordHasher(8))) as memory:
        await memory.store_entity("Atlas", observations=[f"Observation number {number}" for number in range(200)])
        await memory.reindex()
        model.seen.clear()
        await memory.store_entity("Atlas", observations="One more")
        await memory.reindex()
    assert len(model.seen) == 1


@pytest.mark.parametrize(("status", "is_refusal"), [(400, True), (413, True), (422, True), (401, False), (503, False)])
def test_a_refused_input_is_told_from_an_outage(monkeypatch, status, is_refusal):
    with scripted_openai(monkeypatch) as endpoint:
        endpoint.fail_embeddings(Status(status))
        with pytest.raises(ModelError, match=f"HTTP {status}") as raised:
            OpenAIEmbedder("small").embed(["text"], query=False)
    assert isinstance(raised.value, RefusedInput) == is_refusal


async def test_a_passage_that_the_model_refuses_holds_up_no_other(store):
    class Choosy(WordHasher):
        def embed(self, texts, *, query):
            if not query and any("quokka" in text for text in texts):
                raise RefusedInput("the model refused it")
            return super().embed(texts, query=query)

    async with keepwell.open(store, embedder=Choosy(8)) as memory:
        texts = ["The heron wades", "The quokka sleeps", "The otter swims"]
        await memory.add_messages("zoo", [{"role": "user", "content": text} for text in texts])
        await memory.reindex()
        found = await memory.search_memory("quokka", 1)
    assert found["results"][0]["content"] == "The quokka sleeps"
    assert "notice" not in found


def test_a_long_retry_after_is_not_waited_for(monkeypatch):
    with scripted_openai(monkeypatch) as endpoint:
        endpoint.fail_embeddings(Status(429, retry_after_ms=35_000))
        with pytest.raises(ModelError, match="rate limit"):
            OpenAIEmbedder("small").embed(["text"], query=True)
    assert len(endpoint.embeddings) == 1


@pytest.mark.parametrize("status", [400, 422])
async def test_an_endpoint_without_structured_output_is_told_the_schema(monkeypatch, status):
    with scripted_openai(monkeypatch) as endpoint:
        agents = Model("chat", endpoint.url, None, 30, lambda *_: None)
        for model in (OpenAIChat("chat"), agents):
            endpoint.structured(Status(status))
            endpoint.say("{}")
            assert await model.complete("Be brief.", "Hello", {"title": "Shape"}) == "{}"
            assert '"Shape"' in endpoint.chats.pop()["messages"][0]["content"]
        await agents.close()


def test_a_models_own_cosines_are_recovered_from_its_centred_vectors(embedder):
    class Crowded:
        """The default model, with all its vectors pushed the same way."""

        name = "crowded"

        def embed(self, texts, *, query):
            vectors = embedder.embed(texts, query=query)
            vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True) + 0.1
            return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    embedding, texts = calibrate(Crowded()), list(PERSONAL)
    own, centred = Crowded().embed(texts, query=False), embedding.embed(texts)
    assert (own @ own[0]).min() > 0.7 > 0.2 > (centred @ centred[0]).min()
    assert embedding.similarities(centred, centred[0]) == pytest.approx(embedding.scale.of(own @ own[0]), abs=1e-3)
