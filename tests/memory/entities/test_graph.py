"""The `graph` toolset, alone and beside the server that it stands in for."""

import json
import os
import random
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from mcp import Client, StdioServerParameters
from support import call, cli, contents, in_process_client, refusal

import keepwell
from keepwell import times
from keepwell.model import Record

NAMES = ["Harbour", "Lighthouse", "Ferry line", "Café Über", "東京", 'O\'Brien & "Sons"', "42"]
TYPES = ["place", "Company", ""]
FACTS = ["Opened in 1902", "opened in 1902", " padded ", "Has a red door", "二行\nの文", '["json"]', "100% a_b", "😀"]
VERBS = ["faces", "Faces", "is run by"]
QUERIES = ["", " ", "HARB", "company", "red d", "über", "東", "%", "1902", "faces", "qzx"]


def node(name, kind="place", *facts):
    return {"name": name, "entityType": kind, "observations": list(facts)}


def edge(start, verb, end):
    return {"from": start, "to": end, "relationType": verb}


SCRIPT = [
    ("read_graph", {}),
    ("search_nodes", {"query": ""}),
    ("create_entities", {"entities": []}),
    ("create_relations", {"relations": [edge("Pier", "faces", "Sea"), edge("Sea", "meets", "Sea")]}),
    ("open_nodes", {"names": ["Pier", "Sea"]}),
    ("add_observations", {"observations": [{"entityName": "Pier", "contents": ["Long"]}]}),
    ("create_entities", {"entities": [node("Dock", "", "Wet", "Wet"), node("Pier")]}),
    ("create_entities", {"entities": [node("Dock", "other", "Ignored")]}),
    ("add_observations", {"observations": [{"entityName": n, "contents": ["Old"]} for n in ("Dock", "Nowhere")]}),
    ("add_observations", {"observations": [{"entityName": "Dock", "contents": c} for c in (["A", "Wet"], ["A"], [])]}),
    ("delete_entities", {"entityNames": ["Sea", "Dock"]}),
    ("create_entities", {"entities": [node("Dock")]}),
    ("create_entities", {"entities": [node(f"Buoy {number}") for number in range(1_200)]}),
    ("open_nodes", {"names": ["Dock", "Pier", "Dock"]}),
    ("open_nodes", {"names": []}),
    ("delete_entities", {"names": ["Dock"]}),
    ("create_entities", {"entities": [{"name": "No type"}]}),
    ("create_relations", {"relations": [{"from": "Dock", "to": "Pier"}]}),
    ("search_nodes", {}),
]


def random_calls(seed, count):
    rng = random.Random(seed)

    def some(make):
        return [make() for _ in range(rng.randint(0, 4))]

    def name():
        return rng.choice(NAMES)

    def facts():
        return some(lambda: rng.choice(FACTS))

    def edges():
        return some(lambda: edge(name(), rng.choice(VERBS), name()))

    def nodes():
        return [node(each, rng.choice(TYPES), *facts()) for each in rng.sample(NAMES, rng.randint(0, 3))]

    makers = {
        "create_entities": lambda: {"entities": nodes()},
        "create_relations": lambda: {"relations": edges()},
        "add_observations": lambda: {"observations": some(lambda: {"entityName": name(), "contents": facts()})},
        "delete_entities": lambda: {"entityNames": some(name)[:2]},
        "delete_observations": lambda: {"deletions": some(lambda: {"entityName": name(), "observations": facts()})},
        "delete_relations": lambda: {"relations": edges() + edges() + edges()},
        "search_nodes": lambda: {"query": rng.choice(QUERIES)},
        "open_nodes": lambda: {"names": some(name)},
    }
    return [(tool, makers[tool]()) for tool in rng.choices(list(makers), [3, 4, 2, 1, 2, 2, 2, 2], k=count)]


@pytest.fixture
def original(tmp_path):
    if not (script := os.environ.get("KEEPWELL_TEST_SERVER_MEMORY")):
        pytest.skip("Set KEEPWELL_TEST_SERVER_MEMORY to dist/index.js of @modelcontextprotocol/server-memory.")
    variables = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    return Client(StdioServerParameters(command="node", args=[script], env=variables), mode="legacy")


