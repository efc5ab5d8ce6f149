"""Checkpoints, and the copies of files that they can hold.

A checkpoint is a name for a commit number, so it costs the same however much is stored.
"""

import asyncio
import base64
import hashlib
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from keepwell import atomic, limits, model, times
from keepwell.errors import AccessDenied, InvalidInput, NotFound, StoreError
from keepwell.keys import digest
from keepwell.language import text
from keepwell.model import Filters, Record, SavedFile
from keepwell.operations import history, paging
from keepwell.operations.arguments import Name, Texts
from keepwell.operations.listing import join_names
from keepwell.results import Checkpoint, CheckpointCreated, Checkpoints, Deleted, Restored, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

_FILES_CUT = "Only the first files are listed; `keepwell checkpoint list` shows all."
_FILES_NAMED = 20
_NOTICE_CHARS = 2_000


@dataclass(frozen=True)
class FileCopy:
    path: str
    # None if there was no such file.
    data: bytes | None
    mode: int = 0o600
    # The fingerprint of what a restore wrote over it. An undo puts the copy back only while that is still there.
    replaced_by: str | None = None

    @classmethod
    def of(cls, record: Record, *, only_if_unchanged: bool) -> Self:
        saved = record.details_as(SavedFile)
        decoded = None if saved.data is None else base64.b64decode(saved.data)
        return cls(record.content, decoded, saved.mode, saved.replaced_by if only_if_unchanged else None)

    @property
    def fingerprint(self) -> str:
        if self.data is None:
            return "absent"
        return hashlib.sha256(self.data).hexdigest()

    def details(self) -> SavedFile:
        data = None if self.data is None else base64.b64encode(self.data).decode()
        return SavedFile(data, self.mode, self.replaced_by)


@dataclass
class _FilePlan:
    wanted: list[FileCopy] = field(default_factory=list)
    overwritten: list[FileCopy] = field(default_factory=list)
    changed_since: list[str] = field(default_factory=list)


async def create_checkpoint(
    memory: "Memory", name: Name | None = None, *, files: Texts | None = None, namespace: Name | None = None
) -> CheckpointCreated:
    """Mark the present state of memory. With `files`, also keep a copy of each file."""
    if name and history.is_token(name):
        raise InvalidInput("That name looks like an undo token; choose another.")
    copies = []
    if files:
        copies = await asyncio.to_thread(_read_files, files, _file_roots(memory))
    record = await memory._write(namespace, lambda draft: add_checkpoint(draft, name, copies))
    result = cast(CheckpointCreated, {"status": "ok", **_shown(record)})
    if result.get("truncated"):
        add_notice(result, _FILES_CUT)
    return result


async def list_checkpoints(
    memory: "Memory", *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = True
) -> Checkpoints:
    """List the checkpoints, newest first. If `whole` is false, they come in pages that a model can read."""
    start = paging.offset(cursor)
    found = (await memory._read(namespace, _all))[start:]
    if whole:
        return {"status": "ok", "checkpoints": [_shown(record, whole=True) for record in found]}
    result: Checkpoints = {"status": "ok", "checkpoints": []}
    paging.fill_page("list_checkpoints", result, "checkpoints", enumerate(map(_shown, found), start))
    if any(checkpoint.get("truncated") for checkpoint in result["checkpoints"]):
        add_notice(result, _FILES_CUT)
    return result


async def restore_checkpoint(
    memory: "Memory",
    checkpoint: Name,
    *,
    dry_run: bool = False,
    restore_files: bool = False,
    namespace: Name | None = None,
) -> Restored:
    """Go back to a checkpoint, given its id or name. Given an undo token, reverse only that operation."""
    name = memory.resolve_namespace(namespace, writing=not dry_run)
    is_undo = history.is_token(checkpoint)
    partner = await history.partner_of(memory.store, name, checkpoint) if is_undo else None
    if partner:
        return await _reverse_move(memory, (name, checkpoint), partner, dry_run=dry_run)
    copies = await memory._read(namespace, lambda snapshot: _files_of(snapshot, checkpoint))
    wanted = copies if restore_files or is_undo else []
    plan = _FilePlan()
    if wanted:
        plan = await asyncio.to_thread(_plan_file_restore, wanted, _file_roots(memory))

    def decide(draft: Draft) -> Restored:
        if is_undo:
            result = history.reverse(draft, checkpoint, memory.settings.undo_days, dry_run)
        else:
            mark = _find(draft.snapshot, checkpoint).details_as(model.CheckpointDetails)
            result = history.go_back(draft, mark.seq, dry_run)
        if plan.overwritten:
            name, days = "before restoring files", memory.settings.undo_days
            add_checkpoint(draft, name, plan.overwritten, days=days, id=_automatic_checkpoint_id(draft.undo))
        result["undo"] = None if dry_run else history.token(draft)
        return result

    if dry_run:
        result = await memory._write(namespace, decide, dry_run=True)
    else:
        # Files are written beside their targets first, so that a full disk stops the restore before it starts.
        with _staged(plan.wanted) as put_in_place:
            result = await memory._write(namespace, decide)
            put_in_place(result["undo"])
    if plan.changed_since:
        names = text.shorten(join_names(plan.changed_since, _FILES_NAMED), _NOTICE_CHARS)
        add_notice(result, f"These files have changed since, and were left alone: {names}.")
    paths = [copy.path for copy in plan.wanted]
    if wanted and paging.fill("restore_checkpoint", result, "files", paths) < len(paths):
        add_notice(result, _FILES_CUT)
    if copies and not wanted:
        add_notice(result, "The checkpoint also holds files; restore_files puts them back.")
    return result


