"""Whether a candidate has anything to do with the query at all. Ranking only says which comes first."""

import numpy as np
from numpy.typing import NDArray

from keepwell import credentials
from keepwell.language import text
from keepwell.search import timing
from keepwell.search.arrays import Scores, is_among
from keepwell.search.candidates import Candidates
from keepwell.search.vectors import TURNS
from keepwell.storage.index.features import Voice

# The cosine, on the default model's scale, that shows a namespace to hold a topic, by its number of passages.
# The more there are, the closer the nearest unrelated one comes.
_BARS = {5: 0.19, 30: 0.27, 500: 0.33, 10_000: 0.38}
# A query that names someone or somewhere that no memory names is probably about something else.
_UNKNOWN_NAME = 0.08
# A long request is about several things, so nothing comes as close to it. A short query is about one, and a namespace
# that holds many memories would have a word for it.
_SHORT_QUERY, _LONG_QUERY = 4, 0.04
# A request to do something seldom names the fact that bears on it.
_REQUEST = 0.08
_MANY, _UNKNOWN_WORDS = 60, 0.03
# How much sharing all the query's words counts for, beside the cosine.
_WORDS_BONUS = 0.3
# Once the namespace is known to hold the topic, weaker matches are worth showing too.
_WORTH_SHOWING, _SOME_WORDS = 0.2, 0.3
_FOR_A_SENTENCE, _SENTENCE_TERMS, _SHORT_FACT_WORDS = 0.15, 3, 40
_PLAINLY = 0.45
_IN_PERIOD, _CLOSE_IN_PERIOD = 0.5, 0.17


def bar(found: Candidates) -> float:
    """The closeness that shows the namespace to know something of the query."""
    by_size = float(np.interp(np.log(found.view.count), np.log(list(_BARS)), list(_BARS.values())))
    found_bar = by_size * _strictness(found) + _UNKNOWN_NAME * _has_unknown_name(found)
    if len(found.query.terms) > _SHORT_QUERY:
        is_about_facts = not found.query.asks_fact and found.view.counts[TURNS] == 0
        return found_bar - _LONG_QUERY - _REQUEST * is_about_facts
    if found.view.count > _MANY and found.share_of_words.max(initial=0) < _SOME_WORDS:
        return found_bar + _UNKNOWN_WORDS
    return found_bar


def closeness(found: Candidates) -> Scores:
    """The cosine to the query, on the default model's scale, plus a bonus for sharing its words."""
    return found.cosines + _WORDS_BONUS * found.share_of_words**2


def matches(found: Candidates) -> NDArray[np.bool_]:
    """Those that show the namespace to know something of the query."""
    if found.is_listing:
        return np.zeros(len(found.rows), bool)
    close = closeness(found)
    return _is_literal_match(found) | _is_time_match(found, close) | (close >= bar(found))


def plain_matches(found: Candidates, close: Scores) -> NDArray[np.bool_]:
    """Those that the query is plainly about. A date or a faint likeness is not enough to be shown a credential."""
    if found.is_listing:
        return np.zeros(len(found.rows), bool)
    # A person's name brings all that is known of them close, so the query must then ask for the credential too.
    if found.query.names and not credentials.are_mentioned(found.query.text):
        return _is_literal_match(found)
    return _is_literal_match(found) | (close >= _PLAINLY)


def worth_showing(found: Candidates, certain: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """All False when the namespace knows nothing of the query."""
    if found.is_listing:
        return np.ones(len(found.rows), bool)
    if not certain.any():
        return certain
    words = found.share_of_words
    close = found.centred_cosines + _WORDS_BONUS * words**2
    shown: NDArray[np.bool_] = certain | (close >= _least_shown(found)) | (words >= _SOME_WORDS)
    # The turns around a match give it its sense.
    context = np.concatenate([found.before[shown], found.after[shown]])
    return shown | is_among(found.rows, np.sort(context))


def _least_shown(found: Candidates) -> Scores:
    """A fact that bears on a whole sentence is only a little like it. A long text is that much like anything."""
    features = found.features
    is_short_fact = (found.voices == Voice.FACT) & (features["part"] == 0) & (features["words"] <= _SHORT_FACT_WORDS)
    return np.where(is_short_fact & (len(found.query.terms) >= _SENTENCE_TERMS), _FOR_A_SENTENCE, _WORTH_SHOWING)


def _strictness(found: Candidates) -> float:
    return found.vector.embedding.strictness if found.vector else 1.0


def _has_unknown_name(found: Candidates) -> bool:
    is_known = np.array([len(rows) > 0 for rows in found.keywords.postings], bool) | found.is_by_term.any(axis=1)
    known = {term for term, is_held in zip(found.query.terms, is_known, strict=True) if is_held}
    return bool(found.query.names) and found.query.names.isdisjoint(known)


def _is_time_match(found: Candidates, close: Scores) -> NDArray[np.bool_]:
    """A date is enough by itself, except "today" and the like: every new memory is dated today."""
    is_close = close >= _CLOSE_IN_PERIOD * _strictness(found)
    matches: NDArray[np.bool_] = found.date_fit >= _IN_PERIOD
    if found.query.is_about_now:
        matches &= is_close
    if found.query.asks_now:
        matches |= timing.is_under_way(found.features, found.query.now) & is_close
    if found.query.looks_ahead:
        matches |= ~np.isnan(found.days_ahead) & is_close
    return matches & (not _has_unknown_name(found))


def _is_literal_match(found: Candidates) -> NDArray[np.bool_]:
    """Matches that the model cannot be trusted to see."""
    unspaced = [text.is_unspaced(term) for term in found.query.terms]
    shares_characters = found.holds_term[np.array(unspaced, bool)].any(axis=0)
    without_vector = ~found.has_vector & found.holds_term.any(axis=0)
    has_every_word = found.share_of_words > 0.99
    literal: NDArray[np.bool_] = (
        found.holds_identifier.any(axis=0) | shares_characters | without_vector | has_every_word
    )
    return literal
