"""The MCP handlers. This is the edge where Keepwell's errors become the protocol's."""

from collections.abc import Mapping
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from keepwell import __version__, text, tools
from keepwell.config import Settings
from keepwell.errors import InvalidInput, KeepwellError
from keepwell.memory import Memory
from keepwell.prompts import instructions
from keepwell.server.briefing import Briefing
from keepwell.server.callers import Callers
from keepwell.tools.tool import Tool

# Claude Code may hide tools behind a search, and a model does not look for a memory that it does not know it has.
_ALWAYS_LOADED = ("store_memory", "search_memory")


def build_server(memory: Memory, callers: Callers | None = None) -> Server[Any]:
    callers = callers or Callers(memory)
    offered = tools.of(memory.settings.toolsets)
    briefing = Briefing(callers, has_sessions="save_session" in offered)

    async def list_tools(_: ServerRequestContext, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in offered.values()])

    async def call_tool(context: ServerRequestContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            with callers.serving(context) as own:
                result, reply = await _find(offered, params.name).call(own, params.arguments or {})
        except KeepwellError as error:
            return _failure(str(error))
        return types.CallToolResult(content=[types.TextContent(type="text", text=reply)], structured_content=result)

    server: Server[Any] = Server(
        "keepwell",
        version=__version__,
        instructions=_instructions(memory.settings),
        # No argument travels in a header, so there is none to check.
        get_tool_input_schema=lambda _: None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=briefing.list_resources,
        on_list_resource_templates=briefing.list_resource_templates,
        on_read_resource=briefing.read_resource,
        on_list_prompts=briefing.list_prompts,
        on_get_prompt=briefing.get_prompt,
        on_completion=briefing.complete,
    )
    # The SDK's default middleware makes OpenTelemetry spans.
    server.middleware.clear()
    return server


def _instructions(settings: Settings) -> str:
    if not settings.is_configured:
        return instructions.NOT_CONFIGURED
    if settings.per_project and settings.also_read:
        return instructions.INSTRUCTIONS + instructions.IN_PROJECT.format(shared=settings.also_read[0])
    return instructions.INSTRUCTIONS


def _find(offered: Mapping[str, Tool], name: str) -> Tool:
    if name in offered:
        return offered[name]
    for toolset, members in tools.TOOLSETS.items():
        if any(tool.name == name for tool in members):
            raise InvalidInput(f"{name} is not turned on; add {toolset} to KEEPWELL_TOOLSETS.")
    raise InvalidInput(f"There is no tool called {text.shorten(name, 80)}; use one of {', '.join(offered)}.")


def _listed(tool: Tool) -> types.Tool:
    annotations = types.ToolAnnotations(
        title=tool.title,
        read_only_hint=tool.effect == "reads",
        destructive_hint=tool.effect == "changes",
        idempotent_hint=tool.effect == "reads" or tool.is_idempotent,
        open_world_hint=False,
    )
    listed = types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=tool.input_schema,
        annotations=annotations,
    )
    if tool.name in _ALWAYS_LOADED:
        listed.meta = {"anthropic/alwaysLoad": True}
    return listed


def _failure(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=message)], is_error=True)
