"""Deleting memories, which can be undone, and erasing them, which cannot."""

from collections.abc import Sequence
from typing import Annotated, Literal

from keepwell.errors import InvalidInput, StoreError
from keepwell.model import Filters
from keepwell.operations import caps, erasing, selection
from keepwell.operations.arguments import MAY_BE_EMPTY, Choice, MemoryType, Name, Names, Query
from keepwell.operations.base import Base
from keepwell.operations.entities import entity_records
from keepwell.operations.matching import inside_words_notice
from keepwell.operations.operation import operation
from keepwell.operations.past import undo
from keepwell.operations.selection import Selector
from keepwell.results import Deleted, add_notice
from keepwell.storage import backup_list
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

_PREVIEWED = 20
_PREVIEW_CHARS = 160


class Deleting(Base):
    @operation
    async def delete_memory(
        self,
        id: Name | None = None,
        *,
        matching: Query | None = None,
        tags: Names | None = None,
        memory_type: MemoryType | None = None,
        author: Name | None = None,
        dry_run: bool = False,
        erase: bool = False,
        namespace: Name | None = None,
    ) -> Deleted:
        """Delete the memories that fit every given selector. `erase` destroys one memory and its history."""
        if erase and not id:
            raise InvalidInput("erase needs an id; to erase in bulk, run `keepwell delete --erase` with filters.")
        selector = Selector(id, matching, tags, memory_type, author)
        if erase:
            return await self._erase(namespace, selector, dry_run=dry_run)

        def decide(draft: Draft) -> Deleted:
            ids = selector.to_delete(draft.snapshot)
            result = delete_all(draft, ids, dry_run=dry_run)
            add_notice(result, inside_words_notice(selector.only_inside_words(draft.snapshot, ids)))
            if id and not result["deleted"]:
                reason = "does not fit the other selectors" if draft.get(id) else "was deleted already"
                add_notice(result, f"The memory {id} {reason}.")
            return result

        return await self._write(namespace, decide, dry_run=dry_run)

    @operation
    async def erase_memories(
        self,
        *,
        matching: Annotated[Query | None, MAY_BE_EMPTY] = None,
        tags: Annotated[Names | None, MAY_BE_EMPTY] = None,
        memory_type: Annotated[MemoryType | None, MAY_BE_EMPTY] = None,
        author: Annotated[Name | None, MAY_BE_EMPTY] = None,
        everywhere: bool = False,
        dry_run: bool = False,
        namespace: Name | None = None,
    ) -> Deleted:
        """Erase every current memory that fits, and name what still holds the text. An empty selector is an error.

        With `everywhere`, `matching` is looked for in every field of every revision, of deleted memories too.
        No tool offers this method, so that no model can call it by mistake.
        """
        if tags == ():
            raise InvalidInput("tags is empty; give a tag, or leave it out.")
        selector = Selector(None, matching, tags, memory_type, author)
        return await self._erase(namespace, selector, everywhere=everywhere, dry_run=dry_run)

    @operation
    async def clear_memory(
        self,
        memory_type: Annotated[Literal["short_term", "long_term", "episodic", "entity", "all"], Choice],
        *,
        namespace: Name | None = None,
    ) -> Deleted:
        """Delete every memory of one type, or of all types. Checkpoints stay."""

        def decide(draft: Draft) -> Deleted:
            if memory_type != "all":
                ids = draft.snapshot.ids(Filters(kinds=(memory_type,)))
                # A buffer is saved so that it can be cleared and resumed.
                return delete_all(draft, ids, keep_saved=memory_type == "short_term")
            for id in draft.snapshot.ids(Filters(kinds=("session", "buffered"))):
                draft.hide(id)
            return delete_all(draft, draft.snapshot.ids(Filters()))

        return await self._write(namespace, decide)

    async def _erase(
        self, namespace: str | None, selector: Selector, *, everywhere: bool = False, dry_run: bool
    ) -> Deleted:
        def decide(draft: Draft) -> Deleted:
            snapshot = draft.snapshot
            ids = selector.everywhere(snapshot) if everywhere else selector.to_erase(snapshot)
            result = _report(snapshot, ids, dry_run)
            add_notice(result, inside_words_notice(selector.only_inside_words(snapshot, ids)))
            erasing.erase_all(draft, ids, result, selector.literal)
            _list_ids(result, ids)
            return result

        result = await self._write(namespace, decide, dry_run=dry_run)
        if dry_run or not result["deleted"]:
            return result
        try:
            is_finished = await self.store.finish_erasures()
            backups = [] if self.grant else await backup_list.read(self.store)
        except StoreError as error:
            reason = self._explain(error)
            add_notice(result, f"The text is not wiped from the store's files yet, and will be once it can: {reason}")
            return result
        if not is_finished:
            add_notice(result, "Another process is reading the store, so its last copy is wiped when that read ends.")
        if backups:
            result["backups"] = backups
            add_notice(result, f"These backups may still hold it: {', '.join(backups)}.")
        return result


def delete_all(draft: Draft, ids: Sequence[str], *, dry_run: bool = False, keep_saved: bool = False) -> Deleted:
    """Draft the delete of these memories, of the relations to them, and of their copies in saved sessions."""
    snapshot = draft.snapshot
    result = _report(snapshot, ids, dry_run)
    chosen = dict.fromkeys(ids)
    copies = [copy for copy in snapshot.ids(selection.SAVED_COPIES) if selection.original_of(copy) in chosen]
    for copy in copies:
        if not keep_saved:
            draft.hide(copy)
    for original in set(map(selection.original_of, copies)):
        # Only its copies were left to delete.
        if snapshot.get(original) is None:
            del chosen[original]
    for id in chosen:
        draft.hide(id)
    entity_records.unlink(draft, entity_records.keys_among(snapshot, ids))
    if not dry_run:
        result["undo"] = undo.token(draft)
    _list_ids(result, ids)
    return result


def _report(snapshot: Snapshot, ids: Sequence[str], dry_run: bool) -> Deleted:
    result: Deleted = {"status": "ok", "deleted": len(ids), "ids": [], "undo": None}
    if dry_run:
        result["dry_run"], result["preview"] = True, []
        for id in ids[:_PREVIEWED]:
            record = selection.last_seen(snapshot, id)
            content = caps.shortened(record.content, _PREVIEW_CHARS) if record else ""
            result["preview"].append({"id": id, "content": content})
    return result


def _list_ids(result: Deleted, ids: Sequence[str]) -> None:
    count = caps.fill("delete_memory", result, "ids", ids)
    if count < len(ids):
        way = "narrow the selectors to see others" if result.get("dry_run") else "the rest went too"
        add_notice(result, f"Only the first {count:,} ids are listed; {way}.")
