"""Reviewing a namespace, and settling what the review finds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from keepwell import times
from keepwell.errors import InvalidInput
from keepwell.facts import findings as finding
from keepwell.model import MEMORY_TYPES, Record
from keepwell.operations import caps, cursors, records
from keepwell.operations.arguments import Name
from keepwell.operations.base import Base
from keepwell.operations.deleting import delete_all
from keepwell.operations.operation import operation
from keepwell.operations.past import history, undo
from keepwell.results import Reviewed, Settled, add_notice
from keepwell.storage.draft import Draft


class Reviewing(Base):
    @operation
    async def review_memory(
        self, *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = False
    ) -> Reviewed:
        """Secrets, conflicts, duplicates and passed plans, each with the call that settles it. It changes nothing.

        `whole` gives them all at once.
        """
        own, now = self.resolve_namespace(namespace), times.now()
        after = cursors.key(cursor)
        found, unread = await self.engine.read_facts(own, partial(finding.among_facts, now=now), now)
        found = sorted(found + await self.store.read(own, finding.secrets), key=lambda item: item.place)
        counts = Counter(item.kind for item in found)
        result: Reviewed = {"status": "ok", "findings": [], "counts": {kind: counts[kind] for kind in finding.KINDS}}
        if unread:
            add_notice(result, f"Only the newest {finding.MOST_FACTS:,} facts were compared; {unread:,} are older.")
        left = [item for item in found if after is None or item.place > after]
        if whole:
            result["findings"] = [item.shown() for item in left]
            return result
        shown = caps.fill("review_memory", result, "findings", (item.shown() for item in left))
        if shown < len(left):
            result["next_cursor"] = cursors.encode(left[shown - 1].place)
        return result

    @operation
    async def settle_findings(self, findings: Sequence[Mapping[str, Any]], *, namespace: Name | None = None) -> Settled:
        """Do what these findings of `review_memory` suggest, in one step that one undo token takes back."""

        def decide(draft: Draft) -> Settled:
            settled = sum(_settle(draft, item.get("kind"), item.get("ids")) for item in findings)
            result: Settled = {"status": "ok", "settled": settled, "undo": undo.token(draft)}
            if settled < len(findings):
                add_notice(result, f"{len(findings) - settled:,} no longer apply, and were left alone.")
            return result

        return await self._add(namespace, decide)


def _settle(draft: Draft, kind: object, ids: object) -> bool:
    size = 2 if kind in ("conflict", "duplicate") else 1
    if kind not in finding.KINDS or not isinstance(ids, list) or [type(id) for id in ids] != [str] * size:
        raise InvalidInput("Nothing was done; give findings as review_memory returns them, with kind and ids.")
    first, kept = draft.get(ids[0]), draft.get(ids[-1])
    if first is None or kept is None or not {first.kind, kept.kind} <= set(MEMORY_TYPES):
        return False
    if kind == "secret":
        return _remove_secret(draft, first)
    if kind == "passed":
        return first.kind != "entity" and records.revise(draft, first, {"kind": "episodic"}) != first
    if first.pinned:
        kept = records.revise(draft, kept, {"pinned": True})
    return history.supersede(draft, first.id, kept)


def _remove_secret(draft: Draft, record: Record) -> bool:
    if not finding.secret_fields(record):
        return False
    fields = finding.without_secrets(record)
    if fields is None:
        delete_all(draft, [record.id])
    else:
        records.revise(draft, record, fields)
    return True
