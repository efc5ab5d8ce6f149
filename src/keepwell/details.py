"""What only one kind of record has. Each is stored as the JSON object of its fields."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from keepwell.keys import compact_json, entity_key


@dataclass(frozen=True)
class Details:
    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**values)


@dataclass(frozen=True)
class Relation:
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
        """What two relations share when they are the same."""
        return self.type.casefold(), self.target_key

    def as_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = {"type": self.type, "target": self.target}
        if self.order:
            values["order"] = list(self.order)
        return values


@dataclass(frozen=True)
class Entity(Details):
    name: str
    entity_type: str | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    observations: tuple[str, ...] = ()
    relations: tuple[Relation, ...] = ()
    # Its place in server-memory's list of entities.
    order: tuple[float, ...] = ()
    # It exists only to hold relations, since in server-memory one may start at a name that is no entity.
    implied: bool = False
    # How often each part, by its digest, has gone or come back; odd means gone. It tells an import what was forgotten.
    flips: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Missing and null fields are empty, and keys that are no fields are passed over."""
        return cls(
            values["name"],
            values.get("entity_type"),
            values.get("attributes") or {},
            tuple(values.get("observations") or ()),
            tuple(map(Relation.from_dict, values.get("relations") or ())),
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

    def merged(self, other: "Entity", *, overwrite: bool = True) -> Self:
        """With all that `other` adds. Where both have a type or an attribute, `overwrite` lets the other's win."""
        attributes = {**self.attributes, **{k: v for k, v in other.attributes.items() if v is not None}}
        entity_type = other.entity_type or self.entity_type
        if not overwrite:
            attributes |= self.attributes
            entity_type = self.entity_type or other.entity_type
        held = {relation.link for relation in self.relations}
        added: dict[tuple[str, str], Relation] = {}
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

    def describe(self) -> str:
        """The text that a search finds it by."""
        title = self.name
        if self.entity_type:
            title += f" ({self.entity_type})"
        relations = [f"{relation.type} {relation.target}" for relation in self.relations]
        facts = [*self.attribute_texts().values(), *self.observations, *relations]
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
class Checkpoint(Details):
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


BY_KIND: Mapping[str, type[Details]] = {
    "entity": Entity,
    "buffered": SavedItem,
    "checkpoint": Checkpoint,
    "file": SavedFile,
    "token": Token,
    "grant": OAuthGrant,
}
