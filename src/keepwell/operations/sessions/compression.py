"""Folding older short-term items into one long-term summary."""

import math
from collections.abc import Sequence
from functools import partial

from keepwell.config import Settings
from keepwell.errors import AccessDenied, ModelError, StoreUnavailable
from keepwell.model import Filters, Record
from keepwell.operations import caps, policies
from keepwell.operations.arguments import Content, Count, Name
from keepwell.operations.base import Base
from keepwell.operations.matching import listed
from keepwell.operations.sessions import summaries
from keepwell.results import Compressed, add_notice
from keepwell.storage.draft import Draft

_SUMMARY_IMPORTANCE = 0.9
_KEPT_SHARE = 0.3
_ATTEMPTS = 5
_NAMED = 50


class SourcesChanged(Exception):
    """What a summary was written from changed meanwhile, so it may repeat something that is gone."""

    @classmethod
    def check(cls, draft: Draft, sources: Sequence[Record]) -> None:
        if any(draft.get(record.id) != record for record in sources):
            raise cls


async def compress_memory(
    memory: Base, keep: Count = 10, summary: Content | None = None, *, namespace: Name | None = None
) -> Compressed:
    """Fold all but the newest `keep` short-term items into one summary. They stay in history."""
    return await _compress(memory, namespace, keep, summary, least=1)


async def compress_if_due(memory: Base, namespace: str | None) -> str:
    """The notice for an automatic compression, if the buffer is full enough for one."""
    due_at = max(math.ceil(round(memory.settings.short_term_limit * memory.settings.auto_compress_threshold, 6)), 2)
    keep = min(int(memory.settings.short_term_limit * _KEPT_SHARE), due_at // 2)
    try:
        result = await _compress(memory, namespace, keep, None, least=due_at - keep)
    except (ModelError, AccessDenied) as error:
        return f"It is stored, but the buffer was not compressed. {memory._explain(error)}"
    if not result["compressed"]:
        return ""
    done = f"Compressed {result['compressed']} short-term items into {result['id']}."
    if "notice" in result:
        return f"{done} {result['notice']}"
    return done


async def _compress(memory: Base, namespace: str | None, keep: int, given: str | None, least: int) -> Compressed:
    memory.resolve_namespace(namespace, writing=True)
    for _ in range(_ATTEMPTS):
        buffer = await memory._read(namespace, lambda snapshot: list(snapshot.select(Filters(kinds=("short_term",)))))
        buffer = list(filter(memory._may_change, buffer))
        # An item with an expiry stays out, or its text would outlive it in the summary. A pinned one stays whole.
        older = buffer[: max(len(buffer) - keep, 0)]
        sources = [record for record in older if record.expires_at is None and not record.pinned]
        if len(sources) < least:
            return {"status": "ok", "compressed": 0, "id": None}
        written = given or (await summaries.summarise(sources, memory.model, memory.settings)).summary
        try:
            return await memory._add(
                namespace, partial(_fold, sources=sources, summary=written, settings=memory.settings)
            )
        except SourcesChanged:
            continue
    raise StoreUnavailable("The short-term buffer kept changing, so nothing was compressed; try again.")


def _fold(draft: Draft, sources: Sequence[Record], summary: str, settings: Settings) -> Compressed:
    SourcesChanged.check(draft, sources)
    fields = {"importance": _SUMMARY_IMPORTANCE, "category": "summary", "derived_from": tuple(r.id for r in sources)}
    record = draft.put(Record.new("long_term", summary, draft.now, **fields), "created")
    promoted = [source.id for source in sources if policies.leave_buffer(draft, source, settings, "compressed")]
    result: Compressed = {"status": "ok", "compressed": len(sources), "id": record.id, "undo": draft.undo}
    result["summary"] = caps.shortened(summary)
    if result["summary"] != summary:
        add_notice(result, "The summary is cut here; get_memory gives all of it.")
    if promoted:
        add_notice(result, f"Important enough to stay whole, as long-term: {listed(promoted, _NAMED)}.")
    return result
