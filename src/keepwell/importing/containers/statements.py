"""One thing that a text states, with the words around it that it needs."""

import re
from enum import Enum, auto
from typing import NamedTuple

from keepwell import text

# What is longer is stored by itself, and only its last sentence is carried.
CARRIED_CHARS = 240
_POINTS_ON = re.compile(r"\b(?:the following|as follows|below|these)\b", re.IGNORECASE)
_FORBIDS = re.compile(r"\b(?:never|do not|not|no|don.t|avoid|forbidden|banned|deprecated|rejected)\b", re.IGNORECASE)


class NoteStatement(NamedTuple):
    line: int
    headings: tuple[str, ...]
    # The lead-in and the parent items, outermost first.
    leads: tuple[str, ...]
    text: str
    is_item: bool
    # The lines of the paragraph or outermost item that it is part of.
    span: range
    # It only leads up to others, which carry it.
    is_lead: bool = False
    # The headings and bold lines above it, whether or not they still apply.
    outline: tuple[str, ...] = ()
    # The line in italics that it stands under, if any.
    subheading: tuple[str, ...] = ()


class Leading(Enum):
    NO = auto()
    # It may be a statement as well, or too long to carry whole.
    ALSO = auto()
    ONLY = auto()


def ends_in_colon(words: str) -> bool:
    """Also inside bold or italics."""
    return words.rstrip("*_ ").endswith((":", "："))


def leading(words: str, *, is_close: bool) -> Leading:
    """Whether these words lead up to the list after them. `is_close` says that no empty line comes between."""
    last = (text.sentences(words[-2 * CARRIED_CHARS :]) or [""])[-1].rstrip("*_ ")
    is_sentence = last.endswith((".", "!", "?", "。", "！", "？"))
    if ends_in_colon(last) or _POINTS_ON.search(last) or (not is_sentence and (is_close or _FORBIDS.search(last))):
        return Leading.ONLY if len(words) <= CARRIED_CHARS else Leading.ALSO
    if not is_sentence or last.endswith(("?", "？")) or _FORBIDS.match(last):
        return Leading.ALSO
    return Leading.NO


def carried(words: str) -> str:
    """As much of a lead-in as each of its items carries."""
    if len(words) > CARRIED_CHARS:
        words = text.shorten((text.sentences(words) or [""])[-1], 2 * CARRIED_CHARS)
    return " ".join(words.split())


def lead_of(headings: tuple[str, ...], leads: tuple[str, ...]) -> str:
    """What goes before a statement's own text."""
    before = [" > ".join(headings), *leads]
    return "".join(f"{words} " if ends_in_colon(words) else f"{words.rstrip('.')}: " for words in before if words)
