"""The default embedder: all-MiniLM-L6-v2 as int8 on onnxruntime."""

from collections.abc import Sequence
from pathlib import Path

from keepwell.errors import ModelError
from keepwell.providers.onnx_runner import OnnxRunner
from keepwell.providers.ports import OnDownload, Vectors

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
FILES = ("onnx/model_quantized.onnx", "tokenizer.json")

_MAX_TOKENS = 256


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
        try:
            self._runner = OnnxRunner(paths[0], paths[1], _MAX_TOKENS)
        except ImportError:
            raise
        except Exception as error:
            folder = paths[1].parents[2]
            raise ModelError(f"its cached files are damaged; delete {folder} to download them again") from error

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        return self._runner.run([(text,) for text in texts], self._runner.outputs[0])
