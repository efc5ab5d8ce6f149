"""Merging two records that were edited separately. Sync and import both use this, with the same result everywhere."""

import re
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from keepwell import limits
from keepwell.model import MEMORY_TYPES, Record
from keepwell.operations import entity_records, records
from keepwell.operations.sync_state import CONFLICT_SUFFIX, CONFLICTS
from keepwell.storage.draft import Draft

_WHOLE_FIELDS = ("kind", "importance", "role", "derived_from", *records.OPTIONAL_FIELDS)
# These hold verdicts on other memories, and each verdict is merged by itself.
_VERDICT_FIELDS = ("also_true", "supersedes", "will_supersede")
_SCHEDULE_FIELDS = ("starts_at", "ends_at", "repeats")
_LOSER = re.compile(r"\.v[0-9a-f]{20}$")


class Branch(NamedTuple):
    """One of two records, with the fields that it has changed since they diverged."""

    record: Record
    # For each field, a text that sorts the later of two changes last.
    changes: Mapping[str, str]


class Resolved(NamedTuple):
    record: Record
    # The fields that both changed, and the record as it would be had the other change to each won.
    conflicts: list[str]
    loser: Record | None


def resolve(older: Branch, newer: Branch) -> Resolved:
    """Each field from the side that changed it, or if both did, from the one that did so later.

    An entity's parts are those of `newer`, for the caller to join.
    """
    from_older, conflicts = set(), set()
    differing = differing_fields(older.record, newer.record)
    for name in differing:
        if older.changes.get(name, "") > newer.changes.get(name, ""):
            from_older.add(name)
        if (name in older.changes) == (name in newer.changes) and name.partition(" ")[0] not in _VERDICT_FIELDS:
            conflicts.add(name)
    record = _mixed(older.record, newer.record, from_older)
    if not _has_sound_schedule(record):
        schedule = differing.intersection(_SCHEDULE_FIELDS)
        from_older, conflicts = from_older - schedule, conflicts | schedule
        record = _mixed(older.record, newer.record, from_older)
    if not conflicts:
        return Resolved(record, [], None)
    return Resolved(record, sorted(conflicts), _mixed(older.record, newer.record, from_older ^ conflicts))


def resolve_by_history(history: Sequence[Record], other: Record, *, is_newer: bool) -> Resolved:
    """Resolve the last of a memory's revisions with a record that does not say what it changed.

    That record is taken to come from the revision, no later than itself, which it differs from least.
    """
    own = history[-1]
    own_changes = other_changes = differing_fields(own, other)
    earlier = [number for number, record in enumerate(history) if record.updated_at <= other.updated_at]
    if earlier:
        start = min(reversed(earlier), key=lambda number: len(differing_fields(history[number], other)))
        base = history[start]
        own_changes = set[str]().union(*(differing_fields(base, record) for record in history[start:]))
        # A later record that differs in nothing has been changed back.
        if differing_fields(base, other) or other.updated_at == base.updated_at:
            other_changes = differing_fields(base, other)
    if is_newer:
        return resolve(Branch(own, dict.fromkeys(own_changes, "1")), Branch(other, dict.fromkeys(other_changes, "2")))
    return resolve(Branch(other, dict.fromkeys(other_changes, "1")), Branch(own, dict.fromkeys(own_changes, "2")))


def differing_fields(one: Record, other: Record) -> set[str]:
    """Leaves out when and by whom they were written, and an entity's parts."""
    first, second = _values(one), _values(other)
    return {name for name in first | second if first.get(name) != second.get(name)}


def says_the_same(one: Record, other: Record) -> bool:
    """True if they differ only in when and by whom they were written."""
    return (one.content, one.details) == (other.content, other.details) and not differing_fields(one, other)


def keep_loser(draft: Draft, id: str, loser: Record) -> tuple[str, int]:
    """Put the loser of a conflict in a memory's history, unless it is there. Returns its id and commit there."""
    snapshot = draft.snapshot
    for holder in [id, *(earlier for earlier, _ in snapshot.predecessors(id) if is_loser(earlier))]:
        for revision in reversed(snapshot.revisions(holder)):
            if revision.record and says_the_same(loser, revision.record):
                return holder, revision.seq
    kept = draft.put(replace(loser, id=f"{id[:70]}.v{secrets.token_hex(10)}"), "created")
    draft.hide(kept.id, "superseded", successor=id)
    return kept.id, draft.seq


def is_loser(id: str) -> bool:
    """Whether `keep_loser` made this id."""
    return bool(_LOSER.search(id))


def note_conflict(draft: Draft, id: str, fields: Sequence[str], loser_at: tuple[str, int]) -> None:
    """Leave the note from which `sync_state.open_conflicts` asks the user."""
    metadata = {"fields": list(fields), "seq": draft.seq, "other": list(loser_at)}
    draft.put(Record.new("sync", "", draft.now, id=id + CONFLICT_SUFFIX, session=CONFLICTS.session, metadata=metadata))


def with_token_of(known: Record | None, record: Record) -> Record:
    """A contributor keeps the right to its own words, although no other store knows its token."""
    if known and (known.written_by, known.content) == (record.written_by, record.content):
        return replace(record, token_id=known.token_id)
    return record


