"""Saying why a search found nothing, or did not find one memory."""

from difflib import get_close_matches

from keepwell import text
from keepwell.keys import compact_json, folded
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.operations import records
from keepwell.search.filtering import unmet
from keepwell.search.hits import Hit
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Snapshot

_VALUES_NAMED = 8
_SIGNALS_NAMED = 3
_FIELDS = {"tags": "tag", "category": "category", "author": "author", "session": "session", "topic": "topic"}


def narrows(filters: Filters) -> bool:
    """Whether the caller gave any filter."""
    return filters != unnarrowed(filters)


def unnarrowed(filters: Filters) -> Filters:
    return Filters(unexpired_at=filters.unexpired_at, known_by=filters.known_by, superseded_too=filters.superseded_too)


def to_blame(unfiltered: list[Record], filters: Filters) -> list[str]:
    """The fewest filters without which one of these memories would have been found."""
    return min((unmet(record, filters) for record in unfiltered), key=len, default=[])


def advice(snapshot: Snapshot, names: list[str], filters: Filters) -> str:
    """Names the filters, and for each the values in use that are closest to the one given."""
    sentences = [f"Without {' and '.join(names)} there would be results."]
    for name in filter(_FIELDS.__contains__, names):
        given = getattr(filters, name)
        in_use = index.values_in_use(snapshot, _FIELDS[name])
        close = []
        for value in [given] if isinstance(given, str) else given:
            close += get_close_matches(folded(value), in_use, cutoff=0.5)
        shown = [text.shorten(value, 60) for value in dict.fromkeys(close + in_use)][:_VALUES_NAMED]
        if shown:
            sentences.append(f"In use for {name}: {compact_json(shown)}.")
        else:
            sentences.append(f"No memory has a {_FIELDS[name]}.")
    return " ".join(sentences)


def kept_out(snapshot: Snapshot, id: str, filters: Filters) -> str | None:
    """Why the memory is not even ranked. Raises `NotFound` if this namespace has never had it."""
    record = snapshot.get(id)
    if record is None or record.kind not in MEMORY_TYPES:
        last = records.revisions(snapshot, id)[-1]
        if last.successor:
            return f"{id} was superseded by {last.successor}."
        return f"{id} was {last.change}."
    replaced = snapshot.replaced_on_schedule(filters.unexpired_at, filters.known_by) if filters.unexpired_at else {}
    if id in replaced:
        return f"{id} was superseded by {replaced[id].id}."
    names = unmet(record, filters)
    if names == ["include_expired"]:
        return f"{id} has expired; include_expired finds it."
    if names:
        return f"{id} is left out by {' and '.join(names)}."
    return None


def kept_down(id: str, shown: list[Hit], passing: list[Hit], every: list[Hit]) -> str:
    """`shown` is the page, `passing` all that the check for knowing nothing lets through, and `every` all."""
    ids = [hit.record.id for hit in passing]
    hit = next((hit for hit in [*passing, *every] if hit.record.id == id), None)
    if hit is None:
        return f"{id} is not among the {len(every):,} closest memories, by words or by meaning."
    marks = " Its time has passed." * hit.passed
    if id not in ids:
        words = f"shares only {', '.join(sorted(hit.terms))}" if hit.terms else "shares no word"
        return (
            f"{id} fails the check for relevance: it {words} with the query, and its closeness is "
            f"{hit.closeness:.2f}. min_score 0 shows it, and cues would help a query like this find it.{marks}"
        )
    place = ids.index(id) + 1
    if place == 1:
        return f"{id} is the best match, with the score {hit.score:.2f}.{marks}"
    rival = passing[0] if place <= len(shown) or not shown else shown[-1]
    gaps = sorted((hit.shares.get(name, 0) - share, name) for name, share in rival.shares.items())
    signals = ", ".join(f"{name} ({gap:+.2f})" for gap, name in gaps[:_SIGNALS_NAMED] if gap < 0)
    return f"{id} ranks {place}, with the score {hit.score:.2f}. It trails {rival.record.id} in {signals}.{marks}"
