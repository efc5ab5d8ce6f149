"""Entities as replies of a bounded size. One that is too large for a reply comes in parts, a page each."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from keepwell.keys import compact_json
from keepwell.model import Record
from keepwell.operations import caps, cursors
from keepwell.results import Entities, Entity, add_notice
from keepwell.storage.index.snapshot import Snapshot

# A cursor is an entity's place times this, plus the number of one of its parts.
_PLACE = 1_000
# What a part may hold beside the entity's name and type.
_FACT_CHARS = caps.ITEM_CHARS - 1_000


def page(snapshot: Snapshot, ids: Sequence[str], start: int, *, whole: bool) -> Entities:
    """As many of these entities as fit, from the cursor's offset `start`."""
    first, skipped = divmod(start, _PLACE)
    records = filter(None, map(snapshot.get, ids[first:]))
    if whole:
        return {"status": "ok", "entities": [_shown(record) for record in records]}
    offsets: list[int] = []

    def parts() -> Iterator[Entity]:
        for place, record in enumerate(records, first):
            for number, part in enumerate(_parts(_shown(record))):
                if place > first or number >= skipped:
                    offsets.append(place * _PLACE + number)
                    yield part

    result: Entities = {"status": "ok", "entities": []}
    pending = parts()
    count = caps.fill("get_entities", result, "entities", pending)
    next(pending, None)
    if count < len(offsets):
        result["next_cursor"] = cursors.encode(offsets[count])
        add_notice(result, f"{len(ids) - offsets[count] // _PLACE} more entities follow; pass cursor to get them.")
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
    if len(compact_json(entity)) <= caps.ITEM_CHARS:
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
            yield "attributes", (caps.shortened(name, 500), caps.shortened(written, _FACT_CHARS - 500))
    for observation in entity["observations"]:
        yield "observations", caps.shortened(observation, _FACT_CHARS)
    for relation in entity["relations"]:
        yield "relations", relation
