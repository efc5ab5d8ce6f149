"""Noticing that a SQLite file was deleted or replaced while it was open, and making its place safe to open again."""

import logging
import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from keepwell import atomic
from keepwell.storage import sqlite_file, stamps
from keepwell.storage.index import schema

logger = logging.getLogger(__name__)

# A file that has not changed for this long is taken to be fully copied.
STILL_SECONDS = 0.25


class _FileState(NamedTuple):
    # Of the file, its write-ahead log and its shared memory. None for one that is missing.
    inodes: tuple[int | None, ...]
    size: int
    modified: int


class FileWatch:
    """Watches the files that a connection has open. Create it under the write lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._state = _state_of(path)
        self._stamp = stamps.of_file_alone(path) or stamps.NONE

    def is_sound(self) -> bool:
        """Whether the files are still those that were opened. Only under the write lock is False certain."""
        state = _state_of(self._path)
        if state == self._state:
            return True
        if state.inodes != self._state.inodes:
            return False
        # Every checkpoint changes the file too.
        stamp = stamps.of_file_alone(self._path)
        if stamp is None or not self._continues(stamp):
            return False
        self._state, self._stamp = state, stamp
        return True

    def is_sound_after_commit(self) -> bool:
        """As `is_sound`, but allows for the checkpoint that the commit may have run. Call it under the write lock.

        A reader can hold back part of a checkpoint. The file by itself may then be shorter than its header says, and
        so look damaged, although it is whole together with its write-ahead log.
        """
        if self.is_sound():
            return True
        if _state_of(self._path).inodes != self._state.inodes:
            return False
        stamp = stamps.of_file_alone(self._path, may_be_short=True)
        return stamp is not None and self._continues(stamp)

    def release(self, db: sqlite3.Connection, *, rescue: bool) -> str | None:
        """Save what only `db` can still read. Call it under the write lock.

        Returns what happened to the store, for a message, or None if nothing was lost.
        """
        path, state = self._path, _wait_until_unchanged(self._path)
        if state.inodes[0] is None:
            # It may have been moved, and is then whole in its new place.
            _checkpoint(db)
            clear_foreign_wal(path)
            return "deleted or moved"
        is_same_file = state.inodes[0] == self._state.inodes[0]
        stamp = stamps.of_file_alone(path)
        has_empty_wal = not sqlite_file.wal_bytes(path)
        if stamp is None or self._continues(stamp):
            if state.inodes[1] == self._state.inodes[1]:
                return None
            if is_same_file and has_empty_wal:
                # Only the log was deleted, and this connection still has it open.
                _checkpoint(db)
                _detach(path)
            if self._lacks_nothing(db):
                return None
        happened = "replaced"
        if rescue and not is_same_file:
            copy = _rescue(db, path)
            if copy:
                happened += f" (what it held is in {copy})"
        if has_empty_wal:
            _detach(path)
        else:
            clear_foreign_wal(path)
        return happened

    def _continues(self, stamp: stamps.Stamp) -> bool:
        return stamp.follows(self._stamp) and stamps.wal_fits(self._path, stamp)

    def _lacks_nothing(self, db: sqlite3.Connection) -> bool:
        try:
            return stamps.current(db) == stamps.of_file_alone(self._path)
        except sqlite3.DatabaseError:
            return False


def has_foreign_wal(path: Path) -> bool:
    return bool(sqlite_file.wal_bytes(path)) and not stamps.wal_fits(path, stamps.of_file_alone(path))


def clear_foreign_wal(path: Path) -> None:
    """Remove what an earlier file of this name left beside it. Call it under the write lock."""
    if not _state_of(path).size:
        remove_side_files(path)
    elif has_foreign_wal(path):
        logger.warning("The file %s was put in another's place; removing the other's write-ahead log.", path)
        _wait_until_unchanged(path)
        _detach(path)


def remove_side_files(path: Path) -> None:
    for suffix in ("-wal", "-shm"):
        atomic.remove(Path(f"{path}{suffix}"))


def _detach(path: Path) -> None:
    """Replace the file with a copy of itself, which no open connection can reach."""
    with atomic.replacing(path, f"{path.name}.partial") as partial:
        shutil.copyfile(path, partial)
        remove_side_files(path)


def _checkpoint(db: sqlite3.Connection) -> None:
    with suppress(sqlite3.DatabaseError):
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").close()


def _rescue(db: sqlite3.Connection, path: Path) -> Path | None:
    try:
        # Named by its state, so that several servers leave one copy.
        copy = path.with_name(f"{path.name}.replaced-{stamps.current(db).random.hex()[:8]}.backup")
        if not copy.exists():
            with closing(db.execute("PRAGMA quick_check(1)")) as check:
                if check.fetchone() != ("ok",):
                    return None
            schema.copy_database(db, copy)
    except (sqlite3.DatabaseError, OSError) as error:
        logger.warning("What %s held before it was replaced cannot be saved: %s", path, error)
        return None
    return copy


def _wait_until_unchanged(path: Path) -> _FileState:
    deadline = time.monotonic() + sqlite_file.WAIT_SECONDS
    while time.monotonic() < deadline:
        state = _state_of(path)
        time.sleep(STILL_SECONDS)
        if _state_of(path) == state:
            return state
    raise TimeoutError


def _state_of(path: Path) -> _FileState:
    file, wal, shared = _stat(f"{path}"), _stat(f"{path}-wal"), _stat(f"{path}-shm")
    inodes = (file and file.st_ino, wal and wal.st_ino, shared and shared.st_ino)
    if file is None:
        return _FileState(inodes, 0, 0)
    return _FileState(inodes, file.st_size, file.st_mtime_ns)


def _stat(name: str) -> os.stat_result | None:
    try:
        # Every transaction passes here, and making a Path takes longer than the call.
        return os.stat(name)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
