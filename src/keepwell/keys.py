"""Canonical forms and digests, which decide whether two things are the same."""

import hashlib
import json
import re
import unicodedata
from itertools import groupby
from typing import Literal

# Runs that may be, or decompose into, combining marks. No letter does, except two half-width ones.
_LONG_RUN = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){32,}")
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def compact_json(value: object) -> str:
    """JSON with no spaces and no escapes for letters. Raises `ValueError` on NaN."""
    return _COMPACT.encode(value)


def digest(*parts: object) -> str:
    """24 hex digits that stand for these JSON values. Stores hold them, so the recipe never changes."""
    return hashlib.blake2b(compact_json(parts).encode(), digest_size=12).hexdigest()


def normalized(form: Literal["NFC", "NFKC"], text: str) -> str:
    """As `unicodedata.normalize`, which by itself takes quadratic time to put a run of combining marks in order."""
    if text.isascii():
        return text
    decomposed: Literal["NFD", "NFKD"] = "NFD" if form == "NFC" else "NFKD"

    def in_order(run: re.Match[str]) -> str:
        characters = "".join(unicodedata.normalize(decomposed, character) for character in run[0])
        groups = groupby(characters, key=lambda character: unicodedata.combining(character) > 0)
        return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)

    return unicodedata.normalize(form, _LONG_RUN.sub(in_order, text))


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, or in how their accents are encoded."""
    return normalized("NFC", text.casefold())


def entity_key(name: str) -> str:
    """The same for every spelling of a name that differs only in case, accents' encoding or spacing."""
    return digest("entity", " ".join(folded(name).split()))
