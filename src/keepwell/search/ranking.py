"""From candidates to hits, best first, by a weighted sum of signals. `docs/search.md` describes each."""

import json
import math
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from keepwell.search import relevance, timing
from keepwell.search.arrays import Rows, Scores, best, dot
from keepwell.search.candidates import Candidates
from keepwell.search.hits import Match
from keepwell.storage.index.features import DAY, Voice
from keepwell.storage.index.snapshot import Snapshot

_FULL_LENGTH_WORDS = 50
_FEEDBACK_PASSAGES = 5
_SHORT_QUERY = 4
_WITHOUT_VECTOR = 4
_WORDS_IN_SESSION = 0.5
_STILL_HOLDS = 0.8
_SOON_DAYS, _AHEAD = 400, 1.5
# So that whatever a listing covers has a fair score.
_IN_LISTING = 2


def meaning(found: Candidates) -> Scores:
    return found.meaning


def cues(found: Candidates) -> Scores:
    """How much closer its topic and cues are to the query than its text is."""
    return np.maximum(found.label_meaning - found.meaning, 0)


def keywords(found: Candidates) -> Scores:
    """Where there is no vector, the words count for more."""
    return found.keyword_scores * np.where(found.has_vector, 1, _WITHOUT_VECTOR)


def identifier(found: Candidates) -> Scores:
    """The share of the query's paths, codes and numbers that the passage spells exactly."""
    share: Scores = found.holds_identifier.sum(axis=0) / max(len(found.holds_identifier), 1)
    return share


def answer(found: Candidates) -> Scores:
    """A reply seldom repeats the words of its question, so it inherits how well the question just before matches."""
    scores: Scores = found.around.before * found.view.features["asks"][found.before]
    return scores


def window(found: Candidates) -> Scores:
    return _words_within(found, 2)


def stretch(found: Candidates) -> Scores:
    """People stay on a subject for some turns, all the more when their messages are short."""
    return _words_within(found, 5)


def _words_within(found: Candidates, turns: int) -> Scores:
    """How much of the query is said within so many turns either way."""
    held = found.keywords.held[found.rows]
    for links in found.view.neighbours():
        rows = found.rows
        for _ in range(turns):
            rows = links.take(rows)
            held |= found.keywords.held.take(rows)
    return found.keywords.coverage(found.rows, held)


def session_meaning(found: Candidates) -> Scores:
    """The best match in the same session. Memories without one share it with those of the same moment."""
    places = np.sort(found.groups).searchsorted(found.groups)
    peaks = np.full(len(places), -1.0, np.float32)
    # A turn has `window` and `stretch` for the words around it, and a fact has only this.
    words = _WORDS_IN_SESSION * keywords(found) * (found.voices == Voice.FACT)
    np.maximum.at(peaks, places, (found.meaning + words).astype(np.float32))
    return peaks[places]


def feedback(found: Candidates) -> Scores:
    """Closeness to the best few matches, which say what the query means in the namespace's own words."""
    if found.centred is None:
        return np.zeros(len(found.rows))
    # Near-copies count once.
    top = best(found.meaning + 0.3 * found.keyword_scores - (found.copies_before > 0), _FEEDBACK_PASSAGES)
    scores = dot(found.centred, found.centred[top].sum(axis=0))
    scores[top] -= 1
    scores -= (found.copies_before > 0) * 0.9
    return scores * found.has_vector / _FEEDBACK_PASSAGES


def near_copy(found: Candidates) -> Scores:
    """A few of a crowd of near-copies say all that the rest do."""
    scores: Scores = np.clip(found.copies_before - 1, 0, 3) / 3
    return scores


def commonplace(found: Candidates) -> Scores:
    """Closeness to every other candidate, which marks a passage that would match anything."""
    if found.vectors is None:
        return np.zeros(len(found.rows))
    return dot(found.vectors, found.vectors.mean(axis=0))


def author(found: Candidates) -> Scores:
    """The query names who said it, or for a memory with no author, the name that it starts with."""
    return found.is_by_term.any(axis=0).astype(float)


def substance(found: Candidates) -> Scores:
    """A short remark seldom holds the answer."""
    length: Scores = np.log(np.clip(found.features["words"], 4, _FULL_LENGTH_WORDS) / _FULL_LENGTH_WORDS) / 3
    return length


def personal(found: Candidates) -> Scores:
    """The speaker talks about themselves."""
    return found.features["is_personal"].astype(float)


def time_words(found: Candidates) -> Scores:
    """Words such as "last week" mark the report of an event, which matters most to a query that asks when."""
    return np.where(found.features["tells_time"], 1 if found.query.asks_when else 0.2, 0.0)


