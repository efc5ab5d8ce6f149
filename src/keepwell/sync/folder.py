"""The files of a sync folder. Each machine has a folder of its own there.

The carrier is whatever copies the folder between machines. A file is named by its number and a digest of its content,
and never changes: another of the same number replaces it. So the carrier has nothing to merge, and a half-copied file
can be recognised whatever the carrier renames it to. An encrypted file's name also has the salt of its key.
"""

import codecs
import errno
import hashlib
import os
import re
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from keepwell import atomic

# Carriers add words to a name, such as " (conflicted copy)". A name that starts with a dot is a file in transit.
_MACHINE = re.compile(r"keepwell-([0-9a-f]{12})-([\w-]+)", re.ASCII)
_FILE = re.compile(r"(?![.~]).*?(\d{6,})-([0-9a-f]{24})(?:-([0-9a-f]{32}))?", re.ASCII)
_HEARD = re.compile(r"heard-(\d{8}T\d{6})Z", re.ASCII)
_MOMENT = "%Y%m%dT%H%M%S"
# The file of this number holds no memories. It lets a passphrase be checked.
KEY_NUMBER = 0
READ_SECONDS = 10.0
_reading: dict[Path, Future[bytes]] = {}


class SyncFile(NamedTuple):
    machine: str
    number: int
    digest: str
    # Empty for a file in clear.
    salt: str
    path: Path

    @property
    def key(self) -> str:
        """What a file shares with its copies."""
        return f"{self.machine}.{self.number}.{self.digest}"

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def read(self) -> bytes | None:
        """None if it is incomplete, damaged or gone. It may wait for a carrier, so call it on a thread."""
        try:
            # git and editors may add these.
            data = _read_bytes(self.path).removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        except FileNotFoundError:
            return None
        return data if _digest(data) == self.digest else None


class Machine(NamedTuple):
    id: str
    name: str
    path: Path
    files: list[SyncFile]
    key_files: list[SyncFile]
    # When it last synced, by its own clock.
    heard: datetime | None = None


def machines(folder: Path) -> dict[str, Machine]:
    """Every machine that has synced through the folder, by its id. Whatever else is there is passed over."""
    found: dict[str, Machine] = {}
    for path in sorted(folder.iterdir()):
        named = _MACHINE.match(path.name)
        if named and path.is_dir():
            machine = found.setdefault(named[1], Machine(named[1], named[2], path, [], []))
            names = os.listdir(path)  # noqa: PTH208
            for match in filter(None, map(_FILE.match, sorted(names))):
                file = SyncFile(machine.id, int(match[1]), match[2], match[3] or "", path / match.string)
                if file.salt and file.number == KEY_NUMBER:
                    machine.key_files.append(file)
                else:
                    machine.files.append(file)
            machine.files.sort()
            moments = filter(None, [machine.heard, *map(_heard_at, names)])
            found[machine.id] = machine._replace(heard=max(moments, default=None))
    return found


def make_own(folder: Path, id: str, name: str) -> Path:
    path = folder / f"keepwell-{id}-{name}"
    path.mkdir(mode=0o700, exist_ok=True)
    remove_partials(path)
    return path


def remove_partials(path: Path) -> None:
    """Delete what a crash has left in a machine's folder."""
    remove(path.glob(".keepwell-*.partial"))


def write(machine: Machine, number: int, data: bytes, salt: str) -> SyncFile:
    """The file appears whole or not at all, and durably."""
    digest = _digest(data)
    path = machine.path / f"{number:06}-{digest}.jsonl"
    if salt:
        path = machine.path / f"{number:06}-{digest}-{salt}.enc"
    with atomic.replacing(path) as partial:
        partial.write_bytes(data)
    return SyncFile(machine.id, number, digest, salt, path)


def remove(paths: Iterable[Path]) -> list[Path]:
    """Returns the paths that could not be deleted, as when a scanner on Windows has one open."""
    staying = []
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except PermissionError:
            staying.append(path)
    return staying


def mark_heard(machine: Machine, now: datetime) -> None:
    """Leave an empty file whose name tells the others when this machine last synced."""
    mark = machine.path / f"heard-{now:{_MOMENT}}Z"
    mark.touch(mode=0o600)
    remove(earlier for earlier in machine.path.glob("heard-*") if earlier != mark)


def _read_bytes(path: Path) -> bytes:
    """Gives up on a read that hangs, as that of a file which iCloud has evicted can. That read may end later."""
    future = _reading.get(path)
    if future is None:
        future = _reading[path] = Future()
        # A daemon, so that the process can end meanwhile.
        threading.Thread(target=_read_into, args=(path, future), daemon=True).start()
    try:
        return future.result(READ_SECONDS)
    except TimeoutError:
        raise OSError(errno.EAGAIN, "the carrier has not downloaded it", str(path)) from None


def _read_into(path: Path, future: Future[bytes]) -> None:
    try:
        data = path.read_bytes()
    except OSError as error:
        _reading.pop(path, None)
        future.set_exception(error)
    else:
        _reading.pop(path, None)
        future.set_result(data)


def _heard_at(name: str) -> datetime | None:
    found = _HEARD.match(name)
    if found:
        with suppress(ValueError):
            return datetime.strptime(found[1], _MOMENT).replace(tzinfo=UTC)
    return None


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
