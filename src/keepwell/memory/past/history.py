"""A memory's past: its own revisions, after those of the memories that it superseded."""

from collections.abc import Sequence

from keepwell import text, times
from keepwell.errors import Conflict, InvalidInput, NotFound
from keepwell.memory import records
from keepwell.memory.arguments import Name
from keepwell.memory.base import Base
from keepwell.memory.operation import operation
from keepwell.model import Record
from keepwell.results import Fetched, Revised, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Revision, Snapshot

# Past this much history, earlier revisions are shown by their start.
_HISTORY_CHARS = 400_000


class History(Base):
    @operation
    async def get_memory(self, id: Name, *, namespace: Name | None = None) -> Fetched:
        """One memory, whole, with its history. It works on a deleted memory too."""
        own, *others = self.readable_namespaces(namespace)
        try:
            return await self.store.read(own, lambda snapshot: _fetch(snapshot, id))
        except NotFound:
            # A search shows memories from these namespaces, so their ids must work here.
            for other in others:
                if await self.store.read(other, lambda snapshot: snapshot.revisions(id)):
                    fetched = await self.store.read(other, lambda snapshot: _fetch(snapshot, id))
                    fetched["memory"]["namespace"] = other
                    return fetched
            raise


def supersede(draft: Draft, id: str, successor: Record) -> bool:
    """Hide a memory in favour of another. False if there is nothing to do, as when a call is repeated."""
    if id == successor.id or records.revisions(draft.snapshot, id)[-1].successor == successor.id:
        return False
    if records.current(draft.snapshot, id).kind == "entity":
        raise InvalidInput(f"{id} is an entity, which cannot be superseded; change it with store_entity.")
    draft.hide(id, "superseded", successor=successor.id)
    return True


def supersede_all(draft: Draft, ids: Sequence[str], successor: Record) -> bool:
    """As `supersede`, for several. True if any was hidden."""
    hidden = [id for id in ids if supersede(draft, id, successor)]
    return bool(hidden)


def require_newest(snapshot: Snapshot, id: str, revision: int) -> None:
    """Raise unless this is the last revision in the memory's history."""
    newest = len(lineage(snapshot, id))
    if revision < newest:
        raise Conflict(
            f"Nothing was changed, because {id} has changed since revision {revision} and is now at revision "
            f"{newest}; read it again with get_memory."
        )
    if revision > newest:
        raise NotFound(f"The memory {id} has revisions 1 to {newest}; get_memory shows them.")


def lineage(snapshot: Snapshot, id: str) -> list[tuple[str, Revision]]:
    """Every change in a memory's history, oldest first, each with the id that it was made to."""
    changes = [(id, revision) for revision in records.revisions(snapshot, id)]
    seen, pending = {id}, snapshot.predecessors(id)
    while pending:
        earlier, superseded_at = pending.pop()
        if earlier not in seen:
            seen.add(earlier)
            # A sync writes the loser of a conflict as superseded already, so its first revision always counts.
            first, *later = snapshot.revisions(earlier)
            changes += [(earlier, revision) for revision in [first, *(r for r in later if r.seq < superseded_at)]]
            pending += snapshot.predecessors(earlier)
    return sorted(changes, key=lambda change: (change[1].seq, change[0] == id))


def version(snapshot: Snapshot, id: str, revision: int) -> Record:
    changes = lineage(snapshot, id)
    if revision > len(changes):
        raise NotFound(f"The memory {id} has revisions 1 to {len(changes)}; get_memory shows them.")
    record = changes[revision - 1][1].record
    if record is None:
        raise NotFound(f"Revision {revision} of {id} has been pruned or erased; get_memory shows those that are left.")
    return record


def _fetch(snapshot: Snapshot, id: str) -> Fetched:
    changes = lineage(snapshot, id)
    own = [revision for changed, revision in changes if changed == id]
    last = own[-1]
    record = next(revision.record for revision in reversed(own) if revision.record)
    history: list[Revised] = [
        {"revision": number, "id": changed, "content": r.record.content, "at": times.show(r.at), "change": r.change}
        for number, (changed, r) in enumerate(changes, 1)
        if r.record
    ]
    memory = records.whole(record) | {"deleted": not last.shown}
    result: Fetched = {"status": "ok", "memory": memory, "history": history, "deleted": not last.shown}
    if last.successor:
        memory["superseded_by"] = last.successor
        add_notice(result, f"This memory is deleted: {last.successor} superseded it.")
    elif not last.shown:
        reason = "" if last.change == "deleted" else f" ({last.change})"
        add_notice(result, f"This memory is deleted{reason}; update_memory with a revision brings it back.")
    elif record.is_expired(times.now()):
        add_notice(result, "This memory has expired.")
    if sum(len(entry["content"]) for entry in history) > _HISTORY_CHARS:
        for entry in history:
            entry["content"] = text.shorten(entry["content"], max(_HISTORY_CHARS // len(history), 80))
        add_notice(result, "The history is long, so revisions are shown by their start.")
    return result
