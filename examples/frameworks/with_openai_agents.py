"""An agent of the OpenAI Agents SDK that remembers."""

import asyncio
import sys

from agents import Agent, Runner, set_default_openai_api, set_tracing_disabled
from agents.mcp import MCPServerStdio

# Local endpoints speak this API too.
set_default_openai_api("chat_completions")
# Traces hold the results of tools, and so would send memories to OpenAI whichever endpoint you use.
set_tracing_disabled(True)


async def main(message: str) -> None:
    keepwell = {"command": "keepwell", "args": ["serve", "--store", "memory.db"]}
    # The default of 5 seconds is too short for the first run, which downloads a model.
    async with MCPServerStdio(keepwell, client_session_timeout_seconds=60) as memory:
        instructions = memory.session.instructions
        agent = Agent(name="assistant", model="gpt-5-mini", instructions=instructions, mcp_servers=[memory])
        result = await Runner.run(agent, message)
    print(result.final_output)


asyncio.run(main(sys.argv[1]))
