"""Cursors: where the next page starts, as a short opaque string."""

import base64
import json

from keepwell.errors import InvalidInput
from keepwell.keys import compact_json
from keepwell.storage.index.snapshot import Position

_BAD = "The cursor is not one that this call returned; repeat the same call with its next_cursor, or omit it."


def encode(place: int | Position) -> str:
    return "c" + base64.urlsafe_b64encode(compact_json(place).encode()).decode().rstrip("=")


def offset(cursor: str | None) -> int:
    match _decode(cursor) if cursor else 0:
        case int(start) if 0 <= start < 10**9:
            return start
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
