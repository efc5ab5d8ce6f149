"""Drafting what an import adds to a namespace: messages, entities, notes and the lines of an export.

Importing the same entries a second time changes nothing.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from keepwell import credentials, limits, times
from keepwell.config import Settings
from keepwell.errors import InvalidInput, NotFound
from keepwell.facts import schedule, verdicts
from keepwell.importing import export_lines, items, messages, speech
from keepwell.importing.changed_lines import NoteFiles
from keepwell.importing.entries import EntityEntry, Entry, MessageEntry, NoteEntry, RecordEntry
from keepwell.importing.items import ChatMessage, NotesFile, Skipped, imported_id
from keepwell.keys import entity_key
from keepwell.model import MEMORY_TYPES, EntityDetails, Filters, Record
from keepwell.operations import entity_records, records
from keepwell.operations.records import OPTIONAL_FIELDS
from keepwell.results import Result
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import merging
from keepwell.sync.merging import all_tags

Outcome = Literal["imported", "updated", "duplicates"]
_ERASED = "It was erased from this store, and an import does not undo that."
_NOTE_KINDS = {"long_term", "short_term", "episodic"}

_DESCRIPTIVE = ("importance", *(name for name in OPTIONAL_FIELDS if name not in ("tags", "author", "session")))
_STILL_IN_HISTORY = (
    "Credentials or private passages that an earlier import stored are now only in those memories' history; "
    "`keepwell prune --older-than 0` frees it once the checkpoints are deleted."
)

# The rest of an entity's room is kept for its attributes and relations.
_OBSERVATION_CHARS = limits.CONTENT_CHARS * 4 // 5


class Merger:
    """Drafts one batch of entries. A merge raises `InvalidInput` for an entry that was erased or replaced here."""

    def __init__(self, draft: Draft, settings: Settings, files: NoteFiles) -> None:
        self.draft, self.settings, self.files = draft, settings, files
        self.counts: Counter[str] = Counter()
        self.skipped: list[Skipped] = []
        self.notices: list[str] = []
        self._finder = messages.MessageFinder()
        # For each id that a record of this draft supersedes, that record's id. The index knows the rest.
        self._successors: dict[str, str] = {}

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
                self.counts.update(self._merge_entity(key, group))
            except InvalidInput as error:
                self.skipped += [Skipped(entry.where, str(error)) for entry in group]
        return {"status": "ok"}

    def _merge_one(self, entry: NoteEntry | MessageEntry | RecordEntry) -> None:
        try:
            if isinstance(entry, NoteEntry):
                outcome = self._merge_note(entry)
                is_dated = "occurred_at" in entry.fields or "created_at" in entry.fields
            elif isinstance(entry, MessageEntry):
                outcome, is_dated = self._merge_message(entry.message), bool(entry.message.created_at)
            else:
                outcome, is_dated = self._merge_record(entry.record, is_kept_apart=entry.is_kept_apart), True
        except (InvalidInput, NotFound) as error:
            self.skipped.append(Skipped(entry.where, str(error)))
            return
        if entry.is_repeat:
            outcome = "duplicates"
        self.counts[outcome] += 1
        self.counts["undated"] += outcome == "imported" and not is_dated

    def _merge_message(self, message: ChatMessage) -> Outcome:
        found = self._finder.find(self.draft, message)
        if found and found.record:
            if not messages.reread(self.draft, found, message):
                return "duplicates"
            self._warn_if_secret(found.record, message.content)
            return "updated"
        record = messages.record_of(self.draft, message)
        if found:
            record = replace(record, id=found.id)
        elif message.misread_id and message.origin:
            self._check_not_erased(message.misread_id)
            fact = self.draft.get(message.misread_id)
            if fact and fact.metadata.get("id") == message.origin[1]:
                self.draft.put(replace(record, id=fact.id, updated_at=self.draft.now))
                self._warn_if_secret(fact, message.content)
                return "updated"
        self._check_allowed(record, message.created_at)
        self.draft.put(record, "created")
        return "imported"

    def _merge_entity(self, key: str, group: Sequence[EntityEntry]) -> list[Outcome]:
        draft, entities = self.draft, [entry.entity for entry in group]
        # A relation may come before its entity, and spell the name another way.
        name = next((entity for entity in entities if entity.entity_type), entities[0]).name
        known, id = entity_records.find(draft, name), imported_id("entity", key)
        if known is None:
            self._check_not_erased(id)
        builder = _EntityBuilder(name, known)
        are_new = [builder.add(entity) for entity in entities]
        if any(are_new):
            started = min(filter(None, (entity.created_at or entity.updated_at for entity in entities)), default=None)
            changed_at = max(
                filter(None, (entity.updated_at or entity.created_at for entity in entities)), default=None
            )
            fields: dict[str, Any] = {} if known else {"id": id, "created_at": started, "occurred_at": started}
            record = entity_records.save(draft, known, builder.entity, tags=builder.tags, **fields)
            self.counts["undated"] += not (known or started)
            if changed_at and known:
                changed_at = max(changed_at, known.updated_at)
            if changed_at:
                record = replace(record, updated_at=changed_at)
            # These are no longer only the words of the token that wrote it.
            draft.put(replace(record, written_by=None, token_id=None))
        for observation in builder.overflow:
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

    def _merge_note(self, entry: NoteEntry) -> Outcome:
        draft = self.draft
        fields = {"occurred_at": entry.fields.get("created_at"), **entry.fields}
        record = Record.new(entry.kind, entry.content, draft.now, id=entry.id, **fields)
        known = draft.get(entry.id) or records.repeat_of(draft, record, entry.dated)
        if known:
            self.files.mark_seen(entry, known.id, is_new=False)
            return self._update_note(known, entry)
        for id in entry.former_ids:
            earlier = draft.get(id)
            if earlier is None:
                self._check_note_allowed(replace(record, id=id), entry)
            elif self._is_same_note(earlier, entry):
                self.files.mark_seen(entry, id, is_new=False)
                return self._upgrade_note(earlier, record, entry)
        self._check_note_allowed(record, entry)
        schedule.check(record)
        for id in entry.supersedes:
            records.drafted(draft, id)
        verdicts.apply(draft, draft.put(record, "created"), entry.supersedes, ())
        self.files.mark_seen(entry, record.id, is_new=True)
        return "imported"

    def _warn_if_secret(self, earlier: Record, content: str) -> None:
        """Add a notice if the replaced text holds a credential or a private passage that the new text leaves out."""
        has_lost_credential = content.count(credentials.MARK) > earlier.content.count(credentials.MARK)
        if has_lost_credential or speech.without_private(earlier.content) != earlier.content:
            self.notices.append(_STILL_IN_HISTORY)

    def _update_note(self, known: Record, entry: NoteEntry) -> Outcome:
        stamp = entry.fields.get("updated_at")
        # What has been changed here since stays changed.
        is_stale = stamp < known.updated_at if stamp else not entry.has_origin and known.content != entry.content
        if is_stale or any(_with_note(earlier, entry) == earlier for earlier in self._versions(known)):
            return "duplicates"
        updated = _with_note(known, entry)
        self.draft.put(replace(updated, updated_at=max(stamp or self.draft.now, known.updated_at)))
        self._warn_if_secret(known, entry.content)
        has_only_moved = entry.line and replace(updated, metadata=known.metadata) == known
        return "updated" if known.id == entry.id and not has_only_moved else "duplicates"

    def _is_same_note(self, earlier: Record, entry: NoteEntry) -> bool:
        """Check a match by former id. That memory may have been split into several, or be from another file."""
        if entry.line and earlier.metadata.get("file") != entry.line.file.name:
            return False
        if any(version.content == entry.content for version in self._versions(earlier)):
            return True
        is_taken = self.draft.touches(earlier.id) or (entry.line and "path" in earlier.metadata)
        return not is_taken

    def _upgrade_note(self, earlier: Record, record: Record, entry: NoteEntry) -> Outcome:
        is_edited = any(version.content != earlier.content for version in self._versions(earlier))
        if is_edited:
            return "duplicates"
        updated = replace(_with_note(earlier, entry._replace(is_repeat=False)), author=record.author)
        if "occurred_at" in entry.fields or "created_at" in entry.fields:
            updated = replace(updated, occurred_at=record.occurred_at)
        if "created_at" in entry.fields:
            updated = replace(updated, created_at=record.created_at)
        if updated == earlier:
            return "duplicates"
        self.draft.put(replace(updated, updated_at=self.draft.now))
        self._warn_if_secret(earlier, entry.content)
        return "updated"

    def _check_note_allowed(self, record: Record, entry: NoteEntry) -> None:
        # A line that only another line has replaced may come back, as when a change is reversed.
        for last in self.draft.snapshot.revisions(record.id)[-1:] if entry.line else ():
            successors = self.draft.snapshot.revisions(last.successor or "")[:1]
            if any(current.record and "path" in current.record.metadata for current in successors):
                return
        self._check_allowed(record, None if entry.line else entry.fields.get("updated_at"))

    def _merge_record(self, incoming: Record, *, is_kept_apart: bool = False) -> Outcome:
        """`is_kept_apart` says that its store holds the same fact under another id too."""
        draft, record = self.draft, incoming
        outcome: Outcome = "duplicates"
        known, duplicate = draft.get(record.id), None
        if not known and (not is_kept_apart or record.kind == "entity"):
            duplicate = next(merging.duplicates(draft, record), None)
        if known:
            outcome = self._keep_newer(known, record)
        elif duplicate:
            self._check_not_erased(record.id)
            record = merging.united(duplicate, record)
            if record != duplicate:
                draft.put(record)
            if record.id != duplicate.id:
                draft.hide(duplicate.id, "superseded", successor=record.id)
        else:
            self._check_allowed(record, record.updated_at)
            earlier = draft.snapshot.earlier_id(record.key) if record.kind == "entity" else None
            if earlier and earlier != record.id:
                # Otherwise, undoing its deletion would leave two entities with one name.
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
        if record.updated_at != known.updated_at or record.joined:
            return self._merge_edits(known, record)
        if any(replace(version, supersedes=record.supersedes) == record for version in self._versions(known)):
            return "duplicates"
        return self._put_update(known, self._edited_by_hand(known, record))

    def _merge_edits(self, known: Record, record: Record) -> Outcome:
        draft = self.draft
        revisions = [revision for revision in draft.snapshot.revisions(known.id) if revision.record]
        # What a line superseded is added to by `_supersede`, and never taken away.
        history = [replace(each, supersedes=known.supersedes) for each in [*self._versions(known)][1:]]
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
        """A line that has its memory's time but other values was edited by hand, so it counts as newer."""
        record = replace(record, updated_at=max(self.draft.now, record.updated_at))
        if record.kind == "entity":
            record = replace(record, details=entity_records.with_flips(known.entity, record.entity))
        if record.content != known.content:
            record = replace(record, written_by=None)
        return record

    def _versions(self, known: Record) -> Iterable[Record]:
        """The memory as it is, then as it has been."""
        yield known
        yield from (revision.record for revision in self.draft.snapshot.revisions(known.id) if revision.record)

    def _check_not_erased(self, id: str) -> None:
        # A session's copy of a memory goes with that memory.
        if any(is_erased(self.draft.snapshot, each) for each in {id, id.partition("~")[0]}):
            raise InvalidInput(_ERASED)

    def _check_allowed(self, record: Record, changed_at: datetime | None) -> None:
        """Raise for a memory that was erased or replaced, or that has no room. A deleted one may come back."""
        snapshot, settings = self.draft.snapshot, self.settings
        if record.kind == "short_term" and not settings.short_term_limit:
            raise InvalidInput("Short-term memory is off; set KEEPWELL_SHORT_TERM_LIMIT above 0.")
        self._check_not_erased(record.id)
        for successor, replaced_at in self._replacements(record.id).items():
            current = self._last_successor(successor)
            if current:
                # If each store has replaced the other's memory with its own, the later decision wins.
                reversed_at = times.parse_optional(record.supersedes.get(current), "supersedes")
                if not any(moment and moment > replaced_at for moment in (changed_at, reversed_at)):
                    raise InvalidInput(f"It was replaced in this store by {current}.")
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
        claimants = snapshot.labelled("supersedes", id, past_too=True)
        drafted = self.draft.get(self._successors[id]) if id in self._successors else None
        for claimant in filter(None, [*claimants, drafted]):
            if id in claimant.supersedes:
                found[claimant.id] = times.parse(claimant.supersedes[id], "supersedes")
        return found

    def _last_successor(self, id: str | None) -> str | None:
        """Follow the chain of successors to the memory that is visible now."""
        passed = set()
        while id and id not in passed and not self.draft.get(id):
            passed.add(id)
            id = next((last.successor for last in self.draft.snapshot.revisions(id)[-1:]), None)
        return None if id in passed else id


