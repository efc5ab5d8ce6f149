"""The running totals of an import, and its result."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from keepwell.importing.items import Skipped
from keepwell.importing.kinds import CREDENTIALS
from keepwell.importing.merging import Merger
from keepwell.importing.note_merging import NoteFiles
from keepwell.operations import records
from keepwell.operations.past import undo
from keepwell.results import Imported, LeftLine, add_notice

_SKIPS_LISTED = 1_000
_NOTICES_SHOWN = 10
_NAMESPACES_NAMED = 5


class Merged(NamedTuple):
    merger: Merger
    checkpoint: str | None
    # None if nothing changed.
    undo: str | None


class ImportReport:
    def __init__(self, dry_run: bool, occurred_at: datetime | None) -> None:
        self.dry_run = dry_run
        # The date for records that have none.
        self.occurred_at = occurred_at
        # The folder of each project that records went to, by its namespace.
        self.projects: dict[str, Path] = {}
        self.checkpoints: dict[str, str] = {}
        self.recent_skips: list[Skipped] = []
        # What the readers have passed over or taken out, by kind.
        self.counted: Counter[str] = Counter()
        self.files: dict[str, NoteFiles] = {}
        # For each namespace, the undo tokens of its first commit and its last.
        self._undo: dict[str, tuple[str, str]] = {}
        self._counts: Counter[str] = Counter()
        self._namespaces: dict[str, None] = {}
        self._notices: dict[str, None] = {}
        self._skips: list[Skipped] = []

    @property
    def records(self) -> int:
        return sum(self._counts[name] for name in ("imported", "updated", "duplicates", "skipped"))

    def note(self, skipped: Sequence[Skipped], notices: Sequence[str]) -> None:
        self._counts["skipped"] += len(skipped)
        self._skips += skipped[: _SKIPS_LISTED - len(self._skips)]
        self.recent_skips += skipped
        self._notices |= dict.fromkeys(notices)

    def add(self, namespace: str, merged: Merged) -> None:
        self._namespaces[namespace] = None
        self._counts.update(merged.merger.counts)
        self.note(merged.merger.skipped, merged.merger.notices)
        if merged.undo and not self.dry_run:
            self._undo[namespace] = self._undo.get(namespace, (merged.undo,))[0], merged.undo
        if merged.checkpoint and not self.dry_run:
            self.checkpoints[namespace] = merged.checkpoint

    def result(self, format: str, own: str) -> Imported:
        left = [line for files in self.files.values() for line in _left_lines(files)]
        result: Imported = {
            "status": "ok",
            "format": format,
            "imported": self._counts["imported"],
            "updated": self._counts["updated"],
            "duplicates": self._counts["duplicates"],
            "skipped": self._counts["skipped"],
            "skips": [{"where": skip.where, "reason": skip.reason} for skip in self._skips],
            "namespaces": list(self._namespaces),
            "checkpoints": self.checkpoints,
            "undo": {name: undo.spanning(*tokens) for name, tokens in self._undo.items()},
            "dry_run": self.dry_run,
            "undated": self._counts["undated"],
            "credentials": self.counted[CREDENTIALS],
            "passed_over": {what: count for what, count in self.counted.most_common() if what != CREDENTIALS},
            "superseded": self._counts["superseded"],
            "left": left[:_SKIPS_LISTED],
        }
        if len(left) > _SKIPS_LISTED:
            add_notice(result, f"{len(left):,} lines have left their files; the first {_SKIPS_LISTED:,} are listed.")
        others = [name for name in self._namespaces if name != own and name not in self.projects]
        if others:
            named = ", ".join(others[:_NAMESPACES_NAMED]) + (", …" if others[_NAMESPACES_NAMED:] else "")
            remedy = f"search with --namespace, or import with --namespace {own} to have everything there"
            add_notice(result, f"Each owner's memories go to a namespace of their own ({named}); {remedy}.")
        if self.projects:
            named = ", ".join(f"{name} ({_described(folder)})" for name, folder in self.projects.items())
            add_notice(result, f"Each project's records go to its own namespace: {named}.")
        if result["undated"] and self.occurred_at:
            add_notice(result, f"Records with no date were dated {self.occurred_at.date()}: {result['undated']:,}.")
            result["undated"] = 0
        elif result["undated"]:
            add_notice(
                result,
                f"Undated: {result['undated']:,}. These count as from today, so an old fact may pass for the newest. "
                "To date them, take the import back and run it again with --occurred-at DATE.",
            )
        add_notice(result, *list(self._notices)[:_NOTICES_SHOWN])
        if len(self._notices) > _NOTICES_SHOWN:
            add_notice(result, f"There are {len(self._notices) - _NOTICES_SHOWN:,} more notices like these.")
        return result


def _left_lines(files: NoteFiles) -> list[LeftLine]:
    return [{**records.brief(record), "file": record.metadata["file"]} for record in files.left]


def _described(folder: Path) -> str:
    if folder.is_dir():
        return str(folder)
    return f"{folder}, which is gone"
