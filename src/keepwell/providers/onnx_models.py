"""Any model that has been exported to ONNX, by name or folder, as the embedder or the reranker. It needs no torch."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from keepwell.errors import ModelError
from keepwell.providers.embedding import undeclared_prompts
from keepwell.providers.ports import OnDownload, Vectors

# Larger batches are no faster on a CPU, and their working memory stays resident.
_TOKENS_PER_BATCH = 512


class OnnxRunner:
    def __init__(self, model: Path, tokenizer: Path, max_tokens: int) -> None:
        """Raises whatever onnxruntime or tokenizers do for a damaged file."""
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(4, os.cpu_count() or 1)
        # Spinning threads would keep burning a core after each request.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer))
        self._tokenizer.enable_truncation(max_tokens)
        self._tokenizer.no_padding()

    def share_in_pieces(self, words: Sequence[str]) -> float:
        """The share of these words that the tokenizer has no token for."""
        return sum(self._tokenizer.token_to_id(word) is None for word in words) / len(words)

    def run(self, texts: Sequence[tuple[str, ...]], output: str, *, first_token: bool = False) -> NDArray[np.float32]:
        """A row of `output` for each text or pair of texts. One that has a vector for each token is pooled."""
        encoded = [self._tokenizer.encode(*parts) for parts in texts]
        rows: dict[int, Any] = {}
        for batch in _batches_of_like_length([len(tokens) for tokens in encoded]):
            ids, types, mask = np.zeros((3, len(batch), len(encoded[batch[-1]])), np.int64)
            for row, index in enumerate(batch):
                length = len(encoded[index])
                ids[row, :length], types[row, :length], mask[row, :length] = (
                    encoded[index].ids,
                    encoded[index].type_ids,
                    1,
                )
            offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
            (values,) = self._session.run([output], {name: offered[name] for name in self._inputs})
            if values.ndim == 3 and first_token:
                values = values[:, 0]
            elif values.ndim == 3:
                values = (values * mask[:, :, None].astype(np.float32)).sum(axis=1)
            rows |= zip(batch, values.copy(), strict=True)
        return np.array([rows[index] for index in range(len(texts))], np.float32)


def _batches_of_like_length(lengths: list[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > _TOKENS_PER_BATCH:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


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
