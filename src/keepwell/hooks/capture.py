"""Keeping a coding agent's conversation: its messages, its digest and its failed commands.

A record's id comes from the transcript. So there is no bookmark to lose, two hooks may run at once, and what was
deleted or erased stays so. A server remembers how far it has read each transcript, only to save time.
"""

import asyncio
import re
from collections.abc import Sequence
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
from keepwell.operations import session_records
from keepwell.operations.arguments import Name
from keepwell.results import MessagesAdded, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.store import Store

if TYPE_CHECKING:
    from keepwell.memory import Memory

_BATCH = 200
_SESSIONS_FOLLOWED = 8
# A slash command with no arguments, and what Gemini CLI gives for a turn without words.
_SAYS_NOTHING = re.compile(r"/[\w:-]+|\[no response text\]")
# Of any length, and perhaps with half a character where the client cut it short.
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
    return await capture(memory, namespace, work, transcript, _spoken(prompt), _spoken(reply))


@dataclass
class _Progress:
    """The turns of a transcript that can no longer change, and are stored."""

    reader: Reader
    conversation: Conversation
    work: Work
    abandoned: set[int]
    # That of the index, which is another once the store has been replaced.
    epoch: int
    turns: int = 0
    last: list[ChatMessage] = field(default_factory=list)


@dataclass
class _Followed:
    transcript: Transcript
    progress: _Progress | None = None


@dataclass
class _Sessions:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # By namespace, session and path, the most recent last. One is taken out while it is used, so a failure drops it.
    followed: dict[tuple[str, str, str], _Followed] = field(default_factory=dict)

    def take(self, key: tuple[str, str, str]) -> _Followed:
        return self.followed.pop(key, None) or _Followed(Transcript(Path(key[2])))

    def put_back(self, key: tuple[str, str, str], followed: _Followed) -> None:
        self.followed[key] = followed
        if len(self.followed) > _SESSIONS_FOLLOWED:
            del self.followed[next(iter(self.followed))]


_SESSIONS: WeakKeyDictionary[Store, _Sessions] = WeakKeyDictionary()


async def capture(
    memory: "Memory", namespace: str | None, work: Work, path: str | Path | None, prompt: str, reply: str
) -> MessagesAdded:
    result: MessagesAdded = {"status": "ok", "session": work.session, "count": 0}
    sessions = _SESSIONS.setdefault(memory.store, _Sessions())
    key = memory.resolve_namespace(namespace), work.session, str(path)
    async with sessions.lock:
        followed = sessions.take(key)
        if path:
            add_notice(result, await asyncio.to_thread(_update, followed.transcript))
        reader = followed.transcript.reader
        steps = []
        if reader and reader.turns:
            epoch = await memory._read(namespace, lambda snapshot: snapshot.epoch)
            messages, work = await asyncio.to_thread(_advance, followed, work, epoch, prompt, reply)
            # Each batch starts with the last of the one before, which shows the finder where a fork came from.
            for start in range(0, len(messages), _BATCH):
                is_last = start + _BATCH >= len(messages)
                steps.append(partial(_keep, messages[max(start - 1, 0) : start + _BATCH], work, is_last))
        elif prompt or reply:
            steps.append(partial(_keep_without_transcript, work, prompt, reply))
        for step in steps:
            added = await memory._add(namespace, step)
            result["count"] += added["count"]
            add_notice(result, added.get("notice", ""))
        sessions.put_back(key, followed)
    return result


async def read(memory: "Memory", namespace: str, session: str, path: Path) -> Reader | None:
    """The reader of a session's transcript, at its end. Nothing is stored."""
    sessions, key = _SESSIONS.setdefault(memory.store, _Sessions()), (namespace, session, str(path))
    async with sessions.lock:
        followed = sessions.take(key)
        await asyncio.to_thread(_update, followed.transcript)
        sessions.put_back(key, followed)
    return followed.transcript.reader


def _update(transcript: Transcript) -> str:
    """Returns the problem with the transcript, if there is one."""
    try:
        transcript.path = transcript.path.expanduser()
        transcript.update()
        if transcript.reader is None and transcript.path.stat().st_size:
            return "The transcript is in no format that Keepwell reads."
    except FileNotFoundError:
        # A new session has none yet.
        return ""
    except (OSError, ValueError, RuntimeError) as error:
        return f"The transcript cannot be read: {getattr(error, 'strerror', None) or 'its path is not valid'}."
    return ""


