"""Entities seen as server-memory's two lists, of nodes and of edges.

Two keys of `details` serve this view. `order`, on an entity or a relation, is its place in its list. `implied` marks
an entity that exists only to hold relations, since a relation there may start at a name that is no entity.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from keepwell.memory.entities import entity_records
from keepwell.memory.entities.graph_shapes import Edge, Graph, Node
from keepwell.model import Record, body_ref, entity_key
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

Details = Mapping[str, Any]
# What tells a relation from the others that start at the same entity.
Link = tuple[str, str]


def is_node(record: Record) -> bool:
    details = record.details
    return not details.get("implied") or any(details.get(key) for key in ("entity_type", "attributes", "observations"))


def find_node(draft: Draft, name: str) -> Record | None:
    known = entity_records.find(draft, name)
    return known if known and is_node(known) else None


def order(draft: Draft, position: int) -> list[float]:
    # The time comes first, so that the order holds in another store after an export.
    return [draft.now.timestamp(), body_ref(draft.seq, position)]


def link(relation: Details) -> Link:
    return relation["type"], entity_key(relation["target"])


def link_of(edge: Edge) -> Link:
    return edge["relationType"], entity_key(edge["to"])


def observations(details: Details) -> list[str]:
    """Attributes are among them, or a model with only these tools could neither see nor delete one."""
    return [*details["observations"], *(entity_records.attribute_text(*item) for item in details["attributes"].items())]


def node(record: Record) -> Node:
    details = record.details
    entity_type = details.get("entity_type") or ""
    return {"name": details["name"], "entityType": entity_type, "observations": observations(details)}


def graph(chosen: Iterable[Record], sources: Iterable[Record], keys: Collection[str] | None = None) -> Graph:
    """The chosen entities, and those relations of `sources` that start or end at one of `keys`, or all."""

    def place(record: Record, item: Details) -> list[float]:
        return item.get("order") or [record.created_at.timestamp()]

    relations = [
        (source, relation)
        for source in sources
        for relation in source.details["relations"]
        if keys is None or entity_key(relation["target"]) in keys or source.key in keys
    ]
    return {
        "status": "ok",
        "entities": [node(record) for record in sorted(chosen, key=lambda record: place(record, record.details))],
        "relations": [
            {"from": source.details["name"], "to": relation["target"], "relationType": relation["type"]}
            for source, relation in sorted(relations, key=lambda pair: place(*pair))
        ],
    }


def around(snapshot: Snapshot, keys: Iterable[str]) -> Graph:
    """The entities with these keys, and every relation from or to them."""
    chosen = {key: record for key in keys for record in snapshot.with_key(key) if is_node(record)}
    sources = {source.key: source for key in chosen for source in snapshot.labelled("target", key)}
    return graph(chosen.values(), (chosen | sources).values(), chosen)


def drop_relations(draft: Draft, source: Record, is_unwanted: Callable[[Link], bool]) -> None:
    kept = [relation for relation in source.details["relations"] if not is_unwanted(link(relation))]
    if kept or is_node(source):
        entity_records.save(draft, source, {**source.details, "relations": kept})
    else:
        draft.hide(source.id)
