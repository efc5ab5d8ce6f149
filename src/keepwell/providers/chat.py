"""Using a chat model: supplying one by name or as a function, and asking it for JSON of a given shape."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from keepwell.errors import ConfigError, ModelError
from keepwell.providers.ports import AskModel, ChatModel, RefusedInput

# An MCP client gives up on a call after about 60 seconds, and should hear why before then.
_PATIENCE_SECONDS = 55


class NamedModel:
    """A model behind `OPENAI_BASE_URL`."""

    def __init__(self, name: str) -> None:
        self._name = name

    async def complete(self, system: str, user: str, schema: dict[str, Any] | None = None) -> str:
        try:
            # The import takes a second, which other requests should not feel.
            models = await asyncio.to_thread(import_module, "keepwell.providers.openai_models")
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return str(await models.OpenAIChat(self._name).complete(system, user, schema))
        except TimeoutError:
            raise ModelError("The model endpoint timed out; try again.") from None
        except ConfigError as error:
            raise ModelError(str(error)) from error


class FunctionModel:
    """Any async function from a prompt to the reply."""

    def __init__(self, ask: AskModel) -> None:
        self._ask = ask

    async def complete(self, system: str, user: str, schema: dict[str, Any] | None = None) -> str:
        shape = [_in_words(schema)] if schema else []
        try:
            reply: object = await self._ask("\n\n".join([system, *shape, user]))
        except Exception as error:
            raise ModelError(f"The model function raised {type(error).__name__}.") from error
        if not isinstance(reply, str) or not reply.strip():
            raise ModelError("The model function returned no text.")
        return reply


async def ask_in_shape(ask: Callable[..., Awaitable[str]], system: str, schema: dict[str, Any] | None) -> str:
    """Call `ask(system, **options)` for structured output. An endpoint that refuses that is told the schema instead."""
    if not schema:
        return await ask(system)
    shape = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
    try:
        return await ask(system, response_format=shape)
    except RefusedInput:
        return await ask(f"{system}\n\n{_in_words(schema)}")


def _in_words(schema: dict[str, Any]) -> str:
    return f"Reply with JSON only, fitting this schema: {json.dumps(schema)}"


Shape = TypeVar("Shape", bound=BaseModel)


class MalformedReply(ModelError):
    """The model answered, but not in the shape that was asked for."""


async def ask(model: ChatModel, system: str, user: str, shape: type[Shape]) -> Shape:
    schema = shape.model_json_schema()
    # Strict structured output wants every field required, and no others allowed.
    for part in [schema, *schema.get("$defs", {}).values()]:
        part |= {"required": list(part["properties"]), "additionalProperties": False}
        for field in part["properties"].values():
            field.pop("default", None)
    try:
        reply = await model.complete(system, user, schema)
    except ModelError as error:
        raise ModelError(f"Nothing was changed, because the language model failed: {error}") from error
    try:
        # Models without structured output put a code fence or a remark around their JSON.
        return shape.model_validate_json(reply[reply.find("{") : reply.rfind("}") + 1])
    except ValidationError:
        raise MalformedReply(
            "Nothing was changed, because the language model's reply is not the JSON that was asked for; try again."
        ) from None
