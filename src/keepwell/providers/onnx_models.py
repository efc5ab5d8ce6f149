"""Any model that has been exported to ONNX, by name or folder, as the embedder or the reranker. It needs no torch."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keepwell.errors import ModelError
from keepwell.providers.embedding import undeclared_prompts
from keepwell.providers.onnx_runner import OnnxRunner
from keepwell.providers.ports import OnDownload, Vectors

# The first that a model has is used. The quantised ones are a quarter of the size.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model_quint8_avx2.onnx", "onnx/model.onnx", "model.onnx")
_SETTINGS = ("1_Pooling/config.json", "config_sentence_transformers.json", "sentence_bert_config.json", "modules.json")
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 512


class OnnxEmbedder:
    """It pools and prompts as the model's sentence-transformers files say, or without them by the mean."""

    def __init__(self, name: str, on_download: OnDownload) -> None:
        self.name = f"onnx:{name}"
        folder = _folder(name, on_download)
        pooling, general, sizes, modules = (_read(folder / file) for file in _SETTINGS)
        self._runner = _runner(name, folder, min(sizes.get("max_seq_length") or _MAX_TOKENS, _MAX_TOKENS))
        self._first_token = bool(pooling.get("pooling_mode_cls_token")) or pooling.get("pooling_mode") == "cls"
        prompts = general.get("prompts") or {}
        self._prompts = prompts if any(prompts.values()) else undeclared_prompts(name)
        self._output = self._runner.outputs[0]
        if "sentence_embedding" in self._runner.outputs:
            self._output = "sentence_embedding"
        elif "Dense" in json.dumps(modules) or pooling.get("pooling_mode_lasttoken"):
            raise ModelError(f"{name} pools in a way that its ONNX file leaves out; use sentence-transformers:{name}")

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        prompt = self._prompts.get("document") or self._prompts.get("passage") or ""
        if query:
            prompt = self._prompts.get("query") or ""
        return self._runner.run([(prompt + text,) for text in texts], self._output, first_token=self._first_token)


class OnnxReranker:
    def __init__(self, name: str, on_download: OnDownload) -> None:
        self._runner = _runner(name, _folder(name, on_download), _MAX_TOKENS)
        if "logits" not in self._runner.outputs:
            raise ModelError(f"{name} gives no logits, so it is no cross-encoder")

    def score(self, query: str, texts: Sequence[str]) -> Vectors:
        return self._runner.run([(query, text) for text in texts], "logits")[:, -1]


def _runner(name: str, folder: Path, max_tokens: int) -> OnnxRunner:
    weights = _weights_in(folder)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise ModelError(f"{name} needs {_TOKENIZER} and one of {', '.join(_WEIGHTS)}")
    try:
        return OnnxRunner(weights, folder / _TOKENIZER, max_tokens)
    except Exception as error:
        raise ModelError(f"{name} could not be loaded, {type(error).__name__}; export or download it again") from error


def _weights_in(folder: Path) -> Path | None:
    return next((folder / file for file in _WEIGHTS if (folder / file).is_file()), None)


def _read(path: Path) -> Any:
    return json.loads(path.read_text("utf-8-sig")) if path.is_file() else {}


def _folder(name: str, on_download: OnDownload) -> Path:
    """The folder itself, or the model's in the Hugging Face cache, with no network once it is there."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    from huggingface_hub import list_repo_files, snapshot_download, try_to_load_from_cache

    try:
        tokenizer = try_to_load_from_cache(name, _TOKENIZER)
        if isinstance(tokenizer, str) and _weights_in(Path(tokenizer).parent):
            return Path(tokenizer).parent
        on_download()
        offered = list_repo_files(name)
        weights = next((file for file in _WEIGHTS if file in offered), _WEIGHTS[-1])
        # The weights come last, because they mark the download as whole.
        snapshot_download(name, allow_patterns=[_TOKENIZER, f"{weights}_data", *_SETTINGS])
        return Path(snapshot_download(name, allow_patterns=[weights]))
    except Exception as error:
        raise ModelError(
            f"{name} is no folder, and could not be downloaded from Hugging Face, {type(error).__name__}"
        ) from error
