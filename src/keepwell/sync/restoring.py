"""Restoring a backup into a store that syncs, where the next sync would otherwise take the restore back."""

from pathlib import Path

from keepwell.config import Settings
from keepwell.errors import KeepwellError, StoreError
from keepwell.operations import sync_state
from keepwell.storage import restore
from keepwell.storage.copying import existing_log, lasting_log
from keepwell.storage.restore import PutBack
from keepwell.storage.store import Store
from keepwell.sync import links, runs


async def folders_of(settings: Settings, file: str | Path) -> list[str]:
    """The folders that the store syncs through on this machine, or if it is lost, those that the backup did."""
    found = []
    try:
        async with Store(existing_log(settings.store), keep_index=False) as store:
            found = await sync_state.folders(store)
    except KeepwellError:
        async with restore.opened(settings.store, file) as backup:
            found = await sync_state.folders(backup)
    if settings.sync_folder:
        found.append(str(Path(settings.sync_folder).expanduser().resolve()))
    return list(dict.fromkeys(found))


async def bring_back(settings: Settings, file: str | Path) -> PutBack:
    """Make the backup's memories current again as new changes, which a sync carries to every machine."""
    try:
        async with Store(existing_log(settings.store), keep_index=False) as store:
            await links.read_all(store)
    except KeepwellError:
        await restore.restore(settings.store, file)
    async with restore.opened(settings.store, file) as backup, Store(lasting_log(settings.store)) as store:
        # A delete that this machine has not heard of yet would win over the memory that is brought back.
        folders = [link.folder for link in await links.read_all(store) if links.is_own(link, store)]
        for folder in folders:
            try:
                await runs.sync(store, settings, folder, runs.SyncOptions())
            except KeepwellError as error:
                raise StoreError(f"Nothing was brought back, because the store must sync first. {error}") from error
        tokens = await restore.show_as_in(backup, store, keeps_later=True)
        count, source = len(await backup.namespaces()), str(Path(file).expanduser().resolve())
        return {"status": "ok", "source": source, "store": store.log.location, "namespaces": count, "undo": tokens}
