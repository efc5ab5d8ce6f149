"""From the embedder and reranker settings to loaders for them."""

import os

from keepwell.errors import ConfigError
from keepwell.providers.embedding import Embedding, calibrate
from keepwell.providers.loader import Loader
from keepwell.providers.ports import Embedder, OnDownload, Reranker

_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def embedding_loader(choice: str | Embedder, download_patience: float) -> Loader[Embedding] | None:
    if choice == "none":
        return None
    kind, _, name = choice.partition(":") if isinstance(choice, str) else ("", "", "")
    if (
        isinstance(choice, str)
        and choice not in ("local", "multilingual")
        and not (name and kind in ("onnx", "sentence-transformers", "openai"))
    ):
        raise ConfigError(
            "KEEPWELL_EMBEDDER must be local, multilingual, none, onnx:NAME, sentence-transformers:NAME or openai:NAME."
        )
    os.environ.update(_NO_TELEMETRY)

    def load(on_download: OnDownload) -> Embedding:
        if not isinstance(choice, str):
            return calibrate(choice)
        if kind == "openai":
            from keepwell.providers.openai_models import OpenAIEmbedder

            return calibrate(OpenAIEmbedder(name))
        if kind == "onnx":
            from keepwell.providers.onnx_models import OnnxEmbedder

            return calibrate(OnnxEmbedder(name, on_download))
        if kind == "sentence-transformers":
            from keepwell.providers.torch_models import TorchEmbedder

            return calibrate(TorchEmbedder(name, on_download))
        from keepwell.providers.local import MULTILINGUAL, LocalEmbedder

        if kind == "multilingual":
            return calibrate(LocalEmbedder(on_download, MULTILINGUAL))
        return Embedding(LocalEmbedder(on_download), LocalEmbedder.name, 384)

    return Loader("embedding model", load, download_patience)


def reranker_loader(choice: str, download_patience: float) -> Loader[Reranker] | None:
    if choice == "none":
        return None
    kind, _, name = choice.partition(":")
    if kind not in ("onnx", "sentence-transformers") or not name:
        raise ConfigError("KEEPWELL_RERANKER must be none, onnx:NAME or sentence-transformers:NAME.")
    os.environ.update(_NO_TELEMETRY)

    def load(on_download: OnDownload) -> Reranker:
        if kind == "onnx":
            from keepwell.providers.onnx_models import OnnxReranker

            return OnnxReranker(name, on_download)
        from keepwell.providers.torch_models import TorchReranker

        return TorchReranker(name, on_download)

    return Loader("reranker", load, download_patience)
