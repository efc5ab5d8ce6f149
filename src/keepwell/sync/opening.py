"""Getting a store and a folder ready for an exchange, which only one of the store's processes makes at a time."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import filelock

from keepwell.config import Settings, data_folder
from keepwell.errors import InvalidInput, StoreUnavailable
from keepwell.keys import digest
from keepwell.operations import policies
from keepwell.results import add_notice
from keepwell.storage import backup_list
from keepwell.storage.draft import Draft
from keepwell.storage.store import Store
from keepwell.sync import folder, links
from keepwell.sync.exchange import Exchange
from keepwell.sync.folder import Machine
from keepwell.sync.links import Link
from keepwell.sync.own_files import OwnFiles
from keepwell.sync.results import Synced

_WAIT_SECONDS = 600


async def sync(store: Store, settings: Settings, given: str | Path) -> Synced:
    """One whole exchange. The folder is made if its parent is there."""
    try:
        path = Path(given).expanduser().resolve()
    except (RuntimeError, ValueError, OSError) as error:
        raise InvalidInput(f"That folder's path cannot be used ({error}); name another.") from None
    if path.exists() and not path.is_dir():
        raise InvalidInput(f"Cannot sync through {path}: it is a file; name a folder.")
    if not path.parent.is_dir():
        raise InvalidInput(f"Cannot sync through {path}: {path.parent} is missing; check the name, or mount its drive.")
    database = await store.database()
    # Not in the folder, which would carry it to the other machines.
    lock = f"{database.path or data_folder() / digest(store.log.location)}.sync.lock"
    try:
        async with filelock.AsyncFileLock(lock, _WAIT_SECONDS, mode=0o600, run_in_executor=False):
            result = await _exchange(store, settings, path)
    except filelock.Timeout:
        raise StoreUnavailable("Another process has been syncing this store for a long time; try again.") from None
    except OSError as error:
        cause = f"{error.strerror} ({error.filename})" if error.filename else error.strerror
        raise StoreUnavailable(f"Cannot sync through {path}: {cause}; mend that, and sync again.") from error
    if result["erased"]:
        if not await store.finish_erasures():
            add_notice(result, "Another process is reading the store, so erased text is wiped when that read ends.")
        backups = await backup_list.read(store)
        if backups:
            add_notice(result, f"These backups may still hold what was erased: {', '.join(backups)}.")
    return result


async def _exchange(store: Store, settings: Settings, path: Path) -> Synced:
    path.mkdir(mode=0o700, exist_ok=True)
    machines = folder.machines(path)
    known = await links.read_all(store)
    link = links.choose(known, store, path, machines)
    state = await links.state_of(store, link)
    # Before its folder is made, or a crash would leave one that belongs to no store.
    await state.save()
    own_path = folder.make_own(path, link.id, link.host)
    own = machines.pop(link.id, Machine(link.id, link.host, own_path, [], None))._replace(path=own_path)
    inherited = await _inherited(store, link, known, machines)
    others = list(machines.values())
    exchange = Exchange(OwnFiles(own, state), others, inherited, partial(_apply_limits, settings, store.log.capacity))
    await exchange.run()
    return exchange.report.result(str(path), others)


async def _inherited(store: Store, own: Link, known: Sequence[Link], machines: Mapping[str, Machine]) -> list[OwnFiles]:
    """Files that this store wrote before its machine was renamed or replaced, if nothing has added to them since."""
    found = []
    for link in known:
        if link.id in machines and link.store == own.store and Path(link.store).is_absolute():
            files = OwnFiles(machines[link.id], await links.state_of(store, link))
            if files.written() >= {file.key for file in files.machine.files}:
                found.append(files)
    return found


def _apply_limits(settings: Settings, capacity: int | None, draft: Draft) -> list[str]:
    if not settings.short_term_limit:
        for record in draft.written():
            if record.kind == "short_term":
                draft.hide(record.id, "evicted")
    return policies.enforce(draft, settings, capacity)
