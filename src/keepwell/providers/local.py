"""The default embedder: all-MiniLM-L6-v2 as int8 on onnxruntime."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keepwell.errors import ModelError
from keepwell.providers.ports import OnDownload, Vectors

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
FILES = ("onnx/model_quantized.onnx", "tokenizer.json")

_MAX_TOKENS = 256
# Larger batches are no faster on a CPU, and their working memory stays resident.
_TOKENS_PER_BATCH = 512


def cached_files() -> list[Path] | None:
    # The cache's documented layout. The hub's own lookup takes longer to import than the model takes to load.
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshot = Path(HF_HUB_CACHE, f"models--{REPOSITORY.replace('/', '--')}", "snapshots", REVISION)
    paths = [snapshot / name for name in FILES]
    if all(path.is_file() for path in paths):
        return paths
    return None


def download() -> list[Path]:
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(REPOSITORY, name, revision=REVISION)) for name in FILES]
    except Exception as error:
        raise ModelError(
            f"{REPOSITORY} could not be downloaded from Hugging Face, {type(error).__name__}; check the connection"
        ) from error


class LocalEmbedder:
    name = f"{REPOSITORY}@{REVISION[:8]}"

    def __init__(self, on_download: OnDownload = lambda: None) -> None:
        paths = cached_files()
        if paths is None:
            on_download()
            paths = download()
        import onnxruntime
        import tokenizers

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(4, os.cpu_count() or 1)
        # Spinning threads would keep burning a core after each request.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3
        onnxruntime.disable_telemetry_events()
        try:
            self._session = onnxruntime.InferenceSession(str(paths[0]), options, providers=["CPUExecutionProvider"])
            self._tokenizer = tokenizers.Tokenizer.from_file(str(paths[1]))
        except Exception as error:
            folder = paths[1].parents[2]
            raise ModelError(f"its cached files are damaged; delete {folder} to download them again") from error
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.no_padding()

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        vectors = np.empty((len(texts), 384), np.float32)
        for batch in _batches_of_like_length(tokens):
            ids = np.zeros((len(batch), len(tokens[batch[-1]])), np.int64)
            mask = np.zeros_like(ids)
            for row, index in enumerate(batch):
                ids[row, : len(tokens[index])] = tokens[index]
                mask[row, : len(tokens[index])] = 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            hidden = self._session.run(None, inputs)[0]
            vectors[batch] = (hidden * mask[:, :, None].astype(np.float32)).sum(axis=1)
        return vectors


def _batches_of_like_length(tokens: list[list[int]]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in sorted(range(len(tokens)), key=lambda i: len(tokens[i])):
        if batch and (len(batch) + 1) * len(tokens[index]) > _TOKENS_PER_BATCH:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
