"""One memory with all that surrounds it: its revisions, the fact's other versions, and its conversation."""

from contextlib import suppress

from keepwell import text, times
from keepwell.errors import NotFound
from keepwell.memory import Memory
from keepwell.model import Record
from keepwell.operations.arguments import Count, Name, Positive
from keepwell.operations.operation import operation
from keepwell.operations.past import history
from keepwell.results import Fields
from keepwell.storage.index.snapshot import Revision, Snapshot
from keepwell.ui import differences, rows, watching

_VERSIONS = 20
_REVISION_CHARS = 2_000


class Stories(Memory):
    @operation
    async def memory_story(
        self, id: Name, revisions: Positive = 20, around: Count = 0, *, namespace: Name | None = None
    ) -> Fields:
        """`get_memory`, with what each of the last `revisions` changed, and the `earlier` and `later` versions."""
        fetched: Fields = {**await self.get_memory(id, around=around, namespace=namespace)}
        memory = fetched["memory"]
        home = memory.get("namespace") or self.resolve_namespace(namespace)
        entries = await self.store.read(home, lambda snapshot: _history(snapshot, id, revisions))
        heirs = await self._heirs(memory, home)
        pair = [id, *(heir["id"] for heir in heirs[:1])]
        return {
            "memory": memory,
            # From the same read as `memory`, so that a write in between counts as a conflict.
            "revision": fetched["history"][-1]["revision"],
            "history": entries,
            "has_older": len(fetched["history"]) > revisions,
            "heir": next(iter(heirs), None),
            "shown": await self.store.read(home, lambda snapshot: watching.state_of(snapshot, pair)),
            "earlier": [],
            "later": heirs,
            "before": fetched.get("before", []),
            "after": fetched.get("after", []),
        }

    async def _heirs(self, memory: Fields, namespace: str) -> list[Fields]:
        """What replaced it or seems to, then what replaced that."""
        found: dict[str, Fields] = {}
        heir = _heir_of(memory)
        # The story ends at a version that has been erased.
        with suppress(NotFound):
            while heir and heir != memory["id"] and heir not in found and len(found) < _VERSIONS:
                found[heir] = (await self.get_memory(heir, namespace=namespace))["memory"]
                heir = _heir_of(found[heir])
        return [rows.of_hit(version) for version in found.values()]


def _heir_of(memory: Fields) -> str | None:
    return memory.get("superseded_by") or memory.get("outdated_by")


def _history(snapshot: Snapshot, id: str, count: int) -> list[Fields]:
    """The last revisions, oldest first, each with how it differs from the one before."""
    kept = []
    for number, (owner, revision) in enumerate(history.lineage(snapshot, id), 1):
        if revision.record:
            kept.append((number, owner, revision, revision.record))
    entries = []
    # A lineage can join several memories, so each revision is compared with the last of its own.
    latest: dict[str, Record] = {}
    previous = None
    for place, (number, owner, revision, record) in enumerate(kept):
        before = latest.get(owner, previous)
        if place >= len(kept) - count:
            entries.append(
                {
                    "revision": number,
                    "at": times.show(revision.at),
                    "occurred_at": times.show(record.occurred_at),
                    "change": revision.change,
                    "shown": revision.shown,
                    "written_by": _writer(revision),
                    "content": text.shorten(record.content, _REVISION_CHARS),
                    "replaces": owner not in latest and bool(snapshot.predecessors(owner)) and before is not None,
                    "difference": before and _difference(before, record),
                }
            )
        latest[owner] = previous = record
    return entries


def _writer(revision: Revision) -> str | None:
    """An imported or synced revision has its writer in its body, though no token made the commit."""
    if revision.record and revision.change == "created":
        return revision.by or revision.record.written_by
    return revision.by


def _difference(before: Record, after: Record) -> Fields:
    difference = differences.between(before, after)
    if before.id != after.id:
        # Another memory's fields were not changed; they are just its own.
        difference["fields"] = []
    return difference
