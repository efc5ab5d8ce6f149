"""Gathering what to tell: each thing once, cut to its point, within a budget of tokens."""

from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from keepwell import text, times
from keepwell.hooks import recall_speech as speech
from keepwell.hooks.recall_history import History, Point
from keepwell.hooks.recall_speech import Sentence
from keepwell.model import Record
from keepwell.prompts.context import estimate_tokens
from keepwell.results import Result

Section = Literal["project", "user", "stopped", "undone", "relevant"]

_CONTENT_CHARS, _REQUEST_CHARS = 400, 100
# For a line's date, speaker and id.
_FRAME_TOKENS = 12
# A message that has no more than this share of its words to add has been told already.
_NEW_SHARE = 0.4


class Reminder(TypedDict):
    id: str
    section: Section
    content: str
    occurred_at: str
    updated_at: str
    # It is something that was left to do.
    is_open: NotRequired[bool]
    # Who said it, or wrote it with a token.
    speaker: NotRequired[str]
    # The request that it answers.
    request: NotRequired[str]


class Recalled(Result):
    namespace: str
    reminders: list[Reminder]


class Reminders:
    def __init__(self, tokens: int, history: History, prompt: str = "") -> None:
        self._tokens = self._tokens_left = tokens
        self._history = history
        self._asked = speech.stems(prompt)
        self._chosen: dict[tuple[str, bool], Reminder] = {}
        self._words: list[frozenset[str]] = []

    def add_facts(
        self, section: Section, facts: Iterable[Record], most: int, *, share: float = 1, passage: str = ""
    ) -> None:
        """Up to `most`, in up to that share of the budget. Each comes with any correction, or not at all."""
        floor = max(self._tokens_left - share * self._tokens, 0)
        for fact in list(facts)[:most]:
            reminders = [_reminder(section, fact, passage or fact.content)]
            if (fact.id, False) in self._chosen or self._tokens_left - _cost(reminders) < floor:
                continue
            reminders += [self._of_point(section, point) for point in self._history.after_fact(fact)]
            if _cost(reminders) <= self._tokens_left:
                self._take(reminders)

    def add_points(self, section: Section, points: Iterable[Point], most: int) -> None:
        """Up to `most`, leaving out those that add little to the prompt or to what is chosen already."""
        for point in points:
            if most <= 0:
                return
            reminder = self._of_point(section, point)
            words = speech.stems(reminder["content"])
            is_known = any(len(words - other) <= _NEW_SHARE * len(words) for other in self._words)
            is_new = _key(reminder) not in self._chosen and not is_known and not words <= self._asked
            if is_new and _cost([reminder]) <= self._tokens_left:
                self._take([reminder])
                most -= 1

    def as_result(self, namespace: str) -> Recalled:
        return {"status": "ok", "namespace": namespace, "reminders": list(self._chosen.values())}

    def _take(self, reminders: list[Reminder]) -> None:
        self._tokens_left -= _cost(reminders)
        for reminder in reminders:
            self._chosen.setdefault(_key(reminder), reminder)
            self._words.append(speech.stems(reminder["content"]))

    def _of_point(self, section: Section, point: Point) -> Reminder:
        """A long answer is cut to the sentences that explain, correct, or speak of what was asked."""
        asked = self._asked
        if point.request:
            asked |= speech.stems(point.request.text)

        def weight(sentence: Sentence) -> float:
            explains = sentence.kind == "finding" or speech.takes_back(sentence.text)
            return 2 * explains - (sentence.kind == "report") + min(len(asked & speech.stems(sentence.text)), 3) / 2

        kept: set[Sentence] = set()
        room = _CONTENT_CHARS
        for sentence in sorted(point.said.sentences, key=weight, reverse=True):
            if len(sentence.text) < room or not kept:
                kept.add(sentence)
                room -= len(sentence.text) + 1
        parts = [sentence.text for sentence in point.said.sentences if sentence in kept]
        reminder = _reminder(section, point.said.record, _joined(parts))
        if point.said.only("open").sentences or section == "undone":
            reminder["is_open"] = True
        if point.request:
            reminder["request"] = text.shorten(point.request.text, _REQUEST_CHARS)
        return reminder


def _joined(parts: list[str]) -> str:
    """The items of a list have no full stops."""
    ended = [f"{part};" if part[-1] not in ".!?:;。" else part for part in parts[:-1]]
    return " ".join([*ended, parts[-1]])


def _reminder(section: Section, record: Record, content: str) -> Reminder:
    reminder = Reminder(
        id=record.id,
        section=section,
        content=text.shorten(content, _CONTENT_CHARS if record.role else text.PASSAGE_WIDTH),
        occurred_at=times.show(record.occurred_at),
        updated_at=times.show(record.updated_at),
    )
    speaker = record.written_by or record.author or record.role
    if speaker:
        reminder["speaker"] = speaker
    return reminder


def _key(reminder: Reminder) -> tuple[str, bool]:
    # One message may say both what was found and what is left.
    return reminder["id"], "is_open" in reminder


def _cost(reminders: Iterable[Reminder]) -> int:
    return sum(_FRAME_TOKENS + estimate_tokens(each["content"] + each.get("request", "")) for each in reminders)
