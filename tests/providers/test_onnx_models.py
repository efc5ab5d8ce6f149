"""Models in ONNX, by name and from folders that are exported here."""

import json
import warnings

import numpy as np
import pytest
from support import contents, store_all

import keepwell
from keepwell.providers import local
from keepwell.providers.onnx_models import OnnxEmbedder, OnnxReranker

FACTS = ["The van needs new tyres", "Ines drinks rooibos at breakfast", "The kiln fires on Fridays"]
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def export(name, model_class, output, folder):
    torch = pytest.importorskip("torch", reason="Install the onnx-test extra.")
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("onnx", reason="Install the onnx-test extra.")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = getattr(transformers, model_class).from_pretrained(name, attn_implementation="eager").eval()
    inputs = ["input_ids", "attention_mask", "token_type_ids"]

    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *values):
            return self.model(**dict(zip(inputs, values, strict=True)))[0]

    sample = tokenizer(
        ["a sample", "a longer sample text"], padding=True, return_token_type_ids=True, return_tensors="pt"
    )
    tokenizer.save_pretrained(folder)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Plain().eval(),
            tuple(sample[name] for name in inputs),
            folder / "model.onnx",
            input_names=inputs,
            output_names=[output],
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in [*inputs, output]},
            dynamo=False,
        )
    return model, tokenizer


@pytest.fixture
def folder(tmp_path):
    """The default model's own files, as a user's folder."""
    weights, tokenizer = local.cached_files()
    (tmp_path / "model.onnx").write_bytes(weights.read_bytes())
    (tmp_path / "tokenizer.json").write_bytes(tokenizer.read_bytes())
    return tmp_path


@pytest.mark.sweep
async def test_an_exported_multilingual_model_finds_a_french_memory(store, tmp_path):
    export(MULTILINGUAL, "AutoModel", "last_hidden_state", tmp_path)
    french = "La voiture est garée derrière la boulangerie"
    async with keepwell.open(store, embedder=f"onnx:{tmp_path}") as memory:
        await store_all(memory, [*FACTS, french])
        assert (await contents(memory, "where is the car parked"))[0] == french
        assert await contents(memory, "capital of Mongolia") == []


@pytest.mark.sweep
async def test_an_exported_reranker_judges_as_the_original_does(store, tmp_path):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model, tokenizer = export(name, "AutoModelForSequenceClassification", "logits", tmp_path)
    expected = model(**tokenizer(["tea"] * 3, FACTS, padding=True, return_tensors="pt")).logits.detach()[:, 0]
    assert np.allclose(OnnxReranker(str(tmp_path), print).score("tea", FACTS), expected, atol=0.01)
    async with keepwell.open(store, reranker=f"onnx:{tmp_path}") as memory:
        await store_all(memory, FACTS)
        best = (await memory.search_memory("what does Ines drink", explain=True, min_score=0))["results"][0]
    assert (best["content"], best["signals"]["reranker"] > 0) == (FACTS[1], True)


async def test_a_model_is_found_by_its_name(store):
    async with keepwell.open(store, embedder=f"onnx:{local.ENGLISH.repository}") as memory:
        await store_all(memory, FACTS)
        found = await memory.search_memory("what tea does she like")
    assert (found["results"][0]["content"], found.get("notice")) == (FACTS[1], None)


def test_a_folder_pools_and_prompts_as_its_files_say(folder, embedder):
    def vector(text, query):
        return OnnxEmbedder(str(folder), print).embed([text], query=query)

    assert np.allclose(vector("tea", True), embedder.embed(["tea"], query=True))
    (folder / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "ask: "}}))
    assert np.allclose(vector("tea", True), vector("ask: tea", False))
    by_mean = vector("tea", False)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert not np.allclose(vector("tea", False), by_mean)


@pytest.mark.parametrize(
    ("setting", "damage", "cause"),
    [
        ("embedder", lambda folder: (folder / "model.onnx").unlink(), "needs tokenizer.json and one of"),
        ("embedder", lambda folder: (folder / "model.onnx").write_text("junk"), "could not be loaded"),
        ("reranker", lambda folder: None, "no cross-encoder"),
    ],
)
async def test_a_folder_that_will_not_do_is_named_and_nothing_is_lost(store, folder, setting, damage, cause):
    damage(folder)
    async with keepwell.open(store, **{setting: f"onnx:{folder}"}) as memory:
        await memory.store_memory(FACTS[0])
        found = await memory.search_memory("tyres")
    assert (len(found["results"]), cause in found["notice"]) == (1, True)
