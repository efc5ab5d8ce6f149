"""A session as threads: each a request with all that followed from it, and what still stood at its end."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from keepwell import lazy
from keepwell.hooks import recall_speech as speech
from keepwell.hooks.recall_speech import Kind, Sentence
from keepwell.model import Record

# Meaningful words that a sentence needs to be understood in another session.
_FEWEST_WORDS, _ENOUGH_WORDS = 3, 5
_REFERS_BACK = lazy.pattern(r"\W*(?:it|it's|that|that's|same|here)\b", re.IGNORECASE)
_OPEN_QUESTION = lazy.pattern(r"\W*(?:why (?:is|are|does|do)|how (?:do|does|can)|what is|what's) (?!it|th[ai])", re.I)
_CONFIRMS = lazy.pattern(r"\W*(?:yes|confirmed|i(?:'m| am) sure)\b", re.IGNORECASE)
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
    # If the model took back something from before this thread, the words in which it did.
    retraction: frozenset[str] = frozenset()


@dataclass(eq=False)
class Thread:
    messages: list[Record]

    @cached_property
    def outcome(self) -> "Outcome":
        outcome = Outcome()
        for message in self.messages:
            if message.role == "user" and message is self.messages[0]:
                outcome.hear_request(Said(message, speech.of_user(_readable(message))))
            elif message.role == "user":
                outcome.hear_user(Said(message, speech.of_user(_readable(message))))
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
    # What the user said against the model's claim.
    objection: Said | None = None
    # The model's last explanation, and any plain statement after it.
    claims: list[Said] = field(default_factory=list)
    report: Said | None = None
    undone: Said | None = None
    is_answered: bool = False
    # The model's last word was that it was still at work.
    is_cut_short: bool = True
    revisions: list[Revision] = field(default_factory=list)
    # The user has come back with more on it, so a new answer takes the old one's place.
    _is_challenged: bool = False
    _doubted: list[Said] = field(default_factory=list)

    def hear_request(self, said: Said) -> None:
        asked = said.only("question", "task", "statement").sentences
        if asked:
            self.request = Said(said.record, asked[:2])
        if speech.objects(said.record.content) or speech.tells_of_change(said.only("rule", "statement").text):
            self._revise(said, [said])
        self._keep(said)

    def hear_user(self, said: Said) -> None:
        if not _disputes(said):
            is_brief = len(said.record.content.split()) <= _FEWEST_WORDS
            if said.only("statement").sentences or (is_brief and said.only("question").sentences):
                self._is_challenged = True
            self._keep(said)
            return
        self._doubted, self.claims, self.report = self.claims or self._doubted, [], None
        stated = said.only("rule", "task", "statement")
        if not speech.objects(said.record.content) or len(speech.stems(stated.text)) < _FEWEST_WORDS:
            return
        touches_a_rule = any(speech.stems(rule.text) & speech.stems(stated.text) for rule in self.rules)
        self._revise(said, [*self._doubted, *self.rules, *self.statements, said])
        self.statements = []
        if touches_a_rule or said.only("rule", "task").sentences:
            self.rules, self.request = [stated], self._question()
        elif not speech.recurs(stated.text):
            self.objection = stated

    def hear_model(self, said: Said) -> None:
        if self._doubted and _CONFIRMS.match(said.record.content):
            self.claims, self._doubted = self._doubted, []
        retraction = " ".join(sentence.text for sentence in said.sentences if speech.takes_back(sentence.text))
        is_retraction = bool(retraction)
        if is_retraction:
            if self._doubted or self.claims:
                self._revise(said, [*self._doubted, *self.claims])
            else:
                self._revise(said, [self.request or said, said], retraction)
            self.claims, self.report, self._doubted = [], None, []
        if speech.offers_choice(said.record.content):
            said = said.only("open")
        told = said.only("finding", "statement", "report")
        is_explained = bool(_telling(said.only("finding"), _FEWEST_WORDS).sentences)
        is_new_answer = bool(self._doubted and _telling(said.only("statement"), _FEWEST_WORDS).sentences)
        if told.sentences and (is_explained or is_retraction or is_new_answer):
            if self._doubted:
                self._revise(said, self._doubted)
            self.claims, self._doubted = [told], []
        elif _telling(said.only("statement"), _ENOUGH_WORDS).sentences:
            explained = [claim for claim in self.claims[:1] if claim.only("finding").sentences]
            self.claims = [told] if self._is_challenged else [*explained, told]
        elif len(speech.stems(told.text) - speech.stems(self.request.text if self.request else "")) >= _ENOUGH_WORDS:
            self.report = told
        if said.only("open").sentences:
            self.undone = said.only("open")
        elif said.only("report").sentences:
            self.undone = None
        self.is_answered = self.is_answered or bool(told.sentences or self.undone)
        self.is_cut_short = bool(said.only("progress").sentences) and not told.sentences

    def _keep(self, said: Said) -> None:
        rules, statements = said.only("rule"), _telling(said.only("statement"), _FEWEST_WORDS)
        if rules.sentences:
            self.rules.append(rules)
        if statements.sentences:
            self.statements.append(statements)

    def _revise(self, by: Said, about: Sequence[Said], retraction: str = "") -> None:
        words = speech.stems(" ".join(said.text for said in about))
        self.revisions.append(Revision(by.record.occurred_at, words, speech.stems(retraction)))

    def _question(self) -> Said | None:
        """A request that was overruled is told no more, but a question still gives the answer its sense."""
        if self.request and self.request.only("question").sentences:
            return self.request.only("question")
        return None


def threads_of(messages: Iterable[Record]) -> list[Thread]:
    """The messages are one session's, oldest first."""
    threads: list[Thread] = []
    for exchange in _exchanges(messages):
        if threads and _follows_on(exchange, threads[-1]):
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


def _follows_on(exchange: Sequence[Record], thread: Thread) -> bool:
    prompt = exchange[0].content[:1_000]
    said = Said(exchange[0], speech.of_user(prompt))
    words = speech.stems(prompt)
    if speech.objects(prompt):
        return True
    if _disputes(said) and not words.isdisjoint(speech.stems(" ".join(m.content[:1_000] for m in thread.messages))):
        return True
    if said.only("task", "rule").sentences:
        return False
    if len(words) < _FEWEST_WORDS or len(prompt.split()) <= _FEWEST_WORDS or _REFERS_BACK.match(prompt):
        return not said.only("question").sentences or not _OPEN_QUESTION.match(prompt)
    before = thread.messages[-1]
    if before.role == "user":
        return False
    last = Said(before, speech.of_model(_readable(before)))
    if last.only("finding", "statement").sentences and any(speech.takes_back(a.content[:200]) for a in exchange[1:2]):
        return True
    # It reports on what the model has just explained.
    return not said.only("question").sentences and not words.isdisjoint(speech.stems(last.only("finding").text))


def _disputes(said: Said) -> bool:
    return speech.objects(said.record.content) or speech.recurs(said.only("statement").text)


def _telling(said: Said, words: int) -> Said:
    return Said(said.record, [sentence for sentence in said.sentences if len(speech.stems(sentence.text)) >= words])


def _readable(message: Record) -> str:
    content = message.content
    if len(content) <= _READ_CHARS:
        return content
    return f"{content[: _READ_CHARS // 2]}\n{content[-_READ_CHARS // 2 :]}"
