"""Entities seen as server-memory's two lists, of nodes and of edges."""

from collections.abc import Collection, Iterable

from keepwell.details import Entity, Relation
from keepwell.keys import entity_key
from keepwell.model import Record, body_ref
from keepwell.operations.entities import entity_records
from keepwell.operations.entities.entity_records import is_node
from keepwell.operations.entities.graph_shapes import Edge, Graph, Node
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

# What tells a relation from the others that start at the same entity.
Link = tuple[str, str]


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
