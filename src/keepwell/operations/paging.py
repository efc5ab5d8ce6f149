"""Fitting a reply to what a model can read. A reply holds everything twice, as data and as text."""

import base64
import json
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self, cast

from keepwell import credentials, limits, times
from keepwell.errors import InvalidInput
from keepwell.facts import schedule
from keepwell.keys import compact_json
from keepwell.language import text
from keepwell.model import Record
from keepwell.operations import records
from keepwell.prompts import replies
from keepwell.prompts.replies import hit_line
from keepwell.results import Commanded, Extracted, Fields, Hit, Searched, add_notice
from keepwell.search import hits as searched
from keepwell.storage.index.snapshot import Position

# Keeping a reply small enough for a model to read. A reply holds everything twice, as data and as text.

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


def start_of(content: str, most: int = ITEM_CHARS) -> str:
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


# Cutting a reply down to what a model can read. What matters least goes first.

_FOR_THE_NOTICE = 600
_SHORTEST = 160
_LONGEST_FIELD = 600
_ESSENTIAL = ("id", "content", "memory_type", "deleted")


def fit_memory(tool: str, result: Any, most: int) -> None:
    """The result and its text together stay within `most` characters, and a notice says how to get the rest."""
    needed = _reply_size(tool, result)
    if needed <= most:
        return
    memory = result["memory"]
    lists = [result.get(name, []) for name in ("history", "before", "after")]
    history, before, after = lists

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
            memory[name] = (
                text.shorten(memory[name], _SHORTEST) if isinstance(memory[name], str) else type(memory[name])()
            )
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
    """A command's reply holds its text twice, and its data."""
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


def _reply_size(tool: str, result: Any) -> int:
    return len(compact_json(result)) + len(replies.render(tool, result))


# The arguments that keep a reply small enough for a model. Python callers get everything by default.

_PAGED = {"whole": False}
_CUT = {"max_chars": limits.REPLY_CHARS}
DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "get_entities": _PAGED,
    "list_checkpoints": _PAGED,
    "list_sessions": _PAGED,
    "get_memory": _CUT,
    "resume_session": _CUT,
}


# What is left of the reply for hits, once notices and the envelope have had their share.
_ROOM = limits.REPLY_CHARS - 1_500
_SHORTEST_EXCERPT = 200
_LONGEST_EXTRA = 600
_EXTRAS = (
    *("topic", "cues", "pinned", "written_by", "importance", "tags", "category", "author", "session", "role"),
    *("quality", "confirmed_at", "starts_at", "ends_at", "repeats", "expires_at", "metadata", "source"),
)


@dataclass
class PageEntry:
    namespace: str
    record: Record
    # Where the page after this entry starts.
    place: Place
    score: float = 1.0
    # The part of the content that matched best.
    span: tuple[int, int] = (0, 0)
    shares: Mapping[str, float] = field(default_factory=dict)
    outdated_by: str | None = None
    later: str | None = None
    # A change that is announced to replace it.
    successor: Record | None = None
    # False spares reading its text for a day.
    has_days: bool = True
    # It answers the query, so a credential in it is shown.
    is_match: bool = False
    replaces: Record | None = None
    # It has been deleted since the first page was ranked.
    is_gone: bool = False

    @classmethod
    def of(cls, hit: searched.Match, place: Place = 0) -> Self:
        entry = cls(hit.namespace, hit.record, place, hit.score, hit.span, hit.shares, later=hit.later)
        entry.successor, entry.has_days, entry.replaces = hit.successor, hit.has_days, hit.replaces
        entry.is_match = hit.is_match
        return entry


