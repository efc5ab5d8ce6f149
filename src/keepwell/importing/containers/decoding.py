"""From bytes to text, whatever the line ends."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import charset_normalizer

from keepwell.errors import InvalidInput
from keepwell.importing import limits
from keepwell.importing.containers.files import File

_SAMPLE_LINES = 200


@contextmanager
def open_text(file: File) -> Iterator[IO[str]]:
    """The file's text. A damaged character comes as U+FFFD."""
    file.encoding = file.encoding or _find_encoding(file)
    with file.open() as stream, io.TextIOWrapper(stream, file.encoding, errors="replace") as text:
        try:
            yield text
        except UnicodeError:
            raise InvalidInput(f"Cannot import {file}: it is not {file.encoding}; pass another --encoding.") from None


def head_text(file: File, size: int = 65_536) -> str:
    """The first characters."""
    with open_text(file) as text:
        return text.read(size)


def lines(file: File) -> Iterator[str]:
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


def count_damaged(file: File) -> int:
    """How many characters cannot be read, or were lost before."""
    with open_text(file) as text:
        return sum(piece.count("\ufffd") for piece in iter(lambda: text.read(1 << 18), ""))


def _find_encoding(file: File) -> str:
    # Unicode shows itself. Statistics would take a short note for Chinese in UTF-16.
    encoding = json.detect_encoding(file.head(4))
    chunk = next((chunk for chunk in file.chunks() if not chunk.isascii()), b"")
    sample = b"\n".join([line for line in chunk.splitlines() if not line.isascii()][:_SAMPLE_LINES])
    if encoding != "utf-8" or _is_mostly_utf8(sample):
        return encoding
    match = charset_normalizer.from_bytes(sample, cp_isolation=["cp1252"], threshold=1).best()
    if match is None:
        raise InvalidInput(f"Cannot import {file}: its text encoding is unknown; pass --encoding, or save it as UTF-8.")
    file.notices.append(f"{file} is not UTF-8 and was read as Windows-1252; if its letters are wrong, pass --encoding.")
    return match.encoding


def _is_mostly_utf8(sample: bytes) -> bool:
    """A file that was cut short or patched still is."""
    sound = sample.decode(errors="ignore")
    return len(sample) - len(sound.encode()) <= sum(not character.isascii() for character in sound)
