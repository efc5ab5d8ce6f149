"""Weighing whether a later fact replaces an earlier one."""

import math
from collections.abc import Callable
from typing import NamedTuple

from keepwell import text
from keepwell.model import Record
from keepwell.search.versions.statements import Statement

# Order freely, and mark with care.
ENOUGH_TO_ORDER, ENOUGH_TO_MARK = 0.25, 0.55
_VITAL, _CAUTION = 0.9, 4
_PLAIN_SIGNS = ("same_slot", "one_gap", "denies", "name_changed", "are_plans")


class Pair(NamedTuple):
    earlier: Statement
    later: Statement
    # The cosines of their texts and of their labels, once what all facts have in common is taken out.
    text: float
    label: float
    # How much more alike the two are than the later is to any other earlier fact, and the earlier to any other later.
    lead_of_earlier: float
    lead_of_later: float
    are_plans: bool
    # The earlier was a plan, and over before the later was told.
    was_over: bool
    # Whether few facts hold a word, and whether so many do that it tells none from another.
    is_rare: Callable[[str], bool]
    is_everywhere: Callable[[str], bool]


def confidence(pair: Pair) -> float:
    """From 0 to 1."""
    earlier, later = pair.earlier.record, pair.later.record
    # "I prefer tabs" and a colleague's "I prefer spaces" are both true.
    if (earlier.written_by, earlier.author) != (later.written_by, later.author) and _speak_of_themselves(pair):
        return 0.0
    found = evidence(pair)
    chance = 1 / (1 + math.exp(-sum(WEIGHTS[name] * value for name, value in found.items())))
    # A second allergy does not outdate the first, however alike the two are.
    if found["adds"] or found["open_ended"] or found["are_events"]:
        return min(chance, ENOUGH_TO_ORDER - 0.01)
    is_plain = found.get("topics_fit") == 2 or any(found[name] for name in _PLAIN_SIGNS)
    if is_vital(earlier) and not is_plain:
        return min(chance**_CAUTION, ENOUGH_TO_MARK - 0.01)
    return chance


def is_vital(fact: Record) -> bool:
    """To take it for outdated does harm, so a word of change nearby is not enough."""
    return fact.pinned or fact.importance >= _VITAL or "allerg" in fact.content[:300].lower()


def evidence(pair: Pair) -> dict[str, float]:
    """What speaks for or against it, by the names of `WEIGHTS`."""
    earlier, later = pair.earlier, pair.later
    are_labelled = all(side.topic or side.cues for side in (earlier, later))
    changed_names = later.changed_words and later.changed_words & earlier.capitalised & later.capitalised
    alike = max(pair.text, pair.label * are_labelled, 0)
    denies = later.denies != earlier.denies and 3 * len(earlier.stems & later.stems) >= 2 * len(earlier.stems)
    is_steady = not (later.changes or denies)
    gaps = later.gaps_from(earlier)
    others = _are_about_others(pair)
    found = {
        "base": 1,
        "text": pair.text,
        "labelled": are_labelled,
        "label": pair.label * are_labelled,
        "lead_of_earlier": max(-0.2, min(pair.lead_of_earlier, 0.15)) * 5,
        "lead_of_later": max(-0.2, min(pair.lead_of_later, 0.15)) * 5,
        "changes": later.changes,
        "changes_alike": later.changes * min(alike, 0.5) * 2,
        "hints": (later.hints_at_change and not later.changes) * min(alike, 0.5) * 2,
        "denies": denies,
        "name_changed": any(map(pair.is_rare, changed_names)),
        "other_number": any(not values & later.numbers.get(word, values) for word, values in earlier.numbers.items()),
        "same_slot": bool(earlier.slots & later.slots) and not others,
        "about_others": others,
        "one_gap": gaps == 1 and not others,
        "parallel": gaps > 1 and is_steady,
        "adds": later.adds and is_steady,
        "open_ended": earlier.is_open_ended and later.is_open_ended and is_steady and _is_other_item(pair),
        "was_guess": earlier.guesses,
        "was_event": earlier.is_event,
        "are_events": earlier.is_event and later.is_event and not pair.are_plans,
        "are_plans": pair.are_plans and not pair.was_over,
        "is_episode": later.record.kind == "episodic" and earlier.record.kind != "episodic",
    }
    return {name: float(value) for name, value in (found | _topic_evidence(pair)).items()}


def _topic_evidence(pair: Pair) -> dict[str, float]:
    earlier, later = pair.earlier, pair.later
    first, second = (side.topic_without(pair.is_everywhere) for side in (earlier, later))
    # What one's topic lacks may be among its cues or in its text.
    own, other = first - second - later.cues - later.stems, second - first - earlier.cues - earlier.stems
    if not (first and second):
        return {"topic_fits": bool(second) and not other}
    return {
        "topic_words": len(first & second) / len(first | second),
        "topics_fit": (not own) + (not other),
        # "Staging port" and "production port": each text holds its own topic's qualifier, and not the other's.
        "qualified_topics": bool(own & earlier.stems) and bool(other & later.stems),
    }


def _is_other_item(pair: Pair) -> bool:
    """Not so if only an amount differs, as with a new dose."""
    return any(word.isalpha() for word in pair.earlier.stems - pair.later.stems) and not (
        pair.earlier.numbers.keys() & pair.later.numbers.keys() and _share_a_rare_word(pair)
    )


def _share_a_rare_word(pair: Pair) -> bool:
    shared = set(pair.earlier.words) & set(pair.later.words) - text.STOP_WORDS - pair.earlier.numbers.keys()
    return any(len(word) > 6 and pair.is_rare(word) for word in shared)


def _are_about_others(pair: Pair) -> bool:
    (name, relative), (later_name, later_relative) = pair.earlier.subject, pair.later.subject
    if later_name in pair.earlier.words and later_name != name:
        return False
    if relative != later_relative:
        return relative not in pair.later.words and later_relative not in pair.earlier.words
    if name == later_name or name in pair.later.words:
        return False
    are_people = bool(pair.earlier.slots & pair.later.slots) or pair.earlier.words[1:3] == pair.later.words[1:3]
    # A person is often called by name in one memory, and the user in the next.
    is_user = bool(name) != bool(later_name) and pair.is_everywhere(name or later_name)
    return are_people and not is_user


def _speak_of_themselves(pair: Pair) -> bool:
    return all(side.words[:1] in (["i"], ["my"]) or "user" in side.words[:2] for side in (pair.earlier, pair.later))


# Fitted by `benchmarks/versions.py`.
WEIGHTS: dict[str, float] = {
    "base": -4.87,
    "text": 1.45,
    "labelled": -0.92,
    "label": 0.87,
    "lead_of_earlier": 2.34,
    "lead_of_later": 0.69,
    "changes": 1.85,
    "changes_alike": 2.91,
    "hints": 3.2,
    "denies": 0.36,
    "name_changed": 1.48,
    "other_number": 1.14,
    "same_slot": 3.15,
    "about_others": -0.96,
    "one_gap": 2.86,
    "parallel": -2.84,
    "adds": -0.26,
    "open_ended": -3.81,
    "was_guess": 1.59,
    "was_event": -2.16,
    "are_events": -1.43,
    "are_plans": 0.95,
    "is_episode": -1.56,
    "topic_fits": 0.2,
    "topic_words": -1.82,
    "topics_fit": 1.49,
    "qualified_topics": -1.21,
}
