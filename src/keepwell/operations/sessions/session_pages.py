"""Sessions and their messages as replies of a bounded size."""

from keepwell import times
from keepwell.model import Record
from keepwell.operations import caps, cursors
from keepwell.operations.sessions import session_records
from keepwell.results import Fields, Session, SessionResumed, Sessions, Summarized, add_notice
from keepwell.storage.index.snapshot import Snapshot

_SUMMARY_CHARS = 6_000
_SHORTEST_CUT = 200


def listed(snapshot: Snapshot, start: int, *, whole: bool) -> Sessions:
    """The sessions from `start` on, newest first."""
    summaries = {record.session: record for record in session_records.summaries_of(snapshot, None)}
    found = snapshot.sessions(session_records.SUMMARY_CATEGORY)[start:]
    sessions = (_session(name, at, summaries.get(name), whole) for name, at in found)
    if whole:
        return {"status": "ok", "sessions": list(sessions)}
    result: Sessions = {"status": "ok", "sessions": []}
    count = caps.fill("list_sessions", result, "sessions", sessions)
    if count < len(found):
        result["next_cursor"] = cursors.encode(start + count)
    if any(session.get("truncated") for session in result["sessions"]):
        add_notice(result, "Long summaries are cut; resume_session with a larger max_chars gives them whole.")
    return result


def resumed(snapshot: Snapshot, session: str, max_messages: int, max_chars: int, start: int) -> SessionResumed:
    """The summary and some messages. Pages take the system messages first, then the others from the latest back."""
    session_records.require(snapshot, session)
    summaries = session_records.summaries_of(snapshot, session)[-1:]
    messages = session_records.messages_of(snapshot, session)
    places = sorted(range(len(messages)), key=lambda place: (messages[place].role != "system", -place))
    system_count = sum(message.role == "system" for message in messages)
    wanted = places[start : max(start + max_messages, system_count)]
    # Texts are cut only if they do not all fit; then so that a summary and a message do, though each is held twice.
    for longest in (max_chars, max(max_chars // 6, _SHORTEST_CUT)):
        result: SessionResumed = {"status": "ok", "session": session, "messages": [], "restored": 0}
        for summary in summaries:
            show_summary(result, summary, longest)
        shown = (_shown(messages[place], longest) for place in wanted)
        count = caps.fill("resume_session", result, "messages", shown, max_chars)
        if count == len(wanted) and caps.fits("resume_session", result, max_chars):
            break
    result["messages"] = [message for _, message in sorted(zip(wanted, result["messages"], strict=False))]
    if any(message.get("truncated") for message in result["messages"]):
        add_notice(result, "Long messages are cut; a larger max_chars gives them whole.")
    left_out = len(messages) - start - count
    if left_out > 0:
        result["next_cursor"] = cursors.encode(start + count)
        add_notice(result, f"{left_out} earlier messages are left out; search_memory finds them too.")
    return result


def show_summary(result: SessionResumed | Summarized, summary: Record, longest: int = _SUMMARY_CHARS) -> None:
    """Put a summary and its topics in a result, and say so if they had to be cut."""
    result["summary"], result["topics"] = _cut(summary, longest)
    if (result["summary"], tuple(result["topics"])) != (summary.content, summary.tags):
        add_notice(result, f"The summary is cut here; get_memory gives all of {summary.id}.")


def _cut(summary: Record, longest: int) -> tuple[str, list[str]]:
    return caps.shortened(summary.content, longest), caps.first_within(summary.tags, longest // 4)


def _shown(message: Record, longest: int) -> Fields:
    content = caps.shortened(message.content, longest)
    fields: Fields = {"role": message.role, "content": content, "id": message.id}
    fields["occurred_at"] = times.show(message.occurred_at)
    if message.author:
        fields["author"] = message.author
    if message.written_by:
        fields["written_by"] = message.written_by
    if content != message.content:
        fields["truncated"] = True
    return fields


def _session(name: str, at: float, summary: Record | None, whole: bool) -> Session:
    session: Session = {"session": name, "saved_at": times.show(times.from_timestamp(at))}
    if summary is None:
        return session
    session["summary"], session["topics"] = summary.content, list(summary.tags)
    cut = _cut(summary, _SUMMARY_CHARS)
    if not whole and cut != (session["summary"], session["topics"]):
        session["summary"], session["topics"] = cut
        session["truncated"] = True
    return session
