"""The Claude Code plugin's files. CI also installs it with the real client, in scripts/check_plugin.py."""

import json
import re
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from support import cli, environment, in_process_client

ROOT = Path(__file__).parents[2]
MANIFEST = json.loads((ROOT / ".claude-plugin" / "plugin.json").read_bytes())


def without_commands(path):
    return json.loads(path.read_bytes(), object_hook=lambda item: item | {"command": None})["hooks"]


def settings_in(path):
    variables = json.loads(path.read_bytes())["mcpServers"]["keepwell"]["env"]
    return {name: value for name, value in variables.items() if name.startswith("KEEPWELL_")}


def test_its_hooks_and_settings_are_those_that_install_writes(home):
    cli("install", "claude-code", "--hooks", "--no-download")
    assert settings_in(ROOT / MANIFEST["mcpServers"]) == settings_in(home / ".claude.json")
    assert without_commands(ROOT / MANIFEST["hooks"]) == without_commands(home / ".claude" / "settings.json")


async def test_its_server_yields_to_the_one_that_install_writes():
    async def offered():
        arguments = [str(ROOT / "plugin" / "launch.py"), "serve"]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=environment(embedder="none"))
        async with Client(server) as client:
            return bool(client.instructions), bool((await client.list_tools()).tools)

    assert await offered() == (True, True)
    cli("install", "claude-code", "--no-download")
    assert await offered() == (False, False)


async def test_its_skill_names_only_tools_and_arguments_that_exist(memory):
    skill = (ROOT / MANIFEST["skills"] / "memory" / "SKILL.md").read_text("utf-8")
    async with in_process_client(memory) as client:
        tools = (await client.list_tools()).tools
    known = {name for tool in tools for name in (tool.name, *tool.input_schema["properties"])}
    assert set(re.findall(r"`([a-z]+_[a-z_]+)`", skill)) - known == set()