@asynccontextmanager
async def graph_client(store, **settings):
    async with keepwell.open(store, toolsets="all", **settings) as memory, in_process_client(memory) as client:
        yield client


async def compare(ours, theirs, tool, arguments):
    got, expected = await ours.call_tool(tool, arguments), await theirs.call_tool(tool, arguments)
    assert got.is_error == expected.is_error, (tool, arguments)
    may_find_more = tool == "search_nodes" and expected.structured_content == {"entities": [], "relations": []}
    if expected.is_error or (may_find_more and "notice" in got.structured_content):
        return
    added = {name: value for name, value in got.structured_content.items() if name in ("undo", "notice")}
    assert got.structured_content == {"status": "ok", **expected.structured_content, **added}, (tool, arguments)
    if "notice" in added:
        assert json.loads(got.content[0].text) == json.loads(expected.content[0].text) | added
    else:
        assert got.content[0].text == expected.content[0].text


@pytest.mark.parametrize("calls", [SCRIPT, *(random_calls(seed, 100) for seed in range(3))], ids=["script", *"012"])
async def test_every_reply_equals_that_of_server_memory(original, store, calls):
    async with original as theirs, graph_client(store, embedder="none") as ours:
        for tool, arguments in calls:
            await compare(ours, theirs, tool, arguments)
            await compare(ours, theirs, "read_graph", {})


async def test_the_schemas_are_those_of_server_memory(original, store):
    def outline(schema):
        parts = {name: outline(part) for name, part in schema.get("properties", {}).items() if name != "namespace"}
        return schema["type"], schema.get("required"), parts, "items" in schema and outline(schema["items"])

    async with original as theirs, graph_client(store) as ours:
        offered = {tool.name: outline(tool.input_schema) for tool in (await ours.list_tools()).tools}
        expected = {tool.name: outline(tool.input_schema) for tool in (await theirs.list_tools()).tools}
    assert len(expected) == 9
    assert {name: offered[name] for name in expected} == expected


async def test_names_match_whatever_their_case(memory):
    await memory.create_entities([node("Harbour"), node("Ferry")])
    assert (await memory.create_entities([node("HARBOUR")]))["entities"] == []
    await memory.create_relations([edge("ferry", "serves", "harbour")])
    assert (await memory.open_nodes(["FERRY"]))["relations"] == [edge("Ferry", "serves", "Harbour")]
    await memory.delete_entities(["harbour"])
    assert await memory.read_graph() == {"status": "ok", "entities": [node("Ferry")], "relations": []}


async def test_a_name_given_twice_keeps_all_its_observations(memory):
    await memory.create_entities([node("Harbour", "place", "Deep"), node("harbour", "port", "Busy")])
    assert (await memory.read_graph())["entities"] == [node("Harbour", "place", "Deep", "Busy")]


async def test_both_toolsets_work_on_the_same_entities(memory):
    await memory.store_entity(
        "Ferry", "boat", attributes={"seats": 80}, relations=[{"type": "serves", "target": "Bay"}]
    )
    await memory.add_observations([{"entityName": "Ferry", "contents": ["Painted green", "seats=80"]}])
    assert await memory.open_nodes(["Ferry"]) == {
        "status": "ok",
        "entities": [node("Ferry", "boat", "Painted green", "seats=80")],
        "relations": [edge("Ferry", "serves", "Bay")],
    }
    await memory.delete_observations([{"entityName": "Ferry", "observations": ["seats=80"]}])
    assert await contents(memory, "green boat") == ["Ferry (boat): Painted green; serves Bay"]


async def test_a_name_that_only_held_relations_goes_with_the_last(memory):
    await memory.create_relations([edge("Pier", "faces", "Sea")])
    assert (await memory.read_graph())["entities"] == []
    await memory.delete_relations([edge("Pier", "faces", "Sea")])
    assert await contents(memory) == []


