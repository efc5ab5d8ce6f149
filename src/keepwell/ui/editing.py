"""The page's writes. None overwrites a change that the user has not seen, and all but an erase can be undone."""

from dataclasses import replace
from functools import partial
from typing import NotRequired

from typing_extensions import TypedDict

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.facts import verdicts
from keepwell.memory import Memory
from keepwell.model import Record
from keepwell.operations import deleting, entity_records, history, records
from keepwell.operations.arguments import Batch, Content, Json, Name, Positive
from keepwell.operations.operation import checked, operation
from keepwell.results import Deleted, Fields, Stored, Updated
from keepwell.storage.draft import Draft
from keepwell.storage.index import passages
from keepwell.ui import changes, entities, rows
from keepwell.ui.changes import watched


class ShownMemory(TypedDict):
    id: Name
    # The `shown` digest of its row. Only a memory that is still current has one.
    shown: NotRequired[Name]


class _StoredAlready(Exception):
    """Its argument is the id of the memory that has the same text."""


@operation
async def add_memory(
    memory: Memory, content: Content, fields: Json | None = None, *, namespace: Name | None = None
) -> Fields:
    """As `store_memory`, except that a repeat changes nothing: it only gives the earlier memory's id."""
    tokens = []

    def refuse_a_repeat(draft: Draft, result: Stored) -> None:
        # A compression that follows the write passes here too.
        if "created" not in result:
            return
        if not result["created"]:
            raise _StoredAlready(result["id"])
        new = records.drafted(draft, result["id"])
        for kind in dict.fromkeys((new.kind, "long_term", "episodic")):
            for earlier in passages.with_text(draft.snapshot, kind, content):
                if _is_repeat(new, earlier):
                    raise _StoredAlready(earlier.id)
        tokens.append(draft.undo)

    arguments = checked(Memory.store_memory, {**(fields or {}), "content": content, "namespace": namespace})
    try:
        stored = await watched(memory, refuse_a_repeat).store_memory(**arguments)
    except _StoredAlready as repeat:
        return {"status": "ok", "id": repeat.args[0], "created": False}
    return {**stored, "undo": tokens[-1]}


@operation
async def bring_back(
    memory: Memory,
    id: Name,
    revision: Positive,
    if_revision: Positive,
    content: Content | None = None,
    fields: Json | None = None,
    *,
    namespace: Name | None = None,
) -> Updated:
    """Restore a deleted memory, with any edits. What went with it returns with it, as after an undo."""
    given = {"id": id, "revision": revision, "if_revision": if_revision, "content": content, "namespace": namespace}
    arguments = checked(Memory.update_memory, {**(fields or {}), **given})
    return await watched(memory, lambda draft, _: _reattach(draft, id)).update_memory(**arguments)


@operation
async def bring_back_text(
    memory: Memory, id: Name, revision: Positive, if_revision: Positive, *, namespace: Name | None = None
) -> Updated:
    """Give a memory the text of one of its revisions, and leave all else as it is."""

    def decide(draft: Draft) -> Updated:
        history.require_newest(draft.snapshot, id, if_revision)
        record, earlier = records.current(draft.snapshot, id), history.version(draft.snapshot, id, revision)
        if record.kind == earlier.kind == "entity":
            entity = replace(earlier.entity, name=record.entity.name, flips=record.entity.flips)
            record = entity_records.save(draft, record, entity)
        elif record.kind == "entity":
            raise InvalidInput("That text was one fact of this entity; add it as an observation.")
        else:
            # "Tomorrow" in that text still counts from when it was written.
            stated_at = earlier.said_at if earlier.said_at != record.known_at else None
            record = records.revise(draft, record, {"content": earlier.content, "stated_at": stated_at})
        return {"status": "ok", "memory": records.whole(record), "undo": history.token(draft)}

    return await memory._add(namespace, decide)


@operation
async def take_back(memory: Memory, id: Name, other: Name, *, namespace: Name | None = None) -> Fields:
    """Take back that `id` replaces the other, or that both are true."""

    def decide(draft: Draft) -> Fields:
        verdicts.take_back(draft, id, other)
        return {"undo": draft.undo}

    return await memory._write(namespace, decide)


@operation
async def delete_as_shown(memory: Memory, seen: Batch[ShownMemory], *, namespace: Name | None = None) -> Fields:
    """Delete memories in one commit. Those that have `changed` since they were shown stay, and some may be `gone`."""

    def decide(draft: Draft) -> Fields:
        shown = {each["id"]: each.get("shown") for each in seen}
        there = [records.current(draft.snapshot, id) for id in shown if draft.snapshot.get(id)]
        changed = {record.id: rows.of_record(record) for record in there if rows.version(record) != shown[record.id]}
        result = deleting.delete_all(draft, [record.id for record in there if record.id not in changed])
        counts = {"deleted": result["deleted"], "gone": len(shown) - len(there)}
        return {**counts, "undo": result["undo"], "changed": list(changed.values())}

    return await memory._write(namespace, decide)


@operation
async def erase_as_shown(
    memory: Memory, id: Name, shown: Name | None = None, *, namespace: Name | None = None
) -> Fields:
    """Without `shown` it only previews. With the preview's, it erases unless the memory has changed since."""
    seen: Fields = {}

    def check(draft: Draft, drafted: tuple[Deleted, object]) -> None:
        result, _ = drafted
        if shown:
            changes.require_as_shown(draft, shown)
        seen.update(shown=changes.fingerprint(draft), made_from_it=rows.links(draft.snapshot, result["derived"]))
        if not shown:
            seen["goes_too"] = rows.links(draft.snapshot, result["also_erased"])

    result = await watched(memory, check).delete_memory(id, erase=True, dry_run=not shown, namespace=namespace)
    copies = []
    for place in result.get("copies", ()):
        holders = []
        if place["ids"]:
            name = place["where"].removeprefix("the namespace ")
            holders = await memory.store.read(name, partial(rows.links, ids=place["ids"]))
        copies.append({**place, "memories": holders})
    named = {id for place in result.get("copies", ()) for id in place["ids"]}
    others = [id for id in result.get("still_held", ()) if id not in named]
    alike = await memory._read(namespace, partial(rows.links, ids=others))
    return {**result, **seen, "copies": copies, "alike": alike}


def _is_repeat(new: Record, earlier: Record) -> bool:
    """Whether someone who types this text means the earlier memory. They need not know its date, author or session."""
    now = new.created_at
    if earlier.role or earlier.is_expired(now) or new.author not in (None, earlier.author):
        return False
    if not earlier.is_at_time_of(new) or (earlier.has_ended(now) and not (new.starts_at or new.ends_at)):
        return False
    if new.occurred_at != now:
        return times.wall_clock(new.occurred_at).date() == times.wall_clock(earlier.occurred_at).date()
    # The same thing can happen twice.
    return new.kind != "episodic"


def _reattach(draft: Draft, id: str) -> None:
    """Restore the saved copies and relations that were removed when this memory was deleted."""
    snapshot = draft.snapshot
    deletion = snapshot.revisions(id)[-1]
    if deletion.shown:
        return
    for copy in snapshot.attached_ids(id):
        last = snapshot.revisions(copy)[-1]
        if last.seq == deletion.seq and last.record:
            draft.bring_back(copy, last.ref)
    entities.restore_relations(draft, id)
