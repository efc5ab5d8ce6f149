"""A memory's past, and taking memory back to a checkpoint or to before one operation.

An undo token names one commit or an import's commits, and reversing it touches only what they changed.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta

from keepwell.errors import Conflict, InvalidInput, NotFound
from keepwell.keys import digest
from keepwell.model import BOOKKEEPING_KINDS, MEMORY_TYPES, Record
from keepwell.operations import records
from keepwell.results import NOTHING_TO_UNDO, Previewed, Restored, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index import changes, spans
from keepwell.storage.index.snapshot import Revision, Snapshot
from keepwell.storage.index.spans import Difference
from keepwell.storage.store import Store

_TOKEN = re.compile(r"undo-(\d{1,12})-([0-9a-f]+)(-\d{1,12})?")
# The namespace that records which undo tokens are reversed together, as the two halves of a move are.
_PAIRS = "/moves"
_PREVIEWED = 30
_RESTORABLE = ("content", "memory_type", "importance", "occurred_at", "role", "derived_from", *records.OPTIONAL_FIELDS)


def hide_as_superseded(draft: Draft, id: str, successor: str) -> None:
    carry_out_announced(draft, [id])
    draft.hide(id, "superseded", successor=successor)


def carry_out_announced(draft: Draft, leaving: Collection[str]) -> None:
    """Before these memories are hidden, hide those that they replaced on schedule, which would otherwise return."""
    for id, successor in draft.snapshot.replaced_on_schedule(draft.now).items():
        if successor.id in leaving and id not in leaving and draft.get(id):
            draft.hide(id, "superseded", successor=successor.id)


def require_newest(snapshot: Snapshot, id: str, revision: int) -> None:
    """Raise unless this is the last revision in the memory's history."""
    newest = len(lineage(snapshot, id))
    if revision < newest:
        raise Conflict(
            f"Nothing was changed, because {id} has changed since revision {revision} and is now at revision "
            f"{newest}; read it again with get_memory."
        )
    if revision > newest:
        raise NotFound(f"The memory {id} has revisions 1 to {newest}; get_memory shows them.")


def lineage(snapshot: Snapshot, id: str) -> list[tuple[str, Revision]]:
    """Every change in a memory's history, oldest first, each with the id that it was made to."""
    changes = [(id, revision) for revision in records.revisions(snapshot, id)]
    seen, pending = {id}, snapshot.predecessors(id)
    while pending:
        earlier, superseded_at = pending.pop()
        if earlier not in seen:
            seen.add(earlier)
            # A sync writes the loser of a conflict as superseded already, so its first revision always counts.
            first, *later = snapshot.revisions(earlier)
            changes += [(earlier, revision) for revision in [first, *(r for r in later if r.seq < superseded_at)]]
            pending += snapshot.predecessors(earlier)
    return sorted(changes, key=lambda change: (change[1].seq, change[0] == id))


def version(snapshot: Snapshot, id: str, revision: int) -> Record:
    changes = lineage(snapshot, id)
    if revision > len(changes):
        raise NotFound(f"The memory {id} has revisions 1 to {len(changes)}; get_memory shows them.")
    record = changes[revision - 1][1].record
    if record is None:
        raise NotFound(f"Revision {revision} of {id} has been pruned or erased; get_memory shows those that are left.")
    return record


def with_fields_of(record: Record, other: Record, names: Sequence[str]) -> Record:
    """The record with these fields of another of its versions."""
    if not set(names) <= set(_RESTORABLE):
        raise InvalidInput(f"only takes names of fields; choose from {', '.join(_RESTORABLE)}.")
    taken = ["kind" if name == "memory_type" else name for name in names]
    if (record.kind == "entity") != (other.kind == "entity") and {"kind", "content"} & set(taken):
        taken += ["kind", "content"]
    if "content" in taken:
        taken += ["details", "stated_at", "written_by", "token_id"]
    return replace(record, **{name: getattr(other, name) for name in taken})


