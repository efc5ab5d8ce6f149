"""Gemini CLI's sessions, as one object or as lines, and its log of prompts."""

from keepwell.importing.speech import NOTICES, SUBAGENTS, THINKING, TOOLS
from keepwell.importing.transcripts.reader import (
    JsonObject,
    Reader,
    exit_code_in,
    fields_in,
    moment_in,
    objects_in,
    text_in,
)

_ROLES = {"user": "user", "gemini": "assistant"}
# The files that a prompt names with @ are added to it.
_ATTACHED = "--- Content from referenced files ---"


class Gemini(Reader):
    format = "gemini-cli"

    def __init__(self) -> None:
        super().__init__()
        self._is_subagent = False
        # For each message's id, how many turns came before it.
        self._places: dict[str | None, int] = {}

    @staticmethod
    def matches(entry: JsonObject) -> bool:
        is_start = "sessionId" in entry and ("projectHash" in entry or {"startTime", "messages"} <= entry.keys())
        is_logged = {"sessionId", "messageId", "message"} <= entry.keys()
        return is_start or is_logged or "$rewindTo" in entry or (entry.get("type") == "gemini" and "content" in entry)

    def _read(self, entry: JsonObject) -> None:
        fields = fields_in(entry.get("$set")) or entry
        self.session = text_in(fields.get("sessionId")) or self.session
        self._is_subagent = self._is_subagent or fields.get("kind") == "subagent"
        if "$rewindTo" in entry:
            start = self._places.get(text_in(entry["$rewindTo"]), len(self.turns))
            self._abandoned.update(range(start, len(self.turns)))
        elif isinstance(fields.get("messages"), list):
            for message in fields["messages"]:
                self._read_message(fields_in(message))
        elif "type" in entry:
            self._read_message(entry)

    def _read_message(self, message: JsonObject) -> None:
        id, role = text_in(message.get("id")), _ROLES.get(str(message.get("type")))
        is_rewritten = id in self._places
        if id:
            self._places.setdefault(id, len(self.turns))
        if role is None or self._is_subagent:
            self.passed_over[SUBAGENTS if role else NOTICES] += 1
            return
        if not is_rewritten:
            self.passed_over[THINKING] += bool(message.get("thoughts"))
            self.passed_over[TOOLS] += bool(message.get("toolCalls"))
        texts = self._texts(message.get("displayContent") or message.get("content") or message.get("message"))
        said_before = len(self.turns)
        self._say(role, ["".join(texts).partition(_ATTACHED)[0]], id, moment_in(message))
        # A message is written again whenever it grows.
        place = self._places.get(id, said_before)
        if place < said_before < len(self.turns) and self.turns[place].uuid == id:
            self.turns[place] = self.turns.pop()._replace(calls=self.turns[place].calls)
        for call in objects_in(message.get("toolCalls")):
            self._read_tool(call)

    def _read_tool(self, call: JsonObject) -> None:
        self._call(call.get("id"), call.get("name"), call.get("args"))
        for part in objects_in(call.get("result")):
            output = text_in(fields_in(fields_in(part.get("functionResponse")).get("response")).get("output")) or ""
            self._result(call.get("id"), output, succeeded=call.get("status") == "success" and not exit_code_in(output))
