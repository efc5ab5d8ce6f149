"""Adding a memory to a draft, finding one, and showing one to a caller."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from keepwell import credentials, times
from keepwell.errors import NotFound
from keepwell.facts import schedule
from keepwell.language import text
from keepwell.model import MEMORY_TYPES, Record
from keepwell.operations.arguments import quality_score
from keepwell.results import Brief, Fields
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Revision, Snapshot

# The fields that a memory may lack, each with its empty value.
OPTIONAL_FIELDS: Mapping[str, Any] = {
    "tags": (),
    "category": None,
    "metadata": {},
    "author": None,
    "session": None,
    "expires_at": None,
    "quality": None,
    "source": None,
    "topic": None,
    "cues": (),
    "pinned": False,
    "starts_at": None,
    "ends_at": None,
    "repeats": None,
}


class AddedRecord(NamedTuple):
    record: Record
    created: bool


def stored_fields(**given: Any) -> dict[str, Any]:
    """Checked arguments as the fields of a `Record`, without those that were not given."""
    for name in ("occurred_at", "expires_at"):
        given[name] = times.parse_optional(given.get(name), name)
    for name in ("starts_at", "ends_at"):
        if given.get(name):
            given[name] = times.stated(given[name], name, end=name == "ends_at")
    if given.get("repeats") and given.get("starts_at") and (given.get("ends_at") or "")[:10] == given["starts_at"][:10]:
        # The caller gave the end of one occurrence, such as a birthday. No series is meant to stop on its first day.
        given["ends_at"] = None
    given["quality"] = quality_score(given.get("quality"), given.get("metadata"))
    return {name: value for name, value in given.items() if value not in (None, (), {})}


def fields_among(arguments: Mapping[str, Any], **others: Any) -> dict[str, Any]:
    """As `stored_fields`, for `others` and for those arguments that are named after a field that callers may set."""
    names = ("importance", "occurred_at", *OPTIONAL_FIELDS)
    return stored_fields(**{name: arguments.get(name) for name in names}, **others)


def add(draft: Draft, kind: str, content: str, fields: Mapping[str, Any]) -> AddedRecord:
    """Store a memory, or if it is an exact repeat, apply its other fields to the earlier one."""
    record = schedule.check(Record.new(kind, content, draft.now, **fields))
    earlier = repeat_of(draft, record, fields.get("occurred_at"))
    if earlier is None:
        return AddedRecord(draft.put(record, "created"), True)
    return AddedRecord(revise(draft, earlier, fields), False)


def repeat_of(draft: Draft, record: Record, occurred_at: datetime | None) -> Record | None:
    """The stored memory that this record exactly repeats, if there is one."""
    # The same thing can be said, or happen, twice.
    if record.kind == "episodic" and occurred_at is None:
        return None
    for earlier in draft.with_key(record.key, occurred_at):
        is_as_dated = occurred_at is not None or earlier.occurred_at == earlier.created_at
        if is_as_dated and earlier.role == record.role and _is_still_current(draft, earlier, record):
            return earlier
    return None


def revise(draft: Draft, record: Record, fields: Mapping[str, Any]) -> Record:
    """Make a new revision, unless it would change nothing."""
    revised = replace(record, **fields)
    if revised == record:
        return record
    return draft.put(replace(schedule.check(revised), updated_at=draft.now, joined=False))


def current(snapshot: Snapshot, id: str) -> Record:
    """The visible memory with this id, or an error that says what became of it."""
    record = snapshot.get(id)
    if record and record.kind in MEMORY_TYPES:
        return record
    last = revisions(snapshot, id)[-1]
    remedy = f"use {last.successor}" if last.successor else "update_memory with a revision brings it back"
    raise NotFound(f"The memory {id} was {last.change}; {remedy}.")


def drafted(draft: Draft, id: str) -> Record:
    """As `current`, with what the draft has done to it."""
    record = draft.get(id)
    if draft.touches(id) and record is None:
        raise NotFound(f"The memory {id} is already deleted or superseded by this same call.")
    return record if record and record.kind in MEMORY_TYPES else current(draft.snapshot, id)


def revisions(snapshot: Snapshot, id: str) -> list[Revision]:
    """Every change to a memory that still has a revision to show."""
    found = snapshot.revisions(id)
    kinds = {revision.record.kind for revision in found if revision.record}
    if found and not kinds:
        what = "erased" if found[-1].change == "erased" else f"{found[-1].change} and its text has been freed"
        raise NotFound(f"The memory {id} was {what}; nothing can bring it back.")
    if not kinds.intersection(MEMORY_TYPES):
        raise NotFound(f"There is no memory with the id {id}; search_memory gives ids, with any other namespace.")
    return found


def whole(record: Record) -> Fields:
    """A memory as `get_memory` shows it, with its empty fields too."""
    fields = record.as_dict()
    for name in ("details", "supersedes", "joined"):
        fields.pop(name, None)
    if record.has_started(times.now()):
        fields.pop("will_supersede", None)
    if record.also_true:
        fields["also_true"] = list(record.also_true)
    empty: Fields = {
        name: list(value) if isinstance(value, tuple) else copy(value) for name, value in OPTIONAL_FIELDS.items()
    }
    named = {"id": record.id, "content": record.content, "memory_type": fields.pop("kind")}
    return named | empty | fields | ({"name": record.entity.name} if record.kind == "entity" else {})


def brief(record: Record, length: int = 300) -> Brief:
    return {"id": record.id, "content": text.shorten(credentials.masked_part(record.content, 0, length + 1), length)}


def _is_still_current(draft: Draft, earlier: Record, repeat: Record) -> bool:
    """False if the earlier memory is outdated or about another day. The same words are then a new memory."""
    if earlier.is_expired(draft.now) or earlier.id in draft.snapshot.replaced_on_schedule(draft.now):
        return False
    if repeat.starts_at or repeat.ends_at:
        return earlier.is_at_time_of(repeat)
    return not earlier.has_ended(draft.now)
