"""Putting a backup in a store's place while servers use it. What the store held is kept, so this can be undone."""

import errno
import sqlite3
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from keepwell import atomic, times
from keepwell.errors import InvalidInput, KeepwellError, StoreError
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.storage import revocations, sqlite_file, stamps, swaps
from keepwell.storage.adapters import sqlite
from keepwell.storage.adapters.jsonl import JsonlLog
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.backup import add, copy_list, write_copy
from keepwell.storage.copying import copy_log, copy_namespace, existing_log, is_start_of, lasting_log
from keepwell.storage.database import Database, WriteLock
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes, schema
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.ports import Log
from keepwell.storage.store import Store

# What a restore brings back. Checkpoints are left out, because they name commits of their own log.
_SHOWN = Filters(kinds=(*MEMORY_TYPES, "session", "buffered"))
# By namespace, the kind of record that a restore leaves as it is now: who has access, and how each folder is synced.
_KEPT = {"/tokens": "token", "/grants": "grant", "/sync": "link"}


class RestoredBackup(TypedDict):
    status: Literal["ok"]
    source: str
    store: str
    namespaces: int
    # For a file or a folder: where its former content is now.
    previous: NotRequired[str]
    # For a database: the undo token of each namespace that changed.
    undo: NotRequired[dict[str, str]]
    # By namespace, the memories that were erased after the backup was made, and are back.
    erased_since: NotRequired[dict[str, list[str]]]


async def restore(store: str, file: str | Path) -> RestoredBackup:
    """`file` is a SQLite store or a JSON Lines folder. It is only read, and checked whole before anything changes."""
    log = lasting_log(store)
    async with opened(store, file) as source:
        path, copy = Path(file).expanduser().resolve(), Path(source.log.location)
        count = len(await source.namespaces())
        result: RestoredBackup = {"status": "ok", "source": str(path), "store": log.location, "namespaces": count}
        if not isinstance(log, SqliteLog | JsonlLog):
            await _revoke_again(source)
            async with Store(log, keep_index=False) as target:
                result["undo"] = await show_as_in(source, target)
            return result
        erased = await _carry_over(store, source)
        await _revoke_again(source)
        await source.close()
        previous = await _replace(log, copy, path)
    if previous:
        result["previous"] = str(previous)
    if erased:
        result["erased_since"] = erased
    return result


@asynccontextmanager
async def opened(store: str, file: str | Path) -> AsyncIterator[Store]:
    """A checked copy of a backup, on the store's disk."""
    if "://" in str(file):
        raise InvalidInput("A backup is a file; to read from a database, use `keepwell copy`.")
    log, path = lasting_log(store), Path(file).expanduser().resolve()
    if not path.exists():
        raise InvalidInput(f"There is no backup at {path}; check its name.")
    if log.location in (str(path), f"jsonl://{path}"):
        raise InvalidInput(f"{path} is the store itself; name a backup.")
    try:
        with tempfile.TemporaryDirectory(prefix=".keepwell-restore-", dir=_folder_of(log)) as folder:
            copy = Path(folder) / "backup.db"
            await _make_checked_copy(path, copy)
            async with Store(SqliteLog(copy)) as source:
                yield source
    except OSError as error:
        cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or error
        raise StoreError(f"Cannot restore {log.location}: {cause}; mend that and try again.") from error


async def show_as_in(source: Store, target: Store, *, keeps_later: bool = False) -> dict[str, str]:
    """Make a store show what a backup shows by adding commits, so that its other users need not stop.

    Returns the undo token of each namespace that needed a commit of its own. What was erased stays erased.
    """
    users = dict.fromkeys([*await source.namespaces(), *await target.namespaces()])
    tokens = {}
    for name in dict.fromkeys([*await source.log.namespaces(), *users]):
        if not keeps_later and await is_start_of(target.log, source.log, name):
            await copy_namespace(source.log, target, name)
        elif name in users:
            wanted = await source.read(name, lambda snapshot: {each.id: each for each in snapshot.stream(_SHOWN)})
            token = await target.write(name, partial(_show, wanted, keeps_later))
            if token:
                tokens[name] = token
    return tokens


def _show(wanted: dict[str, Record], keeps_later: bool, draft: Draft) -> str | None:
    snapshot = draft.snapshot
    for id in snapshot.ids(_SHOWN):
        if id not in wanted and not keeps_later:
            draft.hide(id)
    for id, record in wanted.items():
        # A sync may have united it with the same thing under another id.
        is_united = (
            keeps_later and not snapshot.get(id) and record.kind != "episodic" and any(draft.with_key(record.key))
        )
        if snapshot.get(id) != record and not is_united and not _was_erased(snapshot, id):
            draft.put(record, "restored")
    return None if draft.is_empty else draft.undo


def _was_erased(snapshot: Snapshot, id: str) -> bool:
    return any(step.change == "erased" for step in changes.steps(snapshot, id))


async def _carry_over(store: str, backup: Store) -> dict[str, list[str]]:
    """Copy the store's present tokens, grants and sync links into the backup's copy.

    Returns, by namespace, the ids that the store has erased and the backup still holds.
    """
    present, erased = {}, {}
    # A store that is missing or damaged has nothing to give.
    with suppress(KeepwellError):
        async with Store(existing_log(store)) as current:
            for name, kind in _KEPT.items():
                present[name] = await current.read(name, partial(_live_and_ended, kind))
            for name in await backup.namespaces():
                ids = await current.read(name, changes.erased_ids)
                erased[name] = await backup.read(name, partial(_with_text, ids))
    for name, (live, ended) in present.items():
        await backup.write(name, partial(_apply_kept, live, ended))
    return {name: ids for name, ids in erased.items() if ids}


