"""Versions of a memory: noting them in the store, and combining two that were made on different machines.

A version lists in `seen` the versions that its writer had seen, and that decides which of two came first. Clocks only
help to choose between two that were made independently.

A memory's first versions are named after the commits that made them, so a copied store gives them the same names. After
that, all the names that one store gives have the same ending, and form a run. The latest name of a run stands for those
before it, so `seen` stays small however often a memory is edited.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, Self

from keepwell.errors import InvalidInput
from keepwell.keys import digest
from keepwell.model import Record
from keepwell.operations import entity_records
from keepwell.storage.draft import Draft
from keepwell.storage.index.changes import RecordStep
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import merging
from keepwell.sync.merging import Branch, Resolved

KIND = "sync"
# The id of the record that holds a memory's version. As one of its attachments, it goes when the memory is erased.
SUFFIX = "~sync"
# These follow from one machine's own limits, so they make no version.
_LOCAL_CHANGES = frozenset({"evicted", "expired"})
# Two keys of `Version.fields` that name no field: all the fields not listed, and the choice of a revision.
OTHER_FIELDS, RESTORED = "*", "restored"
_NAMED_BY_COMMIT = 4
_TIME_DIGITS = 12
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, kw_only=True)
class Version:
    # Milliseconds in 12 hex digits, higher than in any name it has seen, then 8 digits that name its run.
    name: str
    # Its own name is among them.
    seen: frozenset[str]
    # How often it has been deleted or brought back, so odd while it is deleted. The name is a key in sync files.
    turns: int = 0
    # The change that hides it, if any.
    hidden: str | None = None
    successor: str | None = None
    # The version that wrote its body, those that last set each field, and for an entity those that added each part.
    edit: str
    fields: Mapping[str, str] = field(default_factory=dict)
    parts: Mapping[str, str] = field(default_factory=dict)
    # Other ids that its writer had for the same text, and kept apart from it.
    apart: tuple[str, ...] = ()

    @property
    def rank(self) -> tuple[int, str]:
        """One order on every machine, in which a version is above all that it has seen."""
        return self.turns, self.name

    @property
    def is_deleted(self) -> bool:
        """Somebody has deleted, superseded or compressed it."""
        return self.turns % 2 == 1

    @property
    def is_united(self) -> bool:
        """A sync hid it as a duplicate of another id. No user decided that, so any edit overrules it."""
        return self.hidden == "superseded" and not self.is_deleted

    @property
    def at(self) -> datetime:
        return _EPOCH + timedelta(milliseconds=int(self.name[:_TIME_DIGITS], 16))

    @property
    def run(self) -> str:
        return self.name[_TIME_DIGITS:]

    @cached_property
    def _latest(self) -> dict[str, str]:
        return _by_run(self.seen)

    def has_seen(self, name: str) -> bool:
        return self._latest.get(name[_TIME_DIGITS:], "") >= name

    def follows(self, other: "Version") -> bool:
        return all(map(self.has_seen, other.seen))

    def having_seen(self, names: Iterable[str]) -> Self:
        return replace(self, seen=frozenset(_by_run([*self.seen, *names]).values()))

    def setter_of(self, field: str) -> str:
        """The version that last set a field. Release 0.2 noted only which wrote the body."""
        return self.fields.get(field) or self.fields.get(OTHER_FIELDS, self.edit)

    def setting(self, fields: Iterable[str]) -> Self:
        """This version, as the one that wrote the body and changed these fields."""
        setters = {OTHER_FIELDS: self.setter_of(OTHER_FIELDS), **self.fields, **dict.fromkeys(fields, self.name)}
        return replace(self, edit=self.name, fields=setters)

    def followed(self, *origin: object, at: float = 0, **changed: Any) -> Self:
        """The next version. The same `origin` gives the same run on every machine."""
        name = _name(max(round(at * 1000), int(max(self.seen)[:_TIME_DIGITS], 16) + 1), *origin)
        return replace(self.having_seen([name]), name=name, **changed)

    def as_dict(self) -> dict[str, Any]:
        """Leaves out empty and default values, which `from_dict` puts back."""
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        values["seen"] = sorted(self.seen - {self.name})
        if self.edit == self.name:
            del values["edit"]
        return {name: value for name, value in values.items() if value}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        name = values["name"]
        made = {"seen": frozenset([name, *values.get("seen", ())]), "apart": tuple(values.get("apart", ()))}
        return cls(**{"edit": name, **values, **made})


class LocalVersion(NamedTuple):
    """The version that this store has of a memory."""

    version: Version
    # The commit that brought it to this store.
    since: int
    # The link to a folder through which it came; None if it was made here.
    via: str | None = None
    is_saved: bool = False
    # The sync that brought it has been undone on this machine alone, so the store does not show it.
    is_undone: bool = False


class Side(NamedTuple):
    """A version together with its record, as one side of a merge."""

    version: Version
    # None for a memory that is deleted, or whose body has been pruned.
    record: Record | None


class Combined(NamedTuple):
    side: Side
    # The record that lost a conflict, if any, and the fields that conflicted.
    loser: Record | None = None
    conflicts: Sequence[str] = ()


def saved(snapshot: Snapshot, id: str) -> tuple[LocalVersion | None, int]:
    """The version that a sync last noted, and the commit up to which that takes account of the memory's changes."""
    record = snapshot.get(id + SUFFIX)
    if record is None:
        return None, 0
    noted = record.metadata
    local = LocalVersion(Version.from_dict(noted["version"]), noted["since"], noted.get("via"), True, "undone" in noted)
    return local, noted["seq"]


