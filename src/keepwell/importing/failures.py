"""Commands that failed in a coding session: how to recognise the same failure again, and what fixed it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from keepwell import credentials
from keepwell.importing import speech
from keepwell.importing.items import ChatMessage
from keepwell.importing.transcripts.reader import ToolCall
from keepwell.keys import digest
from keepwell.language import text
from keepwell.model import Record

# The fix is looked for among this many tool calls after the failure.
_FIX_WINDOW = 12
_EDGE_CHARS, _LINE_WORDS = 1_000, 3
_SAME_COMMAND = _SAME_FAILURE = 0.6
_SHORT_COMMAND = 4
_COMMAND_CHARS = _ERROR_CHARS = _STEPS_CHARS = 160

# What clients put around a command's output.
_ENVELOPE = re.compile(
    r"^(?:(?:exit code|process exited with code|chunk id|wall time|original token count|total output lines|command"
    r"|directory|signal|background pids|process group pgid)(?::| -?\d+$).*|\w+: \((?:none|empty)\)$|output: ?)",
    re.IGNORECASE | re.MULTILINE,
)
_PATH = re.compile(r"[^\s'\"`()<>,;]+")
_IS_PATH = re.compile(r"^[~.]{0,2}[/\\]|[/\\].*[/\\.]")
_NUMBER = re.compile(r"\b(?:0x[0-9a-f]+|(?=[a-f]*\d)[0-9a-f]{7,}|\d\w*)", re.IGNORECASE)
_ERROR_LINE = re.compile(r"(?:error|exception|fatal|panic)(?: ?\[?[A-Z]+\d+\]?)?: \S", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w.-]+")
_PIPE = re.compile(r"\||;\s*\S")
_CD = re.compile(r"^cd \S+ && ")
_ADDRESS = re.compile(r"(?:localhost|\d+(?:\.\d+){3}|::1?\]?|://[\w.-]+):\d+|\bport\W{1,3}\d+", re.IGNORECASE)
# Numbers that differ each time: a place in a file, a process, a date or a time, a duration, and a long id.
_INCIDENTAL = re.compile(
    r"\.[a-z]+[:(][\d:,]+|\b(?:line|column|pid|process)\W{1,2}\d+|\[\d+\]|\d+[-/]\d+[-/]\d+|\d+:\d\d:[\d.,]+"
    r"|[\d.]+ ?(?:[mµn]?s|sec\w*)\b|\d{6,}",
    re.IGNORECASE,
)


class Signature(NamedTuple):
    """What stays the same each time a failure happens. It holds hashes of lines, and none of the output itself."""

    lines: frozenset[str]
    # The hash of the line that states the error.
    error: str
    # The hash of the numbers that say which failure it is, such as a port or a status. The other hashes ignore numbers.
    numbers: str

    @classmethod
    def stored_in(cls, record: Record) -> "Signature":
        numbers, _, hashes = str(record.metadata.get("signature", "")).partition(" ")
        lines = hashes.split(" ")
        return cls(frozenset(lines), lines[0], numbers)

    def encode(self) -> str:
        return " ".join([self.numbers, self.error, *sorted(self.lines - {self.error})])

    def matches(self, other: "Signature") -> bool:
        # Two tracebacks can share every line but the error.
        is_same_error = self.error in other.lines and self.numbers == other.numbers
        return is_same_error and _overlap(self.lines, other.lines) >= _SAME_FAILURE


class Symptom(NamedTuple):
    signature: Signature
    # The line that states the error, without credentials.
    error: str


@dataclass
class Failure:
    call: ToolCall
    symptom: Symptom
    # The last message before it.
    after: ChatMessage
    # What the assistant said next.
    remark: ChatMessage | None = None
    # The commands between the failure and `fix`. Nothing says which of them mattered.
    steps: tuple[ToolCall, ...] = ()
    commands_since: tuple[ToolCall, ...] = ()
    fix: str = ""
    calls_since: int = 0
    # The number of calls that it took to find the fix, or to give up.
    calls_spent: int = 0
    has_new_prompt: bool = False
    has_edit: bool = False
    is_closed: bool = False

    @property
    def is_ordinary(self) -> bool:
        """True if editing the code fixed it. That is normal work, and teaches nothing about the next failure."""
        return bool(self.fix) and self.has_edit

    def see_message(self, message: ChatMessage) -> None:
        if message.role == "user":
            self.has_new_prompt = True
        elif not (self.remark or self.fix or self.has_new_prompt or self.has_edit):
            self.remark = message

    def see_call(self, call: ToolCall) -> None:
        self.calls_since += 1
        if call.succeeded is False and _starts_with(_first_line(call.command), _first_line(self.call.command)):
            # What follows is about this new failure, which may have another cause.
            self.is_closed = True
            return
        is_edit = bool(call.files) and call.succeeded is not False
        self.is_closed = self.calls_since >= _FIX_WINDOW or call.is_private or bool(self.fix and is_edit)
        if not self.fix:
            self.calls_spent, self.has_edit = self.calls_since, self.has_edit or is_edit
        if not call.command or call.is_private or self._is_hidden_in(call):
            return
        if call.succeeded:
            # An earlier command that looked like a fix, such as `pip install pytest`, was only a step towards a retry.
            is_retry = self._is_retry(call.command)
            # After a new prompt, a variant is no fix: the user may have allowed it just once, as with skipping a check.
            if is_retry or (not (self.fix or self.has_new_prompt) and self._is_other_way(call.command)):
                self.fix, self.steps = call.command, self.commands_since
                self.is_closed |= is_retry
        self.commands_since += (call,)

    def describe(self, remark: str) -> str:
        parts = {"Failed": self._shown(self.call.command), "Error": self.symptom.error, "Assistant": remark}
        shown: list[str] = []
        for step in reversed(self.steps):
            command = self._shown(step.command)
            if step.succeeded and len("; ".join([command, *shown])) <= _STEPS_CHARS:
                shown.insert(0, command)
        parts["Ran next"] = "; ".join(shown)
        if others := len(self.steps) - len(shown):
            parts["Also ran"] = f"{others} other command{'s' * (others > 1)}"
        parts["Worked"] = parts["Failed"] if self._is_retry(self.fix) else self._shown(self.fix)
        return "\n".join(f"{label}: {value}" for label, value in parts.items() if value)

    def _is_retry(self, command: str) -> bool:
        """True for the same command, in all its lines, perhaps with its output filtered."""
        return _starts_with(_plain(command), _plain(self.call.command))

    def _is_other_way(self, command: str) -> bool:
        """True for a variant of the command, unless it is shown alike and so would pass for a retry."""
        # A new pipe gives it the status of a filter, which says nothing of whether it worked.
        if "|" in _first_line(command) and "|" not in _first_line(self.call.command):
            return False
        is_variant = _is_variant(_words(self.call.command), _words(command))
        return is_variant and self._shown(command) != self._shown(self.call.command)

    def _shown(self, command: str) -> str:
        """Return a command's first line, without credentials or private passages."""
        first, _, rest = _plain(credentials.removed(speech.without_private(command))).partition("\n")
        # A change of folder may be the cure, unless the failed command made it too.
        cd = _CD.match(self.call.command)
        if cd and self.fix.startswith(cd[0]):
            first = first.removeprefix(cd[0])
        return text.shorten(first + " …" * bool(rest), _COMMAND_CHARS)

    def _is_hidden_in(self, call: ToolCall) -> bool:
        """A pipeline has the status of its last command, so it can succeed and show the same failure."""
        if not _PIPE.search(call.command.partition("\n")[0]):
            return False
        symptom = symptom_of(call.command, call.output)
        return symptom is not None and not symptom.signature.lines.isdisjoint(self.symptom.signature.lines)


