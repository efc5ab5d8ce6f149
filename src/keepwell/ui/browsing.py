"""Lists, searches, counts and single memories, shaped for the page."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from keepwell import credentials, projects, times
from keepwell.facts import schedule, similarity, verdicts
from keepwell.language import text
from keepwell.memory import Memory
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.operations import history, records, session_records, sync_state
from keepwell.operations.arguments import Count, Json, MemoryType, Name, Positive, QueryText, time_range
from keepwell.operations.operation import checked, operation
from keepwell.results import Fields
from keepwell.search import timing
from keepwell.search.view import View
from keepwell.storage.index import overview
from keepwell.storage.index.snapshot import Position, Revision, Snapshot
from keepwell.ui import briefing, entities, rows

_CHOICES = 200
_PAGE = 40
_DIGEST_CHARS = 2_000
_UNFINISHED_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}\Z")

Seconds = Annotated[float, Field(allow_inf_nan=False)]
Edges = Annotated[Sequence[Seconds], Field(min_length=2, max_length=500)]
# The viewer's offset from UTC, in seconds. It only has to put noon in the right day, so summer time does not matter.
Offset = Annotated[int, Field(ge=-86_400, le=86_400)]

_REVISION_CHARS = 2_000


@operation
async def summary(memory: Memory, *, namespace: Name | None = None) -> Fields:
    """`memory_stats`, the state of sync, and the namespaces that the page may switch to."""
    allowed = memory.settings.allowed_namespaces
    stats = await memory.memory_stats(namespace=namespace)
    used = {name for name in await memory.store.namespaces() if not allowed or name in allowed}
    names = sorted({*used, memory.settings.namespace, stats["namespace"]})
    return {
        **stats,
        "namespaces": names,
        "projects": list(filter(projects.plain_name, names)),
        "global_namespaces": briefing.global_namespaces(),
        "sync": await _sync(memory, namespace),
    }


@operation
async def revision(memory: Memory, *, namespace: Name | None = None) -> Fields:
    """A number that changes with every write, whoever makes it."""
    return {"revision": await memory.store.catch_up(memory.resolve_namespace(namespace))}


@operation
async def filter_choices(memory: Memory, *, namespace: Name | None = None) -> Fields:
    """The commonest values of each field that a list can be narrowed by."""

    def read(snapshot: Snapshot) -> Fields:
        return {
            "tags": overview.commonest_labels(snapshot, "tag", _CHOICES),
            "cues": overview.commonest_labels(snapshot, "cue", _CHOICES),
            "topic": overview.commonest_labels(snapshot, "topic", _CHOICES),
            "written_by": overview.commonest_labels(snapshot, "written_by", _CHOICES),
            **overview.commonest(snapshot, _CHOICES),
        }

    return await memory._read(namespace, read)


@operation
async def browse(
    memory: Memory,
    query: QueryText = "",
    search: Json | None = None,
    complete: bool = True,
    utc_offset: Offset = 0,
    *,
    namespace: Name | None = None,
) -> Fields:
    """`search_memory` with the arguments in `search`. With `complete`, the query is still being typed."""
    if complete:
        query = await _completed(memory, query, namespace)
    arguments = checked(Memory.search_memory, search or {})
    arguments.update(query=query, namespace=namespace, whole=True)
    found = await _search_in_zone(memory, arguments, utc_offset)
    terms = text.content_words(query) or text.words(query)
    namespaces = memory.readable_namespaces(namespace)
    hits = [*found["results"], *found.get("nearest", ())]
    current = {}
    for home in namespaces:
        ids = [hit["id"] for hit in hits if hit.get("namespace", namespaces[0]) == home]
        current[home] = await rows.from_namespaces(memory, [home], ids, namespaces[0], terms)

    def row(hit: Fields) -> Fields:
        fields = current[hit.get("namespace", namespaces[0])].get(hit["id"]) or rows.of_hit(hit, terms)
        return {**fields, "outdated_by": hit.get("outdated_by")}

    for name in ("results", "nearest"):
        found[name] = list(map(row, found.get(name, ())))
    return {**found, "query": query, "terms": terms}


@operation
async def timeline(
    memory: Memory,
    start: Seconds = -1e12,
    end: tuple[Seconds, int, str] = (1e12, 0, ""),
    memory_type: MemoryType | None = None,
    utc_offset: Offset = 0,
    *,
    namespace: Name | None = None,
) -> Fields:
    """Memories by when they occurred, newest first. `end` can be the `next` of the previous call."""
    namespaces, filters = memory.readable_namespaces(namespace), _listed(memory_type)
    read = partial(
        overview.latest_before, filters=filters, start=start, end=Position(*end), count=_PAGE + 1, utc_offset=utc_offset
    )
    positions = sorted([each for name in namespaces for each in await memory.store.read(name, read)], reverse=True)
    ids = [position.id for position in positions[:_PAGE]]
    found = await rows.from_namespaces(memory, namespaces, ids, namespaces[0])
    last = positions[_PAGE - 1] if len(positions) > _PAGE else None
    return {"items": [found[id] for id in ids if id in found], "next": last}


@operation
async def upcoming(
    memory: Memory, limit: Count = _PAGE, memory_type: MemoryType | None = None, *, namespace: Name | None = None
) -> Fields:
    """What starts, repeats or ends from today on, soonest first."""
    namespaces, now = memory.readable_namespaces(namespace), times.now()

    def read(snapshot: Snapshot, view: View, _: object) -> list[Fields]:
        planned = view.rows_with_days()
        planned = planned[view.allowed(snapshot, _listed(memory_type))[planned]]
        days = timing.days_ahead(view.features[planned], now)
        soonest = planned[np.argsort(days, kind="stable")[: np.count_nonzero(~np.isnan(days))]]
        found: list[Fields] = []
        for ref in dict.fromkeys(view.features["ref"][soonest].tolist()):
            record = snapshot.body(ref)
            if record and (event := _next_event(record, now)):
                home = snapshot.namespace if snapshot.namespace != namespaces[0] else None
                found.append({**rows.of_record(record), "event": event[0], "at": event[1], "namespace": home})
            if len(found) > limit:
                break
        return found

    items = [item for name in namespaces for item in await memory.engine.read_view(name, read)]
    items.sort(key=lambda item: times.parse_stated(item["at"], "at"))
    return {"items": items[:limit], "has_more": len(items) > limit}


@operation
async def time_span(
    memory: Memory, memory_type: MemoryType | None = None, utc_offset: Offset = 0, *, namespace: Name | None = None
) -> Fields:
    """When the first and the last memory occurred, in seconds from 1970."""
    read = partial(overview.time_span, filters=_listed(memory_type), utc_offset=utc_offset)
    moments = []
    for name in memory.readable_namespaces(namespace):
        moments += await memory.store.read(name, read)
    return {"span": moments and [min(moments), max(moments)]}


@operation
async def memories_by_period(
    memory: Memory,
    edges: Edges,
    memory_type: MemoryType | None = None,
    utc_offset: Offset = 0,
    *,
    namespace: Name | None = None,
) -> Fields:
    """How many memories occurred from each edge up to the next. The browser knows where its days start."""
    read = partial(overview.by_period, filters=_listed(memory_type), edges=sorted(edges), utc_offset=utc_offset)
    counts: Counter[int] = Counter()
    for name in memory.readable_namespaces(namespace):
        counts += await memory.store.read(name, read)
    return {"counts": [counts[place] for place in range(len(edges) - 1)]}


@operation
async def sessions(memory: Memory, start: Count = 0, *, namespace: Name | None = None) -> Fields:
    """Newest first, each as its digest or summary, or else as its first message."""

    def describe(snapshot: Snapshot, name: str, at: float) -> Fields:
        messages = Filters(session=name, messages_only=True)
        item: Fields = {"name": name, "at": times.show(times.from_timestamp(at)), "messages": snapshot.count(messages)}
        summaries = session_records.summaries_of(snapshot, name)[-1:]
        for record in summaries or snapshot.select(messages, limit=1):
            item |= {**records.brief(record, _DIGEST_CHARS), "is_digest": bool(summaries)}
        return item

    def read(snapshot: Snapshot) -> Fields:
        found, end = snapshot.sessions(session_records.SUMMARY_CATEGORY), start + _PAGE
        items = [describe(snapshot, name, at) for name, at in found[start:end]]
        return {"items": items, "next": end if end < len(found) else None}

    return await memory._read(namespace, read)


@operation
async def memory_story(
    memory: Memory,
    id: Name,
    revisions: Positive = 20,
    around: Count = 0,
    reveal: bool = False,
    *,
    namespace: Name | None = None,
) -> Fields:
    """`get_memory`, with what each of the last `revisions` changed. Credentials are masked unless `reveal`."""
    fetched = await memory.get_memory(id, around=around, namespace=namespace)
    own = fetched["memory"]
    home = own.get("namespace") or memory.resolve_namespace(namespace)
    story = {
        "memory": own,
        # From the same read as `memory`, so that a write in between counts as a conflict.
        "revision": fetched["history"][-1]["revision"],
        "is_global": home in briefing.global_namespaces(),
        "has_older": len(fetched["history"]) > revisions,
        "before": fetched.get("before", []),
        "after": fetched.get("after", []),
        **await memory.store.read(home, partial(_surroundings, own, revisions, reveal)),
    }
    if reveal:
        return credentials.Unmasked(story)
    return story


async def _sync(memory: Memory, namespace: str | None) -> Fields:
    links = await memory.store.read(sync_state.SYNC_NAMESPACE, lambda s: list(s.select(Filters(kinds=("link",)))))
    folders = {link.metadata["folder"]: link.metadata for link in links}
    conflicts, ways_in = await memory._read(
        namespace, lambda s: (sync_state.open_conflicts(s), overview.last_use_by_via(s))
    )
    return {
        "folders": [
            {"path": path, "mode": link.get("mode"), "is_paused": link.get("is_paused")}
            for path, link in folders.items()
        ],
        "problems": await sync_state.problems(memory),
        "conflicts": len(conflicts),
        "changed_at": times.show(ways_in["sync"]) if "sync" in ways_in else None,
    }


async def _search_in_zone(memory: Memory, arguments: Fields, utc_offset: int) -> Fields:
    """Search, and treat a memory that has only a date as lying on that day in the viewer's time zone."""
    since, until = time_range(arguments.get("since"), arguments.get("until"))
    shift = overview.placed(0, utc_offset)
    start, end = since.timestamp() if since else -np.inf, until.timestamp() if until else np.inf
    if since:
        arguments["since"] = times.from_timestamp(start - max(shift, 0))
    if until:
        arguments["until"] = times.from_timestamp(end - min(shift, 0))

    def is_inside(occurred_at: str) -> bool:
        return start <= overview.placed(datetime.fromisoformat(occurred_at).timestamp(), utc_offset) <= end

    while True:
        found = await memory.search_memory(**arguments)
        hits = [hit for hit in found["results"] if is_inside(hit["occurred_at"])]
        if hits or "next_cursor" not in found:
            return {**found, "results": hits}
        arguments["cursor"] = found["next_cursor"]


