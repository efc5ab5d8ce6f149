"""Reading a SQLite store that cannot be written, as on a read-only mount."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from keepwell.storage import sqlite_file, swaps
from keepwell.storage.database import Database, Work
from keepwell.storage.index import schema

T = TypeVar("T")


class PrivateCopy(Database):
    """A search may have to migrate a store or fill its index, so it works on a temporary copy of the file.

    The copy is made again if the file changes, as it can when another machine has it mounted for writing.
    """

    def __init__(self, original: Path) -> None:
        super().__init__(None)
        self._original = original
        self._copied: list[tuple[int, int]] = []

    async def read(self, work: Work[T], key: str = "") -> T:
        if self._copied != self._look():
            await self._connect()
        return await super().read(work, key)

    async def _connect(self, *, again: bool = False) -> None:
        def copy() -> None:
            look = self._look()
            with closing(open_untouched(self._original)) as original:
                schema.checked_version(original, self._original)
                original.backup(self._writer.db)
            schema.set_up(self._writer.db, None)
            schema.start_new_epoch(self._writer.db)
            self._copied = look

        with sqlite_file.reporting_errors(self._original):
            await self._writer.run(copy)

    def _look(self) -> list[tuple[int, int]]:
        with sqlite_file.reporting_errors(self._original):
            status = self._original.stat()
        return [(status.st_mtime_ns, status.st_size), (0, sqlite_file.wal_bytes(self._original))]


def open_untouched(path: Path) -> sqlite3.Connection:
    """A connection that writes to no file, and reads the write-ahead log if there is one of this store's."""
    options = "mode=ro" if sqlite_file.wal_bytes(path) and not swaps.has_foreign_wal(path) else "immutable=1"
    return sqlite3.connect(sqlite_file.uri(path, options), uri=True)
