"""The Claude Desktop bundle. CI also gives it to `mcpb validate`."""

import json
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from support import call, cli, environment

import keepwell

ROOT = Path(__file__).parents[2]


def build(path):
    subprocess.run([sys.executable, ROOT / "scripts" / "build_bundle.py", path], check=True, capture_output=True)
    return path


async def test_the_unpacked_bundle_serves_with_its_form_left_blank(tmp_path):
    with zipfile.ZipFile(build(tmp_path / "keepwell.mcpb")) as bundle:
        assert not any("__pycache__" in name for name in bundle.namelist())
        bundle.extractall(folder := tmp_path / "unpacked")
    manifest = json.loads((folder / "manifest.json").read_bytes())
    assert manifest["version"] == keepwell.__version__
    own, bundled = (tomllib.loads((place / "pyproject.toml").read_text("utf-8"))["project"] for place in (ROOT, folder))
    assert set(own["dependencies"]) < set(bundled["dependencies"])
    assert "onnxruntime<1.24; sys_platform == 'darwin'" in bundled["dependencies"]

    variables = {
        name: manifest["user_config"][re.fullmatch(r"\$\{user_config\.(\w+)\}", value)[1]]["default"]
        for name, value in manifest["server"]["mcp_config"]["env"].items()
    }
    entry_point = str(folder / manifest["server"]["entry_point"])
    server = StdioServerParameters(command=sys.executable, args=[entry_point], env=environment(**variables))
    async with Client(server) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [tool["name"] for tool in manifest["tools"]]
        await call(client, "store_memory", content="The kiln fires on Fridays")
    assert "Fridays" in cli("list").stdout


def test_the_same_source_gives_the_same_bytes(tmp_path):
    assert build(tmp_path / "one.mcpb").read_bytes() == build(tmp_path / "two.mcpb").read_bytes()
