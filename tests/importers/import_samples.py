"""A small, invented file in each format."""

import json

NEW_YEAR = 1767225600  # 2026-01-01


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def document(value):
    return json.dumps(value, ensure_ascii=False, indent=2)


def chat(id, *said, title="Hives", started=NEW_YEAR, **fields):
    """A ChatGPT conversation. Each of `said` is a role, a text and more fields of the message."""
    mapping = {"n0": {"id": "n0", "parent": None, "message": None}}
    for number, (role, text, more) in enumerate(said, 1):
        message = {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}, "recipient": "all"}
        message |= {"create_time": started and started + number} | more
        mapping[f"n{number}"] = {"id": f"n{number}", "parent": f"n{number - 1}", "message": message}
    conversation = {"id": id, "title": title, "create_time": started, "current_node": f"n{len(said)}"}
    return conversation | {"mapping": dict(reversed(mapping.items()))} | fields


def claude_chat(id, *texts, **fields):
    messages = [
        {
            "uuid": f"m{number}",
            "sender": "assistant" if number % 2 else "human",
            "text": "",
            "content": [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": text}],
            "created_at": f"2026-01-01T10:00:{number:02}Z",
        }
        for number, text in enumerate(texts)
    ]
    return {"uuid": id, "name": "Hives", "created_at": "2026-01-01T10:00:00Z", "chat_messages": messages} | fields


def transcript_line(number, role, content, **fields):
    line = {"type": role, "uuid": f"u{number}", "sessionId": "s1", "cwd": "/srv/hives"}
    return line | {"timestamp": f"2026-01-01T10:00:{number:02}Z", "message": {"content": content}} | fields


def praison_item(id, content, **fields):
    item = {"id": id, "content": content, "metadata": {}, "created_at": NEW_YEAR + 0.5, "updated_at": NEW_YEAR + 0.5}
    return item | {"access_count": 0, "importance": 0.5} | fields


def mem0_item(id, text, **fields):
    item = {"id": id, "memory": text, "hash": "0", "metadata": None, "created_at": "2025-07-01T03:00:00-07:00"}
    return item | {"updated_at": None, "user_id": "zoe"} | fields


PRAISON_ENTITIES = {
    "e1": {
        "id": "e1",
        "name": "Smoker",
        "entity_type": "tool",
        "attributes": {"fuel": "pine"},
        "relationships": [{"type": "kept_in", "target": "Shed"}],
        "created_at": NEW_YEAR,
        "updated_at": NEW_YEAR + 60,
    }
}
_TIMES = {"created_at": "2025-03-14T09:30:00Z", "updated_at": "2025-03-15T09:30:00Z"}

# By file name: the format, and the text.
SAMPLES = {
    "export.jsonl": (
        "keepwell",
        lines(
            {"id": "aaaaaaaaaa", "content": "Zoë keeps bees", "memory_type": "long_term", "tags": ["bees"]} | _TIMES,
            {"id": "bbbbbbbbbb", "content": "Hive: Blue", "memory_type": "entity"}
            | {"details": {"name": "Hive", "attributes": {}, "observations": ["Blue"], "relations": []}}
            | _TIMES,
            {"id": "sccccccccc", "content": "s1", "memory_type": "session", "session": "s1"} | _TIMES,
            {"id": "dddddddddd~ccccccccc", "content": "Buy wax", "memory_type": "buffered", "session": "s1"}
            | {"details": {"session": None}}
            | _TIMES,
        ),
    ),
    "arguments.jsonl": (
        "store_memory",
        lines(
            {"content": "Zoë keeps bees", "tags": ["bees", "home"], "importance": 0.9, "occurred_at": "2023-04-22"},
            {"content": "The swarm left", "memory_type": "episodic", "author": "Zoë", "metadata": {"hive": 2}},
        ),
    ),
    "memory.jsonl": (
        "server-memory",
        lines(
            {"type": "entity", "name": "Hive", "entityType": "box", "observations": ["Painted by Zoë"]},
            {"type": "entity", "name": "Orchard", "entityType": "place", "observations": []},
            {"type": "relation", "from": "Hive", "to": "Orchard", "relationType": "stands_in"},
        ),
    ),
    "praison.json": (
        "praisonai",
        document(
            {
                "user_id": "zoe",
                "short_term": [praison_item("a1", "Buy wax"), praison_item("a2", "Zoë marks queens", importance=0.9)],
                "long_term": [praison_item("a2", "Zoë marks queens", importance=0.9, metadata={"quality": 7.5})],
                "entities": PRAISON_ENTITIES,
                "summaries": [],
            }
        ),
    ),
    "agno.json": (
        "agno",
        document(
            {
                "memories": {
                    "zoe": {
                        "m1": {"memory": "Zoë likes heather", "topics": ["honey"], "last_updated": "2025-06-21T09:30"}
                    }
                },
                "summaries": {"zoe": {"s1": {"summary": "Talked about mites", "topics": ["mites"]}}},
                "runs": {},
            }
        ),
    ),
    "mem0.json": (
        "mem0",
        document({"results": [mem0_item("1", "Zoë sells honey", run_id="r1"), mem0_item("2", "Hates wasps")]}),
    ),
    "service.json": (
        "mcp-memory-service",
        document(
            {
                "export_metadata": {"total_memories": 1},
                "memories": [
                    {"content": "Zoë orders jars", "content_hash": "abc", "tags": ["jars"], "memory_type": "note"}
                    | {"created_at": NEW_YEAR, "updated_at": NEW_YEAR, "metadata": {}}
                ],
            }
        ),
    ),
    "chatgpt.json": (
        "chatgpt",
        document([chat("c1", ("user", "Zoë has six hives", {}), ("assistant", "Has hives.", {"recipient": "bio"}))]),
    ),
    "claude.json": ("claude.ai", document([claude_chat("c1", "Zoë has six hives", "That is plenty")])),
    "transcript.jsonl": (
        "claude-code",
        lines(
            {"type": "summary", "summary": "Hives", "leafUuid": "u2"},
            transcript_line(1, "user", "Zoë weighs hives in kilos"),
            transcript_line(2, "assistant", [{"type": "text", "text": "Kilos it is"}]),
        ),
    ),
    "note.md": (
        "markdown",
        "---\ntitle: Hive\ntags: [bees]\npermalink: hive\ncreated: 2025-03-14\n---\n# Hive\n\nZoë built it.\n\n"
        "## Observations\n- [care] Opened on Sundays #routine\n- [ ] Order frames\n\n"
        '## Relations\n- stands_in [[Orchard]]\n- "made by" [[Zoë]]\n',
    ),
    "table.csv": (
        "csv",
        "content,date,tags,importance,author,hive\n"
        '"Zoë fed the bees, twice",2025-03-14,"food,spring",0.9,Zoë,north\n'
        "The swarm left,2025-05-02,swarm,0.25,Ben,south\n"
        "Took off the honey,2025-08-21,harvest,0.5,Ben,north\n",
    ),
    "list.txt": ("text", "Zoë keeps bees\nThe shed key is under the pot\n\n- Buy wax\n"),
}
