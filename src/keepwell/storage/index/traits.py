"""What ranking needs to know of each passage, packed so that 100,000 load as one array."""

import hashlib
import math
import re

import numpy as np

from keepwell import text
from keepwell.model import Record

TRAITS = np.dtype(
    [
        ("ref", "<i8"),
        ("ordinal", "<i8"),  # The same for every revision and passage of a memory; grows with each new memory.
        ("occurred_at", "<f8"),
        ("expires_at", "<f8"),
        ("group", "<i8"),  # The session, or without one the moment.
        ("author", "<i8"),
        ("importance", "<f4"),
        ("start", "<i4"),
        ("end", "<i4"),
        ("part", "<i2"),
        ("words", "<i2"),
        ("is_turn", "?"),
        ("asks", "?"),
        ("ends_asking", "?"),
        ("tells_time", "?"),
    ]
)

_CLOSING_QUESTION = re.compile(r"[?？][^.!。\w]*(\[[^\]]*\])?\s*$")
_LEADING_NAME = re.compile(r"[A-ZÀ-Þ]\w{1,30}")
_TIME_WORD = re.compile(
    r"\b(yesterday|today|tonight|tomorrow|ago|last|next|recently|since|weekend|(week|month|year)s?"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|(19|20)\d\d"
    r"|january|february|march|april|june|july|august|september|october|november|december)\b",
    re.IGNORECASE,
)


def name_code(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little", signed=True)


def pack(record: Record, ref: int, ordinal: int, part: int, span: tuple[int, int]) -> bytes:
    passage = record.content[span[0] : span[1]]
    # People are mostly asked about by their first name.
    subject = _LEADING_NAME.match(record.content)
    author = text.content_words(record.author or (subject[0] if subject else ""))[:1]
    values = (
        ref,
        ordinal,
        record.occurred_at.timestamp(),
        record.expires_at.timestamp() if record.expires_at else math.inf,
        name_code(f"session {record.session}" if record.session else f"moment {record.occurred_at}"),
        name_code(author[0]) if author else 0,
        record.importance,
        *span,
        part,
        len(text.words(passage)),
        record.session is not None and record.kind != "long_term",
        "?" in passage or "？" in passage,
        bool(_CLOSING_QUESTION.search(passage)),
        bool(_TIME_WORD.search(passage)),
    )
    return np.array(values, TRAITS).tobytes()
