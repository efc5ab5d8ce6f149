"""`jsonl://FOLDER`: a readable file for each namespace, and an index beside them that can be deleted."""

import asyncio
import json
import logging
import re
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import filelock

from keepwell.errors import StoreError
from keepwell.keys import digest
from keepwell.model import Commit
from keepwell.storage import sqlite_file
from keepwell.storage.adapters.jsonl_file import JsonlFile, namespace_in, write_whole
from keepwell.storage.database import Database
from keepwell.storage.ports import LOG_FORMAT, Log, check_format
from keepwell.storage.urls import folder_of

T = TypeVar("T")
logger = logging.getLogger(__name__)

_WAIT_SECONDS = 45
_REMEMBERED_FILES = 1024
_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)\Z)[a-z0-9][a-z0-9_-]{0,79}")


def file_name(namespace: str) -> str:
    """A name that every file system keeps apart from all others, whatever it makes of case and accents."""
    if _PLAIN_NAME.fullmatch(namespace):
        return f"{namespace}.jsonl"
    hint = "-".join(re.findall(r"[a-z0-9]+", namespace.lower()))[:40]
    return f"{hint}+{digest(namespace)}.jsonl"


class JsonlLog(Log):
    def __init__(self, url: str) -> None:
        self.folder = folder_of(url)
        self.marker = self.folder / "keepwell.json"
        self.location = f"jsonl://{self.folder}"
        self._lock = filelock.FileLock(self.folder / ".lock", _WAIT_SECONDS, mode=0o600, poll_interval=0.001)
        self._turn = asyncio.Lock()
        self._file = lru_cache(_REMEMBERED_FILES)(lambda name: JsonlFile(self.folder / file_name(name), name))

    async def open(self) -> None:
        if self.folder.is_file():
            raise StoreError(f"Cannot use the store {self.location}: it is a file; name a folder.")
        # The lock belongs to a thread, so one thread does all the work.
        self._thread = ThreadPoolExecutor(1, "keepwell-jsonl")
        try:
            await self._on_thread(lambda: self.folder.mkdir(mode=0o700, parents=True, exist_ok=True))
            await self._locked(self._check_folder)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    async def open_index(self) -> Database:
        path = self.folder / ".index.db"
        async with self.turn(""):
            try:
                return await Database.open_file(path)
            except StoreError as error:
                code = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF
                if code not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                    raise
            logger.warning("The index %s is damaged; building it again.", path)
            with sqlite_file.reporting_errors(path):
                for suffix in ("-wal", "-shm", ""):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)
            return await Database.open_file(path)

    @asynccontextmanager
    async def turn(self, namespace: str) -> AsyncIterator[None]:
        async with self._turn:
            try:
                await self._on_thread(self._lock.acquire)
                yield
            finally:
                # Also after a cancellation while waiting, since the thread goes on to take the lock.
                await asyncio.shield(self._on_thread(self._lock.release))

    async def append(self, namespace: str, commit: Commit) -> bool:
        return await self._locked(lambda: self._file(namespace).append(commit))

    async def read(self, namespace: str, after: int, limit: int) -> list[Commit]:
        return await self._locked(lambda: self._file(namespace).read(after, limit))

    async def nonces(self, namespace: str, after: int, limit: int) -> list[str]:
        return await self._locked(lambda: self._file(namespace).nonces(after, limit))

    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        await self._locked(lambda: self._file(namespace).blank(refs))

    async def namespaces(self) -> list[str]:
        def find() -> list[str]:
            # Other programs leave their own files in folders, such as macOS's "._default.jsonl".
            paths = [path for path in self.folder.glob("*.jsonl") if re.fullmatch(r"[a-z0-9_+-]+", path.stem)]
            return sorted(name for path in paths if (name := namespace_in(path)) and file_name(name) == path.name)

        return await self._locked(find)

    def _check_folder(self) -> None:
        marker = self.marker
        if marker.exists():
            try:
                check_format(int(json.loads(marker.read_bytes())["format"]), self.location)
            except (ValueError, KeyError, TypeError):
                raise StoreError(
                    f"Cannot use the store {self.location}: {marker.name} is damaged; restore it."
                ) from None
        elif any(self.folder.glob("*.jsonl")):
            raise StoreError(
                f"Cannot use the store {self.location}: it has .jsonl files but no {marker.name}; name an empty "
                "folder, and try `keepwell import` on those files."
            )
        else:
            write_whole(marker, [b'{"format": %d}\n' % LOG_FORMAT])

    async def _locked(self, work: Callable[[], T]) -> T:
        def locked() -> T:
            with self._lock:
                return work()

        return await self._on_thread(locked)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        with sqlite_file.reporting_errors(self.folder):
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
