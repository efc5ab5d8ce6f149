"""Work that a store does by itself, every few seconds, for as long as it is open."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from keepwell.errors import KeepwellError
from keepwell.storage import sqlite_file
from keepwell.storage.database import Database

logger = logging.getLogger(__name__)


async def repeat(database: Database, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    """Until it is cancelled. It leaves a file that was deleted or replaced for the next call to open."""
    while True:
        await asyncio.sleep(seconds)
        try:
            if await database.is_in_place():
                await work()
        except KeepwellError as error:
            logger.debug("Upkeep will be tried again: %s", error)


class Settler:
    """Moves the write-ahead log into the file, whoever wrote it, so that a copy of the file alone holds everything."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._written_at = 0

    async def settle(self) -> None:
        path = self._database.path
        if path is None or sqlite_file.wal_bytes(path) <= sqlite_file.SETTLED_WAL_BYTES:
            return
        with sqlite_file.reporting_errors(path):
            earlier, self._written_at = self._written_at, sqlite_file.wal_of(path).stat().st_mtime_ns
        if earlier == self._written_at:
            await self._database.empty_wal(patience=0.02)
        else:
            # Not emptied while it is in use, because a log that must grow again takes longer to sync.
            await self._database.alone(lambda db: db.execute("PRAGMA wal_checkpoint(PASSIVE)").close())
