"""What the page asks of memory, beyond what the tools offer."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from keepwell import text, times
from keepwell.errors import InvalidInput
from keepwell.keys import entity_key
from keepwell.memory import deleting, records
from keepwell.memory.api import Memory
from keepwell.memory.arguments import Count, Json, MemoryType, Name, Query, Texts
from keepwell.memory.entities import graph_records
from keepwell.memory.operation import checked, operation
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.results import Deleted, Fields
from keepwell.storage.draft import Draft, undo_token
from keepwell.storage.index import overview
from keepwell.storage.index.snapshot import Snapshot
from keepwell.ui import entity_map

_EXCERPT_CHARS = 360
_CHOICES = 200
_COMMITS = 30
_SAMPLES = 3
_ROW_FIELDS = ("id", "memory_type", "occurred_at", "tags", "category", "author", "expires_at", "namespace")
_UNFINISHED_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}\Z")


class PageMemory(Memory):
    @operation
    async def summary(self, *, namespace: Name | None = None) -> Fields:
        allowed = self.settings.allowed_namespaces
        names = {name for name in await self.store.namespaces() if not allowed or name in allowed}
        stats = await self.memory_stats(namespace=namespace)
        return {**stats, "namespaces": sorted({*names, self.settings.namespace, stats["namespace"]})}

    @operation
    async def revision(self, *, namespace: Name | None = None) -> Fields:
        """A number that changes with every write, whoever makes it."""
        return {"revision": await self.store.catch_up(self.resolve_namespace(namespace))}

    @operation
    async def filter_choices(self, *, namespace: Name | None = None) -> Fields:
        def read(snapshot: Snapshot) -> Fields:
            return {"tags": overview.commonest_tags(snapshot, _CHOICES), **overview.commonest(snapshot, _CHOICES)}

        return await self._read(namespace, read)

    @operation
    async def browse(self, query: Query = "", search: Json | None = None, *, namespace: Name | None = None) -> Fields:
        """`search_memory` with the arguments in `search`, for a query that is still being typed."""
        query = await self._completed(query, namespace)
        arguments = checked(Memory.search_memory, search or {})
        arguments.update(query=query, namespace=namespace, whole=True)
        found = await self.search_memory(**arguments)
        terms = text.content_words(query) or text.words(query)
        return {
            **found,
            "results": [_row(dict(hit), terms) for hit in found["results"]],
            "query": query,
            "terms": terms,
        }

    @operation
    async def memories_by_day(
        self,
        utc_offset_minutes: Annotated[int, Field(ge=-1440, le=1440)] = 0,
        memory_type: MemoryType | None = None,
        *,
        namespace: Name | None = None,
    ) -> Fields:
        filters = Filters(kinds=(memory_type,) if memory_type else MEMORY_TYPES, unexpired_at=times.now())
        days = await self._read(namespace, lambda s: overview.by_day(s, filters, 60 * utc_offset_minutes))
        return {"days": sorted(days.items())}

    @operation
    async def recent_changes(self, before: Count | None = None, *, namespace: Name | None = None) -> Fields:
        """Commits, newest first. `before` is the `next` of the previous call."""
        commits = await self._read(
            namespace,
            lambda snapshot: overview.commits_before(snapshot, before or snapshot.head + 1, _COMMITS, _SAMPLES),
        )
        return {
            "changes": [self._change(commit) for commit in commits if commit.counts],
            "next": commits[-1].seq if len(commits) == _COMMITS else None,
        }

    @operation
    async def entity_map(self, matching: Name | None = None, *, namespace: Name | None = None) -> Fields:
        return await self._read(namespace, lambda s: entity_map.draw(s.stream(Filters(kinds=("entity",))), matching))

    @operation
    async def entity_links(self, id: Name, *, namespace: Name | None = None) -> Fields:
        """An entity's facts, and its relations both ways, each with the id of the other end if that is stored."""
        return await self._read(namespace, lambda snapshot: _links(snapshot, records.current(snapshot, id)))

    @operation
    async def delete_selected(self, ids: Texts, *, namespace: Name | None = None) -> Deleted:
        """Delete memories in one commit, so that one undo brings all of them back."""

        def decide(draft: Draft) -> Deleted:
            return deleting.delete_all(draft, [records.current(draft.snapshot, id).id for id in dict.fromkeys(ids)])

        return await self._write(namespace, decide)

    async def _completed(self, query: str, namespace: str | None) -> str:
        last = _UNFINISHED_WORD.search(query[-60:])
        words = text.content_words(last[0]) if last else []
        if not last or len(words) != 1 or text.is_unspaced(words[0]):
            return query
        word = await self._read(namespace, lambda snapshot: overview.complete_word(snapshot, words[0]))
        if word == words[0]:
            return query
        return query.removesuffix(last[0]) + word

    def _change(self, commit: overview.CommitSummary) -> Fields:
        is_recent = (times.now() - commit.at).days < self.settings.undo_days
        return {
            "at": times.show(commit.at),
            "counts": commit.counts,
            "samples": [
                {**records.brief(record, 200), "change": change, "kind": record.kind}
                for change, record in commit.samples
            ],
            "undo": undo_token(commit.seq, commit.nonce) if is_recent and "erased" not in commit.counts else None,
        }


def _row(hit: Fields, terms: Sequence[str]) -> Fields:
    content = hit["content"]
    folded = content.lower() if len(content) > _EXCERPT_CHARS else ""
    found = next((at for term in sorted(terms, key=len, reverse=True) if (at := folded.find(term)) >= 0), 0)
    start = max(found - 40, 0) if found > _EXCERPT_CHARS // 3 else 0
    excerpt = "…" * (start > 0) + text.shorten(content[start:], _EXCERPT_CHARS)
    return {name: hit[name] for name in _ROW_FIELDS if name in hit} | {"content": excerpt}


def _links(snapshot: Snapshot, record: Record) -> Fields:
    if record.kind != "entity":
        raise InvalidInput(f"{record.id} is not an entity; open it as a memory.")

    def id_of(name: str) -> str | None:
        return next((found.id for found in snapshot.with_key(entity_key(name))), None)

    node = graph_records.node(record)
    sources = {source.id: source for source in [record, *snapshot.labelled("target", record.key)]}
    edges = graph_records.graph([], sources.values(), {record.key})["relations"]
    relations = [{**edge, "id": id_of(edge["to"] if edge["from"] == node["name"] else edge["from"])} for edge in edges]
    return {**node, "relations": relations}
