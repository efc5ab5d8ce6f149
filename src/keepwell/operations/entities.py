"""People, places and things, and the relations between them. A large entity is returned in parts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

from keepwell.errors import InvalidInput
from keepwell.keys import compact_json, entity_key
from keepwell.language import text
from keepwell.model import EntityDetails, EntityRelation, Filters, Record
from keepwell.operations import entity_records, history, paging
from keepwell.operations.arguments import Count, Json, Name, Relations, Texts
from keepwell.operations.deleting import delete_all
from keepwell.operations.storing import warn
from keepwell.results import Deleted, Entities, Entity, EntityStored, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

# A cursor is the entity's position in the list times this, plus the number of the part.
_PLACE = 1_000
# How much a part may hold, apart from the entity's name and type.
_FACT_CHARS = paging.ITEM_CHARS - 1_000

_ENTITIES = Filters(kinds=("entity",))


async def store_entity(
    memory: "Memory",
    name: Name,
    entity_type: Name | None = None,
    *,
    attributes: Json | None = None,
    observations: Texts | None = None,
    relations: Relations | None = None,
    forget: Texts | None = None,
    namespace: Name | None = None,
) -> EntityStored:
    """Store an entity, or merge into the one that has this name.

    `forget` names observations, attributes or relation targets to remove first.
    """
    links = tuple(map(EntityRelation.from_dict, relations or ()))
    addition = EntityDetails(name, entity_type, attributes or {}, tuple(observations or ()), links)

    def decide(draft: Draft) -> EntityStored:
        known = entity_records.find(draft, name)
        if forget:
            known = _forget(draft, known, forget)
        record = entity_records.save(draft, known, (known.entity if known else EntityDetails(name)).merged(addition))
        result: EntityStored = {"status": "ok", "id": record.id, "created": known is None}
        if forget:
            result["undo"] = history.token(draft)
        return result

    result = await memory._add(namespace, decide)
    warn(result, [*addition.observations, *addition.attribute_texts().values()])
    return result


async def get_entities(
    memory: "Memory",
    name: Name | None = None,
    entity_type: Name | None = None,
    *,
    depth: Count = 0,
    cursor: Name | None = None,
    namespace: Name | None = None,
    whole: bool = True,
) -> Entities:
    """Get the matching entities, then those up to `depth` relations away in either direction.

    If no entity has exactly this name, it returns those whose names contain all its words. If `whole` is false, they
    come in pages that a model can read.
    """
    start = paging.offset(cursor)
    return await memory._read(
        namespace,
        lambda snapshot: _page(snapshot, _matching_ids(snapshot, name, entity_type, depth), start, whole=whole),
    )


async def delete_entity(memory: "Memory", name: Name, *, namespace: Name | None = None) -> Deleted:
    """Delete an entity, and the relations to it."""

    def decide(draft: Draft) -> Deleted:
        known = entity_records.find(draft, name)
        result = delete_all(draft, [known.id] if known else [])
        if not known:
            add_notice(result, f"There is no entity called {name}; get_entities lists them.")
        return result

    return await memory._write(namespace, decide)


def _page(snapshot: Snapshot, ids: Sequence[str], start: int, *, whole: bool) -> Entities:
    """As many of these entities as fit, from the cursor's offset `start`."""
    first, skipped = divmod(start, _PLACE)
    records = filter(None, map(snapshot.get, ids[first:]))
    if whole:
        return {"status": "ok", "entities": [_shown(record) for record in records]}
    parts = (
        (place * _PLACE + number, part)
        for place, record in enumerate(records, first)
        for number, part in enumerate(_parts(_shown(record)))
        if place > first or number >= skipped
    )
    result: Entities = {"status": "ok", "entities": []}
    following = paging.fill_page("get_entities", result, "entities", parts)
    if following is not None:
        add_notice(result, f"{len(ids) - following // _PLACE} more entities follow; pass cursor to get them.")
    if any(entity.get("truncated") for entity in result["entities"]):
        add_notice(result, "A large entity comes in parts, and a very long fact is cut; get_memory gives all its text.")
    return result


def _shown(record: Record) -> Entity:
    entity = record.entity
    shown: Entity = {
        "id": record.id,
        "name": entity.name,
        "entity_type": entity.entity_type,
        "attributes": dict(entity.attributes),
        "observations": list(entity.observations),
        "relations": [{"type": relation.type, "target": relation.target} for relation in entity.relations],
    }
    if record.written_by:
        shown["written_by"] = record.written_by
    return shown


def _parts(entity: Entity) -> list[Entity]:
    if len(compact_json(entity)) <= paging.ITEM_CHARS:
        return [entity]
    parts: list[dict[str, Any]] = []
    room = 0
    for field, fact in _facts(entity):
        size = len(compact_json(fact)) + 1
        if size > room:
            parts.append({**entity, "attributes": [], "observations": [], "relations": [], "truncated": True})
            room = _FACT_CHARS
        parts[-1][field].append(fact)
        room -= size
    return [cast(Entity, {**part, "attributes": dict(part["attributes"])}) for part in parts]


def _facts(entity: Entity) -> Iterator[tuple[str, Any]]:
    for name, value in entity["attributes"].items():
        if len(compact_json([name, value])) <= _FACT_CHARS:
            yield "attributes", (name, value)
        else:
            written = value if isinstance(value, str) else compact_json(value)
            yield "attributes", (paging.start_of(name, 500), paging.start_of(written, _FACT_CHARS - 500))
    for observation in entity["observations"]:
        yield "observations", paging.start_of(observation, _FACT_CHARS)
    for relation in entity["relations"]:
        yield "relations", relation


def _forget(draft: Draft, known: Record | None, unwanted: Sequence[str]) -> Record:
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
    return entity_records.save(draft, known, kept)


def _matching_ids(snapshot: Snapshot, name: str | None, entity_type: str | None, depth: int) -> list[str]:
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
