"""Replacing a file so that a crash leaves the old one or the new one."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The pauses between tries, in seconds. They add up to about two.
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.6)


@contextmanager
def replacing(target: Path, partial_name: str | None = None) -> Iterator[Path]:
    """Yield an empty file to fill, which then durably replaces the target, unless the block fails."""
    with beside(target, partial_name) as partial:
        yield partial
        sync(partial)
        put_in_place(partial, target)


@contextmanager
def beside(target: Path, name: str | None = None) -> Iterator[Path]:
    """Yield an empty private file, removed after the block. A fixed `name` also clears what a crash left."""
    partial = target.with_name(name or f".keepwell-{secrets.token_hex(4)}.partial")
    remove(partial)
    partial.touch(mode=0o600, exist_ok=False)
    try:
        yield partial
    finally:
        # A leftover must not hide the block's own outcome.
        with suppress(PermissionError):
            remove(partial)


def put_in_place(partial: Path, target: Path) -> None:
    """Rename a file that has been synced, and make the new name last."""
    _retry_if_busy(lambda: partial.replace(target))
    sync_folder(target.parent)


def remove(path: Path) -> None:
    """Delete a file, if it is there."""
    _retry_if_busy(lambda: path.unlink(missing_ok=True))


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


def _retry_if_busy(action: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file for as long as a virus scanner or a sync client has it open."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            action()
            return
        time.sleep(pause)
    action()
