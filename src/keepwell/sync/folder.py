"""The files of a sync folder. Each machine has a folder of its own there, and writes nowhere else.

A file is named by its number and a digest of what it holds, and never changes: another of the same number replaces it.
So a carrier has nothing to merge, and a half-copied file is told from a whole one under any name that a carrier gives.
"""

import codecs
import hashlib
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from keepwell import atomic
from keepwell.errors import InvalidInput

_HEADER = b'{"keepwell_sync":1}\n'
# Carriers add words to a name, such as " (conflicted copy)". A name that starts with a dot is a file in transit.
_MACHINE = re.compile(r"keepwell-([0-9a-f]{12})-([\w-]+)", re.ASCII)
_FILE = re.compile(r"(?![.~]).*?(\d{6,})-([0-9a-f]{24})", re.ASCII)
_HEARD = re.compile(r"heard-(\d{8}T\d{6})Z", re.ASCII)
_MOMENT = "%Y%m%dT%H%M%S"


class File(NamedTuple):
    machine: str
    number: int
    digest: str
    path: Path

    @property
    def key(self) -> str:
        """What a file shares with its copies."""
        return f"{self.machine}.{self.number}.{self.digest}"

    def read(self) -> list[bytes] | None:
        """Its lines; None if it is incomplete, damaged or gone. Raises `InvalidInput` for a newer format."""
        try:
            # git and editors may add these.
            data = self.path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        except FileNotFoundError:
            return None
        if _digest(data) != self.digest:
            return None
        if not data.startswith(_HEADER):
            raise InvalidInput("A newer Keepwell wrote it; upgrade Keepwell.")
        return data.splitlines(keepends=True)[1:]


class Machine(NamedTuple):
    id: str
    name: str
    path: Path
    files: list[File]
    # When it last synced, by its own clock.
    heard: datetime | None


def machines(folder: Path) -> dict[str, Machine]:
    """Every machine that has synced through the folder, by its id. Whatever else is there is passed over."""
    found: dict[str, Machine] = {}
    for path in sorted(folder.iterdir()):
        named = _MACHINE.match(path.name)
        if named and path.is_dir():
            machine = found.setdefault(named[1], Machine(named[1], named[2], path, [], None))
            names = os.listdir(path)  # noqa: PTH208
            for file in filter(None, map(_FILE.match, names)):
                machine.files.append(File(machine.id, int(file[1]), file[2], path / file.string))
            machine.files.sort()
            moments = filter(None, [machine.heard, *map(_heard_at, names)])
            found[machine.id] = machine._replace(heard=max(moments, default=None))
    return found


def make_own(folder: Path, id: str, name: str) -> Path:
    """This machine's folder, without what a crash has left in it."""
    path = folder / f"keepwell-{id}-{name}"
    path.mkdir(mode=0o700, exist_ok=True)
    for partial in path.glob(".keepwell-*.partial"):
        partial.unlink(missing_ok=True)
    return path


def write(machine: Machine, number: int, lines: Sequence[bytes]) -> File:
    """The file appears whole or not at all, and durably."""
    data = b"".join([_HEADER, *lines])
    digest = _digest(data)
    path = machine.path / f"{number:06}-{digest}.jsonl"
    with atomic.replacing(path) as partial:
        partial.write_bytes(data)
    return File(machine.id, number, digest, path)


def mark_heard(machine: Machine, now: datetime) -> None:
    """Leave an empty file whose name tells the others when this machine last synced."""
    mark = machine.path / f"heard-{now:{_MOMENT}}Z"
    mark.touch(mode=0o600)
    for earlier in machine.path.glob("heard-*"):
        if earlier != mark:
            earlier.unlink(missing_ok=True)


def _heard_at(name: str) -> datetime | None:
    found = _HEARD.match(name)
    if found is None:
        return None
    try:
        return datetime.strptime(found[1], _MOMENT).replace(tzinfo=UTC)
    except ValueError:
        return None


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
