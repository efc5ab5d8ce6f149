"""Drafting what an import adds to a namespace. Whatever is drafted once changes nothing the second time."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from typing import Any, Literal, NamedTuple

from keepwell import credentials, limits, times
from keepwell.config import Settings
from keepwell.errors import InvalidInput, NotFound
from keepwell.facts import schedule, verdicts
from keepwell.importing import export_lines, items, messages, speech
from keepwell.importing.entries import EntityEntry, Entry, MessageEntry, NoteEntry, RecordEntry
from keepwell.importing.items import ChatMessage, NotesFile, Skipped, imported_id
from keepwell.keys import entity_key
from keepwell.language import text
from keepwell.model import MEMORY_TYPES, EntityDetails, Filters, Record
from keepwell.operations import entity_records, records
from keepwell.results import Result
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import merging
from keepwell.sync.merging import all_tags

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
            record = replace(record, details=entity_records.with_flips(known.entity, record.entity))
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


# The share of their words that two versions of a line have in common.
_ALIKE = 0.5
# A word that is in more of the old lines than this does not point to one of them.
_COMMON = 200
_DESCRIPTIVE = (
    *("importance", "quality", "category", "metadata", "expires_at", "source", "topic", "cues", "pinned"),
    *("starts_at", "ends_at", "repeats"),
)
_STILL_IN_HISTORY = (
    "Credentials or private passages that an earlier import stored are now only in those memories' history; "
    "`keepwell prune --older-than 0` frees it once the checkpoints are deleted."
)


@dataclass
class NoteFiles:
    """One import's view of one namespace. Noting the same thing twice is harmless, as a draft may be made again."""

    # By a file's name and then its path, the ids of its lines before the import. Version 0.1 kept no path.
    stored: dict[str, dict[str, list[str]]]
    # For each memory that the import has met, the id of the entry that met it.
    met: dict[str, str] = field(default_factory=dict)
    _met_in: dict[NotesFile, set[str]] = field(default_factory=dict)
    _new: dict[NotesFile, dict[str, NoteEntry]] = field(default_factory=dict)
    _left: dict[str, Record] = field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "NoteFiles":
        """Reads every long-term memory, so make it once."""
        stored: dict[str, dict[str, list[str]]] = {}
        for record in snapshot.stream(Filters(kinds=("long_term",))):
            name, path = record.metadata.get("file"), record.metadata.get("path", "")
            if isinstance(name, str) and isinstance(path, str):
                stored.setdefault(name, {}).setdefault(path, []).append(record.id)
        return cls(stored)

    @property
    def left(self) -> list[Record]:
        """The memories whose lines no file of this import has any more."""
        return [record for id, record in self._left.items() if id not in self.met]

    def meet(self, entry: NoteEntry, id: str, *, is_new: bool) -> None:
        """Note that the file still has this line."""
        if entry.line and entry.line.file.name in self.stored:
            self.met[id] = entry.id
            self._met_in.setdefault(entry.line.file, set()).add(id)
            if is_new:
                self._new.setdefault(entry.line.file, {})[id] = entry

    def finish(self, draft: Draft, file: NotesFile) -> int:
        """Let the file's changed lines supersede their old versions. Returns how many did."""
        gone: list[Record] = []
        is_certain: dict[str, bool] = {}
        for path, ids in self.stored.get(file.name, {}).items():
            shared = len(self._met_in.get(file, set()).intersection(ids))
            is_same = _is_same_file(file, path, shared, len(ids))
            # Nothing more can be known of a file that version 0.1 imported.
            if is_same or (not path and file.has_own_name):
                gone += filter(None, (draft.get(id) for id in ids if id not in self.met))
                is_certain |= dict.fromkeys(ids, is_same)
        pairs = list(_versions(gone, self._new.get(file, {})))
        for old, id in pairs:
            draft.hide(old.id, "superseded", successor=id)
            _date_change(draft, old, id, self._new[file][id])
        replaced = {old.id for old, _ in pairs}
        self._left |= {record.id: record for record in gone if is_certain[record.id] and record.id not in replaced}
        return len(pairs)


