"""One conversation as each coding agent writes it down. The user and the assistant take turns."""

import uuid

ROLES = ("user", "assistant")


def stamp(number, day=1):
    return f"2026-01-{day:02}T10:{number // 60:02}:{number % 60:02}.000Z"


def id_of(number, text):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{number} {text}"))


def claude_line(role, content, id, parent=None, number=0, **fields):
    line = {"type": role, "uuid": id, "parentUuid": parent, "sessionId": "s1", "timestamp": stamp(number)}
    return line | {"message": {"role": role, "content": content}} | fields


def claude_code(said, session="s1"):
    entries, parent = [], None
    for number, text in enumerate(said):
        entries.append(claude_line(ROLES[number % 2], text, id_of(number, text), parent, number, sessionId=session))
        parent = id_of(number, text)
    return entries


def codex(said, session="s1"):
    day = 1 if session == "s1" else 2
    start = {"id": session, "cwd": "/srv/hives", "forked_from_id": None if session == "s1" else "s1"}
    payloads = [("session_meta", start), ("response_item", _response("user", "<environment_context>x"))]
    for number, text in enumerate(said):
        event = {"type": ("user_message", "agent_message")[number % 2], "message": text}
        payloads += [("response_item", _response(ROLES[number % 2], text)), ("event_msg", event)]
    return [{"timestamp": stamp(n, day), "type": kind, "payload": load} for n, (kind, load) in enumerate(payloads)]


def codex_items(said, session="s1"):
    entries = codex(said, session)
    for entry in entries:
        if entry["type"] == "event_msg":
            kind = {"user_message": "UserMessage", "agent_message": "AgentMessage"}[entry["payload"]["type"]]
            item = {"type": kind, "content": [{"type": "Text", "text": entry["payload"]["message"]}]}
            entry["payload"] = {"type": "item_completed", "item": item}
    return entries


def _response(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def gemini(said, session="s1"):
    entries = [{"sessionId": session, "projectHash": "0f", "startTime": stamp(0)}]
    for number, text in enumerate(said):
        message = {"id": id_of(number, text), "timestamp": stamp(number), "type": ("user", "gemini")[number % 2]}
        entries += [message | {"content": text if number % 2 else [{"text": text}]}, {"$set": {"lastUpdated": "x"}}]
    return entries


def cursor(said, session="s1"):
    entries = []
    for number, text in enumerate(said):
        asked = f"<timestamp>Thursday, Jan 1, 2026, 12:00 PM (UTC+2)</timestamp>\n<user_query>\n{text}\n</user_query>"
        content = [{"type": "text", "text": text if number % 2 else asked}]
        entries.append({"role": ROLES[number % 2], "message": {"content": content}})
    return entries


def vscode(said, session="s1"):
    entries = [{"type": "session.start", "data": {"sessionId": session}}]
    for number, text in enumerate(said):
        entry = {"type": f"{ROLES[number % 2]}.message", "id": id_of(number, text), "timestamp": stamp(number)}
        entries.append(entry | {"data": {"content": text}})
    return entries


CLIENTS = (claude_code, codex, codex_items, gemini, cursor, vscode)
