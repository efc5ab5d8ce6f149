"""What comes in from each program's files."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from import_samples import (
    NEW_YEAR,
    PRAISON_ENTITIES,
    SAMPLES,
    document,
    lines,
    mem0_item,
    praison_item,
)
from import_support import counts, exported, has, held, write, zipped
from support import contents


def database(path, script, *rows):
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(script)
        for table, *values in rows:
            db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)
    return path


@pytest.mark.parametrize("name", SAMPLES)
async def test_each_format_is_known_without_its_name_and_comes_in_once(memory, bring, name):
    format, text = SAMPLES[name]
    preview = await bring("unnamed", text, dry_run=True)
    assert await memory.store.namespaces() == []
    first = await bring("unnamed", text)
    assert (first["format"], first["skipped"]) == (format, 0)
    assert counts(first) == counts(preview)
    assert first["imported"] >= 1
    heads = [await memory.store.catch_up(namespace) for namespace in first["namespaces"]]
    assert counts(await bring("unnamed", text)) == {"duplicates": sum(counts(first).values())}
    assert [await memory.store.catch_up(namespace) for namespace in first["namespaces"]] == heads


async def test_lines_of_arguments_are_stored_as_store_memory_would(memory, bring):
    old = await memory.store_memory("Lives in Leeds")
    said = {"content": "ok", "memory_type": "episodic"}
    text = lines(
        {"content": " Lives in York ", "supersedes": old["id"], "quality": {"clarity": 1, "accuracy": 0.5}, "mood": 3},
        *[said, said, {"content": "Tea", "tags": "a"}, {"content": "Tea", "tags": ["b"], "category": "drink"}],
    )
    assert counts(await bring("a.jsonl", text)) == {"imported": 4, "duplicates": 1}
    assert counts(await bring("a.jsonl", text)) == {"duplicates": 5}
    assert sorted(await contents(memory)) == [" Lives in York ", "Tea", "ok", "ok"]
    found = await held(memory)
    has(found[" Lives in York "], quality=0.75, metadata={"mood": 3})
    has(found["Tea"], tags=["a", "b"], category="drink")


async def test_a_dated_note_is_found_by_its_own_date(memory, bring):
    await bring("2023-04-02.md", "Moved the hives\n")
    assert await contents(memory, since="2023-04", until="2023-04") == ["Moved the hives"]
    assert await contents(memory, since="2025-01-01") == []


async def test_server_memory_with_repeats_forks_and_broken_lines(memory, bring):
    raced = lines({"type": "entity", "name": "A", "entityType": "x"}).strip() * 2
    text = '{"type":"entity","na\n' + lines(
        {"type": "relation", "from": "hive", "to": "Nowhere", "relation_type": "faces"},
        {"type": "entity", "name": "Hive", "entityType": "box", "observations": ["Blue"], "createdAt": "2025-03-24"},
        {"_type": "entity", "name": "HIVE", "entityType": "Box", "observations": [{"text": "Tall"}, "Blue"]},
        {"type": "relation", "from": "Hive", "relationType": "faces"},
    )
    result = await bring("memory.json", text + raced)
    assert [skip["where"] for skip in result["skips"]] == ["memory.json line 1", "memory.json line 5"]
    (hive,) = (await memory.get_entities("hive"))["entities"]
    has(
        hive,
        name="Hive",
        entity_type="box",
        observations=["Blue", "Tall"],
        relations=[{"type": "faces", "target": "Nowhere"}],
    )
    has((await memory.get_memory(hive["id"]))["memory"], created_at="2025-03-24T00:00:00Z")
    assert len((await memory.get_entities())["entities"]) == 2


async def test_the_reply_of_read_graph(memory, bring):
    graph = {"entities": [{"name": "A", "entityType": "x", "observations": ["One"]}], "relations": []}
    assert (await bring("graph.json", json.dumps(graph)))["format"] == "server-memory"
    assert await contents(memory) == ["A (x): One"]


async def test_no_observation_of_a_huge_entity_is_lost(memory, bring):
    observations = [f"{number} {'bee ' * 250}".strip() for number in range(120)]
    text = lines({"type": "entity", "name": "User", "entityType": "person", "observations": observations})
    assert "did not fit" in (await bring("memory.jsonl", text))["notice"]
    (entity,) = [line["details"] for line in await exported(memory) if "details" in line]
    spilled = [line["content"].removeprefix("User: ") for line in await exported(memory) if "details" not in line]
    assert entity["observations"] + spilled == observations
    assert (await bring("memory.jsonl", text))["checkpoints"] == {}


async def test_praisonai_export(memory, bring_sample):
    assert counts(await bring_sample("praison.json")) == {"imported": 3, "duplicates": 1}
    found = await held(memory)
    has(found["Zoë marks queens"], memory_type="long_term", importance=0.9, quality=0.75, namespace="zoe")
    has(found["Buy wax"], memory_type="short_term", occurred_at="2026-01-01T00:00:00.500Z")
    has(found["Smoker (tool): fuel=pine; kept_in Shed"], updated_at="2026-01-01T00:01:00Z")


@pytest.mark.parametrize("is_zipped", [False, True])
async def test_praisonai_folders(memory, tmp_path, is_zipped):
    buffer = [praison_item("a1", "Buy wax")]
    session = {"name": "s1", "saved_at": NEW_YEAR, "long_term_snapshot": []}
    session |= {"short_term": [*buffer, praison_item("a0", "Buy jars")]}
    session |= {"conversation_history": [{"role": "user", "content": "Hello"}] * 2}
    files = {
        "zoe/config.json": {"short_term_limit": 100},
        "zoe/short_term.json": buffer,
        "zoe/long_term.json": [],
        "zoe/entities.json": PRAISON_ENTITIES,
        "zoe/episodic/2026-01-01.json": [praison_item("a3", "Saw a swarm")],
        "zoe/summaries.json": [{"id": "a4", "summary": "A busy day", "source_type": "short_term", "source_count": 2}],
        "zoe/sessions/s1.json": session,
        "zoe/checkpoints/c.json": {"memory_export": {"long_term": [praison_item("a5", "Deleted since")]}},
        "agent-0123456789ab/config.json": {},
        "agent-0123456789ab/long_term.json": [praison_item("a6", "Nobody's")],
    }
    texts = {name: document(value) for name, value in files.items()}
    for name, text in texts.items():
        write(tmp_path / "memory" / name, text)
    result = await memory.import_from(zipped(tmp_path / "m.zip", texts) if is_zipped else tmp_path / "memory")
    assert counts(result) == {"imported": 8, "duplicates": 1}
    assert {text: (line["namespace"], line["memory_type"]) for text, line in (await held(memory)).items()} == {
        "Buy wax": ("zoe", "short_term"),
        "Buy jars": ("zoe", "episodic"),
        "Hello": ("zoe", "episodic"),
        "Saw a swarm": ("zoe", "episodic"),
        "A busy day": ("zoe", "long_term"),
        "Smoker (tool): fuel=pine; kept_in Shed": ("zoe", "entity"),
        "Nobody's": ("default", "long_term"),
    }
    assert counts(await memory.import_from(tmp_path / "memory/zoe/checkpoints/c.json")) == {"imported": 1}


async def test_agno_json(memory, bring_sample):
    await bring_sample("agno.json")
    has((await held(memory))["Zoë likes heather"], namespace="zoe", tags=["honey"], occurred_at="2025-06-21T09:30:00Z")
    (session,) = (await memory.list_sessions(namespace="zoe"))["sessions"]
    has(session, session="s1", summary="Talked about mites", topics=["mites"])


@pytest.mark.parametrize("is_zipped", [False, True])
async def test_agno_tables_of_any_name_and_version(memory, tmp_path, is_zipped):
    path = database(
        tmp_path / "agno #1.db",
        'CREATE TABLE "my ""notes" (memory_id, memory, user_id, topics, created_at);'
        "CREATE TABLE memory (id, user_id, memory, created_at); CREATE TABLE other (memory)",
        ('"my ""notes"', "m1", '"Likes \\"heather\\""', "zoe", '["honey"]', NEW_YEAR),
        ('"my ""notes"', "m2", '{"memory": "Likes lime"}', None, None, NEW_YEAR),
        (
            "memory",
            "m3",
            "ben",
            repr({"memory": "Ben's hive", "topics": ["hives"], "input": None}),
            "2025-06-01 09:30:00",
        ),
        ("memory", "m4", "ben", "print('run')", None),
    )
    before = path.read_bytes()
    result = await memory.import_from(zipped(tmp_path / "a.zip", {"a.db": before}) if is_zipped else path)
    assert (result["format"], counts(result)) == ("agno", {"imported": 3, "skipped": 1})
    found = await held(memory)
    has(found['Likes "heather"'], namespace="zoe", tags=["honey"], occurred_at="2026-01-01T00:00:00Z")
    has(found["Likes lime"], namespace="default")
    has(found["Ben's hive"], namespace="ben", tags=["hives"], occurred_at="2025-06-01T09:30:00Z")
    assert path.read_bytes() == before


async def test_the_databases_of_mcp_memory_service_and_praisonai(memory, tmp_path):
    script = "CREATE TABLE memories (content_hash, content, tags, memory_type, metadata, created_at, deleted_at)"
    rows = [
        ("memories", "h1", "Kept", "a,b", "note", '{"x": 1}', NEW_YEAR, None),
        ("memories", "h2", "Gone", *[None] * 4, 1),
    ]
    assert counts(await memory.import_from(database(tmp_path / "s.db", script, *rows))) == {"imported": 1, "skipped": 1}
    script = "CREATE TABLE short_term_memory (id, content, metadata, timestamp)"
    await memory.import_from(database(tmp_path / "p.db", script, ("short_term_memory", 1, "Brief", "{}", NEW_YEAR)))
    found = await held(memory)
    has(found["Kept"], tags=["a", "b"], category="note", metadata={"x": 1}, occurred_at="2026-01-01T00:00:00Z")
    has(found["Brief"], memory_type="short_term")


async def test_mem0_fields_and_relations(memory, bring):
    item = mem0_item("1", "Sells honey", run_id="r1", actor_id="Zoë", categories=["work"], expiration_date="2099-01-01")
    relations = [{"source": "zoe", "relationship": "sells", "destination": "honey"}]
    await bring("m.json", document({"results": [item], "relations": relations}))
    found = await held(memory)
    has(found["Sells honey"], namespace="zoe", session="r1", author="Zoë", tags=["work"])
    has(found["Sells honey"], occurred_at="2025-07-01T10:00:00Z", expires_at="2099-01-01T23:59:59.999999Z")
    has(found["zoe: sells honey"], namespace="zoe")


async def test_mem0_files_that_are_only_a_part_say_so(bring):
    page = [mem0_item(str(number), f"Fact {number}") for number in range(20)]
    assert "top_k" in (await bring("m.json", document({"results": page})))["notice"]
    assert "top_k" not in (await bring("m.json", document({"results": page[1:]})))["notice"]
    assert "one page" in (await bring("m.json", document({"next": "page=2", "results": page[:2]})))["notice"]


async def test_the_markdown_of_the_mem0_plugin(memory, bring):
    block = (
        "---\nid: {0}\ncreated_at: 2025-03-1{0}\ntype: decision\nconfidence: 0.9\ncategories: a, b\n---\nFact {0}\n\n"
    )
    assert (await bring("mem0-export.md", block.format(1) + block.format(2)))["format"] == "mem0"
    found = await held(memory)
    assert list(found) == ["Fact 1", "Fact 2"]
    has(found["Fact 2"], tags=["a", "b"], occurred_at="2025-03-12T00:00:00Z")


async def test_openmemory_zip(memory, tmp_path):
    rows = [{"id": "1", "content": "Kept", "state": "active"}, {"id": "2", "content": "Gone", "state": "deleted"}]
    whole = {"user": {"id": "u", "user_id": "zoe"}, "apps": [], "memories": rows, "export_meta": {}}
    whole |= {
        "categories": [{"id": "c", "name": "bees"}],
        "memory_categories": [{"memory_id": "1", "category_id": "c"}],
    }
    packed = gzip.compress(lines(*(row | {"app": "cli"} for row in rows)).encode())
    path = zipped(tmp_path / "o.zip", {"memories.json": document(whole), "memories.jsonl.gz": packed})
    assert counts(await memory.import_from(path)) == {"imported": 1, "skipped": 1}
    has((await held(memory))["Kept"], namespace="zoe", tags=["bees"])
    assert (await memory.import_from(write(tmp_path / "m.jsonl.gz", packed)))["format"] == "openmemory"
