"""What Chroma and mem0 have in common: a blocking client, on a server or on a folder that one process may open."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import filelock

from keepwell.errors import KeepwellError, StoreUnavailable, needs_extra
from keepwell.storage.ports import VectorStore
from keepwell.storage.urls import Place

T = TypeVar("T")

# Keepwell's collections start with this, so that an import can tell them from the user's own.
COLLECTION_PREFIX = "keepwell-vectors-"
_WAIT_SECONDS = 30
_POLL_SECONDS = 0.2
_BATCH = 1_000


def require(module: str, *, extra: str) -> None:
    """Report a missing extra at once, without the seconds that importing it takes."""
    with needs_extra(extra):
        if find_spec(module) is None:
            raise ModuleNotFoundError(module)


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


class BlockingVectors(VectorStore):
    """Connects on first use. Opening a folder is slow, so it is kept until another process asks for it."""

    def __init__(self, url: str) -> None:
        self._place = Place(url)
        self._client: Any = None
        self._thread: ThreadPoolExecutor | None = None
        self._lock: filelock.BaseFileLock | None = None
        self._watcher: asyncio.Task[None] | None = None

    @abstractmethod
    def _connect(self) -> Any:
        """A client that has a `close` method."""

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        thread, self._thread, self._watcher = self._thread, None, None
        if thread:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(thread.submit(self._disconnect)), _WAIT_SECONDS)
            thread.shutdown(wait=False)

    async def _run(self, work: Callable[[Any], T]) -> T:
        def connected() -> T:
            try:
                if self._client is None:
                    if self._place.folder:
                        self._lock_folder(self._place.folder)
                    self._client = self._connect()
                return work(self._client)
            except BaseException:
                self._disconnect()
                raise

        if self._thread is None:
            self._thread = ThreadPoolExecutor(1, "keepwell-vectors")
            if self._place.folder:
                self._watcher = asyncio.create_task(self._release_on_request(self._thread, self._place.folder))
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._thread.submit(connected)), _WAIT_SECONDS + 5)
        except KeepwellError:
            raise
        except Exception as error:
            # These libraries have no error class of their own for most failures, and their messages can hold the key.
            remedy = (
                "writable and no other program has it open" if self._place.folder else "running and the URL is right"
            )
            raise StoreUnavailable(
                f"Cannot use the vector store {self._place.location} ({type(error).__name__}); check that it is "
                f"{remedy}, or unset KEEPWELL_VECTORS."
            ) from None

    def _lock_folder(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(folder / ".keepwell.lock", mode=0o600)
        deadline = time.monotonic() + _WAIT_SECONDS
        while not self._lock.is_locked:
            try:
                self._lock.acquire(_POLL_SECONDS / 10, poll_interval=0.005)
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise
                _request_file(folder).touch(mode=0o600)
        with suppress(OSError):
            _request_file(folder).unlink()

    async def _release_on_request(self, thread: ThreadPoolExecutor, folder: Path) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._client is not None and _request_file(folder).exists():
                await asyncio.wrap_future(thread.submit(self._disconnect))

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        try:
            if client is not None:
                client.close()
        finally:
            if self._lock:
                self._lock.release()


def _request_file(folder: Path) -> Path:
    return folder / ".keepwell.wanted"
