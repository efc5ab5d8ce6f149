"""The question that a store asks: the current facts nearest to a new one, for its writer to judge."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from keepwell import times
from keepwell.facts import schedule, similarity, verdicts
from keepwell.facts.similarity import FactSet
from keepwell.keys import folded
from keepwell.language import text
from keepwell.model import Record
from keepwell.operations import records
from keepwell.providers.ports import Vectors
from keepwell.results import Similar
from keepwell.search.arrays import Rows, best, distinct
from keepwell.search.engine import SearchEngine
from keepwell.search.vectors import LABELS, VectorTable
from keepwell.search.view import View
from keepwell.storage.index import features
from keepwell.storage.index.snapshot import Snapshot

_MOST = 3
_COMPARED = 20
# The likeness that the nearest needs, and the others. These show about one line a store.
_WORTH_ASKING, _ALSO_WORTH_ASKING = 0.24, 0.32
_NEAR_TOPIC = 0.33
_TERMS_LOOKED_UP = 16
# Observations have no vectors of their own, so only those of a few passages are embedded and compared.
_ENTITY_PASSAGES, _OBSERVATIONS = 3, 24


@dataclass
class Nearest:
    # Each with its likeness.
    facts: list[tuple[float, Record]] = field(default_factory=list)
    # The topics in use that are nearest to it, if its own is new.
    topics: list[str] = field(default_factory=list)
    # One of the facts like it was stated after it.
    is_overtaken: bool = False
    observations: list[Record] = field(default_factory=list)

    def similar(self, record: Record) -> list[Similar]:
        """Those of the three nearest that are worth a question and have not been judged."""
        nearest = sorted(self.facts, key=lambda fact: -fact[0])[:_MOST]
        floors = [_WORTH_ASKING, *[_ALSO_WORTH_ASKING] * _MOST]
        close = [other for (likeness, other), floor in zip(nearest, floors, strict=False) if likeness >= floor]
        return [shown(other) for other in close if not similarity.are_judged(record, other)]


async def find(engine: SearchEngine, namespace: str, record: Record) -> Nearest:
    """Embed a memory that was just stored, and find the facts that it may replace."""
    await engine.embed_newest(namespace)
    # Messages and passing notes are often alike, and replace nothing.
    if features.voice_of(record) != features.Voice.FACT or record.kind == "short_term":
        return Nearest()
    nearest = await engine.read_view(namespace, partial(_nearest, record, times.now()), caught_up_to=0)
    if nearest.observations:
        vectors = await engine.embed_if_loaded([observation.content for observation in nearest.observations])
        await engine.read_view(namespace, partial(_add_observations, record, nearest, vectors), caught_up_to=0)
    return nearest


def shown(record: Record) -> Similar:
    brief = records.brief(record)
    similar: Similar = {"id": brief["id"], "content": brief["content"], "occurred_at": times.show(record.occurred_at)}
    fields = record.as_dict(("topic", "pinned", "written_by", "starts_at", "ends_at", "repeats"))
    similar.update(cast(Similar, fields))
    day = schedule.names_day(record, times.now())
    if day:
        similar["names_day"] = day
    return similar


def question(id: str) -> str:
    return f"Call update_memory on {id} with supersedes for any of these that it replaces, also_true for the others."


def _nearest(record: Record, now: datetime, snapshot: Snapshot, view: View, table: VectorTable | None) -> Nearest:
    row = view.first_row(snapshot, record.id)
    if not row:
        return Nearest()
    if table and not table.present[row]:
        table = None
    others = similarity.current_rows(snapshot, view, now, ended_by=min(record.known_at, now))
    others[row] = False
    rows = _by_meaning(view, table, others, row) if table else _by_words(snapshot, view, others, record, _COMPARED)
    facts = FactSet(snapshot, view, table, np.append(rows, row), now)
    own = facts.places[int(view.features["ordinal"][row])]
    scores = facts.likeness([own])[0]
    nearest = Nearest(observations=_near_observations(snapshot, view, table, record, row))
    for place in np.argsort(-scores)[: 2 * _MOST].tolist():
        if scores[place] < _WORTH_ASKING:
            break
        other = facts.record(place)
        strength = facts.strength(place, own, float(scores[place]))
        nearest.is_overtaken |= strength >= _WORTH_ASKING and place > own
        nearest.facts.append((strength, other))
        if scores[place] >= _NEAR_TOPIC and other.topic and other.topic not in nearest.topics:
            nearest.topics.append(other.topic)
    is_in_use = folded(record.topic or "") in map(folded, nearest.topics)
    nearest.topics = [] if is_in_use else nearest.topics[:_MOST]
    return nearest


def _add_observations(
    record: Record, nearest: Nearest, vectors: Vectors | None, snapshot: Snapshot, view: View, table: VectorTable | None
) -> None:
    row = view.first_row(snapshot, record.id)
    if not row:
        return
    own = FactSet(snapshot, view, table, np.array([row]), times.now())
    scores = own.likeness_to([observation.content for observation in nearest.observations], vectors)[:, 0]
    scores = scores - similarity.by_chance(view)
    places = [place for place in best(scores, _MOST).tolist() if scores[place] >= _WORTH_ASKING]
    found = verdicts.dated(snapshot, [nearest.observations[place] for place in places])
    nearest.facts += zip(scores[places].tolist(), found, strict=True)


def _by_meaning(view: View, table: VectorTable, others: NDArray[np.bool_], row: int) -> Rows:
    found = [table.closest(table.unit(np.array([row]))[0], others, _COMPARED)]
    if view.features["has_label"][row]:
        labels = np.roll(others, -1) & (view.families == LABELS)
        found.append(table.closest(table.unit(np.array([row - 1]))[0], labels, _COMPARED) + 1)
    return distinct(np.concatenate(found))


def _by_words(snapshot: Snapshot, view: View, others: NDArray[np.bool_], record: Record, count: int) -> Rows:
    terms = text.content_words(f"{record.topic or ''} {record.content[: text.PASSAGE_WIDTH]}")
    overlap = np.zeros(len(others))
    for term in list(dict.fromkeys(terms))[:_TERMS_LOOKED_UP]:
        rows = view.matching(snapshot, term)
        overlap[rows] += 1 / np.log(2 + len(rows))
    sharing = np.flatnonzero(others & (overlap > 0))
    return sharing[best(overlap[sharing], count)]


def _near_observations(
    snapshot: Snapshot, view: View, table: VectorTable | None, record: Record, row: int
) -> list[Record]:
    if not view.has_entities:
        return []
    entities = view.alive & ~view.superseded & view.features["is_entity"]
    rows = _by_words(snapshot, view, entities, record, _ENTITY_PASSAGES)
    if table:
        rows = np.union1d(rows, table.closest(table.unit(np.array([row]))[0], entities, _ENTITY_PASSAGES))
    found = {}
    for ref, start, end in view.features[["ref", "start", "end"]][rows].tolist():
        entity = snapshot.body(ref)
        for observation in verdicts.of_entity(entity, (start, end)) if entity else ():
            found[observation.id] = observation
    own = set(text.content_words(record.content))
    by_shared_words = sorted(found.values(), key=lambda other: -len(own & set(text.content_words(other.content))))
    return by_shared_words[:_OBSERVATIONS]
