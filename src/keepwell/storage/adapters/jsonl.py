"""`jsonl://FOLDER`: a readable file for each namespace, and an index beside them that can be deleted."""

import asyncio
import json
import logging
import os
import re
import shutil
import zlib
from array import array
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, TypeVar

import filelock

from keepwell import atomic
from keepwell.errors import StoreError
from keepwell.keys import compact_json, digest
from keepwell.model import Commit, commit_of
from keepwell.storage import index_cache, sqlite_file
from keepwell.storage.database import Database
from keepwell.storage.ports import LOG_FORMAT, Log, check_format
from keepwell.storage.urls import folder_of

T = TypeVar("T")
logger = logging.getLogger(__name__)


_CHECKSUM_LENGTH = len('{"crc32":"00000000",')
# Enough of a line to hold its checksum, number and nonce.
_OPENING_LENGTH = 100

_REMEMBERED_FILES = 1024
_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)\Z)[a-z0-9][a-z0-9_-]{0,79}")


class JsonlLog(Log):
    def __init__(self, url: str) -> None:
        self.folder = folder_of(url)
        self.marker = self.folder / "keepwell.json"
        self.location = f"jsonl://{self.folder}"
        self._lock = filelock.FileLock(self.folder / ".lock", sqlite_file.WAIT_SECONDS, mode=0o600, poll_interval=0.001)
        self._task_lock = asyncio.Lock()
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
        # `_check_folder` does this before every use.
        return True

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    async def open_index(self) -> Database:
        if self._is_read_only:
            return await Database(None).open()
        async with self.turn(""):
            return await index_cache.open_cache(self.folder / ".index.db")

    @asynccontextmanager
    async def turn(self, namespace: str) -> AsyncIterator[None]:
        async with self._task_lock:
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
            names = {path: _namespace_in(path) for path in _log_files(self.folder)}
            return sorted(name for path, name in names.items() if name and file_name(name) == path.name)

        return await self._locked(find)

    async def replace_files(self, other: Path, previous: Path) -> None:
        """Move in the files of another folder on this disk. The present files become a store in `previous`."""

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
            _write_whole(self.marker, [b'{"format": %d}\n' % LOG_FORMAT])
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


class JsonlFile:
    """One namespace's file, with a commit and its checksum on each line. Use it under the folder's lock.

    It remembers where each line starts, so that only what other processes have added needs reading.
    """

    _last_nonce: str

    def __init__(self, path: Path, namespace: str) -> None:
        self._path, self._namespace = path, namespace
        self._forget()

    def append(self, commit: Commit) -> bool:
        line = _encode(self._namespace, commit)
        if commit.seq != self._refresh() + 1:
            return False
        with open(self._path, "ab+", buffering=0, opener=_open_private) as file:
            end = self._starts[-1]
            if file.seek(0, os.SEEK_END) > end:
                logger.warning("Dropping the unfinished last line of %s.", self._path)
                file.truncate(end)
            if end:
                file.seek(end - 1)
                line = line if file.read(1) == b"\n" else b"\n" + line
            try:
                unwritten = memoryview(line)
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
                atomic.sync_descriptor(file.fileno())
                if not end:
                    atomic.sync_folder(self._path.parent)
            except OSError:
                # The caller hears that the write failed, so it must not turn up later.
                file.truncate(end)
                raise
        return True

    def read(self, after: int, limit: int) -> list[Commit]:
        last = min(self._refresh(), after + limit)
        return [self._decode(line, seq) for seq, line in self._lines(after + 1, last)]

    def nonces(self, after: int, limit: int) -> list[str]:
        head = self._refresh()
        if after + 1 == head:
            self._last_nonce = self._last_nonce or self.read(after, 1)[0].nonce
            return [self._last_nonce]
        return [commit.nonce for commit in self.read(after, limit)]

    def blank(self, refs: Sequence[int]) -> None:
        head, gone = self._refresh(), set(refs)
        changed: dict[int, bytes] = {}
        for seq in {commit_of(ref) for ref in gone if 0 < commit_of(ref) <= head}:
            (commit,) = self.read(seq - 1, 1)
            if gone & commit.bodies.keys():
                kept = {ref: body for ref, body in commit.bodies.items() if ref not in gone}
                changed[seq] = _encode(self._namespace, replace(commit, bodies=kept))
        if changed:
            _write_whole(self._path, (changed.get(seq, line) for seq, line in self._lines(1, head)))
            self._forget()

    def _forget(self) -> None:
        # The offset of each line, then the end of the last.
        self._starts = array("q", [0])
        self._last_opening = b""
        self._last_nonce = ""

    def _refresh(self) -> int:
        """Check the lines that are new, and return how many commits there are."""
        if not self._path.exists():
            self._forget()
            return 0
        with self._path.open("rb") as file:
            if not self._ends_as_remembered(file):
                self._forget()
            file.seek(self._starts[-1])
            for line in file:
                seq = len(self._starts)
                if not _is_sound(line, seq):
                    # A crash leaves a line cut short, or with holes where blocks never reached the disk.
                    is_torn = not line.endswith(b"\n") or b"\0" in line
                    if (is_torn or line.isspace()) and not any(rest.strip() for rest in file):
                        break
                    raise self._damage(seq)
                self._starts.append(self._starts[-1] + len(line))
                self._last_opening, self._last_nonce = line[:_OPENING_LENGTH], ""
        return len(self._starts) - 1

    def _ends_as_remembered(self, file: BinaryIO) -> bool:
        """Blanking by another process changes or moves the last line."""
        if len(self._starts) == 1:
            return True
        file.seek(self._starts[-2])
        opening = file.read(len(self._last_opening))
        file.seek(self._starts[-1] - 1)
        return opening == self._last_opening and file.read(1) == b"\n"

    def _lines(self, first: int, last: int) -> Iterator[tuple[int, bytes]]:
        if first <= last:
            with self._path.open("rb") as file:
                file.seek(self._starts[first - 1])
                for seq in range(first, last + 1):
                    yield seq, file.readline()

    def _decode(self, line: bytes, seq: int) -> Commit:
        if not _is_sound(line, seq):
            raise self._damage(seq)
        values = json.loads(line)
        bodies = {
            int(ref): body if isinstance(body, str) else compact_json(body) for ref, body in values["bodies"].items()
        }
        return Commit.from_header(seq, compact_json(values["header"]), bodies)

    def _damage(self, line: int) -> StoreError:
        return StoreError(f"The store is damaged at line {line} of {self._path}; restore that file from a backup.")


