"""Choosing what goes into a system prompt."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from keepwell import times
from keepwell.facts import profile
from keepwell.model import Filters, Record
from keepwell.operations import listing
from keepwell.operations.arguments import Name, Positive, Query, Time
from keepwell.operations.base import Base
from keepwell.operations.operation import operation
from keepwell.prompts import context
from keepwell.results import Context, add_notice
from keepwell.storage.index.snapshot import Order, Snapshot

_RELEVANT = 10
_RECENT = 10
# No line of context takes fewer tokens than this.
_TOKENS_PER_LINE = 10
_TOKENS_PER_TOPIC, _TOPIC_CHARS = 60, 60
_CLOCK_SLACK = timedelta(days=1)


class ContextBuilding(Base):
    @operation
    async def get_context(
        self,
        query: Query | None = None,
        max_tokens: Positive = 1_500,
        *,
        as_of: Time | None = None,
        namespace: Name | None = None,
    ) -> Context:
        """A briefing as one block of text, with nothing in it that is outdated or has passed.

        It holds what is pinned, who the user is, their preferences, what is coming up, known entities, and the
        memories that are recent or relevant to `query`.
        """
        namespaces = self.readable_namespaces(namespace)
        now, known_by = times.viewpoint(as_of)
        filters = Filters(unexpired_at=now, known_by=known_by)
        result: Context = {"status": "ok", "context": "", "ids": []}
        most = min(max_tokens // _TOKENS_PER_LINE + 1, 2_000)

        groups: dict[str, list[context.Item]] = {"pinned": [], "relevant": [], "important": []}
        if query and query.strip():
            found = await self.engine.search(namespaces, query, filters, _RELEVANT, now=now)
            hits = [hit for hit in found.hits[:_RELEVANT] if not (hit.outdated_by or hit.passed)]
            groups["relevant"] = [context.Item(hit.record, hit.passage) for hit in hits]
            add_notice(result, *found.notices)
        facts = await self.engine.current_facts(namespaces, now, as_of=known_by, most=max(most, profile.CONSIDERED))
        for fact in profile.by_worth(facts):
            item = context.Item(fact.record, fact.record.content, profile.heading(fact))
            groups["pinned" if fact.record.pinned else "important"].append(item)
        groups["pinned"] += await self._first(
            namespaces, replace(filters, pinned_only=True), most, {f.record.id for f in facts}
        )
        groups["entities"] = await self._first(namespaces, replace(filters, kinds=("entity",)), most)
        groups["recent"] = await self._recent(namespaces, filters, now)

        result["context"], result["ids"] = context.render(groups, max_tokens)
        if result["ids"]:
            result["sections"] = context.sections_of(groups, result["ids"])
        elif any(groups.values()):
            add_notice(result, f"No memory fits in {max_tokens} tokens; raise max_tokens.")
        left_out = {item.record.id for item in groups["pinned"]} - set(result["ids"])
        if left_out and result["ids"]:
            add_notice(result, f"{len(left_out):,} more pinned memories do not fit; raise max_tokens.")
        topics = Counter(
            fact.record.topic for fact in facts if fact.record.topic and len(fact.record.topic) <= _TOPIC_CHARS
        )
        if topics:
            result["topics"] = [topic for topic, _ in topics.most_common(max_tokens // _TOKENS_PER_TOPIC)]
        return result

    async def _first(
        self, namespaces: list[str], filters: Filters, count: int, but: Collection[str] = ()
    ) -> list[context.Item]:
        """The most important that fit the filters."""
        read = partial(_select, filters=filters, order="most_important", count=count)
        held = [record for name in namespaces for record in await self.store.read(name, read)]
        return [context.Item(record, record.content) for record in held if record.id not in but]

    async def _recent(self, namespaces: list[str], filters: Filters, now: datetime) -> list[context.Item]:
        entries = []
        for kinds, count in ((("short_term", "episodic"), _RECENT), (("long_term",), 3)):
            chosen = replace(filters, kinds=kinds, until=now + _CLOCK_SLACK)
            read = partial(listing.page, filters=chosen, order="newest", count=count, after=None)
            entries += [entry for name in namespaces for entry in await self.store.read(name, read)]
        await listing.mark(self.engine, entries, now, filters.known_by)
        entries.sort(key=lambda entry: entry.place, reverse=True)
        current = [entry.record for entry in entries if not (entry.outdated_by or entry.passed)]
        return [context.Item(record, record.content) for record in current if profile.may_be_volunteered(record)]


def _select(snapshot: Snapshot, filters: Filters, order: Order, count: int) -> list[Record]:
    return list(snapshot.select(filters, order, count))
