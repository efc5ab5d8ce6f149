"""A record as a line of an export, and back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, Field, TypeAdapter, with_config

# Pydantic needs this one before Python 3.12.
from typing_extensions import TypedDict

from keepwell import controls, lazy, times
from keepwell.errors import InvalidInput
from keepwell.keys import compact_json
from keepwell.model import MEMORY_TYPES, EntityDetails, Record, SavedItem
from keepwell.operations import entity_records
from keepwell.operations.arguments import (
    Choice,
    Content,
    Json,
    Name,
    Names,
    RelationArgument,
    Repeats,
    Share,
    is_given,
    validated,
)
from keepwell.storage.index.snapshot import Revision, Snapshot
from keepwell.sync import merging, versions

KINDS = (*MEMORY_TYPES, "session", "buffered")
ID_PATTERN = r"[A-Za-z0-9_.:-]{1,100}(~[A-Za-z0-9_]{1,40})?"

_Order = Annotated[list[Annotated[int | float, Field(allow_inf_nan=False)]], Field(max_length=2)]

_JSON: TypeAdapter[Mapping[str, Any]] = lazy.made(TypeAdapter, Json)


def _as_time(text: str) -> Any:
    return times.parse(text, "A time")


_Time = Annotated[str, AfterValidator(_as_time)]


@with_config(extra="forbid")
class _Line(TypedDict):
    id: Name
    content: Content
    memory_type: Annotated[Literal["long_term", "short_term", "episodic", "entity", "session", "buffered"], Choice]
    created_at: _Time
    updated_at: _Time
    occurred_at: NotRequired[_Time]
    expires_at: NotRequired[_Time]
    confirmed_at: NotRequired[_Time]
    stated_at: NotRequired[_Time]
    starts_at: NotRequired[Annotated[str, AfterValidator(lambda text: times.stated(text, "starts_at"))]]
    ends_at: NotRequired[Annotated[str, AfterValidator(lambda text: times.stated(text, "ends_at", end=True))]]
    repeats: NotRequired[Repeats]
    also_true: NotRequired[dict[Name, Name]]
    will_supersede: NotRequired[Annotated[Sequence[Name], AfterValidator(tuple)]]
    joined: NotRequired[bool]
    importance: NotRequired[Share]
    quality: NotRequired[Share]
    tags: NotRequired[Names]
    category: NotRequired[Name]
    author: NotRequired[Name]
    session: NotRequired[Name]
    role: NotRequired[Name]
    source: NotRequired[Content]
    topic: NotRequired[Name]
    cues: NotRequired[Names]
    pinned: NotRequired[bool]
    written_by: NotRequired[Name]
    metadata: NotRequired[Json]
    derived_from: NotRequired[Annotated[Sequence[Name], AfterValidator(tuple)]]
    details: NotRequired[dict[str, Any]]
    # The ids of the memories that it replaced, each with the time at which it did.
    supersedes: NotRequired[dict[Name, _Time]]


class _Buffered(TypedDict):
    session: Name | None


class _Relation(RelationArgument):
    order: NotRequired[_Order]


class _Entity(TypedDict):
    name: Name
    attributes: dict[str, Any]
    observations: list[Content]
    relations: list[_Relation]
    entity_type: NotRequired[Name | None]
    order: NotRequired[_Order]
    implied: NotRequired[bool]
    flips: NotRequired[dict[Name, Annotated[int, Field(ge=0)]]]


_LINE = lazy.made(TypeAdapter, _Line)
_ENTITY = lazy.made(TypeAdapter, _Entity)
_BUFFERED = lazy.made(TypeAdapter, _Buffered)


def line_of(snapshot: Snapshot, record: Record) -> dict[str, Any]:
    """Return the record's fields, with every memory that it has superseded in this store or another."""
    superseded = _superseded_here(snapshot, record) | dict(record.supersedes)
    hidden = {id: at for id, at in sorted(superseded.items()) if snapshot.get(id) is None}
    return fields_of(replace(record, supersedes=hidden))


def fields_of(record: Record) -> dict[str, Any]:
    """Return the line from which `record_of` makes exactly this record."""
    fields = record.as_dict()
    return {"id": record.id, "content": record.content, "memory_type": fields.pop("kind")} | fields


def encoded(line: Mapping[str, Any]) -> str:
    """One line of JSON, in which no character is invisible, acts on a terminal or passes for a line end."""
    return controls.escaped(compact_json(line)) + "\n"


def record_of(line: Mapping[str, Any]) -> Record:
    """Raises `InvalidInput` for anything that Keepwell could not have stored itself."""
    fields: dict[str, Any] = dict(validated("line", _LINE, {k: v for k, v in line.items() if is_given(v)}))
    kind, content, details = fields.pop("memory_type"), fields.pop("content"), fields.pop("details", {})
    if not re.fullmatch(ID_PATTERN, fields["id"]) or ("~" in fields["id"]) != (kind == "buffered"):
        raise InvalidInput("id is not one that Keepwell gives; leave it out to get a new one.")
    if kind not in MEMORY_TYPES and "session" not in fields:
        raise InvalidInput("session is missing or empty.")
    if kind == "buffered":
        fields["details"] = SavedItem.from_dict(validated("details", _BUFFERED, details))
    elif kind == "entity":
        entity = fields["details"] = EntityDetails.from_dict(validated("details", _ENTITY, details))
        # Check them one by one, because the size limit applied to each as it was stored.
        for name, value in entity.attributes.items():
            validated("attributes", _JSON, {name: value})
        content = entity_records.content_of(entity)
        # Earlier formats marked a joined entity by an odd microsecond.
        if fields["updated_at"].microsecond % 2:
            fields["joined"] = True
    fields["supersedes"] = {id: times.show(moment) for id, moment in fields.get("supersedes", {}).items()}
    return Record.new(kind, content, fields["created_at"], **fields)


def also_superseding(snapshot: Snapshot, record: Record, others: Mapping[str, str]) -> Record:
    """Return the record, changed if needed so that its line names the others too, each with its latest time."""
    known = _superseded_here(snapshot, record) | dict(record.supersedes)
    merged = known | {id: max(at, known.get(id, at), key=_as_time) for id, at in others.items() if id != record.id}
    if merged == known:
        return record
    return replace(record, supersedes=merged)


def superseded_at(snapshot: Snapshot, id: str, last: Revision) -> datetime:
    """When a memory was superseded, which for one that was synced may have been on another machine."""
    saved, noted_at = versions.saved(snapshot, id)
    if saved and noted_at >= last.seq:
        return saved.version.at
    return last.at


def _superseded_here(snapshot: Snapshot, record: Record) -> dict[str, str]:
    found: dict[str, str] = {}
    visited, pending = {record.id}, [record.id]
    while pending:
        for id, seq in snapshot.predecessors(pending.pop()):
            last = snapshot.revisions(id)[-1]
            if id not in visited and last.seq == seq and not merging.is_loser(id):
                visited.add(id)
                pending.append(id)
                # Another store finds a second id of the same fact by its text.
                if not _is_duplicate(snapshot, id, last, record):
                    earlier = dict(last.record.supersedes) if last.record else {}
                    found = earlier | {id: times.show(superseded_at(snapshot, id, last))} | found
    return found


def _is_duplicate(snapshot: Snapshot, id: str, last: Revision, successor: Record) -> bool:
    saved, noted_at = versions.saved(snapshot, id)
    if saved and noted_at >= last.seq and saved.version.is_united:
        return True
    return last.record is not None and last.record.key == successor.key
