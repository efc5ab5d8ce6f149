"""One tool. Its arguments are those of the `Memory` method of the same name."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from keepwell import controls
from keepwell.errors import InvalidInput
from keepwell.language import text
from keepwell.memory import Memory
from keepwell.operations import operation
from keepwell.operations.arguments import is_given
from keepwell.prompts import replies
from keepwell.results import add_notice

Schema = dict[str, Any]

# Gemini CLI adds this to calls of its own accord.
_ADDED_BY_CLIENTS = ("wait_for_previous",)
_NAMESPACE_HINT = "Omit unless the user names one."


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    title: str
    description: str
    # "changes" is for whatever overwrites or removes, even if that can be undone.
    effect: Literal["reads", "adds", "changes"]
    hints: Mapping[str, str] = field(default_factory=dict)
    # Arguments that it takes but does not list, since every listed one costs each conversation tokens.
    unlisted: tuple[str, ...] = ()
    # Arguments of the method that the tool does not take.
    python_only: tuple[str, ...] = ("whole",)
    is_idempotent: bool = False
    # True if an unknown argument must be an error, because ignoring it could remove more than was meant.
    is_strict: Callable[[Mapping[str, Any]], bool] = lambda _: False
    # For a tool whose text is not made by `replies`.
    render: Callable[[Mapping[str, Any]], str] | None = None
    # Arguments that keep the reply small enough for a model. Python callers get everything by default.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Cuts the result down for a model, where a Python caller gets everything.
    fit: Callable[[Any], None] | None = None

    @functools.cached_property
    def arguments(self) -> list[str]:
        return [name for name in operation.parameters(self._method) if name not in self.python_only]

    @functools.cached_property
    def input_schema(self) -> dict[str, Any]:
        listed = [name for name in self.arguments if name not in self.unlisted]
        return _schema_of(self._method, listed, {"namespace": _NAMESPACE_HINT, **self.hints})

    async def call(self, memory: Memory, given: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
        """The result, and the same as text."""
        unknown = [name for name in given if name not in self.arguments and name not in _ADDED_BY_CLIENTS]
        named = text.shorten(", ".join(name for name in unknown if is_given(given[name])), 200)
        # A preview that is misspelt must not become the real thing.
        is_strict = self.is_strict(given) or any("dry" in name.lower() or "preview" in name.lower() for name in unknown)
        if named and is_strict and memory.settings.is_configured:
            raise InvalidInput(f"Nothing was done, because {named} is unknown; use {', '.join(self.arguments)}.")
        arguments = {name: given[name] for name in self.arguments if name in given}
        for name, value in self.defaults.items():
            if not is_given(arguments.get(name)):
                arguments[name] = value
        result = await self._method(memory, **arguments)
        if self.fit and result["status"] == "ok":
            self.fit(result)
        if named:
            add_notice(result, f"Ignored the unknown argument {named}.")
        if self.render and result["status"] == "ok":
            return result, self.render(result)
        return result, controls.removed(replies.render(self.name, result))

    @property
    def _method(self) -> Callable[..., Any]:
        method: Callable[..., Any] = getattr(Memory, self.name)
        return method


def _schema_of(method: Callable[..., Any], names: Sequence[str], hints: Mapping[str, str]) -> Schema:
    properties, required = {}, []
    for name in names:
        properties[name] = dict(_of_type(operation.adapter(method, name)))
        parameter = operation.parameters(method)[name]
        if parameter.default is parameter.empty:
            required.append(name)
        elif parameter.default:
            properties[name]["default"] = parameter.default
        if name in hints:
            properties[name]["description"] = hints[name]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


@functools.cache
def _of_type(adapter: TypeAdapter[Any]) -> Schema:
    schema = adapter.json_schema()
    return _flat(schema, schema.get("$defs", {}))


def _flat(schema: Schema, definitions: Mapping[str, Schema]) -> Schema:
    if "$ref" in schema:
        return _flat(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    flat: Schema = {key: schema[key] for key in ("type", "enum", "required") if key in schema}
    if schema["type"] == "number":
        flat |= {key: schema[key] for key in ("minimum", "maximum") if key in schema}
    if "items" in schema:
        flat["items"] = _flat(schema["items"], definitions)
    if "properties" in schema:
        flat["properties"] = {name: _flat(part, definitions) for name, part in schema["properties"].items()}
    return flat
