"""The default backend: the log and its index in one SQLite file."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import TypeVar

from keepwell.errors import ConfigError
from keepwell.model import Commit, body_ref, commit_of
from keepwell.storage import migrations, sqlite_file, swaps
from keepwell.storage.database import Database, Work
from keepwell.storage.index import schema
from keepwell.storage.ports import Log

T = TypeVar("T")


# Steps from name to name, where DISTINCT would read every commit.
_NAMESPACES = """
WITH RECURSIVE found (name) AS (
    SELECT min(namespace) FROM log_commits
    UNION ALL SELECT (SELECT min(namespace) FROM log_commits WHERE namespace > name) FROM found WHERE name IS NOT NULL)
SELECT name FROM found WHERE name IS NOT NULL
"""


class SqliteLog(Log):
    # A copy turns this off, and syncs once at its end.
    syncs_each_commit = True

    def __init__(self, path: str | Path) -> None:
        try:
            self.path = Path(path).expanduser().resolve()
        except (RuntimeError, ValueError, OSError) as error:
            raise ConfigError(f"The store's path cannot be used ({error}); set KEEPWELL_STORE to another.") from None
        self.location = str(self.path)
        self._task_lock = asyncio.Lock()

    async def open(self) -> None:
        if os.path.isfile(self.path) and sqlite_file.is_read_only(self.path):  # noqa: PTH113
            self._database: Database = await _PrivateCopy(self.path).open()
        else:
            self._database = await Database(self.path).open()

    async def mark_format(self) -> bool:
        # Opening the file has migrated it.
        return True

    async def close(self) -> None:
        await self._database.close()

    async def open_index(self) -> Database:
        return self._database

    @asynccontextmanager
    async def turn(self, namespace: str) -> AsyncIterator[None]:
        async with self._task_lock, self._database.write_lock():
            yield

    async def append(self, namespace: str, commit: Commit) -> bool:
        if isinstance(self._database, _PrivateCopy):
            raise sqlite_file.read_only(self.path)

        def insert(db: sqlite3.Connection) -> bool:
            follows = "SELECT 1 FROM log_commits WHERE namespace = ? AND seq = ?"
            # The file may have been restored since the commit was drafted.
            if commit.seq > 1 and db.execute(follows, (namespace, commit.seq - 1)).fetchone() is None:
                return False
            row = (namespace, commit.seq, commit.header())
            if not db.execute("INSERT OR IGNORE INTO log_commits VALUES (?, ?, ?)", row).rowcount:
                return False
            bodies = [(namespace, ref, body) for ref, body in commit.bodies.items()]
            db.executemany("INSERT INTO log_bodies VALUES (?, ?, ?)", bodies)
            return True

        return await self._database.write(insert, durable=self.syncs_each_commit)

    async def read(self, namespace: str, after: int, limit: int) -> list[Commit]:
        def select(db: sqlite3.Connection) -> list[Commit]:
            headers = db.execute(
                "SELECT seq, header FROM log_commits WHERE namespace = ? AND seq > ? ORDER BY seq LIMIT ?",
                (namespace, after, limit),
            ).fetchall()
            if not headers:
                return []
            bodies: dict[int, dict[int, str]] = {seq: {} for seq, _ in headers}
            for ref, body in db.execute(
                "SELECT ref, body FROM log_bodies WHERE namespace = ? AND ref >= ? AND ref < ?",
                (namespace, body_ref(after + 1, 0), body_ref(headers[-1][0] + 1, 0)),
            ):
                bodies.setdefault(commit_of(ref), {})[ref] = body
            return [Commit.from_header(seq, header, bodies[seq]) for seq, header in headers]

        return await self._database.read(select, namespace)

    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        rows = [(namespace, ref) for ref in refs]
        await self._database.write(
            lambda db: db.executemany("DELETE FROM log_bodies WHERE namespace = ? AND ref = ?", rows).close(),
            durable=True,
        )

    async def namespaces(self) -> list[str]:
        return await self._database.read(lambda db: [name for (name,) in db.execute(_NAMESPACES)])


def open_untouched(path: Path) -> sqlite3.Connection:
    """A connection that writes to no file, and reads the write-ahead log if there is one of this store's."""
    options = "mode=ro" if sqlite_file.wal_bytes(path) and not swaps.has_foreign_wal(path) else "immutable=1"
    return sqlite3.connect(sqlite_file.uri(path, options), uri=True)


class _PrivateCopy(Database):
    """A temporary copy of a read-only store, since even a search may have to migrate it or fill its index.

    The copy is made again if the file changes, as it can when another machine has it mounted for writing.
    """

    def __init__(self, original: Path) -> None:
        super().__init__(None)
        self._original = original
        self._copied: list[tuple[int, int]] = []

    async def read(self, work: Work[T], key: str = "") -> T:
        if self._copied != self._file_state():
            await self._connect()
        return await super().read(work, key)

    async def _connect(self, *, again: bool = False) -> None:
        def copy() -> None:
            state = self._file_state()
            with closing(open_untouched(self._original)) as original:
                migrations.checked_version(original, self._original)
                original.backup(self._writer.db)
            migrations.set_up(self._writer.db, None)
            schema.start_new_epoch(self._writer.db)
            self._copied = state

        with sqlite_file.reporting_errors(self._original):
            await self._writer.run(copy)

    def _file_state(self) -> list[tuple[int, int]]:
        with sqlite_file.reporting_errors(self._original):
            status = self._original.stat()
        return [(status.st_mtime_ns, status.st_size), (0, sqlite_file.wal_bytes(self._original))]
