"""The transcripts of Copilot in VS Code."""

from keepwell.importing.speech import SUBAGENTS, TOOLS
from keepwell.importing.transcripts.reader import JsonObject, Reader, fields_in, moment_in, text_in

_ROLES = {"user.message": "user", "assistant.message": "assistant"}


class VSCode(Reader):
    format = "vscode"

    @staticmethod
    def matches(entry: JsonObject) -> bool:
        return entry.get("type") in ("session.start", *_ROLES) and isinstance(entry.get("data"), dict)

    def _read(self, entry: JsonObject) -> None:
        kind, data = str(entry.get("type")), fields_in(entry.get("data"))
        if kind == "session.start":
            self.session = text_in(data.get("sessionId"))
            self.cwd = text_in(fields_in(data.get("context")).get("cwd"))
        elif kind.startswith("tool."):
            self.passed_over[TOOLS] += 1
            if kind == "tool.execution_start":
                self._call(data.get("toolCallId"), data.get("toolName"), data.get("arguments"))
            elif data.get("success") is False:
                self._result(data.get("toolCallId"), "", succeeded=False)
        elif kind in _ROLES and data.get("parentToolCallId"):
            self.passed_over[SUBAGENTS] += 1
        elif kind in _ROLES:
            self._say(_ROLES[kind], self._texts(data.get("content")), entry.get("id"), moment_in(entry))
