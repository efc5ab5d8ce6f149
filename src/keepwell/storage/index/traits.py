"""What ranking needs to know of each passage, packed so that 100,000 load as one array."""

import hashlib
import math
import re
from enum import IntEnum
from typing import Any

import numpy as np

from keepwell import text
from keepwell.language import english, told
from keepwell.model import Record

TRAITS = np.dtype(
    [
        ("ref", "<i8"),
        ("ordinal", "<i8"),  # The same for every revision and passage of a memory; grows with each new memory.
        ("occurred_at", "<f8"),
        ("known_at", "<f8"),
        ("confirmed_at", "<f8"),
        ("expires_at", "<f8"),
        ("group", "<i8"),  # The session, or without one the moment.
        ("author", "<i4"),
        ("subject", "<i4"),  # The capitalised word that it starts with.
        ("first_day", "<i4"),  # Of the time that it looks ahead to, in days from 1970; 0 if there is none.
        ("day_after", "<i4"),
        ("importance", "<f4"),
        ("start", "<i4"),
        ("end", "<i4"),
        ("part", "<i2"),
        ("words", "<i2"),
        ("voice", "u1"),
        ("is_label", "?"),
        ("has_label", "?"),
        ("is_event", "?"),
        ("is_entity", "?"),
        ("pinned", "?"),
        ("asks", "?"),
        ("ends_asking", "?"),
        ("tells_time", "?"),
        ("tells_change", "?"),
        ("is_personal", "?"),
        ("is_standing", "?"),
    ]
)
DAY = 86_400
# The `day_after` of what starts and never ends.
NO_END = 2**31 - 1


class Voice(IntEnum):
    """Who speaks in a passage. Each kind has its own ranking weights."""

    FACT = 0
    # A turn between people.
    PERSON = 1
    # The two sides of a chat with a model.
    USER = 2
    ASSISTANT = 3


_VOICES = dict.fromkeys(("user", "human"), Voice.USER) | dict.fromkeys(
    ("assistant", "ai", "model", "bot", "agent", "system", "tool", "chatgpt", "copilot"), Voice.ASSISTANT
)
_CLOSING_QUESTION = re.compile(r"[?？][^.!。\w]*$")
_LEADING_NAME = re.compile(r"[A-ZÀ-Þ]\w{1,30}")
_TIME_WORD = re.compile(
    r"\b(yesterday|today|tonight|tomorrow|ago|last|next|recently|since|weekend|(week|month|year)s?"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|(19|20)\d\d"
    r"|january|february|march|april|june|july|august|september|october|november|december)\b"
)
# A longer text is about many things, so no one date in it makes it a plan.
_LONGEST_PLAN = 500


def name_code(name: str, size: int = 4) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=size).digest(), "little", signed=True)


def label_of(record: Record) -> str:
    """The topic and cues as one text, which is embedded beside the content."""
    return ": ".join(filter(None, [record.topic, ", ".join(record.cues)]))[: text.PASSAGE_WIDTH]


def voice_of(record: Record) -> Voice:
    if record.session is None or record.kind in ("long_term", "entity"):
        return Voice.FACT
    speaker = (record.role or record.author or "").lower()
    return _VOICES.get(speaker, Voice.PERSON)


def of_record(record: Record, ref: int, ordinal: int) -> dict[str, Any]:
    """The traits that all of a memory's passages share."""
    subject = _LEADING_NAME.match(record.content)
    group = f"session {record.session}" if record.session else f"moment {record.occurred_at}"
    first_day, day_after = _days_ahead(record)
    return {
        "ref": ref,
        "ordinal": ordinal,
        "occurred_at": record.occurred_at.timestamp(),
        "known_at": record.known_at.timestamp(),
        "confirmed_at": record.confirmed_at.timestamp() if record.confirmed_at else -math.inf,
        "expires_at": record.expires_at.timestamp() if record.expires_at else math.inf,
        "group": name_code(group, 8),
        "author": _first_name(record.author),
        "subject": _first_name(subject and subject[0]),
        "first_day": first_day,
        "day_after": day_after,
        "importance": record.importance,
        "voice": voice_of(record),
        "is_event": record.kind == "episodic",
        "is_entity": record.kind == "entity",
        "pinned": record.pinned,
    }


def of_passage(passage: str, voice: Voice) -> dict[str, Any]:
    """The traits that come from its wording."""
    lower = passage.lower()
    found = {
        "asks": "?" in passage or "？" in passage,
        "ends_asking": bool(_CLOSING_QUESTION.search(passage[-40:])),
        "tells_time": bool(_TIME_WORD.search(lower)),
    }
    if voice == Voice.FACT:
        found["tells_change"] = bool(english.CHANGE.search(lower))
    if voice != Voice.ASSISTANT:
        statements = " ".join(sentence for sentence in text.sentences(lower) if not sentence.endswith("?"))
        found["is_personal"] = bool(english.FIRST_PERSON.search(statements))
        found["is_standing"] = bool(english.STANDING.search(statements))
    return found


def pack(values: dict[str, Any]) -> bytes:
    """A trait that is not given is zero."""
    return np.array(tuple(values.get(name, 0) for name in TRAITS.names or ()), TRAITS).tobytes()


def _first_name(name: str | None) -> int:
    # People are mostly asked about by their first name.
    words = text.content_words(name or "")
    return name_code(words[0]) if words else 0


def _days_ahead(record: Record) -> tuple[int, int]:
    if voice_of(record) != Voice.FACT or record.kind == "entity" or len(record.content) > _LONGEST_PLAN:
        return 0, 0
    outlook = told.outlook(record.content, record.known_at)
    if outlook:
        return int(outlook.start // DAY), int(min(outlook.end / DAY, NO_END))
    # It was stored before its time, so it is a plan whatever its words.
    if record.occurred_at.timestamp() > record.created_at.timestamp() + DAY / 2 and record.occurred_at.year < 9000:
        day = int(told.wall_clock(record.occurred_at).timestamp() // DAY)
        return day, day + 1
    return 0, 0
