"""What differs between clients: the names of their events, and the form of a reply."""

from collections.abc import Mapping
from typing import Any, Literal

Moment = Literal["start", "prompt", "reply", "compaction", "end"]

_COMMON_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "Stop": "reply",
    "PreCompact": "compaction",
}


class Adapter:
    """Claude Code's way, which Codex shares and the others vary."""

    events: Mapping[str, Moment] = {**_COMMON_EVENTS, "SessionEnd": "end"}
    # Whether the client starts its MCP servers in the project's folder.
    server_knows_project = True

    def moment_of(self, fields: Mapping[str, Any]) -> Moment | None:
        """None for an event that Keepwell has no use for."""
        name = fields["hook_event_name"]
        # A client that runs Claude Code's settings may send those names.
        return self.events.get(name) or Adapter.events.get(name)

    def with_context(self, event_name: str, context: str) -> dict[str, Any]:
        return {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": context}}


class _Gemini(Adapter):
    events: Mapping[str, Moment] = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "AfterAgent": "reply",
        "PreCompress": "compaction",
        "SessionEnd": "end",
    }

    def moment_of(self, fields: Mapping[str, Any]) -> Moment | None:
        # It sends this before every turn, and only then looks whether there is anything to compress.
        if fields["hook_event_name"] == "PreCompress" and fields.get("trigger") == "auto":
            return None
        return super().moment_of(fields)


class _Cursor(Adapter):
    events: Mapping[str, Moment] = {
        "sessionStart": "start",
        "beforeSubmitPrompt": "prompt",
        "afterAgentResponse": "reply",
        "stop": "reply",
        "preCompact": "compaction",
        "sessionEnd": "end",
    }
    server_knows_project = False

    def with_context(self, event_name: str, context: str) -> dict[str, Any]:
        return {"continue": True, "additional_context": context}


class _VSCode(Adapter):
    events = _COMMON_EVENTS
    server_knows_project = False


ADAPTERS = {
    "claude-code": Adapter(),
    "codex": Adapter(),
    "gemini": _Gemini(),
    "cursor": _Cursor(),
    "vscode": _VSCode(),
}


def sender_of(fields: Mapping[str, Any], environ: Mapping[str, str]) -> Adapter:
    """Told from the event itself, because some clients run the hooks that were installed for another."""
    name = fields["hook_event_name"]
    if "cursor_version" in fields or name in _Cursor.events:
        return ADAPTERS["cursor"]
    if name in _Gemini.events and (name not in Adapter.events or "GEMINI_SESSION_ID" in environ):
        return ADAPTERS["gemini"]
    if "timestamp" in fields:
        return ADAPTERS["vscode"]
    return ADAPTERS["claude-code"]
