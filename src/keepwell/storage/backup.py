"""Backing up any store, while others write to it, as one SQLite file that is a store itself."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from keepwell import atomic
from keepwell.errors import InvalidInput, StoreError
from keepwell.storage import backup_list
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.copying import copy_log, existing_log
from keepwell.storage.index import schema
from keepwell.storage.store import Store


class BackedUp(TypedDict):
    status: Literal["ok"]
    source: str
    path: str
    bytes: int
    notice: NotRequired[str]


async def backup(store: str, file: str | Path) -> BackedUp:
    """The file appears whole or not at all, and holds every write acknowledged before the call."""
    if "://" in str(file):
        raise InvalidInput("A backup is a file; to write to a database, use `keepwell copy`.")
    path = Path(file).expanduser().resolve()
    async with Store(existing_log(store), keep_index=False) as source:
        try:
            # A write-ahead log that an earlier file left under this name would be applied to the new one.
            if path.exists() or Path(f"{path}-wal").exists():
                raise InvalidInput(f"{path} already exists; name a new file for the backup.")
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=f"{path.name}.partial-", dir=path.parent) as folder:
                partial = Path(folder) / "backup.db"
                await source.database()
                # First, so that a store restored from the file knows of it too.
                notice = await _list(source, path)
                await write_copy(source, partial)
                atomic.put_in_place(partial, path)
            size = path.stat().st_size
        except OSError as error:
            raise StoreError(f"Cannot write the backup {path}: {error.strerror}; choose another place.") from error
    result: BackedUp = {"status": "ok", "source": source.log.location, "path": str(path), "bytes": size}
    if notice:
        result["notice"] = notice
    return result


async def delete_backups(store: str, files: Sequence[str]) -> list[str]:
    async with Store(existing_log(store), keep_index=False) as source:
        try:
            return await backup_list.delete(source, files)
        except OSError as error:
            raise StoreError(f"Cannot delete {error.filename}: {error.strerror}.") from error


async def _list(source: Store, path: Path) -> str | None:
    """A store that takes no more writes is the one that most needs a backup, so this may fail."""
    try:
        await backup_list.add(source, path)
    except StoreError as error:
        return f"The store has no record of this backup, so an erase will not name it: {error}"
    return None


async def write_copy(source: Store, path: Path) -> None:
    """Write the store to a new SQLite file."""
    database = await source.database()
    if source.log.is_kept_in(database):
        # Text that was erased before the backup must not come along in free pages.
        with suppress(StoreError):
            await source.finish_erasures()
        await database.read(lambda db: schema.copy_database(db, path))
        return
    async with Store(SqliteLog(path)) as target:
        await target.database()
        await copy_log(source.log, target)
