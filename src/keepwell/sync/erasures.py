"""Drafting an erase that another machine made. That machine names every memory that it erased."""

from keepwell.model import Record
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import versions
from keepwell.sync.versions import Version


def erase(draft: Draft, id: str, erasure: Version) -> tuple[list[str], list[str]]:
    """Erase a memory, and the places to which syncs have copied its text here.

    Returns the ids erased, and those of entities that had been united into it and hold none of its text.
    """
    snapshot = draft.snapshot
    record = _last_body(snapshot, id)
    doomed = [id]
    freed: list[str] = []
    heir = _united_into(snapshot, id)
    if heir and heir != erasure.successor and _is_twin(record, _last_body(snapshot, heir)):
        doomed.append(heir)
    # The list grows as it is read, to reach the twins of twins.
    for each in doomed:
        for earlier, _ in snapshot.predecessors(each):
            if earlier not in doomed + freed and _united_into(snapshot, earlier) == each:
                if record and record.kind == "entity":
                    freed.append(earlier)
                else:
                    doomed.append(earlier)
        losers = [loser for loser, _ in snapshot.predecessors(each) if _is_kept_loser(snapshot, loser)]
        for holder in [each, *losers, *snapshot.attached_ids(each)]:
            steps = changes.steps(snapshot, holder)
            if not steps:
                # Its erasure has come before it. This leaves the mark that keeps it out.
                draft.put(Record.new(versions.KIND, "", draft.now, id=holder), "created")
            draft.blanks.update(step.ref for step in steps)
            draft.hide(holder, "erased")
    return doomed, freed


def _last_body(snapshot: Snapshot, id: str) -> Record | None:
    steps = changes.steps(snapshot, id)
    return snapshot.body(steps[-1].ref) if steps else None


def _united_into(snapshot: Snapshot, id: str) -> str | None:
    held = versions.current(snapshot, id, changes.steps(snapshot, id))
    if held and held.version.is_united:
        return held.version.successor
    return None


def _is_twin(one: Record | None, other: Record | None) -> bool:
    return bool(one and other and one.key == other.key)


def _is_kept_loser(snapshot: Snapshot, id: str) -> bool:
    return versions.is_loser(id) and snapshot.get(id) is None
