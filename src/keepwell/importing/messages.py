"""Making a conversation's messages with their ids, and finding those that a store already has.

Import and capture both use this, so that neither stores a message that the other has stored.
"""

from collections import ChainMap
from collections.abc import Container, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from keepwell import credentials, limits
from keepwell.importing import speech
from keepwell.importing.items import ChatMessage, Counted, by_text, imported_id
from keepwell.importing.speech import ABANDONED, CREDENTIALS, PRIVATE
from keepwell.importing.transcripts.reader import Utterance
from keepwell.model import Record
from keepwell.storage.draft import Draft

# A shorter id may be a mere number, which other conversations use too.
_UNIQUE_ID_CHARS = 20


class _Part(NamedTuple):
    number: int
    text: str
    # The text as earlier releases stored it.
    former: str


@dataclass
class Conversation:
    source: str
    name: str
    # The last time that is known, which dates a message that has none.
    latest: datetime | None = None
    title: str | None = None
    owner: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    _times_said: MutableMapping[object, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.title:
            self.metadata = {**self.metadata, "title": fit_to_keep(self.title)}

    def branch(self) -> "Conversation":
        """Return a copy that can be added to without changing this one."""
        return replace(self, _times_said=ChainMap({}, self._times_said))

    def message(
        self, where: str, role: str, text: str, id: str | None = None, moment: datetime | None = None
    ) -> Iterator[ChatMessage | Counted]:
        """Yield a message of a chat export. If it has an id, a later import of it replaces the earlier text."""
        role = role.lower()
        self.latest = moment or self.latest
        kept = fit_to_keep(text)
        yield from removals(text, kept)
        for part in _parts(kept, text):
            message = self._message(where, role, part, id, moment)
            if id and moment and len(id) >= _UNIQUE_ID_CHARS:
                # A conversation that was branched off has copies of the messages before that.
                message.id = imported_id(self.source, ascii(id), moment.isoformat(), part.number)
            elif id:
                message.id = message.origin_id(self.name)
            else:
                repeats = 0 if moment else message.said_before
                message.former_ids = [by_text(part.former, "episodic", role, self.name, role, moment, repeats)]
                message.id = by_text(part.text, "episodic", role, self.name, role, moment, repeats)
            yield message

    def turns(
        self, turns: Sequence[Utterance], abandoned: Container[int], where: str = ""
    ) -> Iterator[ChatMessage | Counted]:
        """The messages of a transcript, with the same ids whether it is imported or captured."""
        for role, run in groupby(enumerate(turns), lambda numbered: numbered[1].role):
            said = {place: list(self._turn(f"{where} {turn.entry}", turn)) for place, turn in run}
            if role == "assistant" and len(said) > 1:
                self._mark_as_one_reply([item for items in said.values() for item in items])
            for place, items in said.items():
                yield from [Counted(ABANDONED)] if place in abandoned else items

    def _turn(self, where: str, turn: Utterance) -> Iterator[ChatMessage | Counted]:
        self.latest = turn.occurred_at or self.latest
        text = former = fit_to_keep(turn.uncut)
        if turn.content != turn.uncut:
            former = credentials.removed(turn.uncut)
        yield from removals(turn.uncut, text)
        # Other clients' forks give their copies new times.
        moment = str(turn.occurred_at) if self.source == "claude-code" else None
        for part in _parts(text, former):
            message = self._message(where, turn.role, part, turn.uuid, turn.occurred_at)
            places = {"cwd": turn.cwd, "gitBranch": turn.branch}
            message.metadata = {name: value for name, value in places.items() if value}
            message.id = message.place_id(self.name)
            if part.number == 0:
                message.calls = turn.calls or ()
            if turn.uuid:
                message.id = imported_id("hook", ascii(turn.uuid), moment, (turn.role, squeezed(part.text)))
            if turn.uuid and part.former != part.text:
                message.former_ids = [imported_id("hook", ascii(turn.uuid), moment, (turn.role, squeezed(part.former)))]
            if turn.uuid and part.number == 0 and credentials.MARK in part.text:
                # An earlier release may have missed the credential.
                missed = turn.role, squeezed(speech.without_private(turn.uncut))
                message.former_ids = [*message.former_ids, imported_id("hook", ascii(turn.uuid), moment, missed)]
            yield message

    def _message(self, where: str, role: str, part: _Part, id: str | None, moment: datetime | None) -> ChatMessage:
        saying = role, squeezed(part.text)
        return ChatMessage(
            where,
            self.name,
            role,
            part.text,
            sayings=[(saying, self._count(saying))],
            origin=(self.source, id, part.number) if id else None,
            occurred_at=moment,
            said_at_once=self._count((saying, moment)),
            created_at=self.latest,
            metadata=self.metadata,
            owner=self.owner,
        )

    def _mark_as_one_reply(self, items: Sequence[ChatMessage | Counted]) -> None:
        """A client may give its hook all the messages of one reply as a single text."""
        messages = [item for item in items if isinstance(item, ChatMessage)]
        if len(messages) > 1:
            saying = "assistant", squeezed("".join(message.content for message in messages))
            whole = saying, self._count(saying)
            for message in messages:
                message.sayings.append(whole)

    def _count(self, saying: object) -> int:
        self._times_said[saying] = self._times_said.get(saying, 0) + 1
        return self._times_said[saying] - 1


class StoredMessage(NamedTuple):
    id: str
    # None if it has been deleted or erased.
    record: Record | None
    # It was matched by id, so its text may be from an earlier import and out of date.
    may_differ: bool = False


class MessageFinder:
    """Finds out whether a message is already stored. Give it each conversation's messages in order."""

    def __init__(self) -> None:
        # For each session, the session in which its last message was found. For a fork, that is the original.
        self._stored_in: dict[str, str] = {}

    def find(self, draft: Draft, message: ChatMessage) -> StoredMessage | None:
        """Return the stored message, even if it has been deleted or erased."""
        found = self._by_id(draft, message) or _by_text(draft, message)
        if found is None:
            self._stored_in.pop(message.session, None)
        elif found.record and found.record.session:
            self._stored_in[message.session] = found.record.session
        return found

    def _by_id(self, draft: Draft, message: ChatMessage) -> StoredMessage | None:
        candidates = dict.fromkeys([message.id, *message.former_ids], True)
        for session in dict.fromkeys([message.session, self._stored_in.get(message.session, message.session)]):
            if message.origin:
                candidates[message.origin_id(session)] = session == message.session
            for saying in range(len(message.sayings)):
                candidates[message.place_id(session, saying)] = False
        for id, may_differ in candidates.items():
            if draft.touches(id) or draft.snapshot.revisions(id):
                return StoredMessage(id, draft.get(id), may_differ)
        return None


def fit_to_keep(text: str) -> str:
    """The text without private passages and credentials; nothing if it has no more than those."""
    text = credentials.removed(speech.without_private(text))
    if text.replace(credentials.MARK, "").strip():
        return text
    return ""


def squeezed(text: str) -> str:
    """Remove all white space, so that texts that differ only in that compare equal."""
    return "".join(text.split())


def parts(text: str, size: int = limits.CONTENT_CHARS) -> Iterator[str]:
    """A text that is too long for one memory, in pieces that end at a line or a word."""
    start = 0
    while start < len(text):
        end = start + size
        if end < len(text):
            breaks = (text.rfind(mark, end - size // 2, end) for mark in "\n ")
            end = next((at + 1 for at in breaks if at >= 0), end)
        part = text[start:end].strip()
        if part:
            yield part
        start = end


def removals(text: str, kept: str) -> Iterator[Counted]:
    """What `fit_to_keep` took out of the text to leave `kept`."""
    if kept == text:
        return
    public = speech.without_private(text)
    if public != text:
        yield Counted(PRIVATE)
    found = (kept or credentials.removed(public)).count(credentials.MARK) - public.count(credentials.MARK)
    if found > 0:
        yield Counted(CREDENTIALS, found)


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
    """Bring a stored message's text up to date, unless someone has edited it. Returns whether it changed."""
    if not found.may_differ or found.record is None or found.record.content.split() == message.content.split():
        return False
    texts = {revision.record.content for revision in draft.snapshot.revisions(found.id) if revision.record}
    if texts != {found.record.content} or draft.touches(found.id):
        return False
    metadata = {**found.record.metadata, **message.metadata}
    unsigned = replace(found.record, written_by=None, token_id=None)
    draft.put(replace(unsigned, content=message.content, metadata=metadata, updated_at=draft.now))
    return True


def _parts(text: str, former: str) -> Iterator[_Part]:
    for number, (part, former_part) in enumerate(zip_longest(parts(text), parts(former))):
        if part:
            yield _Part(number, part, former_part or part)


def _by_text(draft: Draft, message: ChatMessage) -> StoredMessage | None:
    """Find a message that was stored without its id, by `add_messages` or from a log of prompts."""
    if message.origin and not message.occurred_at:
        return None
    moment, before = None, message.said_before
    if message.origin:
        moment, before = message.occurred_at, message.said_at_once
    same = [record for record in draft.with_key(record_of(draft, message).key, moment) if record.role == message.role]
    if len(same) > before:
        return StoredMessage(same[before].id, same[before])
    return None
