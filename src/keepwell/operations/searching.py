"""Searching, listing and reading memories, and explaining why a search missed one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import get_close_matches
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Annotated, Literal, cast

from keepwell import credentials, limits, times
from keepwell.errors import InvalidInput
from keepwell.facts import briefing, schedule, verdicts
from keepwell.keys import compact_json, folded
from keepwell.language import query as queries
from keepwell.language import text
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.operations import entity_records, history, listing, paging, records
from keepwell.operations.arguments import (
    Choice,
    Count,
    MemoryType,
    Name,
    Names,
    Positive,
    QueryText,
    Share,
    Time,
    time_range,
)
from keepwell.operations.listing import PageEntry, ResultPage
from keepwell.operations.session_records import SUMMARY_CATEGORY
from keepwell.results import Fetched, Hit, Revised, Searched, add_notice
from keepwell.search.engine import SearchOutcome
from keepwell.search.hits import Match, unmet
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Revision, Snapshot
from keepwell.storage.store import Store

if TYPE_CHECKING:
    from keepwell.memory import Memory

_VALUES_NAMED = 8
_SIGNALS_NAMED = 3
_FIELDS = {"tags": "tag", "category": "category", "author": "author", "session": "session", "topic": "topic"}

_CHECKED_FOR_FILES = 100

# How many of the best matches an order by time chooses among.
_SORTED_BY_TIME = 1_000
_CHECKED_FOR_FILTERS = 5
Mark = Literal["outdated", "passed"]

_MOST_AROUND = 100
# Past this much history, earlier revisions are shown by their start even if the caller sets no limit.
_HISTORY_CHARS = 400_000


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
    memory: "Memory",
    query: QueryText | None = None,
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
    """Find the best matches for a query. Without a query, list the newest memories.

    `as_of` answers as at that time. `explain` adds each signal's share of the ranking. `why_not` takes an id, and says
    why that memory was left out or ranked low. `whole` removes the limit on the size of the reply. `topic`, `cues`,
    `pinned`, `written_by` and `marked` are further filters.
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
    if not result["results"] and not cursor and not marked and _has_filters(filters):
        await _name_blocking_filters(memory, request, result)
    if why_not:
        result["why_not"] = await _why_not(memory, request, why_not)
    return result


