"""SQLite connections, each on a thread of its own."""

import asyncio
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import aiosqlite

from keepwell.storage import sqlite_file

T = TypeVar("T")

_MOST_READERS = 4


class Connection(aiosqlite.Connection):
    """Runs whole functions in order on its thread, where no other task and no cancellation can cut into them.

    It connects on first use, and again after `disconnect`, on the same thread, to which the write lock belongs.
    """

    def __init__(self, uri: str) -> None:
        super().__init__(partial(sqlite3.connect, uri, sqlite_file.WAIT_SECONDS, isolation_level=None, uri=True), 64)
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


class Readers:
    """Reads of one key run one after another. Those of different keys need not wait for each other."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self.all = [Connection(uri)]

    def for_key(self, key: str) -> Connection:
        for reader in self.all:
            if key in reader.keys:
                return reader
        # The first that is idle, so that a quiet server uses one cache of pages.
        idlest = min(self.all, key=lambda reader: len(reader.keys))
        if idlest.keys and len(self.all) < _MOST_READERS:
            self.all.append(Connection(self._uri))
            return self.all[-1]
        return idlest