def file_name(namespace: str) -> str:
    """A name that every file system keeps apart from all others, whatever it makes of case and accents."""
    if _PLAIN_NAME.fullmatch(namespace):
        return f"{namespace}.jsonl"
    hint = "-".join(re.findall(r"[a-z0-9]+", namespace.lower()))[:40]
    return f"{hint}+{digest(namespace)}.jsonl"


def _log_files(folder: Path) -> list[Path]:
    # Other programs leave their own files in folders, such as macOS's "._default.jsonl".
    return [path for path in folder.glob("*.jsonl") if re.fullmatch(r"[a-z0-9_+-]+", path.stem)]


def _namespace_in(path: Path) -> str | None:
    """The namespace that a file's first line names. None if the file holds no commit."""
    with path.open("rb") as file:
        line = file.readline()
    if _is_sound(line, 1):
        return str(json.loads(line)["namespace"])
    # This raises if the line is damaged, and not if a crash only cut it short.
    JsonlFile(path, "").read(0, 1)
    return None


def _write_whole(path: Path, lines: Iterable[bytes]) -> None:
    """Replace a file so that a crash leaves the old one or the new one."""
    # One name for the whole folder, so that the next erase overwrites whatever a crash left in it.
    with atomic.replacing(path, ".partial") as partial, partial.open("wb") as file:
        file.writelines(lines)


def _encode(namespace: str, commit: Commit) -> bytes:
    bodies = ",".join(f'"{ref}":{_readable(body)}' for ref, body in commit.bodies.items())
    rest = (
        f'"seq":{commit.seq},"header":{commit.header()},"namespace":{compact_json(namespace)},"bodies":{{{bodies}}}}}'
    ).encode()
    return _checksum(rest) + rest + b"\n"


def _readable(body: str) -> str:
    """The body as an object if it reads back as the same text, else as a string."""
    with suppress(ValueError):
        if body.startswith("{") and compact_json(json.loads(body)) == body:
            return body
    return compact_json(body)


def _checksum(rest: bytes) -> bytes:
    return b'{"crc32":"%08x",' % zlib.crc32(rest)


def _is_sound(line: bytes, seq: int) -> bool:
    # Git and editors change line endings, which does no harm.
    rest = line[_CHECKSUM_LENGTH:].rstrip(b"\r\n")
    return rest.startswith(b'"seq":%d,' % seq) and line.startswith(_checksum(rest))


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
