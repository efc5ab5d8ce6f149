"""A project's namespace, for the hook, the server and the command line alike."""

import pytest
from hook_support import ask, conversation, event, fire, git, kept, remember, repository, run_hook, write
from mcp import Client, StdioServerParameters
from support import call, cli, cli_json, environment, quick_keepwell, stdio_client

from keepwell.config import check_namespace, config_file, load_settings
from keepwell.folders import data_folder
from keepwell.projects import namespace_of


def folder(path):
    path.mkdir(parents=True)
    return path


async def test_memory_follows_the_repository(shop, tmp_path, transcript):
    git(shop, "worktree", "add", tmp_path / "elsewhere")
    await fire("Stop", shop, write(transcript, conversation("The shop takes payments through Mollie", "Yes.")))
    places = folder(shop / "web"), folder(tmp_path / "elsewhere" / "web"), repository(tmp_path / "b" / "shop")
    found = ["Mollie" in await ask(place, "how does the shop take payments?", session=str(place)) for place in places]
    assert found == [True, True, False]


def test_worktrees_of_a_bare_repository_are_one_project(shop, tmp_path):
    git(tmp_path, "clone", "--bare", shop, "shop.git")
    for name in ("one", "two"):
        git(tmp_path / "shop.git", "worktree", "add", tmp_path / name)
    assert namespace_of(tmp_path / "one") == namespace_of(tmp_path / "two") != namespace_of(shop)
    assert namespace_of(tmp_path / "one").startswith("shop-")


def test_a_submodule_is_its_own_project(shop, tmp_path):
    git(shop, "submodule", "add", repository(tmp_path / "theme"), "theme")
    assert namespace_of(folder(shop / "theme" / "css")) == namespace_of(shop / "theme") != namespace_of(shop)


def test_a_plain_folder_is_a_project_and_stays_the_same_one(home):
    git(home, "init")
    notes, before = folder(home / "notes"), namespace_of(home / "notes")
    assert before != namespace_of(folder(home / "letters"))
    git(notes, "init")
    assert namespace_of(notes) == before


@pytest.mark.parametrize("name", ["my..shop", "東京 🌱", "x" * 200, "---", "a,b", ".."])
def test_any_folder_gives_a_valid_namespace(tmp_path, name):
    assert "," not in check_namespace(namespace_of(tmp_path / name))


async def test_a_project_sees_its_own_and_the_global_memories(tmp_path):
    ferry, orchard = repository(tmp_path / "ferry"), repository(tmp_path / "orchard")
    await remember("Uses spaces", folder=orchard)
    await remember("Prefers short answers")
    async with stdio_client(per_project="true", CLAUDE_PROJECT_DIR=folder(ferry / "src")) as client:
        await call(client, "store_memory", content="Uses tabs")
        found = await call(client, "search_memory", query="uses tabs or spaces, and short answers", min_score=0)
        assert "namespace default" in client.instructions
    assert {hit["content"] for hit in found["results"]} == {"Uses tabs", "Prefers short answers"}
    context = await fire("SessionStart", ferry)
    assert [word in context for word in ("tabs", "short answers", "spaces")] == [True, True, False]
    assert [hit["content"] for hit in cli_json("list", "--project", ferry)["results"]] == ["Uses tabs"]
    assert "not a folder" in cli("list", "--project", tmp_path / "typo", check=False).stderr


async def test_the_session_stays_in_its_project_when_the_model_changes_folder(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(shop))
    await fire("Stop", repository(tmp_path / "vendor"), last_assistant_message="Read the vendor's code.")
    assert await kept(shop) == ["Read the vendor's code."]


def test_which_namespaces_a_project_uses(shop, monkeypatch):
    def chosen():
        settings = load_settings(str(shop), per_project=True)
        return settings.namespace, settings.also_read

    assert chosen() == (namespace_of(shop), ("default",))
    folder(config_file().parent)
    config_file().write_text('namespace = "ines"')
    assert chosen() == (namespace_of(shop), ("ines",))
    config_file().write_text("also_read = []")
    assert chosen() == (namespace_of(shop), ())
    monkeypatch.setenv("KEEPWELL_ALSO_READ", "team,ines")
    assert chosen() == (namespace_of(shop), ("team", "ines"))
    monkeypatch.setenv("KEEPWELL_NAMESPACE", "pinned")
    assert chosen() == ("pinned", ("team", "ines"))


async def test_hooks_and_tools_write_only_to_the_data_folder(shop, transcript, home):
    def files(root):
        return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}

    deep = folder(shop / "src" / "deep")
    write(transcript, conversation("The kiln fires on Fridays"))
    before = files(shop)
    for name in ("SessionStart", "UserPromptSubmit", "Stop", "PreCompact"):
        run_hook(event(name, deep, transcript, prompt="the kiln"), cwd=deep)
    variables = environment(per_project="true", toolsets="core,entities,sessions,admin")
    command, *arguments = quick_keepwell()
    server = StdioServerParameters(command=command, args=[*arguments, "serve"], env=variables, cwd=deep)
    async with Client(server) as client:
        id = (await call(client, "store_memory", content="Uses tabs"))["id"]
        said = [{"role": "user", "content": "I live in Ghent"}]
        calls = {
            "get_memory": {"id": id},
            "update_memory": {"id": id, "importance": 0.9},
            "create_checkpoint": {"name": "one"},
            "delete_memory": {"id": id},
            "restore_checkpoint": {"checkpoint": "one"},
            "delete_checkpoint": {"checkpoint": "one"},
            "store_entity": {"name": "Ines"},
            "delete_entity": {"name": "Ines"},
            "add_messages": {"session": "s1", "messages": said},
            "extract_memories": {"messages": said},
            **{f"{verb}_session": {"session": "s1"} for verb in ("save", "resume", "summarize", "delete")},
            "memory_command": {"command": "/memory help"},
            "clear_memory": {"memory_type": "short_term"},
        }
        others = {tool.name: {} for tool in (await client.list_tools()).tools if tool.name != "store_memory"}
        for tool, arguments in (calls | others | calls).items():
            await call(client, tool, **arguments)
    assert "Uses tabs" in await kept(shop)
    assert files(shop) == before
    assert {path.parent for path in home.rglob("*") if path.is_file()} == {data_folder()}