def _next_event(record: Record, now: datetime) -> tuple[str, str] | None:
    """What next happens to a memory, and on which day or at which time."""
    if again := schedule.next_at(record, now):
        return "repeats", again
    if record.starts_at and record.start and times.local(record.start).date() >= times.local(now).date():
        return "starts", record.starts_at
    if record.ends_at:
        return "ends", record.ends_at
    day = schedule.names_day(record, now)
    return ("names", day) if day else None


async def _completed(memory: Memory, query: str, namespace: str | None) -> str:
    last = _UNFINISHED_WORD.search(query[-60:])
    words = text.content_words(last[0]) if last else []
    if not last or len(words) != 1 or text.is_unspaced(words[0]):
        return query
    word = await memory._read(namespace, lambda snapshot: overview.complete_word(snapshot, words[0]))
    if word == words[0]:
        return query
    return query.removesuffix(last[0]) + word


def _listed(memory_type: str | None) -> Filters:
    return Filters(kinds=(memory_type,) if memory_type else MEMORY_TYPES, unexpired_at=times.now())


def _surroundings(own: Fields, revisions: int, reveal: bool, snapshot: Snapshot) -> Fields:
    record = snapshot.get(own["id"])
    found: Fields = {
        "history": _history(snapshot, own["id"], revisions, reveal),
        "verdicts": _verdicts(snapshot, own, record),
    }
    if record and records.whole(record)["updated_at"] == own["updated_at"]:
        found["shown"] = rows.version(record)
    if record and record.kind == "entity":
        found["entity"] = entities.described(snapshot, record)
    return found