def token(draft: Draft) -> str:
    """The undo token for a draft. Call it once the draft is complete."""
    return NOTHING_TO_UNDO if draft.is_empty else draft.undo


def token_spanning(first: str, last: str) -> str:
    """One token that reverses the commits of both, and the commits between them that have the same `via`."""
    return f"{first}-{last.split('-')[1]}"


async def pair(store: Store, one: tuple[str, str], other: tuple[str, str]) -> None:
    """Make each of two undo tokens also reverse the other's commit. Each is given as a namespace and a token."""

    def decide(draft: Draft) -> None:
        for own, (namespace, partner) in ((one, other), (other, one)):
            draft.put(Record.new("move", partner, draft.now, id=digest(*own), source=namespace))

    await store.write(_PAIRS, decide)


async def partner_of(store: Store, namespace: str, text: str) -> tuple[str, str] | None:
    record = await store.read(_PAIRS, lambda snapshot: snapshot.get(digest(namespace, text)))
    if record is None or record.source is None or text == NOTHING_TO_UNDO:
        return None
    return record.source, record.content


def is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def go_back(draft: Draft, seq: int, dry_run: bool) -> Restored:
    differences = spans.differences(draft.snapshot, seq)
    return _apply(draft, [item for item in differences if item.kind not in BOOKKEEPING_KINDS], dry_run)


def reverse(draft: Draft, token: str, days: int, dry_run: bool) -> Restored:
    if token == NOTHING_TO_UNDO:
        return _apply(draft, [], dry_run)
    first, last = _reversed_commits(draft, token, days)
    by_id: dict[str, Difference] = {}
    for seq in changes.commits_via(draft.snapshot, first, last):
        for item in spans.differences(draft.snapshot, seq - 1, only_next_commit=True):
            by_id[item.id] = by_id.get(item.id, item)._replace(changed_later=item.changed_later)
    # A sync must see an undo as a new change, so its own records are not reversed.
    differences = [item for item in by_id.values() if item.kind != "sync"]
    if any(item.is_lost and not item.is_erased for item in differences):
        raise NotFound("That can no longer be undone, because the earlier revisions have been pruned.")
    result = _apply(draft, [item for item in differences if item.is_erased or not item.changed_later], dry_run)
    kept = [item.id for item in differences if item.changed_later and not item.is_erased]
    if kept:
        add_notice(result, f"{len(kept)} changed again later and were left as they are: {', '.join(kept[:10])}.")
    return result


def _reversed_commits(draft: Draft, text: str, days: int) -> tuple[int, int]:
    """The numbers of the first and the last commit that a token reverses."""
    _, seq, nonce, *last = text.split("-")
    commit = draft.snapshot.commit(int(seq))
    if commit is None or commit[0] != nonce:
        raise NotFound("That undo token is not from this namespace; pass the namespace that it was made in.")
    if draft.now - commit[1] > timedelta(days=days):
        raise NotFound(f"That undo token has expired, after {days} days; get_memory shows a memory's revisions.")
    return int(seq), max(map(int, [seq, *last]))


def _apply(draft: Draft, differences: Sequence[Difference], dry_run: bool) -> Restored:
    possible = [item for item in differences if not item.is_lost]
    for item in possible:
        if item.now is None and item.successor_then:
            draft.hide(item.id, "superseded", successor=item.successor_then)
        elif item.then is None:
            draft.hide(item.id)
        else:
            draft.bring_back(item.id, item.then)
    memories = [item for item in possible if item.kind in MEMORY_TYPES and (item.now or item.was_stored)]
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
    if item.then is None and not (item.now is None and item.successor_then):
        return "removed"
    return "added" if item.now is None else "changed"


def _preview(snapshot: Snapshot, item: Difference) -> Previewed:
    refs = [ref for ref in (item.then, item.now) if ref] or [snapshot.ref_of(item.id)]
    first, *second = (records.brief(body, 160) for body in map(snapshot.body, refs) if body)
    previewed: Previewed = {"id": first["id"], "content": first["content"], "change": _change(item)}
    if second:
        previewed["current"] = second[0]["content"]
    return previewed
