"""Checking a SQLite file before anything is written to it, and explaining what goes wrong with one."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from keepwell.errors import StoreError

# Below the 60 seconds after which most clients give up on a call.
WAIT_SECONDS = 45
# A write-ahead log of this size has room for one page, and `schema.empty_wal` leaves only the stamp in it.
SETTLED_WAL_BYTES = 32 + 24 + 4096

_MAGIC = b"SQLite format 3\x00"
_ELSEWHERE = "or set KEEPWELL_STORE to another path"
_DISK_FULL = "the disk is full; free some space and try again"
_READ_ONLY = f"it is read-only; make it and its folder writable, {_ELSEWHERE}"
_NOT_A_DATABASE = f"it is not a database; move the file away, {_ELSEWHERE}"
_BUSY = "another process has kept it locked; close that process or try again"
_CAUSES = {
    sqlite3.SQLITE_FULL: _DISK_FULL,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_NOTADB: _NOT_A_DATABASE,
    sqlite3.SQLITE_BUSY: _BUSY,
    sqlite3.SQLITE_CANTOPEN: f"it cannot be opened; check that it and its folder are writable, {_ELSEWHERE}",
    sqlite3.SQLITE_IOERR: "the disk reported an error or is full; check it and try again",
}
_DAMAGED = (
    "it is damaged ({}); run `keepwell reindex --rebuild`, and if that fails, `keepwell copy` it to a new path "
    "or `keepwell restore` a backup"
)


def uri(path: PurePath, options: str) -> str:
    """How SQLite is given a file with options. It takes a Windows share as a path, and refuses it as a host."""
    address = path.as_uri().removeprefix("file:")
    if not address.startswith("///"):
        address = f"//{address}"
    return f"file:{address}?{options}"


def wal_of(path: Path) -> Path:
    return Path(f"{path}-wal")


def wal_bytes(path: Path) -> int:
    try:
        return wal_of(path).stat().st_size
    except FileNotFoundError:
        return 0


def closed() -> StoreError:
    return StoreError("The store is closed; open it again.")


def is_read_only(path: Path) -> bool:
    # The mode is checked too because root passes every access check.
    places = filter(os.path.exists, (path, path.parent))
    return any(not (os.access(place, os.W_OK) and place.stat().st_mode & 0o222) for place in places)


def read_only(path: Path) -> StoreError:
    return StoreError(f"Cannot write to the store {path}: {_READ_ONLY}.")


def prepare(path: Path) -> None:
    """Create the file, for its owner alone, or check that the existing one can be written."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.is_dir():
        raise StoreError(f"Cannot use the store {path}: it is a folder; name a file, such as {path / 'memory.db'}.")
    if is_read_only(path):
        raise read_only(path)
    # Never opened here if it exists: closing any descriptor would drop this process's SQLite locks on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    # SQLite would take a very short file for an empty database, and overwrite it.
    if 0 < path.stat().st_size < len(_MAGIC):
        raise StoreError(f"Cannot use the store {path}: {_NOT_A_DATABASE}.") from _too_short()


def _too_short() -> sqlite3.DatabaseError:
    error = sqlite3.DatabaseError("file is not a database")
    error.sqlite_errorcode = sqlite3.SQLITE_NOTADB
    return error


def is_damage(error: StoreError) -> bool:
    """Whether SQLite found the file to be damaged, or no database."""
    code = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)


def is_disk_trouble(error: StoreError) -> bool:
    """Whether a disk was full, or failed."""
    code = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF
    is_full = getattr(error.__cause__, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return is_full or code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


@contextmanager
def reporting_errors(path: Path | None) -> Iterator[None]:
    subject = f"the store {path}" if path else "the temporary index"
    try:
        yield
    except sqlite3.Error as error:
        cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, _DAMAGED.format(error))
        raise StoreError(f"Cannot use {subject}: {cause}.") from error
    except TimeoutError as error:
        raise StoreError(f"Cannot use {subject}: {_BUSY}.") from error
    except OSError as error:
        cause = _DISK_FULL if error.errno == errno.ENOSPC else f"{error.strerror or error}; mend that, {_ELSEWHERE}"
        raise StoreError(f"Cannot use {subject}: {cause}.") from error
