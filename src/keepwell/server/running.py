"""A server's life, from its settings to its end."""

import asyncio
import gc
import sys
from importlib import import_module

from keepwell import wiring
from keepwell.config import Settings
from keepwell.hooks import listener
from keepwell.memory import Memory
from keepwell.server import syncing
from keepwell.server.wire import Wire


async def over_stdio(settings: Settings) -> None:
    """Serve one client on standard input and output, until it leaves."""
    wire = Wire()

    async def serve(memory: Memory) -> None:
        async with listener.hooks(memory), syncing.in_background(memory):
            await _import_aside("keepwell.server.stdio")
            from keepwell.server import stdio

            await stdio.serve(memory, wire)

    await wiring.run_until_stopped(settings, serve)


async def over_http(settings: Settings, host: str, port: int, *, no_auth: bool) -> None:
    """Serve any number of clients, until the process is told to end."""

    async def serve(memory: Memory) -> None:
        async with listener.hooks(memory), syncing.in_background(memory):
            await _import_aside("keepwell.server.http")
            from keepwell.server import http

            await http.serve(memory, host, port, no_auth=no_auth)

    await wiring.run_until_stopped(settings, serve)


async def _import_aside(module: str) -> None:
    """The SDK takes most of a start to import, so the store opens and loads meanwhile."""
    # What an import makes is there to stay, and looking for garbage in it would take a tenth of the time.
    gc.disable()
    # The loading needs Python's lock often and briefly, and would wait the whole interval each time.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(usual_interval / 10)
    try:
        await asyncio.to_thread(import_module, module)
    finally:
        sys.setswitchinterval(usual_interval)
        gc.freeze()
        gc.enable()
