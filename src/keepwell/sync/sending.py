"""Finding what a namespace has to tell the other machines."""

from collections.abc import Sequence
from dataclasses import replace

from keepwell.importing import export_lines
from keepwell.model import Record
from keepwell.operations.sync_state import CONFLICT_SUFFIX
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.index.changes import Step
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import merging, versions
from keepwell.sync.combining import Side
from keepwell.sync.lines import Line
from keepwell.sync.versions import Held


def changed_ids(snapshot: Snapshot, after: int, but_in: Sequence[int]) -> list[str]:
    """The ids that may have a new version since that commit, in the order in which they were stored."""
    changed = [id for id in changes.ids_changed_after(snapshot, after, but_in) if not id.endswith(CONFLICT_SUFFIX)]
    ids = dict.fromkeys(id for id in changed if not id.endswith(versions.SUFFIX))
    return list(ids | dict.fromkeys(id.removesuffix(versions.SUFFIX) for id in changed))


def outgoing(ids: Sequence[str], after: int, but_via: str | None, writer: str, draft: Draft) -> list[Line]:
    """Note the versions of these ids, and give those that are new since commit `after` and did not come `but_via`."""
    snapshot, found = draft.snapshot, []
    for id in ids:
        steps = changes.steps(snapshot, id)
        held = versions.current(snapshot, id, steps, writer)
        if held is None or held.is_undone or held.since <= after or (but_via and held.via == but_via):
            continue
        record = snapshot.body(steps[-1].ref) if steps else None
        if not _travels(id, held, steps, record):
            continue
        if not held.is_saved:
            held = with_apart(snapshot, held, record)
            versions.save(draft, id, held)
        version = held.version
        # What superseded a memory shows it in its history. A deleted one's text has no reason to be in the folder.
        if version.hidden not in (None, "superseded"):
            version, record = replace(version, parts={}), None
        found.append(Line(snapshot.namespace, id, Side(version, record)))
    return found


def with_apart(snapshot: Snapshot, held: Held, record: Record | None) -> Held:
    """Names the other ids that the text has had here, or a machine that is behind would take them for one fact."""
    if record is None or record.kind not in ("long_term", "short_term"):
        return held
    apart = tuple(sorted(changes.ids_with_key(snapshot, record.key) - {record.id}))
    return held._replace(version=replace(held.version, apart=apart))


def _travels(id: str, held: Held, steps: Sequence[Step], record: Record | None) -> bool:
    # Each machine keeps the losers of conflicts for itself.
    if merging.is_loser(id) and not any(step.shown for step in steps):
        return False
    if held.version.hidden == "erased":
        return True
    if record and record.kind not in export_lines.KINDS:
        return False
    return bool(held.version.hidden or (record and steps[-1].shown))
