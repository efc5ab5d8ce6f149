"""Entities as server-memory's two lists, of nodes and of edges, and its changes to them.

An entity is read and written out whole, so each is changed once for a call.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TypeVar

from keepwell.details import Entity, Relation
from keepwell.errors import NotFound
from keepwell.keys import entity_key
from keepwell.model import Record, body_ref
from keepwell.operations.entities import entity_records
from keepwell.operations.entities.entity_records import is_node
from keepwell.operations.entities.graph_shapes import Added, Addition, Deletion, Edge, Graph, Node
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

# What tells a relation from the others that start at the same entity.
Link = tuple[str, str]
T = TypeVar("T")
# The items of a call that are about one entity, by their positions in the call.
Group = dict[int, T]


def find_node(draft: Draft, name: str) -> Record | None:
    known = entity_records.find(draft, name)
    return known if known and is_node(known) else None


def order(draft: Draft, position: int) -> tuple[float, int]:
    # The time comes first, so that the order holds in another store after an export.
    return draft.now.timestamp(), body_ref(draft.seq, position)


def link(relation: Relation) -> Link:
    return relation.type, relation.target_key


def link_of(edge: Edge) -> Link:
    return edge["relationType"], entity_key(edge["to"])


def observations(entity: Entity) -> list[str]:
    """Attributes are among them, or a model with only these tools could neither see nor delete one."""
    return [*entity.observations, *entity.attribute_texts().values()]


def node(record: Record) -> Node:
    entity = record.entity
    return {"name": entity.name, "entityType": entity.entity_type or "", "observations": observations(entity)}


def graph(chosen: Iterable[Record], sources: Iterable[Record], keys: Collection[str] | None = None) -> Graph:
    """The chosen entities, and those relations of `sources` that start or end at one of `keys`, or all."""

    def place(record: Record, item: Entity | Relation) -> tuple[float, ...]:
        return item.order or (record.created_at.timestamp(),)

    relations = [
        (source, relation)
        for source in sources
        for relation in source.entity.relations
        if keys is None or relation.target_key in keys or source.key in keys
    ]
    return {
        "status": "ok",
        "entities": [node(record) for record in sorted(chosen, key=lambda record: place(record, record.entity))],
        "relations": [
            {"from": source.entity.name, "to": relation.target, "relationType": relation.type}
            for source, relation in sorted(relations, key=lambda pair: place(*pair))
        ],
    }


def around(snapshot: Snapshot, keys: Iterable[str]) -> Graph:
    """The entities with these keys, and every relation from or to them."""
    chosen = {key: record for key in dict.fromkeys(keys) for record in snapshot.with_key(key) if is_node(record)}
    sources = {source.key: source for source in snapshot.labelled("target", *chosen)}
    return graph(chosen.values(), (chosen | sources).values(), chosen)


def create(draft: Draft, nodes: Sequence[Node]) -> list[Node]:
    """Returns those whose names were new."""
    new: Group[Node] = {}
    for name, group in _grouped(nodes, lambda node: node["name"]):
        known = entity_records.find(draft, name)
        if known and entity_records.is_node(known):
            continue
        (position, first), *others = group.items()
        place = order(draft, position)
        entity = Entity(name, first["entityType"] or None, {}, tuple(first["observations"]), order=place)
        if others:
            entity = entity.merged(Entity(name, observations=_joined(node["observations"] for _, node in others)))
        if known:
            entity = replace(entity, relations=known.entity.relations)
        entity_records.save(draft, known, entity)
        new |= group
    return _in_order(new)


def relate(draft: Draft, edges: Sequence[Edge]) -> list[Edge]:
    """Returns those that were new."""

    @cache
    def name_of(key: str) -> str | None:
        known = next(filter(entity_records.is_node, draft.with_key(key)), None)
        return known.entity.name if known else None

    new: Group[Edge] = {}
    for name, group in _grouped(edges, lambda edge: edge["from"]):
        known = entity_records.find(draft, name)
        entity = known.entity if known else Entity(name, implied=True)
        held = set(map(link, entity.relations))
        added = []
        for position, edge in group.items():
            if link_of(edge) not in held:
                target = name_of(entity_key(edge["to"])) or edge["to"]
                added.append(Relation(edge["relationType"], target, order(draft, position)))
                new[position] = edge
        entity_records.save(draft, known, replace(entity, relations=(*entity.relations, *added)))
    return _in_order(new)


def observe(draft: Draft, additions: Sequence[Addition]) -> list[Added]:
    """Returns what each addition added. Raises `NotFound` if a name is no entity."""
    results: Group[Added] = {}
    for name, group in _grouped(additions, lambda addition: addition["entityName"]):
        known = find_node(draft, name)
        if known is None:
            raise NotFound(f"Entity with name {name} not found; create_entities makes it.")
        held = set(observations(known.entity))
        texts = list(known.entity.observations)
        for position, addition in group.items():
            new = [text for text in addition["contents"] if text not in held]
            held.update(new)
            texts += new
            results[position] = {"entityName": addition["entityName"], "addedObservations": new}
        entity_records.save(draft, known, replace(known.entity, observations=tuple(texts)))
    return _in_order(results)


def delete(draft: Draft, names: Sequence[str]) -> None:
    """Delete entities, and every relation from or to these names."""
    keys = dict.fromkeys(map(entity_key, names))
    for key in keys:
        for record in draft.snapshot.with_key(key):
            draft.hide(record.id)
    entity_records.unlink(draft, keys)


def unobserve(draft: Draft, deletions: Sequence[Deletion]) -> None:
    """An attribute goes if it is given as `name=value`."""
    for name, group in _grouped(deletions, lambda deletion: deletion["entityName"]):
        known = find_node(draft, name)
        if known is None:
            continue
        entity, gone = known.entity, set(_joined(deletion["observations"] for deletion in group.values()))
        texts = tuple(text for text in entity.observations if text not in gone)
        attributes = {key: entity.attributes[key] for key, text in entity.attribute_texts().items() if text not in gone}
        kept = replace(entity, observations=texts, attributes=attributes, implied=False)
        entity_records.save(draft, known, kept)


def unrelate(draft: Draft, edges: Sequence[Edge]) -> None:
    """The entities at their ends stay."""
    for name, group in _grouped(edges, lambda edge: edge["from"]):
        source = entity_records.find(draft, name)
        if source:
            unwanted = set(map(link_of, group.values()))
            entity_records.drop_relations(draft, source, partial(_is_among, unwanted))


def _is_among(links: set[Link], relation: Relation) -> bool:
    return link(relation) in links


def _grouped(items: Sequence[T], name_of: Callable[[T], str]) -> Iterable[tuple[str, Group[T]]]:
    """Each entity's name as first given, and its items."""
    groups: dict[str, tuple[str, Group[T]]] = {}
    for position, item in enumerate(items):
        _, group = groups.setdefault(entity_key(name_of(item)), (name_of(item), {}))
        group[position] = item
    return groups.values()


def _in_order(items: Group[T]) -> list[T]:
    return [items[position] for position in sorted(items)]


def _joined(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(chain.from_iterable(lists))
