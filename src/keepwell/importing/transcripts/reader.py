"""What the readers of all clients' transcripts share."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.importing import speech
from keepwell.importing.kinds import ATTACHMENTS, NOTICES, THINKING, TOOLS
from keepwell.keys import digest

Entry = Mapping[str, Any]


class Turn(NamedTuple):
    """One thing that the user or the assistant said."""

    role: str
    # With its private passages, which earlier versions stored and made its id from.
    uncut: str
    # The same in every transcript that is resumed or forked from this one.
    uuid: str | None = None
    session: str | None = None
    occurred_at: datetime | None = None
    cwd: str | None = None
    branch: str | None = None
    # The number of its entry in the file.
    entry: int = 0

    @property
    def content(self) -> str:
        """What may be kept of it."""
        return speech.without_private(self.uncut)

    def as_message(self) -> dict[str, Any]:
        """For `add_messages`. An import stores the same fields, so neither repeats what the other has kept."""
        moment = self.occurred_at and times.show(self.occurred_at)
        return {"role": self.role, "content": self.content, "author": self.role, "occurred_at": moment}


class Reader:
    """Takes one transcript's entries in order, and collects its turns."""

    format: ClassVar[str]

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.passed_over: Counter[str] = Counter()
        self.session: str | None = None
        self.cwd: str | None = None
        self.branch: str | None = None
        self.entry = 0
        self._abandoned: set[int] = set()

    @staticmethod
    def matches(entry: Entry) -> bool:
        """True if only this client writes such an entry."""
        raise NotImplementedError

    def take(self, entry: Entry, number: int) -> None:
        """Read the next entry. One of an unknown kind adds nothing."""
        self.entry = number
        self._read(entry)

    def abandoned(self) -> set[int]:
        """The places in `turns` of what the user took back by rewinding."""
        return self._abandoned

    def _read(self, entry: Entry) -> None:
        raise NotImplementedError

    def _say(self, role: str, texts: list[str], uuid: object = None, moment: datetime | None = None) -> None:
        spoken = "\n\n".join(filter(None, map(speech.without_injected, texts)))
        if spoken:
            self.turns.append(
                Turn(role, spoken, text_in(uuid), self.session, moment, self.cwd, self.branch, self.entry)
            )
        elif any(texts):
            self.passed_over[NOTICES] += 1

    def _chained(self, root: str | None, texts: list[str]) -> str | None:
        """For clients that give no ids: one made of all that was said so far, which a fork shares until it differs."""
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


def fields_in(value: object) -> Entry:
    """The value if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def text_in(value: object) -> str | None:
    """The value if it is text, and not empty."""
    if isinstance(value, str) and value:
        return speech.HALF_CHARACTER.sub("\ufffd", value)
    return None


def moment_in(entry: Entry) -> datetime | None:
    """The entry's `timestamp`, if that is a time."""
    try:
        return times.parse_optional(text_in(entry.get("timestamp")), "timestamp")
    except InvalidInput:
        return None
