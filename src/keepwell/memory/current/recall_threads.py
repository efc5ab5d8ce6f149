"""A session as threads: each a request with all that followed from it, and what still stood at its end."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from keepwell.memory.current import recall_speech as speech
from keepwell.memory.current.recall_speech import Kind, Sentence
from keepwell.model import Record

# Meaningful words that a sentence needs to be understood in another session.
_FEWEST_WORDS, _ENOUGH_WORDS = 3, 5
_REFERS_BACK = re.compile(r"\W*(?:it|it's|that|that's|same|here)\b", re.IGNORECASE)
_CONFIRMS = re.compile(r"\W*(?:yes|confirmed|i(?:'m| am) sure)\b", re.IGNORECASE)
# The start and the end of a message say what it concludes. What lies between in a longer one was mostly pasted.
_READ_CHARS = 6_000


class Said(NamedTuple):
    """The sentences of one message that are worth telling."""

    record: Record
    sentences: Sequence[Sentence]

    @property
    def text(self) -> str:
        return " ".join(sentence.text for sentence in self.sentences)

    def only(self, *kinds: Kind) -> "Said":
        return Said(self.record, [sentence for sentence in self.sentences if sentence.kind in kinds])


class Revision(NamedTuple):
    """Something was taken back or changed, perhaps in an earlier thread or a fact."""

    at: datetime
    # The words by which to know what that was.
    words: frozenset[str]


@dataclass(eq=False)
class Thread:
    messages: list[Record]

    @cached_property
    def outcome(self) -> "Outcome":
        outcome = Outcome()
        for message in self.messages:
            if message.role == "user":
                outcome.hear_user(
                    Said(message, speech.of_user(_readable(message))), is_first=message is self.messages[0]
                )
            else:
                outcome.hear_model(Said(message, speech.of_model(_readable(message))))
        return outcome

    @property
    def has_rules(self) -> bool:
        """Much quicker to tell than the outcome."""
        said = [
            Said(message, speech.of_user(_readable(message))) for message in self.messages if message.role == "user"
        ]
        return any(each.only("rule").sentences or speech.objects(each.record.content) for each in said)

    @cached_property
    def may_revise(self) -> bool:
        """Much quicker to tell than the outcome."""
        for message in self.messages:
            opening = message.content[:1_000]
            if message.role != "user" and speech.takes_back(opening):
                return True
            if message.role == "user" and (speech.objects(opening) or speech.recurs(opening)):
                return True
            if message.role == "user" and speech.tells_of_change(opening):
                return True
        return False


@dataclass
class Outcome:
    # The sentence that began it.
    request: Said | None = None
    # What the user laid down or stated.
    rules: list[Said] = field(default_factory=list)
    statements: list[Said] = field(default_factory=list)
    # The model's last explanation, and any plain statement after it.
    claims: list[Said] = field(default_factory=list)
    report: Said | None = None
    undone: Said | None = None
    is_answered: bool = False
    # The model's last word was that it was still at work.
    is_cut_short: bool = True
    revisions: list[Revision] = field(default_factory=list)
    _doubted: list[Said] = field(default_factory=list)

    def hear_user(self, said: Said, *, is_first: bool) -> None:
        content = said.record.content
        rules, statements = said.only("rule"), _telling(said.only("statement"), _FEWEST_WORDS)
        if is_first:
            asked = said.only("question", "task", "statement").sentences
            if asked:
                self.request = Said(said.record, asked[:2])
            if speech.objects(content) or speech.tells_of_change(f"{rules.text} {statements.text}"):
                self._revise(said, [said])
        elif _disputes(said):
            self._doubted, self.claims, self.report = self.claims or self._doubted, [], None
            if speech.objects(content) and _overrules(said):
                rules = said.only("rule", "task", "statement")
                self._revise(said, [*self._doubted, *self.rules, *self.statements, said])
                self.rules, self.statements, self.request = [], [], self._question()
            statements = said.only()
        if rules.sentences:
            self.rules.append(rules)
        if statements.sentences:
            self.statements.append(statements)

    def hear_model(self, said: Said) -> None:
        if self._doubted and _CONFIRMS.match(said.record.content):
            self.claims, self._doubted = self._doubted, []
        is_retraction = any(speech.takes_back(sentence.text) for sentence in said.sentences)
        if is_retraction:
            # With no claim of its own to take back, it means an earlier one on the same subject.
            self._revise(said, [*self._doubted, *self.claims] or [self.request or said, said])
            self.claims, self.report, self._doubted = [], None, []
        told = said.only("finding", "statement", "report")
        if speech.offers_choice(said.record.content):
            told = said.only()
        is_explained = bool(_telling(said.only("finding"), _FEWEST_WORDS).sentences)
        if told.sentences and (is_explained or is_retraction):
            if self._doubted:
                self._revise(said, self._doubted)
            self.claims, self._doubted = [told], []
        elif _telling(said.only("statement"), _ENOUGH_WORDS).sentences:
            self.claims = [*(claim for claim in self.claims[:1] if claim.only("finding").sentences), told]
        elif len(speech.stems(told.text) - speech.stems(self.request.text if self.request else "")) >= _ENOUGH_WORDS:
            self.report = told
        if said.only("open").sentences:
            self.undone = said.only("open")
        elif said.only("report").sentences:
            self.undone = None
        self.is_answered = self.is_answered or bool(told.sentences or self.undone)
        self.is_cut_short = bool(said.only("progress").sentences) and not told.sentences

    def _revise(self, by: Said, about: Sequence[Said]) -> None:
        self.revisions.append(Revision(by.record.occurred_at, speech.stems(" ".join(said.text for said in about))))

    def _question(self) -> Said | None:
        """A request that was overruled is told no more, but a question still gives the answer its sense."""
        if self.request and self.request.only("question").sentences:
            return self.request.only("question")
        return None


def threads_of(messages: Iterable[Record]) -> list[Thread]:
    """The messages are one session's, oldest first."""
    threads: list[Thread] = []
    for exchange in _exchanges(messages):
        if threads and _follows_on(exchange):
            threads[-1].messages += exchange
        else:
            threads.append(Thread(exchange))
    return threads


