"""The nine operations of `@modelcontextprotocol/server-memory`, on Keepwell's entities."""

from collections.abc import Sequence
from dataclasses import replace

from keepwell.details import Entity, Relation
from keepwell.errors import NotFound
from keepwell.keys import entity_key
from keepwell.memory.arguments import Name
from keepwell.memory.base import Base
from keepwell.memory.entities import entity_records, graph_records
from keepwell.memory.entities.graph_shapes import (
    Addition,
    Additions,
    AnyQuery,
    Deletion,
    Done,
    Edge,
    Edges,
    Graph,
    Many,
    Node,
    Nodes,
)
from keepwell.memory.operation import operation
from keepwell.model import Filters
from keepwell.results import add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

_ENTITIES = Filters(kinds=("entity",))
_FOUND_BY_MEANING = 5


class GraphKeeping(Base):
    @operation
    async def create_entities(self, entities: Many[Node], *, namespace: Name | None = None) -> Nodes:
        """Add the entities whose names are new, and return those."""

        def decide(draft: Draft) -> Nodes:
            new = [entity for entity in entities if not graph_records.find_node(draft, entity["name"])]
            for position, entity in enumerate(new):
                _create(draft, entity, position)
            return {"status": "ok", "entities": new}

        return await self._add(namespace, decide)

    @operation
    async def create_relations(self, relations: Many[Edge], *, namespace: Name | None = None) -> Edges:
        """Add the relations that are new, and return those. Neither end need be an entity."""

        def decide(draft: Draft) -> Edges:
            new: dict[int, Edge] = {}
            for group in _by_source(relations):
                new |= _relate(draft, group)
            return {"status": "ok", "relations": [new[position] for position in sorted(new)]}

        return await self._add(namespace, decide)

    @operation
    async def add_observations(self, observations: Many[Addition], *, namespace: Name | None = None) -> Additions:
        """Add to entities. If one of them does not exist, nothing is added."""

        def decide(draft: Draft) -> Additions:
            result: Additions = {"status": "ok", "results": []}
            for addition in observations:
                name = addition["entityName"]
                known = graph_records.find_node(draft, name)
                if known is None:
                    raise NotFound(f"Entity with name {name} not found; create_entities makes it.")
                held = set(graph_records.observations(known.entity))
                new = [text for text in addition["contents"] if text not in held]
                grown = replace(known.entity, observations=(*known.entity.observations, *new))
                entity_records.save(draft, known, grown)
                result["results"].append({"entityName": name, "addedObservations": new})
            return result

        return await self._add(namespace, decide)

    @operation
    async def delete_entities(self, entityNames: Many[Name], *, namespace: Name | None = None) -> Done:
        """Delete entities, and every relation from or to these names."""
        keys = dict.fromkeys(map(entity_key, entityNames))

        def decide(draft: Draft) -> Done:
            for key in keys:
                for record in draft.snapshot.with_key(key):
                    draft.hide(record.id)
            entity_records.unlink(draft, keys)
            return _done("Entities")

        return await self._add(namespace, decide)

    @operation
    async def delete_observations(self, deletions: Many[Deletion], *, namespace: Name | None = None) -> Done:
        """Delete observations, each given whole."""

        def decide(draft: Draft) -> Done:
            for deletion in deletions:
                _drop_observations(draft, deletion["entityName"], set(deletion["observations"]))
            return _done("Observations")

        return await self._add(namespace, decide)

    @operation
    async def delete_relations(self, relations: Many[Edge], *, namespace: Name | None = None) -> Done:
        """Delete relations, and leave the entities at their ends."""

        def decide(draft: Draft) -> Done:
            for group in _by_source(relations):
                _unrelate(draft, [edge for _, edge in group])
            return _done("Relations")

        return await self._add(namespace, decide)

    @operation
    async def read_graph(self, *, namespace: Name | None = None) -> Graph:
        """Every entity and relation, in the order in which they were made."""

        def read(snapshot: Snapshot) -> Graph:
            held = list(snapshot.stream(_ENTITIES))
            return graph_records.graph(filter(entity_records.is_node, held), held)

        return await self._read(namespace, read)

    @operation
    async def search_nodes(self, query: AnyQuery, *, namespace: Name | None = None) -> Graph:
        """The entities that hold this text, or if none does, those closest to it in meaning."""
        result = await self._read(namespace, lambda snapshot: _holding(snapshot, query.lower()))
        if result["entities"] or not query.strip():
            return result
        found = await self.engine.search([self.resolve_namespace(namespace)], query, _ENTITIES, _FOUND_BY_MEANING)
        keys = [hit.record.key for hit in found.hits[:_FOUND_BY_MEANING]]
        result = await self._read(namespace, lambda snapshot: graph_records.around(snapshot, keys))
        if result["entities"]:
            add_notice(result, "No entity holds that exact text; these are the closest.", *found.notices)
        return result

    @operation
    async def open_nodes(self, names: Many[Name], *, namespace: Name | None = None) -> Graph:
        """The entities of these names, and every relation from or to them."""
        return await self._read(namespace, lambda snapshot: graph_records.around(snapshot, map(entity_key, names)))


