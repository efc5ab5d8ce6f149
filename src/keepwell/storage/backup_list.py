"""The list of a store's backups, so that an erase can name the copies that it does not reach."""

import platform
from pathlib import Path

from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.storage.index import schema
from keepwell.storage.store import Store

NAMESPACE = "/backups"


async def add(store: Store, path: Path) -> None:
    given = {"id": digest(platform.node(), str(path)), "source": platform.node()}
    await store.write(NAMESPACE, lambda draft: draft.put(Record.new("backup", str(path), draft.now, **given)))


async def read(store: Store) -> list[str]:
    """Where `keepwell backup` and migrations left copies, except those known to be gone."""
    here = platform.node()
    migrated = await (await store.database()).read(schema.noted_backups)
    places: list[tuple[str, str | None]] = [(path, here) for path in migrated]
    records = await store.read(NAMESPACE, lambda snapshot: list(snapshot.select(Filters(kinds=("backup",)))))
    places += [(record.content, record.source) for record in records]
    return [
        path if machine == here else f"{path} on {machine}"
        for path, machine in places
        if machine != here or not (path == store.log.location or _is_gone(path))
    ]


def _is_gone(path: str) -> bool:
    # If its folder is missing too, it may be on a drive that is not plugged in.
    try:
        return Path(path).parent.exists() and not Path(path).exists()
    except OSError:
        return False
