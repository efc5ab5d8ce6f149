"""Embeddings and chat from any OpenAI-compatible endpoint."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from keepwell.errors import ModelError, needs_extra
from keepwell.providers.ports import Vectors

with needs_extra("openai"):
    import openai

_TEXTS_PER_REQUEST = 64
_RETRIES = 2
# All attempts together must end before an MCP client gives up on the call, after about 60 seconds.
EMBEDDING_TIMEOUT_SECONDS = 15.0
_CHAT_TIMEOUT_SECONDS = 50.0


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
    status = getattr(error, "status_code", None)
    advice = {
        401: "refused the key; check OPENAI_API_KEY",
        403: "refused the request; check OPENAI_API_KEY",
        404: "does not know the model; check its name and OPENAI_BASE_URL",
        429: "reports a rate limit; wait a moment and try again",
    }.get(status or 0, "failed; see its log")
    return ModelError(f"The model endpoint {advice}{f' (HTTP {status})' if status else ''}.")


class OpenAIEmbedder:
    def __init__(self, name: str) -> None:
        self.name = name
        self._client = openai.OpenAI(api_key=api_key(), timeout=EMBEDDING_TIMEOUT_SECONDS, max_retries=_RETRIES)

    def embed(self, texts: Sequence[str], *, query: bool) -> Vectors:
        rows: list[list[float]] = []
        for start in range(0, len(texts), _TEXTS_PER_REQUEST):
            batch = list(texts[start : start + _TEXTS_PER_REQUEST])
            try:
                # Not every compatible endpoint offers base64, the client's default.
                reply = self._client.embeddings.create(model=self.name, input=batch, encoding_format="float")
            except openai.OpenAIError as error:
                raise explain(error) from error
            rows += [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]
        return np.array(rows, np.float32)


class OpenAIChat:
    def __init__(self, name: str) -> None:
        self._name = name

    async def complete(self, system: str, user: str, schema: dict[str, Any] | None = None) -> str:
        options: dict[str, Any] = {}
        if schema:
            shape = {"name": "reply", "strict": True, "schema": schema}
            options["response_format"] = {"type": "json_schema", "json_schema": shape}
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