def speaker(found: Candidates) -> Scores:
    """What each kind of passage starts with. An assistant's answers rank lower, unless the query asks what it said."""
    if found.query.asks_assistant:
        return np.where(found.voices == Voice.ASSISTANT, 0.0, 1.0)
    return np.ones(len(found.rows))


def likeness(found: Candidates) -> Scores:
    """As `meaning`, with nothing taken out, which serves better where a namespace has little in common."""
    return found.centred_cosines


def following(found: Candidates) -> Scores:
    """How well the turn after it matches, which often takes it up."""
    return found.around.after


def opening(found: Candidates) -> Scores:
    """People start a conversation with their news."""
    scores: Scores = (found.before == 0).astype(float)
    return scores


def preference(found: Candidates) -> Scores:
    """Preferences and rules bear on a request to do something, more than on a question of fact."""
    scores: Scores = found.features["is_preference"] * float(not found.query.asks_fact and len(found.query.terms) > 2)
    return scores


def later_part(found: Candidates) -> Scores:
    """A long turn has many passages, and so more chances of an accidental match."""
    return (found.features["part"] > 0).astype(float)


def recency(found: Candidates) -> Scores:
    """Of facts that match alike, the later is likelier to hold now."""
    query = found.query
    if query.asks_past or query.periods:
        return np.zeros(len(found.rows))
    moments = np.maximum(found.features["known_at"], found.features["confirmed_at"])
    scores: Scores = -np.minimum((moments.max() - moments) / (365 * DAY), 1) * (2 if query.asks_now else 1)
    return scores


def date(found: Candidates) -> Scores:
    """A long request only mentions a day in passing, so for a fact it then counts for less."""
    is_in_passing = (found.voices == Voice.FACT) & found.query.looks_ahead
    scores: Scores = found.date_fit * np.where(is_in_passing, _focus(found), 1)
    if found.query.names_past and not (found.is_listing or found.query.asks_events):
        # A state holds beyond the day on which it was stated.
        holds = (
            found.features["is_state"]
            & ~found.features["is_event"]
            & (found.features["known_at"] < found.periods[0].end.timestamp())
        )
        scores = np.maximum(scores, _STILL_HOLDS * holds)
    return scores


def outlook(found: Candidates) -> Scores:
    """What is over ranks lower. For a query that looks ahead, what is to come ranks higher, the soonest first."""
    query = found.query
    if found.is_listing and query.looks_ahead:
        return _IN_LISTING + timing.soonness(found.features, found.periods[0], query)
    if query.asks_past or query.names_past or np.isnan(found.features["first_day"]).all():
        return np.zeros(len(found.rows))
    # A day that the text only names may as well have begun something.
    behind = timing.is_behind(found.features, query.now) * np.where(
        found.features["is_stated"] | query.looks_ahead, 1, 0.4
    )
    scores: Scores = -0.25 * behind
    if query.looks_ahead or query.asks_now or query.is_about_now:
        days = found.days_ahead
        pending = np.nan_to_num(0.5 + 0.5 * _SOON_DAYS / (_SOON_DAYS + days))
        pending *= np.where(found.features["repeats"], 0.6, 1) * _focus(found)
        scores = pending * (_AHEAD if query.looks_ahead and not query.periods else 0.3) - behind
    return scores


def _focus(found: Candidates) -> float:
    return min(1.0, _SHORT_QUERY / max(len(found.query.terms), 1)) ** 2


def tie_break(found: Candidates) -> Scores:
    """Importance and age, too weak to do more than settle near ties."""
    moments = np.maximum(found.features["occurred_at"], found.features["confirmed_at"])
    years_older = (moments.max() - moments) / (365 * DAY)
    scores: Scores = found.features["importance"] + 0.3 / (1 + years_older)
    return scores


SIGNALS: dict[str, Callable[[Candidates], Scores]] = {
    signal.__name__: signal
    for signal in (
        *(speaker, meaning, likeness, cues, keywords, identifier, feedback, near_copy, commonplace, author),
        *(answer, following, window, stretch, session_meaning),
        *(substance, personal, later_part),
        *(opening, preference),
        *(date, time_words, outlook, recency, tie_break),
    )
}

# One weight for each `Voice`: a fact, a turn between people, and a user's and an assistant's turn in a chat. A zero
# means that the signal is not for that voice. `benchmarks/signals.py` fits the others, but for those in SET_BY_HAND.
WEIGHTS_FILE = Path(__file__).with_name("weights.json")
WEIGHTS: dict[str, list[float]] = json.loads(WEIGHTS_FILE.read_bytes())
RERANKER_WEIGHT = 0.5
# Published data has too few cases of these. Fitted, `substance` would put a long note far above a terse fact.
SET_BY_HAND = (
    *("speaker", "cues", "identifier", "near_copy", "substance", "preference"),
    *("date", "outlook", "recency", "tie_break"),
)


