"""Drafting what an import adds to a namespace. Whatever is drafted once changes nothing the second time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from keepwell import limits, times
from keepwell.details import Entity
from keepwell.errors import InvalidInput, NotFound
from keepwell.importing import captured, items
from keepwell.importing.entries import EntityEntry, Entry, MessageEntry, NoteEntry, RecordEntry
from keepwell.importing.ids import imported_id
from keepwell.importing.items import ChatMessage, NotesFile, Skipped
from keepwell.importing.note_merging import NoteMerger
from keepwell.importing.record_merging import Outcome
from keepwell.keys import entity_key
from keepwell.model import Record
from keepwell.operations.entities import entity_records
from keepwell.results import Result
from keepwell.sync.merging import all_tags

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

    def add(self, item: items.ImportedEntity) -> bool:
        """True if any of it is new."""
        before = self.entity, self.tags
        is_first = self._updated_at is None
        is_newer = bool(item.updated_at and self._updated_at and item.updated_at > self._updated_at)
        self._updated_at = self._updated_at or times.now()
        given = {"name": item.name, "attributes": item.attributes, "relations": item.relations}
        addition = Entity.from_dict(given | {"observations": [text for text in item.observations if self._fits(text)]})
        merged = self.entity.merged(addition, overwrite=is_newer)
        self.entity = replace(merged, entity_type=merged.entity_type or item.entity_type)
        self.tags = all_tags(self.tags, item.tags)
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


@dataclass
class Merger(NoteMerger):
    counts: Counter[str] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)
    _finder: captured.MessageFinder = field(default_factory=captured.MessageFinder)

    def merge(self, entries: Iterable[Entry]) -> Result:
        """Draft the entries, and count what became of each."""
        # An entity is written out whole at each change, so all that a batch says of it is merged at once.
        by_name: dict[str, list[EntityEntry]] = {}
        for entry in entries:
            if isinstance(entry, EntityEntry):
                by_name.setdefault(entity_key(entry.entity.name), []).append(entry)
            elif isinstance(entry, NotesFile):
                self.counts["superseded"] += self.files.finish(self.draft, entry)
            else:
                self._merge_one(entry)
        for key, group in by_name.items():
            try:
                self.counts.update(self._entity(key, group))
            except InvalidInput as error:
                self.skipped += [Skipped(entry.where, str(error)) for entry in group]
        return {"status": "ok"}

    def _merge_one(self, entry: NoteEntry | MessageEntry | RecordEntry) -> None:
        try:
            if isinstance(entry, NoteEntry):
                outcome = self.merge_note(entry)
                is_dated = "occurred_at" in entry.fields or "created_at" in entry.fields
            elif isinstance(entry, MessageEntry):
                outcome, is_dated = self._message(entry.message), bool(entry.message.created_at)
            else:
                outcome, is_dated = self.merge_record(entry.record, is_kept_apart=entry.is_kept_apart), True
        except (InvalidInput, NotFound) as error:
            self.skipped.append(Skipped(entry.where, str(error)))
            return
        if entry.is_repeat:
            outcome = "duplicates"
        self.counts[outcome] += 1
        self.counts["undated"] += outcome == "imported" and not is_dated

    def _message(self, message: ChatMessage) -> Outcome:
        found = self._finder.find(self.draft, message)
        if found and found.record:
            if not captured.reread(self.draft, found, message):
                return "duplicates"
            self.note_if_secret(found.record, message.content)
            return "updated"
        record = captured.record_of(self.draft, message)
        if found:
            record = replace(record, id=found.id)
        elif message.misread_id and message.origin:
            self.check_not_erased(message.misread_id)
            fact = self.draft.get(message.misread_id)
            if fact and fact.metadata.get("id") == message.origin[1]:
                self.draft.put(replace(record, id=fact.id, updated_at=self.draft.now))
                self.note_if_secret(fact, message.content)
                return "updated"
        self.check_may_enter(record, message.created_at)
        self.draft.put(record, "created")
        return "imported"

    def _entity(self, key: str, group: Sequence[EntityEntry]) -> list[Outcome]:
        draft, entities = self.draft, [entry.entity for entry in group]
        # A relation may come before its entity, and spell the name another way.
        name = next((entity for entity in entities if entity.entity_type), entities[0]).name
        known, id = entity_records.find(draft, name), imported_id("entity", key)
        if known is None:
            self.check_not_erased(id)
        growth = Growth(name, known)
        are_new = [growth.add(entity) for entity in entities]
        if any(are_new):
            started = min(filter(None, (entity.created_at or entity.updated_at for entity in entities)), default=None)
            changed = [entity.updated_at or entity.created_at for entity in entities] + [
                known.updated_at if known else None
            ]
            fields: dict[str, Any] = {} if known else {"id": id, "created_at": started, "occurred_at": started}
            record = entity_records.save(draft, known, growth.entity, tags=growth.tags, **fields)
            self.counts["undated"] += not (known or started)
            if any(changed[:-1]):
                record = replace(record, updated_at=max(filter(None, changed)))
            # These are no longer only the words of the token that wrote it.
            draft.put(replace(record, written_by=None, token_id=None))
        for observation in growth.overflow:
            named = f"{name}: {observation}"
            content = named if len(named) <= limits.CONTENT_CHARS else observation
            note_id = imported_id("observation", key, observation)
            if not draft.snapshot.revisions(note_id):
                draft.put(Record.new("long_term", content, draft.now, id=note_id), "created")
                self.notices.append("Observations that did not fit in their entity became long-term memories.")
        return [
            "imported" if new and not entry.is_repeat else "duplicates"
            for new, entry in zip(are_new, group, strict=True)
        ]
