"""Storing a memory, and correcting it."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from keepwell import credentials
from keepwell.errors import InvalidInput, StoreError
from keepwell.facts import schedule, similar, verdicts
from keepwell.keys import compact_json
from keepwell.language import periods
from keepwell.model import TEXT_FIELDS, Record
from keepwell.operations import history, records
from keepwell.operations.arguments import (
    Content,
    Ids,
    Json,
    Name,
    Names,
    Positive,
    Quality,
    Repeats,
    Share,
    StoredType,
    Time,
    comma_notice,
)
from keepwell.operations.summaries import compress_if_due
from keepwell.results import Result, Stored, Updated, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index import passages as index

if TYPE_CHECKING:
    from keepwell.memory import Memory

logger = logging.getLogger(__name__)
_CREDENTIAL = (
    "Warning: this looks like a credential, and the store is not encrypted. Unless the user wants it kept, "
    "delete_memory with its id and erase destroys it."
)


async def store_memory(
    memory: "Memory",
    content: Content,
    memory_type: StoredType = "long_term",
    *,
    topic: Name | None = None,
    cues: Names | None = None,
    pinned: bool | None = None,
    importance: Share | None = None,
    tags: Names | None = None,
    category: Name | None = None,
    metadata: Json | None = None,
    occurred_at: Time | None = None,
    author: Name | None = None,
    session: Name | None = None,
    supersedes: Ids | None = None,
    at_once: bool = False,
    also_true: Ids | None = None,
    starts_at: Time | None = None,
    ends_at: Time | None = None,
    repeats: Repeats | None = None,
    expires_at: Time | None = None,
    quality: Quality | None = None,
    source: Content | None = None,
    namespace: Name | None = None,
) -> Stored:
    """Store a memory. `quality` is a number, or a mapping of metrics with optional `weights`."""
    fields = records.fields_among(locals())
    stored: Record

    def decide(draft: Draft) -> Stored:
        nonlocal stored
        stored, created = _add(draft, memory_type, content, fields, supersedes or ())
        result: Stored = {"status": "ok", "id": stored.id, "created": created, "similar": []}
        stored, notices = verdicts.apply(draft, stored, supersedes or (), also_true or (), at_once=at_once)
        if pinned is False:
            stored = records.revise(draft, stored, {"pinned": False})
        add_notice(result, *notices)
        result.update(cast(Stored, stored.as_dict(("starts_at", "ends_at", "repeats"))))
        if (supersedes or also_true) and not draft.is_empty:
            result["undo"] = draft.undo
        if stored.is_expired(draft.now):
            add_notice(result, "Its expires_at has passed, so only a search with include_expired finds it.")
        return result

    result = await memory._add(namespace, decide, embed_later=False)
    warn(result, [getattr(stored, name) for name in TEXT_FIELDS], tags)
    # The memory is safe by now, so nothing below may make the call fail.
    try:
        await _compare(memory, result, stored, namespace)
    except StoreError as error:
        add_notice(result, f"It is stored, but similar memories could not be looked up: {memory._explain(error)}")
    except Exception:
        logger.exception("Looking up similar memories failed.")
        add_notice(result, "It is stored, but similar memories could not be looked up; Keepwell's log says why.")
    if memory_type == "short_term" and memory.settings.auto_compress:
        with suppress(StoreError):
            add_notice(result, await compress_if_due(memory, namespace))
    return result


async def update_memory(
    memory: "Memory",
    id: Name,
    content: Content | None = None,
    *,
    memory_type: StoredType | None = None,
    topic: Name | None = None,
    cues: Names | None = None,
    pinned: bool | None = None,
    importance: Share | None = None,
    tags: Names | None = None,
    category: Name | None = None,
    metadata: Json | None = None,
    occurred_at: Time | None = None,
    author: Name | None = None,
    session: Name | None = None,
    starts_at: Time | None = None,
    ends_at: Time | None = None,
    repeats: Repeats | None = None,
    expires_at: Time | None = None,
    quality: Quality | None = None,
    source: Content | None = None,
    clear: Names | None = None,
    supersedes: Ids | None = None,
    at_once: bool = False,
    also_true: Ids | None = None,
    revision: Positive | None = None,
    only: Names | None = None,
    if_revision: Positive | None = None,
    namespace: Name | None = None,
) -> Updated:
    """Change the given fields, empty those named in `clear`, or bring back a `revision` from the history.

    `only` names the fields to take from that revision, and the others then stay as they are. With `if_revision`, it
    raises `Conflict` and changes nothing if the memory has a later revision.
    """
    given = dict(locals())
    result = await memory._add(namespace, lambda draft: update(draft, id, given))
    warn(result, [given[name] for name in TEXT_FIELDS], tags)
    return result


def update(draft: Draft, id: str, given: Mapping[str, Any]) -> Updated:
    """Draft what `update_memory` does, with its checked arguments."""
    fields = _changed_fields(given)
    supersedes, also_true, revision = given.get("supersedes") or (), given.get("also_true") or (), given.get("revision")
    if not (fields or revision or supersedes or also_true):
        raise InvalidInput("Nothing to update; give a field, clear, supersedes, also_true or revision.")
    if given.get("only") and not revision:
        raise InvalidInput("only goes with revision.")
    if given.get("if_revision"):
        history.require_newest(draft.snapshot, id, given["if_revision"])
    record = _revise(draft, id, fields, revision, given.get("only") or ())
    record, notices = verdicts.apply(draft, record, supersedes, also_true, at_once=bool(given.get("at_once")))
    if fields.get("pinned") is False:
        record = records.revise(draft, record, {"pinned": False})
    result: Updated = {"status": "ok", "memory": records.whole(record), "undo": history.token(draft)}
    add_notice(result, *notices)
    return result


def warn(result: Result, values: Sequence[Any], tags: Sequence[str] | None = None) -> None:
    """Add a notice if a value seems to hold a credential, or a tag has a comma."""
    add_notice(result, comma_notice(tags))
    texts = (value if isinstance(value, str) else compact_json(value) for value in values if value)
    if any(map(credentials.found_in, texts)):
        add_notice(result, _CREDENTIAL)


async def _compare(memory: "Memory", result: Stored, stored: Record, namespace: str | None) -> None:
    own = memory.resolve_namespace(namespace)
    nearest = await similar.find(memory.engine, own, stored)
    if not result["created"] and nearest.is_overtaken and verdicts.can_confirm(stored):
        await memory._write(namespace, partial(verdicts.confirm, id=stored.id))
    result["similar"] = nearest.similar(stored)
    if result["similar"]:
        add_notice(result, similar.question(stored.id))
    if nearest.topics:
        result["topics"] = nearest.topics


def _changed_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    fields = records.fields_among(given, kind=given.get("memory_type"), content=given.get("content"))
    empty = {**records.OPTIONAL_FIELDS, "also_true": {}}
    for name in given.get("clear") or ():
        if name not in empty:
            raise InvalidInput(f"{name} cannot be cleared; choose from {', '.join(empty)}.")
        if name in fields:
            raise InvalidInput(f"{name} is both given and in clear; leave out one of the two.")
        fields[name] = empty[name]
    if "starts_at" in fields and fields["starts_at"] is None:
        # With no day to wait for, an announced change would take effect at once.
        fields["will_supersede"] = ()
    return fields


def _add(
    draft: Draft, kind: str, content: str, fields: Mapping[str, Any], supersedes: Sequence[str]
) -> records.AddedRecord:
    """A text that is stored again to supersede another counts as the earlier memory, even if other fields differ."""
    if not supersedes:
        return records.add(draft, kind, content, fields)
    origin = {name: fields[name] for name in ("author", "session", "occurred_at") if name in fields}
    for earlier in reversed(index.with_text(draft.snapshot, kind, content)):
        is_same = replace(earlier, **origin) == earlier and earlier.written_by == draft.by and not earlier.role
        is_same &= fields.get("starts_at", earlier.starts_at) == earlier.starts_at
        if is_same and earlier.id not in supersedes and not earlier.is_expired(draft.now):
            return records.AddedRecord(records.revise(draft, earlier, fields), False)
    return records.add(draft, kind, content, fields)


def _revise(draft: Draft, id: str, fields: Mapping[str, Any], revision: int | None, only: Sequence[str]) -> Record:
    record = history.version(draft.snapshot, id, revision) if revision else records.drafted(draft, id)
    if only:
        record = history.with_fields_of(records.drafted(draft, id), record, only)
    if record.kind == "entity" and fields.keys() & {"content", "kind"}:
        raise InvalidInput("An entity's text is made from its attributes and observations; use store_entity.")
    if credentials.MASK in fields.get("content", "") and credentials.MASK not in record.content:
        raise InvalidInput(f"Nothing was changed, because the content has {credentials.MASK}; get_memory gives it all.")
    if "occurred_at" in fields:
        fields = {**fields, "stated_at": None}
    elif "content" in fields and periods.date_words(fields["content"]) - periods.date_words(record.content):
        fields = {**fields, "stated_at": draft.now}
    if not revision:
        return records.revise(draft, record, fields)
    if record.id != id:
        record = replace(record, derived_from=(*record.derived_from, record.id))
    return draft.put(schedule.check(replace(record, **{**fields, "id": id, "updated_at": draft.now})), "restored")
