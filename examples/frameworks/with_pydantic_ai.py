"""A Pydantic AI agent that remembers."""

import asyncio
import sys

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset


async def main(message: str) -> None:
    keepwell = StdioTransport("keepwell", ["serve", "--store", "memory.db"], keep_alive=False)
    memory = MCPToolset(keepwell, include_instructions=True, init_timeout=60)
    async with Agent("openai-chat:gpt-5-mini", toolsets=[memory]) as agent:
        result = await agent.run(message)
    print(result.output)


asyncio.run(main(sys.argv[1]))
