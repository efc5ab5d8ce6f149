"""Files that hold no text, so that the error can say what they are."""

import codecs
import re

from keepwell.importing.containers import decoding
from keepwell.importing.containers.files import File, UnknownFormat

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


def refuse(file: File) -> None:
    """Raise `UnknownFormat` if the file is not text."""
    head = file.head(4096)
    for signature, what in _SIGNATURES.items():
        if head.startswith(signature):
            raise UnknownFormat(file, what)
    is_marked = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    sample = decoding.head_text(file, 4096) if is_marked or file.encoding else head.decode("latin-1")
    if len(_CONTROL.findall(sample)) > 2 + len(sample) // 50:
        raise UnknownFormat(file, "a binary file, or text that needs --encoding")
