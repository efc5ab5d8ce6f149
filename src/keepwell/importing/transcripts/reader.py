"""What the readers of all clients' transcripts share."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from keepwell import projects, times
from keepwell.errors import InvalidInput
from keepwell.importing import speech
from keepwell.importing.speech import ATTACHMENTS, NOTICES, THINKING, TOOLS
from keepwell.keys import digest

JsonObject = Mapping[str, Any]

_EDITING_TOOL = re.compile(r"(?!mcp_).*(?:edit|write|replace|patch|create_file)", re.IGNORECASE)
_PATH_ARGUMENTS = ("file_path", "filePath", "notebook_path", "path")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.MULTILINE)
_EXIT_CODE = re.compile(r"^(?:exit code:?|process exited with code) (-?\d{1,10})$", re.IGNORECASE | re.MULTILINE)
# A server holds the calls of each open session, and a command may print megabytes.
_OUTPUT_EDGE = 4_000


@dataclass(slots=True, eq=False)
class ToolCall:
    """A call of any tool. Its result is filled in when the transcript comes to it."""

    id: str | None = None
    # Only a shell call has a command and an output.
    command: str = ""
    output: str = ""
    # The files that it edits.
    files: tuple[str, ...] = ()
    # None while it has no result.
    succeeded: bool | None = None
    # The prompt before it has a private passage, which the call may repeat.
    is_private: bool = False


# A marker among the calls: the reply ended here, and the next prompt came from the client and not from the user.
END_OF_REPLY = ToolCall()


class Utterance(NamedTuple):
    """One thing that the user or the assistant said."""

    role: str
    # The text with its private passages, from which earlier releases made its id.
    uncut: str
    # The same in every transcript that is resumed or forked from this one.
    uuid: str | None = None
    session: str | None = None
    occurred_at: datetime | None = None
    cwd: str | None = None
    branch: str | None = None
    # The number of its entry in the file.
    entry: int = 0
    # The tool calls made between this message and the next.
    calls: list[ToolCall] | None = None

    @property
    def content(self) -> str:
        """The text without its private passages."""
        return speech.without_private(self.uncut)


class Reader:
    """Takes one transcript's entries in order, and collects its turns."""

    format: ClassVar[str]

    def __init__(self) -> None:
        self.turns: list[Utterance] = []
        self.passed_over: Counter[str] = Counter()
        self.session: str | None = None
        self.cwd: str | None = None
        self.branch: str | None = None
        self.entry = 0
        self.calls: dict[str, ToolCall] = {}
        # The names of the files that the session has edited, without their folders.
        self.edited: set[str] = set()
        # For each folder that the session has been in, the place of the prompt that first led there.
        self._entered: dict[str, int] = {}
        self._last_prompt = 0
        self._abandoned: set[int] = set()
        self._is_private = False

    @staticmethod
    def matches(entry: JsonObject) -> bool:
        """True if only this client writes such an entry."""
        raise NotImplementedError

    def take(self, entry: JsonObject, number: int) -> None:
        """Read the next entry. One of an unknown kind adds nothing."""
        self.entry = number
        self._read(entry)
        if self.cwd:
            self._entered.setdefault(self.cwd, self._last_prompt)

    def left_out(self) -> tuple[int, str | None]:
        """The place in `turns` from which nothing may be kept, and the folder with `.no-keepwell` that is the reason.

        What the session read in that folder may be repeated in any later turn, wherever that is made.
        """
        for folder, place in self._entered.items():
            # A path that is not valid here has no such file.
            with suppress(ValueError, RuntimeError):
                if projects.is_left_out(folder):
                    return place, folder
        return len(self.turns), None

    def abandoned(self) -> set[int]:
        """The places in `turns` of what the user took back by rewinding."""
        return self._abandoned

    def _read(self, entry: JsonObject) -> None:
        raise NotImplementedError

    def _say(self, role: str, texts: list[str], uuid: object = None, moment: datetime | None = None) -> None:
        spoken = "\n\n".join(filter(None, map(speech.without_injected, texts)))
        if spoken:
            self.turns.append(
                Utterance(role, spoken, text_in(uuid), self.session, moment, self.cwd, self.branch, self.entry, [])
            )
            if role == "user":
                self._is_private = self.turns[-1].content != spoken
                self._last_prompt = len(self.turns) - 1
        elif any(texts):
            self.passed_over[NOTICES] += 1
            if role == "user":
                self._add_call(END_OF_REPLY)

    def _call(self, id: object, tool: object, arguments: object) -> None:
        """Note a tool call. `arguments` is an object, or the text of a patch."""
        call, fields = ToolCall(text_in(id), is_private=self._is_private), fields_in(arguments)
        if call.id in self.calls:
            return
        command = command_in(fields)
        if _EDITING_TOOL.match(str(tool)) or command.startswith("apply_patch"):
            patch = text_in(arguments) or text_in(fields.get("input")) or command
            paths = filter(None, (text_in(fields.get(name)) for name in _PATH_ARGUMENTS))
            call.files = tuple(path.strip().replace("\\", "/") for path in (*paths, *_PATCHED_FILE.findall(patch)))
            self.edited.update(path.rpartition("/")[2] for path in call.files)
        elif not str(tool).startswith("mcp_"):
            call.command = command
        if call.id:
            self.calls[call.id] = call
        self._add_call(call)

    def _result(self, id: object, output: str, *, succeeded: bool) -> None:
        call = self.calls.get(text_in(id) or "")
        if call:
            call.succeeded = succeeded
        if call and call.command:
            call.output = output_to_keep(output)

    def _add_call(self, call: ToolCall) -> None:
        if self.turns and self.turns[-1].calls is not None:
            self.turns[-1].calls.append(call)

    def _chained(self, root: str | None, texts: list[str]) -> str | None:
        """Make an id for a client that gives none. It depends on all earlier messages, so a fork shares their ids."""
        if self.turns:
            root = self.turns[-1].uuid
        return root and digest(root, ascii(texts))

    def _texts(self, content: object) -> list[str]:
        """The texts of a message, which is one string or a list of blocks."""
        texts = []
        for block in content if isinstance(content, list) else [content]:
            fields = fields_in(block)
            kind = str(fields.get("type", "text")).lower()
            if isinstance(block, str):
                texts.append(block)
            elif "thinking" in kind or fields.get("thought"):
                self.passed_over[THINKING] += 1
            elif kind.endswith("text") and isinstance(fields.get("text"), str):
                texts.append(fields["text"])
            elif "tool" in kind or "functionCall" in fields or "functionResponse" in fields:
                self.passed_over[TOOLS] += 1
            elif fields:
                self.passed_over[ATTACHMENTS] += 1
        return texts


