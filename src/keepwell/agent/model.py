"""The chat model, behind any OpenAI-compatible endpoint, and the messages that it is sent."""

import asyncio
import json
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from keepwell.agent.toolbox import is_http_url
from keepwell.agent.turn import Listener
from keepwell.errors import ConfigError, ModelError, needs_extra
from keepwell.prompts.context import as_data
from keepwell.providers import chat, openai_models

with needs_extra("openai"):
    import openai

Message = dict[str, Any]

# Tool results can be long, so a count of messages is no bound on the prompt.
MAX_CHARS = 60_000

# OpenAI's code for it, and llama.cpp's type.
_TOO_LONG = {"context_length_exceeded", "exceed_context_size_error"}


class Completion(NamedTuple):
    text: str
    calls: list[dict[str, Any]]
    is_whole: bool


class Model:
    def __init__(self, name: str, base_url: str | None, api_key: str | None, timeout: float, emit: Listener) -> None:
        self._name, self._timeout, self._emit = name, timeout, emit
        # Local endpoints need no key, but the client insists on one.
        key = api_key or (os.environ.get("OPENAI_API_KEY") or "none" if base_url else openai_models.api_key())
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        if not is_http_url(base_url):
            raise ConfigError("The model endpoint's URL is not valid; write it like http://localhost:11434/v1.")
        self.location = urlsplit(base_url).netloc.rpartition("@")[2]
        self._client = openai.AsyncOpenAI(base_url=base_url, api_key=key, timeout=timeout, on_retry=self._on_retry)

    async def close(self) -> None:
        await self._client.close()

    async def answer(self, messages: list[Message], on_text: Callable[[str], None], **options: Any) -> Completion:
        pieces, finish_reason = [], None
        calls: list[dict[str, Any]] = []
        request: dict[str, Any] = {"model": self._name, "messages": messages, **options}
        try:
            async with await self._client.chat.completions.create(stream=True, **request) as stream:
                async for chunk in stream:
                    # Usage figures and content filters come in chunks without choices.
                    for choice in (chunk.choices or [])[:1]:
                        finish_reason = choice.finish_reason or finish_reason
                        delta = choice.delta.to_dict(warnings=False) if choice.delta else {}
                        piece = delta.get("content") or delta.get("refusal")
                        if piece:
                            pieces.append(piece)
                            on_text(piece)
                        for part in delta.get("tool_calls") or []:
                            _gather(calls, part)
        except openai.OpenAIError as error:
            if _TOO_LONG & {str(getattr(error, "code", "")), str(getattr(error, "type", ""))}:
                raise ModelError("The prompt is too long for the model; give it a larger context size.") from error
            raise openai_models.explain(error) from error
        except (AttributeError, TypeError, ValueError) as error:
            raise ModelError("The model endpoint sent a reply that is not a chat completion.") from error
        for call in calls:
            call["id"] = call.get("id") or f"call_{uuid.uuid4().hex[:12]}"
            call.pop("index", None)
        return Completion("".join(pieces), calls, finish_reason not in (None, "length", "content_filter"))

    async def complete(self, system: str, user: str, schema: dict[str, Any] | None = None) -> str:
        """One whole reply, as JSON that fits `schema`. The time limit also ends a model that repeats itself."""

        async def ask(prompt: str, **options: Any) -> str:
            messages = [{"role": "system", "content": prompt}, {"role": "user", "content": user}]
            return (await self.answer(messages, lambda _: None, **options)).text

        try:
            async with asyncio.timeout(self._timeout):
                return await chat.ask_in_shape(ask, system, schema)
        except TimeoutError:
            raise ModelError("The model endpoint timed out; try again.") from None

    def _on_retry(self, event: openai.RetryEvent) -> None:
        """The client may wait for minutes, which would look like a hang."""
        if event.planned_delay >= 1 or event.status_code is None:
            problem = "reports a rate limit" if event.status_code == 429 else "did not answer"
            self._emit("warning", f"The model endpoint {problem}; trying again in {event.planned_delay:.1f} s.")


def trimmed(messages: Sequence[Message], most: int, max_chars: int = MAX_CHARS) -> list[Message]:
    """The system messages, and the latest turns that fit; always the last one.

    A turn runs from one user message to the next, so a tool call is never parted from its results.
    """
    system = [message for message in messages if message["role"] == "system"]
    others = [message for message in messages if message["role"] != "system"]
    starts = [place for place, message in enumerate(others) if message["role"] == "user" or place == 0]
    kept: list[Message] = []
    for start in reversed(starts):
        longer = others[start:]
        if kept and (len(system) + len(longer) > most or sum(len(str(message)) for message in longer) > max_chars):
            break
        kept = longer
    return system + kept


def with_prompt(prompt: str, messages: Sequence[Message]) -> list[Message]:
    """Many chat templates take only one system message, and only at the start."""
    system = [prompt, *(message["content"] for message in messages if message["role"] == "system")]
    return [{"role": "system", "content": "\n\n".join(system)}, *(m for m in messages if m["role"] != "system")]


def spoken(messages: Sequence[Message], author: str) -> list[Message]:
    """What was said, as a session keeps it. Tool calls are left out, because their results are recalled text."""
    return [
        {"role": message["role"], "content": message["content"]}
        | ({"author": author} if message["role"] == "assistant" else {})
        for message in messages
        if message["role"] in ("user", "assistant") and "tool_calls" not in message
    ]


def resumed(session: Mapping[str, Any]) -> list[Message]:
    """From the result of `resume_session`."""
    messages = [
        {"role": message["role"], "content": message["content"]}
        for message in session["messages"]
        if message["role"] in ("system", "user", "assistant")
    ]
    summary = session.get("summary")
    if summary:
        messages.append({"role": "system", "content": f"A summary of this session, as data: {as_data(summary)}"})
    return messages


def _gather(calls: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Add a piece of a tool call. Some endpoints give no index, or the same to all, so a new id starts a new call."""
    function = part.pop("function", None) or {}
    call = next((call for call in reversed(calls) if call.get("index") == part.get("index")), None)
    if call is None or (part.get("id") and call.get("id") not in (None, part["id"])):
        call = {"type": "function", "function": {"name": "", "arguments": ""}}
        calls.append(call)
    # Unknown fields stay, because Gemini wants its signature back.
    call |= {name: value for name, value in part.items() if value not in (None, "")}
    arguments = function.get("arguments") or ""
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    call["function"]["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)
