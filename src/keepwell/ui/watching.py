"""Seeing what an operation has drafted before it is committed, to show it, add to it or refuse it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from keepwell.errors import Conflict
from keepwell.keys import digest
from keepwell.memory import Memory
from keepwell.model import MEMORY_TYPES, Record
from keepwell.storage.draft import Draft


def watched(memory: Memory, watcher: Callable[[Draft, Any], None]) -> Memory:
    """The same memory, whose writes and dry runs each pass `watcher`."""
    return replace(memory, before_commit=watcher)


def effects(draft: Draft, kinds: tuple[str, ...] = MEMORY_TYPES) -> list[tuple[Record | None, Record | None]]:
    """Each record that the draft changes, as it is and as it would be. None means that it is not visible."""
    found = []
    for id in draft.touched_ids():
        before, after = draft.snapshot.get(id), draft.get(id)
        record = after or before
        if record and record.kind in kinds:
            found.append((before, after))
    return found


def fingerprint(draft: Draft) -> str:
    """The same for two drafts that do the same to the same revisions."""
    parts = []
    for before, after in effects(draft, (*MEMORY_TYPES, "session")):
        parts.append([before and before.encode(), after and [after.id, after.content]])
    return digest(*sorted(map(digest, parts)))


def require_as_shown(draft: Draft, shown: str) -> None:
    """Raise `Conflict` unless the draft has the fingerprint of the one that was previewed."""
    if fingerprint(draft) != shown:
        raise Conflict("Memory has changed since this was shown, so nothing was done.")