@dataclass
class Page:
    entries: list[PageEntry]
    notices: list[str]
    query: str = ""
    nearest: list[PageEntry] = field(default_factory=list)
    # The start of the period that the query names, if that is ahead.
    ahead: datetime | None = None
    # Where the next page starts, if the entries do not show that there is one.
    next: Place | None = None

    def as_result(self, own_namespace: str, limit: int, now: datetime, *, whole: bool, explain: bool) -> Searched:
        """The entries that fit, or if there are none, the nearest."""
        entries = self.entries[:limit] or self.nearest
        hits = [hit_of(entry, own_namespace, now, whole) for entry in entries]
        for hit, entry in zip(hits, entries, strict=True):
            if self.ahead and "next_at" in hit:
                hit["next_at"] = schedule.next_at(entry.record, self.ahead) or hit["next_at"]
        if not whole and self.query:
            hits = [hit | self._part(entry) for entry, hit in zip(entries, hits, strict=True)]
        if not whole and not _surely_fits(hits) and _size(hits) > _ROOM:
            hits = self._fitted(entries, hits)
        if self.entries:
            hits = [credentials.Unmasked(hit) if e.is_match else hit for hit, e in zip(hits, entries, strict=False)]
        result: Searched = {"status": "ok", "results": cast(list[Hit], hits)}
        if hits and not self.entries:
            result["results"], result["nearest"] = [], result["results"]
        add_notice(result, *self.notices)
        if any(hit.get("truncated") for hit in hits):
            add_notice(result, "Long memories are cut to the matching part; get_memory gives the rest.")
        if len(hits) < len(self.entries[:limit]):
            add_notice(result, f"Only {len(hits)} fit in one reply; pass cursor to get the rest.")
        if len(hits) < len(self.entries):
            result["next_cursor"] = encode(entries[len(hits) - 1].place)
        elif self.next is not None:
            result["next_cursor"] = encode(self.next)
        if explain:
            for hit, entry in zip(hits, entries, strict=False):
                hit["signals"] = {name: round(share, 3) for name, share in entry.shares.items()}
        return result

    def _fitted(self, entries: Sequence[PageEntry], hits: Sequence[Fields]) -> list[Fields]:
        """Shorten the longest contents, and only when they are as short as is useful, leave hits to the next page."""
        length = 2 * text.PASSAGE_WIDTH
        while True:
            cut = [
                hit | self._excerpt(entry, length) if len(hit["content"]) > length + 2 else hit
                for entry, hit in zip(entries, hits, strict=True)
            ]
            if length == _SHORTEST_EXCERPT or _size(cut) <= _ROOM:
                break
            length = max(length * 2 // 3, _SHORTEST_EXCERPT)
        room = _ROOM
        return [hit for hit in cut if (room := room - _size([hit])) >= 0] or cut[:1]

    def _part(self, entry: PageEntry) -> Fields:
        """Of a long text, only the part that matches."""
        start, end = entry.span
        if len(entry.record.content) <= text.LONG_TEXT or not end or entry.record.kind == "entity":
            return {}
        return self._excerpt(entry, end - start)

    def _excerpt(self, entry: PageEntry, length: int) -> Fields:
        content, (start, end) = entry.record.content, entry.span
        if len(content) <= length:
            return {}
        if end - start > length:
            passage = content[start:end].lower()
            found = (passage.find(word) for word in sorted(text.content_words(self.query), key=len, reverse=True))
            start += next((place for place in found if place >= 0), 0) - length // 4
        else:
            start -= (length - (end - start)) // 2
        start = max(0, min(start, len(content) - length))
        before, after = "…" * (start > 0), "…" * (start + length < len(content))
        part = content[start : start + length]
        if not entry.is_match:
            part = credentials.masked_part(content, start, start + length)
        return {"content": f"{before}{part}{after}", "truncated": True}


def hit_of(entry: PageEntry, own_namespace: str, now: datetime, whole: bool) -> Fields:
    """The fields of a `Hit`. Without `whole`, a long one other than the content is left out."""
    record = entry.record
    hit: Fields = {
        "id": record.id,
        "content": record.content,
        "memory_type": record.kind,
        "score": round(entry.score, 4),
    }
    hit["occurred_at"] = times.show(record.occurred_at)
    stored = record.as_dict(_EXTRAS)
    all_fit = whole or len(compact_json(stored)) <= _LONGEST_EXTRA
    for name, value in stored.items():
        if all_fit or len(compact_json(value)) <= _LONGEST_EXTRA:
            hit[name] = value
        else:
            hit["truncated"] = True
    if entry.outdated_by:
        hit["outdated_by"] = entry.outdated_by
    if entry.has_days:
        hit |= schedule.marks(record, now)
    if entry.later:
        hit["later"] = entry.later
    if entry.successor and not entry.successor.has_started(now):
        hit |= {"will_be_replaced_by": entry.successor.id, "replaced_at": entry.successor.starts_at}
    if entry.replaces:
        hit["replaces"] = {
            **records.brief(entry.replaces, _SHORTEST_EXCERPT),
            **entry.replaces.as_dict(("occurred_at",)),
        }
    if entry.namespace != own_namespace:
        hit["namespace"] = entry.namespace
    return hit


def _surely_fits(hits: Sequence[Fields]) -> bool:
    """Far quicker than `_size`. As text, a hit is at most twice as long as it is in bytes of data."""
    return 3 * len(compact_json(hits).encode()) <= _ROOM


def _size(hits: Sequence[Fields]) -> int:
    # A reply holds each hit twice: as data and as text.
    return len(compact_json(hits)) + len(compact_json([hit_line(hit) for hit in hits]))
