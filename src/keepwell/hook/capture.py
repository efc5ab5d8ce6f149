"""Keeping a conversation as episodic memories."""

from keepwell import limits
from keepwell.hook.events import Event
from keepwell.memory.api import Memory
from keepwell.memory.transfer.capturing import Capturing


async def keep(memory: Memory, event: Event) -> None:
    """Store what is new in the event's transcript and reply."""
    session = event.session[: limits.NAME_CHARS]
    capturing = Capturing(memory.settings, memory.store, memory.engine)
    await capturing.capture_conversation(session, transcript=event.transcript, reply=event.last_reply)
