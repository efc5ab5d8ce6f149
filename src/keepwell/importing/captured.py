"""Finding a message in a store, whether a hook or an import put it there, and from whichever fork of its session."""

from dataclasses import replace
from typing import NamedTuple

from keepwell.importing.items import ChatMessage
from keepwell.model import Record
from keepwell.storage.draft import Draft


class StoredMessage(NamedTuple):
    id: str
    # None if it has been deleted or erased.
    record: Record | None
    # Its text may be an earlier reading of the message.
    may_differ: bool = False


class MessageFinder:
    """Give it each conversation's messages in order."""

    def __init__(self) -> None:
        # For each session, the one that holds its last message. In a fork, that is the one it was forked from.
        self._held_by: dict[str, str] = {}

    def find(self, draft: Draft, message: ChatMessage) -> StoredMessage | None:
        """The message as the store has it or once had it."""
        found = self._by_id(draft, message) or _by_text(draft, message)
        if found is None:
            self._held_by.pop(message.session, None)
        elif found.record and found.record.session:
            self._held_by[message.session] = found.record.session
        return found

    def _by_id(self, draft: Draft, message: ChatMessage) -> StoredMessage | None:
        candidates = dict.fromkeys([message.id, *message.former_ids], True)
        for session in dict.fromkeys([message.session, self._held_by.get(message.session, message.session)]):
            if message.origin:
                candidates[message.origin_id(session)] = session == message.session
            for saying in range(len(message.sayings)):
                candidates[message.place_id(session, saying)] = False
        for id, may_differ in candidates.items():
            if draft.touches(id) or draft.snapshot.revisions(id):
                return StoredMessage(id, draft.get(id), may_differ)
        return None


def record_of(draft: Draft, message: ChatMessage) -> Record:
    """The message as a new episode."""
    return Record.new(
        "episodic",
        message.content,
        draft.now,
        id=message.id,
        author=message.role,
        role=message.role,
        session=message.session,
        metadata=message.metadata,
        occurred_at=message.occurred_at or message.created_at,
        created_at=message.created_at,
        updated_at=message.created_at,
    )


def reread(draft: Draft, found: StoredMessage, message: ChatMessage) -> bool:
    """Replace an earlier reading of the message, unless someone has edited it. True if that changed it."""
    if not found.may_differ or found.record is None or found.record.content.split() == message.content.split():
        return False
    texts = {revision.record.content for revision in draft.snapshot.revisions(found.id) if revision.record}
    if texts != {found.record.content} or draft.touches(found.id):
        return False
    metadata = {**found.record.metadata, **message.metadata}
    unsigned = replace(found.record, written_by=None, token_id=None)
    draft.put(replace(unsigned, content=message.content, metadata=metadata, updated_at=draft.now))
    return True


def _by_text(draft: Draft, message: ChatMessage) -> StoredMessage | None:
    """It may have come from `add_messages`, or from a log that has the prompts without their ids."""
    if message.origin and not message.occurred_at:
        return None
    moment, before = None, message.said_before
    if message.origin:
        moment, before = message.occurred_at, message.said_at_once
    same = [record for record in draft.with_key(record_of(draft, message).key, moment) if record.role == message.role]
    if len(same) > before:
        return StoredMessage(same[before].id, same[before])
    return None
