"""Finding, saving and merging entities in a draft.

A record's `entity` holds the data, and its `content` is the same data as text, for search. To merge two versions of an
entity, each is taken apart into its type, attributes, observations and relations.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal, NamedTuple, TypeVar

from keepwell import limits
from keepwell.errors import InvalidInput
from keepwell.keys import digest, entity_key
from keepwell.model import EntityDetails, EntityRelation, Filters, Record
from keepwell.operations import records
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

T = TypeVar("T")

# Only the latest are kept, or an attribute that changes daily would make its entity grow for ever.
_FLIPS_KEPT = 500
_PART_SEPARATOR = ".o"


class EntityPart(NamedTuple):
    field: Literal["type", "attribute", "observation", "relation"]
    value: Any
    # An attribute's name.
    name: str = ""

    @property
    def place(self) -> tuple[str, str] | None:
        """A key that two parts share if an entity can have only one of them."""
        if self.field in ("type", "attribute"):
            return self.field, self.name
        return None


def parts_of(entity: EntityDetails) -> dict[str, EntityPart]:
    """The entity's parts in order, each under a short digest that is the same in every store."""
    parts = [EntityPart("attribute", value, name) for name, value in entity.attributes.items()]
    parts += [EntityPart("observation", text) for text in entity.observations]
    parts += [EntityPart("relation", relation) for relation in entity.relations]
    if entity.entity_type:
        parts.append(EntityPart("type", entity.entity_type))
    return {_digest(part): part for part in parts}


def part_id(entity_id: str, text: str) -> str:
    return f"{entity_id}{_PART_SEPARATOR}{digest(text)[:6]}"


def owner_id(id: str) -> str | None:
    """For the id of a part, that of its entity."""
    return id.rpartition(_PART_SEPARATOR)[0] or None


def part_texts(entity: EntityDetails) -> dict[str, str]:
    """The text of each part, in the order of the entity's content, with the word for its kind."""
    texts = {entity.entity_type: "type"} if entity.entity_type else {}
    kinds = ["attribute"] * len(entity.attributes) + ["observation"] * len(entity.observations)
    return texts | dict(zip(entity.facts(), kinds + ["relation"] * len(entity.relations), strict=True))


def without(entity: EntityDetails, texts: Collection[str]) -> EntityDetails:
    """The entity without the parts that have these texts."""
    written = entity.attribute_texts()
    return replace(
        entity,
        entity_type=None if entity.entity_type in texts else entity.entity_type,
        attributes={name: value for name, value in entity.attributes.items() if written[name] not in texts},
        observations=tuple(text for text in entity.observations if text not in texts),
        relations=tuple(each for each in entity.relations if f"{each.type} {each.target}" not in texts),
    )


def with_parts(entity: EntityDetails, parts: Iterable[EntityPart]) -> EntityDetails:
    """The entity with only these parts. If two have the same `place`, the later one is kept."""
    parts = list(parts)
    types = [part.value for part in parts if part.field == "type"]
    return replace(
        entity,
        entity_type=next(reversed(types), None),
        attributes={part.name: part.value for part in parts if part.field == "attribute"},
        observations=tuple(part.value for part in parts if part.field == "observation"),
        relations=tuple(part.value for part in parts if part.field == "relation"),
    )


def with_flips(before: EntityDetails, after: EntityDetails) -> EntityDetails:
    """`after`, with a count of each part that was removed or came back since `before`. Exports carry these."""
    if after.flips == before.flips:
        # Skip the parts that both have, because digesting a large entity takes longer than the rest of its write.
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


def without_forgotten(entity: EntityDetails, other: EntityDetails) -> EntityDetails:
    """The entity without the parts that the other version of it has dropped."""
    flips = {key: max(entity.flips.get(key, 0), other.flips.get(key, 0)) for key in {**entity.flips, **other.flips}}
    kept = (part for key, part in parts_of(entity).items() if flips.get(key, 0) % 2 == 0)
    return replace(with_parts(entity, kept), flips=flips)


def merge_versions(older: EntityDetails, newer: EntityDetails) -> EntityDetails:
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
    # After their common start, the order depends only on the parts, so that it is the same in every store.
    order = []
    for field in ("type", "attribute", "observation", "relation"):
        first = [key for key, part in old.items() if part.field == field and key in parts]
        second = [key for key, part in new.items() if part.field == field]
        shared = [pair[0] for pair in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]
        order += shared + sorted({*first, *second} - set(shared), key=lambda key: repr(parts[key]))
    return with_parts(newer, (parts[key] for key in order))


def find(draft: Draft, name: str) -> Record | None:
    return draft.entity(entity_key(name))


def merge(draft: Draft, addition: EntityDetails, **fields: Any) -> Record:
    """Add to the entity of this name, or make it. `fields` are those of a `Record`."""
    known = find(draft, addition.name)
    entity = known.entity if known else EntityDetails(addition.name)
    return save(draft, known, entity.merged(addition), **fields)


def save(draft: Draft, known: Record | None, entity: EntityDetails, **fields: Any) -> Record:
    """Write the entity as a new revision of `known`, or as a new record."""
    content = content_of(entity)
    if known:
        entity = with_flips(known.entity, entity)
        return records.revise(draft, known, {**fields, "content": content, "details": entity})
    # A name keeps its id for good, so that no undo or restore can leave two entities with one name.
    fields["id"] = draft.snapshot.earlier_id(entity_key(entity.name)) or fields.get("id")
    return draft.put(Record.new("entity", content, draft.now, details=entity, **fields), "created")


def content_of(entity: EntityDetails) -> str:
    """Raises `InvalidInput` if the entity is too large to keep."""
    content = entity.describe()
    if len(content) > limits.CONTENT_CHARS:
        raise InvalidInput(
            f"The entity would pass {limits.CONTENT_CHARS:,} characters; keep further details with store_memory."
        )
    return content


def is_node(record: Record) -> bool:
    """False for an entity that exists only to hold relations."""
    entity = record.entity
    return not entity.implied or bool(entity.entity_type or entity.attributes or entity.observations)


def keys_among(snapshot: Snapshot, ids: Sequence[str]) -> set[str]:
    """The keys of whichever of these memories are entities."""
    if len(ids) > 1:
        entity_ids = set(snapshot.ids(Filters(kinds=("entity",))))
        ids = [id for id in ids if id in entity_ids]
    return {record.key for record in map(snapshot.get, ids) if record and record.kind == "entity"}


def unlink(draft: Draft, keys: Collection[str]) -> None:
    """Remove every relation to the names with these keys, as deleting them requires."""
    for linked in draft.snapshot.labelled("target", *keys):
        source = draft.get(linked.id)
        if source:
            drop_relations(draft, source, lambda relation: relation.target_key in keys)


def drop_relations(draft: Draft, source: Record, is_unwanted: Callable[[EntityRelation], bool]) -> None:
    """Remove some of an entity's relations. One that existed only to hold relations is deleted with its last."""
    kept = tuple(relation for relation in source.entity.relations if not is_unwanted(relation))
    if kept or is_node(source):
        save(draft, source, replace(source.entity, relations=kept))
    else:
        draft.hide(source.id)


def _apart_from(entity: EntityDetails, other: EntityDetails) -> EntityDetails:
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


def _digest(part: EntityPart) -> str:
    value = part.value
    if part.field == "relation":
        value = [value.type, value.target_key]
    return digest(part.field, part.name, value)[:12]
