"""People, places and things, and the relations between them."""

from collections.abc import Sequence
from dataclasses import replace

from keepwell import limits
from keepwell.details import Entity, Relation
from keepwell.errors import InvalidInput
from keepwell.keys import compact_json, entity_key
from keepwell.memory import cursors
from keepwell.memory.arguments import Count, Json, Name, Relations, Texts
from keepwell.memory.base import Base
from keepwell.memory.deleting import delete_all
from keepwell.memory.entities import entity_records
from keepwell.memory.operation import operation
from keepwell.model import Filters, Record
from keepwell.results import Deleted, Entities, EntityStored, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot


class EntityKeeping(Base):
    @operation
    async def store_entity(
        self,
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
            record = entity_records.merge(draft, addition)
            return {"status": "ok", "id": record.id, "created": known is None}

        return await self._add(namespace, decide)

    @operation
    async def get_entities(
        self,
        name: Name | None = None,
        entity_type: Name | None = None,
        *,
        depth: Count = 0,
        cursor: Name | None = None,
        namespace: Name | None = None,
    ) -> Entities:
        """The entities that fit, then those up to `depth` relations away in either direction."""
        found = await self._read(namespace, lambda snapshot: _reach(snapshot, name, entity_type, depth))
        start = cursors.offset(cursor)
        result: Entities = {"status": "ok", "entities": []}
        room = 5 * limits.REPLY_CHARS
        for position, record in enumerate(found[start:], start):
            if room < 0:
                result["next_cursor"] = cursors.encode(position)
                add_notice(result, f"{len(found) - position} more entities follow; pass cursor to get them.")
                break
            result["entities"].append(entity_records.shown(record))
            room -= len(compact_json(result["entities"][-1]))
        return result

    @operation
    async def delete_entity(self, name: Name, *, namespace: Name | None = None) -> Deleted:
        """Delete an entity, and the relations to it."""

        def decide(draft: Draft) -> Deleted:
            known = entity_records.find(draft, name)
            result = delete_all(draft, [known.id] if known else [])
            if not known:
                add_notice(result, f"There is no entity called {name}; get_entities lists them.")
            return result

        return await self._write(namespace, decide)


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


def _reach(snapshot: Snapshot, name: str | None, entity_type: str | None, depth: int) -> list[Record]:
    fitting = snapshot.with_key(entity_key(name)) if name else snapshot.select(Filters(kinds=("entity",)))
    reached = {
        record.id: record
        for record in fitting
        if not entity_type or (record.entity.entity_type or "").casefold() == entity_type.casefold()
    }
    frontier = list(reached.values())
    while frontier and depth:
        neighbours = {other.id: other for record in frontier for other in _neighbours(snapshot, record)}
        frontier = [record for id, record in neighbours.items() if id not in reached]
        reached |= neighbours
        depth -= 1
    return list(reached.values())


def _neighbours(snapshot: Snapshot, record: Record) -> list[Record]:
    keys = (relation.target_key for relation in record.entity.relations)
    return [target for key in keys for target in snapshot.with_key(key)] + snapshot.labelled("target", record.key)
