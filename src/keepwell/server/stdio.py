"""Serving one client over standard input and output."""

from typing import Any, cast

from mcp.server.stdio import stdio_server

from keepwell.memory import Memory
from keepwell.server.callers import Callers
from keepwell.server.handlers import build_server
from keepwell.server.wire import Wire

# The SDK cancels what is in flight when the input ends, but a script that pipes in its calls expects them done.
_LAST_CALLS_SECONDS = 3.0


async def serve(memory: Memory, wire: Wire) -> None:
    callers = Callers(memory)
    server = build_server(memory, callers)
    lines = wire.lines(before_end=lambda: callers.finished(_LAST_CALLS_SECONDS))
    async with stdio_server(cast(Any, lines), cast(Any, wire)) as (read, write):
        await server.run(read, write, server.create_initialization_options())
