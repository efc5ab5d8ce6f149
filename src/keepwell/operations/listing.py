"""A page of search results and how it is fitted into a reply, and listing memories in order of time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self, cast

from keepwell import credentials, times
from keepwell.facts import schedule
from keepwell.keys import compact_json
from keepwell.language import text
from keepwell.model import Filters, Record
from keepwell.operations import paging, records
from keepwell.prompts.replies import hit_line
from keepwell.results import Fields, Hit, Searched, add_notice
from keepwell.search import timing
from keepwell.search.hits import Match, fits
from keepwell.search.view import View
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Position, Snapshot

Order = Literal["newest", "oldest"]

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
    place: paging.Place
    score: float = 1.0
    # The part of the content that matched best.
    span: tuple[int, int] = (0, 0)
    shares: Mapping[str, float] = field(default_factory=dict)
    outdated_by: str | None = None
    later: str | None = None
    # A change that is announced to replace it.
    successor: Record | None = None
    # False if its text is known to name no day, which saves parsing it.
    has_days: bool = True
    # It answers the query, so a credential in it is shown.
    is_match: bool = False
    replaces: Record | None = None
    # It has been deleted since the first page was ranked.
    is_gone: bool = False

    @classmethod
    def of(cls, hit: Match, place: paging.Place = 0) -> Self:
        entry = cls(hit.namespace, hit.record, place, hit.score, hit.span, hit.shares, later=hit.later)
        entry.successor, entry.has_days, entry.replaces = hit.successor, hit.has_days, hit.replaces
        entry.is_match = hit.is_match
        return entry


@dataclass
class ResultPage:
    entries: list[PageEntry]
    notices: list[str]
    query: str = ""
    nearest: list[PageEntry] = field(default_factory=list)
    # The start of the period that the query names, if that is ahead.
    ahead: datetime | None = None
    # Where the next page starts, if the entries do not show that there is one.
    next: paging.Place | None = None

    def as_result(self, own_namespace: str, limit: int, now: datetime, *, whole: bool, explain: bool) -> Searched:
        """The entries that fit in a reply. If there are no entries, the result has the nearest memories."""
        entries = self.entries[:limit] or self.nearest
        hits = [_hit_of(entry, own_namespace, now, whole) for entry in entries]
        for hit, entry in zip(hits, entries, strict=True):
            if self.ahead and "next_at" in hit:
                hit["next_at"] = schedule.next_at(entry.record, self.ahead) or hit["next_at"]
        if not whole and self.query:
            hits = [hit | self._part(entry) for entry, hit in zip(entries, hits, strict=True)]
        if not whole and not _surely_fits(hits) and _size(hits) > paging.ROOM:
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
            result["next_cursor"] = paging.encode(entries[len(hits) - 1].place)
        elif self.next is not None:
            result["next_cursor"] = paging.encode(self.next)
        if explain:
            for hit, entry in zip(hits, entries, strict=False):
                hit["signals"] = {name: round(share, 3) for name, share in entry.shares.items()}
        return result

    def _fitted(self, entries: Sequence[PageEntry], hits: Sequence[Fields]) -> list[Fields]:
        """Shorten the longest contents first. Hits are left for the next page only if that is not enough."""
        length = 2 * text.PASSAGE_WIDTH
        while True:
            cut = [
                hit | self._excerpt(entry, length) if len(hit["content"]) > length + 2 else hit
                for entry, hit in zip(entries, hits, strict=True)
            ]
            if length == _SHORTEST_EXCERPT or _size(cut) <= paging.ROOM:
                break
            length = max(length * 2 // 3, _SHORTEST_EXCERPT)
        fitting, room = [], paging.ROOM
        for hit in cut:
            room -= _size([hit])
            if room < 0:
                break
            fitting.append(hit)
        return fitting or cut[:1]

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


def page(snapshot: Snapshot, filters: Filters, order: Order, count: int, after: Position | None) -> list[PageEntry]:
    """The next `count` memories, and any superseded ones that were still current at the filters' time."""
    revived = _with_positions(snapshot, index.revived(snapshot, filters), filters, order, after)
    return _entries(snapshot, snapshot.page(filters, order, count, after) + revived)


def superseded_or_ended(
    snapshot: Snapshot, view: View, _: object, *, filters: Filters, now: datetime, order: Order, after: Position | None
) -> list[PageEntry]:
    """Every memory that the `marked` filter can match. They are few, so they are not read in pages."""
    planned = view.rows_with_days()
    planned = planned[view.allowed(snapshot, filters)[planned]]
    refs = view.features["ref"][planned[timing.has_ended(view.features[planned], now)]].tolist()
    refs += index.revived(snapshot, filters)
    if filters.superseded_too:
        refs += map(snapshot.ref_of, filter(snapshot.get, snapshot.replaced_on_schedule(now, filters.known_by)))
    return _entries(snapshot, _with_positions(snapshot, list(dict.fromkeys(refs)), filters, order, after))


def mark_outdated(snapshot: Snapshot, entries: list[PageEntry], now: datetime, known_by: datetime | None) -> None:
    own = [entry for entry in entries if entry.namespace == snapshot.namespace]
    successors = index.outdated_by(snapshot, [entry.record.id for entry in own], now, known_by)
    for entry in own:
        entry.outdated_by = successors.get(entry.record.id)


def refresh(snapshot: Snapshot, entries: list[PageEntry], filters: Filters) -> None:
    """Give this namespace's entries their present text, and note those that are gone."""
    revived = index.revived(snapshot, filters)
    for entry in entries:
        if entry.namespace != snapshot.namespace:
            continue
        record = snapshot.get(entry.record.id)
        if record and record != entry.record:
            entry.record, entry.span, entry.has_days = record, (0, 0), True
        entry.is_gone = record is None and snapshot.ref_of(entry.record.id) not in revived


def join_names(names: list[str], most: int) -> str:
    """The first names, with a count of the others."""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return ", ".join(names)


def _with_positions(
    snapshot: Snapshot, refs: list[int], filters: Filters, order: Order, after: Position | None
) -> list[tuple[Position, Record]]:
    found = []
    for record in filter(None, map(snapshot.body, refs)):
        if fits(record, filters):
            position = index.position_of(snapshot, record.id)
            if after is None or (position != after and (position < after) == (order == "newest")):
                found.append((position, record))
    return found


def _entries(snapshot: Snapshot, found: list[tuple[Position, Record]]) -> list[PageEntry]:
    replaced = index.replaced_by(snapshot, [record.id for _, record in found])
    announced = snapshot.announced()
    return [
        PageEntry(
            snapshot.namespace, record, place, replaces=replaced.get(record.id), successor=announced.get(record.id)
        )
        for place, record in found
    ]


def _hit_of(entry: PageEntry, own_namespace: str, now: datetime, whole: bool) -> Fields:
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
    return 3 * len(compact_json(hits).encode()) <= paging.ROOM


def _size(hits: Sequence[Fields]) -> int:
    # A reply holds each hit twice: as data and as text.
    return len(compact_json(hits)) + len(compact_json([hit_line(hit) for hit in hits]))
