"""The two models that Keepwell recommends, as int8 on onnxruntime: an English one, and a multilingual one."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keepwell.errors import ModelError
from keepwell.language import text
from keepwell.providers.onnx_models import OnnxRunner
from keepwell.providers.ports import OnDownload, Vectors


class PinnedModel(NamedTuple):
    repository: str
    revision: str
    # The weights, then the tokenizer.
    files: tuple[str, str]
    # It stands for a text by its first token, and not by the mean of all.
    first_token: bool = False

    @property
    def name(self) -> str:
        return f"{self.repository}@{self.revision[:8]}"


ENGLISH = PinnedModel(
    "Xenova/all-MiniLM-L6-v2",
    "751bff37182d3f1213fa05d7196b954e230abad9",
    ("onnx/model_quantized.onnx", "tokenizer.json"),
)
MULTILINGUAL = PinnedModel(
    "ibm-granite/granite-embedding-97m-multilingual-r2",
    "835ad14087e140460703cf0fae09f97d469d65c2",
    ("onnx/model_quint8_avx2.onnx", "tokenizer.json"),
    first_token=True,
)
BY_SETTING = {"local": ENGLISH, "multilingual": MULTILINGUAL}
SWITCH = "keepwell reindex --embedder multilingual"

_MAX_TOKENS = 256
# Names and code are cut into pieces in any language, so only plain words count.
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?=[,.;:!?]?(?:\s|$))")
_FEWEST_WORDS, _PIECED, _FOREIGN_TEXTS = 3, 0.4, 0.3


def cached_files(model: PinnedModel = ENGLISH) -> list[Path] | None:
    # The cache's documented layout. The hub's own lookup takes longer to import than the model takes to load.
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshot = Path(HF_HUB_CACHE, f"models--{model.repository.replace('/', '--')}", "snapshots", model.revision)
    paths = [snapshot / name for name in model.files]
    if all(path.is_file() for path in paths):
        return paths
    return None


def download(model: PinnedModel = ENGLISH) -> list[Path]:
    from huggingface_hub import hf_hub_download

    try:
        return [Path(hf_hub_download(model.repository, name, revision=model.revision)) for name in model.files]
    except Exception as error:
        raise ModelError(
            f"{model.repository} could not be downloaded from Hugging Face, {type(error).__name__}; "
            "check the connection"
        ) from error


class LocalEmbedder:
    name = ENGLISH.name

    def __init__(self, on_download: OnDownload = lambda: None, model: PinnedModel = ENGLISH) -> None:
        self.name, self._model = model.name, model
        paths = cached_files(model)
        if paths is None:
            on_download()
            paths = download(model)
        try:
            self._runner = OnnxRunner(paths[0], paths[1], _MAX_TOKENS)
        except ImportError:
            raise
        except Exception as error:
            folder = paths[1].parents[2]
            raise ModelError(f"its cached files are damaged; delete {folder} to download them again") from error

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        output = self._runner.outputs[0]
        return self._runner.run([(each,) for each in texts], output, first_token=self._model.first_token)

    def cannot_read(self, texts: Sequence[str]) -> bool:
        """Whether many of these are in another language, which an English tokenizer shows by cutting words apart."""
        if self._model != ENGLISH:
            return False
        verdicts = []
        for each in texts:
            words = [word for word in _PLAIN_WORD.findall(each) if word == word.lower()]
            if 3 * sum(map(text.is_unspaced, each)) > len(each):
                verdicts.append(True)
            elif len(words) >= _FEWEST_WORDS:
                verdicts.append(self._runner.share_in_pieces(words) > _PIECED)
        return sum(verdicts) > _FOREIGN_TEXTS * len(verdicts)
