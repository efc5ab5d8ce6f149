"""Cursors: where the next page starts, as a short opaque string."""

import base64
import json
from typing import NamedTuple

from keepwell.errors import InvalidInput
from keepwell.keys import compact_json
from keepwell.storage.index.snapshot import Position

_BAD = "The cursor is not one that this call returned; repeat the same call with its next_cursor, or omit it."


class Rank(NamedTuple):
    """A place in a ranking, and what it takes to make that same ranking again after other writes."""

    start: int
    # When it was made, in seconds from 1970, and at which commit of each namespace.
    at: int | None = None
    heads: list[int] | None = None


Place = int | Position | Rank


def encode(place: Place | tuple[int, str]) -> str:
    return "c" + base64.urlsafe_b64encode(compact_json(place).encode()).decode().rstrip("=")


def offset(cursor: str | None) -> int:
    match _decode(cursor) if cursor else 0:
        case int(start) if 0 <= start < 10**9:
            return start
    raise InvalidInput(_BAD)


def rank(cursor: str | None, namespaces: int) -> Rank:
    match _decode(cursor) if cursor else 0:
        case [int(start), int(at), list(heads)] if 0 <= start < 10**9 and 0 < at < 2**36 and len(heads) == namespaces:
            if all(isinstance(head, int) and 0 <= head < 2**62 for head in heads):
                return Rank(start, at, heads)
    return Rank(offset(cursor))


def key(cursor: str | None) -> tuple[int, str] | None:
    if not cursor:
        return None
    match _decode(cursor):
        case [int(number), str(name)]:
            return number, name
    raise InvalidInput(_BAD)


def position(cursor: str | None) -> Position | None:
    if not cursor:
        return None
    match _decode(cursor):
        case [float(occurred_at), int(ordinal), str(id)] if 0 <= ordinal < 2**63 and id.isprintable():
            return Position(occurred_at, ordinal, id)
    raise InvalidInput(_BAD)


def _decode(cursor: str) -> object:
    try:
        return json.loads(base64.urlsafe_b64decode(cursor[1:] + "==="))
    except ValueError:
        raise InvalidInput(_BAD) from None
