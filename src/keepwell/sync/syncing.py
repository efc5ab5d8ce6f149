"""Running a sync, undoing one, and restoring a backup to a store that syncs.

Only one process syncs a store at a time.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import filelock

from keepwell.config import Settings
from keepwell.errors import (
    InvalidInput,
    KeepwellError,
    NotFound,
    PassphraseNeeded,
    StoreError,
    StoreUnavailable,
    WrongPassphrase,
)
from keepwell.folders import data_folder, machine_id
from keepwell.keys import digest
from keepwell.operations import history, policies, sync_state
from keepwell.results import Restored, add_notice
from keepwell.storage import backup, restore
from keepwell.storage.copying import existing_log, lasting_log
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes
from keepwell.storage.restore import RestoredBackup
from keepwell.storage.store import Store
from keepwell.sync import encryption, folder, state, versions
from keepwell.sync.encryption import Keyring
from keepwell.sync.exchange import Exchange, SyncReport
from keepwell.sync.folder import Machine
from keepwell.sync.results import Synced
from keepwell.sync.sending import OwnFiles
from keepwell.sync.state import Link, LinkState

_WAIT_SECONDS = 600
# A carrier may take this long over a file before the user need hear of it.
_COPYING_SECONDS = 3_600


class SyncOptions(NamedTuple):
    passphrase: str | None = None
    is_plain: bool = False
    new_passphrase: str | None = None
    # A server makes this sync by itself.
    is_automatic: bool = False


async def run_sync(store: Store, settings: Settings, given: str | Path, options: SyncOptions) -> Synced:
    """One whole exchange. The folder is made if its parent is there. A failure is noted for the briefing too."""
    try:
        path = Path(given).expanduser().resolve()
    except (RuntimeError, ValueError, OSError) as error:
        raise InvalidInput(f"That folder's path cannot be used ({error}); name another.") from None
    if options.passphrase is None and settings.sync_passphrase and not options.is_plain:
        options = options._replace(passphrase=settings.sync_passphrase.get_secret_value())
    try:
        result = await _sync(store, settings, path, options)
    except KeepwellError as error:
        # A mistyped name or passphrase is not noted, since the user has just seen the error.
        with suppress(KeepwellError):
            is_in_use = str(path) in await sync_state.folders(store) and not isinstance(error, WrongPassphrase)
            if options.is_automatic or is_in_use or isinstance(error, PassphraseNeeded):
                await state.note_problem(store, path, str(error))
        raise
    if result["erased"]:
        if not await store.finish_erasures():
            add_notice(result, "Another process is reading the store, so erased text is wiped when that read ends.")
        add_notice(result, backup.erase_notice(await backup.read(store)))
    return result


async def undo_last(store: Store, settings: Settings) -> Restored:
    result: Restored = {"status": "ok", "added": 0, "removed": 0, "changed": 0, "undo": None}
    async with _sync_lock(store):
        tokens, first_of = await state.last_undo(store)
        if not tokens:
            raise NotFound("There is no sync to undo: none has changed a memory here since the last undo.")
        notice = "The next sync does the same on the other machines."
        for link in await state.all_links(store):
            if link.id == first_of:
                link_state = await state.state_of(store, link)
                link.is_paused = True
                await link_state.save()
                notice = f"The other machines keep everything. {_paused_notice(link)}"
        while tokens:
            namespace, token = tokens.pop()
            done = await store.write(namespace, partial(_reverse, token, settings.undo_days, bool(first_of)))
            await state.note_undo(store, tokens, first_of)
            for count in ("added", "removed", "changed"):
                result[count] += done[count]
            add_notice(result, done.get("notice", ""))
    add_notice(result, notice)
    return result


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


async def bring_back(settings: Settings, file: str | Path) -> RestoredBackup:
    """Make the backup's memories current again as new changes, which a sync carries to every machine."""
    try:
        async with Store(existing_log(settings.store), keep_index=False) as store:
            await state.all_links(store)
    except KeepwellError:
        await restore.restore(settings.store, file)
    async with restore.opened(settings.store, file) as backup, Store(lasting_log(settings.store)) as store:
        # A delete that this machine has not heard of yet would win over the memory that is brought back.
        folders = [link.folder for link in await state.all_links(store) if state.is_own(link, store)]
        for each in folders:
            try:
                await run_sync(store, settings, each, SyncOptions())
            except KeepwellError as error:
                raise StoreError(f"Nothing was brought back, because the store must sync first. {error}") from error
        tokens = await restore.show_as_in(backup, store, keeps_later=True)
        count, source = len(await backup.namespaces()), str(Path(file).expanduser().resolve())
        return {"status": "ok", "source": source, "store": store.log.location, "namespaces": count, "undo": tokens}


async def _sync(store: Store, settings: Settings, path: Path, options: SyncOptions) -> Synced:
    try:
        if path.exists() and not path.is_dir():
            raise InvalidInput(f"Cannot sync through {path}: it is a file; name a folder.")
        if not path.parent.is_dir():
            raise InvalidInput(
                f"Cannot sync through {path}: {path.parent} is missing; check the name, or mount its drive."
            )
        async with _sync_lock(store):
            report = SyncReport()
            if options.new_passphrase is not None:
                # First with the old one, so that all that the others have sent is here.
                await _exchange(store, settings, path, options._replace(new_passphrase=None), report)
            return await _exchange(store, settings, path, options, report)
    except OSError as error:
        cause = f"{error.strerror} ({error.filename})" if error.filename else error.strerror
        raise StoreUnavailable(f"Cannot sync through {path}: {cause}; mend that, and sync again.") from error


