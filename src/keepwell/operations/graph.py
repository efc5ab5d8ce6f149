"""The nine operations of `@modelcontextprotocol/server-memory`, on Keepwell's entities.

An entity is read and written whole, so a call groups its items and changes each entity once.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, TypeVar

from pydantic import AfterValidator, Field

# Pydantic needs this one before Python 3.12.
from typing_extensions import TypedDict

from keepwell import limits
from keepwell.errors import NotFound
from keepwell.keys import entity_key
from keepwell.model import EntityDetails, EntityRelation, Filters, Record, body_ref
from keepwell.operations import entity_records, history
from keepwell.operations.arguments import MAY_BE_EMPTY, Content, Items, Name, QueryText, T, list_of
from keepwell.operations.deleting import delete_all
from keepwell.operations.entity_records import is_node
from keepwell.operations.selection import LiteralText, inside_words_notice
from keepwell.results import Result, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

# Capped by their size alone, because a whole graph is often moved in one call.
Many = Annotated[Items[T], list_of(limits.BATCH_CHARS), MAY_BE_EMPTY]
AnyQuery = Annotated[QueryText, MAY_BE_EMPTY]

Edge = TypedDict("Edge", {"from": Name, "to": Name, "relationType": Name})

# A relation's type and target, which are unique among the relations of one entity.
_Link = tuple[str, str]
_Item = TypeVar("_Item")
# The items of a call that are about one entity, by their positions in the call.
_Group = dict[int, _Item]

_ENTITIES = Filters(kinds=("entity",))
_FOUND_BY_MEANING = 5


class Node(TypedDict):
    name: Name
    entityType: Annotated[str, Field(max_length=limits.NAME_CHARS), AfterValidator(str.strip)]
    observations: Many[Content]


class Addition(TypedDict):
    entityName: Name
    contents: Many[Content]


class Deletion(TypedDict):
    entityName: Name
    observations: Many[Content]


class Added(TypedDict):
    entityName: str
    addedObservations: list[str]


class Nodes(Result):
    entities: list[Node]


class Edges(Result):
    relations: list[Edge]


class Graph(Nodes, Edges):
    pass


class Additions(Result):
    results: list[Added]


class Done(Result):
    success: bool
    undo: str


async def create_entities(memory: "Memory", entities: Many[Node], *, namespace: Name | None = None) -> Nodes:
    """Add the entities whose names are new, and return them."""
    return await memory._add(namespace, lambda draft: _create(draft, entities))


async def create_relations(memory: "Memory", relations: Many[Edge], *, namespace: Name | None = None) -> Edges:
    """Add the relations that are new, and return them. Their ends do not have to be entities."""
    return await memory._add(namespace, lambda draft: _relate(draft, relations))


async def add_observations(
    memory: "Memory", observations: Many[Addition], *, namespace: Name | None = None
) -> Additions:
    """Add observations to entities. If one of the entities does not exist, nothing is added."""
    return await memory._add(namespace, lambda draft: _observe(draft, observations))


async def delete_entities(memory: "Memory", entityNames: Many[Name], *, namespace: Name | None = None) -> Done:
    """Delete entities, and every relation from or to these names."""
    return await _run_delete(memory, namespace, "Entities", lambda draft: _delete(draft, entityNames))


async def delete_observations(memory: "Memory", deletions: Many[Deletion], *, namespace: Name | None = None) -> Done:
    """Delete observations. Give the full text of each."""
    return await _run_delete(memory, namespace, "Observations", lambda draft: _remove_observations(draft, deletions))


async def delete_relations(memory: "Memory", relations: Many[Edge], *, namespace: Name | None = None) -> Done:
    """Delete relations. The entities at their ends stay."""
    return await _run_delete(memory, namespace, "Relations", lambda draft: _remove_relations(draft, relations))


async def read_graph(memory: "Memory", *, namespace: Name | None = None) -> Graph:
    """Get every entity and relation, in the order in which they were made."""

    def read(snapshot: Snapshot) -> Graph:
        held = list(snapshot.stream(_ENTITIES))
        return _graph(filter(is_node, held), held)

    return await memory._read(namespace, read)


async def search_nodes(memory: "Memory", query: AnyQuery, *, namespace: Name | None = None) -> Graph:
    """Find the entities that contain this text. If none does, return those closest to it in meaning."""
    result = await memory._read(namespace, lambda snapshot: _containing(snapshot, query))
    if result["entities"] or not query.strip():
        return result
    found = await memory.engine.search([memory.resolve_namespace(namespace)], query, _ENTITIES, _FOUND_BY_MEANING)
    keys = [hit.record.key for hit in found.hits[:_FOUND_BY_MEANING]]
    result = await memory._read(namespace, lambda snapshot: _around(snapshot, keys))
    if result["entities"]:
        add_notice(result, "No entity holds that exact text; these are the closest.", *found.notices)
    return result


async def open_nodes(memory: "Memory", names: Many[Name], *, namespace: Name | None = None) -> Graph:
    """Get the entities with these names, and every relation from or to them."""
    return await memory._read(namespace, lambda snapshot: _around(snapshot, map(entity_key, names)))


def _find_node(draft: Draft, name: str) -> Record | None:
    known = entity_records.find(draft, name)
    return known if known and is_node(known) else None


def _order(draft: Draft, position: int) -> tuple[float, int]:
    # The time comes first, so that the order holds in another store after an export.
    return draft.now.timestamp(), body_ref(draft.seq, position)


def _link(relation: EntityRelation) -> _Link:
    return relation.type, relation.target_key


def _link_of(edge: Edge) -> _Link:
    return edge["relationType"], entity_key(edge["to"])


def _observations(entity: EntityDetails) -> list[str]:
    """These include the attributes, or a model with only the graph tools could not see or delete them."""
    return [*entity.observations, *entity.attribute_texts().values()]


def _node_of(record: Record) -> Node:
    entity = record.entity
    return {"name": entity.name, "entityType": entity.entity_type or "", "observations": _observations(entity)}


def _graph(chosen: Iterable[Record], sources: Iterable[Record], keys: Collection[str] | None = None) -> Graph:
    """The chosen entities, and those relations of `sources` that start or end at one of `keys`, or all."""

    def place(record: Record, item: EntityDetails | EntityRelation) -> tuple[float, ...]:
        return item.order or (record.created_at.timestamp(),)

    relations = [
        (source, relation)
        for source in sources
        for relation in source.entity.relations
        if keys is None or relation.target_key in keys or source.key in keys
    ]
    return {
        "status": "ok",
        "entities": [_node_of(record) for record in sorted(chosen, key=lambda record: place(record, record.entity))],
        "relations": [
            {"from": source.entity.name, "to": relation.target, "relationType": relation.type}
            for source, relation in sorted(relations, key=lambda pair: place(*pair))
        ],
    }


def _around(snapshot: Snapshot, keys: Iterable[str]) -> Graph:
    """The entities with these keys, and every relation from or to them."""
    chosen = {key: record for key in dict.fromkeys(keys) for record in snapshot.with_key(key) if is_node(record)}
    sources = {source.key: source for source in snapshot.labelled("target", *chosen)}
    return _graph(chosen.values(), (chosen | sources).values(), chosen)


def _create(draft: Draft, nodes: Sequence[Node]) -> Nodes:
    new: _Group[Node] = {}
    for name, group in _grouped(nodes, lambda node: node["name"]):
        known = entity_records.find(draft, name)
        if known and is_node(known):
            continue
        (position, first), *others = group.items()
        place = _order(draft, position)
        entity = EntityDetails(name, first["entityType"] or None, {}, tuple(first["observations"]), order=place)
        if others:
            entity = entity.merged(
                EntityDetails(name, observations=_joined(node["observations"] for _, node in others))
            )
        if known:
            entity = replace(entity, relations=known.entity.relations)
        entity_records.save(draft, known, entity)
        new |= group
    return {"status": "ok", "entities": _in_order(new)}


def _relate(draft: Draft, edges: Sequence[Edge]) -> Edges:
    @cache
    def name_of(key: str) -> str | None:
        known = next(filter(is_node, draft.with_key(key)), None)
        return known.entity.name if known else None

    new: _Group[Edge] = {}
    for name, group in _grouped(edges, lambda edge: edge["from"]):
        known = entity_records.find(draft, name)
        entity = known.entity if known else EntityDetails(name, implied=True)
        held = set(map(_link, entity.relations))
        added = []
        for position, edge in group.items():
            if _link_of(edge) not in held:
                target = name_of(entity_key(edge["to"])) or edge["to"]
                added.append(EntityRelation(edge["relationType"], target, _order(draft, position)))
                new[position] = edge
        entity_records.save(draft, known, replace(entity, relations=(*entity.relations, *added)))
    return {"status": "ok", "relations": _in_order(new)}


def _observe(draft: Draft, additions: Sequence[Addition]) -> Additions:
    results: _Group[Added] = {}
    for name, group in _grouped(additions, lambda addition: addition["entityName"]):
        known = _find_node(draft, name)
        if known is None:
            raise NotFound(f"Entity with name {name} not found; create_entities makes it.")
        held = set(_observations(known.entity))
        texts = list(known.entity.observations)
        for position, addition in group.items():
            new = [text for text in addition["contents"] if text not in held]
            held.update(new)
            texts += new
            results[position] = {"entityName": addition["entityName"], "addedObservations": new}
        entity_records.save(draft, known, replace(known.entity, observations=tuple(texts)))
    return {"status": "ok", "results": _in_order(results)}


def _delete(draft: Draft, names: Sequence[str]) -> None:
    keys = dict.fromkeys(map(entity_key, names))
    found = {record.key: record.id for key in keys for record in draft.snapshot.with_key(key)}
    delete_all(draft, list(found.values()))
    # A relation may point at a name that is not an entity.
    entity_records.unlink(draft, keys.keys() - found)


def _remove_observations(draft: Draft, deletions: Sequence[Deletion]) -> None:
    """An attribute goes if it is given as `name=value`."""
    for name, group in _grouped(deletions, lambda deletion: deletion["entityName"]):
        known = _find_node(draft, name)
        if known is None:
            continue
        entity, gone = known.entity, set(_joined(deletion["observations"] for deletion in group.values()))
        texts = tuple(text for text in entity.observations if text not in gone)
        attributes = {key: entity.attributes[key] for key, text in entity.attribute_texts().items() if text not in gone}
        kept = replace(entity, observations=texts, attributes=attributes, implied=False)
        entity_records.save(draft, known, kept)


def _remove_relations(draft: Draft, edges: Sequence[Edge]) -> None:
    """The entities at their ends stay."""
    for name, group in _grouped(edges, lambda edge: edge["from"]):
        source = entity_records.find(draft, name)
        if source:
            unwanted = set(map(_link_of, group.values()))
            entity_records.drop_relations(draft, source, partial(_is_among, unwanted))


def _is_among(links: set[_Link], relation: EntityRelation) -> bool:
    return _link(relation) in links


def _grouped(items: Sequence[_Item], name_of: Callable[[_Item], str]) -> Iterable[tuple[str, _Group[_Item]]]:
    """Each entity's name as first given, and its items."""
    groups: dict[str, tuple[str, _Group[_Item]]] = {}
    for position, item in enumerate(items):
        _, group = groups.setdefault(entity_key(name_of(item)), (name_of(item), {}))
        group[position] = item
    return groups.values()


def _in_order(items: _Group[_Item]) -> list[_Item]:
    return [items[position] for position in sorted(items)]


def _joined(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(chain.from_iterable(lists))


async def _run_delete(memory: "Memory", namespace: str | None, what: str, edit: Callable[[Draft], None]) -> Done:
    def decide(draft: Draft) -> Done:
        edit(draft)
        message = f"{what} deleted successfully"
        return {"status": "ok", "success": True, "message": message, "undo": history.token(draft)}

    return await memory._add(namespace, decide)


def _containing(snapshot: Snapshot, query: str) -> Graph:
    held = list(snapshot.stream(_ENTITIES))
    # Lower case and nothing more, as in server-memory.
    wanted, literal = query.lower(), LiteralText(query)
    chosen, doubtful = {}, []
    for record in filter(is_node, held):
        node = _node_of(record)
        parts = [part for part in (node["name"], node["entityType"], *node["observations"]) if wanted in part.lower()]
        if parts:
            chosen[record.key] = record
            if all(map(literal.is_only_inside_words_of, parts)):
                doubtful.append(node["name"])
    result = _graph(chosen.values(), held if chosen else [], chosen)
    add_notice(result, inside_words_notice(doubtful))
    return result
