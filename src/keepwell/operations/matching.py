"""Looking for literal text in records, whatever its letter case."""

import base64
from collections.abc import Iterator, Mapping
from typing import Any

from keepwell import text
from keepwell.details import Entity, SavedFile, SavedItem
from keepwell.keys import folded
from keepwell.model import Record

_FIELDS = ("content", "source", "topic", "cues", "tags", "category", "author", "session", "role", "metadata")
_NAMED = 5


class Literal:
    def __init__(self, wanted: str) -> None:
        self._folded = folded(wanted)
        self._words = set(text.words(wanted))

    def is_in(self, content: str) -> bool:
        return self._folded in folded(content)

    def is_only_inside_words_of(self, content: str) -> bool:
        """For a text that holds it: whether it is there only as a part of longer words."""
        return not self._words.issubset(text.words(content, single_characters=True))

    def field_in(self, record: Record) -> str | None:
        """The name of the first field that holds it, of all that a caller can write."""
        for name, value in _fields(record):
            if any(map(self.is_in, _texts(value))):
                return name
        return None


def texts_of(record: Record) -> Iterator[str]:
    """All that a caller can write in it."""
    for _, value in _fields(record):
        yield from _texts(value)


def inside_words_notice(names: list[str]) -> str:
    """A warning about the things that matched only inside longer words; empty if there are none."""
    if not names:
        return ""
    return f"The text matched only inside longer words in {text.shorten(listed(names, _NAMED), 500)}."


def listed(names: list[str], most: int) -> str:
    """The first names, with a count of the others."""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return ", ".join(names)


def _fields(record: Record) -> Iterator[tuple[str, Any]]:
    yield from ((name, getattr(record, name)) for name in _FIELDS)
    # An entity's other parts are all in its content.
    match record.details:
        case Entity(attributes=attributes):
            yield "attributes", attributes
        case SavedItem(session=session):
            yield "session", session
        case SavedFile(data=str(data)):
            yield "file", base64.b64decode(data).decode(errors="replace")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
