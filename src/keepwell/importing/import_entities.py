"""What another program's records add to an entity."""

from dataclasses import replace

from keepwell import limits, times
from keepwell.details import Entity
from keepwell.importing import items, twins
from keepwell.model import Record

# The rest of an entity's room is kept for its attributes and relations.
_OBSERVATION_CHARS = limits.CONTENT_CHARS * 4 // 5


class Growth:
    """An attribute is overwritten only by a newer one. Observations that have no room go to `overflow`."""

    def __init__(self, name: str, known: Record | None) -> None:
        self.entity = known.entity if known else Entity(name)
        self.tags = known.tags if known else ()
        self.overflow: dict[str, None] = {}
        self._updated_at = known and known.updated_at
        self._held = set(self.entity.observations)
        self._room = _OBSERVATION_CHARS - sum(len(text) + 2 for text in self._held)

    def add(self, item: items.Entity) -> bool:
        """True if any of it is new."""
        before = self.entity, self.tags
        is_first = self._updated_at is None
        is_newer = bool(item.updated_at and self._updated_at and item.updated_at > self._updated_at)
        self._updated_at = self._updated_at or times.now()
        given = {"name": item.name, "attributes": item.attributes, "relations": item.relations}
        addition = Entity.from_dict(given | {"observations": [text for text in item.observations if self._fits(text)]})
        merged = self.entity.merged(addition, overwrite=is_newer)
        self.entity = replace(merged, entity_type=merged.entity_type or item.entity_type)
        self.tags = twins.all_tags(self.tags, item.tags)
        return is_first or (self.entity, self.tags) != before

    def _fits(self, observation: str) -> bool:
        if observation in self._held:
            return False
        if len(observation) + 2 > self._room:
            self.overflow[observation] = None
            return False
        self._held.add(observation)
        self._room -= len(observation) + 2
        return True
