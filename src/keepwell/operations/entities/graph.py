"""The nine operations of `@modelcontextprotocol/server-memory`, on Keepwell's entities."""

from collections.abc import Callable

from keepwell.keys import entity_key
from keepwell.model import Filters
from keepwell.operations.arguments import Name
from keepwell.operations.base import Base
from keepwell.operations.entities import entity_records, graph_records
from keepwell.operations.entities.graph_shapes import (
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
from keepwell.operations.matching import Literal, inside_words_notice
from keepwell.operations.past import undo
from keepwell.results import add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

_ENTITIES = Filters(kinds=("entity",))
_FOUND_BY_MEANING = 5


async def create_entities(memory: Base, entities: Many[Node], *, namespace: Name | None = None) -> Nodes:
    """Add the entities whose names are new, and return those."""

    def decide(draft: Draft) -> Nodes:
        return {"status": "ok", "entities": graph_records.create(draft, entities)}

    return await memory._add(namespace, decide)


async def create_relations(memory: Base, relations: Many[Edge], *, namespace: Name | None = None) -> Edges:
    """Add the relations that are new, and return those. Neither end need be an entity."""

    def decide(draft: Draft) -> Edges:
        return {"status": "ok", "relations": graph_records.relate(draft, relations)}

    return await memory._add(namespace, decide)


async def add_observations(memory: Base, observations: Many[Addition], *, namespace: Name | None = None) -> Additions:
    """Add to entities. If one of them does not exist, nothing is added."""

    def decide(draft: Draft) -> Additions:
        return {"status": "ok", "results": graph_records.observe(draft, observations)}

    return await memory._add(namespace, decide)


async def delete_entities(memory: Base, entityNames: Many[Name], *, namespace: Name | None = None) -> Done:
    """Delete entities, and every relation from or to these names."""
    return await _delete(memory, namespace, "Entities", lambda draft: graph_records.delete(draft, entityNames))


async def delete_observations(memory: Base, deletions: Many[Deletion], *, namespace: Name | None = None) -> Done:
    """Delete observations, each given whole."""
    return await _delete(memory, namespace, "Observations", lambda draft: graph_records.unobserve(draft, deletions))


async def delete_relations(memory: Base, relations: Many[Edge], *, namespace: Name | None = None) -> Done:
    """Delete relations, and leave the entities at their ends."""
    return await _delete(memory, namespace, "Relations", lambda draft: graph_records.unrelate(draft, relations))


async def read_graph(memory: Base, *, namespace: Name | None = None) -> Graph:
    """Every entity and relation, in the order in which they were made."""

    def read(snapshot: Snapshot) -> Graph:
        held = list(snapshot.stream(_ENTITIES))
        return graph_records.graph(filter(entity_records.is_node, held), held)

    return await memory._read(namespace, read)


async def search_nodes(memory: Base, query: AnyQuery, *, namespace: Name | None = None) -> Graph:
    """The entities that hold this text, or if none does, those closest to it in meaning."""
    result = await memory._read(namespace, lambda snapshot: _holding(snapshot, query))
    if result["entities"] or not query.strip():
        return result
    found = await memory.engine.search([memory.resolve_namespace(namespace)], query, _ENTITIES, _FOUND_BY_MEANING)
    keys = [hit.record.key for hit in found.hits[:_FOUND_BY_MEANING]]
    result = await memory._read(namespace, lambda snapshot: graph_records.around(snapshot, keys))
    if result["entities"]:
        add_notice(result, "No entity holds that exact text; these are the closest.", *found.notices)
    return result


async def open_nodes(memory: Base, names: Many[Name], *, namespace: Name | None = None) -> Graph:
    """The entities of these names, and every relation from or to them."""
    return await memory._read(namespace, lambda snapshot: graph_records.around(snapshot, map(entity_key, names)))


async def _delete(memory: Base, namespace: str | None, what: str, edit: Callable[[Draft], None]) -> Done:
    def decide(draft: Draft) -> Done:
        edit(draft)
        message = f"{what} deleted successfully"
        return {"status": "ok", "success": True, "message": message, "undo": undo.token(draft)}

    return await memory._add(namespace, decide)


def _holding(snapshot: Snapshot, query: str) -> Graph:
    held = list(snapshot.stream(_ENTITIES))
    # Lower case and nothing more, as in server-memory.
    wanted, literal = query.lower(), Literal(query)
    chosen, doubtful = {}, []
    for record in filter(entity_records.is_node, held):
        node = graph_records.node(record)
        parts = [part for part in (node["name"], node["entityType"], *node["observations"]) if wanted in part.lower()]
        if parts:
            chosen[record.key] = record
            if all(map(literal.is_only_inside_words_of, parts)):
                doubtful.append(node["name"])
    result = graph_records.graph(chosen.values(), held if chosen else [], chosen)
    add_notice(result, inside_words_notice(doubtful))
    return result
