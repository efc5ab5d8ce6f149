"""Storing extracted facts: each once. Only a model's word makes one replace another."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from keepwell.facts import verdicts
from keepwell.model import Filters
from keepwell.operations import records
from keepwell.results import Fields
from keepwell.storage.draft import Draft


class Fact(NamedTuple):
    content: str
    importance: float
    category: str
    source: str
    tags: tuple[str, ...] = ()
    author: str | None = None
    occurred_at: datetime | None = None
    supersedes: str | None = None
    topic: str | None = None
    cues: tuple[str, ...] = ()
    pinned: bool | None = None
    starts_at: str | None = None
    ends_at: str | None = None
    repeats: str | None = None


def keep_all(draft: Draft, facts: Sequence[Fact], session: str | None) -> list[Fields]:
    filters = (Filters(kinds=("long_term",), tags=t, unexpired_at=draft.now) for t in {f.tags for f in facts} if t)
    earlier = {
        (record.author, record.content): record
        for chosen in filters
        for record in draft.snapshot.select(chosen)
        if record.written_by == draft.by
    }
    kept: dict[str, Fields] = {}
    for fact in facts:
        shown: Fields = {"content": fact.content, "importance": fact.importance, "category": fact.category}
        if fact.topic:
            shown["topic"] = fact.topic
        known = earlier.get((fact.author, fact.content)) if fact.tags else None
        record, created = (known, False) if known else _add(draft, fact, session)
        old = draft.get(fact.supersedes) if fact.supersedes and fact.supersedes != record.id else None
        # What a colleague said of themselves is not this speaker's to replace.
        if old and old.written_by in (None, draft.by):
            verdicts.apply(draft, record, [old.id], ())
            kept.pop(old.id, None)
            shown["supersedes"] = old.id
        kept.setdefault(record.id, {"id": record.id, **shown, "created": created})
    return list(kept.values())


def _add(draft: Draft, fact: Fact, session: str | None) -> records.Added:
    names: tuple[str, ...] = (
        "importance",
        "category",
        "source",
        "tags",
        "author",
        "occurred_at",
        "topic",
        "cues",
        "pinned",
    )
    names += ("starts_at", "ends_at", "repeats")
    fields = records.stored_fields(**{name: getattr(fact, name) for name in names}, session=session)
    return records.add(draft, "long_term", fact.content, fields)
