"""Canonical forms and digests, by which two things are told to be the same."""

import hashlib
import json
import unicodedata


def compact_json(value: object) -> str:
    """JSON with no spaces and no escapes for letters. Raises `ValueError` on NaN."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def digest(*parts: object) -> str:
    """24 hex digits that stand for these JSON values. Stores hold them, so the recipe never changes."""
    return hashlib.blake2b(compact_json(parts).encode(), digest_size=12).hexdigest()


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, or in how their accents are encoded."""
    return unicodedata.normalize("NFC", text.casefold())


def entity_key(name: str) -> str:
    """The same for every spelling of a name that differs only in case, accents' encoding or spacing."""
    return digest("entity", " ".join(folded(name).split()))
