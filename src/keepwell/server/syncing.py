"""Syncing by itself while a server runs, if `KEEPWELL_SYNC_FOLDER` is set."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from keepwell.errors import KeepwellError
from keepwell.memory import Memory
from keepwell.storage import tasks

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 5.0
# Where a sync is slow even with nothing to do, as with thousands of namespaces, it takes a small share of the time.
_PAUSE_PER_SECOND_SPENT = 20
_LONGEST_PAUSE_SECONDS = 60.0
# Clients kill a server that is slow to end. What this cuts short goes with the next sync.
_LAST_SYNC_SECONDS = 1.5
_IDS_LOGGED = 20


@asynccontextmanager
async def in_background(memory: Memory) -> AsyncIterator[None]:
    """Sync at the start, every few seconds, and at the end. A failure is noted, and never stops the server."""
    if not memory.settings.sync_folder or not memory.settings.is_configured:
        yield
        return
    syncer = _Syncer(memory)
    task = asyncio.create_task(syncer.repeat())
    try:
        yield
    finally:
        await tasks.stop(task)
        with suppress(TimeoutError):
            await asyncio.wait_for(syncer.once(), _LAST_SYNC_SECONDS)


class _Syncer:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._trouble = ""

    async def repeat(self) -> None:
        while True:
            started = time.monotonic()
            await self.once()
            spent = time.monotonic() - started
            await asyncio.sleep(min(max(PAUSE_SECONDS, spent * _PAUSE_PER_SECOND_SPENT), _LONGEST_PAUSE_SECONDS))

    async def once(self) -> None:
        # Late, so that a server which does not sync starts without it.
        from keepwell.sync import runs

        store, settings = self._memory.store, self._memory.settings
        assert settings.sync_folder
        try:
            result = await runs.sync(store, settings, settings.sync_folder, runs.SyncOptions(is_automatic=True))
        except KeepwellError as error:
            self._warn(f"The sync will be tried again. {error}")
            return
        except Exception:
            logger.exception("The sync failed, and will be tried again.")
            return
        for namespace in result["namespaces"]:
            self._memory.engine.fill_later(namespace)
        # Not the notice, which may quote memories.
        self._warn(
            "".join(
                f"The sync cannot use the file {name}; `keepwell doctor` says why." for name in result["waiting"][:1]
            )
        )
        if result["conflicts"]:
            ids = ", ".join(conflict["id"] for conflict in result["conflicts"][:_IDS_LOGGED])
            logger.warning("Changed on two machines, with the other version now in its history: %s.", ids)

    def _warn(self, trouble: str) -> None:
        """Say it once, for as long as it lasts."""
        if trouble and trouble != self._trouble:
            logger.warning("%s", trouble)
        self._trouble = trouble
