"""Deleting memories, which can be undone, and erasing them, which cannot."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from keepwell.errors import InvalidInput, NotFound, StoreError
from keepwell.keys import folded
from keepwell.memory import erasing, records
from keepwell.memory.arguments import Choice, MemoryType, Name, Names, Query
from keepwell.memory.base import Base
from keepwell.memory.entities import entity_records
from keepwell.memory.operation import operation
from keepwell.memory.past import undo
from keepwell.model import MEMORY_TYPES, Filters
from keepwell.results import Deleted, add_notice
from keepwell.storage import backup_list
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

_IDS_LISTED = 1_000
_PREVIEWED = 20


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
        select = _selector(id, matching, tags, memory_type, author, deleted_too=erase)
        if erase:
            return await self._erase(namespace, select, None, dry_run)

        def decide(draft: Draft) -> Deleted:
            ids = select(draft.snapshot)
            chosen = set(ids)
            # Or resuming a session would bring it back. A clear leaves them, since that is what they are saved for.
            for copy in draft.snapshot.ids(Filters(kinds=("buffered",))):
                if copy.partition("~")[0] in chosen:
                    draft.hide(copy)
            result = delete_all(draft, ids, dry_run=dry_run)
            if id and not result["deleted"]:
                reason = "does not fit the other selectors" if draft.get(id) else "was deleted already"
                add_notice(result, f"The memory {id} {reason}.")
            return result

        return await self._write(namespace, decide, dry_run=dry_run)

    @operation
    async def erase_memories(
        self,
        *,
        matching: Query | None = None,
        tags: Names | None = None,
        memory_type: MemoryType | None = None,
        author: Name | None = None,
        dry_run: bool = False,
        namespace: Name | None = None,
    ) -> Deleted:
        """Erase every current memory that fits. No tool offers this, so that no model can do it by mistake."""
        return await self._erase(namespace, _selector(None, matching, tags, memory_type, author), matching, dry_run)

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
                return delete_all(draft, draft.snapshot.ids(Filters(kinds=(memory_type,))))
            for id in draft.snapshot.ids(Filters(kinds=("session", "buffered"))):
                draft.hide(id)
            return delete_all(draft, draft.snapshot.ids(Filters()))

        return await self._write(namespace, decide)

    async def _erase(
        self, namespace: str | None, select: Callable[[Snapshot], list[str]], matching: str | None, dry_run: bool
    ) -> Deleted:
        def decide(draft: Draft) -> Deleted:
            ids = select(draft.snapshot)
            return erasing.erase_all(draft, ids, _report(draft.snapshot, ids, dry_run), matching)

        result = await self._write(namespace, decide, dry_run=dry_run)
        if dry_run or not result["deleted"]:
            return result
        try:
            is_finished = await self.store.finish_erasures()
            backups = [] if self.grant else await backup_list.read(self.store)
        except StoreError as error:
            add_notice(result, f"The text is not wiped from the store's files yet, and will be once it can: {error}")
            return result
        if not is_finished:
            add_notice(result, "Another process is reading the store, so its last copy is wiped when that read ends.")
        if backups:
            result["backups"] = backups
            add_notice(result, f"These backups may still hold it: {', '.join(backups)}.")
        return result


def delete_all(draft: Draft, ids: Sequence[str], *, dry_run: bool = False) -> Deleted:
    result = _report(draft.snapshot, ids, dry_run)
    for id in ids:
        draft.hide(id)
    entity_records.unlink(draft, entity_records.keys_among(draft.snapshot, ids))
    result["undo"] = None if dry_run else undo.token(draft)
    return result


def _report(snapshot: Snapshot, ids: Sequence[str], dry_run: bool) -> Deleted:
    result: Deleted = {"status": "ok", "deleted": len(ids), "ids": list(ids[:_IDS_LISTED]), "undo": None}
    if len(ids) > _IDS_LISTED:
        add_notice(result, f"Only the first {_IDS_LISTED:,} ids are listed.")
    if dry_run:
        shown = (snapshot.body(snapshot.ref_of(id)) for id in ids[:_PREVIEWED])
        result["dry_run"], result["preview"] = True, [records.brief(record, 160) for record in shown if record]
    return result


def _selector(
    id: str | None,
    matching: str | None,
    tags: Sequence[str] | None,
    memory_type: str | None,
    author: str | None,
    *,
    deleted_too: bool = False,
) -> Callable[[Snapshot], list[str]]:
    if matching and not matching.strip():
        raise InvalidInput("matching is blank; give the text to look for.")
    is_filtered = bool(matching or tags or memory_type or author)
    if not id and not is_filtered:
        raise InvalidInput("Say what to delete: give id, matching, tags, memory_type or author.")
    filters = Filters(kinds=(memory_type,) if memory_type else MEMORY_TYPES, tags=tuple(tags or ()), author=author)

    def select(snapshot: Snapshot) -> list[str]:
        if id and deleted_too and not is_filtered and _has_saved_copy(snapshot, id):
            return [id]
        if id:
            is_shown = records.revisions(snapshot, id)[-1].shown
            if not is_filtered:
                return [id] if is_shown or deleted_too else []
        if matching:
            found = [record.id for record in snapshot.select(filters) if folded(matching) in folded(record.content)]
        else:
            found = snapshot.ids(filters)
        if id and id not in found and deleted_too:
            raise NotFound(f"The memory {id} does not fit the other selectors, so nothing was erased; give id alone.")
        return [other for other in found if id in (None, other)]

    return select


def _has_saved_copy(snapshot: Snapshot, id: str) -> bool:
    """A session can hold a copy of a short-term item whose own text has long been pruned."""
    copies = (revision.record for copy in snapshot.attached_ids(id) for revision in snapshot.revisions(copy))
    return any(copy and copy.kind == "buffered" for copy in copies)
