"""Lists, searches and counts, shaped for the page."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Annotated

from pydantic import Field

from keepwell import text, times
from keepwell.keys import folded
from keepwell.memory import Memory
from keepwell.model import MEMORY_TYPES, Filters
from keepwell.operations.arguments import Json, MemoryType, Name, Names, Query
from keepwell.operations.operation import checked, operation
from keepwell.results import Fields
from keepwell.storage.index import overview
from keepwell.storage.index.snapshot import Snapshot
from keepwell.ui import rows

_CHOICES = 200
_SIFTED = 500
_UNFINISHED_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}\Z")

Edges = Annotated[Sequence[Annotated[float, Field(allow_inf_nan=False)]], Field(min_length=2, max_length=500)]


class Browsing(Memory):
    @operation
    async def filter_choices(self, *, namespace: Name | None = None) -> Fields:
        """The commonest values of each field that a list can be narrowed by."""

        def read(snapshot: Snapshot) -> Fields:
            return {
                "tags": overview.commonest_labels(snapshot, "tag", _CHOICES),
                "topic": overview.commonest_labels(snapshot, "topic", _CHOICES),
                "written_by": overview.commonest_labels(snapshot, "written_by", _CHOICES),
                **overview.commonest(snapshot, _CHOICES),
            }

        return await self._read(namespace, read)

    @operation
    async def browse(
        self,
        query: Query = "",
        search: Json | None = None,
        complete: bool = True,
        cues: Names = (),
        *,
        namespace: Name | None = None,
    ) -> Fields:
        """`search_memory` with the arguments in `search`. With `complete`, the query is still being typed."""
        if complete:
            query = await self._completed(query, namespace)
        arguments = checked(Memory.search_memory, search or {})
        arguments.update(query=query, namespace=namespace, whole=True)
        if cues:
            found = await self._with_cues(arguments, cues)
        else:
            found = {**await self.search_memory(**arguments)}
        terms = text.content_words(query) or text.words(query)
        for name in ("results", "nearest"):
            if name in found:
                found[name] = [rows.of_hit(hit, terms) for hit in found[name]]
        return {**found, "query": query, "terms": terms}

    @operation
    async def time_span(self, memory_type: MemoryType | None = None, *, namespace: Name | None = None) -> Fields:
        """When the first and the last memory occurred, in seconds from 1970."""
        read = partial(overview.time_span, filters=_listed(memory_type))
        moments = []
        for name in self.readable_namespaces(namespace):
            moments += await self.store.read(name, read)
        return {"span": moments and [min(moments), max(moments)]}

    @operation
    async def memories_by_period(
        self, edges: Edges, memory_type: MemoryType | None = None, *, namespace: Name | None = None
    ) -> Fields:
        """How many memories occurred from each edge up to the next. The browser knows where its days start."""
        read = partial(overview.by_period, filters=_listed(memory_type), edges=sorted(edges))
        counts: Counter[int] = Counter()
        for name in self.readable_namespaces(namespace):
            counts += await self.store.read(name, read)
        return {"counts": [counts[place] for place in range(len(edges) - 1)]}

    @operation
    async def memories_by_day(
        self,
        utc_offset_minutes: Annotated[int, Field(ge=-1440, le=1440)] = 0,
        memory_type: MemoryType | None = None,
        *,
        namespace: Name | None = None,
    ) -> Fields:
        """How many memories occurred on each day, counted from 1970, at one fixed offset."""
        days = await self._read(namespace, lambda s: overview.by_day(s, _listed(memory_type), 60 * utc_offset_minutes))
        return {"days": sorted(days.items())}

    async def _with_cues(self, arguments: Fields, cues: Sequence[str]) -> Fields:
        """A search has no such filter, so it is read one stretch after another until some hits have them all."""
        wanted = set(map(folded, cues))
        arguments = {**arguments, "limit": _SIFTED}
        while True:
            found = await self.search_memory(**arguments)
            hits = [hit for hit in found["results"] if wanted.issubset(map(folded, hit.get("cues", ())))]
            if hits or "next_cursor" not in found:
                return {**found, "results": hits, "nearest": []}
            arguments["cursor"] = found["next_cursor"]

    async def _completed(self, query: str, namespace: str | None) -> str:
        last = _UNFINISHED_WORD.search(query[-60:])
        words = text.content_words(last[0]) if last else []
        if not last or len(words) != 1 or text.is_unspaced(words[0]):
            return query
        word = await self._read(namespace, lambda snapshot: overview.complete_word(snapshot, words[0]))
        if word == words[0]:
            return query
        return query.removesuffix(last[0]) + word


def _listed(memory_type: str | None) -> Filters:
    return Filters(kinds=(memory_type,) if memory_type else MEMORY_TYPES, unexpired_at=times.now())
