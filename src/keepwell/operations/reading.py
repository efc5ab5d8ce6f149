"""One memory whole: its marks, its history, and the messages around it."""

from functools import partial
from typing import cast

from keepwell import credentials, times
from keepwell.facts import observations, schedule
from keepwell.model import Record
from keepwell.operations import fitting, records
from keepwell.operations.arguments import Count, Name, Positive
from keepwell.operations.base import Base
from keepwell.operations.pages import Entry, Page
from keepwell.operations.past import history
from keepwell.operations.searching import holder_of
from keepwell.results import Fetched, Hit, Revised, add_notice
from keepwell.storage.index import passages as index
from keepwell.storage.index.snapshot import Revision, Snapshot

_MOST_AROUND = 100
# Past this much history, earlier revisions are shown by their start even if the caller sets no limit.
_HISTORY_CHARS = 400_000


async def get_memory(
    memory: Base, id: Name, *, around: Count = 0, max_chars: Positive | None = None, namespace: Name | None = None
) -> Fetched:
    """One memory with its history, even if it is deleted, and `around` messages on either side of it.

    `max_chars` cuts long texts to fit a reply of that size.
    """
    namespaces = memory.readable_namespaces(namespace)
    # A search shows memories from all of these, so their ids must work here.
    holder = await holder_of(memory, id, namespaces)
    result = await memory.store.read(holder, partial(_fetch, id=id, around=min(around, _MOST_AROUND)))
    if holder != namespaces[0]:
        result["memory"]["namespace"] = holder
    if max_chars:
        fitting.fit_memory("get_memory", result, max_chars)
    elif sum(len(entry["content"]) for entry in result["history"]) > _HISTORY_CHARS:
        fitting.shorten_all(result["history"], max(_HISTORY_CHARS // len(result["history"]), 80))
        add_notice(result, "The history is long, so revisions are shown by their start.")
    return cast(Fetched, credentials.Asked(result))


def _fetch(snapshot: Snapshot, id: str, around: int) -> Fetched:
    now = times.now()
    observation = observations.find(snapshot.get(observations.entity_id(id) or ""), id)
    if observation and not snapshot.get(id):
        # An observation is read with its entity.
        (id,) = observation.derived_from
    changes = history.lineage(snapshot, id)
    own = [revision for changed, revision in changes if changed == id]
    last = own[-1]
    record = next(revision.record for revision in reversed(own) if revision.record)
    revisions = [_revised(number, *change) for number, change in enumerate(changes, 1) if change[1].record]
    memory = records.whole(record) | schedule.marks(record, now) | {"deleted": not last.shown}
    successor = snapshot.announced().get(id)
    result: Fetched = {"status": "ok", "memory": memory, "history": revisions, "deleted": not last.shown}
    if last.successor:
        memory["superseded_by"] = memory["outdated_by"] = last.successor
        add_notice(result, f"This memory is deleted: {last.successor} superseded it.")
    elif not last.shown:
        reason = "" if last.change == "deleted" else f" ({last.change})"
        add_notice(result, f"This memory is deleted{reason}; update_memory with a revision brings it back.")
    elif successor and successor.has_started(now):
        memory["superseded_by"] = memory["outdated_by"] = successor.id
        add_notice(result, f"This memory no longer holds: {successor.id} superseded it on {successor.starts_at}.")
    elif successor:
        memory |= {"will_be_replaced_by": successor.id, "replaced_at": successor.starts_at}
    elif record.is_expired(now):
        add_notice(result, "This memory has expired.")
    if around and record.session:
        before, after = index.around(snapshot, record, around, now)
        result["before"], result["after"] = _as_hits(snapshot, before), _as_hits(snapshot, after)
    elif around:
        result["before"], result["after"] = [], []
        add_notice(result, "It belongs to no session, so there are no messages around it.")
    return result


def _revised(number: int, id: str, revision: Revision) -> Revised:
    assert revision.record
    content, at = revision.record.content, times.show(revision.at)
    revised: Revised = {"revision": number, "id": id, "content": content, "at": at, "change": revision.change}
    if revision.record.written_by:
        revised["written_by"] = revision.record.written_by
    if revision.by:
        revised["changed_by"] = revision.by
    if revision.via:
        revised["via"] = revision.via
    return revised


def _as_hits(snapshot: Snapshot, messages: list[Record]) -> list[Hit]:
    page = Page([Entry(snapshot.namespace, message, 0) for message in messages], [])
    return page.as_result(snapshot.namespace, len(messages), times.now(), whole=True, explain=False)["results"]
