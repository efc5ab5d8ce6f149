"""Looking through what was written, and taking it back. Nothing is done other than what was previewed."""

from collections import Counter
from collections.abc import Iterable

from keepwell import times
from keepwell.memory import Memory
from keepwell.model import HIDING_CHANGES, MEMORY_TYPES, Record
from keepwell.operations import records
from keepwell.operations.arguments import Count, Name, Positive
from keepwell.operations.operation import operation
from keepwell.operations.past import undo
from keepwell.results import NOTHING_TO_UNDO, Fields
from keepwell.storage.draft import Draft, undo_token
from keepwell.storage.index import overview, spans
from keepwell.storage.index.snapshot import Snapshot
from keepwell.ui import differences, watching
from keepwell.ui.watching import watched

_COMMITS = 30
_SAMPLES = 10
_LINKS = 50
_BRIEF_CHARS = 200


class Changes(Memory):
    @operation
    async def recent_changes(self, before: Count | None = None, *, namespace: Name | None = None) -> Fields:
        """Commits, newest first. `before` is the `next` of the previous call."""

        def read(snapshot: Snapshot) -> Fields:
            commits = overview.commits_before(snapshot, before or snapshot.head + 1, _COMMITS)
            return {
                "changes": [self._change(snapshot, commit) for commit in commits if commit.counts],
                "next": commits[-1].seq if len(commits) == _COMMITS else None,
            }

        return await self._read(namespace, read)

    @operation
    async def more_of_change(
        self, commit: Positive, start: Count, limit: Positive, *, namespace: Name | None = None
    ) -> Fields:
        """The `samples` of one commit that come after the first `start`."""
        changed = await self._read(namespace, lambda snapshot: overview.changed_in(snapshot, commit, start, limit))
        return {"samples": [_sample(item) for item in changed]}

    @operation
    async def preview_restore(self, checkpoint: Name, limit: Positive = 30, *, namespace: Name | None = None) -> Fields:
        """What `restore_as_shown` would do, with up to `limit` memories of each outcome."""
        seen: Fields = {}

        def look(draft: Draft, _: object) -> None:
            seen.update(_left_alone(draft, checkpoint), preview=_preview(draft, limit), is_empty=draft.is_empty)
            seen["shown"] = watching.fingerprint(draft)

        plan = await watched(self, look).restore_checkpoint(checkpoint, dry_run=True, namespace=namespace)
        return {**plan, **seen}

    @operation
    async def restore_as_shown(
        self, checkpoint: Name, shown: Name | None = None, *, namespace: Name | None = None
    ) -> Fields:
        """Restore or undo. With a preview's `shown`, it raises `Conflict` if it would now do anything else."""
        seen: Fields = {}

        def check(draft: Draft, _: object) -> None:
            if shown:
                watching.require_as_shown(draft, shown)
            seen.update(_left_alone(draft, checkpoint), is_empty=draft.is_empty)

        result = await watched(self, check).restore_checkpoint(checkpoint, namespace=namespace)
        return {**result, **seen}

    @operation
    async def erase_as_shown(self, id: Name, shown: Name | None = None, *, namespace: Name | None = None) -> Fields:
        """Without `shown` it only previews. With the preview's, it erases unless the memory has changed since."""
        seen: Fields = {}

        def check(draft: Draft, result: Fields) -> None:
            if shown:
                watching.require_as_shown(draft, shown)
            seen.update(shown=watching.fingerprint(draft), made_from_it=_links(draft.snapshot, result["derived"]))

        result = await watched(self, check).delete_memory(id, erase=True, dry_run=not shown, namespace=namespace)
        return {**result, **seen}

    def _change(self, snapshot: Snapshot, commit: overview.CommitSummary) -> Fields:
        is_recent = (times.now() - commit.at).days < self.settings.undo_days
        return {
            "commit": commit.seq,
            "at": times.show(commit.at),
            "written_by": commit.by,
            "counts": commit.counts,
            "readable": commit.readable,
            "samples": [_sample(item) for item in overview.changed_in(snapshot, commit.seq, limit=_SAMPLES)],
            "undo": undo_token(commit.seq, commit.nonce) if is_recent and "erased" not in commit.counts else None,
        }


def _sample(item: overview.Changed) -> Fields:
    sample = {**records.brief(item.record, _BRIEF_CHARS), "change": item.change, "kind": item.record.kind}
    if item.before and item.change not in HIDING_CHANGES and item.record.kind in MEMORY_TYPES:
        sample["difference"] = differences.between(item.before, item.record)
    return sample


def _preview(draft: Draft, limit: int) -> list[Fields]:
    counts: Counter[str] = Counter()
    items = []
    for before, after in watching.effects(draft):
        change = _outcome(before, after)
        counts[change] += 1
        record = after or before
        if record and counts[change] <= limit:
            item: Fields = {**records.brief(record, _BRIEF_CHARS), "change": change}
            if before and after:
                item["difference"] = differences.between(before, after)
            items.append(item)
    return items


def _outcome(before: Record | None, after: Record | None) -> str:
    if after is None:
        return "removed"
    if before is None:
        return "added"
    return "changed"


def _left_alone(draft: Draft, checkpoint: str) -> Fields:
    """The memories that an undo leaves as they are, because they were changed again."""
    if not undo.is_token(checkpoint) or checkpoint == NOTHING_TO_UNDO:
        return {"left_alone": []}
    seq = int(checkpoint.split("-")[1])
    found = spans.differences(draft.snapshot, seq - 1, only_next_commit=True)
    ids = [item.id for item in found if item.changed_later and not draft.touches(item.id)]
    return {"left_alone": _links(draft.snapshot, ids)}


def _links(snapshot: Snapshot, ids: Iterable[str]) -> list[Fields]:
    """The start of each memory's last text, whether it is deleted or not."""
    links: list[Fields] = []
    for id in ids:
        record = snapshot.body(snapshot.ref_of(id))
        if record and record.kind in MEMORY_TYPES:
            links.append({**records.brief(record, _BRIEF_CHARS)})
        if len(links) == _LINKS:
            break
    return links
