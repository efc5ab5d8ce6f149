"""A memory that a search found, and the filters as they apply to one record."""

import math
from dataclasses import dataclass, field

from keepwell.keys import folded
from keepwell.model import Filters, Record
from keepwell.providers.ports import Vectors

# The total that gives a score of 0.5, and how far apart totals must be for their scores to differ clearly.
_MIDPOINT, _SPREAD = 4.0, 3.0


@dataclass(eq=False)
class Match:
    namespace: str
    record: Record
    ordinal: int
    # In its namespace's view.
    row: int
    # The part of the content that matched best.
    span: tuple[int, int]
    # What each signal added to the total.
    shares: dict[str, float]
    # The query's terms that the passage holds.
    terms: frozenset[str] = frozenset()
    # Its cosine to the query, on the default model's scale.
    cosine: float = 0.0
    # How sure it is that it bears on the query at all; `relevance.closeness` says how.
    closeness: float = 0.0
    vector: Vectors | None = field(default=None, repr=False)
    is_turn: bool = False
    # The turn before, which a reranker needs to understand a reply.
    lead_in: str = ""
    # Above 0 if nothing seemed to fit: the cosine that one of its sentences must reach for it to be shown.
    sentence_threshold: float = 0.0
    # The id of a later fact that is close to it, and that nobody has judged.
    later: str | None = None
    # A change that is announced to replace it.
    successor: Record | None = None
    # The hits that are read with it, just before it and just after.
    ahead: list["Match"] = field(default_factory=list, repr=False)
    behind: list["Match"] = field(default_factory=list, repr=False)
    # Its stated end is behind.
    passed: bool = False
    # Its text may name a day.
    has_days: bool = False
    # The query is plainly about it, where others are only worth showing.
    is_match: bool = False
    # The last memory that it superseded.
    replaces: Record | None = None

    @property
    def total(self) -> float:
        return sum(self.shares.values())

    @property
    def score(self) -> float:
        return 1 / (1 + math.exp((_MIDPOINT - self.total) / _SPREAD))

    @property
    def passage(self) -> str:
        return self.record.content[self.span[0] : self.span[1]]


def fits(record: Record | None, filters: Filters) -> bool:
    return record is not None and not unmet(record, filters)


def unmet(record: Record, filters: Filters) -> list[str]:
    """The names of the arguments whose filters leave this record out."""

    def differs(wanted: str | None, held: str | None) -> bool:
        return wanted is not None and folded(wanted) != folded(held or "")

    failures = {
        "memory_type": record.kind not in filters.kinds,
        "tags": not set(map(folded, filters.tags)) <= set(map(folded, record.tags)),
        "cues": not set(map(folded, filters.cues)) <= set(map(folded, record.cues)),
        "category": differs(filters.category, record.category),
        "author": differs(filters.author, record.author),
        "topic": differs(filters.topic, record.topic),
        "session": filters.session not in (None, record.session),
        "written_by": filters.written_by not in (None, record.written_by),
        "pinned": filters.pinned_only and not record.pinned,
        "since": filters.since and record.occurred_at < filters.since,
        "until": filters.until and record.occurred_at > filters.until,
        "min_quality": (record.quality or 0) < (filters.min_quality or 0),
        "include_expired": filters.unexpired_at and record.is_expired(filters.unexpired_at),
        "as_of": filters.known_by and record.known_at > filters.known_by,
    }
    return [name for name, has_failed in failures.items() if has_failed]
