"""Running a server: its transport, the listener for hooks, and the sync in the background."""

import asyncio
import gc
import logging
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib import import_module

from keepwell import wiring
from keepwell.config import Settings
from keepwell.errors import KeepwellError
from keepwell.hooks import listener
from keepwell.memory import Memory
from keepwell.server.wire import Wire
from keepwell.storage import tasks

logger = logging.getLogger(__name__)


PAUSE_SECONDS = 5.0
# The pause grows with the time that a sync takes, so that a slow one uses only a small share of the time.
_PAUSE_PER_SECOND_SPENT = 20
_LONGEST_PAUSE_SECONDS = 60.0
# Clients kill a server that is slow to end. What this cuts short goes with the next sync.
_LAST_SYNC_SECONDS = 1.5
_IDS_LOGGED = 20


async def over_stdio(settings: Settings) -> None:
    """Serve one client on standard input and output, until it leaves."""
    wire = Wire()

    async def serve(memory: Memory) -> None:
        async with listener.hooks(memory), in_background(memory):
            await _import_on_thread("keepwell.server.stdio")
            from keepwell.server import stdio

            await stdio.serve(memory, wire)

    await wiring.run_until_stopped(settings, serve)


async def over_http(settings: Settings, host: str, port: int, *, no_auth: bool) -> None:
    """Serve any number of clients, until the process is told to end."""

    async def serve(memory: Memory) -> None:
        async with listener.hooks(memory), in_background(memory):
            await _import_on_thread("keepwell.server.http")
            from keepwell.server import http

            await http.serve(memory, host, port, no_auth=no_auth)

    await wiring.run_until_stopped(settings, serve)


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
        from keepwell.sync import syncing

        store, settings = self._memory.store, self._memory.settings
        assert settings.sync_folder
        try:
            result = await syncing.run_sync(
                store, settings, settings.sync_folder, syncing.SyncOptions(is_automatic=True)
            )
        except KeepwellError as error:
            self._warn(f"The sync will be tried again. {error}")
            return
        except Exception:
            logger.exception("The sync failed, and will be tried again.")
            return
        for namespace in result["namespaces"]:
            self._memory.engine.fill_later(namespace)
        # The result's notice is not logged, because it may quote memories.
        trouble = ""
        if result["waiting"]:
            trouble = f"The sync cannot use the file {result['waiting'][0]}; `keepwell doctor` says why."
        self._warn(trouble)
        if result["conflicts"]:
            ids = ", ".join(conflict["id"] for conflict in result["conflicts"][:_IDS_LOGGED])
            logger.warning("Changed on two machines, with the other version now in its history: %s.", ids)

    def _warn(self, trouble: str) -> None:
        """Log a problem once, however long it lasts."""
        if trouble and trouble != self._trouble:
            logger.warning("%s", trouble)
        self._trouble = trouble


async def _import_on_thread(module: str) -> None:
    """The SDK takes most of a start to import, so the store opens and loads meanwhile."""
    # What an import makes is there to stay, and looking for garbage in it would take a tenth of the time.
    gc.disable()
    # Loading the store needs the GIL often and briefly, and would wait the whole interval each time.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(usual_interval / 10)
    try:
        await asyncio.to_thread(import_module, module)
    finally:
        sys.setswitchinterval(usual_interval)
        gc.freeze()
        gc.enable()
