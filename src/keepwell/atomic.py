"""Replacing a file so that a crash leaves the old one or the new one."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(target: Path, partial_name: str | None = None) -> Iterator[Path]:
    """Give an empty file to fill, which takes the target's place, durably, unless the block fails."""
    with beside(target, partial_name) as partial:
        yield partial
        sync(partial)
        put_in_place(partial, target)


@contextmanager
def beside(target: Path, name: str | None = None) -> Iterator[Path]:
    """An empty file for its owner alone, gone after the block. A fixed `name` also clears what a crash left."""
    partial = target.with_name(name or f".keepwell-{secrets.token_hex(4)}.partial")
    partial.unlink(missing_ok=True)
    partial.touch(mode=0o600, exist_ok=False)
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def put_in_place(partial: Path, target: Path) -> None:
    """Rename a file that has been synced, and make the new name last."""
    partial.replace(target)
    sync_folder(target.parent)


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        sync_descriptor(file.fileno())


def sync_descriptor(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # A plain fsync leaves the data in the drive's cache. Some file systems can do no better.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    # Windows cannot open a folder, and does not need to.
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
