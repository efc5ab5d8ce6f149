"""Detecting whether a write-ahead log belongs to the SQLite file beside it.

SQLite applies any log that it finds, which ruins a file that was put in another's place. So each transaction writes a
new stamp, in a row that also holds the previous one. A log therefore contains the stamp of every state that its own
file can be in.
"""

import re
import secrets
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from keepwell.storage import sqlite_file

# Not valid UTF-8, so that no memory's text can pass for a stamp.
_MARK = b"\xffKeepwell stamp\xff"
_LAYOUT = struct.Struct("8sQ8s")
_ROW = re.compile(re.escape(_MARK) + b"(.{24})(.{24})", re.DOTALL)
_FIRST_STAMPED_FORMAT = 2
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24


class Stamp(NamedTuple):
    # Stays the same for the life of a file. Each backup gets a new one.
    lineage: bytes
    transactions: int
    random: bytes

    def follows(self, earlier: "Stamp") -> bool:
        """Whether writing to a file with the stamp `earlier` can have led to this one."""
        return earlier == NONE or (self.lineage == earlier.lineage and self.transactions >= earlier.transactions)


# The stamp of a file that is empty, older than stamps, or not a store.
NONE = Stamp(bytes(8), 0, bytes(8))


def create(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE stamp (mark BLOB NOT NULL)")
    db.execute("INSERT INTO stamp VALUES ('')")
    renew(db, NONE)


def current(db: sqlite3.Connection) -> Stamp:
    """Raises `sqlite3.DatabaseError` if it cannot be read."""
    if db.execute("PRAGMA user_version").fetchone()[0] < _FIRST_STAMPED_FORMAT:
        return NONE
    for (mark,) in db.execute("SELECT CAST(mark AS BLOB) FROM stamp"):
        found = _ROW.fullmatch(mark or b"")
        if found:
            return Stamp(*_LAYOUT.unpack(found[2]))
    raise sqlite3.DatabaseError("its stamp is missing")


def renew(db: sqlite3.Connection, previous: Stamp) -> None:
    """Write the stamp that comes after `previous`. A stamp after `NONE` starts a new lineage."""
    lineage = previous.lineage
    if previous == NONE:
        lineage = secrets.token_bytes(8)
    stamp = Stamp(lineage, previous.transactions + 1, secrets.token_bytes(8))
    db.execute("UPDATE stamp SET mark = ?", (_MARK + _LAYOUT.pack(*previous) + _LAYOUT.pack(*stamp),))


def of_file_alone(path: Path, *, may_be_short: bool = False) -> Stamp | None:
    """The stamp in the file, ignoring its log. None if it cannot be read, as in the middle of a checkpoint."""
    try:
        # Through SQLite, because closing a descriptor of our own would drop this process's locks on the file.
        with closing(sqlite3.connect(sqlite_file.uri(path, "immutable=1"), uri=True)) as db:
            if may_be_short:
                # With this, SQLite reads a file that has fewer pages than its header says.
                db.execute("PRAGMA writable_schema = ON")
            return current(db)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB or not path.exists():
            return NONE
        return None


def wal_fits(path: Path, stamp: Stamp | None) -> bool:
    """False only if the log is known not to belong to the file with this stamp."""
    if stamp is None:
        return True
    has_stamps = False
    for page in _pages(sqlite_file.wal_of(path)):
        for found in _ROW.findall(page):
            if _LAYOUT.pack(*stamp) in found:
                return True
            has_stamps = True
    return not has_stamps


def _pages(wal: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), wal.open("rb") as file:
        header = file.read(_WAL_HEADER_BYTES)
        page_bytes, salt = int.from_bytes(header[8:12]), header[16:24]
        # Frames with another salt are left over from before the log started again.
        while (frame := file.read(_FRAME_HEADER_BYTES + min(page_bytes, 65_536))) and frame[8:16] == salt:
            yield frame
