"""From bytes to text, whatever the line ends."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import charset_normalizer

from keepwell.errors import InvalidInput
from keepwell.importing import limits
from keepwell.importing.containers.files import SourceFile, UnknownFormat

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
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a]")


@contextmanager
def open_text(file: SourceFile) -> Iterator[IO[str]]:
    """The file's text. A damaged character comes as U+FFFD."""
    file.encoding = file.encoding or _find_encoding(file)
    with file.open() as stream, io.TextIOWrapper(stream, file.encoding, errors="replace") as text:
        try:
            yield text
        except UnicodeError:
            raise InvalidInput(f"Cannot import {file}: it is not {file.encoding}; pass another --encoding.") from None


def head_text(file: SourceFile, size: int = 65_536) -> str:
    """The first characters."""
    with open_text(file) as text:
        return text.read(size)


def lines(file: SourceFile) -> Iterator[str]:
    """Each line, ending in a plain newline."""
    with open_text(file) as text:
        for number, line in enumerate(iter(lambda: text.readline(limits.RECORD_CHARS + 1), ""), 1):
            if len(line) > limits.RECORD_CHARS:
                raise InvalidInput(
                    f"Cannot import {file}: line {number} is over the limit of {limits.RECORD_CHARS:,} characters; "
                    "remove or split it."
                )
            # Files that were joined have a byte order mark in the middle.
            yield line.lstrip("\ufeff")


def count_damaged(file: SourceFile) -> int:
    """How many characters cannot be read, or were lost before."""
    with open_text(file) as text:
        return sum(piece.count("\ufffd") for piece in iter(lambda: text.read(1 << 18), ""))


def _find_encoding(file: SourceFile) -> str:
    sample = _sample(file)
    # Statistics take some sound UTF-8, such as a transcript full of symbols, for Windows-1252.
    with suppress(UnicodeDecodeError):
        sample.decode()
        return "utf_8_sig"
    match = charset_normalizer.from_bytes(sample, cp_isolation=["utf_16", "utf_32", "cp1252"]).best()
    if match is None:
        raise InvalidInput(f"Cannot import {file}: its text encoding is unknown; pass --encoding, or save it as UTF-8.")
    if match.encoding == "cp1252":
        file.notices.append(f"{file} is not UTF-8 and was read as Windows-1252; if that is wrong, pass --encoding.")
    return match.encoding


def _sample(file: SourceFile) -> bytes:
    """The first megabyte that is not all ASCII, since a file may be too large to hold."""
    chunks = file.chunks()
    chunk = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    if next(chunks, None) is None:
        return chunk
    # No character is cut in two after an ASCII byte, at a multiple of four.
    return chunk[: next((end for end in range(len(chunk), 0, -4) if chunk[end - 1] < 0x80), None)]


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