def _is_same_file(file: NotesFile, path: str, shared: int, lines: int) -> bool:
    """Many projects have a CLAUDE.md, so the name is not enough. A file that has moved keeps most of its lines."""
    if not file.path:
        return False
    if path == file.path:
        return True
    if not path:
        return shared > 0
    return shared * 2 >= lines and not os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (never raise)


class _Likeness(NamedTuple):
    share: float
    old: int
    new: str


def _versions(gone: Sequence[Record], new: dict[str, NoteEntry]) -> Iterator[tuple[Record, str]]:
    """Each old line with the new one that is most like it, if any is like enough."""
    by_word: dict[str, list[int]] = {}
    for place, record in enumerate(gone):
        for word in set(text.words(record.content)):
            by_word.setdefault(word, []).append(place)
    found = []
    for id, entry in new.items():
        words = _own_words(entry.content, entry)
        holders = [by_word[word] for word in words if 0 < len(by_word.get(word, ())) <= _COMMON]
        for place, _ in Counter(chain.from_iterable(holders)).most_common(10):
            old_words = _own_words(gone[place].content, entry)
            share = 2 * len(words & old_words) / (len(words) + len(old_words))
            # With one line out and one in, under the same heading, a word in common is enough.
            is_swap = len(gone) == len(new) == 1 and gone[place].content.startswith(_lead(entry))
            if share >= _ALIKE or (is_swap and share > 0):
                found.append(_Likeness(share, place, id))
    taken: set[int | str] = set()
    for likeness in sorted(found, key=lambda likeness: -likeness.share):
        if taken.isdisjoint((likeness.old, likeness.new)):
            taken |= {likeness.old, likeness.new}
            yield gone[likeness.old], likeness.new


def _own_words(content: str, entry: NoteEntry) -> set[str]:
    """Without the headings that all lines of a section share. Under other headings, it is enough to end alike."""
    lead = _lead(entry)
    own = entry.content.removeprefix(lead)
    if content.startswith(lead):
        own = content.removeprefix(lead)
    elif not content.endswith(f": {own}"):
        own = content.split(": ", 1)[-1]
    return set(text.content_words(own) or text.words(own))


def _lead(entry: NoteEntry) -> str:
    return entry.line.lead if entry.line else ""


def _date_change(draft: Draft, old: Record, id: str, entry: NoteEntry) -> None:
    """A line that has changed is newer than its file's first day, and than the line that it replaces."""
    record = draft.get(id)
    is_reworded = _own_words(old.content, entry) != _own_words(entry.content, entry)
    if record and is_reworded and "occurred_at" not in entry.fields and record.occurred_at <= old.occurred_at:
        moment = record.updated_at if record.updated_at > old.updated_at else draft.now
        draft.put(replace(record, occurred_at=moment, created_at=moment, updated_at=moment))


