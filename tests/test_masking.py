"""No reply volunteers a credential. Only a search that matches the memory, or a read by its id, shows one."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import contents, in_process_client

import keepwell
from keepwell import credentials, times, tools
from keepwell.errors import InvalidInput
from keepwell.operations import paging

SECRET = "Zq7x91kkT4vB2mW8pLr5"
_sentences = st.sampled_from(
    ["The router password is {}", "DB_PASSWORD={}", "The deploy key is ghp_{}", "It is at postgres://app:{}@db/shop"]
).map(lambda sentence: sentence.format(SECRET))


def calls(plain, undo):
    """Arguments for every tool, none of which asks for the secret."""
    unrelated = "capital of Mongolia"
    searches = [{}, {"query": unrelated}, {"query": unrelated, "min_score": 0}, {"query": "who am I"}]
    searches += [{"include_expired": True}, {"query": "what happened today"}, {"query": "the van"}]
    searches += [{"query": "what is my name"}, {"query": f"gardening in {times.now():%B %Y}"}]
    yield from (("search_memory", arguments) for arguments in searches)
    yield from (("get_context", {"query": query}) for query in (None, "password key database"))
    yield "store_memory", {"content": "The router password, the database password and the deploy key have changed"}
    yield "get_memory", {"id": plain, "around": 5}
    yield "update_memory", {"id": plain, "pinned": True}
    yield "delete_memory", {"memory_type": "long_term", "dry_run": True}
    yield "restore_checkpoint", {"checkpoint": undo, "dry_run": True}
    yield "store_entity", {"name": "Prod DB", "observations": ["Runs in Ghent"]}
    yield "get_entities", {"name": "Prod DB"}
    yield "memory_command", {"command": "/memory list"}
    yield "resume_session", {"session": "s"}
    yield "summarize_session", {"session": "s"}
    yield "compress_memory", {"keep_recent": 0}
    for name, tool in tools.of(tools.TOOLSETS).items():
        if tool.effect == "reads" and not tool.input_schema.get("required"):
            yield name, {}


@settings(max_examples=6)
@given(_sentences, st.integers(0, 900), st.booleans())
def test_no_reply_shows_a_credential_that_was_not_asked_for(sentence, padding, pinned):
    text = f"{('So it goes. ' * 80)[:padding]} {sentence}"

    async def check():
        async with keepwell.open("memory://", toolsets="all") as memory, in_process_client(memory) as client:
            old = await memory.store_memory(f"Earlier: {text}")
            await memory.store_memory("The van needs tyres", supersedes=old["id"], source=text)
            await memory.store_memory("The van is red", metadata={"login": {"password": SECRET}})
            await memory.store_memory(text, "short_term")
            await memory.store_entity("Prod DB", attributes={"password": SECRET}, observations=[text])
            await memory.store_memory(text, "episodic", session="s")
            plain = await memory.store_memory("Good morning", "episodic", session="s")
            stored = await memory.store_memory(text, pinned=pinned)
            undo = (await memory.update_memory(stored["id"], f"{text} now"))["undo"]
            for name, arguments in calls(plain["id"], undo):
                reply = await client.call_tool(name, arguments)
                shown = reply.content[0].text + json.dumps(reply.structured_content)
                assert SECRET[:6] not in shown and SECRET[-6:] not in shown, (name, arguments)

    asyncio.run(check())


async def test_a_search_that_matches_and_a_read_by_id_show_it(memory):
    text = f"The router password is {SECRET}"
    stored = await memory.store_memory(text)
    assert await contents(memory, "router password") == [text]
    assert (await memory.get_memory(stored["id"]))["memory"]["content"] == text
    assert await contents(memory) == [f"The router password is {credentials.MASK}"]


@pytest.mark.parametrize("summary", [None, "We talked about the router."])
@pytest.mark.parametrize("said", ["my password is sunflower22", "## Passwords\n- Router at home: sunflower22"])
async def test_a_summary_and_its_topics_hold_no_credential(memory, said, summary):
    messages = [{"role": "user", "content": said}, {"role": "assistant", "content": "ok " * 40}]
    await memory.add_messages("s", messages)
    written = await memory.summarize_session("s", summary)
    assert "sunflower" not in json.dumps(await memory.get_memory(written["id"]))
    assert written["topics"] and not {"credential", "removed"} & set(written["topics"])


async def test_a_notice_that_quotes_a_memory_masks_it():
    async with keepwell.open("memory://", short_term_limit=1, auto_compress=False) as memory:
        await memory.store_memory("my password is sunflower22", "short_term", importance=0.1)
        notice = (await memory.store_memory("Good morning", "short_term"))["notice"]
    assert "my password" in notice and "sunflower" not in notice


def test_a_text_that_is_cut_shows_no_start_of_a_credential():
    text = "The password at the cabin is sunflower22 for now"
    for most in range(20, len(text)):
        assert "sun" not in credentials.masked(paging.start_of(text, most))


async def test_an_entity_with_a_credential_gets_a_warning(memory):
    assert "credential" in (await memory.store_entity("Prod DB", observations=[f"password: {SECRET}"]))["notice"]


async def test_a_masked_text_is_not_written_back_over_the_real_one(memory):
    stored = await memory.store_memory(f"The router password is {SECRET}")
    with pytest.raises(InvalidInput, match="get_memory"):
        await memory.update_memory(stored["id"], f"{(await contents(memory))[0]} (upstairs)")


@pytest.mark.parametrize(
    ("query", "is_shown"),
    [("a birthday card for Ines", False), ("which bank does Ines use", False), ("what is the PIN that Ines has", True)],
)
async def test_a_name_in_a_query_does_not_unmask_that_person_s_credentials(memory, query, is_shown):
    await memory.store_memory("Ines's bank card PIN is 7394")
    found = await memory.search_memory(query)
    assert found["results"]
    assert ("7394" in str(found)) == is_shown