def command_in(arguments: JsonObject) -> str:
    """The command line among a shell tool's arguments."""
    command = arguments.get("command") or arguments.get("cmd")
    if isinstance(command, list):
        words = list(map(str, command))
        is_wrapped = len(words) == 3 and words[1] in ("-c", "-lc", "-Command")
        command = words[2] if is_wrapped else " ".join(words)
    return text_in(command) or ""


def exit_code_in(output: str) -> int | None:
    """The status that a client has written into a command's output."""
    found = _EXIT_CODE.search(output)
    if found:
        return int(found[1])
    return None


def output_to_keep(output: str) -> str:
    """The start and the end of a command's output. It is cut last, or a private passage could lose its tag."""
    output = speech.without_private(speech.COLOUR_CODE.sub("", text_in(output) or ""))
    if len(output) <= 2 * _OUTPUT_EDGE:
        return output
    return f"{output[:_OUTPUT_EDGE]}\n{output[-_OUTPUT_EDGE:]}"


def text_of_result(content: object) -> str:
    """A tool's result, which is one string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(text_in(part) or str(fields_in(part).get("text", "")) for part in content)
    return text_in(content) or ""


def objects_in(value: object) -> list[JsonObject]:
    """The objects in the value, if it is a list."""
    if isinstance(value, list):
        return [each for each in value if isinstance(each, dict)]
    return []


def fields_in(value: object) -> JsonObject:
    """The value if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def text_in(value: object) -> str | None:
    """The value if it is text, and not empty."""
    if isinstance(value, str) and value:
        return speech.HALF_CHARACTER.sub("\ufffd", value)
    return None


def moment_in(entry: JsonObject) -> datetime | None:
    """The entry's `timestamp`, if that is a time."""
    try:
        return times.parse_optional(text_in(entry.get("timestamp")), "timestamp")
    except InvalidInput:
        return None
