"""Drafting an erase: everything that goes with a memory, and what stays that may repeat it."""

from collections.abc import Iterator, Sequence

from keepwell.keys import folded
from keepwell.memory.entities import entity_records
from keepwell.model import MEMORY_TYPES, Record
from keepwell.results import Deleted, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index import searchable
from keepwell.storage.index.snapshot import Snapshot

_NAMED = 50


def erase_all(draft: Draft, ids: Sequence[str], result: Deleted, matching: str | None) -> Deleted:
    snapshot = draft.snapshot
    doomed = _with_superseded(snapshot, ids)
    derived: dict[str, None] = {}
    for id in [*doomed, *(copy for original in doomed for copy in snapshot.attached_ids(original))]:
        derived |= dict.fromkeys(record.id for record in _made_from(snapshot, id) if record.kind in MEMORY_TYPES)
        draft.blanks.update(revision.ref for revision in snapshot.revisions(id))
        draft.hide(id, "erased")
    entity_records.unlink(draft, entity_records.keys_among(snapshot, ids))
    result["erased"] = True
    result["also_erased"] = list(doomed)[len(ids) :]
    result["derived"] = [id for id in derived if id not in doomed]
    _name(result, "The versions that it superseded go too", result["also_erased"])
    _name(result, "These were made from it, or name it, and they or their history may repeat it", result["derived"])
    if matching:
        past = (r for r in snapshot.past() if r.kind in MEMORY_TYPES and folded(matching) in folded(r.content))
        left = dict.fromkeys(record.id for record in past if record.id not in doomed)
        _name(result, "The text is still in these deleted memories or earlier revisions; erase them by id", list(left))
    return result


def _with_superseded(snapshot: Snapshot, ids: Sequence[str]) -> dict[str, None]:
    doomed, pending = dict.fromkeys(ids), list(ids)
    while pending:
        for earlier, _ in snapshot.predecessors(pending.pop()):
            # One that has been brought back is a memory of its own again.
            if earlier not in doomed and snapshot.get(earlier) is None:
                doomed[earlier] = None
                pending.append(earlier)
    return doomed


def _made_from(snapshot: Snapshot, id: str) -> Iterator[Record]:
    revisions = [revision.record for revision in snapshot.revisions(id) if revision.record]
    yield from snapshot.labelled("derived_from", id, past_too=True)
    # Facts from one message each hold all of it, so they repeat one another too.
    for quote in {
        quote for r in revisions for said in (r.content, r.source or "") for quote in searchable.quotes(said)
    }:
        yield from snapshot.labelled("quote", quote, past_too=True)
    for key in {record.key for record in revisions if record.kind == "entity"}:
        yield from snapshot.labelled("target", key, past_too=True)


def _name(result: Deleted, what: str, ids: Sequence[str]) -> None:
    if ids:
        more = f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else ""
        add_notice(result, f"{what}: {', '.join(ids[:_NAMED])}{more}.")