async def delete_checkpoint(memory: "Memory", checkpoint: Name, *, namespace: Name | None = None) -> Deleted:
    """Delete a checkpoint, by id or name. No memory changes."""

    def decide(draft: Draft) -> Deleted:
        record = _find(draft.snapshot, checkpoint)
        for held in [record, *draft.snapshot.attached_to(record.id)]:
            draft.hide(held.id)
        return {"status": "ok", "deleted": 1, "ids": [record.id], "undo": draft.undo}

    return await memory._write(namespace, decide)


def add_checkpoint(
    draft: Draft, name: str | None, copies: Sequence[FileCopy] = (), *, days: int | None = None, id: str | None = None
) -> Record:
    """Add a checkpoint of the state before the draft. With `days`, it expires after that many days."""
    name = name or f"checkpoint {draft.now:%Y-%m-%d %H:%M:%S}"
    mark = model.CheckpointDetails(draft.snapshot.head, [copy.path for copy in copies])
    expires_at = None if days is None else draft.now + timedelta(days=days)
    record = Record.new("checkpoint", name, draft.now, id=id, details=mark, expires_at=expires_at)
    draft.put(record, "created")
    for number, copy in enumerate(copies):
        draft.put(
            Record.new("file", copy.path, draft.now, id=f"{record.id}~{number}", details=copy.details()), "created"
        )
    return record


def _read_files(names: Sequence[str], roots: Sequence[Path]) -> list[FileCopy]:
    copies = _read_within_limits(list(dict.fromkeys(_path_inside(name, roots) for name in names)))
    for copy in copies:
        if copy.data is None:
            raise InvalidInput(f"There is no file {copy.path}; no checkpoint was made.")
    return copies


def _plan_file_restore(copies: Sequence[FileCopy], roots: Sequence[Path]) -> _FilePlan:
    """Which of these copies differ from what is on disk, with a copy of what each would overwrite."""
    # Checked again, because a folder may have become a link since the copy was taken.
    on_disk = _read_within_limits([_path_inside(copy.path, roots) for copy in copies])
    planned = _FilePlan()
    for copy, present in zip(copies, on_disk, strict=True):
        if copy.data == present.data:
            continue
        if copy.replaced_by in (None, present.fingerprint):
            planned.wanted.append(replace(copy, path=present.path))
            planned.overwritten.append(replace(present, replaced_by=copy.fingerprint))
        else:
            planned.changed_since.append(copy.path)
    return planned


@contextmanager
def _staged(copies: Sequence[FileCopy]) -> Iterator[Callable[[str | None], None]]:
    """Write each copy beside its target, and give a function that moves them all into place."""
    partials: dict[str, Path] = {}

    def put_in_place(undo: str | None) -> None:
        try:
            for copy in copies:
                if copy.data is None:
                    Path(copy.path).unlink(missing_ok=True)
                else:
                    atomic.put_in_place(partials[copy.path], Path(copy.path))
        except OSError as error:
            raise StoreError(
                f"Memory is restored, but not every file ({error}); {undo} reverses what was done."
            ) from None

    with ExitStack() as cleanup:
        for copy in copies:
            if copy.data is None:
                continue
            try:
                Path(copy.path).parent.mkdir(parents=True, exist_ok=True)
                partial = partials[copy.path] = cleanup.enter_context(atomic.beside(Path(copy.path)))
                partial.write_bytes(copy.data)
                atomic.sync(partial)
                partial.chmod(copy.mode)
            except OSError as error:
                raise StoreError(f"Cannot write {copy.path} ({error.strerror}), so nothing was restored.") from None
        yield put_in_place


