"""Fitting a reply to what a model can read, and the cursors that lead to the next page.

A reply holds everything twice, as data and as text, and both count toward its size.
"""

import base64
import json
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import islice, tee
from typing import Any, NamedTuple, TypeVar, cast

from keepwell import credentials, limits
from keepwell.errors import InvalidInput
from keepwell.keys import compact_json
from keepwell.language import text
from keepwell.prompts import replies
from keepwell.results import Commanded, Extracted, add_notice
from keepwell.storage.index.snapshot import Position

# For the cursor and the notice that are added once it is known what fits.
_RESERVED = 1_500
# An item of this much JSON fits in a reply by itself.
ITEM_CHARS = 8_000
# What is left of a reply for its items.
ROOM = limits.REPLY_CHARS - _RESERVED

_BAD_CURSOR = "The cursor is not one that this call returned; repeat the same call with its next_cursor, or omit it."

P = TypeVar("P")

_FOR_THE_NOTICE = 600
_SHORTEST = 160
_LONGEST_FIELD = 600
_ESSENTIAL = ("id", "content", "memory_type", "deleted")


class Rank(NamedTuple):
    """A position in a ranking, with what is needed to make the same ranking again after other writes."""

    start: int
    # When it was made, in seconds from 1970, and at which commit of each namespace.
    at: int | None = None
    heads: list[int] | None = None


Place = int | Position | Rank


def fits(tool: str, result: Mapping[str, Any], most: int = limits.REPLY_CHARS) -> bool:
    """Whether a tool's result leaves room for a cursor and a notice."""
    return _reply_size(tool, result) <= most - _RESERVED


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


def fill_page(tool: str, result: Mapping[str, Any], field: str, items: Iterable[tuple[P, Any]]) -> P | None:
    """As `fill`, and set `next_cursor` if items are left. Each item comes with the place of a page that starts at it.

    Returns the place of the next page, if there is one.
    """
    offered, all_items = tee(items)
    count = fill(tool, result, field, (item for _, item in offered))
    for place, _ in islice(all_items, count, None):
        cast(dict[str, Any], result)["next_cursor"] = encode(place)
        return place
    return None


def start_of(content: str, most: int = ITEM_CHARS) -> str:
    """The start of a text, within `most` characters even once JSON has escaped it."""
    if len(content) > most or len(compact_json(content)) > most + 2:
        # Half of a credential would not be recognised later.
        content = credentials.masked(content)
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


def encode(place: object) -> str:
    """The cursor for a place. `offset`, `rank`, `key` and `position` each read one kind of place back."""
    return "c" + base64.urlsafe_b64encode(compact_json(place).encode()).decode().rstrip("=")


def offset(cursor: str | None) -> int:
    match _decode(cursor) if cursor else 0:
        case int(start) if 0 <= start < 10**9:
            return start
    raise InvalidInput(_BAD_CURSOR)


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
    raise InvalidInput(_BAD_CURSOR)


def position(cursor: str | None) -> Position | None:
    if not cursor:
        return None
    match _decode(cursor):
        case [float(occurred_at), int(ordinal), str(id)] if 0 <= ordinal < 2**63 and id.isprintable():
            return Position(occurred_at, ordinal, id)
    raise InvalidInput(_BAD_CURSOR)


def fit_memory(tool: str, result: Any, most: int) -> None:
    """Cut a result that holds one memory to `most` characters. What matters least is cut first."""
    needed = _reply_size(tool, result)
    if needed <= most:
        return
    memory = result["memory"]
    history, before, after = (result.get(name, []) for name in ("history", "before", "after"))

    def is_too_long() -> bool:
        return _reply_size(tool, result) > most - _FOR_THE_NOTICE

    shorten_all(history[:-1], 2_000)
    shorten_all([entry for entry in history if entry["content"] == memory["content"]], _SHORTEST)
    length = most // 2
    while is_too_long() and length > _SHORTEST:
        length = max(length * 2 // 3, _SHORTEST)
        shorten_all([*history, *before, *after], length)
    while is_too_long() and len(history) + len(before) + len(after) > 3:
        del history[: len(history) // 2], before[: len(before) // 2], after[(len(after) + 1) // 2 :]
    for name in sorted(memory.keys() - _ESSENTIAL, key=lambda name: -len(compact_json(memory[name]))):
        if len(compact_json(memory[name])) > most // 20 and is_too_long():
            if isinstance(memory[name], str):
                memory[name] = text.shorten(memory[name], _SHORTEST)
            else:
                memory[name] = type(memory[name])()
            memory["truncated"] = True
    length = min(len(memory["content"]), most // 2)
    while is_too_long() and length > _SHORTEST:
        length = max(length * 9 // 10, _SHORTEST)
        shorten_all([memory], length)
    add_notice(result, f"This reply is cut to fit; get_memory with max_chars {2 * needed + 1_000} gives all of it.")


def fit_extracted(result: Extracted) -> None:
    """Show only the facts that fit."""
    found = result["memories"]
    shortened = ({**memory, "content": start_of(memory["content"])} for memory in found)
    if fill("extract_memories", result, "memories", shortened) < len(found):
        add_notice(result, f"Only the first of {len(found):,} facts are shown; search_memory with no query lists them.")


def fit_command(result: Commanded) -> None:
    """Cut the result of a `/memory` command, which holds both the text and the data of the tool that it ran."""
    if _reply_size("memory_command", result) <= limits.REPLY_CHARS:
        return
    result["text"] = start_of(result["text"], limits.REPLY_CHARS // 3)
    kept = result["result"].items()
    result["result"] = {name: value for name, value in kept if len(compact_json(value)) <= _LONGEST_FIELD}
    add_notice(result, "This reply is cut to fit; the tool that the command stands for gives the rest in pages.")


def shorten_all(entries: Iterable[Any], length: int) -> None:
    for entry in entries:
        if len(entry["content"]) > length:
            entry["content"], entry["truncated"] = text.shorten(entry["content"], length), True


def _decode(cursor: str) -> object:
    try:
        return json.loads(base64.urlsafe_b64decode(cursor[1:] + "==="))
    except ValueError:
        raise InvalidInput(_BAD_CURSOR) from None


def _reply_size(tool: str, result: Any) -> int:
    return len(compact_json(result)) + len(replies.render(tool, result))
