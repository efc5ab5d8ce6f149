"""What the rest of Keepwell asks of a model."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from keepwell.errors import ModelError

Vectors = NDArray[np.float32]
# Called by a model's loader just before it starts a download.
OnDownload = Callable[[], None]
# Any async function from a prompt to the reply.
AskModel = Callable[[str], Awaitable[str]]


class RefusedInput(ModelError):
    """The model works, but will not take this request. The same one will fail again; a smaller one may not."""


class Embedder(Protocol):
    """Called on worker threads, perhaps on several at once."""

    name: str

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        """One row for each text. Raises `RefusedInput` if the texts, or their number, are the trouble."""


class Reranker(Protocol):
    def score(self, query: str, texts: Sequence[str]) -> Vectors:
        """One logit for each text; higher is more relevant."""


class ChatModel(Protocol):
    async def complete(self, system: str, user: str, schema: dict[str, Any] | None = None) -> str:
        """The model's reply, which with `schema` should be JSON that fits it. Raises `ModelError`."""
