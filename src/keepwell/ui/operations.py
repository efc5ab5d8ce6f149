"""What the page asks of memory, beyond what the tools offer. Each public method here is offered to it."""

from keepwell.keys import entity_key
from keepwell.model import Filters, Record
from keepwell.operations import records
from keepwell.operations.arguments import Name
from keepwell.operations.entities import graph_records
from keepwell.operations.operation import operation
from keepwell.results import Fields
from keepwell.storage.index.snapshot import Snapshot
from keepwell.ui import entity_map
from keepwell.ui.beliefs import Beliefs
from keepwell.ui.browsing import Browsing
from keepwell.ui.changes import Changes
from keepwell.ui.editing import Editing, entity_record
from keepwell.ui.stories import Stories


class PageMemory(Beliefs, Browsing, Changes, Editing, Stories):
    @operation
    async def summary(self, *, namespace: Name | None = None) -> Fields:
        """`memory_stats`, and the namespaces that the page may switch to."""
        allowed = self.settings.allowed_namespaces
        names = {name for name in await self.store.namespaces() if not allowed or name in allowed}
        stats = await self.memory_stats(namespace=namespace)
        return {**stats, "namespaces": sorted({*names, self.settings.namespace, stats["namespace"]})}

    @operation
    async def revision(self, *, namespace: Name | None = None) -> Fields:
        """A number that changes with every write, whoever makes it."""
        return {"revision": await self.store.catch_up(self.resolve_namespace(namespace))}

    @operation
    async def entity_map(self, matching: Name | None = None, *, namespace: Name | None = None) -> Fields:
        """As much of the graph as fits on a screen."""
        return await self._read(namespace, lambda s: entity_map.draw(s.stream(Filters(kinds=("entity",))), matching))

    @operation
    async def entity_links(self, id: Name, *, namespace: Name | None = None) -> Fields:
        """An entity's facts, and its relations both ways, each with the id of the other end if that is stored."""
        return await self._read(namespace, lambda s: _links(s, entity_record(records.current(s, id))))


def _links(snapshot: Snapshot, record: Record) -> Fields:
    def id_of(name: str) -> str | None:
        return next((found.id for found in snapshot.with_key(entity_key(name))), None)

    node = graph_records.node(record)
    sources = {source.id: source for source in [record, *snapshot.labelled("target", record.key)]}
    edges = graph_records.graph([], sources.values(), {record.key})["relations"]
    relations = []
    for edge in edges:
        other = edge["to"] if edge["from"] == node["name"] else edge["from"]
        relations.append({**edge, "id": id_of(other)})
    return {**node, "relations": relations}