# When nothing seems to fit, the best few long passages get a second look. Any sentence may match by accident.
_LONG_CHARS, _BORDERLINE, _CHANCE_MARGIN = 400, 2, 0.05
# With no topic to match, only these tell one memory of a period from another.
_FOR_LISTINGS = ("speaker", "date", "outlook", "substance", "personal", "tie_break")


class Ranking(NamedTuple):
    """What each signal gives each candidate, and which of them have anything to do with the query."""

    found: Candidates
    # One row for each signal.
    shares: Scores
    totals: Scores
    is_match: NDArray[np.bool_]
    is_shown: NDArray[np.bool_]

    @property
    def is_crowded(self) -> bool:
        """So many candidates are worth showing that more would be found by looking further."""
        return self.found.is_thinned or bool(np.count_nonzero(self.is_shown) >= self.found.per_source // 2)

    def best(self, among: NDArray[np.bool_] | None = None) -> Rows:
        """The place of each memory's best passage, best first."""
        features = self.found.features
        places = np.arange(len(features)) if among is None else np.flatnonzero(among)
        # Rounded, so that the order does not hang on the order in which a mean was summed.
        totals = self.totals[places].round(4)
        order = places[np.lexsort((-features["ordinal"][places], -totals))]
        _, firsts = np.unique(features["ref"][order], return_index=True)
        return order[np.sort(firsts)]

    def borderline(self, snapshot: Snapshot) -> list[Match]:
        """The best long passages, each with the bar that one of its sentences must reach."""
        features = self.found.features
        is_long = (features["end"] - features["start"] >= _LONG_CHARS) | (features["part"] > 0)
        hits = self.hits(snapshot, self.best(is_long)[:_BORDERLINE])
        for hit in hits:
            hit.sentence_threshold = relevance.bar(self.found) + _CHANCE_MARGIN
        return hits

    def hits(self, snapshot: Snapshot, places: Rows, *, lead_ins: bool = False) -> list[Match]:
        found = self.found
        closeness = relevance.closeness(found)
        hits = hits_at(snapshot, found, found.rows[places])
        shares, holds = self.shares[:, places].T.tolist(), found.holds_term[:, places].T.tolist()
        for hit, place, own_shares, own_terms in zip(hits, places.tolist(), shares, holds, strict=True):
            hit.shares = dict(zip(SIGNALS, own_shares, strict=True))
            hit.terms = frozenset(term for term, is_held in zip(found.query.terms, own_terms, strict=True) if is_held)
            hit.cosine, hit.closeness = float(found.cosines[place]), float(closeness[place])
            hit.is_match = bool(self.is_match[place])
            if found.vectors is not None and found.has_vector[place]:
                hit.vector = found.vectors[place]
            if lead_ins and found.before[place]:
                hit.lead_in = hits_at(snapshot, found, found.before[[place]])[0].passage
        return hits


def rank(found: Candidates) -> Ranking:
    shares = np.zeros((len(SIGNALS), len(found.rows)))
    if not len(found.rows):
        return Ranking(found, shares, np.zeros(0), np.zeros(0, bool), np.zeros(0, bool))
    weights = np.array([WEIGHTS[name] for name in SIGNALS])
    is_used = np.count_nonzero(weights[:, np.bincount(found.voices).nonzero()[0]], axis=1)
    names: Container[str] = SIGNALS
    if found.is_listing:
        names = ("outlook",) if found.query.looks_ahead else _FOR_LISTINGS
    for place, (name, signal) in enumerate(SIGNALS.items()):
        if is_used[place] and name in names:
            shares[place] = signal(found)
    shares *= weights.take(found.voices, axis=1)
    is_match = relevance.plain_matches(found, relevance.closeness(found))
    is_shown = relevance.worth_showing(found, relevance.matches(found))
    return Ranking(found, shares, shares.sum(axis=0), is_match, is_shown)


def hits_at(snapshot: Snapshot, found: Candidates, rows: Rows) -> list[Match]:
    """Hits with no score yet."""
    features = found.view.features.take(rows)
    records = snapshot.bodies(features["ref"].tolist())
    columns = [features[name].tolist() for name in ("ref", "ordinal", "start", "end", "voice", "first_day")]
    hits = []
    for row, ref, ordinal, start, end, voice, first_day in zip(rows.tolist(), *columns, strict=True):
        hit = Match(snapshot.namespace, records[ref], ordinal, row, (start, end), dict.fromkeys(SIGNALS, 0.0))
        hit.is_turn, hit.has_days = voice != Voice.FACT, not math.isnan(first_day)
        hit.passed = hit.record.has_ended(found.query.now)
        hits.append(hit)
    return hits