def _live_and_ended(kind: str, snapshot: Snapshot) -> tuple[list[Record], list[Record]]:
    """The records of a kind that are in force, and those that have ended."""
    live = list(snapshot.select(Filters(kinds=(kind,))))
    return live, [record for record in snapshot.past() if record.kind == kind and not snapshot.get(record.id)]


def _with_text(ids: set[str], snapshot: Snapshot) -> list[str]:
    return sorted(id for id in ids if "~" not in id and any(revision.record for revision in snapshot.revisions(id)))


def _apply_kept(live: list[Record], ended: list[Record], draft: Draft) -> None:
    for record in live:
        if draft.get(record.id) != record:
            draft.put(record)
    # Even one that the backup never had, since a store that has had tokens goes on asking for one.
    for record in ended:
        if draft.get(record.id) or not draft.snapshot.revisions(record.id):
            draft.put(record)
            draft.hide(record.id)


async def _revoke_again(backup: Store) -> None:
    """Repeat the revocations noted on this machine, since a store that is lost cannot supply them."""

    def decide(draft: Draft) -> None:
        for id in filter(draft.get, revocations.ids()):
            draft.hide(id)

    for name in ("/tokens", "/grants"):
        await backup.write(name, decide)


def _folder_of(log: Log) -> Path | None:
    """A folder on the store's own disk, so that what is made there can be renamed into place."""
    if not isinstance(log, SqliteLog | JsonlLog):
        return None
    folder = log.path.parent if isinstance(log, SqliteLog) else log.folder
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


async def _make_checked_copy(path: Path, copy: Path) -> None:
    try:
        if path.is_dir():
            async with Store(existing_log(f"jsonl://{path}")) as folder:
                await write_copy(folder, copy)
        else:
            _copy_file(path, copy)
        # As a cache, so that bringing it to this format leaves no backup of the backup.
        await (await Database(copy, is_cache=True).open()).close()
        async with Store(SqliteLog(copy)) as store:
            await store.database()
            for name in await store.log.namespaces():
                await store.catch_up(name)
    except StoreError as error:
        if sqlite_file.is_disk_trouble(error):
            raise StoreError(
                f"Nothing was restored, because the disk that holds {copy.parents[1]} is full or failing; "
                "free twice the backup's size there, and try again."
            ) from error
        raise StoreError(f"Nothing was restored. {str(error).replace(str(copy), str(path))}") from error


def _copy_file(path: Path, copy: Path) -> None:
    try:
        with closing(sqlite.open_untouched(path)) as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
                raise sqlite3.DatabaseError("it is not a Keepwell store")
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            # The backup has been read whole, so what fails now is the copy.
            with sqlite_file.reporting_errors(copy):
                schema.copy_database(db, copy)
    except sqlite3.DatabaseError as error:
        raise InvalidInput(
            f"Nothing was restored, because {path} cannot be used ({error}); name a file made by `keepwell backup`, "
            "or for an export use `keepwell import`."
        ) from error


async def _replace(log: SqliteLog | JsonlLog, copy: Path, origin: Path) -> Path | None:
    """Returns where the store's former content is, if it had any."""
    name = f"before-restore-{times.now():%Y%m%d-%H%M%S-%f}"[:-3]
    if isinstance(log, SqliteLog):
        previous, is_there = log.path.with_name(f"{log.path.name}.{name}.backup"), log.path.exists()
    else:
        previous, is_there = log.folder / name, any(log.folder.glob("*.jsonl"))
    async with Store(SqliteLog(copy)) as source:
        # So that an erase goes on naming every copy.
        if is_there:
            with suppress(StoreError):
                async with Store(log) as store:
                    await copy_list(store, source)
            await add(source, previous)
        await add(source, origin)
        if isinstance(log, JsonlLog):
            await _replace_folder(log, source, copy.with_name("lines"), previous)
    if isinstance(log, SqliteLog):
        await _replace_file(log.path, copy, previous if is_there else None)
    return previous if is_there else None


async def _replace_folder(log: JsonlLog, source: Store, staging: Path, previous: Path) -> None:
    async with Store(JsonlLog(f"jsonl://{staging}")) as staged:
        await staged.database()
        await copy_log(source.log, staged)
    await log.open()
    try:
        await log.replace_files(staging, previous)
    finally:
        await log.close()


async def _replace_file(path: Path, copy: Path, previous: Path | None) -> None:
    try:
        database = await Database(path, is_cache=previous is None).open()
        try:
            await database.alone(partial(_overwrite, copy, previous))
            await database.empty_wal(patience=2)
        finally:
            await database.close()
    except StoreError as error:
        if previous is None or not sqlite_file.is_damage(error):
            raise
        _move_aside(path, copy, previous)


def _overwrite(copy: Path, previous: Path | None, db: sqlite3.Connection) -> None:
    """Overwrite the store in one transaction, which other connections see like any other write."""
    if previous:
        schema.copy_database(db, previous)
    with closing(sqlite3.connect(copy)) as backup:
        with backup:
            stamps.renew(backup, stamps.current(db))
            schema.start_new_epoch(backup)
        db.execute("PRAGMA synchronous = FULL")
        backup.backup(db)


def _move_aside(path: Path, copy: Path, previous: Path) -> None:
    with WriteLock(path):
        path.replace(previous)
        with suppress(FileNotFoundError):
            sqlite_file.wal_of(path).replace(sqlite_file.wal_of(previous))
        swaps.remove_side_files(path)
        atomic.put_in_place(copy, path)