def _path_inside(name: str, roots: Sequence[Path]) -> Path:
    """The real path of a file under one of the roots. A relative name starts from the first root."""
    try:
        real_roots = [root.expanduser().resolve() for root in roots]
        path = (real_roots[0] / Path(name).expanduser()).resolve()
    except (OSError, ValueError, RuntimeError):
        raise InvalidInput(f"{name[:200]!r} is not a usable path.") from None
    if not any(path.is_relative_to(root) for root in real_roots):
        raise AccessDenied(f"{name[:500]} is outside KEEPWELL_FILE_ROOTS, once links are followed.")
    return path


def _read_within_limits(paths: Sequence[Path]) -> list[FileCopy]:
    if len(paths) > limits.SNAPSHOT_FILES:
        raise InvalidInput(f"A checkpoint holds at most {limits.SNAPSHOT_FILES} files.")
    copies, room = [], limits.SNAPSHOT_BYTES
    for path in paths:
        copies.append(_read(path, room + 1))
        room = room - len(copies[-1].data or b"")
        if room < 0:
            raise InvalidInput(
                f"With {path} the files pass {limits.SNAPSHOT_BYTES:,} bytes, the most for one snapshot."
            )
    return copies


def _read(path: Path, most: int) -> FileCopy:
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise InvalidInput(f"{path} is not a regular file; name each file by itself.")
        with path.open("rb") as file:
            return FileCopy(str(path), file.read(most), stat.S_IMODE(mode) & 0o777)
    except FileNotFoundError:
        return FileCopy(str(path), None)
    except OSError as error:
        raise InvalidInput(f"Cannot read {str(path)[:500]}: {error.strerror}.") from None


def _file_roots(memory: "Memory") -> Sequence[Path]:
    if memory.grant:
        raise AccessDenied("File snapshots are off on a shared server.")
    if not memory.settings.file_roots:
        raise AccessDenied("File snapshots are off; set KEEPWELL_FILE_ROOTS to the folders that they may use.")
    return memory.settings.file_roots


async def _reverse_move(memory: "Memory", own: tuple[str, str], other: tuple[str, str], *, dry_run: bool) -> Restored:
    """Reverse both commits of a move. `own` and `other` are each a namespace and an undo token.

    The result counts the changes in both namespaces, and its undo token reverses both again.
    """
    if memory.grant:
        raise AccessDenied("Only the store's owner can undo a move.")

    async def reverse(namespace: str, token: str, *, dry_run: bool) -> Restored:
        def decide(draft: Draft) -> Restored:
            result = history.reverse(draft, token, memory.settings.undo_days, dry_run)
            result["undo"] = None if dry_run else history.token(draft)
            return result

        return await memory._write(namespace, decide, dry_run=dry_run)

    # Tried first, so that neither is reversed if the other cannot be.
    results = {side: await reverse(*side, dry_run=True) for side in (own, other)}
    if not dry_run:
        # Memories arrive before they leave.
        for side in sorted(results, key=lambda side: not results[side]["added"]):
            results[side] = await reverse(*side, dry_run=False)
        await history.pair(memory.store, *((side[0], str(result["undo"])) for side, result in results.items()))
    result = results[own]
    for count in ("added", "removed", "changed"):
        result[count] += results[other][count]
    add_notice(result, results[other].get("notice", ""), f"This covers both {own[0]} and {other[0]}.")
    return result


def _automatic_checkpoint_id(token: str) -> str:
    """The id of the automatic checkpoint that holds the files which a restore overwrote."""
    return f"r{digest(token)[:11]}"


def _files_of(snapshot: Snapshot, checkpoint: str) -> list[FileCopy]:
    is_undo = history.is_token(checkpoint)
    id = _automatic_checkpoint_id(checkpoint) if is_undo else _find(snapshot, checkpoint).id
    return [FileCopy.of(record, only_if_unchanged=is_undo) for record in snapshot.attached_to(id)]


def _all(snapshot: Snapshot) -> list[Record]:
    return list(snapshot.select(Filters(kinds=("checkpoint",), unexpired_at=times.now()), "last_stored"))


def _find(snapshot: Snapshot, checkpoint: str) -> Record:
    known = _all(snapshot)
    matches = [r for r in known if r.id == checkpoint] or [r for r in known if r.content == checkpoint]
    if matches:
        return matches[0]
    raise NotFound(f"There is no checkpoint with the id or name {checkpoint}; list_checkpoints shows them.")


def _shown(record: Record, *, whole: bool = False) -> Checkpoint:
    shown: Checkpoint = {"id": record.id, "name": record.content, "created_at": times.show(record.created_at)}
    files = record.details_as(model.CheckpointDetails).files
    if files:
        shown["files"] = files if whole else paging.first_within(files, paging.ITEM_CHARS)
        if shown["files"] != files:
            shown["truncated"] = True
    if record.expires_at:
        shown["expires_at"] = times.show(record.expires_at)
    return shown
