"""The memories that a new one may update or contradict."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell import text
from keepwell.model import Record
from keepwell.providers.embedding import Embedding
from keepwell.search.arrays import Rows, Scores, best, distinct, dot
from keepwell.search.vectors import FACTS, LABELS, VectorTable
from keepwell.search.versions import evidence
from keepwell.search.versions.evidence import ENOUGH_TO_MARK
from keepwell.search.versions.lineup import Lineup
from keepwell.search.versions.marking import true_at
from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot

_MOST = 3
_COMPARED = 20
_CLOSE_COSINE, _SHARED_WORDS = 0.55, 0.4
# The writer can judge, so a remote chance is worth showing.
_WORTH_NAMING = 0.06
_TERMS_LOOKED_UP = 16


class Lookalike(NamedTuple):
    record: Record
    # The new memory seems to replace it, and searches will say so.
    is_outdated: bool
    # It is a fact that was stated after this one, which has been stored again.
    is_later: bool


def find(snapshot: Snapshot, view: View, record: Record, embedding: Embedding | None, now: datetime) -> list[Lookalike]:
    """Those that it likeliest replaces, then those closest to it."""
    own = view.rows_of(np.array(snapshot.passages_of(record.id), np.int64))
    if not own.any():
        return []
    row = int(own[view.families[own] != LABELS][0])
    others = view.allowed(snapshot, true_at(now, None)).copy()
    others[own] = False
    table = embedding and view.load_vectors(snapshot, embedding.fingerprint, embedding.dimensions)
    if embedding and table and table.present[row]:
        nearest = _nearest(view, table, others, [row, row - 1] if view.traits["has_label"][row] else [row])
        cosines = dot(table.unit(nearest), table.unit(np.array([row]))[0]) * embedding.gain + embedding.offset
        alike = _ranked(nearest, cosines, _CLOSE_COSINE)
    else:
        nearest, shares = _sharing_words(snapshot, view, others, record)
        alike = _ranked(nearest, shares, _SHARED_WORDS)

    found: dict[int, bool] = {}
    later_refs = []
    if view.families[row] == FACTS:
        traits = view.traits[nearest]
        facts = nearest[(view.families[nearest] == FACTS) & (traits["part"] == 0) & ~traits["is_entity"]]
        lineup = Lineup(snapshot, view, table or None, np.append(facts, row), now)
        own_place = lineup.places[row]
        later_refs = lineup.traits["ref"][own_place + 1 :].tolist()
        for _, place, pair in lineup.pairs([own_place]):
            if evidence.confidence(pair) >= _WORTH_NAMING:
                found[int(lineup.traits["ref"][place])] = False
        for place, confidence in lineup.earlier_versions(own_place):
            if confidence >= _WORTH_NAMING:
                found[int(lineup.traits["ref"][place])] = confidence >= ENOUGH_TO_MARK
    for ref in view.traits["ref"][alike].tolist():
        found.setdefault(ref, False)
    records = {ref: snapshot.body(ref) for ref in list(found)[:_MOST]}
    return [Lookalike(other, found[ref], ref in later_refs) for ref, other in records.items() if other]


def _nearest(view: View, table: VectorTable, others: NDArray[np.bool_], own: list[int]) -> Rows:
    found = []
    for vector in table.unit(np.array(own)):
        rows = table.shortlist(vector, others, _COMPARED)
        found.append(rows[best(table.products(rows, vector), _COMPARED)])
    rows = np.concatenate(found)
    return distinct(rows + (view.families[rows] == LABELS))


def _sharing_words(snapshot: Snapshot, view: View, others: NDArray[np.bool_], record: Record) -> tuple[Rows, Scores]:
    """The rows with the most of its words, each with the share of the longer text's words that are in both."""
    own = list(dict.fromkeys(text.content_words(record.content[: text.PASSAGE_WIDTH])))
    overlap = np.zeros(len(others))
    for term in [*text.content_words(record.topic or ""), *own][:_TERMS_LOOKED_UP]:
        overlap[view.matching(snapshot, term)] += 1
    sharing = np.flatnonzero(others & (overlap > 0))
    rows = sharing[best(overlap[sharing], _COMPARED)]
    shares = []
    for ref, start, end in view.traits[["ref", "start", "end"]][rows].tolist():
        other = snapshot.body(ref)
        theirs = set(text.content_words(other.content[start:end] if other else ""))
        shares.append(len(theirs.intersection(own)) / max(len(own), len(theirs), 1))
    return rows, np.array(shares)


def _ranked(rows: Rows, scores: Scores, least: float) -> Rows:
    order = np.argsort(-scores, kind="stable")
    return rows[order[scores[order] >= least]]
