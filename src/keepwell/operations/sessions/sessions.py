"""Conversations: their messages, their summaries, and the short-term buffer that is saved with them."""

import sys

from keepwell.errors import NotFound, StoreUnavailable
from keepwell.model import Filters, Record
from keepwell.operations import cursors, records
from keepwell.operations.arguments import Content, Messages, Name, Names, Positive
from keepwell.operations.base import Base
from keepwell.operations.deleting import delete_all
from keepwell.operations.sessions import resending, session_pages, session_records, summaries
from keepwell.operations.sessions.compression import SourcesChanged
from keepwell.results import Deleted, MessagesAdded, SessionResumed, Sessions, SessionSaved, Summarized, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot


async def add_messages(
    memory: Base, session: Name, messages: Messages, *, namespace: Name | None = None
) -> MessagesAdded:
    """Append to a conversation. Each message becomes an episodic memory."""

    def decide(draft: Draft) -> MessagesAdded:
        return {"status": "ok", "session": session, "count": session_records.append(draft, session, messages)}

    return await memory._add(namespace, decide)


async def save_session(
    memory: Base, session: Name, messages: Messages | None = None, *, namespace: Name | None = None
) -> SessionSaved:
    """Keep the short-term buffer with the session, and those of `messages` that it does not end with already."""

    def decide(draft: Draft) -> SessionSaved:
        stored = session_records.messages_of(draft.snapshot, session) if messages else []
        count = session_records.append(draft, session, resending.unsaved(stored, messages or ()))
        buffered = session_records.save_buffer(draft, session)
        return {"status": "ok", "session": session, "count": count, "buffered": buffered}

    return await memory._add(namespace, decide)


async def resume_session(
    memory: Base,
    session: Name,
    max_messages: Positive = 100,
    *,
    max_chars: Positive | None = None,
    cursor: Name | None = None,
    namespace: Name | None = None,
) -> SessionResumed:
    """The session's latest messages and its summary. Its saved buffer joins the present one.

    The reply stays within `max_chars`, and its `next_cursor` leads to earlier messages.
    """
    start = cursors.offset(cursor)

    def decide(draft: Draft) -> SessionResumed:
        result = session_pages.resumed(draft.snapshot, session, max_messages, max_chars or sys.maxsize, start)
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
    memory: Base, *, cursor: Name | None = None, namespace: Name | None = None, whole: bool = True
) -> Sessions:
    """Newest first. With `whole` false, they come in pages that a model can read."""
    start = cursors.offset(cursor)
    return await memory._read(namespace, lambda snapshot: session_pages.listed(snapshot, start, whole=whole))


async def delete_session(
    memory: Base, session: Name, *, summary_only: bool = False, namespace: Name | None = None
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
        result = delete_all(
            draft, list(dict.fromkeys(snapshot.ids(Filters(session=session, messages_only=True)) + ids))
        )
        # A session that holds only a saved buffer is still one thing deleted.
        result["deleted"] = result["deleted"] or 1
        return result

    return await memory._write(namespace, decide)


async def summarize_session(
    memory: Base,
    session: Name,
    summary: Content | None = None,
    topics: Names | None = None,
    *,
    namespace: Name | None = None,
) -> Summarized:
    """Keep one summary for the session, as a long-term memory with its topics as tags."""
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
        session_pages.show_summary(result, record)
        return result

    try:
        return await memory._add(namespace, decide)
    except SourcesChanged:
        raise StoreUnavailable("A message changed while the summary was written; try again.") from None


def _sources(snapshot: Snapshot, session: str) -> list[Record]:
    said = [record for record in session_records.messages_of(snapshot, session) if record.role != "system"]
    return said or session_records.saved_with(snapshot, session, "buffered")
