"""Storing a coding agent's conversation: its messages, its digest and its failed commands.

Each record's id is made from the transcript. So no read position has to be saved, two hooks may run at once, and what
was deleted or erased is not stored again. A server remembers how far it has read, but only to save time.
"""

import asyncio
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from weakref import WeakKeyDictionary

from pydantic import InstanceOf

from keepwell.errors import AccessDenied
from keepwell.importing import speech
from keepwell.importing.digests import Work
from keepwell.importing.items import ChatMessage
from keepwell.importing.messages import Conversation, MessageFinder, fit_to_keep, parts, record_of, reread, squeezed
from keepwell.importing.transcripts import Transcript
from keepwell.importing.transcripts.gemini import Gemini
from keepwell.importing.transcripts.reader import Reader, Utterance
from keepwell.model import Filters
from keepwell.operations.arguments import Name
from keepwell.results import MessagesAdded, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.store import Store

if TYPE_CHECKING:
    from keepwell.memory import Memory

_BATCH = 200
_MAX_OPEN_TRANSCRIPTS = 8
# A slash command with no arguments, or Gemini CLI's placeholder for an empty reply.
_SAYS_NOTHING = re.compile(r"/[\w:-]+|\[no response text\]")
# Text that is not validated: it may be very long, or end in half a character where the client cut it.
AnyText = InstanceOf[str]
AnyPath = Annotated[str | Path, "a path"]


async def capture_conversation(
    memory: "Memory",
    session: Name,
    *,
    transcript: AnyPath | None = None,
    prompt: AnyText | None = None,
    reply: AnyText | None = None,
    folder: AnyPath | None = None,
    namespace: Name | None = None,
) -> MessagesAdded:
    """Keep what is new in a coding agent's transcript, and the latest prompt and reply if it lacks them.

    The session's digest and failed commands are brought up to date; `folder` is where it runs. Injected text,
    private passages and credentials are left out. What was deleted stays deleted. `count` is of messages.
    """
    if transcript and memory.grant:
        raise AccessDenied("Only the store's owner can capture a transcript; pass the prompt and the reply.")
    work = Work(session, str(folder) if folder else None)
    prompt, reply = _spoken(prompt), _spoken(reply)
    result: MessagesAdded = {"status": "ok", "session": work.session, "count": 0}
    sessions = _OPEN_TRANSCRIPTS.setdefault(memory.store, _OpenTranscripts())
    key = memory.resolve_namespace(namespace), work.session, str(transcript)
    async with sessions.lock:
        followed = sessions.take(key)
        if transcript:
            add_notice(result, await asyncio.to_thread(_update, followed.transcript))
        reader = followed.transcript.reader
        end, left_out = await asyncio.to_thread(reader.left_out) if reader else (0, None)
        if left_out:
            prompt = reply = ""
        steps = []
        if end:
            epoch = await memory._read(namespace, lambda snapshot: snapshot.epoch)
            messages, work = await asyncio.to_thread(_new_messages, followed, end, work, epoch, prompt, reply)
            # Each batch repeats the last message of the one before, from which the finder learns where a fork began.
            for start in range(0, len(messages), _BATCH):
                is_last = start + _BATCH >= len(messages)
                steps.append(partial(_store_messages, messages[max(start - 1, 0) : start + _BATCH], work, is_last))
        elif prompt or reply:
            steps.append(partial(_store_without_transcript, work, prompt, reply))
        for step in steps:
            added = await memory._add(namespace, step)
            result["count"] += added["count"]
            add_notice(result, added.get("notice", ""))
        sessions.put_back(key, followed)
    return result


async def read_transcript(memory: "Memory", namespace: str, session: str, path: Path) -> Reader | None:
    """Read a session's transcript to its end, without storing anything."""
    sessions, key = _OPEN_TRANSCRIPTS.setdefault(memory.store, _OpenTranscripts()), (namespace, session, str(path))
    async with sessions.lock:
        followed = sessions.take(key)
        await asyncio.to_thread(_update, followed.transcript)
        sessions.put_back(key, followed)
    return followed.transcript.reader


