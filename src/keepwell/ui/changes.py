"""Recent changes, and restoring a checkpoint or undoing one change. A restore does only what was previewed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from keepwell import times
from keepwell.errors import Conflict
from keepwell.keys import digest
from keepwell.memory import Memory
from keepwell.model import HIDING_CHANGES, MEMORY_TYPES, Filters, Record
from keepwell.operations import history, records
from keepwell.operations.arguments import Count, Name, Positive
from keepwell.operations.operation import operation
from keepwell.results import NOTHING_TO_UNDO, Fields
from keepwell.storage.draft import Draft, undo_token
from keepwell.storage.index import overview, spans
from keepwell.storage.index.snapshot import Snapshot
from keepwell.ui import entities, rows

_COMMITS = 30
_SAMPLES = 10
_BRIEF_CHARS = 200


@operation
async def recent_changes(
    memory: Memory, before: Count | None = None, via: Name | None = None, *, namespace: Name | None = None
) -> Fields:
    """Commits, newest first. `before` is the `next` of the previous call."""

    def read(snapshot: Snapshot) -> Fields:
        commits = overview.commits_before(snapshot, before or snapshot.head + 1, _COMMITS, via)
        return {
            "changes": [_change(snapshot, commit, memory.settings.undo_days) for commit in commits if commit.counts],
            "next": commits[-1].seq if len(commits) == _COMMITS else None,
            "ways_in": sorted(overview.last_use_by_via(snapshot), key=str.casefold),
        }

    return await memory._read(namespace, read)


@operation
async def more_of_change(
    memory: Memory, commit: Positive, start: Count, limit: Positive, *, namespace: Name | None = None
) -> Fields:
    """The `samples` of one commit that come after the first `start`."""
    changed = await memory._read(namespace, lambda snapshot: overview.changed_in(snapshot, commit, start, limit))
    return {"samples": [_sample(item) for item in changed]}


@operation
async def preview_restore(
    memory: Memory, checkpoint: Name, limit: Positive = 30, *, namespace: Name | None = None
) -> Fields:
    """What `restore_as_shown` would do, with up to `limit` memories of each outcome."""
    own = memory.resolve_namespace(namespace)
    seen: Fields = {"preview": [], "others": []}

    # The undo of a move has a draft in each of two namespaces.
    def look(draft: Draft, _: object) -> None:
        if draft.snapshot.namespace == own:
            seen.update(_finish_undo(draft, checkpoint), shown=fingerprint(draft))
        seen["preview"] += _preview(draft, limit)
        seen["others"] += _sessions_and_checkpoints(draft)

    plan = await watched(memory, look).restore_checkpoint(checkpoint, dry_run=True, namespace=namespace)
    return {**plan, **seen}


@operation
async def restore_as_shown(
    memory: Memory, checkpoint: Name, shown: Name | None = None, *, namespace: Name | None = None
) -> Fields:
    """Restore or undo. With a preview's `shown`, it raises `Conflict` if it would now do anything else."""
    own = memory.resolve_namespace(namespace)
    seen: Fields = {}

    def check(draft: Draft, _: object) -> None:
        if draft.snapshot.namespace == own:
            seen.update(_finish_undo(draft, checkpoint))
            if shown:
                require_as_shown(draft, shown)

    result = await watched(memory, check).restore_checkpoint(checkpoint, namespace=namespace)
    return {**result, **seen}


def watched(memory: Memory, watcher: Callable[[Draft, Any], None]) -> Memory:
    """The same memory, but `watcher` is called with the draft of each write and dry run."""
    return replace(memory, before_commit=watcher)


def fingerprint(draft: Draft) -> str:
    """A digest that is equal for two drafts that make the same changes to the same revisions."""
    parts = []
    for before, after in _effects(draft, (*MEMORY_TYPES, "session")):
        parts.append([before and before.encode(), after and [after.id, after.content]])
    return digest(*sorted(map(digest, parts)))


