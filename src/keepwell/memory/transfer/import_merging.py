"""Drafting what an import adds to a namespace. Whatever is drafted once changes nothing the second time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from keepwell import limits, times
from keepwell.config import Settings
from keepwell.errors import InvalidInput, NotFound
from keepwell.importers.items import Skipped
from keepwell.keys import entity_key
from keepwell.memory import records
from keepwell.memory.entities import entity_records
from keepwell.memory.past import history
from keepwell.memory.transfer import export_lines, twins
from keepwell.memory.transfer.import_entities import Growth
from keepwell.memory.transfer.import_entries import EntityEntry, Entry, NoteEntry, RecordEntry, imported_id
from keepwell.model import Filters, Record
from keepwell.results import Result
from keepwell.storage.draft import Draft

Outcome = Literal["imported", "updated", "duplicates"]
_ERASED = "It was erased from this store, and an import does not undo that."
_DESCRIPTIVE = ("importance", "quality", "category", "metadata", "expires_at", "source")
_NOTE_KINDS = {"long_term", "short_term", "episodic"}


@dataclass
class Merger:
    draft: Draft
    settings: Settings
    counts: Counter[Outcome] = field(default_factory=Counter)
    skipped: list[Skipped] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def merge(self, entries: Iterable[Entry]) -> Result:
        # An entity is written out whole at each change, so all that a batch says of it is merged at once.
        by_name: dict[str, list[EntityEntry]] = {}
        for entry in entries:
            if isinstance(entry, EntityEntry):
                by_name.setdefault(entity_key(entry.entity.name), []).append(entry)
                continue
            try:
                outcome = self._note(entry) if isinstance(entry, NoteEntry) else self._record(entry)
                self.counts["duplicates" if entry.is_repeat else outcome] += 1
            except (InvalidInput, NotFound) as error:
                self.skipped.append(Skipped(entry.where, str(error)))
        for key, group in by_name.items():
            try:
                self.counts.update(self._entity(key, group))
            except InvalidInput as error:
                self.skipped += [Skipped(entry.where, str(error)) for entry in group]
        return {"status": "ok"}

    def _note(self, entry: NoteEntry) -> Outcome:
        draft, stamp = self.draft, entry.fields.get("updated_at")
        known = draft.get(entry.id)
        if known is None:
            fields = {"occurred_at": entry.fields.get("created_at"), **entry.fields}
            record = Record.new(entry.kind, entry.content, draft.now, id=entry.id, **fields)
            known = records.repeat_of(draft, record, entry.dated)
            if known is None:
                self._check_may_enter(record, stamp)
                if entry.supersedes:
                    history.supersede(draft, entry.supersedes, record)
                draft.put(record, "created")
                return "imported"
        # What has been changed here since stays changed.
        is_stale = stamp < known.updated_at if stamp else not entry.has_origin and known.content != entry.content
        if is_stale or any(_with_note(earlier, entry) == earlier for earlier in self._versions(known)):
            return "duplicates"
        draft.put(replace(_with_note(known, entry), updated_at=stamp or draft.now))
        return "updated" if known.id == entry.id else "duplicates"

    def _record(self, entry: RecordEntry) -> Outcome:
        draft, record = self.draft, entry.record
        outcome: Outcome = "duplicates"
        known = draft.get(record.id)
        if known:
            outcome = self._keep_newer(known, record)
        elif (not entry.is_kept_apart or record.kind == "entity") and (twin := twins.find(draft, record)):
            self._check_not_erased(record.id)
            record = twins.unite(draft, twin, record)
        else:
            self._check_may_enter(record, record.updated_at)
            if record.kind == "entity" and (earlier := draft.snapshot.earlier_id(record.key)) not in (None, record.id):
                # Or undoing its deletion would leave two entities of one name.
                draft.hide(str(earlier), "superseded", successor=record.id)
            draft.put(record, "created")
            outcome = "imported"
        if entry.record.supersedes:
            self._supersede(entry.record.supersedes, draft.get(record.id) or record)
        return outcome

    def _supersede(self, superseded: Mapping[str, str], successor: Record) -> None:
        draft = self.draft
        marked = export_lines.also_superseding(draft.snapshot, successor, superseded)
        if marked != successor:
            draft.put(marked)
        for id, moment in superseded.items():
            old = draft.get(id) if id != successor.id else None
            if old and old.kind in _NOTE_KINDS and old.updated_at <= times.parse(moment, "supersedes"):
                draft.hide(id, "superseded", successor=successor.id)

    def _keep_newer(self, known: Record, record: Record) -> Outcome:
        if not {known.kind, record.kind} <= _NOTE_KINDS and known.key != record.key:
            raise InvalidInput("Its id belongs to something else in this store; leave the id out to get a new one.")
        if record.updated_at < known.updated_at:
            return "duplicates"
        if record.updated_at == known.updated_at:
            if any(replace(version, supersedes=record.supersedes) == record for version in self._versions(known)):
                return "duplicates"
            # The line was edited by hand, which makes it the newer one.
            record = replace(record, updated_at=max(self.draft.now, record.updated_at))
        self.draft.put(record)
        return "updated"

    def _entity(self, key: str, group: Sequence[EntityEntry]) -> list[Outcome]:
        draft, entities = self.draft, [entry.entity for entry in group]
        # A relation may come before its entity, and spell the name another way.
        name = next((entity for entity in entities if entity.entity_type), entities[0]).name
        known, id = entity_records.find(draft, name), imported_id("entity", key)
        if known is None:
            self._check_not_erased(id)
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

    def _versions(self, known: Record) -> Iterable[Record]:
        yield known
        yield from (revision.record for revision in self.draft.snapshot.revisions(known.id) if revision.record)

    def _check_not_erased(self, id: str) -> None:
        # A session's copy of a memory goes with that memory.
        for each in {id, id.partition("~")[0]}:
            if any(last.change == "erased" for last in self.draft.snapshot.revisions(each)[-1:]):
                raise InvalidInput(_ERASED)

    def _check_may_enter(self, record: Record, changed_at: datetime | None) -> None:
        """A deleted memory may come back. One that was erased or replaced may not, nor one with no room."""
        snapshot, settings = self.draft.snapshot, self.settings
        if record.kind == "short_term" and not settings.short_term_limit:
            raise InvalidInput("Short-term memory is off; set KEEPWELL_SHORT_TERM_LIMIT above 0.")
        self._check_not_erased(record.id)
        for last in snapshot.revisions(record.id)[-1:]:
            heir = self._heir(last.successor)
            if heir:
                # If each store has replaced the other's memory with its own, the later decision stands.
                reversed_at = times.parse_optional(record.supersedes.get(heir), "supersedes")
                if not any(moment and moment > last.at for moment in (changed_at, reversed_at)):
                    raise InvalidInput(f"It was replaced in this store by {heir}.")
            limit = {"short_term": settings.short_term_limit, "long_term": settings.long_term_limit}.get(record.kind)
            is_full = last.change == "evicted" and limit and snapshot.count(Filters(kinds=(record.kind,))) >= limit
            if is_full or (last.change == "expired" and settings.episodic_retention_days):
                raise InvalidInput(f"It was here before, and the limit on {record.kind} memories dropped it.")

    def _heir(self, id: str | None) -> str | None:
        """The visible memory at the end of a line of successors."""
        passed = set()
        while id and id not in passed and not self.draft.get(id):
            passed.add(id)
            id = next((last.successor for last in self.draft.snapshot.revisions(id)[-1:]), None)
        return None if id in passed else id


def _with_note(record: Record, entry: NoteEntry) -> Record:
    """The record with what the source says of it. A repeat within one import only fills gaps, so order is no matter."""
    fields = {name: entry.fields[name] for name in _DESCRIPTIVE if entry.fields.get(name) not in (None, {})}
    fields["content"] = entry.content
    if entry.is_repeat:
        fields = {name: value for name, value in fields.items() if getattr(record, name) in (None, {})}
    fields["tags"] = twins.all_tags(record.tags, entry.fields.get("tags", ()))
    return replace(record, **fields)
