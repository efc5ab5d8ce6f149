"""A session as records: its messages, its summary, a mark of when it was saved, and copies of the buffer."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from difflib import SequenceMatcher

from keepwell import limits, times
from keepwell.details import SavedItem
from keepwell.errors import NotFound
from keepwell.keys import digest
from keepwell.memory import records
from keepwell.memory.arguments import Message
from keepwell.model import Filters, Record
from keepwell.results import Fields, Session
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

SUMMARY_CATEGORY = "session_summary"
_LEAST_RESENT = 3
# A float holds the last moment of the year 9999 only as the first of the next.
_LATEST = datetime(9999, 12, 31, tzinfo=UTC).timestamp()
_Said = tuple[str | None, str]


def messages_of(snapshot: Snapshot, session: str) -> list[Record]:
    return list(snapshot.select(Filters(session=session, messages_only=True, unexpired_at=times.now())))


def summaries_of(snapshot: Snapshot, session: str | None) -> list[Record]:
    """Oldest first."""
    return list(snapshot.select(Filters(kinds=("long_term",), session=session, category=SUMMARY_CATEGORY)))


def saved_with(snapshot: Snapshot, session: str, *kinds: str) -> list[Record]:
    return list(snapshot.select(Filters(kinds=kinds, session=session)))


def require(snapshot: Snapshot, session: str) -> None:
    has_messages = snapshot.ids(Filters(session=session, messages_only=True), limit=1)
    if not (has_messages or saved_with(snapshot, session, "session") or summaries_of(snapshot, session)):
        raise NotFound(f"There is no session called {session}; list_sessions shows them.")


def listed(snapshot: Snapshot) -> list[Session]:
    """Newest first."""
    summaries = {record.session: record for record in summaries_of(snapshot, None)}
    sessions = []
    for name, at in snapshot.sessions(SUMMARY_CATEGORY):
        session: Session = {"session": name, "saved_at": times.show(datetime.fromtimestamp(min(at, _LATEST), UTC))}
        summary = summaries.get(name)
        if summary:
            session["summary"], session["topics"] = summary.content, list(summary.tags)
        sessions.append(session)
    return sessions


def append(draft: Draft, session: str, messages: Sequence[Message]) -> int:
    """Returns how many were new."""
    added = 0
    for message in messages:
        fields = records.stored_fields(author=message.get("author"), occurred_at=message.get("occurred_at"))
        fields |= {"session": session, "role": message["role"].lower()}
        added += records.add(draft, "episodic", message["content"], fields).created
    return added


def unsaved(stored: Sequence[Record], given: Sequence[Message]) -> list[Message]:
    """What a history adds to the stored one. Callers pass all they have, so it may start with the stored end."""
    old = [(record.role, record.content) for record in stored if record.role != "system"]
    turns = [place for place, message in enumerate(given) if message["role"].lower() != "system"]
    new = [(given[place]["role"].lower(), given[place]["content"]) for place in turns]
    overlap = _stored_already(old, new)
    known = {record.content for record in stored if record.role == "system"}
    repeated = set(turns[:overlap]) | {
        place
        for place, message in enumerate(given)
        if message["role"].lower() == "system" and message["content"] in known
    }
    return [message for place, message in enumerate(given) if place not in repeated]


def _stored_already(old: Sequence[_Said], new: Sequence[_Said]) -> int:
    """How many of the first `new` messages are stored, or were until they were deleted."""
    overlap = next((size for size in range(min(len(old), len(new)), 0, -1) if old[-size:] == new[:size]), 0)
    # Other messages may have been added since, and some in the middle deleted. A short match may be chance.
    matched, end, resumes_at = 0, 0, None
    for start, given, size in SequenceMatcher(None, old[-2 * limits.BATCH_ITEMS :], new, False).get_matching_blocks():
        is_continuation = given == end or (start == resumes_at and given - end <= matched)
        if not size or not is_continuation:
            break
        matched, end, resumes_at = matched + size, given + size, start + size
    return max(overlap, end if matched >= _LEAST_RESENT else 0)


def trimmed(messages: Sequence[Record], most: int) -> list[Record]:
    others = [record.id for record in messages if record.role != "system"]
    room = max(most - (len(messages) - len(others)), 0)
    dropped = set(others[: max(len(others) - room, 0)])
    return [record for record in messages if record.id not in dropped]


def shown(message: Record) -> Fields:
    fields = {"role": message.role, "content": message.content, "id": message.id}
    return (
        fields
        | {"occurred_at": times.show(message.occurred_at)}
        | ({"author": message.author} if message.author else {})
    )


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
        item = replace(copy, id=copy.id.partition("~")[0], kind="short_term", session=origin, details=None)
        is_settled = any(last.shown or last.successor for last in snapshot.revisions(item.id)[-1:])
        if not is_settled and not any(snapshot.with_key(item.key)):
            missing.append(item)
    return missing
