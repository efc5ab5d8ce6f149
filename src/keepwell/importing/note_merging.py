"""Drafting a memory from another program or a file of notes, which the store may have in this or another reading."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from keepwell import credentials, text
from keepwell.facts import schedule, verdicts
from keepwell.importing import speech
from keepwell.importing.entries import NoteEntry
from keepwell.importing.items import NotesFile
from keepwell.importing.record_merging import Outcome, RecordMerger
from keepwell.model import Filters, Record
from keepwell.operations import records
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync.merging import all_tags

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