def _create(draft: Draft, entity: Node, position: int) -> None:
    name, observations = entity["name"], tuple(entity["observations"])
    known = entity_records.find(draft, name)
    if known and entity_records.is_node(known):
        # The name came earlier in the same call.
        entity_records.merge(draft, Entity(name, observations=observations))
        return
    created = Entity(name, entity["entityType"] or None, {}, observations, order=graph_records.order(draft, position))
    if known:
        created = replace(created, relations=known.entity.relations)
    entity_records.save(draft, known, created)


def _drop_observations(draft: Draft, name: str, gone: set[str]) -> None:
    known = graph_records.find_node(draft, name)
    if known is None:
        return
    entity = known.entity
    observations = tuple(text for text in entity.observations if text not in gone)
    attributes = {key: entity.attributes[key] for key, text in entity.attribute_texts().items() if text not in gone}
    entity_records.save(draft, known, replace(entity, observations=observations, attributes=attributes, implied=False))


def _unrelate(draft: Draft, edges: Sequence[Edge]) -> None:
    source = entity_records.find(draft, edges[0]["from"])
    unwanted = set(map(graph_records.link_of, edges))
    if source:
        entity_records.drop_relations(draft, source, lambda relation: graph_records.link(relation) in unwanted)


def _by_source(relations: Sequence[Edge]) -> list[list[tuple[int, Edge]]]:
    """Each with its position in the call. An entity is written out whole, so it should be changed only once."""
    groups: dict[str, list[tuple[int, Edge]]] = {}
    for position, edge in enumerate(relations):
        groups.setdefault(entity_key(edge["from"]), []).append((position, edge))
    return list(groups.values())


def _relate(draft: Draft, group: Sequence[tuple[int, Edge]]) -> dict[int, Edge]:
    name = group[0][1]["from"]
    known = entity_records.find(draft, name)
    entity = known.entity if known else Entity(name, implied=True)
    held = set(map(graph_records.link, entity.relations))
    new = {position: edge for position, edge in group if graph_records.link_of(edge) not in held}
    added = tuple(
        Relation(edge["relationType"], _spelling(draft, edge["to"]), graph_records.order(draft, position))
        for position, edge in new.items()
    )
    entity_records.save(draft, known, replace(entity, relations=entity.relations + added))
    return new


def _spelling(draft: Draft, name: str) -> str:
    known = graph_records.find_node(draft, name)
    return known.entity.name if known else name


def _holding(snapshot: Snapshot, text: str) -> Graph:
    held = list(snapshot.stream(_ENTITIES))
    chosen = {}
    for record in filter(entity_records.is_node, held):
        node = graph_records.node(record)
        if any(text in part.lower() for part in (node["name"], node["entityType"], *node["observations"])):
            chosen[record.key] = record
    return graph_records.graph(chosen.values(), held if chosen else [], chosen)


def _done(what: str) -> Done:
    return {"status": "ok", "success": True, "message": f"{what} deleted successfully"}