def _advance(followed: _Followed, work: Work, epoch: int, prompt: str, reply: str) -> tuple[list[ChatMessage], Work]:
    """The messages that may not be stored yet, and the work up to the last of them."""
    reader, progress = followed.transcript.reader, followed.progress
    assert reader
    abandoned = set(reader.abandoned())
    if progress is None or (progress.reader, progress.abandoned, progress.epoch) != (reader, abandoned, epoch):
        progress = followed.progress = _Progress(
            reader, Conversation(reader.format, work.session), work, abandoned, epoch
        )

    def messages(conversation: Conversation, turns: Sequence[Utterance], first: int) -> list[ChatMessage]:
        return _messages(conversation, turns, {place for place in range(len(turns)) if first + place in abandoned})

    # The last prompt's turn may still grow.
    places = range(len(reader.turns) - 1, progress.turns, -1)
    last_prompt = next((place for place in places if reader.turns[place].role == "user"), progress.turns)
    finished = messages(progress.conversation, reader.turns[progress.turns : last_prompt], progress.turns)
    progress.work.add(finished)
    recent = reader.turns[last_prompt:]
    recent += _not_written_yet(reader, recent, prompt, reply)
    unfinished = messages(progress.conversation.branch(), recent, last_prompt)
    work = progress.work.branch()
    work.add(unfinished)

    new = [*progress.last, *finished, *unfinished]
    progress.turns, progress.last = last_prompt, finished[-1:] or progress.last
    # What came after the last known time has only just been said.
    for message in takewhile(lambda message: not message.occurred_at, reversed(new)):
        message.created_at = None
    return new, work


def _keep(messages: Sequence[ChatMessage], work: Work, is_last: bool, draft: Draft) -> MessagesAdded:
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


def _keep_without_transcript(work: Work, prompt: str, reply: str, draft: Draft) -> MessagesAdded:
    """The stored messages show what is new, and how often it was said before."""
    stored = list(draft.snapshot.select(Filters(session=work.session, messages_only=True), "last_stored", _BATCH))
    turns = [Utterance(str(record.role), record.content) for record in reversed(stored)]
    added = []
    for message in _messages(Conversation("hook", work.session), _lacking(turns, prompt, reply, is_current=False)):
        if _find_place(draft, message):
            _put(draft, message)
            added.append(message)
        elif message.role == "user":
            return _keep_without_transcript(work, "", reply, draft)
    # A digest that was made from a transcript knows more.
    if added and not any(record.occurred_at != record.created_at for record in stored):
        work = Work(work.session, work.folder)
        work.add([*_messages(Conversation("hook", work.session), turns), *added])
        work.save(draft)
    return {"status": "ok", "session": work.session, "count": len(added)}


def _find_place(draft: Draft, message: ChatMessage) -> bool:
    """Number the message after those with the same text. False if one of them was deleted, which it may well be."""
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
    """A transcript is written late, and may lack the turn that has just begun or ended."""
    # Other prompts may have been sent while the assistant worked on this one.
    is_written = prompt and reply and any(squeezed(prompt) == squeezed(turn.uncut) for turn in reversed(reader.turns))
    if is_written and not _lacking(recent, "", reply, is_current=True):
        return []
    lacking = _lacking(recent, prompt, reply, is_current=True)
    if isinstance(reader, Gemini) and [turn.role for turn in lacking] == ["assistant"]:
        # Its reply is all that was said in the turn.
        for turn in recent[1:]:
            reply = reply.removeprefix(turn.uncut).lstrip()
        return [Utterance("assistant", reply)] if reply else []
    return lacking


def _lacking(turns: Sequence[Utterance], prompt: str, reply: str, *, is_current: bool) -> list[Utterance]:
    """The prompt and the reply, unless the turns end with them. `is_current` says that the last turn may go on."""
    answers = list(takewhile(lambda turn: turn.role != "user", reversed(turns)))[::-1]
    held = [(turn.role, _compared(turn.uncut)) for turn in turns[: len(turns) - len(answers)][-1:]]
    # A client gives the turn's last message as the reply, or all of them in one.
    answer = "".join(squeezed(fit_to_keep(turn.uncut)) for turn in answers)
    if reply and answer.endswith(_compared(reply)):
        held.append(("assistant", _compared(reply)))
    elif answer and not (reply and is_current):
        held.append(("assistant", answer))
    given = [turn for turn in (Utterance("user", prompt), Utterance("assistant", reply)) if fit_to_keep(turn.uncut)]
    return given[session_records.stored_already(held, [(turn.role, _compared(turn.uncut)) for turn in given]) :]


def _messages(
    conversation: Conversation, turns: Sequence[Utterance], abandoned: set[int] | None = None
) -> list[ChatMessage]:
    return [item for item in conversation.turns(turns, abandoned or set()) if isinstance(item, ChatMessage)]


def _spoken(text: str | None) -> str:
    spoken = speech.without_injected(text or "")
    if _SAYS_NOTHING.fullmatch(spoken):
        return ""
    return spoken


def _compared(text: str) -> str:
    """A very long message is stored in parts, so only its last is compared."""
    return squeezed(["", *parts(fit_to_keep(text))][-1])