def _verdicts(snapshot: Snapshot, own: Fields, record: Record | None) -> list[Fields]:
    """What replaced it, what it replaced, and what is also true. Each has the `pair` that `take_back` needs."""
    id, found = own["id"], list[Fields]()

    def add(verdict: str, other: Record | None, pair: tuple[str, str], day: str | None = None) -> None:
        if other:
            # An entity's predecessor is only its earlier name.
            is_rename = other.kind == own["memory_type"] == "entity" and verdict != "also_true"
            said = {"verdict": verdict, "pair": None if is_rename else pair, "from": day}
            found.append(rows.of_record(other) | said)

    if successor_id := own.get("superseded_by"):
        add("replaced_by", snapshot.body(snapshot.ref_of(successor_id)), (successor_id, id))
    if successor_id := own.get("will_be_replaced_by"):
        add("will_be_replaced_by", snapshot.get(successor_id), (successor_id, id), own["replaced_at"])
    for earlier in dict(snapshot.predecessors(id)):
        last = snapshot.revisions(earlier)[-1]
        # The version that lost in a sync's conflict is in the history, and nobody judged it.
        if last.successor == id and ".v" not in earlier:
            add("replaces", last.record, (id, earlier))
    if record is None:
        return found
    for earlier, successor in snapshot.announced().items():
        if successor.id == id and record.has_started(times.now()):
            add("replaces", snapshot.get(earlier), (id, earlier))
        elif successor.id == id:
            add("will_replace", snapshot.get(earlier), (id, earlier), record.starts_at)
    selves = {id: record}
    if record.kind == "entity":
        selves |= {observation.id: observation for observation in verdicts.of_entity(record)}
    pairs = {(id, other): verdicts.resolve(snapshot, other) for other in record.also_true}
    for holder in snapshot.labelled("also_true", *selves):
        pairs |= {(judged, holder.id): holder for judged in holder.also_true if judged in selves}
    for pair, other in pairs.items():
        # A verdict lapses when either text changes.
        if other and similarity.are_judged(selves[pair[0]], other):
            add("also_true", other, pair)
    return found


