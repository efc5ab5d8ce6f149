"""Searching and listing memories."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from keepwell import limits, times
from keepwell.errors import InvalidInput
from keepwell.facts import briefing
from keepwell.model import MEMORY_TYPES, Filters
from keepwell.operations import cursors, listing, misses
from keepwell.operations.arguments import Choice, MemoryType, Name, Names, Positive, Query, Share, Time, time_range
from keepwell.operations.base import Base
from keepwell.operations.pages import Entry, Page
from keepwell.operations.sessions import digest_search
from keepwell.results import Searched, add_notice
from keepwell.search import query as queries
from keepwell.search.engine import Found

# How many of the best matches an order by time chooses among.
_SORTED_BY_TIME = 1_000
_CHECKED_FOR_FILTERS = 5
Mark = Literal["outdated", "passed"]


@dataclass(frozen=True)
class _Request:
    namespaces: list[str]
    query: str
    filters: Filters
    now: datetime
    limit: int
    min_score: float | None
    order: str
    cursor: str | None
    marked: Mark | None


async def search_memory(
    memory: Base,
    query: Query | None = None,
    limit: Positive = 5,
    *,
    memory_type: MemoryType | None = None,
    tags: Names | None = None,
    category: Name | None = None,
    author: Name | None = None,
    session: Name | None = None,
    since: Time | None = None,
    until: Time | None = None,
    as_of: Time | None = None,
    min_quality: Share | None = None,
    min_score: Share | None = None,
    order: Annotated[Literal["relevance", "newest", "oldest"], Choice] = "relevance",
    include_expired: bool = False,
    cursor: Name | None = None,
    namespace: Name | None = None,
    explain: bool = False,
    whole: bool = False,
    topic: Name | None = None,
    cues: Names | None = None,
    pinned: bool = False,
    written_by: Name | None = None,
    marked: Annotated[Mark, Choice] | None = None,
    why_not: Name | None = None,
) -> Searched:
    """The best matches, or without a query the newest memories. `as_of` answers as at that time.

    `explain` adds each signal's share of the ranking, and `why_not` what kept the memory with that id out or
    down. `whole` lifts the cap on the size of the reply. `topic`, `cues`, `pinned`, `written_by` and `marked`
    are further filters.
    """
    start, end = time_range(since, until)
    now, known_by = times.viewpoint(as_of)
    filters = Filters(
        kinds=(memory_type,) if memory_type else MEMORY_TYPES,
        tags=tuple(tags or ()),
        category=category,
        author=author,
        session=session,
        since=start,
        until=end,
        min_quality=min_quality,
        topic=topic,
        cues=tuple(cues or ()),
        pinned_only=pinned,
        written_by=written_by,
        known_by=known_by,
        unexpired_at=None if include_expired or marked == "outdated" else now,
        superseded_too=include_expired or marked == "outdated",
    )
    namespaces = memory.readable_namespaces(namespace)
    limit = min(limit, limits.SEARCH_RESULTS)
    request = _Request(namespaces, (query or "").strip(), filters, now, limit, min_score, order, cursor, marked)
    page = await _page(memory, request)
    result = page.as_result(namespaces[0], limit, now, whole=whole, explain=explain)
    if not result["results"] and not cursor and not marked and misses.narrows(filters):
        await _blame_filters(memory, request, result)
    if why_not:
        result["why_not"] = await _why_not(memory, request, why_not)
    return result


async def _page(memory: Base, request: _Request) -> Page:
    is_narrowed = misses.narrows(request.filters) or request.marked
    if await digest_search.asks_for_period(memory.store, request.namespaces, request.query, request.filters):
        return await _matches(memory, replace(request, min_score=0))
    has_period = bool(request.filters.since or request.filters.until)
    if not request.query or queries.asks_everything(
        request.query, request.now, is_narrowed=bool(is_narrowed), has_period=has_period
    ):
        return await _listing(memory, request)
    if not is_narrowed and request.order == "relevance" and queries.asks_profile(request.query):
        page = await _profile(memory, request)
        if page.entries:
            return page
    return await _matches(memory, request)


async def _matches(memory: Base, request: _Request) -> Page:
    start, at, heads = cursors.rank(request.cursor, len(request.namespaces))
    if start >= 10 * limits.SEARCH_RESULTS:
        raise InvalidInput(f"A search pages through {start:,} matches at most; narrow it, or list with no query.")
    at = at or int(request.now.timestamp())
    if heads and not request.filters.known_by:
        request = replace(request, now=times.from_timestamp(at))
        if request.filters.unexpired_at:
            request = replace(request, filters=replace(request.filters, unexpired_at=request.now))
    is_sorted = request.order != "relevance"
    count = start + request.limit + 1
    if is_sorted or request.marked:
        count = max(_SORTED_BY_TIME, request.limit + 1)
    found = await _search(memory, request, count, heads)
    hits = [hit for hit in found.hits[:count] if round(hit.score, 4) >= (request.min_score or 0)]
    if is_sorted:
        if len(hits) == count:
            found.notices.append(f"Only the {count:,} best matches were ordered; narrow with since or until.")
        hits.sort(key=lambda hit: (hit.record.occurred_at, hit.ordinal), reverse=request.order == "newest")
    places = (cursors.Rank(place, max(at, 1), found.heads) for place in range(start + 1, len(hits) + 1))
    entries = [Entry.of(hit, place) for hit, place in zip(hits[start:], places, strict=True)]
    page = Page(await _with_mark(memory, entries, request), found.notices, request.query)
    page.ahead = found.ahead
    if heads:
        await _bring_up_to_date(memory, page, request)
    elif not page.entries and not request.marked:
        page.nearest = [Entry.of(hit) for hit in (found.nearest or found.hits)[:5]]
    return page


async def _search(memory: Base, request: _Request, count: int, heads: list[int] | None = None) -> Found:
    keep_weak = request.min_score == 0
    search = partial(
        memory.engine.search, request.namespaces, request.query, keep_weak=keep_weak, now=request.now, heads=heads
    )
    found = await search(request.filters, count)
    found.hits = await digest_search.put_first(
        found.hits, queries.parse(request.query, request.now), request.filters, search, count
    )
    if found.store_error:
        found.notices.insert(0, f"New vectors could not be added. {memory._explain(found.store_error)}")
    return found


async def _bring_up_to_date(memory: Base, page: Page, request: _Request) -> None:
    """A later page is ranked as the first was, but shows no text that has been changed or deleted since."""
    if len(page.entries) > request.limit:
        page.next = page.entries[request.limit - 1].place
    entries = page.entries[: request.limit]
    for name in {entry.namespace for entry in entries}:
        await memory.store.read(name, partial(listing.refresh, entries=entries, filters=request.filters))
    page.entries = [entry for entry in entries if not entry.is_gone]


async def _listing(memory: Base, request: _Request) -> Page:
    order: listing.Order = "oldest" if request.order == "oldest" else "newest"
    count, after = request.limit + 1, cursors.position(request.cursor)
    entries = []
    for name in request.namespaces:
        if request.marked:
            marked = partial(
                listing.superseded_or_ended, filters=request.filters, now=request.now, order=order, after=after
            )
            entries += await memory.engine.read_view(name, marked)
        else:
            read = partial(listing.page, filters=request.filters, order=order, count=count, after=after)
            entries += await memory.store.read(name, read)
    entries.sort(key=lambda entry: entry.place, reverse=order == "newest")
    return Page((await _with_mark(memory, entries, request))[:count], [])


async def _with_mark(memory: Base, entries: list[Entry], request: _Request) -> list[Entry]:
    """Say which are superseded, and keep those that the `marked` filter asks for."""
    mark = partial(listing.mark_outdated, entries=entries, now=request.now, known_by=request.filters.known_by)
    for name in request.namespaces if request.filters.superseded_too else ():
        await memory.store.read(name, mark)
    if request.marked == "outdated":
        return [entry for entry in entries if entry.outdated_by]
    return [entry for entry in entries if not request.marked or entry.record.has_ended(request.now)]


async def _profile(memory: Base, request: _Request) -> Page:
    start = cursors.rank(request.cursor, len(request.namespaces)).start
    as_of = request.filters.known_by
    facts = await briefing.current_facts(memory.engine, request.namespaces, request.now, as_of)
    entries = [
        Entry(fact.namespace, fact.record, place, later=fact.later, successor=fact.successor)
        for place, fact in enumerate(briefing.profile(facts, memory.grant.name if memory.grant else None), 1)
    ]
    return Page(entries[start:], [])


async def _blame_filters(memory: Base, request: _Request, result: Searched) -> None:
    filters = request.filters
    unfiltered = misses.unnarrowed(filters)
    if queries.asks_everything(request.query, request.now, is_narrowed=True):
        request = replace(request, query="")
    limit = _CHECKED_FOR_FILTERS if request.query else 200
    page = await _page(memory, replace(request, filters=unfiltered, limit=limit))
    names = misses.to_blame([entry.record for entry in page.entries], filters)
    if names:
        result["filtered_by"] = names
        advice = partial(misses.advice, names=names, filters=filters)
        add_notice(result, await memory.store.read(request.namespaces[0], advice))


async def _why_not(memory: Base, request: _Request, id: str) -> str:
    holder = await holder_of(memory, id, request.namespaces)
    reason = await memory.store.read(holder, partial(misses.kept_out, id=id, filters=request.filters))
    if reason or not request.query:
        return reason or f"{id} fits every filter, and a list is in the order of time."
    passing = (await _search(memory, request, _SORTED_BY_TIME)).hits
    every = (await _search(memory, replace(request, min_score=0), _SORTED_BY_TIME)).hits
    shown = [hit for hit in passing[: request.limit] if hit.score >= (request.min_score or 0)]
    return misses.kept_down(id, shown, passing, every)


async def holder_of(memory: Base, id: str, namespaces: list[str]) -> str:
    """The first of the namespaces that has ever had this id, or else the first of them."""
    for name in namespaces if namespaces[1:] else ():
        if await memory.store.read(name, lambda snapshot: snapshot.revisions(id)):
            return name
    return namespaces[0]
