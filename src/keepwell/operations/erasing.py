"""Drafting an erase: everything that goes with a memory, and what stays that may repeat it."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from keepwell import text
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.operations import caps
from keepwell.operations.entities import entity_records
from keepwell.operations.matching import Literal, listed
from keepwell.operations.selection import original_of
from keepwell.results import Deleted, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index import searchable
from keepwell.storage.index.snapshot import Snapshot

_NAMED = 50
_LIST_CHARS = 2_000
_WITH_TEXT = Filters(kinds=(*MEMORY_TYPES, "buffered", "session", "checkpoint", "file"))


def erase_all(draft: Draft, ids: Sequence[str], result: Deleted, literal: Literal | None) -> None:
    """Draft the erase, and add to `result` what else goes and what stays. `literal` is the text to be rid of."""
    snapshot = draft.snapshot
    doomed = _with_superseded(snapshot, ids)
    gone = dict.fromkeys(chain(doomed, *map(snapshot.attached_ids, doomed)))
    derived = [id for id in _made_from(snapshot, gone) if id not in gone]
    for id in gone:
        draft.blanks.update(revision.ref for revision in snapshot.revisions(id))
        draft.hide(id, "erased")
    entity_records.unlink(draft, entity_records.keys_among(snapshot, ids))
    superseded = list(doomed)[len(ids) :]
    result["erased"] = True
    result["also_erased"] = caps.first_within(superseded, _LIST_CHARS)
    result["derived"] = caps.first_within(derived, _LIST_CHARS)
    _name(result, "The versions that it superseded go too", superseded)
    _name(result, "These were made from it, or name it, and they or their history may repeat it", derived)
    if literal:
        _name_holders(snapshot, literal, gone, result)


def _with_superseded(snapshot: Snapshot, ids: Sequence[str]) -> dict[str, None]:
    doomed, pending = dict.fromkeys(ids), list(ids)
    while pending:
        for earlier, _ in snapshot.predecessors(pending.pop()):
            # One that has been brought back is a memory of its own again.
            if earlier not in doomed and snapshot.get(earlier) is None:
                doomed[earlier] = None
                pending.append(earlier)
    return doomed


def _made_from(snapshot: Snapshot, ids: Collection[str]) -> list[str]:
    quotes: set[str] = set()
    keys = set()
    for record in _revisions(snapshot, ids):
        # Facts from one message each hold all of it, so they repeat one another too.
        quotes.update(searchable.quotes(record.content), searchable.quotes(record.source or ""))
        if record.kind == "entity":
            keys.add(record.key)
    made = snapshot.labelled("derived_from", *ids, past_too=True)
    made += snapshot.labelled("quote", *quotes, past_too=True)
    made += snapshot.labelled("target", *keys, past_too=True)
    return list(dict.fromkeys(record.id for record in made if record.kind in MEMORY_TYPES))


def _revisions(snapshot: Snapshot, ids: Collection[str]) -> Iterator[Record]:
    for id in ids:
        yield from (revision.record for revision in snapshot.revisions(id) if revision.record)


def _name_holders(snapshot: Snapshot, literal: Literal, gone: Collection[str], result: Deleted) -> None:
    memories: dict[str, str] = {}
    others: dict[str, str] = {}
    for when, held in (("", snapshot.stream(_WITH_TEXT)), ("deleted or earlier ", snapshot.past())):
        for record in held:
            field = record.kind in _WITH_TEXT.kinds and record.id not in gone and literal.field_in(record)
            id = original_of(record.id)
            if field and record.kind == "session":
                others.setdefault(id, f"the name of the {when}session {text.shorten(record.content, 40)}")
            elif field and record.kind in ("checkpoint", "file"):
                others.setdefault(id, f"the {when}checkpoint {id}")
            elif field:
                memories.setdefault(id, f"{id} ({when}{field})")
    if memories or others:
        result["still_held"] = caps.first_within([*memories, *others], _LIST_CHARS)
    advice = "erase each by its id, or all with --everywhere"
    _name(result, f"The text is still in these memories; {advice}", list(memories.values()))
    advice = "delete them, then run `keepwell prune --older-than 0`"
    _name(result, f"The text is still in these; {advice}", list(others.values()), _NAMED // 5)


def _name(result: Deleted, what: str, names: list[str], most: int = _NAMED) -> None:
    if names:
        add_notice(result, f"{what}: {listed(names, most)}.")
