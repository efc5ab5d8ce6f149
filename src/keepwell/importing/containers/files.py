"""Listing the files in a folder or zip, and reading them as bytes or as text.

A zip is read in place and never unpacked, so a name inside it cannot become a path on the disk.
"""

import codecs
import gzip
import io
import math
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, cast

import charset_normalizer

from keepwell.errors import InvalidInput
from keepwell.importing import items

# Tool output, subagents' chatter, and other programs' own folders.
_IGNORED_FOLDERS = frozenset(
    {"tool-results", "subagents", "node_modules", "__MACOSX", "__pycache__", ".git", ".venv", ".obsidian", ".trash"}
)
_OFFICE_PARTS = {"xl/workbook.xml": "an Excel workbook", "[Content_Types].xml": "an Office document"}
_READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, UnicodeDecodeError)

_SIGNATURES = {
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"{\\rtf": "rich text (RTF)",
    b"PK\x03\x04": "a zip inside another archive",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# charset-normalizer's usual limit. Almost any bytes decode as Windows-1252, so the result must also look like text.
_GARBLED = 0.2
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a]")


class UnknownFormat(InvalidInput):
    """Keepwell cannot read the file. In a folder or zip it is only skipped, since those hold other files too."""

    def __init__(self, name: object, what: str = "not in a format that Keepwell reads") -> None:
        super().__init__(f"Cannot import {name}: it is {what}; `keepwell import --help` lists the formats.")


