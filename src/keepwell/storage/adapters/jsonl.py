"""`jsonl://FOLDER`: a readable file for each namespace, and an index beside them that can be deleted."""

import asyncio
import json
import re
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import filelock

from keepwell import atomic
from keepwell.errors import StoreError
from keepwell.keys import digest
from keepwell.model import Commit
from keepwell.storage import kept_index, sqlite_file
from keepwell.storage.adapters.jsonl_file import JsonlFile, namespace_in, write_whole
from keepwell.storage.database import Database
from keepwell.storage.ports import LOG_FORMAT, Log, check_format
from keepwell.storage.urls import folder_of

T = TypeVar("T")

_REMEMBERED_FILES = 1024
_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)\Z)[a-z0-9][a-z0-9_-]{0,79}")


def file_name(namespace: str) -> str:
    """A name that every file system keeps apart from all others, whatever it makes of case and accents."""
    if _PLAIN_NAME.fullmatch(namespace):
        return f"{namespace}.jsonl"
    hint = "-".join(re.findall(r"[a-z0-9]+", namespace.lower()))[:40]
    return f"{hint}+{digest(namespace)}.jsonl"


def _log_files(folder: Path) -> list[Path]:
    # Other programs leave their own files in folders, such as macOS's "._default.jsonl".
    return [path for path in folder.glob("*.jsonl") if re.fullmatch(r"[a-z0-9_+-]+", path.stem)]


class JsonlLog(Log):
    def __init__(self, url: str) -> None:
        self.folder = folder_of(url)
        self.marker = self.folder / "keepwell.json"
        self.location = f"jsonl://{self.folder}"
        self._lock = filelock.FileLock(self.folder / ".lock", sqlite_file.WAIT_SECONDS, mode=0o600, poll_interval=0.001)
        self._turn = asyncio.Lock()
        self._checked_marker: tuple[int, int] | None = None
        self._file = lru_cache(_REMEMBERED_FILES)(lambda name: JsonlFile(self.folder / file_name(name), name))

    async def open(self) -> None:
        if self.folder.is_file():
            raise StoreError(f"Cannot use the store {self.location}: it is a file; name a folder.")
        self._is_read_only = self.marker.exists() and sqlite_file.is_read_only(self.marker)
        # The lock belongs to a thread, so one thread does all the work.
        self._thread = ThreadPoolExecutor(1, "keepwell-jsonl")
        try:
            await self._on_thread(lambda: self.folder.mkdir(mode=0o700, parents=True, exist_ok=True))
            await self._locked(lambda: None)
        except BaseException:
            await self.close()
            raise

    async def mark_format(self) -> bool:
        # Every use of the folder sees to it.
        return True

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    async def open_index(self) -> Database:
        if self._is_read_only:
            return await Database.open_private(in_memory=False)
        async with self.turn(""):
            return await kept_index.open_cache(self.folder / ".index.db")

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
        if self._is_read_only:
            raise sqlite_file.read_only(self.folder)
        return await self._locked(lambda: self._file(namespace).append(commit))

    async def read(self, namespace: str, after: int, limit: int) -> list[Commit]:
        return await self._locked(lambda: self._file(namespace).read(after, limit))

    async def nonces(self, namespace: str, after: int, limit: int) -> list[str]:
        return await self._locked(lambda: self._file(namespace).nonces(after, limit))

    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        if self._is_read_only:
            raise sqlite_file.read_only(self.folder)
        await self._locked(lambda: self._file(namespace).blank(refs))

    async def namespaces(self) -> list[str]:
        def find() -> list[str]:
            names = {path: namespace_in(path) for path in _log_files(self.folder)}
            return sorted(name for path, name in names.items() if name and file_name(name) == path.name)

        return await self._locked(find)

    async def replace_files(self, other: Path, previous: Path) -> None:
        """Take the files of another folder on this disk. Those that are here become a store in `previous`."""

        def replace() -> None:
            old = _log_files(self.folder)
            if old:
                previous.mkdir(mode=0o700)
                for path in [*old, self.marker]:
                    with atomic.replacing(previous / path.name) as partial:
                        shutil.copyfile(path, partial)
            for path in old:
                if not (other / path.name).exists():
                    atomic.remove(path)
            for path in _log_files(other):
                atomic.put_in_place(path, self.folder / path.name)

        await self._locked(replace)

    def _check_folder(self) -> None:
        """Before every use, since the folder can be removed or replaced under a running server."""
        if self._checked_marker is not None and self._checked_marker == self._marker_version():
            return
        found = self._read_format()
        check_format(found, self.location)
        if found < LOG_FORMAT and not self._is_read_only:
            write_whole(self.marker, [b'{"format": %d}\n' % LOG_FORMAT])
        was_removed = self._checked_marker is not None and not found
        self._checked_marker = self._marker_version()
        self._file.cache_clear()
        if was_removed:
            self.folder.chmod(0o700)
            raise StoreError(
                f"The store {self.location} was deleted or moved while Keepwell had it open, so nothing was done; the "
                "next call uses a new, empty one. To put a backup there, use `keepwell restore`."
            )

    def _marker_version(self) -> tuple[int, int] | None:
        try:
            found = self.marker.stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_mtime_ns

    def _read_format(self) -> int:
        """0 for a folder that holds no store yet."""
        name = self.marker.name
        if self.marker.exists():
            try:
                return int(json.loads(self.marker.read_bytes())["format"])
            except (ValueError, KeyError, TypeError):
                raise StoreError(f"Cannot use the store {self.location}: {name} is damaged; restore it.") from None
        if any(self.folder.glob("*.jsonl")):
            raise StoreError(
                f"Cannot use the store {self.location}: it has .jsonl files but no {name}; name an empty "
                "folder, and try `keepwell import` on those files."
            )
        return 0

    async def _locked(self, work: Callable[[], T]) -> T:
        def locked() -> T:
            with nullcontext() if self._is_read_only else self._lock:
                self._check_folder()
                return work()

        return await self._on_thread(locked)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        with sqlite_file.reporting_errors(self.folder):
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
