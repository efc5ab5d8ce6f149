"""Noticing which lines of a notes file have changed or gone since the file was last imported.

A changed line is a new memory that supersedes the old one. A line that has gone is only reported.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from keepwell.importing.entries import NoteEntry
from keepwell.importing.items import NotesFile
from keepwell.language import text
from keepwell.model import Filters, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

# The share of their words that two versions of a line have in common.
_ALIKE = 0.5
# A word that is in more of the old lines than this does not point to one of them.
_COMMON = 200


@dataclass
class NoteFiles:
    """The notes files of one namespace, during one import. A draft may be retried, so every call can be repeated."""

    # By a file's name and then its path, the ids of its lines before the import. Version 0.1 kept no path.
    stored: dict[str, dict[str, list[str]]]
    # The ids of the memories whose lines this import has seen.
    seen: set[str] = field(default_factory=set)
    _seen_in: dict[NotesFile, set[str]] = field(default_factory=dict)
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
        return [record for id, record in self._left.items() if id not in self.seen]

    def mark_seen(self, entry: NoteEntry, id: str, *, is_new: bool) -> None:
        """Note that the file still has this line."""
        if entry.line and entry.line.file.name in self.stored:
            self.seen.add(id)
            self._seen_in.setdefault(entry.line.file, set()).add(id)
            if is_new:
                self._new.setdefault(entry.line.file, {})[id] = entry

    def finish(self, draft: Draft, file: NotesFile) -> int:
        """Let the file's changed lines supersede their old versions. Returns how many did."""
        gone: list[Record] = []
        is_certain: dict[str, bool] = {}
        for path, ids in self.stored.get(file.name, {}).items():
            shared = len(self._seen_in.get(file, set()).intersection(ids))
            is_same = _is_same_file(file, path, shared, len(ids))
            # Nothing more can be known of a file that version 0.1 imported.
            if is_same or (not path and file.has_own_name):
                gone += filter(None, (draft.get(id) for id in ids if id not in self.seen))
                is_certain |= dict.fromkeys(ids, is_same)
        pairs = list(_changed_pairs(gone, self._new.get(file, {})))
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


class _LinePair(NamedTuple):
    share: float
    old: int
    new: str


def _changed_pairs(gone: Sequence[Record], new: dict[str, NoteEntry]) -> Iterator[tuple[Record, str]]:
    """Pair each old line with the most similar new line, if one is similar enough."""
    by_word: dict[str, list[int]] = {}
    for place, record in enumerate(gone):
        for word in set(text.words(record.content)):
            by_word.setdefault(word, []).append(place)
    found = []
    for id, entry in new.items():
        words = _own_words(entry.content, entry)
        candidates = [by_word[word] for word in words if 0 < len(by_word.get(word, ())) <= _COMMON]
        for place, _ in Counter(chain.from_iterable(candidates)).most_common(10):
            old_words = _own_words(gone[place].content, entry)
            share = 2 * len(words & old_words) / (len(words) + len(old_words))
            # With one line out and one in, under the same heading, a word in common is enough.
            is_swap = len(gone) == len(new) == 1 and gone[place].content.startswith(_lead(entry))
            if share >= _ALIKE or (is_swap and share > 0):
                found.append(_LinePair(share, place, id))
    taken: set[int | str] = set()
    for pair in sorted(found, key=lambda pair: -pair.share):
        if taken.isdisjoint((pair.old, pair.new)):
            taken |= {pair.old, pair.new}
            yield gone[pair.old], pair.new


def _own_words(content: str, entry: NoteEntry) -> set[str]:
    """Return a line's words without its headings, which all the lines of a section share."""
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
    """Date a changed line after the line that it replaces, and not by its file's creation date."""
    record = draft.get(id)
    is_reworded = _own_words(old.content, entry) != _own_words(entry.content, entry)
    if record and is_reworded and "occurred_at" not in entry.fields and record.occurred_at <= old.occurred_at:
        moment = record.updated_at if record.updated_at > old.updated_at else draft.now
        draft.put(replace(record, occurred_at=moment, created_at=moment, updated_at=moment))
