"""Drafting a memory from another program or a file of notes, which the store may have in this or another reading."""

from dataclasses import dataclass, field, replace

from keepwell import credentials
from keepwell.facts import schedule, verdicts
from keepwell.importing import speech, twins
from keepwell.importing.import_entries import NoteEntry
from keepwell.importing.import_lines import NoteFiles
from keepwell.importing.record_merging import Outcome, RecordMerger
from keepwell.model import Record
from keepwell.operations import records

_DESCRIPTIVE = (
    *("importance", "quality", "category", "metadata", "expires_at", "source", "topic", "cues", "pinned"),
    *("starts_at", "ends_at", "repeats"),
)
_STILL_IN_HISTORY = (
    "Credentials or private passages that an earlier import stored are now only in those memories' history; "
    "`keepwell prune --older-than 0` frees it once the checkpoints are deleted."
)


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
    fields["tags"] = twins.all_tags(record.tags, entry.fields.get("tags", ()))
    return replace(record, **fields)
