"""Which facts a new conversation needs most, and under which heading."""

import math
import re
from collections.abc import Iterable

from keepwell import credentials
from keepwell.language import english
from keepwell.model import Record
from keepwell.search.versions.evidence import is_vital
from keepwell.search.versions.marking import Fact

# How many facts are weighed, beyond those that are pinned.
CONSIDERED = 200
# More than a briefing shows of one memory.
_CHECKED_CHARS = 2_000
PINNED, ABOUT, STANDING, COMING, OTHER = (
    "Pinned",
    "Important facts about the user",
    "Preferences and rules",
    "Coming up",
    "Important facts",
)
_IDENTITY = re.compile(
    r"(?:the user|user|i|my|[a-z]+)(?:['’]s)?(?: \w+)? (?:is|am|are) (?:an?|called|named|from|\d+)\b|"
    r".*\b(?:allerg|diagnos)"
)
# The days within which something to come counts for this much.
_NEWEST, _DOUBT = 0.1, 0.7
_URGENCY = ((0, 0.22), (7, 0.18), (45, 0.08))


def heading(fact: Fact) -> str:
    if fact.record.pinned:
        return PINNED
    if fact.days_ahead is not None:
        return COMING
    if _tells_identity(fact):
        return ABOUT
    if fact.is_standing:
        return STANDING
    return OTHER


def may_be_volunteered(record: Record) -> bool:
    """A credential is told only to a search for it, unless it is pinned."""
    return record.pinned or not credentials.are_in(record.content[:_CHECKED_CHARS])


def by_worth(facts: Iterable[Fact]) -> list[Fact]:
    """Those that hold now, the most needed first. The current version of a pinned fact is as good as pinned."""
    facts = [fact for fact in facts if may_be_volunteered(fact.record)]
    facts.sort(key=lambda fact: fact.record.confirmed_at or fact.record.known_at)
    heirs: dict[str, float] = {}
    for fact in facts:
        if fact.outdated_by:
            heirs[fact.outdated_by] = max(heirs.get(fact.outdated_by, 0), fact.record.importance + fact.record.pinned)
    worths = {}
    for number, fact in enumerate(facts):
        is_doubtful = fact.later_version and not is_vital(fact.record)
        is_episode = fact.record.kind != "long_term" and not fact.record.pinned and fact.days_ahead is None
        if not (fact.outdated_by or fact.passed or is_doubtful or (is_episode and fact.record.id not in heirs)):
            base = max(fact.record.importance + 2 * fact.record.pinned, heirs.get(fact.record.id, 0))
            worths[number] = base + _bonus(fact) + _NEWEST * number / len(facts)
            if not is_vital(fact.record):
                worths[number] -= _DOUBT * math.sqrt(fact.doubt)
    return [facts[number] for number in sorted(worths, key=lambda number: -worths[number])]


def of_user(facts: Iterable[Fact], caller: str | None) -> list[Fact]:
    """As `by_worth`, with who the user is first and what colleagues wrote last."""
    order = (PINNED, ABOUT, STANDING, OTHER, COMING)
    return sorted(
        by_worth(facts), key=lambda fact: (fact.record.written_by not in (None, caller), order.index(heading(fact)))
    )


def _bonus(fact: Fact) -> float:
    if fact.days_ahead is not None:
        return next((bonus for days, bonus in _URGENCY if fact.days_ahead <= days), 0)
    return 0.09 * (_tells_identity(fact) or fact.is_standing)


def _tells_identity(fact: Fact) -> bool:
    start = fact.record.content[:200].lower()
    return bool(_IDENTITY.match(start) or english.slots(start))
