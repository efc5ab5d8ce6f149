"""The plain values that the log is made of."""

import json
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

from keepwell import times
from keepwell.keys import compact_json, digest, entity_key

MEMORY_TYPES = ("long_term", "short_term", "episodic", "entity")
# Records of these kinds describe the log rather than the user's memory, so a restore leaves them alone.
BOOKKEEPING_KINDS = ("checkpoint", "file", "token", "grant", "sync")
# The changes after which a record is no longer visible.
HIDING_CHANGES = frozenset({"deleted", "superseded", "evicted", "expired", "compressed", "erased"})
# The fields that hold a writer's free text, and so may hold a credential or something to be erased.
TEXT_FIELDS = ("content", "source", "topic", "cues", "tags", "category", "metadata")

_ID_ALPHABET = "abcdefghjkmnpqrstuvwxyz23456789"
# A body of format 2 keeps these among its details.
_NESTED_FIELDS = ("topic", "cues", "pinned", "confirmed_at", "written_by", "token_id", "supersedes")
_POSITION_BITS = 20

D = TypeVar("D", bound="Details")


@dataclass(frozen=True)
class Details:
    """What only one kind of record has. It is stored as the JSON object of its fields."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**values)


@dataclass(frozen=True)
class EntityRelation:
    type: str
    target: str
    # Its place in server-memory's list of relations.
    order: tuple[float, ...] = ()

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(values["type"], values["target"], tuple(values.get("order", ())))

    @cached_property
    def target_key(self) -> str:
        return entity_key(self.target)

    @cached_property
    def link(self) -> tuple[str, str]:
        """A key that is equal for two relations of the same type to the same target."""
        return self.type.casefold(), self.target_key

    def as_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = {"type": self.type, "target": self.target}
        if self.order:
            values["order"] = list(self.order)
        return values


@dataclass(frozen=True)
class EntityDetails(Details):
    name: str
    entity_type: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    observations: tuple[str, ...] = ()
    relations: tuple[EntityRelation, ...] = ()
    # Its place in server-memory's list of entities.
    order: tuple[float, ...] = ()
    # It exists only to hold relations, since in server-memory one may start at a name that is no entity.
    implied: bool = False
    # How often each part, by its digest, was removed or came back. An odd count means that it is gone, which is how an
    # import knows what was forgotten.
    flips: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Missing and null fields are empty, and keys that are no fields are passed over."""
        return cls(
            values["name"],
            values.get("entity_type"),
            values.get("attributes") or {},
            tuple(values.get("observations") or ()),
            tuple(map(EntityRelation.from_dict, values.get("relations") or ())),
            tuple(values.get("order") or ()),
            bool(values.get("implied")),
            values.get("flips") or {},
        )

    def as_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = {
            "name": self.name,
            "attributes": dict(self.attributes),
            "observations": list(self.observations),
            "relations": [relation.as_dict() for relation in self.relations],
            "entity_type": self.entity_type,
        }
        if self.order:
            values["order"] = list(self.order)
        if self.implied:
            values["implied"] = True
        if self.flips:
            values["flips"] = dict(self.flips)
        return values

    def merged(self, other: "EntityDetails", *, overwrite: bool = True) -> Self:
        """This entity with all that `other` adds. With `overwrite`, the other's type and attributes win."""
        attributes = {**self.attributes, **{k: v for k, v in other.attributes.items() if v is not None}}
        entity_type = other.entity_type or self.entity_type
        if not overwrite:
            attributes |= self.attributes
            entity_type = self.entity_type or other.entity_type
        held = {relation.link for relation in self.relations}
        added: dict[tuple[str, str], EntityRelation] = {}
        for relation in other.relations:
            if relation.link not in held:
                added.setdefault(relation.link, relation)
        return replace(
            self,
            entity_type=entity_type,
            attributes=attributes,
            observations=self.observations + _new_among(other.observations, self.observations),
            relations=(*self.relations, *added.values()),
        )

    def attribute_texts(self) -> dict[str, str]:
        """Each attribute as `name=value`, by its name."""
        return {k: f"{k}={v if isinstance(v, str) else compact_json(v)}" for k, v in self.attributes.items()}

    def facts(self) -> list[str]:
        """Its attributes, observations and relations, each as a short text."""
        relations = [f"{relation.type} {relation.target}" for relation in self.relations]
        return [*self.attribute_texts().values(), *self.observations, *relations]

    def describe(self) -> str:
        """The text that a search finds it by."""
        return self._description

    @cached_property
    def _description(self) -> str:
        title = self.name
        if self.entity_type:
            title += f" ({self.entity_type})"
        facts = self.facts()
        if not facts:
            return title
        return f"{title}: {'; '.join(facts)}"


