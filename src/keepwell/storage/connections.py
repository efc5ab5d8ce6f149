"""SQLite connections, each on a thread of its own."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from keepwell.storage import sqlite_file

T = TypeVar("T")

_MOST_READERS = 4


class Connection:
    """Runs whole functions in order on its thread, where no other task and no cancellation can cut into them."""

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._db: sqlite3.Connection | None = None
        self._queue: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None] = SimpleQueue()
        self.is_closed = False
        # The key of each function that is waiting or running.
        self.keys: list[str] = []
        # Not an executor: that drops cancelled work, and a forgotten store would keep the interpreter from exiting.
        threading.Thread(target=self._serve, name="keepwell-sqlite", daemon=True).start()

    @property
    def db(self) -> sqlite3.Connection:
        """Connects if need be. Only for functions that `run` runs."""
        if self._db is None:
            self._db = sqlite3.connect(self._uri, sqlite_file.WAIT_SECONDS, isolation_level=None, uri=True)
        return self._db

    def disconnect(self) -> None:
        """Only for functions that `run` runs."""
        if self._db is not None:
            self._db.close()
            self._db = None

    async def run(self, work: Callable[[], T], key: str = "") -> T:
        if self.is_closed:
            raise sqlite_file.closed()
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.keys.append(key)
        self._queue.put((work, future))
        return await future

    def end(self) -> None:
        """Disconnect and end the thread, after the work that is waiting."""
        self.is_closed = True
        self._queue.put(None)

    def _serve(self) -> None:
        while job := self._queue.get():
            self._do(*job)
            del job
        self.disconnect()

    def _do(self, work: Callable[[], T], future: asyncio.Future[T]) -> None:
        def tell() -> None:
            if not future.done():
                settle()

        try:
            settle = partial(future.set_result, work())
        except BaseException as error:
            settle = partial(future.set_exception, error)
        del self.keys[0]
        # The loop may have closed meanwhile.
        with suppress(RuntimeError):
            future.get_loop().call_soon_threadsafe(tell)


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
