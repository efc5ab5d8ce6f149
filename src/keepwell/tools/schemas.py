"""Input schemas, flat and short: several clients drop or refuse `$ref`, `anyOf` and null."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from keepwell.operations import operation

Schema = dict[str, Any]


def of(method: Callable[..., Any], names: Sequence[str], hints: Mapping[str, str]) -> Schema:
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
