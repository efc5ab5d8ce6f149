"""An entity's observations as facts of their own, each with an id that a verdict can name."""

from collections.abc import Iterator
from dataclasses import replace

from keepwell.keys import digest
from keepwell.model import Record
from keepwell.storage.index.snapshot import Snapshot

_SEPARATOR = ".o"


def of_entity(entity: Record, span: tuple[int, int] | None = None) -> Iterator[Record]:
    """Each as the memory that it would be, dated as its entity. With `span`, those in that part of its text."""
    for observation in entity.entity.observations:
        start = entity.content.find(observation) if span else 0
        if span is None or (start < span[1] and span[0] < start + len(observation)):
            yield Record(
                id=f"{entity.id}{_SEPARATOR}{digest(observation)[:6]}",
                kind="long_term",
                content=f"{entity.entity.name}: {observation}",
                created_at=entity.created_at,
                updated_at=entity.updated_at,
                occurred_at=entity.occurred_at,
                derived_from=(entity.id,),
                written_by=entity.written_by,
            )


def entity_id(id: str) -> str | None:
    """None if the id does not have the form of an observation's."""
    return id.rpartition(_SEPARATOR)[0] or None


def find(entity: Record | None, id: str) -> Record | None:
    if entity is None or entity.kind != "entity":
        return None
    return next((observation for observation in of_entity(entity) if observation.id == id), None)


def resolve(snapshot: Snapshot, id: str) -> Record | None:
    """The current memory or observation with this id."""
    return snapshot.get(id) or find(snapshot.get(entity_id(id) or ""), id)


def text_of(entity: Record, observation: Record) -> str:
    """As its entity holds it."""
    return observation.content.removeprefix(f"{entity.entity.name}: ")


def dated(snapshot: Snapshot, observations: list[Record]) -> list[Record]:
    """Each dated by the revision that added it. Reading an entity's history is slow, so do it for those shown."""
    histories: dict[str, list[Record]] = {}
    found = []
    for observation in observations:
        (owner,) = observation.derived_from
        if owner not in histories:
            histories[owner] = [revision.record for revision in snapshot.revisions(owner) if revision.record]
        holders = (old for old in histories[owner] if text_of(old, observation) in old.entity.observations)
        first = next(holders, None)
        if first and first.updated_at != first.created_at:
            found.append(replace(observation, created_at=first.updated_at, occurred_at=first.updated_at))
        else:
            found.append(observation)
    return found
