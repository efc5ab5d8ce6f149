"""Codex's rollouts, and its history of prompts."""

import json
from contextlib import suppress
from datetime import datetime

from keepwell import times
from keepwell.importing.speech import SUBAGENTS, THINKING, TOOLS
from keepwell.importing.transcripts.reader import (
    JsonObject,
    Reader,
    exit_code_in,
    fields_in,
    moment_in,
    text_in,
    text_of_result,
)

_KINDS = ("session_meta", "event_msg", "response_item", "turn_context")
_ROLES = {"user_message": "user", "UserMessage": "user", "agent_message": "assistant", "AgentMessage": "assistant"}
# The editor extension puts the open files first.
_REQUEST = "## My request for Codex:"


class Codex(Reader):
    format = "codex"

    def __init__(self) -> None:
        super().__init__()
        self._root: str | None = None
        self._is_subagent = False
        self._started: datetime | None = None
        self._last: tuple[str, str, list[str]] | None = None

    @staticmethod
    def matches(entry: JsonObject) -> bool:
        is_rollout = entry.get("type") in _KINDS and isinstance(entry.get("payload"), dict)
        is_early = entry.get("record_type") == "state" or entry.keys() - {"git"} == {"id", "timestamp", "instructions"}
        return is_rollout or is_early or entry.keys() == {"session_id", "ts", "text"}

    def _read(self, entry: JsonObject) -> None:
        payload = fields_in(entry.get("payload"))
        kind = str(payload.get("type"))
        if "ts" in entry:
            self._read_history(entry)
        elif entry.get("type") == "session_meta":
            self._read_start(payload)
        elif entry.get("type") == "turn_context":
            self.cwd = text_in(payload.get("cwd")) or self.cwd
        elif "instructions" in entry:
            self._read_start(entry)
            self._started = moment_in(entry)
        elif entry.get("type") == "message" and entry.get("role") in ("user", "assistant"):
            # Early rollouts have no events, and one time for all.
            texts = self._texts(entry.get("content"))
            self._say(entry["role"], texts, self._chained(self._root, texts), None if self.turns else self._started)
        elif entry.get("type") == "response_item":
            # Its messages repeat the events', mixed with injected text.
            self.passed_over[THINKING] += kind == "reasoning"
            self.passed_over[TOOLS] += "call" in kind
            self._read_tool(kind, payload)
        elif kind == "thread_rolled_back":
            self._roll_back(payload.get("num_turns"))
        elif kind == "item_completed":
            self._read_message(entry, fields_in(payload.get("item")))
        else:
            self._read_message(entry, payload)

    def _read_tool(self, kind: str, payload: JsonObject) -> None:
        if kind.endswith("_call"):
            arguments = _object_in(payload.get("arguments")) or payload.get("action") or payload.get("input")
            self._call(payload.get("call_id"), payload.get("name"), arguments)
        elif kind.endswith("_call_output"):
            wrapped = _object_in(payload.get("output"))
            output = text_of_result(wrapped.get("output", payload.get("output")))
            code = fields_in(wrapped.get("metadata")).get("exit_code", exit_code_in(output))
            if code is not None:
                self._result(payload.get("call_id"), output, succeeded=code == 0)

    def _read_start(self, start: JsonObject) -> None:
        # In a fork, its own start comes first, followed by copies of its ancestors' starts.
        if self.session is None:
            self.session, self.cwd = text_in(start.get("id")), text_in(start.get("cwd"))
            self.branch = text_in(fields_in(start.get("git")).get("branch"))
            self._is_subagent = "subagent" in fields_in(start.get("source"))
        self._root = text_in(start.get("forked_from_id")) or text_in(start.get("id"))

    def _read_message(self, entry: JsonObject, message: JsonObject) -> None:
        kind = str(message.get("type"))
        role = _ROLES.get(kind)
        if role is None:
            return
        if self._is_subagent:
            self.passed_over[SUBAGENTS] += 1
            return
        texts = self._texts(message.get("content") or message.get("message"))
        if role == "user":
            texts = [text.split(_REQUEST, 1)[-1] for text in texts]
        # A version may write one message as both kinds of event.
        if self._last and self._last[0] != kind and self._last[1:] == (role, texts):
            self._last = None
            return
        self._last = kind, role, texts
        self._say(role, texts, self._chained(self._root, texts), moment_in(entry))

    def _read_history(self, entry: JsonObject) -> None:
        seconds, moment = entry["ts"], None
        if isinstance(seconds, int) and 0 < seconds < 10**10:
            moment = times.from_timestamp(seconds)
        self.session = text_in(entry.get("session_id"))
        self._say("user", self._texts(entry.get("text")), moment=moment)

    def _roll_back(self, count: object) -> None:
        prompts = [place for place, turn in enumerate(self.turns) if turn.role == "user"]
        remaining = [place for place in prompts if place not in self._abandoned]
        if isinstance(count, int) and count > 0 and remaining:
            self._abandoned.update(range(remaining[-count:][0], len(self.turns)))


def _object_in(text: object) -> JsonObject:
    with suppress(ValueError, RecursionError):
        return fields_in(json.loads(text_in(text) or ""))
    return {}
