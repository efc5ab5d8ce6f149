"""What a reader yields, and the ids and size limits of those items. A reader neither validates nor stores.

It raises `InvalidInput` if the source cannot be read at all, and yields `Skipped` for one record that cannot.
`where` names a record's place for the user, such as `notes.csv line 7`, and never holds its text.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from keepwell.importing.transcripts.reader import ToolCall
from keepwell.keys import digest

if TYPE_CHECKING:
    from keepwell.importing.digests import Work

# The sizes past which an import is refused. `docs/import-export.md` lists them for users.

# One line or one JSON record, such as a whole conversation.
RECORD_CHARS = 50_000_000
# Its brackets and commas: parsed, each value takes up to a hundred bytes however short its text.
RECORD_VALUES = 2_000_000
FILES = 200_000
UNPACKED_BYTES = 10_000_000_000
# Real exports shrink by less than 50 to 1.
UNPACKED_RATIO = 500
UNPACKED_BYTES_AT_ANY_RATIO = 50_000_000


class NotesFile(NamedTuple):
    """A file whose lines are memories. A reader yields it after the last of them."""

    name: str
    # Empty for standard input.
    path: str
    # Its name says what it is about, as `CLAUDE.md` does not.
    has_own_name: bool


class NoteLine(NamedTuple):
    """The place of a memory in a file of notes."""

    file: NotesFile
    # The start of its text, which comes from its headings and its lead-in.
    lead: str


@dataclass(slots=True)
class Note:
    """A memory. With a `role`, and a session among its arguments, it is a message."""

    where: str
    # The arguments of `store_memory`. Without `occurred_at`, it is dated by `created_at`.
    arguments: dict[str, Any]
    # The source's id for it, by which a later import recognises it even after an edit. It starts with the source's
    # name, as in `mem0:ID`, so that it cannot clash with another source's id.
    origin: str | None = None
    # The source's user, which becomes the namespace.
    owner: str | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    role: str | None = None
    # It comes from a chat, so credentials are removed from it.
    is_chat: bool = False
    line: NoteLine | None = None
    # Its text before private passages or credentials were taken out, if any were.
    written: str | None = None
    # The ids that earlier releases gave it; see `formats/former_ids.py`.
    former_ids: Sequence[str] = ()
    # Its text and `occurred_at` as version 0.2 read them, which give one more such id.
    read_before: tuple[str, datetime | None] | None = None


@dataclass(slots=True)
class ChatMessage:
    """What was said in a conversation. `messages.Conversation` makes them."""

    where: str
    session: str
    role: str
    content: str
    # Its role and its text without spaces, with how often the session had those before. If it is one of several
    # messages in a reply, a second item says the same of the whole reply.
    sayings: list[tuple[tuple[str, str], int]]
    # The source's name, its id there, and which part of it this is.
    origin: tuple[str, str, int] | None
    occurred_at: datetime | None
    # How often the session had the same text at the same time before.
    said_at_once: int
    created_at: datetime | None
    metadata: Mapping[str, Any]
    owner: str | None
    id: str = ""
    # The ids that earlier releases gave it; see `formats/former_ids.py`.
    former_ids: Sequence[str] = ()
    # The id of the fact that version 0.1 mistook it for.
    misread_id: str | None = None
    # The tool calls made after it. They go into the session's digest and failures, and are not stored.
    calls: Sequence[ToolCall] = ()

    @property
    def said_before(self) -> int:
        """How often the session had the same text before."""
        return self.sayings[0][1]

    def place_id(self, session: str, saying: int = 0) -> str:
        """Return the id that it has if a hook captured it before the transcript contained it."""
        return imported_id("hook", session, *self.sayings[saying])

    def origin_id(self, session: str) -> str:
        """Return the id that is made from the source's id for it and the session's name."""
        assert self.origin
        source, id, part = self.origin
        return by_origin(self.owner, f"{source}:{session}:{id}:{part}")


@dataclass(slots=True)
class ImportedEntity:
    """An entity, or more about one. The fields are those of `store_entity`."""

    where: str
    name: str
    entity_type: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    observations: Sequence[str] = ()
    relations: Sequence[Mapping[str, str]] = ()
    tags: Sequence[str] = ()
    owner: str | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None


@dataclass(slots=True)
class ExportedLine:
    """A line of `keepwell export`."""

    where: str
    values: dict[str, Any]
    # Its file. Two lines of one export are two memories, however alike.
    export: str
    owner: str | None = None


@dataclass(slots=True)
class Skipped:
    """A record that is left out."""

    where: str
    reason: str


@dataclass(slots=True)
class Notice:
    """Something the user should know about the source as a whole, as a full sentence."""

    text: str


@dataclass(slots=True)
class Counted:
    """Something that holds no memory and is passed over, such as a tool call. `what` is a plural."""

    what: str
    count: int = 1


@dataclass(slots=True)
class InProject:
    """The items that follow belong to the project in this folder. With None, they belong to no project."""

    folder: str | None
    # A log of prompts names no folder, so its sessions go where their transcripts went.
    session: str | None = None


@dataclass(slots=True)
class SessionEnd:
    """It follows the messages of a coding session, whose digest and failures can then be stored."""

    work: "Work"


Storable = Note | ChatMessage | ImportedEntity | ExportedLine
Item = Storable | InProject | SessionEnd | NotesFile | Skipped | Notice | Counted


def imported_id(*parts: object) -> str:
    """Make an id from these JSON values, the same in every import. Stores contain them, so this must never change."""
    # Longer than a random id, because two that clashed would be taken for one memory.
    return "i" + base64.b32encode(bytes.fromhex(digest(*parts))).decode().lower()[:12]


def by_text(
    content: str,
    kind: str = "long_term",
    author: str | None = None,
    session: str | None = None,
    role: str | None = None,
    dated: datetime | None = None,
    repeats: int = 0,
) -> str:
    """Make the id of a memory that has no id at its source."""
    return imported_id((kind, content, author, session, role, dated and dated.isoformat()), repeats)


def by_origin(owner: str | None, origin: str, clashing: str | None = None) -> str:
    """Make an id from the source's id. `clashing` is the memory's text, if another memory has the same id."""
    return imported_id(ascii((owner, origin)), clashing)


def counted(counts: Mapping[str, int]) -> list[Counted]:
    """Turn a reader's counts into items, without those that are zero."""
    return [Counted(what, count) for what, count in counts.items() if count]
