"""Finding what in a namespace wants settling: secrets, conflicts, duplicates and plans that have passed."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from keepwell import credentials, text
from keepwell.keys import compact_json
from keepwell.model import Filters, Record
from keepwell.results import Brief, Call, Finding
from keepwell.search import timing
from keepwell.search.facts import Facts
from keepwell.search.versions.lineup import Lineup
from keepwell.storage.index.snapshot import Snapshot

Kind = Literal["secret", "conflict", "duplicate", "passed"]
KINDS: tuple[Kind, ...] = ("secret", "conflict", "duplicate", "passed")
# Each fact is compared with every other, so the time grows with the square of this.
MOST_FACTS = 20_000
_EXCERPT = 200
_LONGEST_REWRITTEN = 1_000


class Found(NamedTuple):
    kind: Kind
    # Of two, the second is the one to keep.
    records: tuple[Record, ...]
    reason: str

    @property
    def place(self) -> tuple[int, str]:
        """Where it stands in the list, whichever others have been settled."""
        return KINDS.index(self.kind), self.records[0].id

    def shown(self) -> Finding:
        call = self._call()
        arguments = ", ".join(f"{name}={compact_json(value)}" for name, value in call["arguments"].items())
        return {
            "kind": self.kind,
            "ids": [record.id for record in self.records],
            "reason": self.reason,
            "suggestion": f"{call['tool']}({arguments})",
            "calls": [call],
            "memories": [_brief(record) for record in self.records],
        }

    def _call(self) -> Call:
        first, kept = self.records[0], self.records[-1]
        if self.kind == "passed":
            return {"tool": "update_memory", "arguments": {"id": first.id, "memory_type": "episodic"}}
        if self.kind != "secret":
            return {"tool": "update_memory", "arguments": {"id": kept.id, "supersedes": first.id}}
        fields = without_secrets(first)
        if fields is None:
            return {"tool": "delete_memory", "arguments": {"id": first.id}}
        return {"tool": "update_memory", "arguments": {"id": first.id, **fields}}


def among_facts(facts: Facts, now: datetime) -> tuple[list[Found], int]:
    """The findings, and how many older facts were not looked at."""
    rows = facts.newest(MOST_FACTS)
    if not len(rows):
        return [], 0
    lineup = facts.lineup(rows)
    found = {item.records[0].id: item for item in _passed(lineup, now)}
    # One finding is enough for a memory, and the later kinds say more.
    found |= {item.records[0].id: item for item in _pairs(lineup)}
    return list(found.values()), len(facts.rows) - len(rows)


def secrets(snapshot: Snapshot) -> list[Found]:
    reason = (
        "It seems to hold a credential. Its history keeps that after this call; to destroy it, use delete_memory "
        "with erase, which cannot be undone."
    )
    return [Found("secret", (record,), reason) for record in snapshot.stream(Filters()) if secret_fields(record)]


def without_secrets(record: Record) -> dict[str, Any] | None:
    """The fields to replace, or None if it is better deleted."""
    fields = secret_fields(record)
    is_rewritable = fields.keys() <= {"content", "source"} and record.kind != "entity"
    left = text.content_words(fields.get("content", record.content).replace(credentials.MARK, ""))
    if is_rewritable and len(left) > 3 and len(compact_json(fields)) <= _LONGEST_REWRITTEN:
        return fields
    return None


def secret_fields(record: Record) -> dict[str, str]:
    """Those that hold a credential, each without it."""
    texts = {"content": record.content, "source": record.source or "", "metadata": compact_json(record.metadata)}
    fields = {}
    for name, value in texts.items():
        # What has been taken out already must not count again.
        parts = value.split(credentials.MARK)
        cleaned = [credentials.removed(part) for part in parts] if len(value) > 2 else parts
        if cleaned != parts:
            fields[name] = credentials.MARK.join(cleaned)
    return fields


def _pairs(lineup: Lineup) -> Iterator[Found]:
    places = list(range(len(lineup.rows)))
    for place, link in enumerate(lineup.current_versions(places)):
        if link:
            records = lineup.statement(place).record, lineup.statement(link.place).record
            verb = "seems to replace" if link.is_sure else "may replace"
            yield Found("conflict", records, f"The later, {records[1].id}, {verb} {records[0].id}.")
    for earlier, later in lineup.repeats.items():
        first, second = lineup.statement(earlier), lineup.statement(later)
        # The same thing can happen twice, and two people can each say it of themselves.
        are_events = first.record.kind == "episodic" and first.record.occurred_at != second.record.occurred_at
        if are_events or first.record.written_by != second.record.written_by or not first.is_as_full_as(second):
            continue
        if len(first.stems) > len(second.stems):
            first, second = second, first
        yield Found(
            "duplicate", (first.record, second.record), f"{second.record.id} says all that {first.record.id} does."
        )


def _passed(lineup: Lineup, now: datetime) -> Iterator[Found]:
    is_open = timing.has_passed(lineup.traits, now) & ~lineup.traits["is_event"]
    for place in np.flatnonzero(is_open).tolist():
        last_day = np.datetime64(int(lineup.traits["day_after"][place]) - 1, "D")
        reason = f"Its time ended on {last_day}. As an episode it can still be found."
        yield Found("passed", (lineup.statement(place).record,), reason)


def _brief(record: Record) -> Brief:
    return {"id": record.id, "content": text.shorten(credentials.removed(record.content), _EXCERPT)}
