"""Storing extracted facts: each once, and in place of the one that it makes outdated."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from keepwell.model import Filters, Record
from keepwell.operations import records
from keepwell.results import Fields
from keepwell.storage.draft import Draft

# A person has one of each of these at a time, so a new one replaces the last.
_ONE_AT_A_TIME = ("The user's name is ", "The user lives in ")


class Fact(NamedTuple):
    content: str
    importance: float
    category: str
    source: str
    tags: tuple[str, ...] = ()
    author: str | None = None
    occurred_at: datetime | None = None
    supersedes: str | None = None
    is_guess: bool = False
    topic: str | None = None
    cues: tuple[str, ...] = ()
    pinned: bool | None = None


def keep_all(draft: Draft, facts: Sequence[Fact], session: str | None) -> list[Fields]:
    filters = (Filters(kinds=("long_term",), tags=t, unexpired_at=draft.now) for t in {f.tags for f in facts} if t)
    earlier = {
        _subject(record): record
        for chosen in filters
        for record in draft.snapshot.select(chosen)
        if record.written_by == draft.by
    }
    kept: dict[str, Fields] = {}
    for fact in facts:
        shown: Fields = {"content": fact.content, "importance": fact.importance, "category": fact.category}
        if fact.topic:
            shown["topic"] = fact.topic
        known = earlier.get(_subject(fact)) if fact.tags else None
        if known and known.content == fact.content:
            kept.setdefault(known.id, {"id": known.id, **shown, "created": False})
        elif not (known and fact.is_guess):
            record, created = _add(draft, fact, session)
            outdated = known.id if known else fact.supersedes
            old = draft.get(outdated) if outdated != record.id and outdated else None
            # What a colleague said of themselves is not this speaker's to replace.
            if outdated and old and old.written_by in (None, draft.by):
                draft.hide(outdated, "superseded", successor=record.id)
                kept.pop(outdated, None)
                shown["supersedes"] = outdated
            earlier[_subject(record)] = record
            kept.setdefault(record.id, {"id": record.id, **shown, "created": created})
    return list(kept.values())


def _subject(fact: Fact | Record) -> tuple[str | None, str]:
    """What two facts share when the later is a repeat or a new version of the earlier."""
    return fact.author, next((start for start in _ONE_AT_A_TIME if fact.content.startswith(start)), fact.content)


def _add(draft: Draft, fact: Fact, session: str | None) -> records.Added:
    names = ("importance", "category", "source", "tags", "author", "occurred_at", "topic", "cues", "pinned")
    fields = records.stored_fields(**{name: getattr(fact, name) for name in names}, session=session)
    return records.add(draft, "long_term", fact.content, fields)