@dataclass(eq=False)
class SourceFile:
    # The path from the imported folder, starting with that folder's own name.
    path: PurePosixPath
    size: int
    open_raw: Callable[[], IO[bytes]]
    on_disk: Path | None = None
    # The full path, with `~` for the home folder. A later import recognises the file by it.
    location: str = ""
    # All files of the folder or zip; empty for a file that was named by itself.
    collection: Mapping[PurePosixPath, "SourceFile"] = field(default_factory=dict, repr=False)
    # As the user gave it, or as `open_text` found it.
    encoding: str | None = None
    # How to read a date like 03/04/2025, if the user has said or the file shows it.
    day_first: bool | None = None
    notices: list[str] = field(default_factory=list)
    # Its size once unpacked, if it is gzip.
    unpacked: int = 0
    _reading: IO[bytes] | None = None

    def __str__(self) -> str:
        return "".join(character if character.isprintable() else "?" for character in str(self.path))

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def position(self) -> int:
        """How many of its `size` bytes have been read."""
        if self._reading and not self._reading.closed:
            return self._reading.tell()
        return self.size

    def beside(self, name: str) -> "SourceFile | None":
        return self.collection.get(self.path.parent / name)

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, unpacked if they are gzip."""
        with _reporting_errors(self), self.open_raw() as raw:
            self._reading = raw
            is_packed = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if is_packed else raw

    def check_size(self) -> None:
        """Raise if it is gzip and unpacks too far, before anything is made of it."""
        for _ in self.chunks():
            pass

    def chunks(self) -> Iterator[bytes]:
        """Yield all the bytes. Gzip does not state its unpacked size, so the limit is checked while reading."""
        total = 0
        with self.open() as stream:
            while chunk := stream.read(1 << 20):
                total += len(chunk)
                if total > self.size:
                    self.unpacked = total
                    check_unpacked(self, total, self.position)
                yield chunk


def files_at(
    path: Path, resources: ExitStack, is_wanted: Callable[[SourceFile], bool], ignored: Counter[str]
) -> list[SourceFile]:
    """List the files at a path. Only wanted files count towards a zip's limit. `ignored` counts those not listed."""
    name = PurePosixPath(Path(os.path.abspath(path)).name)  # noqa: PTH100 (a link keeps its own name)
    with _reporting_errors(name):
        if path.is_dir():
            return _collect(name, _in_folder(path, name, ignored))
        if not path.exists():
            raise InvalidInput(f"Cannot import {path}: there is no such file or folder.")
        if not path.is_file():
            raise InvalidInput(f"Cannot import {path}: it is a pipe or a device; save its content to a file first.")
        file = _on_disk(path, name)
        if file.head(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return [file]
        archive = resources.enter_context(zipfile.ZipFile(path))
        files = _collect(name, _in_zip(archive, name, file.location, ignored))
        check_unpacked(name, sum(member.size for member in files if is_wanted(member)), file.size)
        return files


def check_unpacked(name: object, unpacked: int, packed: int) -> None:
    if unpacked > items.UNPACKED_BYTES:
        problem = f"over {items.UNPACKED_BYTES / 1e9:g} GB"
    elif unpacked > items.UNPACKED_BYTES_AT_ANY_RATIO and unpacked > items.UNPACKED_RATIO * packed:
        problem = f"over {items.UNPACKED_RATIO} times its size"
    else:
        return
    raise InvalidInput(
        f"Cannot import {name}: it unpacks to {problem}, which is the limit; if you trust it, unpack it first."
    )


@contextmanager
def open_text(file: SourceFile) -> Iterator[IO[str]]:
    """Open the file as text. A damaged character is read as U+FFFD."""
    file.encoding = file.encoding or _find_encoding(file)
    with file.open() as stream, io.TextIOWrapper(stream, file.encoding, errors="replace") as text:
        try:
            yield text
        except UnicodeError:
            raise InvalidInput(f"Cannot import {file}: it is not {file.encoding}; pass another --encoding.") from None


def head_text(file: SourceFile, size: int = 65_536) -> str:
    with open_text(file) as text:
        return text.read(size)


def lines(file: SourceFile) -> Iterator[str]:
    """Each line, ending in a plain newline."""
    with open_text(file) as text:
        for number, line in enumerate(iter(lambda: text.readline(items.RECORD_CHARS + 1), ""), 1):
            if len(line) > items.RECORD_CHARS:
                raise InvalidInput(
                    f"Cannot import {file}: line {number} is over the limit of {items.RECORD_CHARS:,} characters; "
                    "remove or split it."
                )
            # Files that were joined have a byte order mark in the middle.
            yield line.lstrip("\ufeff")


def count_damaged(file: SourceFile) -> int:
    """How many characters cannot be read, or were lost before."""
    with open_text(file) as text:
        return sum(piece.count("\ufffd") for piece in iter(lambda: text.read(1 << 18), ""))


def refuse_binary(file: SourceFile) -> None:
    """Raise `UnknownFormat` if the file is not text."""
    head = file.head(4096)
    for signature, what in _SIGNATURES.items():
        if head.startswith(signature):
            raise UnknownFormat(file, what)
    is_marked = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    sample = head_text(file, 4096) if is_marked or file.encoding else head.decode("latin-1")
    if len(_CONTROL.findall(sample)) > 2 + len(sample) // 50:
        raise UnknownFormat(file, "a binary file, or text that needs --encoding")


def _collect(name: PurePosixPath, found: Iterator[SourceFile]) -> list[SourceFile]:
    collection: dict[PurePosixPath, SourceFile] = {}
    for file in found:
        file.collection = collection
        collection[file.path] = file
        if len(collection) > items.FILES:
            raise InvalidInput(f"Cannot import {name}: it holds over {items.FILES:,} files; import a part of it.")
    return [collection[path] for path in sorted(collection, key=lambda path: (len(path.parts), path))]


def _on_disk(path: Path, name: PurePosixPath) -> SourceFile:
    return SourceFile(name, path.stat().st_size, lambda: path.open("rb"), path, _location(path))


def _location(path: Path) -> str:
    whole, home = path.resolve(), Path(os.path.expanduser("~"))  # noqa: PTH111 (never raises)
    if whole.is_relative_to(home):
        return f"~/{whole.relative_to(home).as_posix()}"
    return whole.as_posix()


def _in_folder(root: Path, name: PurePosixPath, ignored: Counter[str]) -> Iterator[SourceFile]:
    def fail(error: OSError) -> None:
        raise InvalidInput(f"Cannot list {error.filename}: {error.strerror}; move it away or allow reading it.")

    for folder, folders, names in os.walk(root, onerror=fail):
        ignored.update(f"{each} folders" for each in folders if each in _IGNORED_FOLDERS)
        ignored.update("hidden files" for each in names if each.startswith("."))
        folders[:] = [each for each in folders if each not in _IGNORED_FOLDERS]
        for path in (Path(folder, each) for each in names if not each.startswith(".")):
            if path.is_file():
                yield _on_disk(path, name / path.relative_to(root).as_posix())


def _in_zip(
    archive: zipfile.ZipFile, name: PurePosixPath, location: str, ignored: Counter[str]
) -> Iterator[SourceFile]:
    for part, what in _OFFICE_PARTS.items():
        if part in archive.NameToInfo:
            raise InvalidInput(f"Cannot import {name}: it is {what}; save it as CSV or plain text first.")
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if member.filename.endswith("/"):
            continue
        folders = _IGNORED_FOLDERS.intersection(path.parts)
        if folders or path.name.startswith("."):
            ignored[f"files in {min(folders)} folders" if folders else "hidden files"] += 1
            continue
        # zipfile unpacks the other methods in steps of any size, so no limit could hold for them.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidInput(
                f"Cannot import {name}: it has a password or unusual compression; unpack it and import the folder."
            )
        yield SourceFile(name / path, member.file_size, partial(archive.open, member), location=f"{location}/{path}")


@contextmanager
def _reporting_errors(name: object) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InvalidInput(f"Cannot read {name}: {reason}; check the file, or export it again.") from error


def _find_encoding(file: SourceFile) -> str:
    # With no threshold, every encoding that can decode the bytes is a match. A Unicode one is then taken over
    # Windows-1252, because the library's own ranking takes some sound UTF-8, such as text full of symbols, for that.
    matches = charset_normalizer.from_bytes(
        _sample(file), threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _GARBLED):
        raise InvalidInput(f"Cannot import {file}: its text encoding is unknown; pass --encoding, or save it as UTF-8.")
    if match.encoding == "cp1252":
        file.notices.append(f"{file} is not UTF-8 and was read as Windows-1252; if that is wrong, pass --encoding.")
    return match.encoding.replace("utf_8", "utf_8_sig")


def _sample(file: SourceFile) -> bytes:
    """Return the first megabyte that is not all ASCII, since the whole file may be too large to load."""
    chunks = file.chunks()
    chunk = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    if next(chunks, None) is None:
        return chunk
    # Cut after an ASCII byte and at a multiple of four, which splits no character in any of the encodings.
    return chunk[: next((end for end in range(len(chunk), 0, -4) if chunk[end - 1] < 0x80), None)]
