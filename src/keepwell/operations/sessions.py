"""Conversations: their messages, their summaries, and the short-term buffer that is saved with them."""

import sys
from typing import TYPE_CHECKING

from keepwell import times
from keepwell.errors import NotFound, StoreUnavailable
from keepwell.model import Filters, Record
from keepwell.operations import paging, records, session_records, summaries
from keepwell.operations.arguments import Content, Messages, Name, Names, Positive
from keepwell.operations.deleting import delete_all
from keepwell.operations.summaries import SourcesChanged
from keepwell.results import (
    Deleted,
    Fields,
    MessagesAdded,
    Session,
    SessionResumed,
    Sessions,
    SessionSaved,
    Summarized,
    add_notice,
)
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

_SUMMARY_CHARS = 6_000
_SHORTEST_CUT = 200


async def add_messages(
    memory: "Memory", session: Name, messages: Messages, *, namespace: Name | None = None
) -> MessagesAdded:
    """Append to a conversation. Each message becomes an episodic memory."""

    def decide(draft: Draft) -> MessagesAdded:
        return {"status": "ok", "session": session, "count": session_records.append(draft, session, messages)}

    return await memory._add(namespace, decide)


async def save_session(
    memory: "Memory", session: Name, messages: Messages | None = None, *, namespace: Name | None = None
) -> SessionSaved:
    """Save the short-term buffer with the session, and add those of `messages` that are not stored yet."""

    def decide(draft: Draft) -> SessionSaved:
        stored = session_records.messages_of(draft.snapshot, session) if messages else []
        count = session_records.append(draft, session, session_records.unsaved(stored, messages or ()))
        buffered = session_records.save_buffer(draft, session)
        return {"status": "ok", "session": session, "count": count, "buffered": buffered}

    return await memory._add(namespace, decide)


async def resume_session(
    memory: "Memory",
    session: Name,
    max_messages: Positive = 100,
    *,
    max_chars: Positive | None = None,
    cursor: Name | None = None,
    namespace: Name | None = None,
) -> SessionResumed:
    """Get the session's latest messages and its summary, and add its saved items to the short-term buffer.

    The reply stays within `max_chars`. Its `next_cursor` leads to earlier messages.
    """
    start = paging.offset(cursor)

    def decide(draft: Draft) -> SessionResumed:
        result = _resumed(draft.snapshot, session, max_messages, max_chars or sys.maxsize, start)
        items = session_records.missing_from_buffer(draft.snapshot, session)
        if memory.grant and memory.grant.only_own and not all(map(memory._may_change, items)):
            items = list(filter(memory._may_change, items))
            add_notice(result, "Others' saved items were left out: this token may change only what it wrote.")
        for item in items:
            draft.put(item, "restored")
        result["restored"] = len(items)
        return result

    result = await memory._write(namespace, decide, dry_run=True)
    if not result["restored"]:
        return result
    if memory.settings.short_term_limit and (memory.grant is None or memory.grant.can_write):
        return await memory._add(namespace, decide)
    result["restored"] = 0
    add_notice(result, "The saved buffer was left out, because short-term memory cannot be written here.")
    return result


async def list_sessions(
    memory: "Memory", *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = True
) -> Sessions:
    """List the sessions, newest first. If `whole` is false, they come in pages that a model can read."""
    start = paging.offset(cursor)
    return await memory._read(namespace, lambda snapshot: _page(snapshot, start, whole=whole))


async def delete_session(
    memory: "Memory", session: Name, *, summary_only: bool = False, namespace: Name | None = None
) -> Deleted:
    """Delete a session's messages, summary, failed commands and saved buffer. Facts that were learnt in it stay."""

    def decide(draft: Draft) -> Deleted:
        snapshot = draft.snapshot
        session_records.require(snapshot, session)
        ids = [record.id for record in session_records.summaries_of(snapshot, session)]
        if summary_only:
            return delete_all(draft, ids)
        ids += snapshot.ids(Filters(session=session, category=session_records.FAILURE_CATEGORY))
        for record in session_records.saved_with(snapshot, session, "session", "buffered"):
            draft.hide(record.id)
        messages = snapshot.ids(Filters(session=session, messages_only=True))
        result = delete_all(draft, list(dict.fromkeys(messages + ids)))
        # A session that holds only a saved buffer is still one thing deleted.
        result["deleted"] = result["deleted"] or 1
        return result

    return await memory._write(namespace, decide)


