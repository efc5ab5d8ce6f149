"""Install Keepwell as a user would, from a built wheel and from this repository's git URL, and try each."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Of what is installed. The bytecode that pip compiles from that is a cache, which uv for one does not write.
LARGEST_MB = 200
LARGEST_WITH_BYTECODE_MB = 230
CLIENT = """
import asyncio, json, os, sys
from mcp import Client, StdioServerParameters

async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["serve", "--store", "memory.db"], env=dict(os.environ))
    async with Client(server) as client:
        await client.call_tool("store_memory", {"content": "My cat is called Miso"})
        found = await client.call_tool("search_memory", {"query": "what pet do I have?"})
        print(json.dumps(found.structured_content))

asyncio.run(main())
"""


def run(*command: object, cwd: Path) -> str:
    return subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def megabytes(folder: Path, pattern: str) -> float:
    return sum(path.stat().st_size for path in folder.rglob(pattern) if path.is_file() and not path.is_symlink()) / 1e6


def check(source: str, folder: Path) -> None:
    folder.mkdir()
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    empty, empty_bytecode = megabytes(folder, "*"), megabytes(folder, "*.pyc")
    run(programs / "python", "-m", "pip", "install", "--quiet", source, cwd=folder)
    bytecode = megabytes(folder, "*.pyc") - empty_bytecode
    size = megabytes(folder, "*") - empty - bytecode
    found = json.loads(run(programs / "python", "-c", CLIENT, programs / "keepwell", cwd=folder))
    print(f"From {folder.name}: {size:.0f} MB, and {bytecode:.0f} MB of bytecode; found {found}")
    assert [hit["content"] for hit in found["results"]] == ["My cat is called Miso"]
    assert size <= LARGEST_MB
    assert size + bytecode <= LARGEST_WITH_BYTECODE_MB
    assert not list(folder.rglob("site-packages/torch"))
    assert list(folder.rglob("site-packages/keepwell/py.typed"))


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=scratch)
    check(str(next(scratch.glob("*.whl"))), scratch / "wheel")
    check(f"git+{ROOT.as_uri()}", scratch / "git")
