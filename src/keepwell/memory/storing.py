"""Storing a memory, and correcting it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from keepwell.errors import InvalidInput, StoreError
from keepwell.memory import records
from keepwell.memory.arguments import Content, Json, Name, Names, Positive, Quality, Share, StoredType, Time
from keepwell.memory.operation import operation
from keepwell.memory.past import history, undo
from keepwell.memory.sessions.compression import Compression
from keepwell.model import Record
from keepwell.results import Stored, Updated, add_notice
from keepwell.storage.draft import Draft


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
        supersedes: Names | None = None,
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
            stored, created = records.add(draft, memory_type, content, fields)
            result: Stored = {"status": "ok", "id": stored.id, "created": created, "similar": []}
            if history.supersede_all(draft, supersedes or (), stored):
                result["undo"] = draft.undo
            if stored.is_expired(draft.now):
                add_notice(result, "Its expires_at has passed, so only a search with include_expired finds it.")
            return result

        result = await self._add(namespace, decide, embed_later=False)
        # The memory is safe by now, so nothing below may make the call fail.
        try:
            similar = await self.engine.similar_to(self.resolve_namespace(namespace), stored)
            result["similar"] = [records.brief(record) for record in similar]
        except StoreError as error:
            add_notice(result, f"It is stored, but similar memories could not be looked up: {error}")
        if memory_type == "short_term" and self.settings.auto_compress:
            with suppress(StoreError):
                add_notice(result, await self._compress_if_due(namespace))
        return result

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
        supersedes: Names | None = None,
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

        return await self._add(namespace, decide)


def _update(draft: Draft, id: str, fields: Mapping[str, Any], revision: int | None) -> Record:
    record = history.version(draft.snapshot, id, revision) if revision else records.current(draft.snapshot, id)
    if record.kind == "entity" and fields.keys() & {"content", "kind"}:
        raise InvalidInput("An entity's text is made from its attributes and observations; use store_entity.")
    if not revision:
        return records.revise(draft, record, fields)
    if record.id != id:
        record = replace(record, derived_from=(*record.derived_from, record.id))
    return draft.put(replace(record, **{**fields, "id": id, "updated_at": draft.now}), "restored")
