"""Drafting the commit that takes memory back: to a checkpoint, or to before one operation."""

from collections import Counter
from collections.abc import Sequence

from keepwell.errors import NotFound
from keepwell.model import BOOKKEEPING_KINDS, MEMORY_TYPES
from keepwell.operations import records
from keepwell.operations.past import undo
from keepwell.results import NOTHING_TO_UNDO, Previewed, Restored, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index import spans
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.index.spans import Difference

_PREVIEWED = 30


def go_back(draft: Draft, seq: int, dry_run: bool) -> Restored:
    differences = spans.differences(draft.snapshot, seq)
    return _apply(draft, [item for item in differences if item.kind not in BOOKKEEPING_KINDS], dry_run)


def reverse(draft: Draft, token: str, days: int, dry_run: bool) -> Restored:
    if token == NOTHING_TO_UNDO:
        return _apply(draft, [], dry_run)
    differences = spans.differences(draft.snapshot, undo.reversed_commit(draft, token, days) - 1, only_next_commit=True)
    # To the versions that a sync keeps, an undo is a new change and never a step back.
    differences = [item for item in differences if item.kind != "sync"]
    if any(item.is_lost and not item.is_erased for item in differences):
        raise NotFound("That can no longer be undone, because the earlier revisions have been pruned.")
    result = _apply(draft, [item for item in differences if item.is_erased or not item.changed_later], dry_run)
    kept = [item.id for item in differences if item.changed_later and not item.is_erased]
    if kept:
        add_notice(result, f"{len(kept)} changed again later and were left as they are: {', '.join(kept[:10])}.")
    return result


def _apply(draft: Draft, differences: Sequence[Difference], dry_run: bool) -> Restored:
    possible = [item for item in differences if not item.is_lost]
    for item in possible:
        if item.then is None:
            draft.hide(item.id)
        else:
            draft.bring_back(item.id, item.then)
    memories = [item for item in possible if item.kind in MEMORY_TYPES]
    counts = Counter(map(_change, memories))
    result: Restored = {
        "status": "ok",
        "added": counts["added"],
        "removed": counts["removed"],
        "changed": counts["changed"],
        "undo": None,
    }
    lost = sum(item.is_lost and "~" not in item.id for item in differences)
    if lost:
        add_notice(result, f"{lost} erased since then cannot come back.")
    if dry_run:
        result["dry_run"], result["preview"] = True, [_preview(draft.snapshot, item) for item in memories[:_PREVIEWED]]
    return result


def _change(item: Difference) -> str:
    if item.then is None:
        return "removed"
    return "added" if item.now is None else "changed"


def _preview(snapshot: Snapshot, item: Difference) -> Previewed:
    first, *second = (records.brief(body, 160) for ref in (item.then, item.now) if ref and (body := snapshot.body(ref)))
    previewed: Previewed = {"id": first["id"], "content": first["content"], "change": _change(item)}
    if second:
        previewed["current"] = second[0]["content"]
    return previewed
