"""The list of a store's backups, so that an erase can name the copies that it does not reach."""

import glob
import platform
from collections.abc import Sequence
from pathlib import Path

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
    return (
        f"These backups may still hold what was erased: {', '.join(backups)}. "
        "`keepwell backup --delete-all` deletes those on this machine."
    )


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
