"""Two versions that were made apart, combined in the same way whichever machine does it.

The result is the higher of the two, or a new version above both. So once every version has been everywhere, every
machine holds the highest.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from keepwell.errors import InvalidInput
from keepwell.importing import twins
from keepwell.model import Record
from keepwell.operations import entity_parts
from keepwell.operations.entities import entity_records
from keepwell.sync.versions import Version, fields_key


class Side(NamedTuple):
    version: Version
    # None for a memory that is deleted, or whose body has been pruned.
    record: Record | None


class Combined(NamedTuple):
    side: Side
    # The edit that gave way, if one did.
    loser: Side | None = None


def combine(one: Side, other: Side) -> Combined:
    """A deletion beats an edit, and the later of two edits wins. An entity keeps what both sides added."""
    low, high = sorted((one, other), key=lambda side: side.version.rank)
    seen = low.version.seen | high.version.seen
    standing = Side(replace(high.version, seen=seen), high.record or low.record)
    if low.version.is_deleted or low.record is None or low.version.edit in high.version.seen:
        return Combined(standing)
    if high.version.is_deleted:
        return Combined(standing, None if low.version.hidden else low)
    merged, loser = _bodies(low, high)
    version = replace(standing.version, edit=merged.version.edit, parts=merged.version.parts)
    if not low.version.hidden:
        version = replace(version, hidden=None, successor=None)
    side = Side(version, merged.record)
    if (side.record, version.hidden) == (high.record, high.version.hidden):
        return Combined(side, loser)
    if low.record.kind == "entity":
        return Combined(_edited(side), loser)
    return Combined(revised(side), loser)


def unite(one: Side, other: Side) -> tuple[Side, Side]:
    """One fact under two ids becomes the elder id with what both say, and the younger hidden in its favour."""
    elder, younger = sorted((one, other), key=lambda side: twins.age(_record(side)))
    united, version = twins.united(_record(elder), _record(younger)), elder.version
    if united.kind == "entity":
        merged, _ = _entities(younger, elder, united)
        united = _record(merged)
        parts = {**merged.version.parts, fields_key(united): _fields_set_by(Side(version, united))}
        version = replace(version, seen=version.seen | younger.version.seen, parts=parts)
    if Side(version, united) != elder:
        elder = _edited(Side(version, united))
    return elder, revised(younger, hidden="superseded", successor=united.id)


def revised(side: Side, **changed: Any) -> Side:
    """A version that the sync itself makes. Machines that make the same one give it the same name."""
    body = side.record.as_dict() if side.record else None
    return Side(side.version.followed(sorted(side.version.seen), body, changed, **changed), side.record)


def _bodies(low: Side, high: Side) -> Combined:
    if high.record is None:
        return Combined(low)
    # The higher one may only have brought back a body that the lower one has edited.
    is_overtaken = high.version.edit in low.version.seen
    loser, winner = low, high
    if is_overtaken or low.version.edit > high.version.edit:
        loser, winner = high, low
    if high.record.kind != "entity" or _record(low).kind != "entity":
        return Combined(winner, None if is_overtaken else loser)
    fields, displaced = _fields(loser, winner)
    latest = _record(winner)
    record = replace(_record(fields), details=latest.details, updated_at=latest.updated_at)
    merged, loser_of_a_place = _entities(loser, winner, record)
    parts = {**merged.version.parts, fields_key(record): _fields_set_by(fields)}
    return Combined(Side(replace(merged.version, parts=parts), merged.record), loser_of_a_place or displaced)


def _fields(second: Side, first: Side) -> Combined:
    """The version of an entity whose tags, importance and the like stand."""
    if fields_key(_record(first)) == fields_key(_record(second)) or _fields_set_by(second) in first.version.seen:
        return Combined(first)
    if _fields_set_by(first) in second.version.seen:
        return Combined(second)
    earlier, later = sorted((first, second), key=_fields_set_by)
    return Combined(later, earlier)


def _fields_set_by(side: Side) -> str:
    return side.version.parts.get(fields_key(_record(side)), side.version.name)


def _entities(second: Side, first: Side, record: Record) -> Combined:
    """`record` with the parts of both sides, but for those that one side has seen and dropped."""
    added_by = _surviving(first, second)
    for key, name in _surviving(second, first).items():
        added_by[key] = max(name, added_by.get(key, name))
    own, others = entity_parts.parts_of(_record(first).entity), entity_parts.parts_of(_record(second).entity)
    entity = record.entity
    if added_by.keys() == own.keys():
        entity = entity_parts.with_parts(entity, own.values())
    else:
        parts = others | own
        entity = entity_parts.with_parts(entity, (parts[key] for key in sorted(added_by, key=added_by.__getitem__)))
    entity = entity_parts.with_flips(record.entity, entity)
    try:
        content = entity_records.content_of(entity)
    except InvalidInput:
        # Together they are too large for one entity.
        return Combined(first, second)
    kept = {key: added_by[key] for key in entity_parts.parts_of(entity)}
    loser = None
    for key in added_by.keys() - kept.keys():
        loser = first if key in own else second
    return Combined(Side(replace(first.version, parts=kept), replace(record, details=entity, content=content)), loser)


def _surviving(side: Side, other: Side) -> dict[str, str]:
    """The parts of one side that the other shares or has yet to see, each with the version that added it."""
    shared = entity_parts.parts_of(_record(other).entity)
    surviving = {}
    for key in entity_parts.parts_of(_record(side).entity):
        name = side.version.parts.get(key, side.version.name)
        if key in shared or name not in other.version.seen:
            surviving[key] = name
    return surviving


def _edited(side: Side) -> Side:
    version = revised(side).version
    return Side(replace(version, edit=version.name), side.record)


def _record(side: Side) -> Record:
    assert side.record
    return side.record
