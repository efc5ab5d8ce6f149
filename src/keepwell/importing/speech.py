"""Separating what someone said from what programs added to it, and from what was marked as private."""

import re

from keepwell import lazy

COLOUR_CODE = lazy.pattern(r"\x1b\[[0-9;]*[A-Za-z]")
HALF_CHARACTER = lazy.pattern("[\ud800-\udfff]")

# `memory-context` is Keepwell's own, and must never be remembered again.
_INJECTED_TAGS = (
    "memory-context|claude-mem-context|system[-_]reminder|user-prompt-submit-hook|session-start-hook|task-notification"
    "|command-(?:name|message|args|contents)|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr)"
    "|ide_(?:opened_file|selection|diagnostics)|environment_context|user_instructions|user_shell_command|turn_aborted"
    "|hook_context|session_context|state_snapshot"
)
# Gemini CLI escapes the brackets in what a hook gives it.
_INJECTED = lazy.pattern(rf"(<|&lt;)({_INJECTED_TAGS})(?:\s[^<>]{{0,200}}?)?(>|&gt;)")
# What is left of a hook's own reply once the context is out of it.
_EMPTY_REPLY = lazy.pattern(r'\{\s*(?:"hookSpecificOutput":\s*\{[^{}]{0,200}\}|"additional_context":\s*"")\s*\}')
_PRIVATE = lazy.pattern(r"(?:<|&lt;)\s{0,9}(/?)\s{0,9}private(?:\s[^<>]{0,200}?)?(?:>|&gt;)", re.IGNORECASE)

# What an import passes over or removes, as its report names them.
CREDENTIALS = "credentials"
PRIVATE = "private passages"
TOOLS = "tool calls and their output"
THINKING = "thinking blocks"
NOTICES = "notices of the client"
SUBAGENTS = "messages of subagents"
ABANDONED = "messages on abandoned branches"
UNKNOWN = "messages of an unknown kind"
ATTACHMENTS = "images and other attachments"


class PrivateCutter:
    """Cuts private passages out of a text that comes in pieces, such as lines."""

    def __init__(self) -> None:
        self.found = 0
        self._depth = 0

    def cut(self, text: str) -> str:
        """What is not private in the next piece."""
        kept, position = [], 0
        for tag in _PRIVATE.finditer(text):
            is_quoted = text[tag.start() - 1 : tag.start()] == text[tag.end() : tag.end() + 1] == "`"
            if is_quoted and not self._depth:
                continue
            if not self._depth:
                kept.append(text[position : tag.start()])
            if tag[1]:
                self._depth = max(self._depth - 1, 0)
            else:
                self.found += not self._depth
                self._depth += 1
            position = tag.end()
        if not self._depth:
            kept.append(text[position:])
        return "".join(kept)


def spoken_text(text: str) -> str:
    """The text without what was injected into it, and without what is inside `<private>`."""
    return without_private(without_injected(text))


def without_injected(text: str) -> str:
    """The text without the blocks that clients and hooks put into a message."""
    kept, position = [], 0
    unclosed = set[str]()
    while opening := _INJECTED.search(text, position):
        closing = f"{opening[1]}/{opening[2]}{opening[3]}"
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
    text = _EMPTY_REPLY.sub("", "".join([*kept, text[position:]]))
    text = HALF_CHARACTER.sub("\ufffd", COLOUR_CODE.sub("", text)).strip()
    if text.startswith("[Request interrupted by user"):
        return ""
    return text


def without_private(text: str) -> str:
    """The text without what is inside `<private>`. A tag that is never closed hides all that follows it."""
    cutter = PrivateCutter()
    kept = cutter.cut(text)
    if cutter.found:
        return kept.strip()
    return text
