"""Keeping a coding agent's conversation as episodic memories.

The whole transcript is read each time, and a message's id comes from the message. So there is no bookmark to lose, two
hooks may run at once, and a message that was deleted or erased stays so.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import InstanceOf

from keepwell.errors import AccessDenied
from keepwell.importing import captured
from keepwell.importing.items import Message
from keepwell.model import Filters
from keepwell.operations.arguments import Name
from keepwell.operations.base import Base
from keepwell.operations.operation import operation
from keepwell.results import MessagesAdded, add_notice
from keepwell.storage.draft import Draft

_BATCH = 200
# Of any length, and perhaps with half a character where the client cut it short.
_Said = InstanceOf[str]


class Capturing(Base):
    @operation
    async def capture_conversation(
        self,
        session: Name,
        *,
        transcript: Annotated[str | Path, "a path"] | None = None,
        prompt: _Said | None = None,
        reply: _Said | None = None,
        namespace: Name | None = None,
    ) -> MessagesAdded:
        """Keep what is new in a coding agent's transcript, and the latest prompt and reply if it lacks them.

        Injected text, private passages and credentials are left out. A message that was deleted stays deleted.
        """
        # Late, so that a server does not load the readers.
        from keepwell.importing import latest

        if transcript and self.grant:
            raise AccessDenied("Only the store's owner can capture a transcript; pass the prompt and the reply.")
        result: MessagesAdded = {"status": "ok", "session": session, "count": 0}
        messages, problem = await asyncio.to_thread(latest.in_transcript, session, transcript, prompt, reply)
        add_notice(result, problem or "")
        if messages is None and not (prompt or reply):
            return result
        if messages is None:
            steps = [partial(_keep_latest, session, prompt, reply)]
        else:
            # Each batch starts with the last of the one before, which shows the finder where a fork came from.
            starts = range(0, len(messages), _BATCH)
            steps = [partial(_keep, session, messages[max(start - 1, 0) : start + _BATCH]) for start in starts]
        for step in steps:
            added = await self._add(namespace, step)
            result["count"] += added["count"]
            add_notice(result, added.get("notice", ""))
        return result


def _keep(session: str, messages: Sequence[Message], draft: Draft) -> MessagesAdded:
    finder, count = captured.MessageFinder(), 0
    for message in messages:
        found = finder.find(draft, message)
        if found:
            captured.reread(draft, found, message)
        else:
            _put(draft, message)
            count += 1
    return {"status": "ok", "session": session, "count": count}


def _keep_latest(session: str, prompt: str | None, reply: str | None, draft: Draft) -> MessagesAdded:
    """With no transcript, the stored messages show what is new, and how often it was said before."""
    from keepwell.importing import latest

    stored = draft.snapshot.select(Filters(session=session, messages_only=True), "last_stored", _BATCH)
    said = [(str(record.role), record.content) for record in stored][::-1]
    count = 0
    for message in latest.after(session, said, prompt, reply):
        if _find_place(draft, message):
            _put(draft, message)
            count += 1
        elif message.role == "user":
            return _keep_latest(session, None, reply, draft)
    return {"status": "ok", "session": session, "count": count}


def _find_place(draft: Draft, message: Message) -> bool:
    """Number the message after those with the same text. False if one of them was deleted, which it may well be."""
    key = captured.record_of(draft, message).key
    earlier = draft.snapshot.earlier_id(key)
    if earlier and not draft.get(earlier):
        return False
    saying, place = message.sayings[0][0], len(list(draft.with_key(key)))
    while True:
        message.sayings = [(saying, place)]
        message.id = message.place_id(message.session)
        if draft.get(message.id):
            place += 1
        else:
            return not draft.snapshot.revisions(message.id)


def _put(draft: Draft, message: Message) -> None:
    record = captured.record_of(draft, message)
    draft.put(replace(record, created_at=draft.now, updated_at=draft.now, metadata={}), "created")
