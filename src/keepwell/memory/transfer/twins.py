"""One fact that two stores learnt apart, and so hold under two ids. Both must unite them in the same way."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from keepwell import limits
from keepwell.memory import records
from keepwell.memory.entities import entity_records
from keepwell.model import MEMORY_TYPES, Record
from keepwell.storage.draft import Draft


def find(draft: Draft, record: Record) -> Record | None:
    if record.kind == "entity":
        return entity_records.find(draft, record.entity.name)
    if record.kind not in MEMORY_TYPES or record.is_expired(draft.now):
        return None
    return records.repeat_of(draft, record, None if record.occurred_at == record.created_at else record.occurred_at)


def unite(draft: Draft, own: Record, other: Record) -> Record:
    """Keep the elder's id and dates, the newer one's fields, and the tags of both."""
    elder, younger = sorted((own, other), key=lambda record: (record.created_at, record.id))
    older, newer = sorted((own, other), key=lambda record: (record.updated_at, record.id))
    fields: dict[str, Any] = {"importance": newer.importance}
    for name, empty in records.OPTIONAL_FIELDS.items():
        fields[name] = getattr(older if getattr(newer, name) == empty else newer, name)
    fields |= {"tags": all_tags(elder.tags, younger.tags), "derived_from": elder.derived_from or younger.derived_from}
    if own.kind == "entity":
        entity = elder.entity.merged(younger.entity, overwrite=younger is newer)
        fields |= {"details": entity, "content": entity_records.content_of(entity)}
    united = replace(elder, **fields)
    if united != elder:
        # Later than both, so that it wins wherever either of them is still held.
        united = replace(united, updated_at=newer.updated_at + timedelta(milliseconds=newer.updated_at.year < 9999))
    if united != own:
        draft.put(united)
    if elder is other:
        draft.hide(own.id, "superseded", successor=other.id)
    return united


def all_tags(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    known = {tag.casefold() for tag in first}
    return (*first, *(tag for tag in second if tag.casefold() not in known))[: limits.TAGS]