def is_erased(snapshot: Snapshot, id: str) -> bool:
    return any(last.change == "erased" for last in snapshot.revisions(id)[-1:])


def _with_note(record: Record, entry: NoteEntry) -> Record:
    """Apply the entry to the record. A repeat within one import only fills gaps, so their order does not matter."""
    fields = {name: entry.fields[name] for name in _DESCRIPTIVE if entry.fields.get(name) not in (None, {})}
    fields["content"] = entry.content
    if entry.is_repeat:
        fields = {name: value for name, value in fields.items() if getattr(record, name) in (None, {}, ())}
    if fields.get("content", record.content) != record.content:
        # These are no longer the words of the token that wrote it.
        fields |= {"written_by": None, "token_id": None}
    fields["tags"] = all_tags(record.tags, entry.fields.get("tags", ()))
    return replace(record, **fields)


class _EntityBuilder:
    """Adds imported items to an entity. Only a newer item overwrites an attribute.

    Observations for which there is no room go to `overflow`.
    """

    def __init__(self, name: str, known: Record | None) -> None:
        self.entity = known.entity if known else EntityDetails(name)
        self.tags = known.tags if known else ()
        self.overflow: dict[str, None] = {}
        self._updated_at = known and known.updated_at
        self._observations = set(self.entity.observations)
        self._room = _OBSERVATION_CHARS - sum(len(text) + 2 for text in self._observations)

    def add(self, item: items.ImportedEntity) -> bool:
        """True if any of it is new."""
        before = self.entity, self.tags
        is_first = self._updated_at is None
        is_newer = bool(item.updated_at and self._updated_at and item.updated_at > self._updated_at)
        self._updated_at = self._updated_at or times.now()
        given = {"name": item.name, "attributes": item.attributes, "relations": item.relations}
        addition = EntityDetails.from_dict(
            given | {"observations": [text for text in item.observations if self._fits(text)]}
        )
        merged = self.entity.merged(addition, overwrite=is_newer)
        self.entity = replace(merged, entity_type=merged.entity_type or item.entity_type)
        self.tags = all_tags(self.tags, item.tags)
        return is_first or (self.entity, self.tags) != before

    def _fits(self, observation: str) -> bool:
        if observation in self._observations:
            return False
        if len(observation) + 2 > self._room:
            self.overflow[observation] = None
            return False
        self._observations.add(observation)
        self._room -= len(observation) + 2
        return True