def duplicates(draft: Draft, record: Record) -> Iterator[Record]:
    """The visible records that are the same fact as this one, learnt apart and so held under other ids."""
    is_dated = record.occurred_at != record.created_at
    if record.kind == "entity":
        yield from (other for other in draft.with_key(record.key) if other.id != record.id)
    # The same thing can be said, or happen, twice.
    elif record.kind in MEMORY_TYPES and not record.is_expired(draft.now) and (is_dated or record.kind != "episodic"):
        for other in draft.with_key(record.key, record.occurred_at if is_dated else None):
            has_same_date = is_dated or other.occurred_at == other.created_at
            # "I prefer tabs" from two colleagues is two facts.
            has_same_speaker = (other.role, other.written_by) == (record.role, record.written_by)
            has_same_date &= other.is_at_time_of(record)
            if has_same_date and has_same_speaker and other.id != record.id and not other.is_expired(draft.now):
                yield other


def age(record: Record) -> tuple[datetime, str]:
    """Sorts the elder of two duplicates first."""
    return record.created_at, record.id


def united(own: Record, other: Record) -> Record:
    """Two duplicates as one: the elder's id and dates, the newer one's fields, and the tags of both."""
    elder, younger = sorted((own, other), key=age)
    older, newer = sorted((own, other), key=lambda record: (record.updated_at, record.id))
    fields: dict[str, Any] = {"importance": newer.importance}
    for name, empty in records.OPTIONAL_FIELDS.items():
        fields[name] = getattr(older if getattr(newer, name) == empty else newer, name)
    fields |= {"tags": all_tags(elder.tags, younger.tags), "derived_from": elder.derived_from or younger.derived_from}
    fields["also_true"] = {**older.also_true, **newer.also_true}
    fields["will_supersede"] = tuple(sorted({*own.will_supersede, *other.will_supersede}))
    fields["confirmed_at"] = _last_confirmed(own, other)
    if own.kind == "entity":
        first = entity_records.without_forgotten(elder.entity, younger.entity)
        entity = first.merged(entity_records.without_forgotten(younger.entity, first), overwrite=younger is newer)
        fields |= {"details": entity, "content": entity_records.content_of(entity)}
    record = replace(elder, **fields)
    if record == elder:
        return elder
    return replace(record, updated_at=_after(own, other))


def joined(record: Record, one: Record, other: Record) -> Record:
    """`record` with the parts that two exported versions of an entity have added, in whichever order they come."""
    older, newer = sorted((one, other), key=lambda each: (each.updated_at, each.joined, each.content))
    entity = entity_records.merge_versions(older.entity, newer.entity)
    if entity == record.entity:
        return record
    return replace(record, details=entity, content=entity_records.content_of(entity), joined=True)


def all_tags(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    known = {tag.casefold() for tag in first}
    return (*first, *(tag for tag in second if tag.casefold() not in known))[: limits.TAGS]


def _values(record: Record) -> dict[str, Any]:
    values = {name: getattr(record, name) for name in _WHOLE_FIELDS}
    # A date that nobody gave is only when it was stored, and setting that right is no edit.
    if record.occurred_at != record.created_at:
        values["occurred_at"] = record.occurred_at
    if record.kind != "entity":
        values |= {"content": record.content, "details": record.details}
    values |= {f"also_true {id}": texts for id, texts in record.also_true.items()}
    values |= {f"supersedes {id}": moment for id, moment in record.supersedes.items()}
    return values | {f"will_supersede {id}": True for id in record.will_supersede}


def _mixed(older: Record, newer: Record, from_older: Collection[str]) -> Record:
    """`newer`, with these fields of `older`."""
    old = _values(older)
    values = _values(newer) | {name: old.get(name) for name in from_older}
    fields: dict[str, Any] = {name: value for name, value in values.items() if " " not in name}
    for field in _VERDICT_FIELDS:
        keyed = ((name.partition(" "), value) for name, value in sorted(values.items()) if value)
        fields[field] = {id: value for (name, _, id), value in keyed if name == field}
    fields["will_supersede"] = tuple(fields["will_supersede"])
    if set(fields["will_supersede"]) == set(newer.will_supersede):
        fields["will_supersede"] = newer.will_supersede
    created_at = min(older.created_at, newer.created_at)
    fields |= {"created_at": created_at, "occurred_at": values.get("occurred_at") or created_at}
    if "content" in from_older:
        fields |= {"written_by": older.written_by, "token_id": older.token_id, "stated_at": older.stated_at}
    record = replace(newer, confirmed_at=_last_confirmed(older, newer), **fields)
    if record == newer:
        return newer
    return replace(record, updated_at=_after(older, newer))


def _has_sound_schedule(record: Record) -> bool:
    start, end = record.start, record.end
    if start is None:
        return record.repeats is None
    return end is None or start <= end


def _last_confirmed(one: Record, other: Record) -> datetime | None:
    return max(filter(None, (one.confirmed_at, other.confirmed_at)), default=None)


def _after(one: Record, other: Record) -> datetime:
    """Later than both, so that a merged record wins wherever either of them is still held."""
    latest = max(one.updated_at, other.updated_at)
    return latest + timedelta(milliseconds=latest.year < 9999)
