"""Keeping a reply small enough for a model to read. A reply holds everything twice, as data and as text."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any, cast

from keepwell import limits, text
from keepwell.keys import compact_json
from keepwell.prompts import replies

# For the cursor and the notice that are added once it is known what fits.
_RESERVED = 1_500
# An item of this much JSON fits in a reply by itself.
ITEM_CHARS = 8_000


def fits(tool: str, result: Mapping[str, Any], most: int = limits.REPLY_CHARS) -> bool:
    """Whether a tool's result leaves room for a cursor and a notice."""
    return len(compact_json(result)) + len(replies.render(tool, result)) <= most - _RESERVED


def fill(tool: str, result: Mapping[str, Any], field: str, items: Iterable[Any], most: int = limits.REPLY_CHARS) -> int:
    """Set a list in a tool's result to the first of `items` that fit, and at least one. Returns their number."""
    candidates, size = [], 0
    for item in items:
        candidates.append(item)
        size += len(compact_json(item))
        if size > most:
            break

    def is_too_many(count: int) -> bool:
        return not fits(tool, {**result, field: candidates[:count]}, most)

    if is_too_many(len(candidates)):
        first_too_many = bisect_left(range(len(candidates)), True, key=is_too_many)
        del candidates[max(first_too_many - 1, 1) :]
    cast(dict[str, Any], result)[field] = candidates
    return len(candidates)


def shortened(content: str, most: int = ITEM_CHARS) -> str:
    """The start of a text, within `most` characters even once JSON has escaped it."""
    length = most
    while len(compact_json(text.shorten(content, length))) > most + 2:
        length = length * 3 // 4
    return text.shorten(content, length)


def first_within(items: Iterable[str], most: int) -> list[str]:
    """The first items that take no more than `most` characters of JSON together."""
    kept = []
    for item in items:
        most -= len(compact_json(item)) + 1
        if most < 0:
            break
        kept.append(item)
    return kept
