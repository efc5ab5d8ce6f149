"""Choosing the part of the entity graph that fits on a screen."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from keepwell.keys import entity_key
from keepwell.model import Record

MOST_NODES = 60


def draw(entities: Iterable[Record], matching: str | None) -> dict[str, Any]:
    """The entities whose name or type has the text, then their neighbours. With no text, the best connected."""
    nodes: dict[str, dict[str, Any]] = {}
    links: list[tuple[str, str, str]] = []
    neighbours: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for record in entities:
        entity, key = record.entity, record.key
        nodes[key] = {"id": record.id, "name": entity.name, "type": entity.entity_type}
        for relation in entity.relations:
            target = relation.target_key
            # A target need not be stored.
            nodes.setdefault(target, {"id": None, "name": relation.target, "type": None})
            links.append((key, relation.type, target))
            neighbours[key][target] = neighbours[target][key] = None
    ranked = sorted(nodes, key=lambda key: -len(neighbours[key]))
    matches = _matches(nodes, ranked, matching.casefold()) if matching else []
    if matching:
        near = chain.from_iterable(neighbours[key] for key in matches[:MOST_NODES])
        chosen = list(dict.fromkeys([*matches, *near]))
    else:
        chosen = ranked
    places = {key: place for place, key in enumerate(chosen[:MOST_NODES])}
    return {
        "total": sum(nodes[key]["id"] is not None for key in chosen),
        "nodes": [
            nodes[key]
            | {"degree": sum(other in places for other in neighbours[key]), "matches": places[key] < len(matches)}
            for key in places
        ],
        "links": [
            {"from": places[source], "type": kind, "to": places[target]}
            for source, kind, target in links
            if source in places and target in places
        ],
    }


def _matches(nodes: Mapping[str, Mapping[str, Any]], keys: Iterable[str], text: str) -> list[str]:
    """The one with exactly that name comes first."""
    found = [key for key in keys if text in f"{nodes[key]['name']}\n{nodes[key]['type'] or ''}".casefold()]
    named = entity_key(text)
    if named in nodes:
        return list(dict.fromkeys([named, *found]))
    return found
