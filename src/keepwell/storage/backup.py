"""Backing up any store, while others write to it, as one SQLite file that is a store itself.

Each store also lists its backups, so that an erase can name the copies that it does not reach.
"""

import glob
import os
import platform
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NotRequired, TypedDict

from keepwell import atomic
from keepwell.errors import InvalidInput, StoreError
from keepwell.folders import machine_id
from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.storage import migrations
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.copying import copy_log, existing_log
from keepwell.storage.index import schema
from keepwell.storage.store import Store

_NAMESPACE = "/backups"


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
                notice = await _try_to_add(source, path)
                await write_copy(source, partial)
                atomic.put_in_place(partial, path)
            size = path.stat().st_size
        except OSError as error:
            raise StoreError(f"Cannot write the backup {path}: {error.strerror}; choose another place.") from error
    result: BackedUp = {"status": "ok", "source": source.log.location, "path": str(path), "bytes": size}
    if notice:
        result["notice"] = notice
    return result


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


async def delete_backups(store: str, files: Sequence[str]) -> list[str]:
    """Delete these backups, unless any is not listed as one of this store's. Returns their paths."""
    async with Store(existing_log(store), keep_index=False) as source:
        try:
            listed, paths = await read(source), [Path(file).expanduser().resolve() for file in files]
            for path in paths:
                if str(path) not in listed:
                    raise InvalidInput(f"Nothing was deleted, because {path} is not a backup of {source.log.location}.")
            for path in paths:
                _delete(path)
        except OSError as error:
            raise StoreError(f"Cannot delete {error.filename}: {error.strerror}.") from error
    return list(map(str, paths))


async def add(store: Store, path: Path) -> None:
    """Add a backup on this machine to the store's list."""
    await _add(store, str(path), platform.node())


async def copy_list(store: Store, successor: Store) -> None:
    """Copy the list of backups to a store that is about to replace this one."""
    for path, machine in await _copies(store):
        await _add(successor, path, machine)


async def read(store: Store) -> list[str]:
    """Where backups, migrations, restores and rescues left copies, except those known to be gone."""
    here = platform.node()
    return [
        path if machine == here else f"{path} on {machine}"
        for path, machine in await _copies(store)
        if machine != here or not (path == store.log.location or _is_gone(path))
    ]


def erase_notice(backups: Sequence[str]) -> str:
    """What to tell someone who has erased a memory; empty if there are no backups."""
    if not backups:
        return ""
    command = delete_command(backups)
    way = f" To delete them: `{command}`." if command else ""
    return f"These backups may still hold what was erased: {', '.join(backups)}.{way}"


def delete_command(backups: Sequence[str]) -> str:
    """The command that deletes those backups that are on this machine; empty if none is."""
    here = [path for path in backups if os.path.exists(path)]  # noqa: PTH110
    return shlex.join(["keepwell", "backup", "--delete", *here]) if here else ""


async def _add(store: Store, path: str, machine: str | None) -> None:
    given = {"id": digest(machine, path), "source": machine}
    own_id = machine_id(create=True) if machine == platform.node() else ""
    metadata = {"machine": own_id} if own_id else None
    await store.write(
        _NAMESPACE, lambda draft: draft.put(Record.new("backup", path, draft.now, metadata=metadata, **given))
    )


def _delete(path: Path) -> None:
    if path.is_dir():
        for file in [*path.glob("*.jsonl"), *path.glob("keepwell.*")]:
            file.unlink()
        with suppress(OSError):
            path.rmdir()
    else:
        for suffix in ("-wal", "-shm", ".lock", ""):
            Path(f"{path}{suffix}").unlink(missing_ok=True)


async def _copies(store: Store) -> list[tuple[str, str | None]]:
    """Each copy's path, and the machine that it is on."""
    database = await store.database()
    local = await database.read(migrations.noted_backups)
    if database.path:
        local += sorted(map(str, database.path.parent.glob(f"{glob.escape(database.path.name)}.*.backup")))
    copies: list[tuple[str, str | None]] = [(path, platform.node()) for path in local]
    records = await store.read(_NAMESPACE, lambda snapshot: list(snapshot.select(Filters(kinds=("backup",)))))
    own_id = machine_id()
    for record in records:
        # A Mac takes its host name from the network, so this machine may have had another.
        is_here = record.metadata.get("machine") == own_id
        copies.append((record.content, platform.node() if is_here else record.source))
    return list(dict.fromkeys(copies))


def _is_gone(path: str) -> bool:
    # If its folder is missing too, it may be on a drive that is not plugged in.
    try:
        return Path(path).parent.exists() and not Path(path).exists()
    except OSError:
        return False


async def _try_to_add(source: Store, path: Path) -> str | None:
    """Returns a notice on failure, because a store that takes no more writes is the one that most needs a backup."""
    try:
        await add(source, path)
    except StoreError as error:
        return f"The store has no record of this backup, so an erase will not name it: {error}"
    return None
