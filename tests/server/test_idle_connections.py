"""A client that does nothing loses its connection, and one that waits for the server keeps it."""

import asyncio
from contextlib import suppress

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from keepwell import limits, listening

IDLE = 0.1
POST = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n"


async def slow(request):
    await request.body()
    await asyncio.sleep(4 * IDLE)
    return PlainTextResponse("done")


@pytest.fixture
async def connection(monkeypatch):
    monkeypatch.setattr(limits, "IDLE_SECONDS", IDLE)
    with listening.listen(*listening.resolve("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(listening.serve(Starlette(routes=[Route("/", slow, methods=["POST"])]), listener))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        yield reader, writer
        writer.close()
        serving.cancel()
        await asyncio.wait([serving])


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\n", POST + b"x"], ids=["nothing", "line", "half a body"])
async def test_a_silent_client_is_dropped(connection, sent):
    reader, writer = connection
    writer.write(sent)
    assert await asyncio.wait_for(reader.read(), 30) == b""


async def test_a_byte_now_and_then_does_not_hold_it(connection):
    reader, writer = connection
    writer.write(b"GET /")
    sent = 0
    with suppress(ConnectionError):
        while not reader.at_eof() and sent < 500:
            writer.write(b"a")
            await writer.drain()
            await asyncio.sleep(IDLE / 4)
            sent += 1
    assert sent < 500


async def test_a_slow_call_is_answered(connection):
    reader, writer = connection
    writer.write(POST + b"xx" + b"G")
    assert (await asyncio.wait_for(reader.read(), 30)).endswith(b"done")