@dataclass
class NoteMerger(RecordMerger):
    files: NoteFiles = field(default_factory=lambda: NoteFiles({}))
    notices: list[str] = field(default_factory=list)

    def merge_note(self, entry: NoteEntry) -> Outcome:
        """Raises `InvalidInput` if it was erased or replaced here."""
        draft = self.draft
        fields = {"occurred_at": entry.fields.get("created_at"), **entry.fields}
        record = Record.new(entry.kind, entry.content, draft.now, id=entry.id, **fields)
        known = draft.get(entry.id) or records.repeat_of(draft, record, entry.dated)
        if known:
            self.files.meet(entry, known.id, is_new=False)
            return self._update(known, entry)
        for id in entry.former_ids:
            earlier = draft.get(id)
            if earlier is None:
                self._check_may_enter(replace(record, id=id), entry)
            elif self._is_reading_of(earlier, entry):
                self.files.meet(entry, id, is_new=False)
                return self._reread(earlier, record, entry)
        self._check_may_enter(record, entry)
        schedule.check(record)
        for id in entry.supersedes:
            records.drafted(draft, id)
        verdicts.apply(draft, draft.put(record, "created"), entry.supersedes, ())
        self.files.meet(entry, record.id, is_new=True)
        return "imported"

    def note_if_secret(self, earlier: Record, content: str) -> None:
        """Say so if the text that is replaced holds what the new one leaves out."""
        has_lost_credential = content.count(credentials.MARK) > earlier.content.count(credentials.MARK)
        if has_lost_credential or speech.without_private(earlier.content) != earlier.content:
            self.notices.append(_STILL_IN_HISTORY)

    def _update(self, known: Record, entry: NoteEntry) -> Outcome:
        stamp = entry.fields.get("updated_at")
        # What has been changed here since stays changed.
        is_stale = stamp < known.updated_at if stamp else not entry.has_origin and known.content != entry.content
        if is_stale or any(_with_note(earlier, entry) == earlier for earlier in self.versions(known)):
            return "duplicates"
        updated = _with_note(known, entry)
        self.draft.put(replace(updated, updated_at=max(stamp or self.draft.now, known.updated_at)))
        self.note_if_secret(known, entry.content)
        has_only_moved = entry.line and replace(updated, metadata=known.metadata) == known
        return "updated" if known.id == entry.id and not has_only_moved else "duplicates"

    def _is_reading_of(self, earlier: Record, entry: NoteEntry) -> bool:
        """One memory of an earlier version may have become several, or have come from another file."""
        if entry.line and earlier.metadata.get("file") != entry.line.file.name:
            return False
        if any(version.content == entry.content for version in self.versions(earlier)):
            return True
        is_taken = self.draft.touches(earlier.id) or (entry.line and "path" in earlier.metadata)
        return not is_taken

    def _reread(self, earlier: Record, record: Record, entry: NoteEntry) -> Outcome:
        if self._is_edited(earlier):
            return "duplicates"
        updated = replace(_with_note(earlier, entry._replace(is_repeat=False)), author=record.author)
        if "occurred_at" in entry.fields or "created_at" in entry.fields:
            updated = replace(updated, occurred_at=record.occurred_at)
        if "created_at" in entry.fields:
            updated = replace(updated, created_at=record.created_at)
        if updated == earlier:
            return "duplicates"
        self.draft.put(replace(updated, updated_at=self.draft.now))
        self.note_if_secret(earlier, entry.content)
        return "updated"

    def _is_edited(self, record: Record) -> bool:
        return any(version.content != record.content for version in self.versions(record))

    def _check_may_enter(self, record: Record, entry: NoteEntry) -> None:
        # A line that only another line has replaced may come back, as when a change is reversed.
        for last in self.draft.snapshot.revisions(record.id)[-1:] if entry.line else ():
            heirs = self.draft.snapshot.revisions(last.successor or "")[:1]
            if any(heir.record and "path" in heir.record.metadata for heir in heirs):
                return
        self.check_may_enter(record, None if entry.line else entry.fields.get("updated_at"))


def _with_note(record: Record, entry: NoteEntry) -> Record:
    """The record with what the source says of it. A repeat within one import only fills gaps, so order is no matter."""
    fields = {name: entry.fields[name] for name in _DESCRIPTIVE if entry.fields.get(name) not in (None, {})}
    fields["content"] = entry.content
    if entry.is_repeat:
        fields = {name: value for name, value in fields.items() if getattr(record, name) in (None, {}, ())}
    if fields.get("content", record.content) != record.content:
        # These are no longer the words of the token that wrote it.
        fields |= {"written_by": None, "token_id": None}
    fields["tags"] = all_tags(record.tags, entry.fields.get("tags", ()))
    return replace(record, **fields)


# The rest of an entity's room is kept for its attributes and relations.
_OBSERVATION_CHARS = limits.CONTENT_CHARS * 4 // 5


class Growth:
    """An attribute is overwritten only by a newer one. Observations that have no room go to `overflow`."""

    def __init__(self, name: str, known: Record | None) -> None:
        self.entity = known.entity if known else EntityDetails(name)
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
        addition = EntityDetails.from_dict(
            given | {"observations": [text for text in item.observations if self._fits(text)]}
        )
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
    _finder: messages.MessageFinder = field(default_factory=messages.MessageFinder)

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
            if not messages.reread(self.draft, found, message):
                return "duplicates"
            self.note_if_secret(found.record, message.content)
            return "updated"
        record = messages.record_of(self.draft, message)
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
