"""One fact that two stores learnt apart, and so hold under two ids. Both must unite them in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from keepwell import limits
from keepwell.model import MEMORY_TYPES, Record
from keepwell.operations import entity_parts, records
from keepwell.operations.entities import entity_records
from keepwell.storage.draft import Draft


def find_all(draft: Draft, record: Record) -> Iterator[Record]:
    """The visible records that are the same fact as this one, under other ids."""
    is_dated = record.occurred_at != record.created_at
    if record.kind == "entity":
        yield from (other for other in draft.with_key(record.key) if other.id != record.id)
    # The same thing can be said, or happen, twice.
    elif record.kind in MEMORY_TYPES and not record.is_expired(draft.now) and (is_dated or record.kind != "episodic"):
        for other in draft.with_key(record.key, record.occurred_at if is_dated else None):
            is_as_dated = is_dated or other.occurred_at == other.created_at
            # "I prefer tabs" from two colleagues is two facts.
            is_as_said = (other.role, other.written_by) == (record.role, record.written_by)
            if is_as_dated and is_as_said and other.id != record.id and not other.is_expired(draft.now):
                yield other


def find(draft: Draft, record: Record) -> Record | None:
    return next(find_all(draft, record), None)


def age(record: Record) -> tuple[datetime, str]:
    """Sorts the elder of two twins first."""
    return record.created_at, record.id


def unite(draft: Draft, own: Record, other: Record) -> Record:
    """Draft the two as one record, and return that."""
    record = united(own, other)
    if record != own:
        draft.put(record)
    if record.id != own.id:
        draft.hide(own.id, "superseded", successor=record.id)
    return record


def united(own: Record, other: Record) -> Record:
    """The elder's id and dates, the newer one's fields, and the tags of both."""
    elder, younger = sorted((own, other), key=age)
    older, newer = sorted((own, other), key=lambda record: (record.updated_at, record.id))
    fields: dict[str, Any] = {"importance": newer.importance}
    for name, empty in records.OPTIONAL_FIELDS.items():
        fields[name] = getattr(older if getattr(newer, name) == empty else newer, name)
    fields |= {"tags": all_tags(elder.tags, younger.tags), "derived_from": elder.derived_from or younger.derived_from}
    fields["also_true"] = {**older.also_true, **newer.also_true}
    fields["will_supersede"] = tuple(sorted({*own.will_supersede, *other.will_supersede}))
    fields["confirmed_at"] = max(filter(None, (own.confirmed_at, other.confirmed_at)), default=None)
    if own.kind == "entity":
        first = entity_parts.without_forgotten(elder.entity, younger.entity)
        entity = first.merged(entity_parts.without_forgotten(younger.entity, first), overwrite=younger is newer)
        fields |= {"details": entity, "content": entity_records.content_of(entity)}
    record = replace(elder, **fields)
    if record == elder:
        return elder
    # Later than both, so that it wins wherever either of them is still held.
    return replace(record, updated_at=newer.updated_at + timedelta(milliseconds=newer.updated_at.year < 9999))


def joined(one: Record, other: Record) -> Record:
    """Two versions of one entity, with what both have added. The result does not depend on which is which."""
    older, newer = sorted((one, other), key=lambda record: (record.updated_at, record.joined, record.content))
    entity = entity_parts.joined(older.entity, newer.entity)
    if entity == newer.entity:
        return newer
    return replace(newer, details=entity, content=entity_records.content_of(entity), joined=True)


def all_tags(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    known = {tag.casefold() for tag in first}
    return (*first, *(tag for tag in second if tag.casefold() not in known))[: limits.TAGS]
