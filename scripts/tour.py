"""Start the real server on a temporary store and, as an MCP client, store, settle a change, search and undo."""

import asyncio
import os
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters


async def show(client: Client, tool: str, **arguments: Any) -> dict[str, Any]:
    print(f"\n> {tool}({', '.join(f'{name}={value!r}' for name, value in arguments.items())})")
    result = await client.call_tool(tool, arguments)
    print(textwrap.indent(result.content[0].text, "  "))
    if result.is_error:
        sys.exit(1)
    return result.structured_content


async def tour(client: Client) -> None:
    await show(client, "store_memory", content="My cat is called Miso")
    await show(client, "store_memory", content="I live in Ghent")
    await show(client, "search_memory", query="what pet do I have?")
    await show(client, "search_memory", query="capital of Mongolia")
    moved = await show(client, "store_memory", content="I live in Lyon")
    # The reply asks about the nearest facts, and it is for the caller to judge.
    await show(client, "update_memory", id=moved["id"], supersedes=moved["similar"][0]["id"])
    await show(client, "search_memory", query="which city is home?")
    await show(client, "create_checkpoint", name="before the mistake")
    await show(client, "delete_memory", memory_type="long_term")
    await show(client, "restore_checkpoint", checkpoint="before the mistake")
    await show(client, "get_context")


async def main(folder: Path) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KEEPWELL_")}
    keepwell = ["-m", "keepwell", "--store", str(folder / "memory.db")]
    # A server does not wait for the model's first download, and the tour should show search by meaning.
    for command in (["add", "Fetch the model", "--namespace", "warm-up"], ["reindex"]):
        process = await asyncio.create_subprocess_exec(
            sys.executable, *keepwell, *command, stdout=asyncio.subprocess.DEVNULL, env=environment
        )
        if await process.wait():
            sys.exit(1)
    async with Client(
        StdioServerParameters(command=sys.executable, args=[*keepwell, "serve"], env=environment)
    ) as client:
        await tour(client)
    print(f"\nTo give Claude Desktop this memory: {Path(sys.executable).with_name('keepwell')} install claude-desktop")


with tempfile.TemporaryDirectory() as temporary:
    asyncio.run(main(Path(temporary)))
