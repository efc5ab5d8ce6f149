"""The process's standard input and output, kept for JSON-RPC alone.

The SDK can do this too, but only once it is imported, and a model is loading (and may be printing) by then.
"""

import asyncio
import json
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from keepwell import limits
from keepwell.keys import compact_json

_REQUEST_ID = re.compile(rb'"id"\s*:\s*(\d{1,18}|"[\w.:-]{1,80}")')
_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600


class Wire:
    """Has as much of `anyio.AsyncFile` as the SDK's stdio transport uses."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        _divert_standard_streams()
        self._lines: asyncio.Queue[str] = asyncio.Queue()

    async def lines(self, before_end: Callable[[], Awaitable[None]]) -> AsyncIterator[str]:
        # A daemon, because a read that is waiting for input cannot be cancelled.
        threading.Thread(target=self._read, args=[asyncio.get_running_loop()], name="stdin", daemon=True).start()
        while line := await self._lines.get():
            yield line
        await before_end()

    async def write(self, line: str) -> None:
        await asyncio.to_thread(self._write, line)

    async def flush(self) -> None:
        """Each write flushes."""

    def _write(self, line: str) -> None:
        # If the client has gone, its end of the input is closed too, which ends the server.
        with suppress(OSError):
            self._output.write(line.encode())
            self._output.flush()

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            try:
                while line := self._input.readline(limits.MESSAGE_BYTES):
                    if len(line) < limits.MESSAGE_BYTES or line.endswith(b"\n"):
                        self._pass_on(loop, line.decode("utf-8-sig", errors="replace"))
                    else:
                        self._refuse(line[:200])
            finally:
                loop.call_soon_threadsafe(self._lines.put_nowait, "")

    def _pass_on(self, loop: asyncio.AbstractEventLoop, line: str) -> None:
        if not line.strip():
            return
        problem = _problem_with(line)
        if problem:
            self._answer("null", *problem)
        else:
            loop.call_soon_threadsafe(self._lines.put_nowait, line)

    def _answer(self, id: str, code: int, message: str) -> None:
        error = compact_json({"code": code, "message": message})
        self._write(f'{{"jsonrpc":"2.0","id":{id},"error":{error}}}\n')

    def _refuse(self, start: bytes) -> None:
        """Skip the rest of an oversized message. Clients put the id at one end or the other."""
        end = b""
        while not end.endswith(b"\n") and (more := self._input.readline(1_000_000)):
            end = (end + more)[-200:]
        found = _REQUEST_ID.findall(start.partition(b'"params"')[0]) or _REQUEST_ID.findall(end) or [b"null"]
        message = f"The message is over {limits.MESSAGE_BYTES:,} bytes; split it."
        self._answer(found[-1].decode(), _INVALID_REQUEST, message)


def _problem_with(line: str) -> tuple[int, str] | None:
    """The error for a line that the SDK would drop in silence, because it is not even a bad request."""
    try:
        # Only the keys of the outermost object matter, so the others are let go at once.
        keys = json.loads(line, object_hook=frozenset)
    except json.JSONDecodeError:
        return _PARSE_ERROR, "Parse error: send each message as one line of JSON."
    except (ValueError, RecursionError):
        return None
    if isinstance(keys, frozenset) and keys & {"method", "result", "error"}:
        return None
    return _INVALID_REQUEST, "Invalid request: send one JSON-RPC object on each line."


def _divert_standard_streams() -> None:
    # On Windows, a read that waits on the standard input stalls the loading of some libraries.
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if sys.platform == "win32":
        from mcp.os.win32.utilities import rebind_std_handle_to_fd

        rebind_std_handle_to_fd(0)
        rebind_std_handle_to_fd(1)
