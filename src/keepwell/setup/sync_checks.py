"""Checking the folders that a store syncs through, and that the store itself is in none. Nothing is written."""

import os
import re
from datetime import timedelta
from pathlib import Path

from keepwell import times
from keepwell.config import Settings
from keepwell.errors import KeepwellError
from keepwell.operations import sync_state
from keepwell.setup.findings import Finding, ok, warning
from keepwell.storage import backends
from keepwell.storage.adapters.jsonl import JsonlLog
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.copying import existing_log
from keepwell.storage.store import Store
from keepwell.sync import encryption, folder, links
from keepwell.sync.folder import Machine, SyncFile
from keepwell.sync.links import Link

_CARRIED_NAME = re.compile(
    r"(Dropbox|OneDrive|Google ?Drive|My Drive|iCloud ?Drive|Mobile Documents|CloudStorage|Nextcloud|ownCloud)"
    r"( \(.*\)| - .*)?",
    re.IGNORECASE,
)
# What Syncthing, Dropbox and Resilio keep at the top of a folder. A folder called .dropbox holds only settings.
_CARRIED_MARKS = (".stfolder", ".dropbox.cache", ".sync/ID")
_SILENT = timedelta(days=30)
_AHEAD = timedelta(hours=1)


async def check_sync(settings: Settings, *, is_store_sound: bool = True) -> list[Finding]:
    """Nothing for a store that does not sync, unless it lies in a folder that a carrier copies."""
    own, problems = await _own_links(settings) if is_store_sound else ([], {})
    folders = dict.fromkeys(Path(link.folder) for link in own)
    if settings.sync_folder:
        folders[Path(settings.sync_folder).expanduser().resolve()] = None
    findings = _check_place(settings, list(folders))
    for path in folders | dict.fromkeys(problems):
        try:
            findings += _check_folder(path, own, settings)
        except OSError as error:
            remedy = "Check its name, or mount its drive. `keepwell sync` makes a folder that is not there."
            findings.append(warning("sync", f"The folder {path} cannot be read: {error.strerror}.", remedy))
        if path in problems and all(found["detail"] != problems[path] for found in findings):
            findings.append(warning("sync", problems[path], f"`{sync_state.command_for(str(path))}` tries again."))
    return findings


async def _own_links(settings: Settings) -> tuple[list[Link], dict[Path, str]]:
    """With what went wrong in the last sync through each folder."""
    try:
        async with Store(existing_log(settings.store)) as store:
            noted = await store.read(sync_state.NAMESPACE, lambda snapshot: list(snapshot.select(sync_state.PROBLEMS)))
            problems = {Path(problem.source or ""): problem.content for problem in noted}
            return [link for link in await links.read_all(store) if links.is_own(link, store)], problems
    except KeepwellError:
        # The check of the store says why.
        return [], {}


def _check_place(settings: Settings, folders: list[Path]) -> list[Finding]:
    try:
        log = backends.log_for(settings.store if settings.is_configured else "memory://")
    except KeepwellError:
        return []
    if not isinstance(log, SqliteLog | JsonlLog):
        return []
    path = log.path if isinstance(log, SqliteLog) else log.marker
    for parent in path.parents:
        if parent in folders or _is_carried(parent):
            detail = f"The live store is in the synced folder {parent}, where a copy made during a write can damage it."
            remedy = "Move it out and set KEEPWELL_STORE to its new place; `keepwell sync FOLDER` shares it safely."
            return [warning("sync", detail, remedy)]
    return []


def _is_carried(path: Path) -> bool:
    if _CARRIED_NAME.fullmatch(path.name) or os.path.isfile(path / ".dropbox"):  # noqa: PTH113
        return True
    # Unlike Path's, these do not raise for a folder that may not be read.
    return any(os.path.exists(path / mark) for mark in _CARRIED_MARKS)  # noqa: PTH110


def _check_folder(path: Path, own: list[Link], settings: Settings) -> list[Finding]:
    machines = folder.machines(path) if path.exists() or not path.parent.is_dir() else {}
    link = next(iter(links.to_folder(own, path, machines)), None)
    findings = [_check_keys(path, list(machines.values()), link, settings)]
    is_encrypted = encryption.is_encrypted(machines.values())
    for machine in machines.values():
        findings.append(_check_machine(machine, link is not None and machine.id == link.id))
        if is_encrypted and not all(file.salt for file in machine.files):
            detail = f"{machine.name} has files in clear in {machine.path}, which are not used."
            findings.append(warning("sync", detail, "Upgrade Keepwell there, and give it the passphrase."))
        whole = {file.key for file in machine.files if _is_whole(file)}
        broken = [file for file in machine.files if file.key not in whole]
        if broken:
            detail = f"Files that are incomplete or altered: {len(broken):,}, such as {broken[0].path}."
            remedy = "Let the folder finish copying, and run `keepwell sync`, which says what is wrong with each."
            findings.append(warning("sync", detail, remedy))
    return findings


def _check_keys(path: Path, machines: list[Machine], link: Link | None, settings: Settings) -> Finding:
    kept = encryption.load(link.id) if link else None
    passphrase = settings.sync_passphrase.get_secret_value() if settings.sync_passphrase else None
    is_encrypted = encryption.is_encrypted(machines)
    if link and link.mode == "plain" and not (is_encrypted or kept or passphrase):
        return ok("sync", f"Through {path}, which is not encrypted, as --plain asked. Machines: {len(machines)}.")
    try:
        encryption.unlock(path, machines, kept, passphrase)
    except KeepwellError as error:
        return warning("sync", str(error), "Until then, memories are kept on this machine.")
    state = "is encrypted" if is_encrypted else "the next sync encrypts"
    return ok("sync", f"Through {path}, which {state}. Machines: {len(machines)}.")


def _check_machine(machine: Machine, is_own: bool) -> Finding:
    name = f"{machine.name} ({'this machine' if is_own else machine.id})"
    if machine.heard is None:
        return warning("sync", f"{name} has not finished a sync yet.", "Run `keepwell sync` there.")
    detail = f"{name} was last heard from at {times.show(machine.heard)}."
    age = times.now() - machine.heard
    if age < -_AHEAD:
        return warning("sync", f"{detail} That is in the future.", "Set the clock right, there or here.")
    if age > _SILENT:
        remedy = f"Sync there, so that erasures reach it. If it is gone for good, sync here and delete {machine.path}."
        return warning("sync", f"{detail} That is {age.days:,} days ago.", remedy)
    return ok("sync", detail)


def _is_whole(file: SyncFile) -> bool:
    try:
        return file.read() is not None
    except OSError:
        return False
