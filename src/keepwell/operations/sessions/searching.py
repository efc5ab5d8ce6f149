"""Searching coding sessions: a question about what was done is answered by digests, not by "continue"."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import takewhile

from keepwell import text
from keepwell.model import Filters
from keepwell.operations.sessions.session_records import SUMMARY_CATEGORY
from keepwell.search.hits import Hit
from keepwell.search.query import Query

Search = Callable[[Filters], Awaitable[list[Hit]]]


async def digests_first(hits: list[Hit], query: Query, filters: Filters, search: Search) -> list[Hit]:
    """The hits, with the digests of the period or the file that the query asks about put before any message."""
    is_about_period = not query.has_topic and bool(query.periods or query.lately or filters.since or filters.until)
    may_have_digests = not (filters.category or filters.author) and "episodic" in filters.kinds
    if not (may_have_digests and (is_about_period or query.identifiers) and any(hit.record.role for hit in hits)):
        return hits
    digests = await search(replace(filters, kinds=("episodic",), category=SUMMARY_CATEGORY))
    if not is_about_period:
        digests = [hit for hit in digests if _edited_any(hit, query.identifiers)]
    ahead = list(takewhile(lambda hit: not hit.record.role, hits))
    return list({(hit.namespace, hit.record.id): hit for hit in (*ahead, *digests, *hits)}.values())


def _edited_any(digest: Hit, identifiers: tuple[str, ...]) -> bool:
    lines = [line for line in digest.record.content.splitlines() if line.startswith(("Edited: ", "Also edited: "))]
    edited = f" {' '.join(text.words(' '.join(lines)))} "
    return any(f" {identifier} " in edited for identifier in identifiers)