def _history(snapshot: Snapshot, id: str, count: int, reveal: bool) -> list[Fields]:
    """The last revisions, oldest first, each with how it differs from the one before."""
    kept = []
    for number, (owner, revision) in enumerate(history.lineage(snapshot, id), 1):
        if revision.record:
            kept.append((number, owner, revision, revision.record))
    entries = []
    # A lineage can join several memories, so each revision is compared with the last of its own.
    latest: dict[str, Record] = {}
    previous, now = None, snapshot.get(id)
    for place, (number, owner, revision, record) in enumerate(kept):
        before = latest.get(owner, previous)
        if place >= len(kept) - count:
            content = record.content if reveal else credentials.masked_part(record.content, 0, _REVISION_CHARS + 1)
            is_new_text = owner not in latest or latest[owner].content != record.content
            entries.append(
                {
                    "revision": number,
                    "at": times.show(revision.at),
                    "occurred_at": times.show(record.occurred_at),
                    "change": revision.change,
                    "shown": revision.shown,
                    "written_by": _writer(revision),
                    "via": revision.via,
                    "content": text.shorten(content, _REVISION_CHARS),
                    "can_return": now is not None and is_new_text and record.content != now.content,
                    "replaces": owner not in latest and bool(snapshot.predecessors(owner)) and before is not None,
                    "difference": before and _difference(before, record, reveal),
                }
            )
        latest[owner] = previous = record
    return entries


def _writer(revision: Revision) -> str | None:
    """An imported or synced revision has its writer in its body, though no token made the commit."""
    if revision.record and revision.change == "created":
        return revision.by or revision.record.written_by
    return revision.by


def _difference(before: Record, after: Record, reveal: bool) -> Fields:
    difference = rows.between(before, after, reveal=reveal)
    if before.id != after.id and not before.kind == after.kind == "entity":
        # Another memory's fields were not changed; they are just its own.
        difference["fields"] = []
    return difference
