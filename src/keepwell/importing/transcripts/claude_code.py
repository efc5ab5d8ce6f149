"""Claude Code's transcripts."""

import re

from keepwell.importing.speech import NOTICES, SUBAGENTS, UNKNOWN
from keepwell.importing.transcripts.reader import (
    JsonObject,
    Reader,
    fields_in,
    moment_in,
    objects_in,
    text_in,
    text_of_result,
)

_NOT_SPEECH = ("isMeta", "isCompactSummary", "isApiErrorMessage", "isVisibleInTranscriptOnly")
_COMMAND_NAME = re.compile(r"<command-name>\s*/?([^<>\s]{1,200})\s*</command-name>")
_REJECTION = re.compile(r"(?:The user doesn.t want|To tell you how)[^\n]{0,500}?the user said:\s*\n")
# The client's own words for a call that it did not run.
_REFUSAL = re.compile(
    r"<tool_use_error>|The user doesn.t want|\[Request interrupted|Claude requested permission|Permission (?:to|for) "
    r"|This (?:Bash )?command (?:requires approval|contains multiple)|PreToolUse:"
)


class ClaudeCode(Reader):
    format = "claude-code"

    def __init__(self) -> None:
        super().__init__()
        # For each line, the last message up to and including it, and the prompt that led to it.
        self._last_message: dict[str | None, str | None] = {}
        self._prompt_of: dict[str | None, str | None] = {}
        # For each prompt, the message and the prompt before it.
        self._before: dict[str, tuple[str | None, str | None]] = {}
        self._prompts_of_turns: list[str | None] = []
        self._prompted_messages: set[str] = set()
        self._has_rewind = False

    @staticmethod
    def matches(entry: JsonObject) -> bool:
        if entry.get("type") in ("user", "assistant") and isinstance(entry.get("message"), dict):
            return "content" in entry["message"]
        has_ids = "leafUuid" in entry or "parentUuid" in entry or {"sessionId", "type"} <= entry.keys()
        is_attachment = entry.get("type") == "attachment" and "attachment" in entry
        return has_ids or is_attachment or entry.get("type") in ("file-history-snapshot", "queue-operation")

    def abandoned(self) -> set[int]:
        if not self._has_rewind:
            return set()
        # Parallel tool calls make branches too, so only two prompts after one message show a rewind. The prompt that
        # was continued last is kept.
        chosen: dict[str | None, str] = {}
        visited = set[str]()
        for last in reversed(self._prompts_of_turns):
            prompt = last
            while prompt and prompt not in visited:
                visited.add(prompt)
                chosen.setdefault(self._before[prompt][0], prompt)
                prompt = self._before[prompt][1]
        dropped = set[str]()
        for prompt, (message, earlier) in self._before.items():
            if earlier in dropped or (message and chosen.get(message, prompt) != prompt):
                dropped.add(prompt)
        return {place for place, prompt in enumerate(self._prompts_of_turns) if prompt in dropped}

    def _read(self, entry: JsonObject) -> None:
        kind, message = entry.get("type"), fields_in(entry.get("message"))
        if entry.get("isSidechain"):
            self.passed_over[SUBAGENTS] += bool(message)
            return
        self.session = text_in(entry.get("sessionId")) or self.session
        self.cwd, self.branch = text_in(entry.get("cwd")), text_in(entry.get("gitBranch"))
        said_before, is_prompt = len(self.turns), False
        if any(map(entry.get, _NOT_SPEECH)) or message.get("model") == "<synthetic>":
            self.passed_over[NOTICES] += 1
        elif kind == "attachment":
            self._read_queued(entry)
        elif kind == "assistant":
            self._say(kind, self._texts(message.get("content")), entry.get("uuid"), moment_in(entry))
            self._read_tools(message.get("content"))
        elif kind == "user":
            self._read_tools(message.get("content"))
            typed = [_with_command(text) for text in self._texts(message.get("content"))]
            rejections = _rejections(message.get("content"))
            self._say(kind, typed + rejections, entry.get("uuid"), moment_in(entry))
            is_prompt = len(self.turns) > said_before and not rejections
        elif message:
            self.passed_over[UNKNOWN] += 1
        self._link(entry, is_message=bool(message), is_prompt=is_prompt)

    def _read_tools(self, content: object) -> None:
        for block in objects_in(content):
            if block.get("type") == "tool_use":
                self._call(block.get("id"), block.get("name"), block.get("input"))
            elif block.get("type") == "tool_result":
                output, id = text_of_result(block.get("content")), block.get("tool_use_id")
                call = self.calls.get(str(id))
                if block.get("is_error") and call and _REFUSAL.match(output):
                    call.command, call.files = "", ()
                self._result(id, output, succeeded=not block.get("is_error"))

    def _read_queued(self, entry: JsonObject) -> None:
        """Read a prompt that was sent while the assistant worked. It is written as an attachment, not as a message."""
        queued = fields_in(entry.get("attachment"))
        if queued.get("type") != "queued_command":
            return
        is_human = fields_in(queued.get("origin")).get("kind", "human") == "human" and not queued.get("isMeta")
        if is_human and queued.get("commandMode") != "task-notification":
            texts = [_with_command(text) for text in self._texts(queued.get("prompt"))]
            self._say("user", texts, entry.get("uuid"), moment_in(entry) or moment_in(queued))
        else:
            self.passed_over[NOTICES] += 1

    def _link(self, entry: JsonObject, *, is_message: bool, is_prompt: bool) -> None:
        uuid = text_in(entry.get("uuid"))
        parent = text_in(entry.get("parentUuid")) or text_in(entry.get("logicalParentUuid"))
        message, prompt = self._last_message.get(parent), self._prompt_of.get(parent)
        if uuid and is_prompt:
            if message and uuid not in self._before:
                self._has_rewind |= message in self._prompted_messages
                self._prompted_messages.add(message)
            self._before.setdefault(uuid, (message, prompt))
            prompt = uuid
        if uuid:
            self._last_message[uuid] = uuid if is_message else message
            self._prompt_of[uuid] = prompt
        if len(self.turns) > len(self._prompts_of_turns):
            self._prompts_of_turns.append(prompt)


def _with_command(text: str) -> str:
    """A slash command with arguments, as it was typed."""
    name = _COMMAND_NAME.search(text)
    arguments = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
    if name and arguments and text.lstrip().startswith("<command-"):
        return f"/{name[1]} {arguments}"
    return text


def _rejections(content: object) -> list[str]:
    """What the user said on turning down a tool call. It is written as that tool's error."""
    said = []
    for block in objects_in(content):
        found = _REJECTION.match(text_of_result(block.get("content")))
        if found and block.get("type") == "tool_result" and block.get("is_error") is not False:
            words = _without_note(found.string[found.end() :])
            if not words.startswith("The user wants to clarify"):
                said.append(words)
    # Each of several parallel calls gets the same words.
    return list(dict.fromkeys(said))


def _without_note(words: str) -> str:
    """The client may add a last paragraph for the model."""
    before, _, last = words.strip().rpartition("\n\n")
    if before and last.startswith("Note:"):
        return before
    return words.strip()
