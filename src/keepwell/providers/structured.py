"""Asking a chat model for JSON of a given shape."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from keepwell.errors import ModelError
from keepwell.providers.ports import ChatModel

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