@dataclass
class _Progress:
    """How far a transcript is stored. It counts only the messages that can no longer change."""

    reader: Reader
    conversation: Conversation
    work: Work
    abandoned: set[int]
    # The index's epoch, which changes when the store is replaced.
    epoch: int
    turns: int = 0
    last: list[ChatMessage] = field(default_factory=list)


@dataclass
class _OpenTranscript:
    transcript: Transcript
    progress: _Progress | None = None


@dataclass
class _OpenTranscripts:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # By namespace, session and path, most recent last. An entry is removed while in use, so a failure discards it.
    followed: dict[tuple[str, str, str], _OpenTranscript] = field(default_factory=dict)

    def take(self, key: tuple[str, str, str]) -> _OpenTranscript:
        return self.followed.pop(key, None) or _OpenTranscript(Transcript(Path(key[2])))

    def put_back(self, key: tuple[str, str, str], followed: _OpenTranscript) -> None:
        self.followed[key] = followed
        if len(self.followed) > _MAX_OPEN_TRANSCRIPTS:
            del self.followed[next(iter(self.followed))]


_OPEN_TRANSCRIPTS: WeakKeyDictionary[Store, _OpenTranscripts] = WeakKeyDictionary()


def _update(transcript: Transcript) -> str:
    """Read what is new in the transcript. Returns a notice if it cannot be read."""
    try:
        transcript.path = transcript.path.expanduser()
        transcript.update()
        if transcript.reader is None and transcript.path.stat().st_size:
            return "The transcript is in no format that Keepwell reads."
    except FileNotFoundError:
        # A new session has no transcript yet.
        return ""
    except (OSError, ValueError, RuntimeError) as error:
        return f"The transcript cannot be read: {getattr(error, 'strerror', None) or 'its path is not valid'}."
    return ""


def _new_messages(
    followed: _OpenTranscript, end: int, work: Work, epoch: int, prompt: str, reply: str
) -> tuple[list[ChatMessage], Work]:
    """Return the messages before `end` that may not be stored yet, and the session's work up to the last of them."""
    reader, progress = followed.transcript.reader, followed.progress
    assert reader
    abandoned = set(reader.abandoned())
    if (
        progress is None
        or progress.turns > end
        or (progress.reader, progress.abandoned, progress.epoch) != (reader, abandoned, epoch)
    ):
        progress = followed.progress = _Progress(
            reader, Conversation(reader.format, work.session), work, abandoned, epoch
        )

    def messages(conversation: Conversation, turns: Sequence[Utterance], first: int) -> list[ChatMessage]:
        return _messages(conversation, turns, {place - first for place in abandoned})

    # The reply to the last prompt may still grow, so progress stops before that prompt.
    places = range(end - 1, progress.turns, -1)
    last_prompt = next((place for place in places if reader.turns[place].role == "user"), progress.turns)
    finished = messages(progress.conversation, reader.turns[progress.turns : last_prompt], progress.turns)
    progress.work.add(finished)
    recent = reader.turns[last_prompt:end]
    recent += _not_written_yet(reader, recent, prompt, reply)
    unfinished = messages(progress.conversation.branch(), recent, last_prompt)
    work = progress.work.branch()
    work.add(unfinished)

    new = [*progress.last, *finished, *unfinished]
    progress.turns, progress.last = last_prompt, finished[-1:] or progress.last
    # Messages after the last one with a time have only just been said.
    for message in takewhile(lambda message: not message.occurred_at, reversed(new)):
        message.created_at = None
    return new, work


def _store_messages(messages: Sequence[ChatMessage], work: Work, is_last: bool, draft: Draft) -> MessagesAdded:
    finder, count = MessageFinder(), 0
    for message in messages:
        found = finder.find(draft, message)
        if found:
            reread(draft, found, message)
        else:
            _put(draft, message)
            count += 1
    if is_last:
        work.save(draft)
    return {"status": "ok", "session": work.session, "count": count}