def require_as_shown(draft: Draft, shown: str) -> None:
    """Raise `Conflict` unless the draft has the fingerprint of the one that was previewed."""
    if fingerprint(draft) != shown:
        raise Conflict("Memory has changed since this was shown, so nothing was done.")


def _effects(draft: Draft, kinds: tuple[str, ...] = MEMORY_TYPES) -> list[tuple[Record | None, Record | None]]:
    """Each record that the draft changes, as it is and as it would be. None means that it is not visible."""
    found = []
    for id in draft.touched_ids():
        before, after = draft.snapshot.get(id), draft.get(id)
        record = after or before
        if record and record.kind in kinds:
            found.append((before, after))
    return found


def _change(snapshot: Snapshot, commit: overview.CommitSummary, undo_days: int) -> Fields:
    is_recent = (times.now() - commit.at).days < undo_days
    return {
        "commit": commit.seq,
        "at": times.show(commit.at),
        "written_by": commit.by,
        "via": commit.via,
        "counts": commit.counts,
        "readable": commit.readable,
        "samples": [_sample(item) for item in overview.changed_in(snapshot, commit.seq, limit=_SAMPLES)],
        "undo": undo_token(commit.seq, commit.nonce) if is_recent and "erased" not in commit.counts else None,
    }


def _sample(item: overview.Changed) -> Fields:
    sample = {**records.brief(item.record, _BRIEF_CHARS), "change": item.change, "kind": item.record.kind}
    if item.before and item.change not in HIDING_CHANGES and item.record.kind in MEMORY_TYPES:
        sample |= _difference(item.before, item.record)
    return sample


def _difference(before: Record, after: Record) -> Fields:
    fields: Fields = {"difference": rows.between(before, after)}
    if after.kind == "entity":
        # Its whole text would bury the facts that changed.
        fields["content"] = after.entity.name
    return fields


def _preview(draft: Draft, limit: int) -> list[Fields]:
    counts: Counter[str] = Counter()
    items = []
    for before, after in _effects(draft):
        change = _outcome(before, after)
        counts[change] += 1
        record = after or before
        if record and counts[change] <= limit:
            item: Fields = {**records.brief(record, _BRIEF_CHARS), "change": change}
            if before and after:
                item |= _difference(before, after)
            items.append(item)
    return items


def _sessions_and_checkpoints(draft: Draft) -> list[Fields]:
    """Those that the draft removes, brings back or changes. A session is there while it has a message or a save."""
    found = {}
    for before, after in _effects(draft, ("session", "checkpoint")):
        if record := after or before:
            found[record.kind, record.content] = _outcome(before, after)
    gained: Counter[str] = Counter()
    for before, after in _effects(draft):
        if (record := after or before) and record.role and record.session:
            gained[record.session] += (after is not None) - (before is not None)
    for session, change in gained.items():
        messages = draft.snapshot.count(Filters(session=session, messages_only=True))
        if change and not messages:
            found.setdefault(("session", session), "added")
        elif change and not messages + change:
            found.setdefault(("session", session), "removed")
    return [{"kind": kind, "content": name, "change": change} for (kind, name), change in found.items()]


def _outcome(before: Record | None, after: Record | None) -> str:
    if after is None:
        return "removed"
    if before is None:
        return "added"
    return "changed"


def _finish_undo(draft: Draft, checkpoint: str) -> Fields:
    """Restore the relations of the entities that an undo brings back, and list the memories that it leaves alone."""
    ids = []
    if history.is_token(checkpoint) and checkpoint != NOTHING_TO_UNDO:
        found = spans.differences(draft.snapshot, int(checkpoint.split("-")[1]) - 1, only_next_commit=True)
        for item in found:
            if item.kind == "entity" and item.now is None:
                entities.restore_relations(draft, item.id)
        ids = [item.id for item in found if item.changed_later and not draft.touches(item.id)]
    return {"left_alone": rows.links(draft.snapshot, ids), "is_empty": draft.is_empty}
