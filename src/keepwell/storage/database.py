"""A SQLite database: one writer behind a file lock, a few readers, and whole transactions as single calls."""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import aiosqlite
from filelock import lock_descriptor, unlock_descriptor

from keepwell.errors import StoreError
from keepwell.storage import migrations, sqlite_file, stamps, swaps
from keepwell.storage.index import schema

T = TypeVar("T")
logger = logging.getLogger(__name__)


_MOST_READERS = 4
_POLL_SECONDS = 0.001

Work = Callable[[sqlite3.Connection], T]


class _SqliteConnection(aiosqlite.Connection):
    """Runs whole functions in order on its thread, where no other task and no cancellation can interrupt them.

    It connects on first use, and again after `disconnect`. It keeps its thread, because the write lock belongs to that
    thread.
    """

    def __init__(self, uri: str) -> None:
        connect = partial(sqlite3.connect, uri, timeout=sqlite_file.WAIT_SECONDS, isolation_level=None, uri=True)
        super().__init__(connect, iter_chunk_size=64)
        self.is_closed = False
        # The key of each function that is waiting or running.
        self.keys: list[str] = []
        # A forgotten store must not keep the interpreter from exiting.
        self._thread.daemon = True
        self._thread.start()

    @property
    def db(self) -> sqlite3.Connection:
        """Only for functions that `run` runs."""
        if self._connection is None:
            self._connection = self._connector()
        return self._connection

    def disconnect(self) -> None:
        """Only for functions that `run` runs."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    async def run(self, work: Callable[[], T], key: str = "") -> T:
        def counted() -> T:
            try:
                return work()
            finally:
                del self.keys[0]

        if self.is_closed:
            raise sqlite_file.closed()
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.keys.append(key)
        self._tx.put_nowait((future, counted))
        return await future

    async def close(self) -> None:
        """Disconnect and end the thread, after the work that is waiting."""
        self.is_closed = True
        ended = self.stop()
        if ended:
            await ended


class Database:
    """A SQLite file, or with no path a private database that leaves nothing behind, even after a crash.

    If the file is deleted or replaced, one call fails and says so, and the next uses what is there now.
    """

    def __init__(self, path: Path | None, *, in_memory: bool = False, is_cache: bool = False) -> None:
        self.path = path
        self.in_memory = in_memory
        # It holds only an index, so losing it loses nothing.
        self._is_cache = is_cache
        self._watch: swaps.FileWatch | None = None
        # What happened to the file, until a caller has been told.
        self._unreported: str | None = None
        self._reopening = asyncio.Lock()
        self._lock: AbstractContextManager[object] = nullcontext()
        self._readers: _Readers | None = None
        if path:
            self._lock = WriteLock(path)
            self._writer = _SqliteConnection(sqlite_file.uri(path, "mode=rw"))
            self._readers = _Readers(sqlite_file.uri(path, "mode=ro"))
        else:
            self._writer = _SqliteConnection(":memory:" if in_memory else "")

    async def open(self) -> Self:
        try:
            await self._connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def close(self) -> None:
        """The last process to close a file moves the write-ahead log into it."""

        def disconnect(_: sqlite3.Connection) -> None:
            self._writer.disconnect()

        if self._writer.is_closed:
            return
        try:
            with suppress(StoreError):
                if await self.is_in_place():
                    await self._disconnect_readers()
                    with suppress(_Swapped), sqlite_file.reporting_errors(self.path):
                        await self._writer.run(lambda: self._under_lock(disconnect))
        finally:
            # The writer first, as in `_disconnect`.
            for connection in [self._writer, *self._all_readers()]:
                await connection.close()

    async def read(self, work: Work[T], key: str = "") -> T:
        """Run `work` on one consistent state. Reads with the same key run one at a time."""

        def transaction(reader: _SqliteConnection) -> T:
            self._check_files()
            with _transaction(reader.db, "BEGIN"):
                return work(reader.db)

        while True:
            reader = self._readers.for_key(key) if self._readers else self._writer
            with suppress(_Swapped), sqlite_file.reporting_errors(self.path):
                return await reader.run(partial(transaction, reader), key)
            await self._reopen()

    async def write(self, work: Work[T], *, durable: bool = False) -> T:
        """Run `work` atomically. Only the log needs `durable`; all else can be made again from it."""

        def transaction(db: sqlite3.Connection) -> T:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with _transaction(db, "BEGIN IMMEDIATE"):
                result = work(db)
                stamps.renew(db, stamps.current(db))
            if durable and self._watch and not self._watch.is_sound_after_commit():
                raise StoreError(
                    f"The store {self.path} was deleted or replaced during a write, which may or may not have been "
                    "kept; check first."
                )
            return result

        return await self.alone(transaction)

    async def alone(self, work: Work[T]) -> T:
        """Run `work` outside any transaction, while no other Keepwell process writes."""
        while True:
            with suppress(_Swapped), sqlite_file.reporting_errors(self.path):
                return await self._writer.run(lambda: self._under_lock(work))
            await self._reopen()

    async def empty_wal(self, patience: float) -> bool:
        """False if another process is still reading pages from the write-ahead log."""
        return self.path is None or await self.alone(lambda db: schema.empty_wal(db, patience))

    async def is_in_place(self) -> bool:
        """False once the file has been deleted or replaced, until the next call opens it again."""
        with sqlite_file.reporting_errors(self.path):
            if self.path is None or (self._watch and await self._writer.run(self._watch.is_sound)):
                return True
            async with self._reopening:
                return not await self._release_if_swapped()

    @asynccontextmanager
    async def write_lock(self) -> AsyncIterator[None]:
        """Keep other processes from writing across several transactions."""
        try:
            with sqlite_file.reporting_errors(self.path):
                await self._writer.run(self._lock.__enter__)
            yield
        finally:
            await self._writer.run(lambda: self._lock.__exit__(None, None, None))

    async def _connect(self, *, again: bool = False) -> None:
        def set_up() -> None:
            if self.path is None:
                migrations.set_up(self._writer.db, None)
                return
            sqlite_file.prepare(self.path)
            with self._lock:
                swaps.clear_foreign_wal(self.path)
                migrations.set_up(self._writer.db, self.path, keeps_backup=not self._is_cache)
                if again:
                    schema.start_new_epoch(self._writer.db)
                _attach(self._writer)
                self._watch = swaps.FileWatch(self.path)

        with sqlite_file.reporting_errors(self.path):
            await self._writer.run(set_up)
            for reader in self._all_readers()[:1]:
                await reader.run(partial(_attach, reader))

    async def _reopen(self) -> None:
        with sqlite_file.reporting_errors(self.path):
            async with self._reopening:
                if not await self._release_if_swapped():
                    return
                happened, self._unreported = self._unreported, None
                if happened and not self._is_cache:
                    raise StoreError(
                        f"The store {self.path} was {happened} while Keepwell had it open, so nothing was done; the "
                        "next call uses what is in its place now. To put a backup there, use `keepwell restore`."
                    )
                await self._connect(again=True)

    async def _release_if_swapped(self) -> bool:
        """Disconnect from files that were deleted or replaced. Returns False if they are in place after all."""

        def release() -> bool:
            assert self.path is not None
            watch = self._watch
            if watch is None:
                return True
            # Taking the lock would recreate a folder that was removed.
            with self._lock if self.path.parent.exists() else nullcontext():
                if watch.is_sound():
                    return False
                self._unreported = watch.release(self._writer.db, rescue=not self._is_cache)
                self._watch = None
            if self._unreported:
                logger.warning("The file %s was %s while it was open.", self.path, self._unreported)
            return True

        if not await self._writer.run(release):
            return False
        await self._disconnect()
        return True

    async def _disconnect(self) -> None:
        # The writer first. While a reader is connected, it does not move its write-ahead log into the file.
        await self._writer.run(self._writer.disconnect)
        await self._disconnect_readers()

    async def _disconnect_readers(self) -> None:
        for reader in self._all_readers():
            await reader.run(reader.disconnect)

    def _all_readers(self) -> list[_SqliteConnection]:
        return list(self._readers.all) if self._readers else []

    def _under_lock(self, work: Work[T]) -> T:
        with self._lock:
            self._check_files()
            return work(self._writer.db)

    def _check_files(self) -> None:
        watch = self._watch
        if self.path and not (watch and watch.is_sound()):
            raise _Swapped


class WriteLock:
    """A file lock for the writers of one database. One thread uses it, and may enter it again while it holds it.

    SQLite's own lock is unfair, and before 3.51.3 a checkpoint could race with another process's write. This lock
    excludes a `filelock.FileLock` on the same file, but skips that class's checks, which would take a third of a
    write's time.
    """

    def __init__(self, database: Path) -> None:
        self._path = Path(f"{database}.lock")
        self._descriptor = self._depth = 0

    def __enter__(self) -> None:
        if not self._depth:
            self._descriptor = self._acquire()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        if self._depth == 1:
            unlock_descriptor(self._descriptor)
            os.close(self._descriptor)
        self._depth = max(self._depth - 1, 0)

    def _acquire(self) -> int:
        deadline = time.monotonic() + sqlite_file.WAIT_SECONDS
        while time.monotonic() < deadline:
            # Opened each time, since the file may have been removed with its folder.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            is_held = False
            try:
                is_held = lock_descriptor(descriptor, blocking=False) and os.fstat(descriptor).st_nlink > 0
            finally:
                if not is_held:
                    os.close(descriptor)
            if is_held:
                return descriptor
            time.sleep(_POLL_SECONDS)
        raise TimeoutError


class _Readers:
    """Reads of one key run one after another. Those of different keys need not wait for each other."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self.all = [_SqliteConnection(uri)]

    def for_key(self, key: str) -> _SqliteConnection:
        for reader in self.all:
            if key in reader.keys:
                return reader
        # The first that is idle, so that a quiet server uses one cache of pages.
        idlest = min(self.all, key=lambda reader: len(reader.keys))
        if idlest.keys and len(self.all) < _MOST_READERS:
            self.all.append(_SqliteConnection(self._uri))
            return self.all[-1]
        return idlest


class _Swapped(Exception):
    """The files may not be those that were opened, so nothing was done."""


def _attach(connection: _SqliteConnection) -> None:
    """A connection opens the write-ahead log when it first reads."""
    connection.db.execute("PRAGMA user_version").close()


@contextmanager
def _transaction(db: sqlite3.Connection, begin: str) -> Iterator[None]:
    db.execute(begin)
    try:
        # Another process may have upgraded the file since this one opened it.
        if db.execute("PRAGMA user_version").fetchone()[0] > migrations.version():
            raise StoreError("A newer Keepwell has upgraded this store; restart with the newer version.")
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
