"""The messages of a conversation, in the shape of the chat completions API."""

from collections.abc import Mapping, Sequence
from typing import Any

from keepwell.prompts.context import as_data

Message = dict[str, Any]

# Tool results can be long, so a count of messages is no bound on the prompt.
MAX_CHARS = 60_000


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