def save(draft: Draft, id: str, local: LocalVersion) -> None:
    """Note a version in the commit that applies or sends it, so that a crash cannot separate the two."""
    noted = {"version": local.version.as_dict(), "since": local.since, "via": local.via, "seq": draft.seq}
    if local.is_undone:
        noted["undone"] = True
    draft.put(Record.new(KIND, "", draft.now, id=id + SUFFIX, metadata=noted))


def current(snapshot: Snapshot, id: str, steps: list[RecordStep], writer: str = "") -> LocalVersion | None:
    """The noted version, followed by one for each of the memory's `steps` since. `writer` names this store's run."""
    successor = None
    for step in steps:
        if step.change == "erased":
            return LocalVersion(
                _first(id, step, step.at, hidden="erased", successor=successor), step.seq, is_saved=True
            )
        successor = step.successor
    local, noted_at = saved(snapshot, id)
    ref = None
    for step in steps:
        if step.seq > noted_at and step.change not in _LOCAL_CHANGES:
            local = LocalVersion(_after(local.version if local else None, snapshot, id, step, ref, writer), step.seq)
        ref = step.ref
    return local


def combine(own: Side, other: Side, history: Callable[[], list[Record]]) -> Combined:
    """A deletion beats an edit, and two edits are merged. `history` gives the revisions that led to `own`."""
    low, high = sorted((own, other), key=lambda side: side.version.rank)
    winner = Side(high.version.having_seen(low.version.seen), high.record or low.record)
    if low.version.is_deleted or low.record is None or high.version.has_seen(low.version.edit):
        return Combined(winner)
    if high.version.is_deleted:
        return Combined(winner, None if low.version.hidden else low.record)
    # The higher one may only have brought back a body that the lower one has edited.
    if high.record is None or low.version.has_seen(high.version.edit):
        merged = Combined(low)
    else:
        merged = _merge(own, other, history)
    body = merged.side.version
    edit = high.version.edit if merged.side.record == high.record else low.version.edit
    version = replace(winner.version, edit=edit, fields=body.fields, parts=body.parts)
    if not low.version.hidden:
        version = replace(version, hidden=None, successor=None)
    side = Side(version, merged.side.record)
    if (side.record, version.hidden) != (high.record, high.version.hidden):
        side = revised(side)
        if side.record not in (low.record, high.record):
            side = Side(side.version.setting(()), side.record)
    return merged._replace(side=side)


def unite(one: Side, other: Side) -> tuple[Side, Side]:
    """Unite two ids of one fact: the older gets what both say, and supersedes the younger."""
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