async def summarize_session(
    memory: "Memory",
    session: Name,
    summary: Content | None = None,
    topics: Names | None = None,
    *,
    namespace: Name | None = None,
) -> Summarized:
    """Write or replace the session's summary. It is a long-term memory, with its topics as tags."""
    memory.resolve_namespace(namespace, writing=True)
    sources = await memory._read(namespace, lambda snapshot: _sources(snapshot, session))
    if summary:
        written = summaries.Summary(summary=summary, topics=summaries.topics_of(sources))
    elif sources:
        written = await summaries.summarise(sources, memory.model, memory.settings)
    else:
        raise NotFound(f"The session {session} has no messages to summarise; add some, or give a summary.")
    tags = tuple(topics or written.topics)

    def decide(draft: Draft) -> Summarized:
        SourcesChanged.check(draft, () if summary else sources)
        fields = {"tags": tags, "derived_from": tuple(source.id for source in sources), "occurred_at": draft.now}
        earlier = session_records.summaries_of(draft.snapshot, session)
        if earlier and earlier[-1].kind == "long_term":
            record = records.revise(draft, earlier[-1], fields | {"content": written.summary})
        else:
            fields |= {"session": session, "category": session_records.SUMMARY_CATEGORY, "importance": 0.6}
            record = draft.put(Record.new("long_term", written.summary, draft.now, **fields), "created")
        result: Summarized = {"status": "ok", "id": record.id, "summary": "", "topics": []}
        _show_summary(result, record)
        return result

    try:
        return await memory._add(namespace, decide)
    except SourcesChanged:
        raise StoreUnavailable("A message changed while the summary was written; try again.") from None


def _page(snapshot: Snapshot, start: int, *, whole: bool) -> Sessions:
    """The sessions from `start` on, newest first."""
    summaries = {record.session: record for record in session_records.summaries_of(snapshot, None)}
    found = snapshot.sessions(session_records.SUMMARY_CATEGORY)[start:]
    sessions = (_shown_session(name, at, summaries.get(name), whole) for name, at in found)
    if whole:
        return {"status": "ok", "sessions": list(sessions)}
    result: Sessions = {"status": "ok", "sessions": []}
    paging.fill_page("list_sessions", result, "sessions", enumerate(sessions, start))
    if any(session.get("truncated") for session in result["sessions"]):
        add_notice(result, "Long summaries are cut; resume_session with a larger max_chars gives them whole.")
    return result


def _resumed(snapshot: Snapshot, session: str, max_messages: int, max_chars: int, start: int) -> SessionResumed:
    """The summary and some messages. Pages take the system messages first, then the others from the latest back."""
    session_records.require(snapshot, session)
    summaries = session_records.summaries_of(snapshot, session)[-1:]
    messages = session_records.messages_of(snapshot, session)
    places = sorted(range(len(messages)), key=lambda place: (messages[place].role != "system", -place))
    system_count = sum(message.role == "system" for message in messages)
    wanted = places[start : max(start + max_messages, system_count)]
    # Try the whole texts first. If they do not fit, cut them so that at least the summary and one message do.
    for longest in (max_chars, max(max_chars // 6, _SHORTEST_CUT)):
        result: SessionResumed = {"status": "ok", "session": session, "messages": [], "restored": 0}
        for summary in summaries:
            _show_summary(result, summary, longest)
        shown = (_shown_message(messages[place], longest) for place in wanted)
        count = paging.fill("resume_session", result, "messages", shown, max_chars)
        if count == len(wanted) and paging.fits("resume_session", result, max_chars):
            break
    result["messages"] = [message for _, message in sorted(zip(wanted, result["messages"], strict=False))]
    if any(message.get("truncated") for message in result["messages"]):
        add_notice(result, "Long messages are cut; a larger max_chars gives them whole.")
    left_out = len(messages) - start - count
    if left_out > 0:
        result["next_cursor"] = paging.encode(start + count)
        add_notice(result, f"{left_out} earlier messages are left out; search_memory finds them too.")
    return result


def _show_summary(result: SessionResumed | Summarized, summary: Record, longest: int = _SUMMARY_CHARS) -> None:
    """Put a summary and its topics in a result, and say so if they had to be cut."""
    result["summary"], result["topics"] = _cut(summary, longest)
    if (result["summary"], tuple(result["topics"])) != (summary.content, summary.tags):
        add_notice(result, f"The summary is cut here; get_memory gives all of {summary.id}.")


def _cut(summary: Record, longest: int) -> tuple[str, list[str]]:
    return paging.start_of(summary.content, longest), paging.first_within(summary.tags, longest // 4)


def _shown_message(message: Record, longest: int) -> Fields:
    content = paging.start_of(message.content, longest)
    fields: Fields = {"role": message.role, "content": content, "id": message.id}
    fields["occurred_at"] = times.show(message.occurred_at)
    if message.author:
        fields["author"] = message.author
    if message.written_by:
        fields["written_by"] = message.written_by
    if content != message.content:
        fields["truncated"] = True
    return fields


def _shown_session(name: str, at: float, summary: Record | None, whole: bool) -> Session:
    session: Session = {"session": name, "saved_at": times.show(times.from_timestamp(at))}
    if summary is None:
        return session
    session["summary"], session["topics"] = summary.content, list(summary.tags)
    cut = _cut(summary, _SUMMARY_CHARS)
    if not whole and cut != (session["summary"], session["topics"]):
        session["summary"], session["topics"] = cut
        session["truncated"] = True
    return session


def _sources(snapshot: Snapshot, session: str) -> list[Record]:
    said = [record for record in session_records.messages_of(snapshot, session) if record.role != "system"]
    return said or session_records.saved_with(snapshot, session, "buffered")
