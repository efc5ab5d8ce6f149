"""Counting what is stored, freeing old revisions, and completing the index."""

from datetime import timedelta
from typing import TYPE_CHECKING

from keepwell import times
from keepwell.model import MEMORY_TYPES, Filters
from keepwell.operations import policies, sync_state
from keepwell.operations.arguments import Count, Name
from keepwell.operations.session_records import SUMMARY_CATEGORY
from keepwell.results import Pruned, Reindexed, Stats, add_notice
from keepwell.search.backfill import Progress
from keepwell.storage.draft import Draft
from keepwell.storage.index import schema, spans
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory


async def memory_stats(memory: "Memory", *, namespace: Name | None = None) -> Stats:
    """Count the memories. `total` and `by_type` count those that a search can find, and `expired` the rest."""

    def count(snapshot: Snapshot) -> Stats:
        now = times.now()
        by_type = {kind: snapshot.count(Filters(kinds=(kind,), unexpired_at=now)) for kind in MEMORY_TYPES}
        return {
            "status": "ok",
            "namespace": snapshot.namespace,
            "total": sum(by_type.values()),
            "by_type": by_type,
            "expired": snapshot.count(Filters()) - sum(by_type.values()),
            "sessions": len(snapshot.sessions(SUMMARY_CATEGORY)),
            "checkpoints": snapshot.count(Filters(kinds=("checkpoint",), unexpired_at=now)),
            "embedder": memory.settings.embedder,
        }

    result = await memory._read(namespace, count)
    if memory.grant is None:
        result["store"] = memory.store.log.location
    return result


async def prune(
    memory: "Memory", older_than_days: Count | None = None, *, dry_run: bool = False, namespace: Name | None = None
) -> Pruned:
    """Free old revisions, unless a checkpoint needs them.

    A revision is old if it was replaced or deleted more than `older_than_days` ago. The default is the `undo_days`
    setting.
    """
    days = memory.settings.undo_days if older_than_days is None else min(older_than_days, 36_500)
    cutoff = times.now() - timedelta(days=days)

    def decide(draft: Draft) -> Pruned:
        snapshot = draft.snapshot
        lapsed = snapshot.expired_ids(("checkpoint",), draft.now)
        for id in [*lapsed, *(file.id for owner in lapsed for file in snapshot.attached_to(owner))]:
            draft.blanks.add(snapshot.ref_of(id))
            draft.hide(id, "expired")
        unneeded = spans.unneeded_refs(snapshot, spans.last_commit_before(snapshot, cutoff, draft.now), lapsed)
        draft.blanks.update(unneeded)
        expired = policies.expire_episodes(draft, memory.settings)
        for id in snapshot.expired_ids(MEMORY_TYPES, cutoff):
            expired += not draft.touches(id)
            draft.hide(id, "expired")
        return {"status": "ok", "freed": len(unneeded), "expired": expired, "dry_run": dry_run}

    result = await memory._write(namespace, decide, dry_run=dry_run)
    if result["freed"] and not dry_run:
        await sync_state.note_prune(memory.store)
    if not dry_run and not await memory.store.finish_erasures():
        add_notice(result, "Another process is reading the store, so the space is freed when that read ends.")
    return result


async def reindex(memory: "Memory", *, rebuild: bool = False, progress: Progress | None = None) -> Reindexed:
    """Embed everything that has no vector yet, in every namespace. With `rebuild`, first rebuild the index."""
    if rebuild:
        await (await memory.store.database()).write(schema.reset_index)
    embedded, namespaces = 0, await memory.store.namespaces()
    for namespace in namespaces:
        await memory.store.catch_up(namespace)
        embedded += await memory.engine.fill(namespace, progress)
    return {"status": "ok", "embedded": embedded, "namespaces": len(namespaces)}
