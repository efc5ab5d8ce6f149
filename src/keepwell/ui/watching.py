"""Seeing what an operation has drafted before it is committed, to show it, add to it or refuse it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from keepwell.errors import Conflict
from keepwell.keys import digest
from keepwell.memory import Memory
from keepwell.model import MEMORY_TYPES, Record
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

T = TypeVar("T")
# It is given the draft and the operation's result. If it raises, nothing is written.
Watcher = Callable[[Draft, Any], None]


@dataclass(frozen=True, eq=False, repr=False)
class _Watched(Memory):
    watcher: Watcher = field(kw_only=True)

    async def _write(self, namespace: str | None, decide: Callable[[Draft], T], **options: Any) -> T:
        def decide_and_show(draft: Draft) -> T:
            result = decide(draft)
            self.watcher(draft, result)
            return result

        return await super()._write(namespace, decide_and_show, **options)


def watched(memory: Memory, watcher: Watcher) -> Memory:
    """The same memory, whose writes and dry runs each pass `watcher`."""
    return _Watched(memory.settings, memory.store, memory.engine, memory.model, memory.grant, watcher=watcher)


def changed_ids(draft: Draft) -> list[str]:
    commit = draft.to_commit()
    if commit is None:
        return []
    return [change.id for change in commit.changes]


def effects(draft: Draft) -> list[tuple[Record | None, Record | None]]:
    """Each memory that the draft changes, as it is and as it would be. None means that it is not visible."""
    found = []
    for id in changed_ids(draft):
        before, after = draft.snapshot.get(id), draft.get(id)
        record = after or before
        if record and record.kind in MEMORY_TYPES:
            found.append((before, after))
    return found


def fingerprint(draft: Draft) -> str:
    """The same for two drafts that do the same to the same revisions. Saved sessions and checkpoints do not count."""
    parts = []
    for before, after in effects(draft):
        parts.append([before and before.encode(), after and [after.id, after.content]])
    return digest(*sorted(map(digest, parts)))


def state_of(snapshot: Snapshot, ids: Iterable[str]) -> str:
    """A digest that changes when any of these memories does."""
    return digest(*(record and record.encode() for record in map(snapshot.get, sorted(ids))))


def require_as_shown(draft: Draft, shown: str) -> None:
    """Raise `Conflict` unless the draft has the fingerprint of the one that was previewed."""
    if fingerprint(draft) != shown:
        raise Conflict("Memory has changed since this was shown, so nothing was done.")