async def test_search_falls_back_on_meaning(memory):
    await memory.create_entities([node("Miso", "cat", "Sleeps on the radiator"), node("Volvo", "car", "Needs tyres")])
    assert [found["name"] for found in (await memory.search_nodes("which pet do I have?"))["entities"]] == ["Miso"]
    assert (await memory.search_nodes("quarterly tax deadline"))["entities"] == []


async def test_a_checkpoint_and_an_export_keep_the_graph(store, tmp_path):
    async with graph_client(store, embedder="none") as client:
        for tool, arguments in random_calls(7, 60):
            await client.call_tool(tool, arguments)
        await call(client, "create_relations", relations=[edge("Unknown", "faces", "Harbour")])
        before = await call(client, "read_graph")
        assert len(before["entities"]) > 1 and len(before["relations"]) > 3
        await call(client, "create_checkpoint", name="before")
        await call(client, "delete_entities", entityNames=NAMES)
        await call(client, "restore_checkpoint", checkpoint="before")
        assert await call(client, "read_graph") == before
    cli("export", tmp_path / "all.jsonl", store=store)
    cli("import", tmp_path / "all.jsonl", store=tmp_path / "other.db", embedder="none")
    async with graph_client(tmp_path / "other.db") as client:
        assert await call(client, "read_graph") == before


async def test_loose_forms_are_accepted_and_bad_ones_named(store):
    async with graph_client(store) as client:
        await call(client, "create_entities", entities=json.dumps([node("Harbour")]))
        assert (await call(client, "open_nodes", names="Harbour"))["entities"] == [node("Harbour")]
        assert "entities[0].name" in await refusal(client, "create_entities", entities=[node(" ")])
        assert "entityNames is required" in await refusal(client, "delete_entities", entityNames=None)


async def test_every_way_to_delete_from_the_graph_can_be_undone(memory):
    await memory.create_entities([node("Harbour", "place", "Deep"), node("Ferry")])
    await memory.create_relations([edge("Ferry", "serves", "Harbour")])
    before = await memory.read_graph()
    for deleting in (
        memory.delete_entities(["Harbour"]),
        memory.delete_observations([{"entityName": "Harbour", "observations": ["Deep"]}]),
        memory.delete_relations([edge("Ferry", "serves", "Harbour")]),
        memory.store_entity("Harbour", forget="Deep"),
    ):
        undo = (await deleting)["undo"]
        assert await memory.read_graph() != before
        await memory.restore_checkpoint(undo)
        assert await memory.read_graph() == before


async def test_a_search_says_which_entities_matched_only_inside_words(memory):
    await memory.create_entities([node("Tom"), node("Drawer", "thing", "At the bottom")])
    found = await memory.search_nodes("Tom")
    assert (len(found["entities"]), found["notice"]) == (2, "The text matched only inside longer words in Drawer.")
    assert "notice" not in await memory.search_nodes("bottom")


async def test_deleting_an_entity_does_not_revive_the_fact_that_it_replaced_on_schedule(memory, clock):
    old = await memory.store_memory("The office is in Ghent")
    entity = await memory.store_entity("Office", observations=["Is in Leuven"])
    await memory.update_memory(entity["id"], starts_at=times.now() + timedelta(days=2), supersedes=old["id"])
    clock(days=3)
    assert [hit["id"] for hit in (await memory.search_memory())["results"]] == [entity["id"]]

    await memory.delete_entities(["Office"])

    assert (await memory.search_memory())["results"] == []


async def test_an_entity_that_grows_is_not_parsed_again_for_each_observation(store, monkeypatch):
    async with keepwell.open(store, embedder="none") as memory:
        observations = [f"Harvested {number} beans" for number in range(110)]
        for batch in (observations[:100], observations[100:101]):
            await memory.store_entity("Allotment", observations=batch)
        parsed, decode = [], Record.decode
        monkeypatch.setattr(Record, "decode", lambda body: parsed.append(body) or decode(body))
        for observation in observations[101:]:
            await memory.store_entity("Allotment", observations=[observation])
        assert parsed == []
        assert (await memory.get_entities())["entities"][0]["observations"] == observations
