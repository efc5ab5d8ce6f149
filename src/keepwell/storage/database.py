"""SQLite connections: one writer behind a file lock, one reader, and whole transactions as single calls."""

import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from typing import Self, TypeVar

import aiosqlite
import filelock

from keepwell.errors import StoreError
from keepwell.storage import sqlite_file
from keepwell.storage.index import schema

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

# Below the 60 seconds after which most clients give up on a call.
_WAIT_SECONDS = 45


class _Connection(aiosqlite.Connection):
    """Runs a whole function on the connection's thread, where no other task and no cancellation can cut into it."""

    def __init__(self, target: str) -> None:
        super().__init__(lambda: sqlite3.connect(target, timeout=_WAIT_SECONDS, isolation_level=None), 64)
        # A forgotten store must not keep the interpreter from exiting.
        self._thread.daemon = True

    async def run(self, work: Work[T]) -> T:
        result: T = await self._execute(work, self._conn)  # type: ignore[no-untyped-call]
        return result


class Database:
    def __init__(self, target: str, path: Path | None = None) -> None:
        self.path = path
        self.in_memory = target == ":memory:"
        self._writer = _Connection(target)
        self._reader = _Connection(target) if path else self._writer
        # SQLite's own lock is unfair, and before 3.51.3 a WAL checkpoint could race with another process's write.
        self._lock = filelock.FileLock(f"{path}.lock", _WAIT_SECONDS, mode=0o600, poll_interval=0.001) if path else None

    @classmethod
    async def open_file(cls, path: Path) -> Self:
        with sqlite_file.reporting_errors(path):
            sqlite_file.prepare(path)
        return await cls(str(path), path)._connect()

    @classmethod
    async def open_private(cls, *, in_memory: bool) -> Self:
        """A database that ends with the process. On disk it has no name, so even a crash leaves nothing behind."""
        return await cls(":memory:" if in_memory else "")._connect()

    async def _connect(self) -> Self:
        try:
            with sqlite_file.reporting_errors(self.path):
                await self._writer
                await self._locked(lambda db: schema.set_up(db, self.path))
                if self._reader is not self._writer:
                    await self._reader
        except BaseException:
            await self.close()
            raise
        return self

    async def close(self) -> None:
        await self._reader.close()
        await self._writer.close()

    async def read(self, work: Work[T]) -> T:
        """Run `work` on one consistent state. Reads run one at a time, on one thread."""

        def transaction(db: sqlite3.Connection) -> T:
            with _transaction(db, "BEGIN"):
                return work(db)

        with sqlite_file.reporting_errors(self.path):
            return await self._reader.run(transaction)

    async def write(self, work: Work[T], *, durable: bool = False) -> T:
        """Run `work` atomically. Only the log needs `durable`; all else can be made again from it."""

        def transaction(db: sqlite3.Connection) -> T:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with _transaction(db, "BEGIN IMMEDIATE"):
                return work(db)

        return await self._locked(transaction)

    async def vacuum(self) -> None:
        await self._locked(lambda db: db.execute("VACUUM").close())

    async def empty_wal(self, patience: float) -> bool:
        """False if another process is still reading pages from the write-ahead log."""

        def truncate(db: sqlite3.Connection) -> bool:
            db.execute(f"PRAGMA busy_timeout = {int(patience * 1000)}")
            try:
                return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                db.execute(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1000}")

        return self.path is None or await self._locked(truncate)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Keep other processes from writing across several transactions."""
        lock = self._lock
        assert lock is not None
        with sqlite_file.reporting_errors(self.path):
            await self._writer.run(lambda _: lock.acquire())
        try:
            yield
        finally:
            await self._writer.run(lambda _: lock.release())

    async def _locked(self, work: Work[T]) -> T:
        lock: AbstractContextManager[object] = self._lock or nullcontext()

        def locked(db: sqlite3.Connection) -> T:
            with lock:
                return work(db)

        with sqlite_file.reporting_errors(self.path):
            return await self._writer.run(locked)


@contextmanager
def _transaction(db: sqlite3.Connection, begin: str) -> Iterator[None]:
    db.execute(begin)
    try:
        # Another process may have upgraded the file since this one opened it.
        if db.execute("PRAGMA user_version").fetchone()[0] > schema.version():
            raise StoreError("A newer Keepwell has upgraded this store; restart with the newer version.")
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
