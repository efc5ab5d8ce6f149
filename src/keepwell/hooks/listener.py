"""A running server's end of the channel that `channel.py` describes."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from keepwell.errors import KeepwellError
from keepwell.hooks import channel, clients, handling
from keepwell.hooks.handling import Invocation
from keepwell.hooks.session_state import is_new_warning
from keepwell.memory import Memory

logger = logging.getLogger(__name__)

# A newer socket may belong to a server that is about to listen.
_ABANDONED_SECONDS = 5


@asynccontextmanager
async def hooks(memory: Memory) -> AsyncIterator[None]:
    """Answer the owner's hooks during the block. If the server cannot listen, each hook opens the store itself."""
    async with AsyncExitStack() as stack:
        folder = _private_folder()
        if folder and memory.settings.is_configured and not memory.settings.store.startswith("memory://"):
            path = folder / f"{channel.prefix()}{secrets.token_hex(4)}"
            try:
                await asyncio.to_thread(_remove_abandoned, folder)
                server = await _listen(memory, path)
                stack.callback(_remove, path)
                stack.callback(server.close)
                path.chmod(0o600)
            except OSError as error:
                logger.warning("Hooks cannot reach this server, and will be slower: %s.", error.strerror)
        yield


async def _listen(memory: Memory, path: Path) -> asyncio.Server:
    if channel.HAS_UNIX_SOCKETS:
        return await asyncio.start_unix_server(partial(_answer, memory), path)
    hooks_secret, servers_secret = secrets.token_hex(16).encode(), secrets.token_hex(16).encode()

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            given = await asyncio.wait_for(reader.readline(), _ABANDONED_SECONDS)
            if secrets.compare_digest(given.strip(), hooks_secret):
                writer.write(servers_secret)
                await _answer(memory, reader, writer)

    server = await asyncio.start_server(admit, "127.0.0.1", 0)
    path.write_bytes(b"%d %s %s" % (server.sockets[0].getsockname()[1], hooks_secret, servers_secret))
    return server


def _remove(path: Path) -> None:
    # Windows cannot delete the file while a hook reads it. The next server then removes it.
    with suppress(OSError):
        path.unlink()


def _private_folder() -> Path | None:
    place = channel.folder()
    if place is None:
        return None
    with suppress(OSError):
        Path(place).mkdir(mode=0o700, parents=True)
    # Check again, because another user may have made the folder first.
    if channel.folder() is None or not Path(place).is_dir():
        return None
    return Path(place)


def _remove_abandoned(folder: Path) -> None:
    """Remove the sockets of servers that were killed."""
    for path in folder.iterdir():
        with suppress(OSError, ValueError):
            try:
                channel.connect(str(path)).close()
            except ConnectionRefusedError:
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()


async def _answer(memory: Memory, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer one hook. On any error it gets no reply, so it does the work itself and reports its own failure."""
    try:
        greeting = json.loads(await reader.readline())
        call = Invocation(greeting["environ"], greeting["folder"], **greeting["options"])
        if not _is_same_store(memory, call):
            return
        writer.write(channel.ACCEPTED)
        event = clients.parse(await reader.read(), call.environ, call.folder)
        stdout, stderr = await _reply(memory, event, call)
        writer.write(json.dumps({"stdout": stdout, "stderr": stderr}).encode())
        await writer.drain()
    except (KeepwellError, OSError, ValueError, LookupError, TypeError) as error:
        logger.debug("A hook was left to work alone after a %s.", type(error).__name__)
    finally:
        writer.close()


async def _reply(memory: Memory, event: clients.HookEvent | None, call: Invocation) -> tuple[str, str]:
    """Return what the hook should print on its standard output and its standard error."""
    if event is None:
        return "", ""
    settings = handling.settings_for(event, call)
    if settings is None:
        return "", ""
    try:
        async with asyncio.timeout(clients.SECONDS_ALLOWED[event.moment]):
            stdout, notice = await handling.handle(replace(memory, settings=settings), event)
    except TimeoutError:
        stdout, notice = "", clients.OUT_OF_TIME
    is_new = bool(notice) and await asyncio.to_thread(is_new_warning, event.session, notice)
    if is_new:
        return stdout, f"keepwell: {notice}\n"
    return stdout, ""


def _is_same_store(memory: Memory, call: Invocation) -> bool:
    store = call.store_in_use()
    if "://" in store:
        return store == memory.settings.store and (call.folder == str(Path.cwd()) or not _is_relative(store))
    return str((call.folder / Path(store).expanduser()).resolve()) == memory.store.log.location


def _is_relative(url: str) -> bool:
    scheme, _, place = url.partition("://")
    return scheme.lower() == "jsonl" and not place.startswith(("/", "~"))
