"""Serving a web application on a port, for the MCP server and the page alike."""

import asyncio
import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from keepwell import limits
from keepwell.errors import ConfigError

# Less than this does not count as progress, or a byte now and then would hold a connection for good.
_PROGRESS_BYTES = 1_000


def resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    if not 0 <= port <= 65_535:
        raise ConfigError(f"There is no port {port}; give --port a number from 0 to 65535.")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        raise ConfigError(f"Cannot find the address {host}; give --host an address of this machine.") from None
    family, _, _, _, address = min(found, key=lambda entry: entry[0])
    return family, address


def listen(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        place, reason = f"{address[0]} port {address[1]}", str(error.strerror).partition(" (")[0]
        raise ConfigError(f"Cannot listen on {place}: {reason}; choose another --port.") from None
    # Accepted sockets inherit it. Without it each reply waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, http=_IdleTimeoutProtocol, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=3
    )
    await uvicorn.Server(config).serve([listener])


class _IdleTimeoutProtocol(H11Protocol):
    """Ends a connection on which the client does nothing. Uvicorn does so only after a reply, until the next byte."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received >= _PROGRESS_BYTES:
            self._wait_again()
        super().data_received(data)

    def on_response_complete(self) -> None:
        if self in self.connections:
            self._wait_again()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _wait(self) -> None:
        self._received, self._unsent = 0, self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(limits.IDLE_SECONDS, self._end_if_idle)

    def _wait_again(self) -> None:
        self._timer.cancel()
        self._wait()

    def _end_if_idle(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        # A call in progress and an event stream wait for the server, and so does a body that it has not asked for.
        waits_for_server = is_answering and not unsent and (not self.cycle.more_body or self.flow.read_paused)
        if waits_for_server or unsent != self._unsent:
            self._wait()
        else:
            self.transport.abort()
