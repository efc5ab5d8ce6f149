"""Characters that act on a terminal, or that hide or reorder text for whoever reads it."""

import re
from collections.abc import Callable

# All controls but newline and tab, the line separators, and what Unicode says to draw as nothing.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2028-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]+"
)
_FLAGS = "|".join("".join(chr(0xE0000 + ord(letter)) for letter in code) for code in ("gbeng", "gbsct", "gbwls"))
# Emoji and several scripts need a variation selector or a joiner, but never a run of them, which could spell a message.
_NEEDED = re.compile(
    f"(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f"
    "|(?<![\x00-\x7f])[\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]?[\u200c\u200d]?"
    "|(?<=[#*0-9])\ufe0f(?=\u20e3)"
)
_BREAKS = frozenset("\x0b\x0c\r\x85\u2028\u2029")


def removed(text: str) -> str:
    """The text as a reader should see it, for prompts and pages. An unusual line break becomes a space."""
    return _replaced(text.replace("\r\n", "\n"), lambda run: "" if _BREAKS.isdisjoint(run) else " ")


def escaped(text: str) -> str:
    """The text with those characters spelt out, for terminals. The escapes are JSON's, so JSON keeps its value."""
    return _replaced(text, _spelt_out)


def _replaced(text: str, replace: Callable[[str], str]) -> str:
    def replace_run(run: re.Match[str]) -> str:
        needed = _NEEDED.match(text, run.start())
        kept = needed[0] if needed else ""
        return kept + replace(run[0].removeprefix(kept))

    return _UNSEEN.sub(replace_run, text)


def _spelt_out(run: str) -> str:
    return "".join(f"\\u{unit}" for unit in run.encode("utf-16-be").hex(" ", 2).split())
