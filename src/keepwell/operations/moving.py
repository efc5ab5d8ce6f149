"""Moving memories to another namespace. That takes a commit in each, and one undo token reverses both."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from keepwell.errors import AccessDenied, Conflict, InvalidInput, KeepwellError
from keepwell.model import Record, new_id
from keepwell.operations import naming, records
from keepwell.operations.base import Base
from keepwell.operations.entities import entity_records
from keepwell.operations.past import history, undo
from keepwell.results import Moved, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

# A memory, or a version that one has superseded, with the id of its successor.
_Item = tuple[Record, str | None]


async def move(memory: Base, ids: Sequence[str], to: str, namespace: str | None) -> Moved:
    """The memories arrive before they leave, so a crash between the two commits loses none."""
    if memory.grant:
        raise AccessDenied("Only the store's owner can move memories.")
    _, meant = await naming.settle(memory, to)
    source = memory.resolve_namespace(namespace, writing=True)
    target = memory.resolve_namespace(meant.namespaces[0], writing=True)
    if source == target:
        raise InvalidInput(f"Nothing was moved, because the memories are in {target} already.")
    items = await memory.store.read(source, partial(_with_superseded, ids))

    def arrive(draft: Draft) -> Moved:
        draft.via = memory.via
        new_ids = _add(draft, items)
        moved = [new_ids[id] for id in dict.fromkeys(ids)]
        return {"status": "ok", "moved": len(moved), "ids": moved, "namespace": target, "undo": undo.token(draft)}

    def leave(draft: Draft) -> str:
        if _with_superseded(ids, draft.snapshot) != items:
            raise Conflict("Nothing was moved, because one of the memories has just changed; try again.")
        history.carry_out_announced(draft, ids)
        for record, _ in items:
            draft.hide(record.id)
            for copy in draft.snapshot.attached_to(record.id):
                if copy.kind == "buffered":
                    draft.hide(copy.id)
        return draft.undo

    # Not through `_write`, which would sign them as the mover's words.
    result = await memory.store.write(target, partial(memory._within_limits, arrive))
    arrival = result["undo"]
    try:
        result["undo"] = await memory._write(source, leave)
    except KeepwellError:
        await memory._write(target, partial(undo.reverse, token=arrival, days=1, dry_run=False))
        raise
    await undo.pair(memory.store, (source, result["undo"]), (target, arrival))
    memory.engine.fill_later(target)
    add_notice(result, f"Until a prune, {source} keeps them as deleted memories, which is what the undo needs.")
    if meant.is_new:
        add_notice(result, f"The namespace {target} is new.")
    return result


def _with_superseded(ids: Sequence[str], snapshot: Snapshot) -> list[_Item]:
    items: list[_Item] = [(records.current(snapshot, id), None) for id in dict.fromkeys(ids)]
    # The list grows as it is read.
    for record, _ in items:
        for earlier in dict(snapshot.predecessors(record.id)):
            last = snapshot.revisions(earlier)[-1]
            if last.successor == record.id and last.record:
                items.append((last.record, record.id))
    return items


def _add(draft: Draft, items: Sequence[_Item]) -> dict[str, str]:
    """Returns the id that each has here: its own, unless that is taken."""
    ids: dict[str, str] = {}
    for record, successor in items:
        if record.kind == "entity" and draft.snapshot.earlier_id(record.key):
            if successor is None:
                ids[record.id] = entity_records.merge(draft, record.entity, tags=record.tags).id
            continue
        if successor and successor not in ids:
            continue
        last = draft.snapshot.revisions(record.id)[-1:]
        is_taken = any(revision.shown or revision.change == "erased" for revision in last)
        ids[record.id] = new_id() if is_taken else record.id
        draft.put(replace(record, id=ids[record.id]), "restored" if last and not is_taken else "created")
        if successor:
            draft.hide(ids[record.id], "superseded", successor=ids[successor])
    return ids
