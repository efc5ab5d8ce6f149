"""The clients that have hooks: their events, parsed into one form, and the reply that each expects.

To add a client, list its events in `HOOK_CLIENTS`, and say where its settings are in `CLIENTS` in `setup/clients.py`.
`_sender_of` must recognise it only if it needs a different reply or different advice than Claude Code. Check its
events against `_moment_of` and `_may_have_failed`, and list any variable that the hook reads in `channel.py`. If its
transcripts have a new format, add a reader to `importing/transcripts/`.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from keepwell.errors import InvalidInput
from keepwell.importing.transcripts.reader import command_in, exit_code_in, fields_in

Moment = Literal["start", "prompt", "failure", "reply", "compaction", "end"]

# The user waits for a hook, so it has a deadline. The next capture stores whatever this one did not.
SECONDS_ALLOWED: dict[Moment, int] = {"start": 8, "prompt": 8, "failure": 8, "reply": 20, "compaction": 20, "end": 20}
OUT_OF_TIME = "The hook ran out of time; `keepwell doctor` may say why."
# Cursor on Windows writes /c:/Users.
_SLASH_BEFORE_DRIVE = re.compile(r"^/(?=[A-Za-z]:)")

_COMMON_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "Stop": "reply",
    "PreCompact": "compaction",
}


class HookClient(NamedTuple):
    events: Mapping[str, Moment]
    # Whether it starts its MCP servers in the project's folder.
    server_knows_project: bool = True
    # The name of the tool that runs commands. The hook for failures is installed for this tool only.
    shell_tool: str = "Bash"
    # Whether its reply has the context at the top level, and not under `hookSpecificOutput`.
    has_flat_reply: bool = False

    def reply(self, event_name: str, context: str) -> dict[str, Any]:
        if self.has_flat_reply:
            return {"continue": True, "additional_context": context}
        return {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": context}}


HOOK_CLIENTS = {
    "claude-code": HookClient({**_COMMON_EVENTS, "SessionEnd": "end", "PostToolUseFailure": "failure"}),
    "codex": HookClient({**_COMMON_EVENTS, "SessionEnd": "end", "PostToolUse": "failure"}),
    "gemini": HookClient(
        {
            "SessionStart": "start",
            "BeforeAgent": "prompt",
            "AfterAgent": "reply",
            "PreCompress": "compaction",
            "SessionEnd": "end",
            "AfterTool": "failure",
        },
        shell_tool="run_shell_command",
    ),
    "cursor": HookClient(
        {
            "sessionStart": "start",
            "beforeSubmitPrompt": "prompt",
            "afterAgentResponse": "reply",
            "stop": "reply",
            "preCompact": "compaction",
            "sessionEnd": "end",
        },
        server_knows_project=False,
        has_flat_reply=True,
    ),
    "vscode": HookClient(_COMMON_EVENTS, server_knows_project=False),
}
# One table serves all clients, because a client that runs another's settings may send that one's event names.
_MOMENTS = {name: moment for client in HOOK_CLIENTS.values() for name, moment in client.events.items()}


class HookEvent(NamedTuple):
    sender: HookClient
    name: str
    moment: Moment
    # Empty if the client does not say.
    session: str
    # The project's folder, and the folder that the model is in now.
    folder: Path
    cwd: Path
    transcript: Path | None
    prompt: str
    last_reply: str
    # The model's context has just been compacted or cleared.
    is_after_compaction: bool
    # The same in each copy of an event that a client sends twice.
    sent_at: str
    # These three describe a command that has failed, or may have.
    call_id: str
    command: str
    output: str


def parse(data: bytes, environ: Mapping[str, str], working_folder: str) -> HookEvent | None:
    """Parse a client's event. Returns None for one that Keepwell has no use for."""
    fields = _decode(data)
    moment = _moment_of(fields)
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
    return HookEvent(
        sender=_sender_of(fields, environ),
        name=fields["hook_event_name"],
        moment=moment,
        session=session,
        folder=folder,
        cwd=folder / field("cwd"),
        transcript=transcript,
        prompt=field("prompt"),
        last_reply=field("last_assistant_message", "prompt_response", "text"),
        is_after_compaction=field("source") in ("compact", "clear"),
        sent_at=field("timestamp"),
        call_id=field("tool_use_id"),
        command=command_in(fields_in(fields.get("tool_input"))),
        output=_output_in(fields),
    )


def _moment_of(fields: Mapping[str, Any]) -> Moment | None:
    name = fields["hook_event_name"]
    # Gemini sends this before every prompt, and only then checks whether there is anything to compress.
    if name == "PreCompress" and fields.get("trigger") == "auto":
        return None
    if _MOMENTS.get(name) == "failure" and not _may_have_failed(fields):
        return None
    return _MOMENTS.get(name)


def _may_have_failed(fields: Mapping[str, Any]) -> bool:
    if fields.get("is_interrupt") or not command_in(fields_in(fields.get("tool_input"))):
        return False
    output = _output_in(fields)
    if fields["hook_event_name"] == "AfterTool":
        return bool(exit_code_in(output))
    # Codex may give no status. Then only the output can show that it is a known failure.
    return bool(output) and exit_code_in(output) != 0


def _output_in(fields: Mapping[str, Any]) -> str:
    response = fields.get("tool_response")
    return _first_text(fields.get("error"), response, fields_in(response).get("llmContent"))


def _sender_of(fields: Mapping[str, Any], environ: Mapping[str, str]) -> HookClient:
    """Recognise the client from the event, because some clients run the hooks that were installed for another."""
    name, usual = fields["hook_event_name"], HOOK_CLIENTS["claude-code"]
    if "cursor_version" in fields or name in HOOK_CLIENTS["cursor"].events:
        return HOOK_CLIENTS["cursor"]
    if name in HOOK_CLIENTS["gemini"].events and (name not in usual.events or "GEMINI_SESSION_ID" in environ):
        return HOOK_CLIENTS["gemini"]
    if "timestamp" in fields:
        return HOOK_CLIENTS["vscode"]
    return usual


def _decode(data: bytes) -> dict[str, Any]:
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