def _after(
    before: Version | None, snapshot: Snapshot, id: str, step: RecordStep, last_ref: int | None, writer: str
) -> Version:
    record = snapshot.body(step.ref)
    if before is None:
        # An import of an old export is not a later edit.
        version = _first(id, step, min(record.updated_at.timestamp(), step.at) if record else step.at)
    elif writer and len(before.seen) >= _NAMED_BY_COMMIT:
        version = before.followed(id, writer, at=step.at)
    else:
        version = before.followed(id, step.nonce, at=step.at)
    hidden = None if step.shown else step.change
    turns = version.turns + (bool(hidden) != version.is_deleted)
    version = replace(version, turns=turns, hidden=hidden, successor=step.successor)
    if before and step.ref != last_ref:
        last = snapshot.body(last_ref) if last_ref else None
        if record is None or last is None:
            # A prune has taken what it changed, so any field may be new.
            version = replace(version, edit=version.name, fields={})
        elif not merging.says_the_same(record, last) or record.confirmed_at != last.confirmed_at:
            version = version.setting(merging.differing_fields(record, last))
    if step.change == "restored":
        version = replace(version, fields={**version.fields, RESTORED: version.name})
    if record and record.kind == "entity":
        # Its parts from before the union now belong to the other entity, so once separated it starts afresh.
        known = {} if before and before.is_united else version.parts
        keys = entity_records.parts_of(record.entity)
        version = replace(version, parts={key: known.get(key, version.name) for key in keys})
    return version


def _first(id: str, step: RecordStep, at: float, **fields: Any) -> Version:
    name = _name(max(round(at * 1000), 0), id, step.nonce)
    return Version(name=name, seen=frozenset([name]), edit=name, **fields)


def _by_run(names: Iterable[str]) -> dict[str, str]:
    return {name[_TIME_DIGITS:]: name for name in sorted(names)}


def _name(milliseconds: int, *origin: object) -> str:
    return f"{milliseconds:012x}{digest(*origin)[:8]}"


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
        loser = replace(resolved.loser or resolved.record, details=joined.loser.details, content=joined.loser.content)
        return Combined(side, loser, ["content", *resolved.conflicts])
    if resolved.loser:
        loser = replace(resolved.loser, details=_record(side).details, content=_record(side).content)
        return Combined(side, loser, resolved.conflicts)
    return Combined(side)


def _resolve(older: Side, newer: Side, history: Callable[[], list[Record]], *, is_own_newer: bool) -> Resolved:
    pairs = ((older, newer), (newer, older))
    if all(other.version.has_seen(side.version.setter_of(OTHER_FIELDS)) for side, other in pairs):
        differing = merging.differing_fields(_record(older), _record(newer))
        edits = []
        for side, other in pairs:
            setters = {name: side.version.setter_of(name) for name in differing}
            unseen = {name: setter for name, setter in setters.items() if not other.version.has_seen(setter)}
            edits.append(Branch(_record(side), unseen))
        return merging.resolve(*edits)
    # One of them does not say which fields it set: 0.2 wrote it, or each store began with an import.
    own, other = (newer, older) if is_own_newer else (older, newer)
    return merging.resolve_by_history([*history(), _record(own)], _record(other), is_newer=not is_own_newer)


def _join_parts(second: Side, first: Side, record: Record) -> Combined:
    """`record` with the parts of both sides, but for those that one side has seen and dropped."""
    added_by = _surviving(first, second)
    for key, name in _surviving(second, first).items():
        added_by[key] = max(name, added_by.get(key, name))
    own, others = entity_records.parts_of(_record(first).entity), entity_records.parts_of(_record(second).entity)
    entity = record.entity
    if added_by.keys() == own.keys():
        entity = entity_records.with_parts(entity, own.values())
    else:
        parts = others | own
        entity = entity_records.with_parts(entity, (parts[key] for key in sorted(added_by, key=added_by.__getitem__)))
    entity = entity_records.with_flips(record.entity, entity)
    try:
        content = entity_records.content_of(entity)
    except InvalidInput:
        # Together they are too large for one entity.
        return Combined(first, second.record)
    kept = {key: added_by[key] for key in entity_records.parts_of(entity)}
    loser = None
    if lost := [(others | own)[key] for key in sorted(added_by.keys() - kept.keys())]:
        # It differs only in the parts that conflict, so that choosing it takes back no other change.
        other = entity_records.with_parts(entity, [*entity_records.parts_of(entity).values(), *lost])
        loser = replace(record, details=entity_records.with_flips(entity, other), content=other.describe())
    return Combined(Side(replace(first.version, parts=kept), replace(record, details=entity, content=content)), loser)


def _surviving(side: Side, other: Side) -> dict[str, str]:
    """The parts of one side that the other shares or has yet to see, each with the version that added it."""
    shared = entity_records.parts_of(_record(other).entity)
    surviving = {}
    for key in entity_records.parts_of(_record(side).entity):
        name = side.version.parts.get(key, side.version.name)
        if key in shared or not other.version.has_seen(name):
            surviving[key] = name
    return surviving


def _record(side: Side) -> Record:
    assert side.record
    return side.record