def _exchanges(messages: Iterable[Record]) -> Iterator[list[Record]]:
    exchange: list[Record] = []
    for message in messages:
        if message.role == "user" and exchange:
            yield exchange
            exchange = []
        if message.role in ("user", "assistant"):
            exchange.append(message)
    if exchange:
        yield exchange


def _follows_on(exchange: Sequence[Record]) -> bool:
    prompt = exchange[0].content[:1_000]
    said = Said(exchange[0], speech.of_user(prompt))
    if _disputes(said):
        return True
    if said.only("task", "rule").sentences:
        return False
    if len(speech.stems(prompt)) < _FEWEST_WORDS or _REFERS_BACK.match(prompt):
        return True
    return any(speech.takes_back(answer.content[:200]) for answer in exchange[1:2])


def _disputes(said: Said) -> bool:
    return speech.objects(said.record.content) or speech.recurs(said.only("statement").text)


def _overrules(said: Said) -> bool:
    """It says what is to hold instead, and not only that something is wrong."""
    if said.only("rule", "task").sentences:
        return True
    statements = _telling(said.only("statement"), _FEWEST_WORDS)
    return bool(statements.sentences) and not speech.recurs(statements.text)


def _telling(said: Said, words: int) -> Said:
    return Said(said.record, [sentence for sentence in said.sentences if len(speech.stems(sentence.text)) >= words])


def _readable(message: Record) -> str:
    content = message.content
    if len(content) <= _READ_CHARS:
        return content
    return f"{content[: _READ_CHARS // 2]}\n{content[-_READ_CHARS // 2 :]}"
