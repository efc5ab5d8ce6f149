"""A memory's past: its own revisions, after those of the memories that it superseded."""

from collections.abc import Collection

from keepwell.errors import Conflict, NotFound
from keepwell.model import Record
from keepwell.operations import records
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Revision, Snapshot


def hide_as_superseded(draft: Draft, id: str, successor: str) -> None:
    carry_out_announced(draft, [id])
    draft.hide(id, "superseded", successor=successor)


def carry_out_announced(draft: Draft, leaving: Collection[str]) -> None:
    """Before these memories go, hide what they have replaced on schedule, which would otherwise come back."""
    for id, successor in draft.snapshot.replaced_on_schedule(draft.now).items():
        if successor.id in leaving and id not in leaving and draft.get(id):
            draft.hide(id, "superseded", successor=successor.id)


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
