"""What a user, rather than a model, picks in a client: the context resource and the prompts."""

from collections.abc import Mapping
from urllib.parse import parse_qsl

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext

from keepwell import times
from keepwell.errors import KeepwellError, StoreError
from keepwell.keys import compact_json
from keepwell.prompts import instructions, replies
from keepwell.server.callers import Callers

CONTEXT_URI = "keepwell://context"
_ABOUT_CONTEXT = "What is pinned, who the user is, their preferences and what is coming up."
_CONTEXT_ARGUMENTS = {"query": "The topic at hand.", "namespace": "Leave empty for your own."}
_PROMPTS = {
    "context": ("Recall context", _ABOUT_CONTEXT, _CONTEXT_ARGUMENTS),
    "remember": ("Remember", "Store what is worth keeping.", {"text": "Leave empty for this conversation."}),
    "review": ("Review memory", "Settle the questions that a review asks.", {}),
    "save_session": ("Save this session", "Keep this conversation for later.", {"session": "A name for it."}),
}


class Briefing:
    def __init__(self, callers: Callers, *, has_sessions: bool) -> None:
        self._callers = callers
        self._save = instructions.SAVE_SESSION if has_sessions else instructions.SAVE_SESSION_AS_MEMORY

    async def list_resources(self, _: ServerRequestContext, __: object) -> types.ListResourcesResult:
        resource = types.Resource(uri=CONTEXT_URI, name="context", description=_ABOUT_CONTEXT, mime_type="text/plain")
        return types.ListResourcesResult(resources=[resource])

    async def list_resource_templates(self, _: ServerRequestContext, __: object) -> types.ListResourceTemplatesResult:
        uri = f"{CONTEXT_URI}{{?{','.join(_CONTEXT_ARGUMENTS)}}}"
        template = types.ResourceTemplate(uri_template=uri, name="context-for", description=_ABOUT_CONTEXT)
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read_resource(
        self, context: ServerRequestContext, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        path, _, query = params.uri.partition("?")
        if path != CONTEXT_URI:
            raise MCPError(types.INVALID_PARAMS, f"There is no such resource; read {CONTEXT_URI}.")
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
