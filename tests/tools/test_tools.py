"""What every tool promises."""

import inspect
import json

import pytest
from support import call, in_process_client, refusal

import keepwell
from keepwell import tools
from keepwell.config import TOOLSETS

ALL = tools.of(TOOLSETS)


def parts(schema):
    yield schema
    for part in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        yield from parts(part)


async def test_the_default_tools_fit_their_budget(memory):
    async with in_process_client(memory) as client:
        listed = (await client.list_tools()).tools
    definitions = [{"name": t.name, "description": t.description, "inputSchema": t.input_schema} for t in listed]
    assert len(listed) == 14
    assert len(json.dumps(definitions, separators=(",", ":"))) <= 10_000


@pytest.mark.parametrize("tool", ALL.values(), ids=ALL)
def test_schemas_are_flat_and_each_tool_is_a_python_method(tool):
    for part in parts(tool.input_schema):
        assert part["type"] in ("object", "array", "string", "number", "integer", "boolean")
        assert not part.keys() & {"$ref", "$defs", "anyOf", "oneOf", "allOf"}
        assert (part["type"] == "array") == ("items" in part)
    assert "Omit" in tool.input_schema["properties"]["namespace"]["description"]
    assert inspect.iscoroutinefunction(getattr(keepwell.Memory, tool.name))


async def test_a_tool_that_says_it_only_reads_writes_nothing(store):
    async with keepwell.open(store, toolsets="all") as memory, in_process_client(memory) as client:
        given = {"id": (await memory.store_memory("A fact"))["id"], "query": "fact", "names": ["A"]}
        readers = [tool for tool in (await client.list_tools()).tools if tool.annotations.read_only_hint]
        for tool in readers:
            await call(client, tool.name, **{name: given[name] for name in tool.input_schema.get("required", ())})
        assert len(readers) >= 7
        assert await memory.store.catch_up("default") == 1


async def test_with_no_store_every_tool_says_that_memory_is_not_configured(home):
    async with keepwell.open("none", toolsets="all") as memory, in_process_client(memory) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == list(ALL)
        for name in ALL:
            result = await client.call_tool(name, {})
            assert (result.is_error, result.structured_content["status"]) == (False, "not_configured")
            assert result.content[0].text.startswith("Memory is not configured")
            assert "KEEPWELL_STORE" in result.content[0].text
    assert list(home.iterdir()) == []


async def test_nulls_count_as_not_given_and_unknown_arguments_are_pointed_out(memory):
    async with in_process_client(memory) as client:
        nulls = dict.fromkeys(ALL["store_memory"].arguments)
        assert "tag" in (await call(client, "store_memory", **nulls | {"content": "A fact", "tag": "x"}))["notice"]
        assert (
            len((await call(client, "search_memory", **dict.fromkeys(ALL["search_memory"].arguments)))["results"]) == 1
        )
        assert await refusal(client, "store_memory") == "content is required and cannot be empty."
        assert "add sessions to KEEPWELL_TOOLSETS" in await refusal(client, "list_sessions")
        assert "no tool called" in await refusal(client, "remember")


async def test_the_text_of_a_reply_has_its_ids_and_undo_token(store):
    async with keepwell.open(store, toolsets="all") as memory, in_process_client(memory) as client:

        async def checked(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            data = result.structured_content
            lists = (data.get(key, ()) for key in ("results", "similar", "checkpoints", "entities", "memories"))
            for item in [data, data.get("memory", {}), *(item for held in lists if held for item in held)]:
                assert all(item[key] in result.content[0].text for key in ("id", "undo", "content") if item.get(key))
            return data

        id = (await checked("store_memory", content="Atlas uses PostgreSQL 16"))["id"]
        await checked("store_memory", content="Atlas uses PostgreSQL 17")
        await checked("search_memory", query="Atlas")
        await checked("update_memory", id=id, importance=1)
        await checked("get_memory", id=id)
        await checked("create_checkpoint", name="c")
        await checked("list_checkpoints")
        await checked("store_entity", name="Atlas")
        await checked("get_entities")
        await checked("extract_memories", user_message="I live in Ghent")
        await checked("delete_memory", id=id)
        await checked("restore_checkpoint", checkpoint="c")


def test_the_public_names():
    assert {"open", "Memory", "Agent", "KeepwellError"} <= set(keepwell.__all__)
    assert all(callable(getattr(keepwell, name)) for name in keepwell.__all__)