async def _exchange(store: Store, settings: Settings, path: Path, options: SyncOptions, report: SyncReport) -> Synced:
    machines = folder.machines(path) if path.exists() else {}
    known = state.links_to(await state.all_links(store), path, machines)
    link = state.choose(known, store, path)
    if link.is_paused and options.is_automatic:
        raise InvalidInput(_paused_notice(link))
    link_state = await state.state_of(store, link)
    keyring = await _choose_keys(link_state, known, path, list(machines.values()), options)
    path.mkdir(mode=0o700, exist_ok=True)
    own_path = folder.make_own(path, link.id, link.host)
    own = machines.pop(link.id, Machine(link.id, link.host, own_path, [], []))._replace(path=own_path)
    if keyring.salt:
        await asyncio.to_thread(keyring.write_key_file, own)
    inherited = await _inherited(store, link, known, machines, keyring)
    others, limits = list(machines.values()), partial(_apply_limits, settings, store.log.capacity)
    await Exchange(OwnFiles(own, link_state, keyring), others, inherited, limits, report).run()
    if report.problems:
        await state.note_problem(store, path, " ".join(dict.fromkeys(report.problems)))
    elif report.waiting_notices():
        await state.note_problem(store, path, report.waiting_notices()[0], _COPYING_SECONDS)
    else:
        await state.clear_problems(store, path)
    return report.result(str(path), others, is_encrypted=bool(keyring.salt))


async def _choose_keys(
    link_state: LinkState, known: Sequence[Link], path: Path, machines: Sequence[Machine], options: SyncOptions
) -> Keyring:
    """Settle how the folder is encrypted, and keep that. If this raises, nothing has changed."""
    link = link_state.link
    kept = encryption.load(link.id)
    is_encrypted = encryption.is_encrypted(machines)
    was_encrypted = is_encrypted or kept is not None or any(each.mode == "encrypted" for each in known)
    has_passphrase = options.passphrase is not None
    if options.is_plain and is_encrypted:
        raise InvalidInput(
            f"The folder {path} is encrypted, so nothing was done. Sync without --plain, or to stop encrypting, "
            "sync every machine and then begin with an empty folder."
        )
    if options.is_plain or (link.mode == "plain" and not was_encrypted and not has_passphrase):
        if options.new_passphrase is not None:
            raise InvalidInput("The folder has no passphrase to change; run `keepwell sync --encrypt` to give it one.")
        keyring, link.mode, link.converting = Keyring(), "plain", []
    else:
        keyring = await asyncio.to_thread(encryption.unlock, path, machines, kept, options.passphrase)
        files = [file for machine in machines for file in machine.files]
        # Files in clear are trusted only at the moment when the folder gets its first passphrase.
        if not was_encrypted:
            link.converting = sorted({file.key for file in files})
        if options.new_passphrase is not None:
            link.converting = sorted({*link.converting, *(file.key for file in files if keyring.trusts(file))})
            keyring = await asyncio.to_thread(keyring.changed, options.new_passphrase)
        link.mode = "encrypted"
    machine = machine_id(create=True)
    if link.machine != machine:
        link.machine, link.writer = machine, ""
    # Before the folder is touched, or a crash would leave files there that belong to no store.
    await link_state.save()
    if keyring != (kept or Keyring()):
        await asyncio.to_thread(encryption.keep, link.id, keyring)
    return keyring


async def _inherited(
    store: Store, own: Link, known: Sequence[Link], machines: Mapping[str, Machine], keyring: Keyring
) -> list[OwnFiles]:
    """Files that this store wrote before its machine was replaced, if nothing has added to them since."""
    found = {}
    for link in known:
        if link.id in machines and link.store == own.store and Path(link.store).is_absolute():
            files = OwnFiles(machines[link.id], await state.state_of(store, link), keyring)
            if files.written() >= {file.key for file in files.machine.files}:
                found[link.id] = files
    return list(found.values())


def _apply_limits(settings: Settings, capacity: int | None, draft: Draft) -> list[str]:
    if not settings.short_term_limit:
        for record in draft.written():
            if record.kind == "short_term":
                draft.hide(record.id, "evicted")
    return policies.enforce(draft, settings, capacity)


def _reverse(token: str, days: int, is_only_here: bool, draft: Draft) -> Restored:
    draft.via = "sync"
    result = history.reverse(draft, token, days, dry_run=False)
    if is_only_here:
        for id in draft.touched_ids():
            local = versions.current(draft.snapshot, id, changes.steps(draft.snapshot, id))
            if local:
                versions.save(draft, id, local._replace(is_undone=True))
    return result


def _paused_notice(link: Link) -> str:
    command = sync_state.command_for(link.folder)
    return f"This machine has stopped syncing, because its first sync was undone; `{command}` brings it all again."


@asynccontextmanager
async def _sync_lock(store: Store) -> AsyncIterator[None]:
    database = await store.database()
    # Not in the folder, which would carry it to the other machines.
    lock = f"{database.path or data_folder() / digest(store.log.location)}.sync.lock"
    try:
        async with filelock.AsyncFileLock(lock, _WAIT_SECONDS, mode=0o600, run_in_executor=False):
            yield
    except filelock.Timeout:
        raise StoreUnavailable("Another process has been syncing this store for a long time; try again.") from None
