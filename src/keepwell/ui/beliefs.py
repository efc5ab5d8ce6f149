"""What a new conversation is told, and what in memory looks wrong."""

from collections.abc import Sequence
from functools import partial

from keepwell.errors import Conflict
from keepwell.memory import Memory
from keepwell.operations import records
from keepwell.operations.arguments import Json, Name, Positive
from keepwell.operations.operation import operation
from keepwell.results import Fields, Finding, Settled
from keepwell.storage.draft import Draft
from keepwell.storage.index import passages
from keepwell.storage.index.snapshot import Snapshot
from keepwell.ui import rows
from keepwell.ui.watching import state_of, watched


class Beliefs(Memory):
    @operation
    async def briefing(self, *, namespace: Name | None = None) -> Fields:
        """`get_context`, with each of its memories as a row that names its `section`."""
        told = await self.get_context(namespace=namespace)
        own, *others = self.readable_namespaces(namespace)
        found = await self.store.read(own, partial(_rows, ids=told["ids"]))
        for other in others:
            for id, row in (await self.store.read(other, partial(_rows, ids=told["ids"]))).items():
                found.setdefault(id, {**row, "namespace": other})
        memories = []
        for section, ids in told.get("sections", {}).items():
            memories += [{**found[id], "section": section} for id in ids if id in found]
        return {**told, "memories": memories}

    @operation
    async def findings(self, limit: Positive = 20, *, namespace: Name | None = None) -> Fields:
        """The first findings of `review_memory`, each with its memories as rows and the `shown` of their state."""
        review = await self.review_memory(namespace=namespace, whole=True)
        first = review["findings"][:limit]
        described = await self._read(namespace, lambda snapshot: [_described(snapshot, item) for item in first])
        return {**review, "findings": described}

    @operation
    async def settle_as_shown(self, findings: Sequence[Json], *, namespace: Name | None = None) -> Settled:
        """`settle_findings`. It raises `Conflict` if one of their memories has changed since they were shown."""

        def check(draft: Draft, _: object) -> None:
            if any(item.get("shown") != state_of(draft.snapshot, item["ids"]) for item in findings):
                raise Conflict("A memory was changed elsewhere just now, so nothing was done. Look again.")

        return await watched(self, check).settle_findings(findings, namespace=namespace)


def _rows(snapshot: Snapshot, ids: list[str]) -> dict[str, Fields]:
    """Those of these memories that the namespace has now."""
    replaced = passages.replaced_by(snapshot, ids)
    found = {}
    for record in filter(None, map(snapshot.get, ids)):
        fields = records.whole(record)
        if record.id in replaced:
            fields["replaces"] = records.brief(replaced[record.id])
        found[record.id] = rows.of_hit(fields)
    return found


def _described(snapshot: Snapshot, finding: Finding) -> Fields:
    memories = list(_rows(snapshot, finding["ids"]).values())
    if finding["kind"] == "secret":
        # The review's own excerpts leave the credential out.
        memories = [{**row, **brief} for row, brief in zip(memories, finding["memories"], strict=False)]
    return {**finding, "memories": memories, "shown": state_of(snapshot, finding["ids"])}
