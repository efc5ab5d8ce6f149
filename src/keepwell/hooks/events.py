"""What a client sends a hook, in one shape for them all."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keepwell.errors import InvalidInput
from keepwell.hooks.adapters import Adapter, Moment, sender_of

# Someone is waiting. What a capture leaves undone, the next one does.
SECONDS_ALLOWED: dict[Moment, int] = {"start": 8, "prompt": 8, "reply": 20, "compaction": 20, "end": 20}
OUT_OF_TIME = "The hook ran out of time; `keepwell doctor` may say why."
# Cursor on Windows writes /c:/Users.
_SLASH_BEFORE_DRIVE = re.compile(r"^/(?=[A-Za-z]:)")


class Event(NamedTuple):
    sender: Adapter
    name: str
    moment: Moment
    # Empty if the client does not say.
    session: str
    folder: Path
    transcript: Path | None
    prompt: str
    last_reply: str
    # The model has just lost what it was told.
    is_after_compaction: bool
    # The same in each copy of an event that a client sends twice.
    sent_at: str


def parse(data: bytes, environ: Mapping[str, str], working_folder: str) -> Event | None:
    """None for an event that Keepwell has no use for."""
    fields = _fields_in(data)
    sender = sender_of(fields, environ)
    moment = sender.moment_of(fields)
    if moment is None:
        return None

    def field(*names: str) -> str:
        return _first_text(*map(fields.get, names))

    roots = fields.get("workspace_roots")
    if not isinstance(roots, list):
        roots = []
    # The project's folder comes first, because the model may have moved to another.
    given = environ.get("CLAUDE_PROJECT_DIR"), environ.get("DEVIN_PROJECT_DIR"), *roots, field("cwd")
    folder = Path(working_folder, _SLASH_BEFORE_DRIVE.sub("", _first_text(*given)))
    session = field("conversation_id", "session_id", "sessionId")
    transcript = None
    if field("transcript_path"):
        transcript = working_folder / Path(field("transcript_path")).expanduser()
        session = session or transcript.stem
    return Event(
        sender=sender,
        name=fields["hook_event_name"],
        moment=moment,
        session=session,
        folder=folder,
        transcript=transcript,
        prompt=field("prompt"),
        last_reply=field("last_assistant_message", "prompt_response", "text"),
        is_after_compaction=field("source") in ("compact", "clear"),
        sent_at=field("timestamp"),
    )


def _fields_in(data: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("hook_event_name"), str):
        raise InvalidInput("The input is not a hook event; `keepwell install CLIENT --hooks` sets the hook up.")
    return fields


def _first_text(*values: object) -> str:
    for value in values:
        if isinstance(value, str) and value:
            return value
    return ""
