"""Searching coding sessions: a question about what was done is answered by digests, not by "continue"."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from keepwell import text, times
from keepwell.model import Filters
from keepwell.operations.sessions.session_records import SUMMARY_CATEGORY
from keepwell.search.engine import Found
from keepwell.search.hits import Hit
from keepwell.search.query import Query, parse
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

_CHECKED_FOR_FILES = 100


async def asks_for_period(store: Store, namespaces: Sequence[str], query: str, filters: Filters) -> bool:
    """True for a query with no topic, if the filters name a period that holds a digest."""
    wanted = _narrowed(filters)
    if not (wanted and query and (filters.since or filters.until)) or parse(query, times.now()).has_topic:
        return False
    for name in namespaces:
        if await store.read(name, partial(Snapshot.ids, filters=wanted, limit=1)):
            return True
    return False


async def put_first(
    hits: list[Hit], query: Query, filters: Filters, search: Callable[[Filters, int], Awaitable[Found]], count: int
) -> list[Hit]:
    """The hits, with the digests of the period or the file that the query asks about put before any message."""
    is_about_period = not query.has_topic and bool(query.periods or query.lately or filters.since or filters.until)
    wanted = _narrowed(filters)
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


def _narrowed(filters: Filters) -> Filters | None:
    """The filters for digests alone. None if the caller asks for something else, such as one session's messages."""
    if filters.category or filters.author or filters.session or "episodic" not in filters.kinds:
        return None
    return replace(filters, kinds=("episodic",), category=SUMMARY_CATEGORY)


def _edited_any(digest: Hit, identifiers: tuple[str, ...]) -> bool:
    lines = [line for line in digest.record.content.splitlines() if line.startswith(("Edited: ", "Also edited: "))]
    edited = f" {' '.join(text.words(' '.join(lines)))} "
    return any(f" {identifier} " in edited for identifier in identifiers)
