"""Checkpoints. One is a name for a commit number, so it costs the same at any size."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import cast

from keepwell import details, text, times
from keepwell.errors import AccessDenied, InvalidInput, NotFound
from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.operations import caps, cursors
from keepwell.operations.arguments import Name, Texts
from keepwell.operations.base import Base
from keepwell.operations.matching import listed
from keepwell.operations.past import files as file_copies
from keepwell.operations.past import undo
from keepwell.operations.past.files import FileCopy
from keepwell.results import Checkpoint, CheckpointCreated, Checkpoints, Deleted, Restored, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

_FILES_CUT = "Only the first files are listed; `keepwell checkpoint list` shows all."
_FILES_NAMED = 20
_NOTICE_CHARS = 2_000


async def create_checkpoint(
    memory: Base, name: Name | None = None, *, files: Texts | None = None, namespace: Name | None = None
) -> CheckpointCreated:
    """Mark the present state, and with `files` keep a copy of each."""
    if name and undo.is_token(name):
        raise InvalidInput("That name looks like an undo token; choose another.")
    copies = (
        await asyncio.to_thread(
            file_copies.read_all,
            files,
            _file_roots(
                memory,
            ),
        )
        if files
        else []
    )
    record = await memory._write(namespace, lambda draft: add_checkpoint(draft, name, copies))
    result = cast(CheckpointCreated, {"status": "ok", **_shown(record)})
    if result.get("truncated"):
        add_notice(result, _FILES_CUT)
    return result


async def list_checkpoints(
    memory: Base, *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = True
) -> Checkpoints:
    """Newest first. With `whole` false, they come in pages that a model can read."""
    start = cursors.offset(cursor)
    found = (await memory._read(namespace, _all))[start:]
    if whole:
        return {"status": "ok", "checkpoints": [_shown(record, whole=True) for record in found]}
    result: Checkpoints = {"status": "ok", "checkpoints": []}
    count = caps.fill("list_checkpoints", result, "checkpoints", map(_shown, found))
    if count < len(found):
        result["next_cursor"] = cursors.encode(start + count)
    if any(checkpoint.get("truncated") for checkpoint in result["checkpoints"]):
        add_notice(result, _FILES_CUT)
    return result


async def restore_checkpoint(
    memory: Base, checkpoint: Name, *, dry_run: bool = False, restore_files: bool = False, namespace: Name | None = None
) -> Restored:
    """Go back to a checkpoint, by id or name, or reverse the one operation that an undo token names."""
    name = memory.resolve_namespace(namespace, writing=not dry_run)
    is_undo = undo.is_token(checkpoint)
    partner = await undo.partner_of(memory.store, name, checkpoint) if is_undo else None
    if partner:
        return await _reverse_move(memory, (name, checkpoint), partner, dry_run=dry_run)
    copies = await memory._read(namespace, lambda snapshot: _files_of(snapshot, checkpoint))
    wanted = copies if restore_files or is_undo else []
    plan = await asyncio.to_thread(
        file_copies.plan,
        wanted,
        _file_roots(
            memory,
        )
        if wanted
        else (),
    )

    def decide(draft: Draft) -> Restored:
        if is_undo:
            result = undo.reverse(draft, checkpoint, memory.settings.undo_days, dry_run)
        else:
            mark = _find(draft.snapshot, checkpoint).details_as(details.Checkpoint)
            result = undo.go_back(draft, mark.seq, dry_run)
        if plan.overwritten:
            name, days = "before restoring files", memory.settings.undo_days
            add_checkpoint(draft, name, plan.overwritten, days=days, id=_kept_by(draft.undo))
        result["undo"] = None if dry_run else undo.token(draft)
        return result

    if dry_run:
        result = await memory._write(namespace, decide, dry_run=True)
    else:
        # Files are written beside their targets first, so that a full disk stops the restore before it starts.
        with file_copies.staged(plan.wanted) as put_in_place:
            result = await memory._write(namespace, decide)
            put_in_place(result["undo"])
    if plan.changed_since:
        names = text.shorten(listed(plan.changed_since, _FILES_NAMED), _NOTICE_CHARS)
        add_notice(result, f"These files have changed since, and were left alone: {names}.")
    paths = [copy.path for copy in plan.wanted]
    if wanted and caps.fill("restore_checkpoint", result, "files", paths) < len(paths):
        add_notice(result, _FILES_CUT)
    if copies and not wanted:
        add_notice(result, "The checkpoint also holds files; restore_files puts them back.")
    return result


async def delete_checkpoint(memory: Base, checkpoint: Name, *, namespace: Name | None = None) -> Deleted:
    """Delete a checkpoint, by id or name. No memory changes."""

    def decide(draft: Draft) -> Deleted:
        record = _find(draft.snapshot, checkpoint)
        for held in [record, *draft.snapshot.attached_to(record.id)]:
            draft.hide(held.id)
        return {"status": "ok", "deleted": 1, "ids": [record.id], "undo": draft.undo}

    return await memory._write(namespace, decide)


def _file_roots(memory: Base) -> Sequence[Path]:
    if memory.grant:
        raise AccessDenied("File snapshots are off on a shared server.")
    if not memory.settings.file_roots:
        raise AccessDenied("File snapshots are off; set KEEPWELL_FILE_ROOTS to the folders that they may use.")
    return memory.settings.file_roots


async def _reverse_move(memory: Base, own: tuple[str, str], other: tuple[str, str], *, dry_run: bool) -> Restored:
    """Each is a namespace and a token. The result counts both, and its own token reverses both again."""
    if memory.grant:
        raise AccessDenied("Only the store's owner can undo a move.")

    async def reverse(namespace: str, token: str, *, dry_run: bool) -> Restored:
        def decide(draft: Draft) -> Restored:
            result = undo.reverse(draft, token, memory.settings.undo_days, dry_run)
            result["undo"] = None if dry_run else undo.token(draft)
            return result

        return await memory._write(namespace, decide, dry_run=dry_run)

    # Tried first, so that neither is reversed if the other cannot be.
    results = {side: await reverse(*side, dry_run=True) for side in (own, other)}
    if not dry_run:
        # Memories arrive before they leave.
        for side in sorted(results, key=lambda side: not results[side]["added"]):
            results[side] = await reverse(*side, dry_run=False)
        await undo.pair(memory.store, *((side[0], str(result["undo"])) for side, result in results.items()))
    result = results[own]
    for count in ("added", "removed", "changed"):
        result[count] += results[other][count]
    add_notice(result, results[other].get("notice", ""), f"This covers both {own[0]} and {other[0]}.")
    return result


def add_checkpoint(
    draft: Draft, name: str | None, copies: Sequence[FileCopy] = (), *, days: int | None = None, id: str | None = None
) -> Record:
    """Mark the state before the draft. An automatic checkpoint lasts `days`."""
    name = name or f"checkpoint {draft.now:%Y-%m-%d %H:%M:%S}"
    mark = details.Checkpoint(draft.snapshot.head, [copy.path for copy in copies])
    expires_at = None if days is None else draft.now + timedelta(days=days)
    record = Record.new("checkpoint", name, draft.now, id=id, details=mark, expires_at=expires_at)
    draft.put(record, "created")
    for number, copy in enumerate(copies):
        draft.put(
            Record.new("file", copy.path, draft.now, id=f"{record.id}~{number}", details=copy.details()), "created"
        )
    return record


def _kept_by(token: str) -> str:
    """The id of the automatic checkpoint that holds the files which a restore overwrote."""
    return f"r{digest(token)[:11]}"


def _files_of(snapshot: Snapshot, checkpoint: str) -> list[FileCopy]:
    is_undo = undo.is_token(checkpoint)
    id = _kept_by(checkpoint) if is_undo else _find(snapshot, checkpoint).id
    return [FileCopy.of(record, only_if_unchanged=is_undo) for record in snapshot.attached_to(id)]


def _all(snapshot: Snapshot) -> list[Record]:
    return list(snapshot.select(Filters(kinds=("checkpoint",), unexpired_at=times.now()), "last_stored"))


def _find(snapshot: Snapshot, checkpoint: str) -> Record:
    known = _all(snapshot)
    for record in [r for r in known if r.id == checkpoint] + [r for r in known if r.content == checkpoint]:
        return record
    raise NotFound(f"There is no checkpoint with the id or name {checkpoint}; list_checkpoints shows them.")


def _shown(record: Record, *, whole: bool = False) -> Checkpoint:
    shown: Checkpoint = {"id": record.id, "name": record.content, "created_at": times.show(record.created_at)}
    files = record.details_as(details.Checkpoint).files
    if files:
        shown["files"] = files if whole else caps.first_within(files, caps.ITEM_CHARS)
        if shown["files"] != files:
            shown["truncated"] = True
    if record.expires_at:
        shown["expires_at"] = times.show(record.expires_at)
    return shown
