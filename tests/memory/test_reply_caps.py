"""No reply is too large for a model, and its cursor leads to all the rest."""

import pytest
from support import in_process_client

import keepwell
from keepwell import limits
from keepwell.keys import compact_json

LONG = 'A "long"\nline. ' * 6_000


@pytest.fixture
async def memory(store):
    async with keepwell.open(store, embedder="none", toolsets="all") as opened:
        yield opened


async def pages(memory, tool, **arguments):
    """The results of a call and of those that its cursors lead to, each checked for size."""
    results = []
    async with in_process_client(memory) as client:
        while not results or "next_cursor" in results[-1]:
            cursor = {"cursor": results[-1]["next_cursor"]} if results else {}
            reply = await client.call_tool(tool, arguments | cursor)
            assert not reply.is_error, reply.content[0].text
            results.append(reply.structured_content)
            assert len(reply.content[0].text) + len(compact_json(results[-1])) < limits.REPLY_CHARS
            assert results[-1].get("next_cursor", "") in reply.content[0].text
    return results


def joined(results, field):
    found = []
    for result in results:
        found += result[field]
    return found


async def test_entities_come_in_pages_and_a_large_one_in_parts(memory):
    facts = [f"Observation number {number} of a thousand" for number in range(1_000)]
    await memory.store_entity("Atlas", attributes={"a": 1}, observations=facts, relations={"type": "t", "target": "x"})
    await memory.create_entities([{"name": f"n{n}", "entityType": "", "observations": ["x" * 99]} for n in range(200)])
    entities = joined(await pages(memory, "get_entities"), "entities")
    parts = [entity for entity in entities if entity["name"] == "Atlas"]
    assert (joined(parts, "observations"), parts[0]["attributes"]) == (facts, {"a": 1})
    assert joined(parts, "relations") == [{"type": "t", "target": "x"}]
    assert [entity["name"] for entity in entities[len(parts) :]] == [f"n{number}" for number in range(200)]
    assert (await memory.get_entities("Atlas", whole=True))["entities"][0]["observations"] == facts


async def test_a_very_long_fact_is_cut_and_says_so(memory):
    await memory.store_entity("One", observations=LONG)
    await memory.store_entity("Two", attributes={"notes": [LONG[:40_000]]})
    results = await pages(memory, "get_entities")
    assert [entity["truncated"] for entity in joined(results, "entities")] == [True, True]
    assert "get_memory" in results[0]["notice"]


async def test_a_session_is_resumed_from_its_end_and_paged_back(memory):
    said = [f"message {number} " + "x" * 200 for number in range(150)]
    await memory.add_messages("s", [{"role": "system", "content": "Be brief."}])
    await memory.add_messages("s", [{"role": "user", "content": text} for text in said])
    results = await pages(memory, "resume_session", session="s")
    first = [message["content"] for message in results[0]["messages"]]
    assert (first[0], first[-1]) == ("Be brief.", said[-1])
    assert [m["content"] for m in joined(reversed(results), "messages") if m["role"] == "user"] == said


async def test_long_messages_and_summaries_are_cut_unless_more_is_asked_for(memory):
    await memory.add_messages("s", [{"role": "user", "content": LONG}] * 5)
    await pages(memory, "summarize_session", session="s", summary=LONG, topics=[f"{n:0>500}" for n in range(100)])
    assert len(joined(await pages(memory, "resume_session", session="s"), "messages")) == 5
    assert (await pages(memory, "list_sessions"))[0]["sessions"][0]["truncated"]
    whole = await memory.resume_session("s", max_chars=10**7)
    assert {whole["summary"], *(message["content"] for message in whole["messages"])} == {LONG}
    await memory.store_memory("A note", "short_term")
    await pages(memory, "compress_memory", keep=0, summary=LONG)


async def test_a_long_message_that_fits_is_left_whole(memory):
    await memory.add_messages("s", {"role": "user", "content": "x" * 8_000})
    (result,) = await pages(memory, "resume_session", session="s")
    assert result["messages"][0]["content"] == "x" * 8_000


async def test_sessions_and_checkpoints_are_paged(memory):
    names = [f"{number:0>500}" for number in range(45)]
    for name in names:
        await memory.save_session(name)
        await memory.create_checkpoint(name)
    for tool, field, key in (("list_sessions", "sessions", "session"), ("list_checkpoints", "checkpoints", "name")):
        listed = joined(await pages(memory, tool), field)
        assert [item[key] for item in listed] == names[::-1]
        assert (await getattr(memory, tool)(whole=True))[field] == listed


async def test_a_large_delete_gives_its_count_and_the_first_ids(memory):
    await memory.add_messages("s", [{"role": "user", "content": f"{n} " + '"\n' * 100} for n in range(1_000)])
    for dry_run in (True, False):
        (result,) = await pages(memory, "delete_memory", memory_type="episodic", dry_run=dry_run)
        assert result["deleted"] == 1_000
        assert f"first {len(result['ids'])} ids" in result["notice"]
