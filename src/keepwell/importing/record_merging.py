"""Drafting what another store's records add to a namespace."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from keepwell import times
from keepwell.config import Settings
from keepwell.errors import InvalidInput
from keepwell.importing import export_lines
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.operations.entities import entity_parts
from keepwell.storage.draft import Draft
from keepwell.sync import merging

Outcome = Literal["imported", "updated", "duplicates"]
_ERASED = "It was erased from this store, and an import does not undo that."
_NOTE_KINDS = {"long_term", "short_term", "episodic"}


@dataclass
class RecordMerger:
    draft: Draft
    settings: Settings
    # For each id that a record of this draft supersedes, that record's id. The index knows the rest.
    _successors: dict[str, str] = field(default_factory=dict, init=False)

    def merge_record(self, incoming: Record, *, is_kept_apart: bool = False) -> Outcome:
        """`is_kept_apart` says that its store holds the same fact under another id too."""
        draft, record = self.draft, incoming
        outcome: Outcome = "duplicates"
        known, duplicate = draft.get(record.id), None
        if not known and (not is_kept_apart or record.kind == "entity"):
            duplicate = next(merging.duplicates(draft, record), None)
        if known:
            outcome = self._keep_newer(known, record)
        elif duplicate:
            self.check_not_erased(record.id)
            record = merging.united(duplicate, record)
            if record != duplicate:
                draft.put(record)
            if record.id != duplicate.id:
                draft.hide(duplicate.id, "superseded", successor=record.id)
        else:
            self.check_may_enter(record, record.updated_at)
            earlier = draft.snapshot.earlier_id(record.key) if record.kind == "entity" else None
            if earlier and earlier != record.id:
                # Or undoing its deletion would leave two entities of one name.
                draft.hide(earlier, "superseded", successor=record.id)
            draft.put(record, "created")
            outcome = "imported"
        if incoming.supersedes:
            self._supersede(incoming.supersedes, draft.get(record.id) or record)
        return outcome

    def _supersede(self, superseded: Mapping[str, str], successor: Record) -> None:
        draft = self.draft
        self._successors.update(dict.fromkeys(superseded, successor.id))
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
        if record.updated_at == known.updated_at and not record.joined:
            if any(replace(version, supersedes=record.supersedes) == record for version in self.versions(known)):
                return "duplicates"
            record = self._edited_by_hand(known, record)
        else:
            return self._merge_edits(known, record)
        return self._put_update(known, record)

    def _merge_edits(self, known: Record, record: Record) -> Outcome:
        draft = self.draft
        revisions = [revision for revision in draft.snapshot.revisions(known.id) if revision.record]
        # What a line superseded is added to by `_supersede`, and never taken away.
        history = [replace(each, supersedes=known.supersedes) for each in [*self.versions(known)][1:]]
        record = replace(record, supersedes=known.supersedes)
        is_newer = (record.updated_at, record.joined, record.content) > (known.updated_at, known.joined, known.content)
        merged, conflicts, loser = merging.resolve_by_history([*history, known], record, is_newer=is_newer)
        if record.kind == "entity":
            merged = merging.joined(merged, known, record)
            loser = loser and replace(loser, details=merged.details, content=merged.content)
        # A line may be older or newer than one that was imported before, with no edit made here.
        is_edited_here = len(revisions) > 1 and revisions[-1].via != "import"
        if loser and is_edited_here and record.updated_at > history[0].updated_at and known.kind in MEMORY_TYPES:
            place = merging.keep_loser(draft, known.id, loser)
            if merged != known or place[1] == draft.seq:
                merging.note_conflict(draft, known.id, conflicts, place)
                return self._put_update(known, merged)
        if merged == known:
            return "duplicates"
        return self._put_update(known, merged)

    def _put_update(self, known: Record, record: Record) -> Outcome:
        record = replace(record, supersedes={**record.supersedes, **known.supersedes})
        self.draft.put(merging.with_token_of(known, record))
        return "updated"

    def _edited_by_hand(self, known: Record, record: Record) -> Record:
        """A line that differs from its memory but has the same time is the newer one."""
        record = replace(record, updated_at=max(self.draft.now, record.updated_at))
        if record.kind == "entity":
            record = replace(record, details=entity_parts.with_flips(known.entity, record.entity))
        if record.content != known.content:
            record = replace(record, written_by=None)
        return record

    def versions(self, known: Record) -> Iterable[Record]:
        """The memory as it is, then as it has been."""
        yield known
        yield from (revision.record for revision in self.draft.snapshot.revisions(known.id) if revision.record)

    def check_not_erased(self, id: str) -> None:
        """Raises `InvalidInput` for an id that this store has erased."""
        # A session's copy of a memory goes with that memory.
        for each in {id, id.partition("~")[0]}:
            if any(last.change == "erased" for last in self.draft.snapshot.revisions(each)[-1:]):
                raise InvalidInput(_ERASED)

    def check_may_enter(self, record: Record, changed_at: datetime | None) -> None:
        """A deleted memory may come back. One that was erased or replaced may not, nor one with no room."""
        snapshot, settings = self.draft.snapshot, self.settings
        if record.kind == "short_term" and not settings.short_term_limit:
            raise InvalidInput("Short-term memory is off; set KEEPWELL_SHORT_TERM_LIMIT above 0.")
        self.check_not_erased(record.id)
        for successor, replaced_at in self._replacements(record.id).items():
            heir = self._heir(successor)
            if heir:
                # If each store has replaced the other's memory with its own, the later decision stands.
                reversed_at = times.parse_optional(record.supersedes.get(heir), "supersedes")
                if not any(moment and moment > replaced_at for moment in (changed_at, reversed_at)):
                    raise InvalidInput(f"It was replaced in this store by {heir}.")
        for last in snapshot.revisions(record.id)[-1:]:
            limit = {"short_term": settings.short_term_limit, "long_term": settings.long_term_limit}.get(record.kind)
            is_full = last.change == "evicted" and limit and snapshot.count(Filters(kinds=(record.kind,))) >= limit
            if is_full or (last.change == "expired" and settings.episodic_retention_days):
                raise InvalidInput(f"It was here before, and the limit on {record.kind} memories dropped it.")

    def _replacements(self, id: str) -> dict[str, datetime]:
        """The memories that have replaced this one, here or before they came here, and when they did."""
        snapshot, found = self.draft.snapshot, {}
        for last in snapshot.revisions(id)[-1:]:
            if last.successor:
                found[last.successor] = export_lines.superseded_at(snapshot, id, last)
        holders = snapshot.labelled("supersedes", id, past_too=True)
        drafted = self.draft.get(self._successors[id]) if id in self._successors else None
        for holder in filter(None, [*holders, drafted]):
            if id in holder.supersedes:
                found[holder.id] = times.parse(holder.supersedes[id], "supersedes")
        return found

    def _heir(self, id: str | None) -> str | None:
        """The visible memory at the end of a line of successors."""
        passed = set()
        while id and id not in passed and not self.draft.get(id):
            passed.add(id)
            id = next((last.successor for last in self.draft.snapshot.revisions(id)[-1:]), None)
        return None if id in passed else id
