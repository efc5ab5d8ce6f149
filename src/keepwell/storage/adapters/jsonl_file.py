"""One namespace's file: a commit on each line, and each line with its checksum. Use it under the folder's lock."""

import json
import logging
import os
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from keepwell import atomic
from keepwell.errors import StoreError
from keepwell.keys import compact_json
from keepwell.model import Commit, commit_of

logger = logging.getLogger(__name__)

_CHECKSUM_LENGTH = len('{"crc32":"00000000",')
# Enough of a line to hold its checksum, number and nonce.
_OPENING_LENGTH = 100


class JsonlFile:
    """Remembers where each line starts, so that only what other processes have added needs reading."""

    _last_nonce: str

    def __init__(self, path: Path, namespace: str) -> None:
        self._path, self._namespace = path, namespace
        self._forget()

    def append(self, commit: Commit) -> bool:
        line = _encode(self._namespace, commit)
        if commit.seq != self._refresh() + 1:
            return False
        with open(self._path, "ab+", buffering=0, opener=_for_owner) as file:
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
            write_whole(self._path, (changed.get(seq, line) for seq, line in self._lines(1, head)))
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


def namespace_in(path: Path) -> str | None:
    """The namespace that a file's first line names. None if the file holds no commit."""
    with path.open("rb") as file:
        line = file.readline()
    if _is_sound(line, 1):
        return str(json.loads(line)["namespace"])
    # Tells a torn line from damage.
    JsonlFile(path, "").read(0, 1)
    return None


def write_whole(path: Path, lines: Iterable[bytes]) -> None:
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


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
