"""What ranking needs to know of each passage, packed so that 100,000 load as one array."""

import hashlib
import math
import re
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

import numpy as np

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.language import english, periods, text
from keepwell.model import Record

FEATURES = np.dtype(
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
        ("first_day", "<f8"),  # When it takes place, as `day_number` counts; not a number if that is not known.
        ("day_after", "<f8"),  # Infinite for what starts for good.
        ("importance", "<f4"),
        ("start", "<i4"),
        ("end", "<i4"),
        ("part", "<i2"),
        ("words", "<i2"),
        ("voice", "u1"),
        ("repeats", "u1"),  # A place in `REPEATS`.
        ("is_stated", "?"),  # Its days were given, and not read from its text.
        ("is_bio", "?"),
        ("is_about_user", "?"),
        ("is_label", "?"),
        ("has_label", "?"),
        ("is_event", "?"),
        ("is_entity", "?"),
        ("pinned", "?"),
        ("asks", "?"),
        ("is_state", "?"),  # A fact that tells how things are, and of no event.
        ("tells_time", "?"),
        ("is_personal", "?"),
        ("is_preference", "?"),
    ]
)
DAY = 86_400
REPEATS = ("", "weekly", "monthly", "yearly")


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
_LEADING_NAME = re.compile(r"[A-ZÀ-Þ]\w{1,30}")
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
    """The features that all of a memory's passages share."""
    subject = _LEADING_NAME.match(record.content)
    group = f"session {record.session}" if record.session else f"moment {record.occurred_at}"
    if not record.session and record.occurred_at.timestamp() % DAY == 0:
        # Facts of one bare date were not said in one breath.
        group = f"memory {record.id}"
    first_day, day_after, repeats = _days(record)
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
        "repeats": REPEATS.index(repeats) if repeats in REPEATS else 0,
        "is_stated": bool(record.starts_at or record.ends_at),
        "is_bio": (record.category or "").casefold() == "core_bio",
        "importance": record.importance,
        "voice": voice_of(record),
        "is_event": record.kind == "episodic",
        "is_entity": record.kind == "entity",
        "pinned": record.pinned,
    }


def of_passage(passage: str, voice: Voice) -> dict[str, Any]:
    """The features that come from its wording."""
    lower = passage.lower()
    found = {
        "asks": "?" in passage or "？" in passage,
        "tells_time": bool(english.TIME_WORD.search(lower)),
    }
    if voice == Voice.FACT:
        found["is_state"] = not (found["tells_time"] or periods.PAST.search(lower))
        found["is_about_user"] = bool(english.ABOUT_USER.match(lower))
    if voice != Voice.ASSISTANT:
        statements = " ".join(sentence for sentence in text.sentences(lower) if not sentence.endswith("?"))
        found["is_personal"] = bool(english.FIRST_PERSON.search(statements))
        found["is_preference"] = bool(english.PREFERENCE.search(statements))
    return found


def day_number(moment: datetime) -> float:
    """What its own clock shows, in days from 1970."""
    return moment.replace(tzinfo=UTC).timestamp() / DAY


def outlook_of(record: Record) -> periods.Outlook | None:
    """What its text says of days to come, unless its days were stated."""
    if record.starts_at or record.ends_at or len(record.content) > _LONGEST_PLAN:
        return None
    if voice_of(record) != Voice.FACT or record.kind == "entity":
        return None
    try:
        return periods.outlook(record.content, record.said_at)
    except (ValueError, OverflowError):
        return None


def pack(values: dict[str, Any]) -> bytes:
    """A feature that is not given is zero."""
    return np.array(tuple(values.get(name, 0) for name in FEATURES.names or ()), FEATURES).tobytes()


def _first_name(name: str | None) -> int:
    # People are mostly asked about by their first name.
    words = text.content_words(name or "")
    return name_code(words[0]) if words else 0


def _days(record: Record) -> tuple[float, float, str | None]:
    """Its first day, the day after its last, and how it repeats. They only rank, so no fault here stops the index."""
    try:
        start, end = record.start, record.end
        if start or end:
            after = day_number(times.local(end)) if end else math.inf
            first = day_number(times.local(start) if start else times.wall_clock(record.known_at))
            return min(first, after - 1e-4), after, record.repeats
        outlook = outlook_of(record)
        if outlook:
            return outlook.start / DAY, outlook.end / DAY, outlook.repeats
        # It was stored before its time, so it is a plan whatever its words.
        is_ahead = record.occurred_at.timestamp() > record.created_at.timestamp() + DAY / 2
        if is_ahead and voice_of(record) == Voice.FACT and record.occurred_at.year < 9000:
            day = math.floor(day_number(times.wall_clock(record.occurred_at)))
            return day, day + 1, None
    except (InvalidInput, ValueError, OverflowError):
        pass
    return math.nan, math.nan, None
