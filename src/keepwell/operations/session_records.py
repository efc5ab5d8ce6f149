"""The records of a session: its messages, its summary, when it was saved, and its copies of short-term items.

Callers pass their whole history each time that they save, so this also works out which messages are new.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from keepwell import times
from keepwell.errors import NotFound
from keepwell.keys import digest
from keepwell.model import Filters, Record, SavedItem
from keepwell.operations import records
from keepwell.operations.arguments import Message
from keepwell.operations.selection import original_of
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

SUMMARY_CATEGORY = "session_summary"
FAILURE_CATEGORY = "command_failure"

RoleAndContent = tuple[str | None, str]
# Fewer different messages than this may match by chance.
_LEAST_RESENT = 3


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
    """Add messages to a session, and return how many were new."""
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


def unsaved(stored: Sequence[Record], given: Sequence[Message]) -> list[Message]:
    """The given messages that are not stored yet. The time taken is linear in the length of both lists."""
    old: list[RoleAndContent] = [(record.role, record.content) for record in stored if record.role != "system"]
    known = {record.content for record in stored if record.role == "system"}
    new: list[RoleAndContent] = []
    positions, repeated = [], set()
    for place, message in enumerate(given):
        role = message["role"].lower()
        if role != "system":
            positions.append(place)
            new.append((role, message["content"]))
        elif message["content"] in known:
            repeated.add(place)
    repeated.update(positions[: stored_already(old, new)])
    return [message for place, message in enumerate(given) if place not in repeated]


def stored_already(old: Sequence[RoleAndContent], new: Sequence[RoleAndContent]) -> int:
    """How many of the first `new` messages are stored, or were until they were deleted."""
    if not old or not new:
        return 0
    lengths = _prefix_lengths(old, new)
    longest = max(lengths)
    return max(lengths[-1], _matched_length(old, new, lengths.index(longest) + 1 - longest))


def _prefix_lengths(old: Sequence[RoleAndContent], new: Sequence[RoleAndContent]) -> list[int]:
    """For each old message, the longest start of `new` that ends with it. This is Knuth, Morris and Pratt's table."""
    joined = [*new, None, *old]
    lengths = [0]
    for message in joined[1:]:
        length = lengths[-1]
        while length and message != joined[length]:
            length = lengths[length - 1]
        lengths.append(length + (message == joined[length]))
    return lengths[len(new) + 1 :]


def _matched_length(old: Sequence[RoleAndContent], new: Sequence[RoleAndContent], start: int) -> int:
    """How many `new` messages match `old` from `start`, skipping any added to the store or deleted from it since."""
    in_old, in_new = _places(old), _places(new)
    matched: list[RoleAndContent] = []
    at_old, at_new = start, 0
    while at_old < len(old) and at_new < len(new):
        ways = []
        after_added = _next_place(in_old, new[at_new], at_old)
        if after_added is not None:
            ways.append((after_added, at_new))
        after_deleted = _next_place(in_new, old[at_old], at_new)
        if after_deleted is not None and after_deleted - at_new <= len(matched):
            ways.append((at_old, after_deleted))
        if not ways:
            break
        at_old, at_new = max(ways, key=lambda way: _run_length(old, new, *way))
        size = _run_length(old, new, at_old, at_new)
        matched += new[at_new : at_new + size]
        at_old, at_new = at_old + size, at_new + size
    return at_new if len(set(matched)) >= _LEAST_RESENT else 0


def _places(messages: Sequence[RoleAndContent]) -> dict[RoleAndContent, list[int]]:
    places: dict[RoleAndContent, list[int]] = {}
    for place, message in enumerate(messages):
        places.setdefault(message, []).append(place)
    return places


def _next_place(places: dict[RoleAndContent, list[int]], message: RoleAndContent, start: int) -> int | None:
    own = places.get(message, [])
    index = bisect_left(own, start)
    return own[index] if index < len(own) else None


def _run_length(old: Sequence[RoleAndContent], new: Sequence[RoleAndContent], at_old: int, at_new: int) -> int:
    size = 0
    while at_old + size < len(old) and at_new + size < len(new) and old[at_old + size] == new[at_new + size]:
        size += 1
    return size
