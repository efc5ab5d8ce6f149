"""An entity as a set of parts, so that two versions of it can be merged part by part."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal, NamedTuple, TypeVar

from keepwell.details import Entity
from keepwell.keys import digest

T = TypeVar("T")

# The latest. An attribute that changes daily would otherwise grow its entity for ever.
_FLIPS_KEPT = 500


class Part(NamedTuple):
    field: Literal["type", "attribute", "observation", "relation"]
    value: Any
    # An attribute's name.
    name: str = ""

    @property
    def place(self) -> tuple[str, str] | None:
        """What two parts share when an entity can have only one of them."""
        if self.field in ("type", "attribute"):
            return self.field, self.name
        return None


def parts_of(entity: Entity) -> dict[str, Part]:
    """The entity's parts in order, each under a short digest that is the same in every store."""
    parts = [Part("attribute", value, name) for name, value in entity.attributes.items()]
    parts += [Part("observation", text) for text in entity.observations]
    parts += [Part("relation", relation) for relation in entity.relations]
    if entity.entity_type:
        parts.append(Part("type", entity.entity_type))
    return {_digest(part): part for part in parts}


def with_parts(entity: Entity, parts: Iterable[Part]) -> Entity:
    """The entity with these parts and no others. Of two for one place, the later stays."""
    parts = list(parts)
    types = [part.value for part in parts if part.field == "type"]
    return replace(
        entity,
        entity_type=next(reversed(types), None),
        attributes={part.name: part.value for part in parts if part.field == "attribute"},
        observations=tuple(part.value for part in parts if part.field == "observation"),
        relations=tuple(part.value for part in parts if part.field == "relation"),
    )


def with_flips(before: Entity, after: Entity) -> Entity:
    """`after`, noting the parts that have gone or come back since `before`, so that an export can tell of them."""
    if after.flips == before.flips:
        # What both have has not flipped, and a large entity's digests take longer than the rest of its write.
        had, has = parts_of(_apart_from(before, after)), parts_of(_apart_from(after, before))
    else:
        had, has = parts_of(before), parts_of(after)
    flips = dict(after.flips)
    for key in had | has:
        count = flips.get(key, 0)
        if (key in has) == bool(count % 2):
            flips.pop(key, None)
            flips[key] = count + 1
    return replace(after, flips=dict(list(flips.items())[-_FLIPS_KEPT:]))


def without_forgotten(entity: Entity, other: Entity) -> Entity:
    """The entity without the parts that the other version of it has dropped."""
    flips = {key: max(entity.flips.get(key, 0), other.flips.get(key, 0)) for key in {**entity.flips, **other.flips}}
    kept = (part for key, part in parts_of(entity).items() if flips.get(key, 0) % 2 == 0)
    return replace(with_parts(entity, kept), flips=flips)


def joined(older: Entity, newer: Entity) -> Entity:
    """What either version has added and neither has dropped. The newer one's type and attributes win."""
    older, newer = without_forgotten(older, newer), without_forgotten(newer, older)
    old, new = parts_of(older), parts_of(newer)
    taken = {part.place for part in new.values() if part.place}
    added = {key: part for key, part in old.items() if key not in new and part.place not in taken}
    if not added:
        return newer
    parts = new | added
    if parts.keys() == old.keys():
        return with_parts(newer, old.values())
    # Where the two part ways, the order comes from the parts alone, so that it is the same in every store.
    order = []
    for field in ("type", "attribute", "observation", "relation"):
        first = [key for key, part in old.items() if part.field == field and key in parts]
        second = [key for key, part in new.items() if part.field == field]
        shared = [pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]
        order += shared + sorted({*first, *second} - set(shared), key=lambda key: repr(parts[key]))
    return with_parts(newer, (parts[key] for key in order))


def _apart_from(entity: Entity, other: Entity) -> Entity:
    return replace(
        entity,
        observations=_not_among(entity.observations, other.observations),
        relations=_not_among(entity.relations, other.relations),
    )


def _not_among(items: tuple[T, ...], others: tuple[T, ...]) -> tuple[T, ...]:
    # Usually one only adds to the other.
    if items[: len(others)] == others[: len(items)]:
        return items[len(others) :]
    known = set(others)
    return tuple(item for item in items if item not in known)


def _digest(part: Part) -> str:
    value = part.value
    if part.field == "relation":
        value = [value.type, value.target_key]
    return digest(part.field, part.name, value)[:12]
