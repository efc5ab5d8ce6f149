"""People, places and things, and the relations between them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from keepwell import text
from keepwell.details import Entity, Relation
from keepwell.errors import InvalidInput
from keepwell.keys import entity_key
from keepwell.model import Filters, Record
from keepwell.operations import cursors
from keepwell.operations.arguments import Count, Json, Name, Relations, Texts
from keepwell.operations.base import Base
from keepwell.operations.deleting import delete_all
from keepwell.operations.entities import entity_pages, entity_records
from keepwell.operations.past import undo
from keepwell.operations.storing import warn
from keepwell.results import Deleted, Entities, EntityStored, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

_ENTITIES = Filters(kinds=("entity",))


async def store_entity(
    memory: Base,
    name: Name,
    entity_type: Name | None = None,
    *,
    attributes: Json | None = None,
    observations: Texts | None = None,
    relations: Relations | None = None,
    forget: Texts | None = None,
    namespace: Name | None = None,
) -> EntityStored:
    """Merge into the entity of this name. `forget` first drops observations, attributes or relation targets."""
    links = tuple(map(Relation.from_dict, relations or ()))
    addition = Entity(name, entity_type, attributes or {}, tuple(observations or ()), links)

    def decide(draft: Draft) -> EntityStored:
        known = entity_records.find(draft, name)
        if forget:
            _forget(draft, known, forget)
        current = draft.get(known.id) if known else None
        record = entity_records.save(draft, current, (current.entity if current else Entity(name)).merged(addition))
        result: EntityStored = {"status": "ok", "id": record.id, "created": known is None}
        if forget:
            result["undo"] = undo.token(draft)
        return result

    result = await memory._add(namespace, decide)
    warn(result, [*addition.observations, *addition.attribute_texts().values()])
    return result


async def get_entities(
    memory: Base,
    name: Name | None = None,
    entity_type: Name | None = None,
    *,
    depth: Count = 0,
    cursor: Name | None = None,
    namespace: Name | None = None,
    whole: bool = True,
) -> Entities:
    """The entities that fit, then those up to `depth` relations away in either direction.

    If no entity has exactly this name, those whose names hold its words fit.
    With `whole` false, they come in pages that a model can read.
    """
    start = cursors.offset(cursor)

    def read(snapshot: Snapshot) -> Entities:
        return entity_pages.page(snapshot, _reach(snapshot, name, entity_type, depth), start, whole=whole)

    return await memory._read(namespace, read)


async def delete_entity(memory: Base, name: Name, *, namespace: Name | None = None) -> Deleted:
    """Delete an entity, and the relations to it."""

    def decide(draft: Draft) -> Deleted:
        known = entity_records.find(draft, name)
        result = delete_all(draft, [known.id] if known else [])
        if not known:
            add_notice(result, f"There is no entity called {name}; get_entities lists them.")
        return result

    return await memory._write(namespace, decide)


def _forget(draft: Draft, known: Record | None, unwanted: Sequence[str]) -> None:
    if known is None:
        raise InvalidInput("There is no such entity to forget anything about; get_entities lists them.")
    entity = known.entity
    gone = {item.casefold() for item in unwanted}
    held = [*entity.attributes, *entity.observations, *(relation.target for relation in entity.relations)]
    if gone - {item.casefold() for item in held}:
        raise InvalidInput("forget takes whole observations, attribute names or relation targets that the entity has.")
    kept = replace(
        entity,
        attributes={key: value for key, value in entity.attributes.items() if key.casefold() not in gone},
        observations=tuple(item for item in entity.observations if item.casefold() not in gone),
        relations=tuple(relation for relation in entity.relations if relation.target.casefold() not in gone),
    )
    entity_records.save(draft, known, kept)


def _reach(snapshot: Snapshot, name: str | None, entity_type: str | None, depth: int) -> list[str]:
    if not name and not entity_type:
        return snapshot.ids(_ENTITIES)
    frontier = list(snapshot.with_key(entity_key(name)) if name else snapshot.stream(_ENTITIES))
    if name and not frontier:
        # "Dan" may be Dan Okafor, or either of two Dans.
        words = set(text.words(name))
        frontier = [r for r in snapshot.stream(_ENTITIES) if words and words <= set(text.words(r.entity.name))]
    if entity_type:
        frontier = [r for r in frontier if (r.entity.entity_type or "").casefold() == entity_type.casefold()]
    reached = {record.key: record.id for record in frontier}
    while frontier and depth:
        neighbours = {record.key: record for record in _neighbours(snapshot, frontier, reached)}
        frontier = [record for key, record in neighbours.items() if key not in reached]
        reached |= {record.key: record.id for record in frontier}
        depth -= 1
    return list(reached.values())


def _neighbours(snapshot: Snapshot, records: Sequence[Record], reached: Collection[str]) -> Iterator[Record]:
    relations = chain.from_iterable(record.entity.relations for record in records)
    for key in dict.fromkeys(relation.target_key for relation in relations):
        if key not in reached:
            yield from snapshot.with_key(key)
    yield from snapshot.labelled("target", *(record.key for record in records))
