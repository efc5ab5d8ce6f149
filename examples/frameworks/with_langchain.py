"""A LangChain agent that remembers."""

import asyncio
import sys

from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter


async def main(message: str) -> None:
    keepwell = StdioTransport("keepwell", ["serve", "--store", "memory.db"], keep_alive=False)
    async with MCPAdapter(keepwell) as memory:
        tools = await memory.list_tools()
        agent = create_agent("openai:gpt-5-mini", tools, system_prompt=memory.client.instructions)
        result = await agent.ainvoke({"messages": [{"role": "user", "content": message}]})
    print(result["messages"][-1].text)


asyncio.run(main(sys.argv[1]))
