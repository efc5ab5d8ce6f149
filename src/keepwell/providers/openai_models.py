"""Embeddings and chat from any OpenAI-compatible endpoint."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import numpy as np

from keepwell.errors import ModelError, needs_extra
from keepwell.providers import chat
from keepwell.providers.ports import RefusedInput, Vectors

with needs_extra("openai"):
    import openai

# The most that Text Embeddings Inference takes by default.
_TEXTS_PER_REQUEST = 32
_RETRIES = 2
# A search waits for its vector, and can do without. So no attempt starts later than this after the first.
_RETRY_WINDOW_SECONDS = 5.0
EMBEDDING_TIMEOUT_SECONDS = 15.0
_CHAT_TIMEOUT_SECONDS = 50.0
_REFUSALS = (400, 413, 422)
_ADVICE = {
    401: "refused the key; check OPENAI_API_KEY",
    403: "refused the request; check OPENAI_API_KEY",
    404: "does not know the model; check its name and OPENAI_BASE_URL",
    429: "reports a rate limit; wait a moment and try again",
}


def api_key() -> str:
    key = os.environ.get("OPENAI_API_KEY")
    if key:
        return key
    if not os.environ.get("OPENAI_BASE_URL"):
        raise ModelError("Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local endpoint.")
    # Local endpoints need none, but the client insists on one.
    return "none"


def explain(error: openai.OpenAIError) -> ModelError:
    """Leaves out the endpoint's own words, which can quote the request or the key."""
    if isinstance(error, openai.APITimeoutError):
        return ModelError("The model endpoint timed out; try again.")
    if isinstance(error, openai.APIConnectionError):
        return ModelError("The model endpoint cannot be reached; check that it runs, and OPENAI_BASE_URL.")
    return _failure(getattr(error, "status_code", None))


def _failure(status: int | None) -> ModelError:
    if status is None:
        return ModelError("The model endpoint failed; see its log.")
    if status in _REFUSALS:
        return RefusedInput(f"The model endpoint refused the input; see its log (HTTP {status}).")
    return ModelError(f"The model endpoint {_ADVICE.get(status, 'failed; see its log')} (HTTP {status}).")


class OpenAIEmbedder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._client = openai.OpenAI(api_key=api_key(), timeout=EMBEDDING_TIMEOUT_SECONDS, max_retries=_RETRIES)

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        rows: list[list[float]] = []
        for start in range(0, len(texts), _TEXTS_PER_REQUEST):
            rows += self._request(list(texts[start : start + _TEXTS_PER_REQUEST]))
        return np.array(rows, np.float32)

    def _request(self, texts: list[str]) -> list[list[float]]:
        last_start = time.monotonic() + _RETRY_WINDOW_SECONDS

        def give_up_if_late(retry: openai.RetryEvent) -> None:
            # The client would obey a Retry-After of minutes. This is the one exception that it lets through.
            if time.monotonic() + retry.planned_delay > last_start:
                raise CancelledError(retry.status_code)

        try:
            client = self._client.with_options(on_retry=give_up_if_late)
            # Not every compatible endpoint offers base64, the client's default.
            reply = client.embeddings.create(model=self.name, input=texts, encoding_format="float")
        except CancelledError as late:
            if late.args[0] is None:
                raise ModelError("The model endpoint timed out; try again.") from None
            raise _failure(late.args[0]) from None
        except openai.OpenAIError as error:
            raise explain(error) from error
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]


class OpenAIChat:
    def __init__(self, name: str) -> None:
        self._name = name

    async def complete(self, system: str, user: str, schema: dict[str, Any] | None = None) -> str:
        return await chat.ask_in_shape(partial(self._ask, user), system, schema)

    async def _ask(self, user: str, system: str, **options: Any) -> str:
        try:
            async with openai.AsyncOpenAI(api_key=api_key(), timeout=_CHAT_TIMEOUT_SECONDS) as client:
                reply = await client.chat.completions.create(
                    model=self._name,
                    messages=[{"role": "system", "content": system}, {"role": "user", "content": user}],
                    **options,
                )
            choice = reply.choices[0]
            content: str | None = choice.message.content
        except openai.OpenAIError as error:
            raise explain(error) from error
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise ModelError("The model endpoint sent a reply that is not a chat completion.") from error
        if not content or choice.finish_reason == "length":
            raise ModelError("The model's reply was empty or cut short.")
        return content
