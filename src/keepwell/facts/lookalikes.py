"""Telling a writer which memories a new one may replace, and what to do about them."""

from collections.abc import Sequence

from keepwell.model import Record
from keepwell.operations import records
from keepwell.results import Similar
from keepwell.search.similar import Lookalike
from keepwell.storage.draft import Draft


def shown(lookalike: Lookalike) -> Similar:
    brief = records.brief(lookalike.record)
    similar: Similar = {"id": brief["id"], "content": brief["content"]}
    if lookalike.record.topic:
        similar["topic"] = lookalike.record.topic
    return similar


def advice(id: str, similar: Sequence[Lookalike]) -> str:
    """The call that supersedes one of them. Empty if there is none."""
    if not similar:
        return ""
    outdated = [other.record.id for other in similar if other.is_outdated]
    call = f'update_memory(id="{id}", supersedes="{",".join(outdated) or similar[0].record.id}")'
    if outdated:
        return f"This seems to replace {' and '.join(outdated)}. If it does, call {call}."
    return f"If a similar memory is now outdated, supersede it, as in {call}; if both are true, do nothing."


def is_overtaken(record: Record, similar: Sequence[Lookalike]) -> bool:
    """Whether an undated fact has a lookalike that was stated after it."""
    if record.kind == "episodic" or record.occurred_at != record.created_at:
        return False
    return any(other.is_later for other in similar)


def confirm(draft: Draft, id: str) -> None:
    record = draft.get(id)
    # A colleague's memory is theirs to change.
    if record and record.written_by == draft.by:
        records.revise(draft, record, {"confirmed_at": draft.now})
