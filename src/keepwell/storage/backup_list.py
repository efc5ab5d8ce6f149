"""The list of a store's backups, so that an erase can name the copies that it does not reach."""

import glob
import os
import platform
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from keepwell.errors import InvalidInput
from keepwell.folders import machine_id
from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.storage.index import schema
from keepwell.storage.store import Store

NAMESPACE = "/backups"


async def add(store: Store, path: Path) -> None:
    await _add(store, str(path), platform.node())


async def pass_on(store: Store, successor: Store) -> None:
    """Tell a store that is to take another's place of the other's copies."""
    for path, machine in await _places(store):
        await _add(successor, path, machine)


async def _add(store: Store, path: str, machine: str | None) -> None:
    given = {"id": digest(machine, path), "source": machine}
    own_id = machine_id(create=True) if machine == platform.node() else ""
    metadata = {"machine": own_id} if own_id else None
    await store.write(
        NAMESPACE, lambda draft: draft.put(Record.new("backup", path, draft.now, metadata=metadata, **given))
    )


async def read(store: Store) -> list[str]:
    """Where backups, migrations, restores and rescues left copies, except those known to be gone."""
    here = platform.node()
    return [
        path if machine == here else f"{path} on {machine}"
        for path, machine in await _places(store)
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
    """The command that deletes those of them that are within reach; empty if none is."""
    here = [path for path in backups if os.path.exists(path)]  # noqa: PTH110
    return shlex.join(["keepwell", "backup", "--delete", *here]) if here else ""


async def delete(store: Store, files: Sequence[str]) -> list[str]:
    """Delete backups of this store's, and nothing that is not listed as one. Returns their paths."""
    listed, paths = await read(store), [Path(file).expanduser().resolve() for file in files]
    for path in paths:
        if str(path) not in listed:
            raise InvalidInput(f"Nothing was deleted, because {path} is not a backup of {store.log.location}.")
    for path in paths:
        if path.is_dir():
            for file in [*path.glob("*.jsonl"), *path.glob("keepwell.*")]:
                file.unlink()
            with suppress(OSError):
                path.rmdir()
        else:
            for suffix in ("-wal", "-shm", ".lock", ""):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
    return list(map(str, paths))


async def _places(store: Store) -> list[tuple[str, str | None]]:
    """Each copy's path, and the machine that it is on."""
    database = await store.database()
    local = await database.read(schema.noted_backups)
    if database.path:
        local += sorted(map(str, database.path.parent.glob(f"{glob.escape(database.path.name)}.*.backup")))
    places: list[tuple[str, str | None]] = [(path, platform.node()) for path in local]
    records = await store.read(NAMESPACE, lambda snapshot: list(snapshot.select(Filters(kinds=("backup",)))))
    own_id = machine_id()
    for record in records:
        # A Mac takes its host name from the network, so this machine may have had another.
        is_here = record.metadata.get("machine") == own_id
        places.append((record.content, platform.node() if is_here else record.source))
    return list(dict.fromkeys(places))


def _is_gone(path: str) -> bool:
    # If its folder is missing too, it may be on a drive that is not plugged in.
    try:
        return Path(path).parent.exists() and not Path(path).exists()
    except OSError:
        return False