def _new_among(items: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
    # Looking for a few takes less time than making a set of many.
    held = known if len(items) < 4 else set(known)
    return tuple(item for item in dict.fromkeys(items) if item not in held)


@dataclass(frozen=True)
class SavedItem(Details):
    """A session's copy of a short-term item. The copy's own `session` is the one that saved it."""

    session: str | None


@dataclass(frozen=True)
class CheckpointDetails(Details):
    seq: int
    files: list[str]


@dataclass(frozen=True)
class SavedFile(Details):
    # In base 64; None if there was no such file.
    data: str | None
    mode: int
    replaced_by: str | None


@dataclass(frozen=True)
class Token(Details):
    hash: str
    namespaces: list[str]
    write: bool
    # Never set with `write`, so that a server which does not know this field lets the token only read.
    contribute: bool = False


@dataclass(frozen=True)
class OAuthGrant(Details):
    """What a token's holder approved for a client, and the hashes of the secrets that the client has been given."""

    # The id of the token.
    approved_by: str
    read_only: bool
    client_id: str
    scopes: list[str]
    redirect_uri: str
    # Whether the request named it. If so, the client must name it again with the code.
    names_redirect_uri: bool
    code_challenge: str
    code_hash: str | None = None
    access_hash: str | None = None
    refresh_hash: str | None = None
    used_refresh_hash: str | None = None


_DETAILS_BY_KIND: Mapping[str, type[Details]] = {
    "entity": EntityDetails,
    "buffered": SavedItem,
    "checkpoint": CheckpointDetails,
    "file": SavedFile,
    "token": Token,
    "grant": OAuthGrant,
}


def new_id() -> str:
    # Starts with a letter, so that no client takes it for a number.
    return secrets.choice(_ID_ALPHABET[:23]) + "".join(secrets.choice(_ID_ALPHABET) for _ in range(9))


def body_ref(seq: int, position: int) -> int:
    """The number of a body in its namespace: the commit that holds it, then its place there."""
    return seq << _POSITION_BITS | position


def commit_of(ref: int) -> int:
    return ref >> _POSITION_BITS


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One revision of a memory, or of something kept beside memories, such as a session or a checkpoint."""

    id: str
    kind: str
    content: str
    created_at: datetime
    updated_at: datetime
    occurred_at: datetime
    expires_at: datetime | None = None
    importance: float = 0.5
    quality: float | None = None
    tags: tuple[str, ...] = ()
    category: str | None = None
    author: str | None = None
    session: str | None = None
    role: str | None = None
    source: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    derived_from: tuple[str, ...] = ()
    topic: str | None = None
    cues: tuple[str, ...] = ()
    pinned: bool = False
    # When it takes place or holds, as its writer stated. Each is a day, or a time with its zone.
    starts_at: str | None = None
    ends_at: str | None = None
    repeats: str | None = None
    # The memories that it does not replace, each with a digest of the two texts that were judged.
    also_true: Mapping[str, str] = field(default_factory=dict)
    # The memories that it replaces once its `starts_at` has come.
    will_supersede: tuple[str, ...] = ()
    # When it was last stored again, after a later memory like it.
    confirmed_at: datetime | None = None
    # When an edit last changed the dates that its text names. "Tomorrow" counts from then.
    stated_at: datetime | None = None
    # The name of the token that wrote this text. Only `SignedDraft` sets it, or an import that carries it over.
    written_by: str | None = None
    # That token's id, since two can share a name. It means nothing outside this store, so only a body holds it.
    token_id: str | None = field(default=None, compare=False)
    # What an imported record superseded in another store, and when, to pass that on.
    supersedes: Mapping[str, str] = field(default_factory=dict)
    # A merge made this version of an entity out of two others, and it has the later one's `updated_at`.
    joined: bool = False
    details: Details | None = None

    @classmethod
    def new(cls, kind: str, content: str, now: datetime, **given: Any) -> Self:
        defaults = {"id": new_id(), "created_at": now, "updated_at": now, "occurred_at": now}
        defaults["importance"] = 0.8 if kind == "long_term" else 0.5
        return cls(kind=kind, content=content, **defaults | {k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]

    @property
    def key(self) -> str:
        """A key that is equal for two entities with one name, or two memories with the same text and origin."""
        if self.kind == "entity":
            return entity_key(self.entity.name)
        return digest(self.kind, self.content, self.author, self.session)

    @property
    def entity(self) -> EntityDetails:
        return self.details_as(EntityDetails)

    def details_as(self, shape: type[D]) -> D:
        """The details of a record whose kind the caller knows."""
        assert isinstance(self.details, shape)
        return self.details

    @property
    def known_at(self) -> datetime:
        """When it occurred or was stored, whichever is earlier."""
        return min(self.occurred_at, self.created_at)

    @property
    def said_at(self) -> datetime:
        """The time from which words such as "tomorrow" in its text count."""
        return self.stated_at or self.known_at

    @property
    def start(self) -> datetime | None:
        return times.parse_stated(self.starts_at, "starts_at") if self.starts_at else None

    @property
    def end(self) -> datetime | None:
        return times.parse_stated(self.ends_at, "ends_at", end=True) if self.ends_at else None

    def is_at_time_of(self, other: "Record") -> bool:
        """False if the two state different starts, or with no start, different ends."""
        own, theirs = self.starts_at or self.ends_at, other.starts_at or other.ends_at
        return own is None or theirs is None or own == theirs

    def has_started(self, now: datetime) -> bool:
        start = self.start
        return start is None or start <= now

    def has_ended(self, now: datetime) -> bool:
        end = self.end
        return end is not None and end < now

    def is_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def as_dict(self, names: tuple[str, ...] = ()) -> dict[str, Any]:
        """The fields that are not empty, as JSON values: those named, or else all."""
        values: dict[str, Any] = {}
        for name in names or _RECORD_FIELDS:
            value = getattr(self, name)
            if value is None:
                continue
            if isinstance(value, datetime):
                value = times.show(value)
            elif isinstance(value, tuple):
                value = list(value)
            elif isinstance(value, Details):
                value = value.as_dict()
            if value is not False and value not in ([], {}):
                values[name] = value
        return values

    def encode(self) -> str:
        """The body that `decode` reads back."""
        values = self.as_dict()
        if self.token_id:
            values["token_id"] = self.token_id
        return compact_json(values)

    @classmethod
    def decode(cls, body: str) -> Self:
        """Raises `ValueError`, `TypeError` or `KeyError` if the body is damaged."""
        values = json.loads(body)
        details = values.pop("details", {})
        for name in _NESTED_FIELDS:
            if name in details:
                values[name] = details.pop(name)
        if details:
            values["details"] = _DETAILS_BY_KIND[values["kind"]].from_dict(details)
        for name in _TIME_FIELDS:
            if name in values:
                values[name] = datetime.fromisoformat(values[name])
        for name in _TUPLE_FIELDS:
            values[name] = tuple(values.get(name, ()))
        # Earlier formats marked a joined entity by an odd microsecond.
        if values["kind"] == "entity" and values["updated_at"].microsecond % 2:
            values["joined"] = True
        return cls(**values)


_RECORD_FIELDS = tuple(item.name for item in fields(Record) if item.name != "token_id")
_TIME_FIELDS = tuple(item.name for item in fields(Record) if item.type in (datetime, datetime | None))
_TUPLE_FIELDS = tuple(item.name for item in fields(Record) if item.default == ())


class Change(NamedTuple):
    """What one commit did to one record. A hiding change refers to the body that it hid."""

    id: str
    ref: int
    change: str
    successor: str | None = None


@dataclass(frozen=True, slots=True)
class Commit:
    """One step of a namespace's log. The header holds ids and numbers; all user text is in `bodies`."""

    seq: int
    # Random, so that a writer whose acknowledgement was lost can tell whether the commit at `seq` is its own.
    nonce: str
    at: datetime
    changes: tuple[Change, ...] = ()
    # Refs of earlier bodies that this commit erases or prunes.
    blanks: tuple[int, ...] = ()
    # Encoded records by ref. A blanked body is absent.
    bodies: Mapping[int, str] = field(default_factory=dict)
    # The name of the token that made it; None for the store's owner.
    by: str | None = None
    # Refs of earlier bodies that this commit prunes, but that stay in the log because a later body only adds to them.
    retired: tuple[int, ...] = ()
    # How it arrived, such as "page" or an MCP client's name. A client names itself, so this grants nothing.
    via: str | None = None

    def header(self) -> str:
        changes = [change if change.successor else change[:3] for change in self.changes]
        values = {"nonce": self.nonce, "at": times.show(self.at), "changes": changes, "blanks": self.blanks}
        if self.by:
            values["by"] = self.by
        if self.via:
            values["via"] = self.via
        if self.retired:
            values["retired"] = self.retired
        return compact_json(values)

    @classmethod
    def from_header(cls, seq: int, header: str, bodies: Mapping[int, str]) -> Self:
        values = json.loads(header)
        changes = tuple(Change(*change) for change in values["changes"])
        at = datetime.fromisoformat(values["at"])
        blanks, retired = tuple(values["blanks"]), tuple(values.get("retired", ()))
        return cls(seq, values["nonce"], at, changes, blanks, bodies, values.get("by"), retired, values.get("via"))


@dataclass(frozen=True, slots=True, kw_only=True)
class Filters:
    """Conditions on visible records, combined with AND."""

    kinds: tuple[str, ...] = MEMORY_TYPES
    tags: tuple[str, ...] = ()
    category: str | None = None
    author: str | None = None
    session: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    min_quality: float | None = None
    messages_only: bool = False
    topic: str | None = None
    cues: tuple[str, ...] = ()
    pinned_only: bool = False
    written_by: str | None = None
    # Records that had neither occurred nor been stored by this time are left out.
    known_by: datetime | None = None
    # Records that by this time have expired, or have been replaced by a change announced ahead, are left out.
    unexpired_at: datetime | None = None
    # A search or a list also takes in what has been superseded.
    superseded_too: bool = False
