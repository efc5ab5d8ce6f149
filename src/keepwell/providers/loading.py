"""From the model settings to models, loaded in the background so that no request has to wait."""

import asyncio
import logging
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from keepwell.errors import ConfigError, KeepwellError
from keepwell.providers.embedding import Embedding, calibrate
from keepwell.providers.ports import Embedder, OnDownload, Reranker

# Loading a model in the background, so that no request waits longer than it chooses to.

T = TypeVar("T")
logger = logging.getLogger(__name__)

RETRY_SECONDS = 20.0
_POLL_SECONDS = 0.005


class Loader(Generic[T]):
    def __init__(self, what: str, load: Callable[[OnDownload], T], download_patience: float) -> None:
        """`download_patience` is how long, in all, requests hold back for a first download."""
        self._what = what
        self._load = load
        self._download_patience = download_patience
        self._model: T | None = None
        self._thread: threading.Thread | None = None
        self._download_started: float | None = None
        self._failure: str | None = None
        self._failed_at = 0.0

    @property
    def is_started(self) -> bool:
        return self._thread is not None

    @property
    def model(self) -> T | None:
        """The model, unless it is still loading or has just failed."""
        return None if self._is_resting else self._model

    @property
    def problem(self) -> str:
        """Why there is no model."""
        if self._failure:
            return f"the {self._what} is unavailable ({self._failure})"
        return f"the {self._what} is still {'loading' if self._download_started is None else 'downloading'}"

    def start(self) -> None:
        if self._model is None and not self._is_loading and not self._is_resting:
            # A daemon, because the process must be able to end in the middle of a download.
            self._thread = threading.Thread(target=self._run, name=f"load {self._what}", daemon=True)
            self._thread.start()

    async def wait(self, patience: float) -> T | None:
        """With an infinite `patience`, it sits out a download too."""
        self.start()
        deadline = time.monotonic() + patience
        # After one failure, later attempts go on in the background.
        while self._is_loading and not self._failure and time.monotonic() < deadline:
            if self._is_download_slow and math.isfinite(patience):
                break
            await asyncio.sleep(_POLL_SECONDS)
        return self.model

    async def settle(self, patience: float) -> None:
        """Let a load from disk end: native code that is cut off at exit can abort the process."""
        if self._thread and self._is_loading and self._download_started is None:
            await asyncio.to_thread(self._thread.join, patience)

    def fail(self, error: Exception) -> None:
        """Leave the model alone for a while, rather than make every request wait for the same failure."""
        reason = _reason(error)
        if reason != self._failure:
            logger.warning("The %s is unavailable: %s.", self._what, reason)
        self._failure, self._failed_at = reason, time.monotonic()

    @property
    def _is_loading(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def _is_download_slow(self) -> bool:
        started = self._download_started
        return started is not None and time.monotonic() > started + self._download_patience

    @property
    def _is_resting(self) -> bool:
        return self._failure is not None and time.monotonic() < self._failed_at + RETRY_SECONDS

    def _run(self) -> None:
        try:
            self._model = self._load(self._note_download)
            self._failure = None
        except Exception as error:
            self.fail(error)

    def _note_download(self) -> None:
        logger.warning("Downloading the %s; this happens once.", self._what)
        self._download_started = time.monotonic()


def _reason(error: Exception) -> str:
    if isinstance(error, KeepwellError):
        return str(error).rstrip(".")
    # onnxruntime needs MSVCP140.dll and MSVCP140_1.dll, which come with neither it nor Windows.
    if isinstance(error, ImportError) and "DLL load failed" in str(error):
        return (
            "it needs the Microsoft Visual C++ Redistributable; "
            "install the latest from https://learn.microsoft.com/cpp/windows/latest-supported-vc-redist"
        )
    # Another library's message could quote the text that it was given.
    return type(error).__name__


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
