"""Putting a backup in a store's place while servers use it. What the store held is kept, so this can be undone."""

import sqlite3
import tempfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from keepwell import atomic, times
from keepwell.errors import InvalidInput, StoreError
from keepwell.storage import backup_list, levelling, sqlite_file, stamps, swaps
from keepwell.storage.adapters.jsonl import JsonlLog
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.backup import write_copy
from keepwell.storage.copying import copy_log, existing_log, lasting_log
from keepwell.storage.database import Database
from keepwell.storage.index import schema
from keepwell.storage.ports import Log
from keepwell.storage.store import Store
from keepwell.storage.write_lock import WriteLock


class PutBack(TypedDict):
    status: Literal["ok"]
    source: str
    store: str
    namespaces: int
    # Of a file or a folder: where what it held is now.
    previous: NotRequired[str]
    # Of a database: the token that takes each changed namespace back.
    undo: NotRequired[dict[str, str]]


async def restore(store: str, file: str | Path) -> PutBack:
    """`file` is a SQLite store or a JSON Lines folder. It is only read, and checked whole before anything changes."""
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
            count = await _make_checked_copy(path, copy)
            result: PutBack = {"status": "ok", "source": str(path), "store": log.location, "namespaces": count}
            if isinstance(log, SqliteLog | JsonlLog):
                previous = await _replace(log, copy, path)
                if previous:
                    result["previous"] = str(previous)
            else:
                async with Store(SqliteLog(copy)) as source, Store(log, keep_index=False) as target:
                    result["undo"] = await levelling.level(source, target)
    except OSError as error:
        raise StoreError(
            f"Cannot restore {log.location}: {error.strerror or error}; mend that and try again."
        ) from error
    return result


def _folder_of(log: Log) -> Path | None:
    """On the store's own disk, so that what is made there can be renamed into place."""
    if not isinstance(log, SqliteLog | JsonlLog):
        return None
    folder = log.path.parent if isinstance(log, SqliteLog) else log.folder
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


async def _make_checked_copy(path: Path, copy: Path) -> int:
    """Returns how many namespaces it holds."""
    if path.is_dir():
        async with Store(existing_log(f"jsonl://{path}")) as folder:
            await write_copy(folder, copy)
    else:
        _copy_file(path, copy)
    try:
        # As a cache, so that bringing it to this format leaves no backup of the backup.
        await (await Database.open_file(copy, is_cache=True)).close()
        async with Store(SqliteLog(copy)) as store:
            names = await store.namespaces()
            for name in await store.log.namespaces():
                await store.catch_up(name)
    except StoreError as error:
        raise StoreError(f"Nothing was restored. {str(error).replace(str(copy), str(path))}") from error
    return len(names)


def _copy_file(path: Path, copy: Path) -> None:
    options = "mode=ro" if sqlite_file.wal_bytes(path) and not swaps.has_foreign_wal(path) else "immutable=1"
    try:
        with closing(sqlite3.connect(sqlite_file.uri(path, options), uri=True)) as db:
            if db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
                raise sqlite3.DatabaseError("it is not a Keepwell store")
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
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
                    await backup_list.pass_on(store, source)
            await backup_list.add(source, previous)
        await backup_list.add(source, origin)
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
        database = await Database.open_file(path, is_cache=previous is None)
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
    """In one transaction, which every other connection sees like any other."""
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