def _store_without_transcript(work: Work, prompt: str, reply: str, draft: Draft) -> MessagesAdded:
    """With no transcript, the session's stored messages show whether the prompt and the reply are new."""
    stored = list(draft.snapshot.select(Filters(session=work.session, messages_only=True), "last_stored", _BATCH))
    turns = [Utterance(str(record.role), record.content) for record in reversed(stored)]
    added = []
    for message in _messages(Conversation("hook", work.session), _not_at_end(turns, prompt, reply, is_current=False)):
        if _number_repeat(draft, message):
            _put(draft, message)
            added.append(message)
        elif message.role == "user":
            return _store_without_transcript(work, "", reply, draft)
    # Do not overwrite a digest that was made from a transcript, since that one knows more.
    if added and not any(record.occurred_at != record.created_at for record in stored):
        work = Work(work.session, work.folder)
        work.add([*_messages(Conversation("hook", work.session), turns), *added])
        work.save(draft)
    return {"status": "ok", "session": work.session, "count": len(added)}


def _number_repeat(draft: Draft, message: ChatMessage) -> bool:
    """Number the message after those with the same text. False if one of them was deleted, as it may be this one."""
    key = record_of(draft, message).key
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


def _put(draft: Draft, message: ChatMessage) -> None:
    record = record_of(draft, message)
    draft.put(replace(record, created_at=draft.now, updated_at=draft.now, metadata={}), "created")


def _not_written_yet(reader: Reader, recent: Sequence[Utterance], prompt: str, reply: str) -> list[Utterance]:
    """Return what the transcript lacks of the prompt and the reply. Clients write their transcripts late."""
    # Other prompts may have been sent while the assistant worked on this one.
    is_written = prompt and reply and any(squeezed(prompt) == squeezed(turn.uncut) for turn in reversed(reader.turns))
    if is_written and not _not_at_end(recent, "", reply, is_current=True):
        return []
    missing = _not_at_end(recent, prompt, reply, is_current=True)
    if isinstance(reader, Gemini) and [turn.role for turn in missing] == ["assistant"]:
        # Gemini's reply joins everything that was said since the prompt, so the written parts are removed.
        for turn in recent[1:]:
            reply = reply.removeprefix(turn.uncut).lstrip()
        return [Utterance("assistant", reply)] if reply else []
    return missing


def _not_at_end(turns: Sequence[Utterance], prompt: str, reply: str, *, is_current: bool) -> list[Utterance]:
    """Return the prompt and the reply, leaving out those that the messages already end with.

    `is_current` says that the last reply among the messages may be unfinished.
    """
    answers = list(takewhile(lambda turn: turn.role != "user", reversed(turns)))[::-1]
    ending = [(turn.role, _compared(turn.uncut)) for turn in turns[: len(turns) - len(answers)][-1:]]
    # As the reply, a client gives either the assistant's last message or all of them joined.
    answer = "".join(squeezed(fit_to_keep(turn.uncut)) for turn in answers)
    if reply and answer.endswith(_compared(reply)):
        ending.append(("assistant", _compared(reply)))
    elif answer and not (reply and is_current):
        ending.append(("assistant", answer))
    given = [turn for turn in (Utterance("user", prompt), Utterance("assistant", reply)) if fit_to_keep(turn.uncut)]
    compared = [(turn.role, _compared(turn.uncut)) for turn in given]
    for count in range(len(given), 0, -1):
        if ending[-count:] == compared[:count]:
            return given[count:]
    return given


def _messages(
    conversation: Conversation, turns: Sequence[Utterance], abandoned: Container[int] = ()
) -> list[ChatMessage]:
    return [item for item in conversation.turns(turns, abandoned) if isinstance(item, ChatMessage)]


def _spoken(text: str | None) -> str:
    spoken = speech.without_injected(text or "")
    if _SAYS_NOTHING.fullmatch(spoken):
        return ""
    return spoken


def _compared(text: str) -> str:
    """A very long message is stored in parts, so only its last is compared."""
    return squeezed(["", *parts(fit_to_keep(text))][-1])
