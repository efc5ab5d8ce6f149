"""What another program's records add to an entity."""

from typing import Any

from keepwell import limits, times
from keepwell.importers.items import Entity
from keepwell.memory.entities import entity_records
from keepwell.memory.transfer import twins
from keepwell.model import Record

# The rest of an entity's room is kept for its attributes and relations.
_OBSERVATION_CHARS = limits.CONTENT_CHARS * 4 // 5


class Growth:
    """An attribute is overwritten only by a newer one. Observations that have no room go to `overflow`."""

    def __init__(self, known: Record | None) -> None:
        details = known.details if known else {"attributes": {}, "observations": [], "relations": []}
        self.overflow: dict[str, None] = {}
        self._updated_at = known and known.updated_at
        self._type: str | None = details.get("entity_type")
        self._attributes = dict(details["attributes"])
        self._observations = dict.fromkeys(details["observations"])
        self._relations = {entity_records.link(relation): relation for relation in details["relations"]}
        self._tags = known.tags if known else ()
        self._room = _OBSERVATION_CHARS - sum(len(text) + 2 for text in self._observations)

    def add(self, entity: Entity) -> bool:
        """True if any of it is new."""
        before, attributes = self._sizes(), {k: v for k, v in entity.attributes.items() if v is not None}
        is_newer = entity.updated_at and self._updated_at and entity.updated_at > self._updated_at
        is_first, self._updated_at = self._updated_at is None, self._updated_at or times.now()
        self._attributes = self._attributes | (attributes if is_newer else attributes | self._attributes)
        self._type = self._type or entity.entity_type
        self._tags = twins.all_tags(self._tags, entity.tags)
        for relation in entity.relations:
            self._relations.setdefault(entity_records.link(relation), relation)
        for text in entity.observations:
            if text not in self._observations and len(text) + 2 <= self._room:
                self._observations[text] = None
                self._room -= len(text) + 2
            elif text not in self._observations:
                self.overflow[text] = None
        return is_first or self._sizes() != before

    def arguments(self) -> dict[str, Any]:
        named = {"entity_type": self._type, "attributes": self._attributes, "tags": self._tags}
        return named | {"observations": self._observations, "relations": self._relations.values()}

    def _sizes(self) -> tuple[object, ...]:
        return self._type, self._attributes, len(self._observations), len(self._relations), len(self._tags)
