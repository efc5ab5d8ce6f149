"""From candidates to hits, best first."""

import math
from dataclasses import dataclass, field

import numpy as np

from keepwell.model import Record
from keepwell.providers.ports import Vectors
from keepwell.search.candidates import Candidates
from keepwell.search.relevance import bar, closeness, worth_showing
from keepwell.search.signals import SIGNALS, WEIGHTS
from keepwell.storage.index.snapshot import Snapshot

# The total that gives a score of 0.5, and how far apart totals must be for their scores to differ clearly.
_MIDPOINT, _SPREAD = 4.0, 3.0
# When nothing seems to fit, the best few long passages get a second look. Each sentence is a chance for a fluke.
_LONG_CHARS, _DOUBTFUL, _FLUKE_MARGIN = 400, 2, 0.05


@dataclass
class Hit:
    namespace: str
    record: Record
    ordinal: int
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
    doubt: float = 0.0

    @property
    def total(self) -> float:
        return sum(self.shares.values())

    @property
    def score(self) -> float:
        return 1 / (1 + math.exp((_MIDPOINT - self.total) / _SPREAD))

    @property
    def passage(self) -> str:
        return self.record.content[self.span[0] : self.span[1]]


def rank(snapshot: Snapshot, found: Candidates, count: int, *, keep_weak: bool, lead_ins: bool) -> list[Hit]:
    """The best passage of each of the `count` best memories."""
    if not len(found.rows):
        return []
    places = np.arange(len(found.rows)) if keep_weak else np.flatnonzero(worth_showing(found))
    doubt = 0.0
    if not len(places):
        places = np.flatnonzero(
            (found.traits["end"] - found.traits["start"] >= _LONG_CHARS) | (found.traits["part"] > 0)
        )
        count, doubt = _DOUBTFUL, bar(found) + _FLUKE_MARGIN
    if not len(places):
        return []
    shares = np.array([WEIGHTS[name] * signal(found) for name, signal in SIGNALS.items()])
    order = places[np.lexsort((-found.traits["ordinal"][places], -shares.sum(axis=0)[places]))]
    _, firsts = np.unique(found.traits["ref"][order], return_index=True)

    close = closeness(found)
    hits = []
    for place in order[np.sort(firsts)[:count]].tolist():
        traits = found.traits[place]
        record = snapshot.body(int(traits["ref"]))
        assert record is not None
        hits.append(
            Hit(
                namespace=snapshot.namespace,
                record=record,
                ordinal=int(traits["ordinal"]),
                span=(int(traits["start"]), int(traits["end"])),
                shares=dict(zip(SIGNALS, shares[:, place].tolist(), strict=True)),
                terms=frozenset(
                    t for t, held in zip(found.query.terms, found.holds_term[:, place], strict=True) if held
                ),
                cosine=float(found.cosines[place]),
                closeness=float(close[place]),
                vector=found.vectors[place] if found.vectors is not None and found.has_vector[place] else None,
                is_turn=bool(traits["is_turn"]),
                lead_in=_passage(snapshot, found, int(found.before[place])) if lead_ins else "",
                doubt=doubt,
            )
        )
    return hits


def _passage(snapshot: Snapshot, found: Candidates, row: int) -> str:
    traits = found.view.traits[row]
    record = snapshot.body(int(traits["ref"])) if row else None
    if record:
        return record.content[traits["start"] : traits["end"]]
    return ""
