"""The MCP handlers for tools, prompts and resources. Here Keepwell's errors become the protocol's."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from keepwell import __version__, times, tools
from keepwell.config import Settings
from keepwell.errors import InvalidInput, KeepwellError, StoreError
from keepwell.keys import compact_json
from keepwell.language import text
from keepwell.memory import Memory
from keepwell.prompts import instructions, replies
from keepwell.server.callers import Callers
from keepwell.tools.tool import Tool

_CONTEXT_URI = "keepwell://context"
_ABOUT_CONTEXT = "What is pinned, who the user is, their preferences and what is coming up."
_CONTEXT_ARGUMENTS = {"query": "The topic at hand.", "namespace": "Leave empty for your own."}
_PROMPTS = {
    "context": ("Recall context", _ABOUT_CONTEXT, _CONTEXT_ARGUMENTS),
    "remember": ("Remember", "Store what is worth keeping.", {"text": "Leave empty for this conversation."}),
    "review": ("Review memory", "Settle the questions that a review asks.", {}),
    "save_session": ("Save this session", "Keep this conversation for later.", {"session": "A name for it."}),
}

# Claude Code may hide tools behind a search, and a model does not look for a memory that it does not know it has.
_ALWAYS_LOADED = ("store_memory", "search_memory")


def build_server(memory: Memory, callers: Callers | None = None) -> Server[Any]:
    callers = callers or Callers(memory)
    offered = tools.of(memory.settings.toolsets)
    prompts = _PromptsAndResources(callers, has_sessions="save_session" in offered)

    async def list_tools(_: ServerRequestContext, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in offered.values()])

    async def call_tool(context: ServerRequestContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            with callers.serving(context) as own:
                result, reply = await _find(offered, params.name).call(own, params.arguments or {})
        except KeepwellError as error:
            return types.CallToolResult(content=[types.TextContent(type="text", text=str(error))], is_error=True)
        return types.CallToolResult(content=[types.TextContent(type="text", text=reply)], structured_content=result)

    server: Server[Any] = Server(
        "keepwell",
        version=__version__,
        instructions=_instructions(memory.settings),
        # No argument travels in a header, so there is none to check.
        get_tool_input_schema=lambda _: None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=prompts.list_resources,
        on_list_resource_templates=prompts.list_resource_templates,
        on_read_resource=prompts.read_resource,
        on_list_prompts=prompts.list_prompts,
        on_get_prompt=prompts.get_prompt,
        on_completion=prompts.complete,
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


class _PromptsAndResources:
    def __init__(self, callers: Callers, *, has_sessions: bool) -> None:
        self._callers = callers
        self._save = instructions.SAVE_SESSION if has_sessions else instructions.SAVE_SESSION_AS_MEMORY

    async def list_resources(self, _: ServerRequestContext, __: object) -> types.ListResourcesResult:
        resource = types.Resource(uri=_CONTEXT_URI, name="context", description=_ABOUT_CONTEXT, mime_type="text/plain")
        return types.ListResourcesResult(resources=[resource])

    async def list_resource_templates(self, _: ServerRequestContext, __: object) -> types.ListResourceTemplatesResult:
        uri = f"{_CONTEXT_URI}{{?{','.join(_CONTEXT_ARGUMENTS)}}}"
        template = types.ResourceTemplate(uri_template=uri, name="context-for", description=_ABOUT_CONTEXT)
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read_resource(
        self, context: ServerRequestContext, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        path, _, query = params.uri.partition("?")
        if path != _CONTEXT_URI:
            raise MCPError(types.INVALID_PARAMS, f"There is no such resource; read {_CONTEXT_URI}.")
        block = await self._context(context, dict(parse_qsl(query)))
        contents = types.TextResourceContents(uri=params.uri, text=block, mime_type="text/plain")
        return types.ReadResourceResult(contents=[contents])

    async def list_prompts(self, _: ServerRequestContext, __: object) -> types.ListPromptsResult:
        prompts = []
        for name, (title, description, hints) in _PROMPTS.items():
            arguments = [
                types.PromptArgument(name=key, description=hint, required=False) for key, hint in hints.items()
            ]
            prompts.append(types.Prompt(name=name, title=title, description=description, arguments=arguments))
        return types.ListPromptsResult(prompts=prompts)

    async def get_prompt(
        self, context: ServerRequestContext, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult:
        given = params.arguments or {}
        if params.name == "context":
            prompt = await self._context(context, given)
        elif params.name == "remember":
            what = f"the text {compact_json(given['text'])}" if given.get("text") else "this conversation"
            prompt = instructions.REMEMBER.format(what=what)
        elif params.name == "review":
            prompt = instructions.REVIEW
        elif params.name == "save_session":
            prompt = self._save.format(session=compact_json(given.get("session") or f"{times.now():%Y-%m-%d %H:%M}"))
        else:
            raise MCPError(types.INVALID_PARAMS, f"There is no such prompt; use one of {', '.join(_PROMPTS)}.")
        message = types.PromptMessage(role="user", content=types.TextContent(type="text", text=prompt))
        return types.GetPromptResult(description=_PROMPTS[params.name][1], messages=[message])

    async def complete(self, _: ServerRequestContext, __: object) -> types.CompleteResult:
        """Every argument is free text. Clients that ask regardless show an error if nothing answers."""
        return types.CompleteResult(completion=types.Completion(values=[]))

    async def _context(self, context: ServerRequestContext, given: Mapping[str, str]) -> str:
        try:
            with self._callers.serving(context) as memory:
                result = await memory.get_context(given.get("query"), namespace=given.get("namespace"))
        except KeepwellError as error:
            code = types.INTERNAL_ERROR if isinstance(error, StoreError) else types.INVALID_PARAMS
            raise MCPError(code, str(error)) from None
        return replies.render("get_context", result)
