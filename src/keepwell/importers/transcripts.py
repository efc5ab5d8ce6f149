"""What was said in a Claude Code transcript. Hooks load this on every turn, so it imports almost nothing."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from keepwell import times
from keepwell.errors import InvalidInput

# Text that a program put into a message. `memory-context` is Keepwell's own, and must never be remembered again.
_INJECTED_TAGS = (
    "memory-context|claude-mem-context|system-reminder|user-prompt-submit-hook|session-start-hook|task-notification"
    "|command-(?:name|message|args|contents)|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr)"
    "|ide_(?:opened_file|selection|diagnostics)"
)
_OPENING_TAG = re.compile(rf"<({_INJECTED_TAGS})(?:\s[^<>]{{0,200}})?>")
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
HALF_CHARACTER = re.compile("[\ud800-\udfff]")
NOT_SPEECH = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage", "isVisibleInTranscriptOnly")


class Turn(NamedTuple):
    """One thing that the user or the assistant said."""

    role: str
    content: str
    uuid: str | None
    session: str | None
    occurred_at: datetime | None
    cwd: str | None

    def as_message(self) -> dict[str, Any]:
        """For `add_messages`. An import stores the same fields, so neither repeats what the other has kept."""
        moment = self.occurred_at and times.show(self.occurred_at)
        return {"role": self.role, "content": self.content, "author": self.role, "occurred_at": moment}


def read_turns(path: Path, start: int = 0) -> Iterator[tuple[Turn, int]]:
    """Each turn from byte `start` on, with the byte at which to go on next time. Broken lines are passed over."""
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            start += len(line)
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(entry, dict) and (turn := turn_of(entry)):
                yield turn, start


def turn_of(entry: Mapping[str, Any]) -> Turn | None:
    """None for tool calls and their output, thinking, subagents, notices and every unknown kind of line."""
    role, message = entry.get("type"), entry.get("message")
    if role not in ("user", "assistant") or not isinstance(message, dict) or any(map(entry.get, NOT_SPEECH)):
        return None
    if message.get("model") == "<synthetic>":
        return None
    blocks = message.get("content")
    if not isinstance(blocks, list):
        blocks = [{"type": "text", "text": blocks}]
    texts = (block.get("text") for block in blocks if isinstance(block, dict) and block.get("type") == "text")
    content = "\n\n".join(filter(None, (spoken_text(text) for text in texts if isinstance(text, str))))
    if not content:
        return None
    uuid, session, cwd = (_text(entry.get(name)) for name in ("uuid", "sessionId", "cwd"))
    return Turn(role, content, uuid, session, _moment(entry.get("timestamp")), cwd)


def spoken_text(text: str) -> str:
    """The text without what was injected into it."""
    kept, position = [], 0
    unclosed = set[str]()
    while opening := _OPENING_TAG.search(text, position):
        closing = f"</{opening[1]}>"
        end = -1 if closing in unclosed else text.find(closing, opening.end())
        if end >= 0:
            kept.append(text[position : opening.start()])
            position = end + len(closing)
        elif opening.start() == 0 or text[opening.start() - 1] == "\n":
            # A block that was cut short.
            text = text[: opening.start()]
        else:
            # Someone is talking about the tag.
            unclosed.add(closing)
            kept.append(text[position : opening.end()])
            position = opening.end()
    text = HALF_CHARACTER.sub("\ufffd", COLOUR_CODE.sub("", "".join([*kept, text[position:]]))).strip()
    if text.startswith("[Request interrupted by user"):
        return ""
    return text


def _text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _moment(value: object) -> datetime | None:
    try:
        return times.parse_optional(_text(value), "timestamp")
    except InvalidInput:
        return None