def symptom_of(command: str, output: str) -> Symptom | None:
    """Returns None if the output is too short to be recognised again."""
    output = _ENVELOPE.sub("", credentials.removed(output)).strip()
    head, tail = output[:_EDGE_CHARS].splitlines(), output[-_EDGE_CHARS:].splitlines()
    if len(output) > _EDGE_CHARS:
        head, tail = head[:-1] or head, tail[1:] or tail
    hashes = {line.strip(): _hash(line, command) for line in (*tail, *head) if len(line.split()) >= _LINE_WORDS}
    if not hashes:
        return None
    # A short output starts with its error, and a long one ends with it.
    fallback = next(iter(hashes))
    if len(output) > _EDGE_CHARS:
        fallback = next((line.strip() for line in reversed(tail) if line.strip() in hashes), fallback)
    error = next(filter(_ERROR_LINE.search, hashes), fallback)
    signature = Signature(frozenset(hashes.values()), hashes[error], _numbers(error, hashes))
    return Symptom(signature, text.shorten(error, _ERROR_CHARS))


def names_any(output: str, file_names: Collection[str]) -> bool:
    """True if the output names one of the files, as it does when an edit of this session is the cause."""
    return any(word.rstrip(".") in file_names for word in _FILE_NAME.findall(output))


def _numbers(error: str, lines: Iterable[str]) -> str:
    """Hash the numbers in the error's line, and the network addresses in any line."""
    words = _INCIDENTAL.sub(" ", _PATH.sub(lambda word: "" if _IS_PATH.search(word[0][:300]) else word[0], error))
    addresses = {address for line in lines for address in _ADDRESS.findall(line)}
    return digest(re.findall(r"(?<![\w-])\d+(?![\w-])", words), sorted(addresses))[:8]


def _hash(line: str, command: str) -> str:
    def without_path(word: re.Match[str]) -> str:
        # A path that the command was given is what the failure is about.
        if _IS_PATH.search(word[0][:300]) and word[0].rstrip(":.") not in command:
            return "PATH"
        return word[0]

    return digest(_NUMBER.sub("0", _PATH.sub(without_path, line)).split())[:8]


def _plain(command: str) -> str:
    return command.replace(" 2>&1", "").strip()


def _first_line(command: str) -> str:
    return " ".join(_CD.sub("", _plain(command).partition("\n")[0]).split())


def _starts_with(pipeline: str, command: str) -> bool:
    return f"{pipeline} | ".startswith(f"{command} | ")


def _words(command: str) -> list[str]:
    """Return the words of the first line, up to any pipe."""
    return _first_line(command).partition(" | ")[0].split()


def _is_variant(failed: list[str], tried: list[str]) -> bool:
    """True if both commands do the same job, as `npm run test` and `pnpm test` do, but not `npm run lint`."""
    if not failed or not tried:
        return False
    shared = len(set(failed) & set(tried)) / len(set(failed))
    if failed[-1] not in tried:
        return shared >= _SAME_COMMAND and (len(failed) > _SHORT_COMMAND or failed[-1].startswith("-"))
    is_like_program = failed[0] in tried[0] or tried[0] in failed[0]
    return shared >= _SAME_COMMAND or (is_like_program and shared >= 1 / 2)


def _overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / len(first | second)
