"""Ids that are worked out from a source, so that every import or capture of it gives the same ones."""

import base64
from datetime import datetime

from keepwell.keys import digest


def imported_id(*parts: object) -> str:
    """The id that stands for these JSON values. Stores hold them, so no recipe may change."""
    # Longer than a random id, because two that clashed would be taken for one memory.
    return "i" + base64.b32encode(bytes.fromhex(digest(*parts))).decode().lower()[:12]


def by_text(
    content: str,
    kind: str = "long_term",
    author: str | None = None,
    session: str | None = None,
    role: str | None = None,
    dated: datetime | None = None,
    repeats: int = 0,
) -> str:
    """For a memory that has no id at its source."""
    return imported_id((kind, content, author, session, role, dated and dated.isoformat()), repeats)


def by_origin(owner: str | None, origin: str, clashing: str | None = None) -> str:
    """For a memory that has one. `clashing` is its text, if another has the same id."""
    return imported_id(ascii((owner, origin)), clashing)
