"""Keeping a conversation as episodic memories.

The whole transcript is read each time, and a message's id comes from the message. So there is no bookmark to lose, two
hooks may run at once, and a message that was deleted or erased stays so.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from keepwell import credentials, limits
from keepwell.hook.events import Event
from keepwell.importers import messages, transcripts
from keepwell.importers.transcripts import Turn
from keepwell.memory import policies, records
from keepwell.memory.api import Memory
from keepwell.memory.transfer.import_entries import imported_id
from keepwell.model import Record
from keepwell.storage.draft import Draft

logger = logging.getLogger(__name__)

_BATCH = 200
# What is left of this hook's own reply once the context is out of it.
_EMPTY_REPLY = re.compile(r'\{\s*"hookSpecificOutput":\s*\{[^{}]{0,200}\}\s*\}')


class _Message(NamedTuple):
    turn: Turn
    # The same in every session that is forked from this one.
    id: str
    # Known before the transcript has the message: the session, the text, and how often it was said before.
    id_by_place: str


async def keep(memory: Memory, event: Event) -> None:
    session = event.session[: limits.NAME_CHARS]

    def decide(batch: Sequence[_Message], draft: Draft) -> None:
        for turn, id, id_by_place in batch:
            if draft.touches(id) or draft.snapshot.revisions(id) or draft.snapshot.revisions(id_by_place):
                continue
            fields = {"author": turn.role, "role": turn.role, "session": session, "occurred_at": turn.occurred_at}
            record = Record.new("episodic", turn.content, draft.now, id=id, **fields)
            # It may have been imported.
            if records.repeat_of(draft, record, turn.occurred_at) is None:
                draft.put(record, "created")
        policies.enforce(draft, memory.settings, memory.store.log.capacity)

    said = list(_identified(_fit_to_keep(_turns(event)), session))
    for start in range(0, len(said), _BATCH):
        batch = said[start : start + _BATCH]
        await memory.store.write(memory.resolve_namespace(None, writing=True), partial(decide, batch))


def _turns(event: Event) -> list[Turn]:
    turns: list[Turn] = []
    try:
        turns += (turn for turn, _ in transcripts.read_turns(event.transcript)) if event.transcript else ()
    except OSError as error:
        logger.warning("The transcript cannot be read: %s.", error.strerror)
    # The transcript is written late, and may lack the reply that has just ended.
    reply = transcripts.spoken_text(event.last_reply)
    after_prompt = max((place + 1 for place, turn in enumerate(turns) if turn.role == "user"), default=0)
    if not _squeezed("".join(turn.content for turn in turns[after_prompt:])).endswith(_squeezed(reply)):
        turns.append(Turn("assistant", reply, uuid=None, session=None, occurred_at=None, cwd=None))
    return turns


def _fit_to_keep(turns: Iterable[Turn]) -> Iterator[Turn]:
    for turn in turns:
        content = credentials.removed(_EMPTY_REPLY.sub("", turn.content))
        if content.replace(credentials.MARK, "").strip():
            yield from (turn._replace(content=part) for part in messages.parts(content))


def _identified(turns: Iterable[Turn], session: str) -> Iterator[_Message]:
    times_said: Counter[tuple[str, str]] = Counter()
    for turn in turns:
        saying = turn.role, _squeezed(turn.content)
        by_place = imported_id("hook", session, saying, times_said[saying])
        times_said[saying] += 1
        id = imported_id("hook", ascii(turn.uuid), str(turn.occurred_at), saying) if turn.uuid else by_place
        yield _Message(turn, id, by_place)


def _squeezed(text: str) -> str:
    return "".join(text.split())
