"""Checking the folders that a store syncs through, and that the store itself is in none. Nothing is written."""

import os
import re
from datetime import timedelta
from pathlib import Path

from keepwell import times
from keepwell.config import Settings
from keepwell.errors import InvalidInput, KeepwellError
from keepwell.setup.findings import Finding, ok, warning
from keepwell.storage import backends
from keepwell.storage.adapters.jsonl import JsonlLog
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.copying import existing_log
from keepwell.storage.store import Store
from keepwell.sync import folder, links
from keepwell.sync.folder import File, Machine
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
    own = await _own_links(settings) if is_store_sound else []
    folders = dict.fromkeys(Path(link.folder) for link in own)
    if settings.sync_folder:
        folders[Path(settings.sync_folder).expanduser().resolve()] = None
    findings = _check_place(settings, list(folders))
    for path in folders:
        try:
            findings += _check_folder(path, {link.id for link in own})
        except OSError as error:
            remedy = "Check its name, or mount its drive. `keepwell sync` makes a folder that is not there."
            findings.append(warning("sync", f"The folder {path} cannot be read: {error.strerror}.", remedy))
    return findings


async def _own_links(settings: Settings) -> list[Link]:
    try:
        async with Store(existing_log(settings.store)) as store:
            return [link for link in await links.read_all(store) if links.is_own(link, store)]
    except KeepwellError:
        # The check of the store says why.
        return []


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


def _check_folder(path: Path, own: set[str]) -> list[Finding]:
    machines = folder.machines(path).values()
    findings = [ok("sync", f"Through {path}, which is not encrypted. Machines: {len(machines)}.")]
    for machine in machines:
        findings.append(_check_machine(machine, machine.id in own))
        whole = {file.key for file in machine.files if _is_whole(file)}
        broken = [file for file in machine.files if file.key not in whole]
        if broken:
            detail = f"Files that are incomplete, damaged or too new: {len(broken):,}, such as {broken[0].path}."
            remedy = "Let the folder finish copying, and run `keepwell sync`, which says what is wrong with each."
            findings.append(warning("sync", detail, remedy))
    return findings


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


def _is_whole(file: File) -> bool:
    try:
        return file.read() is not None
    except InvalidInput:
        return False
