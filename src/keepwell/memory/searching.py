"""Searching and listing memories."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from keepwell import limits, times
from keepwell.errors import InvalidInput
from keepwell.memory import cursors
from keepwell.memory.arguments import Choice, MemoryType, Name, Names, Positive, Query, Share, Time, time_range
from keepwell.memory.base import Base
from keepwell.memory.operation import operation
from keepwell.memory.pages import Entry, Page
from keepwell.model import MEMORY_TYPES, Filters
from keepwell.results import Searched
from keepwell.storage.index.snapshot import Snapshot

# How many of the best matches an order by time chooses among.
_SORTED_BY_TIME = 1_000


class Searching(Base):
    @operation
    async def search_memory(
        self,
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
        min_quality: Share | None = None,
        min_score: Share | None = None,
        order: Annotated[Literal["relevance", "newest", "oldest"], Choice] = "relevance",
        include_expired: bool = False,
        cursor: Name | None = None,
        namespace: Name | None = None,
        explain: bool = False,
        whole: bool = False,
    ) -> Searched:
        """The best matches, or without a query the newest memories.

        `explain` adds each signal's share of the ranking. `whole` lifts the cap on the size of the reply.
        """
        start, end = time_range(since, until)
        filters = Filters(
            kinds=(memory_type,) if memory_type else MEMORY_TYPES,
            tags=tuple(tags or ()),
            category=category,
            author=author,
            session=session,
            since=start,
            until=end,
            min_quality=min_quality,
            unexpired_at=None if include_expired else times.now(),
        )
        namespaces = self.readable_namespaces(namespace)
        limit = min(limit, limits.SEARCH_RESULTS)
        if query and query.strip():
            page = await self._matches(namespaces, query, filters, limit, min_score, order, cursor)
        else:
            page = await self._listing(namespaces, filters, limit, order == "oldest", cursor)
        return page.as_result(namespaces[0], limit, whole=whole, explain=explain)

    async def _matches(
        self,
        namespaces: Sequence[str],
        query: str,
        filters: Filters,
        limit: int,
        min_score: float | None,
        order: str,
        cursor: str | None,
    ) -> Page:
        start = cursors.offset(cursor)
        if start >= 10 * limits.SEARCH_RESULTS:
            raise InvalidInput(f"A search pages through {start:,} matches at most; narrow it, or list with no query.")
        count = start + limit + 1 if order == "relevance" else max(_SORTED_BY_TIME, limit + 1)
        found = await self.engine.search(namespaces, query, filters, count, keep_weak=min_score == 0)
        hits = [hit for hit in found.hits if round(hit.score, 4) >= (min_score or 0)][:count]
        if order != "relevance":
            if len(hits) == count:
                found.notices.append(f"Only the {count:,} best matches were ordered; narrow with since or until.")
            hits.sort(key=lambda hit: (hit.record.occurred_at, hit.ordinal), reverse=order == "newest")
        entries = [
            Entry(hit.namespace, hit.record, place, hit.score, hit.span, hit.shares)
            for place, hit in enumerate(hits[start:], start + 1)
        ]
        return Page(entries, found.notices, query)

    async def _listing(
        self, namespaces: Sequence[str], filters: Filters, limit: int, oldest_first: bool, cursor: str | None
    ) -> Page:
        order: Literal["newest", "oldest"] = "oldest" if oldest_first else "newest"
        read = partial(Snapshot.page, filters=filters, order=order, limit=limit + 1, after=cursors.position(cursor))
        entries = [
            Entry(namespace, record, position)
            for namespace in namespaces
            for position, record in await self.store.read(namespace, read)
        ]
        return Page(sorted(entries, key=lambda entry: entry.place, reverse=not oldest_first), [])
