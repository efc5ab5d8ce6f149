"""Text that is not English: noticing it, choosing the multilingual model, and searching with that."""

import json
import tomllib
import warnings

import huggingface_hub.constants
import numpy as np
import pytest
from support import cli, contents, store_all

import keepwell
from keepwell.config import config_file
from keepwell.providers import local

GERMAN = ["Meine Katze heißt Miso und frisst nur Fisch.", "Ich fahre jeden Morgen mit dem Rad zur Arbeit."]


@pytest.mark.parametrize(
    ("texts", "is_foreign"),
    [
        (GERMAN, True),
        (["Mi hermana vive en Sevilla y trabaja de enfermera."], True),
        (["Моя сестра живёт в Казани и работает врачом."], True),
        (["仓库的钥匙放在前台抽屉里"], True),
        (
            ["Siobhán Ní Bhriain takes levothyroxine on waking.", "Run `pnpm db:migrate` before you start vitest."],
            False,
        ),
        (
            ["The van needs new tyres", "Ines drinks rooibos at breakfast", "The kiln fires on Fridays", GERMAN[0]],
            False,
        ),
    ],
)
async def test_a_search_says_when_the_text_does_not_fit_the_english_model(memory, texts, is_foreign):
    await store_all(memory, texts)
    assert (local.SWITCH in (await memory.search_memory("cat")).get("notice", "")) == is_foreign


async def test_doctor_says_so_too(memory, store):
    await store_all(memory, GERMAN)
    assert local.SWITCH in cli("doctor", store=store, check=False).stdout


@pytest.mark.parametrize(("language", "has_store", "is_chosen"), [("de_DE", 0, 1), ("de_DE", 1, 0), ("en_GB", 0, 0)])
def test_install_chooses_the_multilingual_model_for_a_new_store(tmp_path, language, has_store, is_chosen):
    if has_store:
        cli("add", "An old memory", embedder="none")
    arguments = ("install", "claude-desktop", "--config", str(tmp_path / "client.json"), "--no-download")
    assert ("multilingual" in cli(*arguments, LC_ALL=f"{language}.UTF-8").stdout) == is_chosen
    assert (config_file().exists() and "multilingual" in config_file().read_text("utf-8")) == is_chosen


def test_another_stores_model_is_chosen_in_its_clients_file(tmp_path, store):
    client = tmp_path / "client.json"
    cli("install", "claude-desktop", "--config", str(client), "--no-download", "--store", store, LC_ALL="fr_FR.UTF-8")
    assert json.loads(client.read_bytes())["mcpServers"]["keepwell"]["env"]["KEEPWELL_EMBEDDER"] == "multilingual"
    assert not config_file().exists()


def test_a_model_that_cannot_be_loaded_is_not_switched_to(store, tmp_path):
    failed = cli("reindex", "--embedder", f"onnx:{tmp_path}", store=store, check=False)
    assert (failed.returncode, config_file().exists()) == (1, False)


def export_multilingual(cache):
    """Fill a model cache with an export of the published weights. Returns the vectors of GERMAN that torch gives."""
    torch = pytest.importorskip("torch", reason="Install the onnx-test extra.")
    sentence_transformers = pytest.importorskip("sentence_transformers")
    pytest.importorskip("onnx", reason="Install the onnx-test extra.")
    pinned, options = local.MULTILINGUAL, {"attn_implementation": "eager", "dtype": torch.float32}
    reference = sentence_transformers.SentenceTransformer(pinned.repository, device="cpu", model_kwargs=options)
    expected = reference.encode(GERMAN, normalize_embeddings=True)
    folder = cache / f"models--{pinned.repository.replace('/', '--')}" / "snapshots" / pinned.revision
    (folder / "onnx").mkdir(parents=True)
    reference.tokenizer.save_pretrained(folder)

    class Plain(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = reference[0].auto_model

        def forward(self, ids, mask):
            return self.model(input_ids=ids, attention_mask=mask)[0]

    inputs, sample = ["input_ids", "attention_mask"], reference.tokenizer(GERMAN, padding=True, return_tensors="pt")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Plain().eval(),
            tuple(sample[name] for name in inputs),
            folder / pinned.files[0],
            input_names=inputs,
            output_names=["tokens"],
            dynamic_axes={name: {0: "batch", 1: "length"} for name in [*inputs, "tokens"]},
            dynamo=False,
        )
    return expected


@pytest.mark.sweep
async def test_the_multilingual_model_matches_its_reference_and_one_command_switches_to_it(
    store, tmp_path, monkeypatch
):
    async with keepwell.open(store) as memory:
        await store_all(memory, [*GERMAN, "Die Miete beträgt 900 Euro im Monat."])
    expected = export_multilingual(tmp_path / "hub")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    vectors = local.LocalEmbedder(lambda: None, local.MULTILINGUAL).embed(GERMAN, query=False)
    assert np.vecdot(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), expected).min() > 0.999

    monkeypatch.setenv("KEEPWELL_TEST_COLD_STARTS", "1")
    switched = cli(*local.SWITCH.split()[1:], store=store, HF_HUB_CACHE=tmp_path / "hub")
    assert "embedded 3 passages" in switched.stdout
    assert tomllib.loads(config_file().read_text("utf-8")) == {"embedder": "multilingual"}
    async with keepwell.open(store) as memory:
        for query in ("Welches Haustier habe ich?", "what is my cat called?", "¿cómo se llama mi gato?"):
            found = await memory.search_memory(query)
            assert (found["results"][0]["content"], found.get("notice")) == (GERMAN[0], None)
        assert await contents(memory, "Hauptstadt der Mongolei") == []
        stored = await memory.store_memory("Die Miete ist auf 980 Euro gestiegen.")
        assert [similar["content"] for similar in stored["similar"]] == ["Die Miete beträgt 900 Euro im Monat."]
