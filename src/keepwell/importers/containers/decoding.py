"""From bytes to text, whatever the encoding and the line ends."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from keepwell.errors import InvalidInput
from keepwell.importers import limits
from keepwell.importers.containers.files import File, UnknownFormat

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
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
_HIGH_BYTES = re.compile(b"[\x80-\xff]+")


@contextmanager
def open_text(file: File) -> Iterator[IO[str]]:
    file.encoding = file.encoding or _find_encoding(file)
    with file.open() as stream, io.TextIOWrapper(stream, file.encoding, errors="replace") as text:
        yield text


def head_text(file: File, size: int = 65_536) -> str:
    with open_text(file) as text:
        return text.read(size)


def lines(file: File) -> Iterator[str]:
    with open_text(file) as text:
        for number, line in enumerate(iter(lambda: text.readline(limits.RECORD_CHARS + 1), ""), 1):
            if len(line) > limits.RECORD_CHARS:
                raise InvalidInput(
                    f"Cannot import {file}: line {number} is over the limit of {limits.RECORD_CHARS:,} characters; "
                    "remove or split it."
                )
            # Files that were joined have a byte order mark in the middle.
            yield line.lstrip("\ufeff")


def _find_encoding(file: File) -> str:
    head = file.head(4096)
    for signature, what in _SIGNATURES.items():
        if head.startswith(signature):
            raise UnknownFormat(file, what)
    declared = next((name for mark, name in _BYTE_ORDER_MARKS if head.startswith(mark)), None) or _unmarked_utf16(head)
    sample = head.decode(declared or "utf-8", "replace")
    if len(_CONTROL.findall(sample)) > 2 + len(sample) // 50:
        raise UnknownFormat(file, "a binary file")
    # The whole file decides, because the first accent may come late.
    decoder = codecs.getincrementaldecoder(declared or "utf-8")("replace")
    sound = broken = 0
    evidence = b""
    for chunk in file.chunks():
        try:
            text = decoder.decode(chunk)
        except UnicodeError:
            raise UnknownFormat(file, "a binary file") from None
        if not text.isascii():
            replaced = text.count("\ufffd") - chunk.count("\ufffd".encode())
            broken += replaced
            sound += len(text) - len(text.encode("ascii", "ignore")) - replaced
            evidence = evidence or (chunk if replaced > 0 else b"")
    if broken > sound and not declared:
        return _legacy_encoding(file, evidence)
    if broken > 0:
        file.notices.append(f"{file} has {broken:,} damaged characters, which came in as \ufffd.")
    return declared or "utf-8"


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _legacy_encoding(file: File, evidence: bytes) -> str:
    # Western accents stand alone among plain letters; other scripts come in long runs.
    runs = [len(run) for run in _HIGH_BYTES.findall(evidence)]
    if sum(length > 2 for length in runs) > len(runs) / 20 or "\ufffd" in evidence.decode("cp1252", "replace"):
        raise InvalidInput(f"Cannot import {file}: its text encoding is unknown; save it as UTF-8.")
    file.notices.append(f"{file} is not UTF-8 and was read as Windows-1252; check its accented letters.")
    return "cp1252"
