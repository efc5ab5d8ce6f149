"""Deleting and moving memories, which can be undone, and erasing them, which cannot."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from keepwell.errors import AccessDenied, Conflict, InvalidInput, KeepwellError, NotFound
from keepwell.model import Filters, Record, new_id
from keepwell.operations import entity_records, erasing, history, namespaces, paging, records, selection
from keepwell.operations.arguments import MAY_BE_EMPTY, Choice, MemoryType, Name, Names, QueryText, Texts
from keepwell.operations.listing import join_names
from keepwell.operations.selection import Selector, inside_words_notice
from keepwell.operations.sync_state import CONFLICT_SUFFIX
from keepwell.results import Deleted, Moved, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

# A memory, or a version that one has superseded, with the id of its successor.
_MovedItem = tuple[Record, str | None]

_NAMED = 10
_PREVIEWED = 20
_PREVIEW_CHARS = 160


async def move_memories(memory: "Memory", ids: Texts, to: Name, *, namespace: Name | None = None) -> Moved:
    """Move memories to another namespace, with the versions that they superseded. One undo token reverses the move."""
    if memory.grant:
        raise AccessDenied("Only the store's owner can move memories.")
    _, meant = await namespaces.settle(memory, to)
    source = memory.resolve_namespace(namespace, writing=True)
    target = memory.resolve_namespace(meant.namespaces[0], writing=True)
    if source == target:
        raise InvalidInput(f"Nothing was moved, because the memories are in {target} already.")
    items = await memory.store.read(source, partial(_with_superseded, ids))

    def arrive(draft: Draft) -> Moved:
        draft.via = memory.via
        new_ids = _add_moved(draft, items)
        moved = [new_ids[id] for id in dict.fromkeys(ids)]
        return {"status": "ok", "moved": len(moved), "ids": moved, "namespace": target, "undo": history.token(draft)}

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

    # The memories arrive before they leave, so a crash between the two commits loses none. This commit does not go
    # through `_write`, which would sign them as the mover's words.
    result = await memory.store.write(target, partial(memory._within_limits, arrive))
    arrival = result["undo"]
    try:
        result["undo"] = await memory._write(source, leave)
    except KeepwellError:
        await memory._write(target, partial(history.reverse, token=arrival, days=1, dry_run=False))
        raise
    await history.pair(memory.store, (source, result["undo"]), (target, arrival))
    memory.engine.fill_later(target)
    add_notice(result, f"Until a prune, {source} keeps them as deleted memories, which is what the undo needs.")
    if meant.is_new:
        add_notice(result, f"The namespace {target} is new.")
    return result


async def delete_memory(
    memory: "Memory",
    id: Name | None = None,
    *,
    matching: QueryText | None = None,
    tags: Names | None = None,
    memory_type: MemoryType | None = None,
    author: Name | None = None,
    dry_run: bool = False,
    erase: bool = False,
    namespace: Name | None = None,
) -> Deleted:
    """Delete the memories that match all the given arguments. With `erase`, destroy one memory and its history."""
    if erase and not id:
        raise InvalidInput("erase needs an id; to erase in bulk, run `keepwell delete --erase` with filters.")
    selector = Selector(id, matching, tags, memory_type, author)
    if erase:
        return await _erase(memory, namespace, selector, dry_run=dry_run)
    return await memory._write(namespace, partial(_delete, selector, dry_run), dry_run=dry_run)


async def erase_memories(
    memory: "Memory",
    *,
    matching: Annotated[QueryText | None, MAY_BE_EMPTY] = None,
    tags: Annotated[Names | None, MAY_BE_EMPTY] = None,
    memory_type: Annotated[MemoryType | None, MAY_BE_EMPTY] = None,
    author: Annotated[Name | None, MAY_BE_EMPTY] = None,
    everywhere: bool = False,
    dry_run: bool = False,
    namespace: Name | None = None,
) -> Deleted:
    """Erase every current memory that matches, and report where else the text may remain.

    An empty filter is an error. With `everywhere`, it looks for `matching` in every field of every revision, including
    those of deleted memories. No tool offers this method, so a model cannot call it by mistake.
    """
    if tags == ():
        raise InvalidInput("tags is empty; give a tag, or leave it out.")
    selector = Selector(None, matching, tags, memory_type, author)
    return await _erase(memory, namespace, selector, everywhere=everywhere, dry_run=dry_run)


async def delete_in_all_namespaces(
    memory: "Memory",
    id: Annotated[Name | None, MAY_BE_EMPTY] = None,
    *,
    matching: Annotated[QueryText | None, MAY_BE_EMPTY] = None,
    tags: Annotated[Names | None, MAY_BE_EMPTY] = None,
    memory_type: Annotated[MemoryType | None, MAY_BE_EMPTY] = None,
    author: Annotated[Name | None, MAY_BE_EMPTY] = None,
    erase: bool = False,
    everywhere: bool = False,
    dry_run: bool = False,
) -> Deleted:
    """Delete or erase the matching memories in every namespace that the caller may change.

    No tool offers this method.
    """
    if tags == ():
        raise InvalidInput("tags is empty; give a tag, or leave it out.")
    if everywhere and not erase:
        raise InvalidInput("everywhere goes with erase.")
    selector = Selector(id, matching, tags, memory_type, author)
    results: dict[str, Deleted] = {}
    gone: set[str] = set()
    texts: set[str] = set()
    # A namespace that is allowed only by KEEPWELL_ALSO_READ is read-only.
    allowed = memory.settings.allowed_namespaces
    for name in await erasing.readable_namespaces(memory):
        if allowed and name not in (*allowed, memory.settings.namespace):
            continue
        # Most namespaces will not have the id.
        with suppress(NotFound):
            if erase:
                decide = partial(_draft_erase, selector, everywhere, dry_run)
                results[name], erased = await memory._write(name, decide, dry_run=dry_run)
                gone.update(erased.ids)
                texts.update(erased.texts)
            else:
                results[name] = await memory._write(name, partial(_delete, selector, dry_run), dry_run=dry_run)
    if selector.id and not results:
        raise NotFound(f"No namespace has a memory with the id {selector.id}.")
    results = {name: each for name, each in results.items() if each["deleted"]}
    result: Deleted = {
        "status": "ok",
        "deleted": sum(each["deleted"] for each in results.values()),
        "ids": [id for each in results.values() for id in each["ids"]],
        "undo": None,
        "by_namespace": {name: each["ids"] for name, each in results.items()},
        "undo_by_namespace": {name: each["undo"] for name, each in results.items() if each["undo"]},
    }
    add_notice(result, *(each.get("notice", "") for each in results.values()))
    if dry_run:
        result["dry_run"] = True
        result["preview"] = [brief for each in results.values() for brief in each["preview"]]
    if erase:
        result["erased"] = True
        await erasing.finish(memory, None, erasing.Erased(gone, texts, selector.literal), result)
    return result


async def clear_memory(
    memory: "Memory",
    memory_type: Annotated[Literal["short_term", "long_term", "episodic", "entity", "all"], Choice],
    *,
    namespace: Name | None = None,
) -> Deleted:
    """Delete every memory of one type, or of all types. Checkpoints stay."""

    def decide(draft: Draft) -> Deleted:
        # Superseded memories go too, because a search of an earlier time would still find them.
        for record in changes.superseded(draft.snapshot):
            if memory_type in ("all", record.kind):
                draft.hide(record.id)
        if memory_type != "all":
            ids = draft.snapshot.ids(Filters(kinds=(memory_type,)))
            # A buffer is saved so that it can be cleared and resumed.
            return delete_all(draft, ids, keep_saved=memory_type == "short_term")
        for id in draft.snapshot.ids(Filters(kinds=("session", "buffered"))):
            draft.hide(id)
        return delete_all(draft, draft.snapshot.ids(Filters()))

    return await memory._write(namespace, decide)


def delete_all(draft: Draft, ids: Sequence[str], *, dry_run: bool = False, keep_saved: bool = False) -> Deleted:
    """Draft the delete of these memories, of the relations to them, and of their copies in saved sessions."""
    snapshot = draft.snapshot
    result = _report(snapshot, ids, dry_run)
    parts = selection.parts_among(snapshot, ids)
    for owner, texts in selection.by_owner(parts):
        rest = entity_records.save(draft, owner, entity_records.without(owner.entity, texts))
        if not rest.entity.relations and not entity_records.is_node(rest):
            draft.hide(rest.id)
    chosen = dict.fromkeys(id for id in ids if id not in parts)
    copies = [copy for copy in snapshot.ids(selection.SAVED_COPIES) if selection.original_of(copy) in chosen]
    for copy in copies:
        if not keep_saved:
            draft.hide(copy)
    for original in set(map(selection.original_of, copies)):
        # Only its copies were left to delete.
        if snapshot.get(original) is None and not snapshot.revisions(original)[-1].successor:
            del chosen[original]
    history.carry_out_announced(draft, chosen)
    for id in chosen:
        draft.hide(id)
    entity_records.unlink(draft, entity_records.keys_among(snapshot, ids))
    if not dry_run:
        result["undo"] = history.token(draft)
    _list_ids(result, ids)
    return result


def _with_superseded(ids: Sequence[str], snapshot: Snapshot) -> list[_MovedItem]:
    items: list[_MovedItem] = [(records.current(snapshot, id), None) for id in dict.fromkeys(ids)]
    # The list grows as it is read.
    for record, _ in items:
        for earlier in dict(snapshot.predecessors(record.id)):
            last = snapshot.revisions(earlier)[-1]
            if last.successor == record.id and last.record:
                items.append((last.record, record.id))
    return items


def _add_moved(draft: Draft, items: Sequence[_MovedItem]) -> dict[str, str]:
    """Add the items to the target namespace, and return their ids there. An id changes only if it is taken."""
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


def _delete(selector: Selector, dry_run: bool, draft: Draft) -> Deleted:
    snapshot, id = draft.snapshot, selector.id
    ids = selector.to_delete(snapshot)
    result = delete_all(draft, ids, dry_run=dry_run)
    add_notice(result, *_entity_notices(snapshot, ids), inside_words_notice(selector.only_inside_words(snapshot, ids)))
    if id and not ids and draft.get(id):
        add_notice(result, f"The memory {id} does not fit the other selectors.")
    elif id and not ids:
        add_notice(result, f"The memory {id} was deleted already.")
        if draft.get(id + CONFLICT_SUFFIX):
            # Deleting it again settles a conflict with an edit, on every machine.
            draft.hide(id)
    return result


def _draft_erase(selector: Selector, everywhere: bool, dry_run: bool, draft: Draft) -> tuple[Deleted, erasing.Erased]:
    snapshot = draft.snapshot
    ids = selector.everywhere(snapshot) if everywhere else selector.to_erase(snapshot)
    result = _report(snapshot, ids, dry_run)
    result["ids"] = ids
    add_notice(result, *_entity_notices(snapshot, ids), inside_words_notice(selector.only_inside_words(snapshot, ids)))
    return result, erasing.erase_all(draft, ids, result, selector.literal)


async def _erase(
    memory: "Memory", namespace: str | None, selector: Selector, *, everywhere: bool = False, dry_run: bool
) -> Deleted:
    decide = partial(_draft_erase, selector, everywhere, dry_run)
    result, erased = await memory._write(namespace, decide, dry_run=dry_run)
    ids, result["ids"] = result["ids"], []
    await erasing.finish(memory, memory.resolve_namespace(namespace), erased, result)
    _list_ids(result, ids)
    return result


def _report(snapshot: Snapshot, ids: Sequence[str], dry_run: bool) -> Deleted:
    result: Deleted = {"status": "ok", "deleted": len(ids), "ids": [], "undo": None}
    if dry_run:
        result["dry_run"], result["preview"] = True, []
        for id, content in selection.contents(snapshot, ids[:_PREVIEWED]):
            result["preview"].append({"id": id, "content": paging.start_of(content, _PREVIEW_CHARS)})
    return result


def _entity_notices(snapshot: Snapshot, ids: Sequence[str]) -> Iterator[str]:
    """Say which of the ids are whole entities, and which are parts. They hold no text, so an erase can give them."""
    parts = selection.parts_among(snapshot, ids)
    if parts:
        names = [f"{id} (one {part.kind} of {part.owner.id})" for id, part in parts.items()]
        yield f"Only these parts of entities go, and their other parts stay: {join_names(names, _NAMED)}."
    entities = set(snapshot.ids(Filters(kinds=("entity",))))
    if whole := [id for id in ids if id in entities]:
        yield f"These entities go whole, with all their observations and relations: {join_names(whole, _NAMED)}."


def _list_ids(result: Deleted, ids: Sequence[str]) -> None:
    count = paging.fill("delete_memory", result, "ids", ids)
    if count < len(ids):
        way = "narrow the selectors to see others" if result.get("dry_run") else "the rest went too"
        add_notice(result, f"Only the first {count:,} ids are listed; {way}.")
