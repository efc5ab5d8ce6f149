"""Drafting what an import adds to a namespace. Whatever is drafted once changes nothing the second time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from keepwell import limits
from keepwell.errors import InvalidInput, NotFound
from keepwell.importers.ids import imported_id
from keepwell.importers.items import Message, Skipped
from keepwell.keys import entity_key
from keepwell.memory import records
from keepwell.memory.entities import entity_records
from keepwell.memory.past import history
from keepwell.memory.transfer import captured, twins
from keepwell.memory.transfer.import_entities import Growth
from keepwell.memory.transfer.import_entries import EntityEntry, Entry, MessageEntry, NoteEntry
from keepwell.memory.transfer.record_merging import Outcome, RecordMerger
from keepwell.model import Record
from keepwell.results import Result

_DESCRIPTIVE = ("importance", "quality", "category", "metadata", "expires_at", "source", "topic", "cues", "pinned")


@dataclass
class Merger(RecordMerger):
    counts: Counter[Outcome] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    _finder: captured.MessageFinder = field(default_factory=captured.MessageFinder)

    def merge(self, entries: Iterable[Entry]) -> Result:
        # An entity is written out whole at each change, so all that a batch says of it is merged at once.
        by_name: dict[str, list[EntityEntry]] = {}
        for entry in entries:
            if isinstance(entry, EntityEntry):
                by_name.setdefault(entity_key(entry.entity.name), []).append(entry)
                continue
            try:
                if isinstance(entry, NoteEntry):
                    outcome = self._note(entry)
                elif isinstance(entry, MessageEntry):
                    outcome = self._message(entry.message)
                else:
                    outcome = self.merge_record(entry.record, is_kept_apart=entry.is_kept_apart)
                self.counts["duplicates" if entry.is_repeat else outcome] += 1
            except (InvalidInput, NotFound) as error:
                self.skipped.append(Skipped(entry.where, str(error)))
        for key, group in by_name.items():
            try:
                self.counts.update(self._entity(key, group))
            except InvalidInput as error:
                self.skipped += [Skipped(entry.where, str(error)) for entry in group]
        return {"status": "ok"}

    def _message(self, message: Message) -> Outcome:
        found = self._finder.find(self.draft, message)
        if found and found.record:
            return "updated" if captured.reread(self.draft, found, message) else "duplicates"
        record = captured.record_of(self.draft, message)
        if found:
            record = replace(record, id=found.id)
        self.check_may_enter(record, message.created_at)
        self.draft.put(record, "created")
        return "imported"

    def _note(self, entry: NoteEntry) -> Outcome:
        draft, stamp = self.draft, entry.fields.get("updated_at")
        known = draft.get(entry.id)
        if known is None:
            fields = {"occurred_at": entry.fields.get("created_at"), **entry.fields}
            record = Record.new(entry.kind, entry.content, draft.now, id=entry.id, **fields)
            known = records.repeat_of(draft, record, entry.dated)
            if known is None:
                self.check_may_enter(record, stamp)
                history.supersede_all(draft, entry.supersedes, record)
                draft.put(record, "created")
                return "imported"
        # What has been changed here since stays changed.
        is_stale = stamp < known.updated_at if stamp else not entry.has_origin and known.content != entry.content
        if is_stale or any(_with_note(earlier, entry) == earlier for earlier in self.versions(known)):
            return "duplicates"
        draft.put(replace(_with_note(known, entry), updated_at=stamp or draft.now))
        return "updated" if known.id == entry.id else "duplicates"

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
            if any(changed[:-1]):
                draft.put(replace(record, updated_at=max(filter(None, changed))))
        for observation in growth.overflow:
            named = f"{name}: {observation}"
            content = named if len(named) <= limits.CONTENT_CHARS else observation
            if not draft.snapshot.revisions(note_id := imported_id("observation", key, observation)):
                draft.put(Record.new("long_term", content, draft.now, id=note_id), "created")
                self.notices.append("Observations that did not fit in their entity became long-term memories.")
        return [
            "imported" if new and not entry.is_repeat else "duplicates"
            for new, entry in zip(are_new, group, strict=True)
        ]


def _with_note(record: Record, entry: NoteEntry) -> Record:
    """The record with what the source says of it. A repeat within one import only fills gaps, so order is no matter."""
    fields = {name: entry.fields[name] for name in _DESCRIPTIVE if entry.fields.get(name) not in (None, {})}
    fields["content"] = entry.content
    if entry.is_repeat:
        fields = {name: value for name, value in fields.items() if getattr(record, name) in (None, {})}
    fields["tags"] = twins.all_tags(record.tags, entry.fields.get("tags", ()))
    return replace(record, **fields)
