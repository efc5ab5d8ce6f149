"""A server's life, from its settings to its end."""

from keepwell import wiring
from keepwell.config import Settings
from keepwell.memory.api import Memory
from keepwell.server import syncing
from keepwell.server.wire import Wire


async def over_stdio(settings: Settings) -> None:
    wire = Wire()

    async def serve(memory: Memory) -> None:
        from keepwell.server import stdio

        async with syncing.in_background(memory):
            await stdio.serve(memory, wire)

    await wiring.run_until_stopped(settings, serve)


async def over_http(settings: Settings, host: str, port: int, *, no_auth: bool) -> None:
    async def serve(memory: Memory) -> None:
        from keepwell.server import http

        async with syncing.in_background(memory):
            await http.serve(memory, host, port, no_auth=no_auth)

    await wiring.run_until_stopped(settings, serve)
