"""What a project's earlier conversations came to, with whatever was taken back since left out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from keepwell.hooks import recall_speech as speech
from keepwell.hooks.recall_threads import Said, Thread, threads_of
from keepwell.model import Filters, Record
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

_RECENT, _BEFORE, _AFTER = 300, 30, 120
_LAST_THREADS = 3
# A later thread is about a claim if it has this many of its words, and this share of them.
_SAME_WORDS, _SAME_SHARE = 2, 0.3
_SAME_REQUEST = 0.7


class Point(NamedTuple):
    """Something to tell, and the request that it answers."""

    said: Said
    request: Said | None = None

    @property
    def words(self) -> frozenset[str]:
        return speech.stems(self.said.text)


@dataclass
class History:
    store: Store
    # The project's namespaces.
    namespaces: Sequence[str]
    messages: Filters
    # Whether the model has a message before it already.
    is_in_view: Callable[[Record], bool]

    def __post_init__(self) -> None:
        self._threads: dict[str, Thread] = {}
        self._recent: list[Thread] = []

    async def read_recent(self) -> None:
        """Call it first."""
        sessions: dict[str | None, list[Record]] = {}
        for namespace in self.namespaces:
            for record in await self.store.read(namespace, self._newest):
                sessions.setdefault(record.session, []).append(record)
        for records in sessions.values():
            self._recent += self._add(records[::-1])
        self._recent.sort(key=lambda thread: thread.messages[-1].occurred_at)

    async def read_around(self, namespace: str, message: Record) -> None:
        if message.id not in self._threads:
            self._add(await self.store.read(namespace, partial(self._around, message)))

    def points_for(self, message: Record, asked: frozenset[str]) -> list[Point]:
        """What still stands of a message that was read, or else what came of it. `asked` are the prompt's words."""
        thread = self._threads.get(message.id)
        if thread is None:
            return []
        outcome = thread.outcome
        points = [Point(said) for said in outcome.rules if said.record.id == message.id]
        if not points or message.id == thread.messages[0].id:
            points = _conclusions(thread)
        if outcome.undone and len(asked & speech.stems(outcome.undone.text)) >= _SAME_WORDS:
            points.append(Point(outcome.undone))
        return self._current(thread, points)

    def rules(self) -> Iterator[Point]:
        """What the user has laid down, newest first."""
        for thread in reversed(self._recent):
            if thread.has_rules:
                yield from self._current(thread, [Point(said) for said in thread.outcome.rules])

    def last_session(self) -> tuple[list[Point], list[Point]]:
        """Where the last session that came to anything stopped, and what it left undone."""
        threads = [thread for thread in self._recent if not self.is_in_view(thread.messages[-1])]
        for session in dict.fromkeys(thread.messages[0].session for thread in reversed(threads)):
            last = [thread for thread in threads if thread.messages[0].session == session][-_LAST_THREADS:]
            stopped, undone = self._stopped_at(last), _undone(last)
            if stopped or undone:
                return stopped, undone
        return [], []

    def _correction_of(self, since: datetime, words: frozenset[str], thread: Thread | None = None) -> Thread | None:
        """The last thread that has since taken back or changed something with these words."""
        needed = max(_SAME_WORDS, _SAME_SHARE * len(words))
        latest = None
        for other in dict.fromkeys(self._threads.values()):
            if other is thread or other.messages[-1].occurred_at < since or not other.may_revise:
                continue
            for revision in other.outcome.revisions:
                is_about = len(words & revision.words) >= needed
                if thread and thread.messages[0].session == other.messages[0].session:
                    is_about = is_about or not words.isdisjoint(revision.retraction)
                if is_about and revision.at >= since and _conclusions(other):
                    since, latest = revision.at, other
        return latest

    def _asked_again(self, thread: Thread) -> Thread | None:
        """The last thread that has since explained the same thing anew."""
        asked = speech.stems(thread.messages[0].content[:300])
        needed = max(_SAME_WORDS + 1, _SAME_REQUEST * len(asked))
        latest = thread
        for other in dict.fromkeys(self._threads.values()):
            is_later = other.messages[0].occurred_at >= latest.messages[-1].occurred_at and other is not latest
            is_same = is_later and len(asked & speech.stems(other.messages[0].content[:300])) >= needed
            if is_same and any(claim.only("finding").sentences for claim in other.outcome.claims):
                latest = other
        if latest is thread:
            return None
        return latest

    def after_fact(self, fact: Record) -> list[Point]:
        """What a conversation has since said against a fact."""
        correction = self._correction_of(fact.updated_at, speech.stems(fact.content))
        if correction is None:
            return []
        return self._current(correction, _conclusions(correction))

    def _current(self, thread: Thread, points: Sequence[Point], passed: Sequence[Thread] = ()) -> list[Point]:
        current = []
        for point in points:
            since = point.said.record.occurred_at
            correction = self._correction_of(since, point.words, thread)
            if correction is None and point.request:
                asked = speech.stems(point.request.text)
                correction = self._correction_of(since, asked, thread) or self._asked_again(thread)
            if correction and correction not in passed:
                current += self._current(correction, _conclusions(correction), [*passed, thread])
            elif not self.is_in_view(point.said.record):
                current.append(point)
        return current

    def _stopped_at(self, threads: Sequence[Thread]) -> list[Point]:
        for thread in reversed(threads):
            outcome = thread.outcome
            # Its rules are told among the project's.
            points = _conclusions(thread)[len(outcome.rules) :]
            if outcome.report and not outcome.claims and not outcome.rules:
                points = [Point(outcome.report, outcome.request)]
            if points:
                return self._current(thread, points)
        return []

    def _add(self, messages: Sequence[Record]) -> list[Thread]:
        threads = threads_of(messages)
        for thread in threads:
            for message in thread.messages:
                self._threads.setdefault(message.id, thread)
        return threads

    def _newest(self, snapshot: Snapshot) -> list[Record]:
        return list(snapshot.select(self.messages, "newest", _RECENT))

    def _around(self, message: Record, snapshot: Snapshot) -> list[Record]:
        same = replace(self.messages, session=message.session)
        before = list(snapshot.select(replace(same, until=message.occurred_at), "newest", _BEFORE))
        after = snapshot.select(replace(same, since=message.occurred_at), "oldest", _AFTER)
        records = {record.id: record for record in after}
        return [*(record for record in reversed(before) if record.id not in records), *records.values()]


def _conclusions(thread: Thread) -> list[Point]:
    outcome = thread.outcome
    points = [Point(said) for said in outcome.rules]
    points += [Point(said, outcome.request) for said in outcome.claims]
    if outcome.objection and not outcome.claims:
        points.append(Point(outcome.objection, outcome.request))
    # If the model had work to do on it, it was a request and no news.
    if not outcome.claims and not outcome.is_answered:
        points += [Point(said) for said in outcome.statements]
    return points


def _undone(threads: Sequence[Thread]) -> list[Point]:
    points = [Point(thread.outcome.undone) for thread in threads if thread.outcome.undone]
    last = threads[-1].outcome
    if last.request and last.is_cut_short:
        task = last.request.only("task")
        if len(speech.stems(task.text)) > _SAME_WORDS:
            points.append(Point(task))
    return points
