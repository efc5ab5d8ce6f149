"""A session as records: its messages, its summary, a mark of when it was saved, and copies of the buffer."""

from collections.abc import Sequence
from dataclasses import replace

from keepwell import times
from keepwell.details import SavedItem
from keepwell.errors import NotFound
from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.operations import records
from keepwell.operations.arguments import Message
from keepwell.operations.selection import original_of
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

SUMMARY_CATEGORY = "session_summary"
FAILURE_CATEGORY = "command_failure"


def messages_of(snapshot: Snapshot, session: str) -> list[Record]:
    return list(snapshot.select(Filters(session=session, messages_only=True, unexpired_at=times.now())))


def summaries_of(snapshot: Snapshot, session: str | None) -> list[Record]:
    """The digests that capture made, then the summaries that someone wrote. A session shows its last."""
    filters = Filters(kinds=("episodic", "long_term"), session=session, category=SUMMARY_CATEGORY)
    return sorted(snapshot.select(filters), key=lambda record: record.kind == "long_term")


def saved_with(snapshot: Snapshot, session: str, *kinds: str) -> list[Record]:
    return list(snapshot.select(Filters(kinds=kinds, session=session)))


def require(snapshot: Snapshot, session: str) -> None:
    has_messages = snapshot.ids(Filters(session=session, messages_only=True), limit=1)
    if not (has_messages or saved_with(snapshot, session, "session") or summaries_of(snapshot, session)):
        raise NotFound(f"There is no session called {session}; list_sessions shows them.")


def append(draft: Draft, session: str, messages: Sequence[Message]) -> int:
    """Returns how many were new."""
    added = 0
    for message in messages:
        fields = records.stored_fields(author=message.get("author"), occurred_at=message.get("occurred_at"))
        fields |= {"session": session, "role": message["role"].lower()}
        added += records.add(draft, "episodic", message["content"], fields).created
    return added


def save_buffer(draft: Draft, session: str) -> int:
    """Mark the session as saved, with a copy of each short-term item. Returns how many there are."""
    mark = digest("session", session)[:11]
    draft.put(Record.new("session", session, draft.now, id=f"s{mark}", session=session))
    # A copy's id starts with its memory's, so that erasing the memory reaches it.
    copies = [
        replace(
            item,
            id=f"{item.id}~{mark}",
            kind="buffered",
            session=session,
            details=SavedItem(item.session),
            supersedes={},
        )
        for item in draft.snapshot.select(Filters(kinds=("short_term",)))
    ]
    earlier = {record.id: record for record in saved_with(draft.snapshot, session, "buffered")}
    for copy in copies:
        if earlier.pop(copy.id, None) != copy:
            draft.put(copy)
    for id in earlier:
        draft.hide(id)
    return len(copies)


def missing_from_buffer(snapshot: Snapshot, session: str) -> list[Record]:
    """The saved short-term items that have left the buffer, other than by promotion or for a newer version."""
    missing = []
    for copy in saved_with(snapshot, session, "buffered"):
        origin = copy.details_as(SavedItem).session
        item = replace(copy, id=original_of(copy.id), kind="short_term", session=origin, details=None)
        is_settled = any(last.shown or last.successor for last in snapshot.revisions(item.id)[-1:])
        if not is_settled and not any(snapshot.with_key(item.key)):
            missing.append(item)
    return missing
