"""A version of a memory: what became of it, and which other versions its writer had seen.

Versions are named by the commit that made them, never by the machine, so a copied store needs no special care. Which of
two came first is told by `seen`. A clock only helps to choose between two that were made apart.
"""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

from keepwell.keys import digest
from keepwell.model import Record
from keepwell.operations import entity_parts
from keepwell.storage.draft import Draft
from keepwell.storage.index.changes import Step
from keepwell.storage.index.snapshot import Snapshot

KIND = "sync"
# The id of the record that holds a memory's version. As one of its attachments, it goes when the memory is erased.
SUFFIX = "~sync"
# These follow from one machine's own limits, so they make no version.
LOCAL_CHANGES = frozenset({"evicted", "expired"})
_LOSER = re.compile(r"\.v[0-9a-f]{20}$")
# Its order and names are part of what `fields_key` has stored.
_PLAIN_FIELDS = ("tags", "category", "metadata", "author", "session", "quality", "source", "topic", "cues", "pinned")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, kw_only=True)
class Version:
    # Milliseconds in 12 hex digits, higher than in any name it has seen, then 8 digits that set it apart.
    name: str
    # Its own name is among them.
    seen: frozenset[str]
    # How often it has been deleted or brought back, so odd while it is deleted.
    turns: int = 0
    # The change that hides it, if any.
    hidden: str | None = None
    successor: str | None = None
    # The version that wrote its body, and for an entity those that added each part.
    edit: str
    parts: Mapping[str, str] = field(default_factory=dict)
    # Other ids that its writer had for the same text, and kept apart from it.
    apart: tuple[str, ...] = ()

    @property
    def rank(self) -> tuple[int, str]:
        """One order on every machine, in which a version is above all that it has seen."""
        return self.turns, self.name

    @property
    def is_deleted(self) -> bool:
        """Somebody has deleted, superseded or compressed it."""
        return self.turns % 2 == 1

    @property
    def is_united(self) -> bool:
        """A sync hid it as a second id of one fact. That is nobody's decision, so any edit overrules it."""
        return self.hidden == "superseded" and not self.is_deleted

    @property
    def at(self) -> datetime:
        return _EPOCH + timedelta(milliseconds=int(self.name[:12], 16))

    def followed(self, *origin: object, at: float = 0, **changed: Any) -> Self:
        """The next version. The same `origin` gives the same name on every machine."""
        name = _name(max(round(at * 1000), int(max(self.seen)[:12], 16) + 1), *origin)
        return replace(self, name=name, seen=self.seen | {name}, **changed)

    def as_dict(self) -> dict[str, Any]:
        """Without what is empty or goes without saying, which `from_dict` puts back."""
        values = vars(self) | {"seen": sorted(self.seen - {self.name})}
        if self.edit == self.name:
            del values["edit"]
        return {name: value for name, value in values.items() if value}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        name = values["name"]
        made = {"seen": frozenset([name, *values.get("seen", ())]), "apart": tuple(values.get("apart", ()))}
        return cls(**{"edit": name, **values, **made})


class Held(NamedTuple):
    """The version that this store has of a memory."""

    version: Version
    # The commit with which it came to be here.
    since: int
    # The link to a folder through which it came; None if it was made here.
    via: str | None = None
    is_saved: bool = False


def saved(snapshot: Snapshot, id: str) -> tuple[Held | None, int]:
    """The version that a sync last noted, and the commit up to which that takes account of the memory's changes."""
    record = snapshot.get(id + SUFFIX)
    if record is None:
        return None, 0
    noted = record.metadata
    return Held(Version.from_dict(noted["version"]), noted["since"], noted.get("via"), True), noted["seq"]


def save(draft: Draft, id: str, held: Held) -> None:
    """Note a version in the commit that applies or sends it, so that a crash cannot part the two."""
    noted = {"version": held.version.as_dict(), "since": held.since, "via": held.via, "seq": draft.seq}
    draft.put(Record.new(KIND, "", draft.now, id=id + SUFFIX, metadata=noted))


def current(snapshot: Snapshot, id: str, steps: list[Step]) -> Held | None:
    """The noted version, followed by one for each of the memory's `steps` since."""
    successor = None
    for step in steps:
        if step.change == "erased":
            return Held(_first(id, step, step.at, hidden="erased", successor=successor), step.seq, is_saved=True)
        successor = step.successor
    held, noted_at = saved(snapshot, id)
    ref = None
    for step in steps:
        if step.seq > noted_at and step.change not in LOCAL_CHANGES:
            held = Held(_after(held.version if held else None, snapshot, id, step, ref), step.seq)
        ref = step.ref
    return held


def says_the_same(one: Record, other: Record) -> bool:
    """True if they differ only in when and by whom they were written."""

    def bare(record: Record) -> dict[str, Any]:
        fields = record.as_dict()
        if record.occurred_at == record.created_at:
            del fields["occurred_at"]
        return fields | dict.fromkeys(("id", "created_at", "updated_at", "confirmed_at", "written_by", "supersedes"))

    return bare(one) == bare(other)


def fields_key(entity: Record) -> str:
    """Stands for what an entity has as any memory does, such as its tags. Together these count as one more part."""
    return digest(entity.importance, [getattr(entity, name) for name in _PLAIN_FIELDS], str(entity.expires_at))[:12]


def loser_id(id: str) -> str:
    """A new id under which the losing side of a conflict is kept, as something that the memory superseded."""
    return f"{id[:70]}.v{secrets.token_hex(10)}"


def is_loser(id: str) -> bool:
    """Whether `loser_id` made this id."""
    return bool(_LOSER.search(id))


def _after(before: Version | None, snapshot: Snapshot, id: str, step: Step, last_ref: int | None) -> Version:
    record = snapshot.body(step.ref)
    if before:
        version = before.followed(id, step.nonce, at=step.at)
    else:
        # An import of an old export is not a later edit.
        version = _first(id, step, min(record.updated_at.timestamp(), step.at) if record else step.at)
    hidden = None if step.shown else step.change
    turns = version.turns + (bool(hidden) != version.is_deleted)
    version = replace(version, turns=turns, hidden=hidden, successor=step.successor)
    if step.ref != last_ref:
        last = snapshot.body(last_ref) if last_ref else None
        # Setting its dates right is no edit, and must not win over one.
        if not (record and last and says_the_same(record, last)):
            version = replace(version, edit=version.name)
    if record and record.kind == "entity":
        # What it had when it was united lives on in its twin, so on its own again it starts afresh.
        known = {} if before and before.is_united else version.parts
        keys = [*entity_parts.parts_of(record.entity), fields_key(record)]
        version = replace(version, parts={key: known.get(key, version.name) for key in keys})
    return version


def _first(id: str, step: Step, at: float, **fields: Any) -> Version:
    name = _name(max(round(at * 1000), 0), id, step.nonce)
    return Version(name=name, seen=frozenset([name]), edit=name, **fields)


def _name(milliseconds: int, *origin: object) -> str:
    return f"{milliseconds:012x}{digest(*origin)[:8]}"
