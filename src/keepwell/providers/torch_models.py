"""Any sentence-transformers model, by name or folder, as the embedder or the reranker."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keepwell.errors import ModelError, needs_extra
from keepwell.providers.embedding import undeclared_prompts
from keepwell.providers.ports import OnDownload, Vectors


class TorchEmbedder:
    def __init__(self, name: str, on_download: OnDownload) -> None:
        with needs_extra("sentence-transformers"):
            from sentence_transformers import SentenceTransformer
        self.name = name
        self._model = _load(SentenceTransformer, name, on_download)
        if self._model.device.type == "cpu":
            # Some models are saved as bfloat16, which most processors run several times slower.
            self._model.float()
        if not any(self._model.prompts.values()):
            self._model.prompts |= undeclared_prompts(name)
        # Its tokenizer changes its own settings on every call.
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        encode = self._model.encode_query if query else self._model.encode_document
        with self._lock:
            return np.asarray(encode(list(texts), show_progress_bar=False), np.float32)


class TorchReranker:
    def __init__(self, name: str, on_download: OnDownload) -> None:
        with needs_extra("sentence-transformers"):
            from sentence_transformers import CrossEncoder
        self._model = _load(CrossEncoder, name, on_download)
        self._lock = threading.Lock()

    def score(self, query: str, texts: Sequence[str]) -> Vectors:
        pairs = [(query, text) for text in texts]
        with self._lock:
            logits = self._model.predict(pairs, batch_size=8, show_progress_bar=False, activation_fn=lambda raw: raw)
        return np.asarray(logits, np.float32)


def _load(model_class: Callable[..., Any], name: str, on_download: OnDownload) -> Any:
    path = Path(name).expanduser()
    try:
        if path.is_dir():
            return model_class(str(path), local_files_only=True)
        try:
            return model_class(name, local_files_only=True)
        except (OSError, ValueError, TypeError):
            on_download()
            return model_class(name)
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ModelError(f"{name} could not be loaded: {cause}") from error
