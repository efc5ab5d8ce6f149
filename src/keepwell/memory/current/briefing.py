"""Choosing what goes into a system prompt."""

from functools import partial

from keepwell import times
from keepwell.memory.arguments import Name, Positive, Query
from keepwell.memory.base import Base
from keepwell.memory.operation import operation
from keepwell.model import Filters, Record
from keepwell.prompts import context
from keepwell.results import Context, add_notice
from keepwell.storage.index.snapshot import Order, Snapshot

_RELEVANT = 10
_RECENT = 10
# No line of context takes fewer tokens than this.
_TOKENS_PER_LINE = 10


class ContextBuilding(Base):
    @operation
    async def get_context(
        self, query: Query | None = None, max_tokens: Positive = 1_500, *, namespace: Name | None = None
    ) -> Context:
        """Important facts, known entities, and relevant and recent memories, as one block of text."""
        namespaces, now = self.readable_namespaces(namespace), times.now()
        result: Context = {"status": "ok", "context": "", "ids": []}

        async def first(kinds: tuple[str, ...], order: Order, count: int) -> list[Record]:
            read = partial(_select, filters=Filters(kinds=kinds, unexpired_at=now), order=order, count=count)
            return [record for name in namespaces for record in await self.store.read(name, read)]

        relevant = []
        if query and query.strip():
            found = await self.engine.search(namespaces, query, Filters(unexpired_at=now), _RELEVANT)
            relevant = [context.Item(hit.record, hit.passage) for hit in found.hits[:_RELEVANT]]
            add_notice(result, *found.notices)
        most = min(max_tokens // _TOKENS_PER_LINE + 1, 2_000)
        important = sorted(await first(("long_term",), "most_important", most), key=lambda r: -r.importance)
        entities = await first(("entity",), "most_important", most)
        recent = await first(("short_term", "episodic"), "newest", _RECENT) + await first(("long_term",), "newest", 3)
        recent.sort(key=lambda record: record.occurred_at, reverse=True)

        sections = {"important": important, "entities": entities, "recent": recent}
        items = {name: [context.Item(record, record.content) for record in held] for name, held in sections.items()}
        result["context"], result["ids"] = context.render(items | {"relevant": relevant}, max_tokens)
        if not result["ids"] and (relevant or any(sections.values())):
            add_notice(result, f"No memory fits in {max_tokens} tokens; raise max_tokens.")
        return result


def _select(snapshot: Snapshot, filters: Filters, order: Order, count: int) -> list[Record]:
    return list(snapshot.select(filters, order, count))
