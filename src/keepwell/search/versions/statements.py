"""A fact as words, for comparing it with another."""

from collections.abc import Callable
from difflib import SequenceMatcher
from functools import cached_property

from keepwell import lazy, text
from keepwell.language import english
from keepwell.model import Record

_READ_CHARS = 500
_WORDS_COMPARED = 60
_ENDING = lazy.pattern(r"(?<=\w{3})(?:ing|ed|ers?|es|s|e)$")
_CAPITALISED = lazy.pattern(r"\b[A-Z][\w-]+")
_INNER_NAME = lazy.pattern(r"(?<=[\w,] )[A-Z][\w-]+")
_SUBJECT = lazy.pattern(
    r"(?:(?:[Tt]he )?[Uu]ser|My|I|([A-Z]\w+))(?:['’]s)? (?:\w+ )??"
    r"(wife|husband|partner|son|daughter|mother|father|mum|mom|dad|sister|brother|friend|colleague|boss|neighbou?r|"
    r"grand\w+|aunt|uncle|cousin|cat|dog)?\b"
)
# Any number of things can follow these.
_OPEN_ENDED = lazy.pattern(
    r"\b(?:likes?|loves?|enjoys?|hates?|dislikes?|allerg\w+|intolerant|speaks?|knows?|plays?|owns?|learning|interested|"
    r"collects?|volunteers?|member|visited|read|afraid|avoids?|cannot|never|always|supports?|"
    r"ha(?:s|ve) (?:an?|two|three)|takes?|keeps?|grows?)\b"
)
_PAST_TENSE = lazy.pattern(
    r"(?:\S+ ){0,3}?(?<!is )(?<!are )(?:went|had|was|were|bought|saw|met|ran|took|made|won|came|ate|flew|drove|sang|"
    r"swam|spoke|wrote|spent|[a-z]{2,}[^e\W]ed)\b"
)
_NUMBER = lazy.pattern(r"(\b[a-z]+ |[$£€]|\b)(\d[\d.,:]*\d|\d)(?= ?([a-z]+|%|))")
_IDLE = frozenset(("the", "a", "an", "user", "s", "i", "my", "is", "am", "are", "that"))
_GENERAL = frozenset(("user", "current", "the", "statu", "preferenc", "info", "detail"))


def stems(words: str) -> list[str]:
    return [_ENDING.sub("", word) for word in text.content_words(words)]