async def get_memory(
    memory: "Memory", id: Name, *, around: Count = 0, max_chars: Positive | None = None, namespace: Name | None = None
) -> Fetched:
    """Get one memory with its history, even if it is deleted.

    `around` adds that many messages from before and after it. `max_chars` cuts long texts to fit a reply of that size.
    """
    namespaces = memory.readable_namespaces(namespace)
    # A search shows memories from all of these, so their ids must work here.
    holder = await _namespace_holding(memory, id, namespaces)
    result = await memory.store.read(holder, partial(_fetch, id=id, around=min(around, _MOST_AROUND)))
    if holder != namespaces[0]:
        result["memory"]["namespace"] = holder
    if max_chars:
        paging.fit_memory("get_memory", result, max_chars)
    elif sum(len(entry["content"]) for entry in result["history"]) > _HISTORY_CHARS:
        paging.shorten_all(result["history"], max(_HISTORY_CHARS // len(result["history"]), 80))
        add_notice(result, "The history is long, so revisions are shown by their start.")
    return cast(Fetched, credentials.Unmasked(result))


def _has_filters(filters: Filters) -> bool:
    """Whether the caller gave any filter."""
    return filters != _without_filters(filters)


def _without_filters(filters: Filters) -> Filters:
    return Filters(unexpired_at=filters.unexpired_at, known_by=filters.known_by, superseded_too=filters.superseded_too)


def _filter_advice(snapshot: Snapshot, names: list[str], filters: Filters) -> str:
    """Names the filters, and for each the values in use that are closest to the one given."""
    sentences = [f"Without {' and '.join(names)} there would be results."]
    for name in filter(_FIELDS.__contains__, names):
        given = getattr(filters, name)
        in_use = index.values_in_use(snapshot, _FIELDS[name])
        close = []
        for value in [given] if isinstance(given, str) else given:
            close += get_close_matches(folded(value), in_use, cutoff=0.5)
        shown = [text.shorten(value, 60) for value in dict.fromkeys(close + in_use)][:_VALUES_NAMED]
        if shown:
            sentences.append(f"In use for {name}: {compact_json(shown)}.")
        else:
            sentences.append(f"No memory has a {_FIELDS[name]}.")
    return " ".join(sentences)


def _why_left_out(snapshot: Snapshot, id: str, filters: Filters) -> str | None:
    """Why the memory is not even ranked. Raises `NotFound` if this namespace has never had it."""
    record = snapshot.get(id)
    if record is None or record.kind not in MEMORY_TYPES:
        last = records.revisions(snapshot, id)[-1]
        if last.successor:
            return f"{id} was superseded by {last.successor}."
        return f"{id} was {last.change}."
    replaced = snapshot.replaced_on_schedule(filters.unexpired_at, filters.known_by) if filters.unexpired_at else {}
    if id in replaced:
        return f"{id} was superseded by {replaced[id].id}."
    names = unmet(record, filters)
    if names == ["include_expired"]:
        return f"{id} has expired; include_expired finds it."
    if names:
        return f"{id} is left out by {' and '.join(names)}."
    return None


def _why_ranked_low(id: str, shown: list[Match], passing: list[Match], every: list[Match]) -> str:
    """`shown` is the page, `passing` is every hit that passes the check for relevance, and `every` is all hits."""
    ids = [hit.record.id for hit in passing]
    hit = next((hit for hit in [*passing, *every] if hit.record.id == id), None)
    if hit is None:
        return f"{id} is not among the {len(every):,} closest memories, by words or by meaning."
    marks = " Its time has passed." * hit.passed
    if id not in ids:
        words = f"shares only {', '.join(sorted(hit.terms))}" if hit.terms else "shares no word"
        return (
            f"{id} fails the check for relevance: it {words} with the query, and its closeness is "
            f"{hit.closeness:.2f}. min_score 0 shows it, and cues would help a query like this find it.{marks}"
        )
    place = ids.index(id) + 1
    if place == 1:
        return f"{id} is the best match, with the score {hit.score:.2f}.{marks}"
    rival = passing[0] if place <= len(shown) or not shown else shown[-1]
    gaps = sorted((hit.shares.get(name, 0) - share, name) for name, share in rival.shares.items())
    signals = ", ".join(f"{name} ({gap:+.2f})" for gap, name in gaps[:_SIGNALS_NAMED] if gap < 0)
    return f"{id} ranks {place}, with the score {hit.score:.2f}. It trails {rival.record.id} in {signals}.{marks}"


async def _asks_for_period(store: Store, namespaces: Sequence[str], query: str, filters: Filters) -> bool:
    """True for a query with no topic, if the filters name a period that holds a digest."""
    wanted = _digest_filters(filters)
    if not (wanted and query and (filters.since or filters.until)) or queries.parse(query, times.now()).has_topic:
        return False
    for name in namespaces:
        if await store.read(name, partial(Snapshot.ids, filters=wanted, limit=1)):
            return True
    return False


async def _with_digests_first(
    hits: list[Match],
    query: queries.Query,
    filters: Filters,
    search: Callable[[Filters, int], Awaitable[SearchOutcome]],
    count: int,
) -> list[Match]:
    """If the query asks about a period or a file, put the matching session digests before any message."""
    is_about_period = not query.has_topic and bool(query.periods or query.lately or filters.since or filters.until)
    wanted = _digest_filters(filters)
    if not (wanted and (is_about_period or query.identifiers) and any(hit.record.role for hit in hits)):
        return hits
    if is_about_period:
        digests = (await search(wanted, count)).hits
    else:
        digests = [
            hit for hit in (await search(wanted, _CHECKED_FOR_FILES)).hits if _edited_any(hit, query.identifiers)
        ]
    ahead = list(takewhile(lambda hit: not hit.record.role, hits))
    return list({(hit.namespace, hit.record.id): hit for hit in (*ahead, *digests, *hits)}.values())


def _digest_filters(filters: Filters) -> Filters | None:
    """The filters for digests alone. None if the caller asks for something else, such as one session's messages."""
    if filters.category or filters.author or filters.session or "episodic" not in filters.kinds:
        return None
    return replace(filters, kinds=("episodic",), category=SUMMARY_CATEGORY)


def _edited_any(digest: Match, identifiers: tuple[str, ...]) -> bool:
    lines = [line for line in digest.record.content.splitlines() if line.startswith(("Edited: ", "Also edited: "))]
    edited = f" {' '.join(text.words(' '.join(lines)))} "
    return any(f" {identifier} " in edited for identifier in identifiers)


async def _page(memory: "Memory", request: _Request) -> ResultPage:
    is_narrowed = _has_filters(request.filters) or request.marked
    if await _asks_for_period(memory.store, request.namespaces, request.query, request.filters):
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


async def _matches(memory: "Memory", request: _Request) -> ResultPage:
    start, at, heads = paging.rank(request.cursor, len(request.namespaces))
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
    places = (paging.Rank(place, max(at, 1), found.heads) for place in range(start + 1, len(hits) + 1))
    entries = [PageEntry.of(hit, place) for hit, place in zip(hits[start:], places, strict=True)]
    page = ResultPage(await _with_mark(memory, entries, request), found.notices, request.query)
    page.ahead = found.ahead
    if heads:
        await _bring_up_to_date(memory, page, request)
    elif not page.entries and not request.marked:
        page.nearest = [PageEntry.of(hit) for hit in (found.nearest or found.hits)[:5]]
    return page


async def _search(memory: "Memory", request: _Request, count: int, heads: list[int] | None = None) -> SearchOutcome:
    keep_weak = request.min_score == 0
    search = partial(
        memory.engine.search, request.namespaces, request.query, keep_weak=keep_weak, now=request.now, heads=heads
    )
    found = await search(request.filters, count)
    found.hits = await _with_digests_first(found.hits, found.query, request.filters, search, count)
    if found.store_error:
        found.notices.insert(0, f"New vectors could not be added. {memory._explain(found.store_error)}")
    return found


async def _bring_up_to_date(memory: "Memory", page: ResultPage, request: _Request) -> None:
    """A later page is ranked as the first was, but shows no text that has been changed or deleted since."""
    if len(page.entries) > request.limit:
        page.next = page.entries[request.limit - 1].place
    entries = page.entries[: request.limit]
    for name in {entry.namespace for entry in entries}:
        await memory.store.read(name, partial(listing.refresh, entries=entries, filters=request.filters))
    page.entries = [entry for entry in entries if not entry.is_gone]


async def _listing(memory: "Memory", request: _Request) -> ResultPage:
    order: listing.Order = "oldest" if request.order == "oldest" else "newest"
    count, after = request.limit + 1, paging.position(request.cursor)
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
    return ResultPage((await _with_mark(memory, entries, request))[:count], [])


async def _with_mark(memory: "Memory", entries: list[PageEntry], request: _Request) -> list[PageEntry]:
    """Note which entries are superseded, and keep those that the `marked` filter asks for."""
    mark = partial(listing.mark_outdated, entries=entries, now=request.now, known_by=request.filters.known_by)
    for name in request.namespaces if request.filters.superseded_too else ():
        await memory.store.read(name, mark)
    if request.marked == "outdated":
        return [entry for entry in entries if entry.outdated_by]
    return [entry for entry in entries if not request.marked or entry.record.has_ended(request.now)]


async def _profile(memory: "Memory", request: _Request) -> ResultPage:
    start = paging.rank(request.cursor, len(request.namespaces)).start
    as_of = request.filters.known_by
    facts = await briefing.current_facts(memory.engine, request.namespaces, request.now, as_of)
    entries = [
        PageEntry(fact.namespace, fact.record, place, later=fact.later, successor=fact.successor)
        for place, fact in enumerate(briefing.profile(facts, memory.grant.name if memory.grant else None), 1)
    ]
    return ResultPage(entries[start:], [])


async def _name_blocking_filters(memory: "Memory", request: _Request, result: Searched) -> None:
    """Add to an empty result which filters left out the memories that would have matched."""
    filters = request.filters
    unfiltered = _without_filters(filters)
    if queries.asks_everything(request.query, request.now, is_narrowed=True):
        request = replace(request, query="")
    limit = _CHECKED_FOR_FILTERS if request.query else 200
    page = await _page(memory, replace(request, filters=unfiltered, limit=limit))
    # The fewest filters without which one of these memories would have been found.
    names = min((unmet(entry.record, filters) for entry in page.entries), key=len, default=[])
    if names:
        result["filtered_by"] = names
        advice = partial(_filter_advice, names=names, filters=filters)
        add_notice(result, await memory.store.read(request.namespaces[0], advice))


async def _why_not(memory: "Memory", request: _Request, id: str) -> str:
    holder = await _namespace_holding(memory, id, request.namespaces)
    reason = await memory.store.read(holder, partial(_why_left_out, id=id, filters=request.filters))
    if reason or not request.query:
        return reason or f"{id} fits every filter, and a list is in the order of time."
    passing = (await _search(memory, request, _SORTED_BY_TIME)).hits
    every = (await _search(memory, replace(request, min_score=0), _SORTED_BY_TIME)).hits
    shown = [hit for hit in passing[: request.limit] if hit.score >= (request.min_score or 0)]
    return _why_ranked_low(id, shown, passing, every)


async def _namespace_holding(memory: "Memory", id: str, namespaces: list[str]) -> str:
    """The first of the namespaces that has ever had this id, or else the first of them."""
    for name in namespaces if namespaces[1:] else ():
        if await memory.store.read(name, lambda snapshot: snapshot.revisions(id)):
            return name
    return namespaces[0]


def _fetch(snapshot: Snapshot, id: str, around: int) -> Fetched:
    now = times.now()
    observation = verdicts.find(snapshot.get(entity_records.owner_id(id) or ""), id)
    if observation and not snapshot.get(id):
        # An observation is read with its entity.
        (id,) = observation.derived_from
    changes = history.lineage(snapshot, id)
    own = [revision for changed, revision in changes if changed == id]
    last = own[-1]
    record = next(revision.record for revision in reversed(own) if revision.record)
    revisions = [_revised(number, *change) for number, change in enumerate(changes, 1) if change[1].record]
    memory = records.whole(record) | schedule.marks(record, now) | {"deleted": not last.shown}
    successor = snapshot.announced().get(id)
    result: Fetched = {"status": "ok", "memory": memory, "history": revisions, "deleted": not last.shown}
    if last.successor:
        memory["superseded_by"] = memory["outdated_by"] = last.successor
        add_notice(result, f"This memory is deleted: {last.successor} superseded it.")
    elif not last.shown:
        reason = "" if last.change == "deleted" else f" ({last.change})"
        add_notice(result, f"This memory is deleted{reason}; update_memory with a revision brings it back.")
    elif successor and successor.has_started(now):
        memory["superseded_by"] = memory["outdated_by"] = successor.id
        add_notice(result, f"This memory no longer holds: {successor.id} superseded it on {successor.starts_at}.")
    elif successor:
        memory |= {"will_be_replaced_by": successor.id, "replaced_at": successor.starts_at}
    elif record.is_expired(now):
        add_notice(result, "This memory has expired.")
    if around and record.session:
        before, after = index.around(snapshot, record, around, now)
        result["before"], result["after"] = _as_hits(snapshot, before), _as_hits(snapshot, after)
    elif around:
        result["before"], result["after"] = [], []
        add_notice(result, "It belongs to no session, so there are no messages around it.")
    return result


def _revised(number: int, id: str, revision: Revision) -> Revised:
    assert revision.record
    content, at = revision.record.content, times.show(revision.at)
    revised: Revised = {"revision": number, "id": id, "content": content, "at": at, "change": revision.change}
    if revision.record.written_by:
        revised["written_by"] = revision.record.written_by
    if revision.by:
        revised["changed_by"] = revision.by
    if revision.via:
        revised["via"] = revision.via
    return revised


def _as_hits(snapshot: Snapshot, messages: list[Record]) -> list[Hit]:
    page = ResultPage([PageEntry(snapshot.namespace, message, 0) for message in messages], [])
    return page.as_result(snapshot.namespace, len(messages), times.now(), whole=True, explain=False)["results"]
