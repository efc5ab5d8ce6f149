"""Entities in a draft. A record's `entity` is the truth, and its `content` is that written out for search."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from keepwell import limits
from keepwell.details import Entity, Relation
from keepwell.errors import InvalidInput
from keepwell.keys import entity_key
from keepwell.model import Filters, Record
from keepwell.operations import records
from keepwell.operations.entities import entity_parts
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot


def find(draft: Draft, name: str) -> Record | None:
    return next(draft.with_key(entity_key(name)), None)


def merge(draft: Draft, addition: Entity, **fields: Any) -> Record:
    """Add to the entity of this name, or make it. `fields` are those of a `Record`."""
    known = find(draft, addition.name)
    entity = known.entity if known else Entity(addition.name)
    return save(draft, known, entity.merged(addition), **fields)


def save(draft: Draft, known: Record | None, entity: Entity, **fields: Any) -> Record:
    """Write the entity as a new revision of `known`, or as a new record."""
    content = content_of(entity)
    if known:
        entity = entity_parts.with_flips(known.entity, entity)
        return records.revise(draft, known, {**fields, "content": content, "details": entity})
    # A name keeps its id for good, so that no undo or restore can leave two entities with one name.
    fields["id"] = draft.snapshot.earlier_id(entity_key(entity.name)) or fields.get("id")
    return draft.put(Record.new("entity", content, draft.now, details=entity, **fields), "created")


def content_of(entity: Entity) -> str:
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


def drop_relations(draft: Draft, source: Record, is_unwanted: Callable[[Relation], bool]) -> None:
    """An entity that existed only to hold them goes with the last."""
    kept = tuple(relation for relation in source.entity.relations if not is_unwanted(relation))
    if kept or is_node(source):
        save(draft, source, replace(source.entity, relations=kept))
    else:
        draft.hide(source.id)
