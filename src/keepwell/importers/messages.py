"""The messages of one conversation, as notes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from keepwell import limits
from keepwell.importers.items import Note


@dataclass
class Conversation:
    source: str
    name: str
    # The last time that is known, which dates a message that has none.
    latest: datetime | None = None
    title: str | None = None
    owner: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def message(
        self, where: str, role: str, text: str, id: str | None = None, moment: datetime | None = None
    ) -> Iterator[Note]:
        self.latest = moment or self.latest
        metadata = {**self.metadata, **({"title": self.title} if self.title else {})}
        for number, part in enumerate(parts(text)):
            arguments = {
                "content": part,
                "author": role,
                "session": self.name,
                "occurred_at": moment,
                "metadata": metadata,
            }
            origin = id and f"{self.source}:{self.name}:{id}:{number}"
            yield Note(where, arguments, origin, self.owner, self.latest, role=role)


def parts(text: str, size: int = limits.CONTENT_CHARS) -> Iterator[str]:
    """A text that is too long for one memory, in pieces that end at a line or a word."""
    start = 0
    while start < len(text):
        end = start + size
        if end < len(text):
            end = next((at + 1 for mark in "\n " if (at := text.rfind(mark, end - size // 2, end)) >= 0), end)
        part = text[start:end].strip()
        if part:
            yield part
        start = end