class Statement:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._content = record.content[:_READ_CHARS]
        self._lower = self._content.lower()

    @cached_property
    def words(self) -> list[str]:
        return text.words(self._content)

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(_ENDING.sub("", word) for word in self.words if word not in text.STOP_WORDS) - _GENERAL

    @cached_property
    def topic(self) -> frozenset[str]:
        return frozenset(stems(self.record.topic or "")) - _GENERAL

    @cached_property
    def cues(self) -> frozenset[str]:
        return frozenset(stems(" ".join(self.record.cues)))

    @cached_property
    def capitalised(self) -> frozenset[str]:
        return frozenset(text.content_words(" ".join(_CAPITALISED.findall(self._content))))

    @cached_property
    def names(self) -> frozenset[str]:
        """The words that are capitalised where a sentence does not call for it."""
        return frozenset(text.content_words(" ".join(_INNER_NAME.findall(self._content))))

    @cached_property
    def subject(self) -> tuple[str, str]:
        """The word that it starts with, and the relative of theirs that it is about. Each is empty for the user."""
        found = _SUBJECT.match(self._content)
        if found is None:
            return "", ""
        return " ".join(text.content_words(found[1] or "")), found[2] or ""

    @cached_property
    def slots(self) -> frozenset[str]:
        return english.slots(self._lower)

    @cached_property
    def changes(self) -> bool:
        return bool(english.CHANGE.search(self._lower))

    @cached_property
    def hints_at_change(self) -> bool:
        return bool(english.HINT_OF_CHANGE.search(self._lower))

    @cached_property
    def changed_words(self) -> frozenset[str]:
        """Those next to a word of change, as "Jest" is in "Jest is gone"."""
        found: list[str] = []
        if not (self.changes or self.hints_at_change):
            return frozenset()
        for pattern in (english.CHANGE, english.HINT_OF_CHANGE):
            for match in pattern.finditer(self._lower):
                found += text.words(self._lower[: match.start()])[-2:] + text.words(self._lower[match.end() :])[:3]
        return frozenset(found)

    @cached_property
    def numbers(self) -> dict[str, set[str]]:
        """For each word or sign that stands next to a number, those numbers."""
        found: dict[str, set[str]] = {}
        for before, number, after in _NUMBER.findall(self._lower):
            for neighbour in {before.strip(), after} - text.STOP_WORDS - {""}:
                found.setdefault(neighbour, set()).add(number)
        return found

    @cached_property
    def adds(self) -> bool:
        return bool(english.ADDITION.search(self._lower))

    @cached_property
    def denies(self) -> bool:
        return bool(english.NEGATION.search(self._lower))

    @cached_property
    def guesses(self) -> bool:
        return bool(english.GUESS.search(self._lower))

    @cached_property
    def is_open_ended(self) -> bool:
        return bool(_OPEN_ENDED.search(self._lower))

    @cached_property
    def is_event(self) -> bool:
        """It tells what happened, which stays true."""
        is_told_as_past = self.record.kind == "episodic" or bool(_PAST_TENSE.match(self._lower))
        return is_told_as_past and not (self.changes or self.hints_at_change or self.guesses or self.slots)

    def topic_without(self, is_unwanted: Callable[[str], bool]) -> frozenset[str]:
        if not self.record.topic:
            return frozenset()
        unwanted = filter(is_unwanted, text.content_words(self.record.topic))
        return self.topic - set(stems(" ".join(unwanted))) or self.topic

    def restates(self, earlier: "Statement") -> bool:
        """It says all that the earlier one does, and nothing that turns it round."""
        if len(earlier.record.content) > _READ_CHARS:
            return self.record.content == earlier.record.content
        if not set(earlier.words) - _IDLE <= set(self.words):
            return False
        return self.denies == earlier.denies and self.changes <= earlier.changes and earlier.guesses <= self.guesses

    def is_as_full_as(self, other: "Statement") -> bool:
        """Neither has more than twice the other's words."""
        sizes = len(self.stems), len(other.stems)
        return max(sizes) <= 2 * min(sizes)

    def rewords(self, earlier: "Statement") -> bool:
        """Given that they mean much the same: it has the same names and numbers, and swaps no word for its opposite."""
        numbers = [{word for word in side.words if not word.isalpha()} for side in (self, earlier)]
        if numbers[0] != numbers[1] or len(self.words) == len(earlier.words) or self.subject != earlier.subject:
            return False
        if not (self.names <= earlier.capitalised and earlier.names <= self.capitalised):
            return False
        if self.denies != earlier.denies or self.changes != earlier.changes:
            return False
        is_swap = not (self.names or numbers[0]) and self.stems != earlier.stems and self.gaps_from(earlier)
        return not is_swap

    def gaps_from(self, earlier: "Statement") -> int:
        """If the two are one sentence with other words filled in, in how many places; else 0."""
        first, second = earlier.words[:_WORDS_COMPARED], self.words[:_WORDS_COMPARED]
        if 2 * len(set(first) & set(second)) < min(len(first), len(second)) or abs(len(first) - len(second)) > 4:
            return 0
        edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
        gaps = [edit for edit in edits if edit[0] == "replace"]
        kept = [word for tag, start, end, _, _ in edits if tag == "equal" for word in first[start:end]]
        if not set(kept) - text.STOP_WORDS - {"user"} or not gaps:
            return 0
        # A gap at the very start is another subject, and one after a single word a number in a series.
        _, start, end, other_start, other_end = gaps[0]
        # "Prefers short answers" and "prefers metric units" are about different things.
        is_other_matter = first[start - 1].startswith(("prefer", "want")) and end - start > 1
        # So are "the API returns JSON" and "the API needs a token", which fill the gap with things of two kinds.
        fillings = first[start:end], second[other_start:other_end]
        are_values = earlier._holds_value(fillings[0]) and self._holds_value(fillings[1])
        longest = max(map(len, fillings))
        is_other_matter |= not are_values and longest > 1 and len(kept) < 1.5 * longest
        return len(gaps) + (start < 2 or is_other_matter)

    def _holds_value(self, words: list[str]) -> bool:
        return any(word in self.capitalised or not word.isalpha() for word in words)
