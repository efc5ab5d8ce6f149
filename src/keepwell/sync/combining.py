"""Two versions that were made apart, combined in the same way whichever machine does it.

The result is the higher of the two, or a new version above both. So once every version has been everywhere, every
machine holds the highest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from keepwell.errors import InvalidInput
from keepwell.model import Record
from keepwell.operations import entity_parts
from keepwell.operations.entities import entity_records
from keepwell.sync import merging
from keepwell.sync.merging import Edited, Resolved
from keepwell.sync.versions import OTHER_FIELDS, Version


class Side(NamedTuple):
    version: Version
    # None for a memory that is deleted, or whose body has been pruned.
    record: Record | None


class Combined(NamedTuple):
    side: Side
    # What gave way, if anything did, and the fields in which it did.
    loser: Record | None = None
    conflicts: Sequence[str] = ()


def combine(own: Side, other: Side, history: Callable[[], list[Record]]) -> Combined:
    """A deletion beats an edit, and two edits are merged. `history` gives the revisions that led to `own`."""
    low, high = sorted((own, other), key=lambda side: side.version.rank)
    standing = Side(high.version.having_seen(low.version.seen), high.record or low.record)
    if low.version.is_deleted or low.record is None or high.version.has_seen(low.version.edit):
        return Combined(standing)
    if high.version.is_deleted:
        return Combined(standing, None if low.version.hidden else low.record)
    # The higher one may only have brought back a body that the lower one has edited.
    if high.record is None or low.version.has_seen(high.version.edit):
        merged = Combined(low)
    else:
        merged = _merge(own, other, history)
    body = merged.side.version
    edit = high.version.edit if merged.side.record == high.record else low.version.edit
    version = replace(standing.version, edit=edit, fields=body.fields, parts=body.parts)
    if not low.version.hidden:
        version = replace(version, hidden=None, successor=None)
    side = Side(version, merged.side.record)
    if (side.record, version.hidden) != (high.record, high.version.hidden):
        side = revised(side)
        if side.record not in (low.record, high.record):
            side = Side(side.version.setting(()), side.record)
    return merged._replace(side=side)


def unite(one: Side, other: Side) -> tuple[Side, Side]:
    """One fact under two ids becomes the elder id with what both say, and the younger hidden in its favour."""
    elder, younger = sorted((one, other), key=lambda side: merging.age(_record(side)))
    united, version = merging.united(_record(elder), _record(younger)), elder.version
    if united.kind == "entity":
        merged = _join_parts(younger, elder, united).side
        united = _record(merged)
        version = replace(version.having_seen(younger.version.seen), parts=merged.version.parts)
    if Side(version, united) != elder:
        version = revised(Side(version, united)).version
        elder = Side(version.setting(merging.differing_fields(_record(elder), united)), united)
    return elder, revised(younger, hidden="superseded", successor=united.id)


def revised(side: Side, **changed: Any) -> Side:
    """A version that the sync itself makes. Machines that make the same one give it the same name."""
    body = side.record.as_dict() if side.record else None
    return Side(side.version.followed(sorted(side.version.seen), body, changed, **changed), side.record)


def _merge(own: Side, other: Side, history: Callable[[], list[Record]]) -> Combined:
    """Two edits as one record, with the version that set each of its fields and parts."""
    older, newer = sorted((own, other), key=lambda side: (side.version.edit, side.version.name))
    is_entity = _record(own).kind == "entity"
    if is_entity != (_record(other).kind == "entity"):
        return Combined(newer, older.record, ["content"])
    resolved = _resolve(older, newer, history, is_own_newer=newer is own)
    setters = {OTHER_FIELDS: max(side.version.setter_of(OTHER_FIELDS) for side in (older, newer))}
    differing = merging.differing_fields(_record(older), _record(newer))
    for name in {*older.version.fields, *newer.version.fields, *differing}:
        holders = [
            side for side in (older, newer) if name not in merging.differing_fields(_record(side), resolved.record)
        ]
        setters[name] = max(side.version.setter_of(name) for side in holders)
    side = Side(replace(newer.version, fields=setters), resolved.record)
    if not is_entity:
        return Combined(side, resolved.loser, resolved.conflicts)
    joined = _join_parts(older, newer, resolved.record)
    side = Side(replace(side.version, parts=joined.side.version.parts), joined.side.record)
    if joined.loser:
        return Combined(side, joined.loser, ["content", *resolved.conflicts])
    loser = resolved.loser and replace(resolved.loser, details=_record(side).details, content=_record(side).content)
    return Combined(side, loser, resolved.conflicts)


def _resolve(older: Side, newer: Side, history: Callable[[], list[Record]], *, is_own_newer: bool) -> Resolved:
    pairs = ((older, newer), (newer, older))
    if all(other.version.has_seen(side.version.setter_of(OTHER_FIELDS)) for side, other in pairs):
        differing = merging.differing_fields(_record(older), _record(newer))
        edits = []
        for side, other in pairs:
            setters = {name: side.version.setter_of(name) for name in differing}
            unseen = {name: setter for name, setter in setters.items() if not other.version.has_seen(setter)}
            edits.append(Edited(_record(side), unseen))
        return merging.resolve(*edits)
    # One of them does not say which fields it set: 0.2 wrote it, or each store began with an import.
    own, other = (newer, older) if is_own_newer else (older, newer)
    return merging.resolve_by_history([*history(), _record(own)], _record(other), is_newer=not is_own_newer)


def _join_parts(second: Side, first: Side, record: Record) -> Combined:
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
        return Combined(first, second.record)
    kept = {key: added_by[key] for key in entity_parts.parts_of(entity)}
    loser = None
    for key in added_by.keys() - kept.keys():
        loser = first.record if key in own else second.record
    return Combined(Side(replace(first.version, parts=kept), replace(record, details=entity, content=content)), loser)


def _surviving(side: Side, other: Side) -> dict[str, str]:
    """The parts of one side that the other shares or has yet to see, each with the version that added it."""
    shared = entity_parts.parts_of(_record(other).entity)
    surviving = {}
    for key in entity_parts.parts_of(_record(side).entity):
        name = side.version.parts.get(key, side.version.name)
        if key in shared or not other.version.has_seen(name):
            surviving[key] = name
    return surviving


def _record(side: Side) -> Record:
    assert side.record
    return side.record
