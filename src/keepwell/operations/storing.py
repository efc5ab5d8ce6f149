"""Storing a memory, and correcting it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from keepwell import credentials
from keepwell.errors import InvalidInput, StoreError
from keepwell.facts import lookalikes
from keepwell.model import Record
from keepwell.operations import records
from keepwell.operations.arguments import (
    Content,
    Json,
    Name,
    Names,
    Positive,
    Quality,
    Share,
    StoredType,
    Time,
    comma_notice,
)
from keepwell.operations.operation import operation
from keepwell.operations.past import history, undo
from keepwell.operations.sessions.compression import Compression
from keepwell.results import Result, Stored, Updated, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index import passages as index

_CREDENTIAL = (
    "Warning: this looks like a credential, and the store is not encrypted. Unless the user wants it kept, "
    "delete_memory with its id and erase destroys it."
)


def _split(ids: object) -> object:
    if isinstance(ids, str) and not ids.lstrip().startswith("["):
        return [id for id in ids.split(",") if id.strip()] or ids
    return ids


# A list, or one string. The schema says string, as clients that check their calls have been told.
Ids = Annotated[Names, BeforeValidator(_split), WithJsonSchema({"type": "string"})]


class Storing(Compression):
    @operation
    async def store_memory(
        self,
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
        expires_at: Time | None = None,
        quality: Quality | None = None,
        source: Content | None = None,
        namespace: Name | None = None,
    ) -> Stored:
        """Keep a memory, durably. `quality` may also be a mapping of metrics, with optional `weights`."""
        fields = records.stored_fields(
            topic=topic,
            cues=cues,
            pinned=pinned,
            importance=importance,
            tags=tags,
            category=category,
            metadata=metadata,
            author=author,
            occurred_at=occurred_at,
            session=session,
            expires_at=expires_at,
            quality=quality,
            source=source,
        )
        stored: Record

        def decide(draft: Draft) -> Stored:
            nonlocal stored
            stored, created = _add(draft, memory_type, content, fields, supersedes or ())
            result: Stored = {"status": "ok", "id": stored.id, "created": created, "similar": []}
            if history.supersede_all(draft, supersedes or (), stored):
                result["undo"] = draft.undo
            if stored.is_expired(draft.now):
                add_notice(result, "Its expires_at has passed, so only a search with include_expired finds it.")
            return result

        result = await self._add(namespace, decide, embed_later=False)
        _warn(result, content, source, tags)
        # The memory is safe by now, so nothing below may make the call fail.
        try:
            await self._compare(result, stored, namespace)
        except StoreError as error:
            add_notice(result, f"It is stored, but similar memories could not be looked up: {self._explain(error)}")
        if memory_type == "short_term" and self.settings.auto_compress:
            with suppress(StoreError):
                add_notice(result, await self._compress_if_due(namespace))
        return result

    async def _compare(self, result: Stored, stored: Record, namespace: str | None) -> None:
        own = self.resolve_namespace(namespace)
        similar = await self.engine.similar_to(own, stored)
        if not result["created"] and lookalikes.is_overtaken(stored, similar):
            # Said again, it is the newest of its versions again.
            await self._write(namespace, partial(lookalikes.confirm, id=stored.id))
            similar = await self.engine.similar_to(own, stored)
        result["similar"] = [lookalikes.shown(lookalike) for lookalike in similar]
        # Notes and episodes are often alike, and seldom replace one another.
        if stored.kind == "long_term" or any(lookalike.is_outdated for lookalike in similar):
            add_notice(result, lookalikes.advice(stored.id, similar))

    @operation
    async def update_memory(
        self,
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
        expires_at: Time | None = None,
        quality: Quality | None = None,
        source: Content | None = None,
        clear: Names | None = None,
        supersedes: Ids | None = None,
        revision: Positive | None = None,
        if_revision: Positive | None = None,
        namespace: Name | None = None,
    ) -> Updated:
        """Change the given fields, empty those named in `clear`, or bring back a `revision` from the history.

        With `if_revision`, it raises `Conflict` and changes nothing if the history has gone past that revision.
        """
        fields = records.stored_fields(
            content=content,
            kind=memory_type,
            topic=topic,
            cues=cues,
            pinned=pinned,
            importance=importance,
            tags=tags,
            category=category,
            metadata=metadata,
            occurred_at=occurred_at,
            author=author,
            session=session,
            expires_at=expires_at,
            quality=quality,
            source=source,
        )
        for name in clear or ():
            if name not in records.OPTIONAL_FIELDS:
                raise InvalidInput(f"{name} cannot be cleared; choose from {', '.join(records.OPTIONAL_FIELDS)}.")
            if name in fields:
                raise InvalidInput(f"{name} is both given and in clear; leave out one of the two.")
            fields[name] = records.OPTIONAL_FIELDS[name]
        if not (fields or revision or supersedes):
            raise InvalidInput("Nothing to update; give a field, clear, supersedes or revision.")

        def decide(draft: Draft) -> Updated:
            if if_revision:
                history.require_newest(draft.snapshot, id, if_revision)
            record = _update(draft, id, fields, revision)
            history.supersede_all(draft, supersedes or (), record)
            return {"status": "ok", "memory": records.whole(record), "undo": undo.token(draft)}

        result = await self._add(namespace, decide)
        _warn(result, content, source, tags)
        return result


def _add(draft: Draft, kind: str, content: str, fields: Mapping[str, Any], supersedes: Sequence[str]) -> records.Added:
    """A text that is stored again only to supersede another is that same memory, whatever else it was stored with."""
    if not supersedes:
        return records.add(draft, kind, content, fields)
    origin = {name: fields[name] for name in ("author", "session", "occurred_at") if name in fields}
    for earlier in reversed(index.with_text(draft.snapshot, kind, content)):
        is_same = replace(earlier, **origin) == earlier and earlier.written_by == draft.by and not earlier.role
        if is_same and earlier.id not in supersedes and not earlier.is_expired(draft.now):
            return records.Added(records.revise(draft, earlier, fields), False)
    # The new version is about the same thing, and matters as much.
    outdated = draft.get(supersedes[0])
    inherited = {name: getattr(outdated, name) for name in ("topic", "cues", "pinned") if getattr(outdated, name, None)}
    return records.add(draft, kind, content, inherited | dict(fields))


def _warn(result: Result, content: str | None, source: str | None, tags: Sequence[str] | None) -> None:
    add_notice(result, comma_notice(tags))
    if any(part and credentials.are_in(part) for part in (content, source)):
        add_notice(result, _CREDENTIAL)


def _update(draft: Draft, id: str, fields: Mapping[str, Any], revision: int | None) -> Record:
    record = history.version(draft.snapshot, id, revision) if revision else records.current(draft.snapshot, id)
    if record.kind == "entity" and fields.keys() & {"content", "kind"}:
        raise InvalidInput("An entity's text is made from its attributes and observations; use store_entity.")
    if not revision:
        return records.revise(draft, record, fields)
    if record.id != id:
        record = replace(record, derived_from=(*record.derived_from, record.id))
    return draft.put(replace(record, **{**fields, "id": id, "updated_at": draft.now}), "restored")
