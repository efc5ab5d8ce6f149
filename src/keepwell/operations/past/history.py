"""A memory's past: its own revisions, after those of the memories that it superseded."""

from collections.abc import Sequence

from keepwell.errors import Conflict, InvalidInput, NotFound
from keepwell.model import Record
from keepwell.operations import records
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Revision, Snapshot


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
