"""Describe what programs can rely on in the installed Keepwell, as a tree of JSON.

`surface.json` is what this prints under the release's own Python with no settings, less what the docs do not show:

    PATH/TO/RELEASE/.venv/bin/python tests/release/released_surface.py > tests/release/surface.json
"""

import argparse
import asyncio
import dataclasses
import inspect
import json
import pkgutil
import typing

import released_calls
from mcp import Client

import keepwell
from keepwell import cli, config, tools
from keepwell.server.handlers import build_server

# Beyond `keepwell.__all__`, what the docs and examples use.
NAMES = """
    keepwell.agent.turn:Turn
    keepwell.errors:StoreError keepwell.errors:StoreUnavailable
    keepwell.model:Change keepwell.model:Commit keepwell.model:commit_of
    keepwell.storage.adapters.jsonl:JsonlLog
    keepwell.storage.conformance:LogConformance
    keepwell.storage.ports:LOG_FORMAT keepwell.storage.ports:Log keepwell.storage.ports:VectorStore
    keepwell.storage.ports:check_format keepwell.storage.urls:without_secrets
    keepwell.cli:run
""".split()  # noqa: SIM905


def python():
    described = {name: _object(pkgutil.resolve_name(name)) for name in NAMES}
    for name in keepwell.__all__:
        described[f"keepwell:{name}"] = _object(getattr(keepwell, name))
    return described


def _object(value):
    if inspect.isclass(value):
        return _class(value)
    if callable(value):
        return signature(value)
    return type(value).__name__


def _class(cls):
    described = {"members": {}}
    for name, member in inspect.getmembers(cls, inspect.isroutine):
        is_ours = (getattr(member, "__module__", None) or "").startswith("keepwell")
        if is_ours and not name.startswith(("_", "test_")):
            described["members"][name] = signature(member)
    if issubclass(cls, Exception):
        described["is a"] = [base.__name__ for base in cls.__mro__]
    elif cls is not keepwell.Memory:
        described["new"] = signature(cls)
        described["needs"] = sorted(getattr(cls, "__abstractmethods__", ()))
    if dataclasses.is_dataclass(cls):
        described["fields"] = [field.name for field in dataclasses.fields(cls)]
    return described


def signature(function):
    declared = inspect.signature(function)
    described = {"async": inspect.iscoroutinefunction(function), "takes": {}, "needs": []}
    for position, (given, parameter) in enumerate(declared.parameters.items()):
        # A method of `Memory` is a plain function, which calls its instance `memory`.
        name = "self" if (position, given) == (0, "memory") else given
        about = described["takes"][name] = {}
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            about["position"] = position
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            about["by name"] = True
            if parameter.default is parameter.empty:
                described["needs"].append(name)
        # The wording of a prompt is free to change.
        if _is_plain(parameter.default) and name != "instructions":
            about["default"] = repr(parameter.default)
    if _is_typed_dict(declared.return_annotation):
        described["returns"] = _result(declared.return_annotation)
    return described


def _is_plain(value):
    return isinstance(value, str | int | float | tuple | None) and value is not argparse.SUPPRESS


def _is_typed_dict(annotation):
    return hasattr(annotation, "__required_keys__")


def _result(annotation):
    """The fields of a result, at every depth."""
    if typing.get_origin(annotation) is list:
        return _result(typing.get_args(annotation)[0])
    if not _is_typed_dict(annotation):
        return {}
    fields = {name: _result(part) for name, part in typing.get_type_hints(annotation).items()}
    return {"fields": fields, "always": sorted(annotation.__required_keys__)}


def commands():
    return _parser(cli.build_parser(list(cli.COMMANDS)))


def _parser(parser):
    described = {"flags": {}, "positions": {}, "needs": []}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            described["commands"] = {name: _parser(command) for name, command in action.choices.items()}
            continue
        if action.option_strings:
            name = action.option_strings[0]
            described["flags"] |= dict.fromkeys(action.option_strings, _action(action))
        else:
            name = str(len(described["positions"]))
            described["positions"][name] = _action(action)
        if action.required and action.nargs != "*":
            described["needs"].append(name)
    return described


def _action(action):
    described = {"takes a value": action.nargs != 0}
    if action.nargs in ("*", "+") or isinstance(action, argparse._AppendAction):
        described["repeats"] = True
    if action.choices:
        described["choices"] = list(action.choices)
    if action.default and _is_plain(action.default):
        described["default"] = repr(action.default)
    return described


def settings():
    """Each with its default. That of `store` depends on the user."""
    defaults = config.Settings(store="").model_dump()
    return {name: repr(default) for name, default in defaults.items()}


async def protocol():
    """What a client is offered."""
    described = {"toolsets": {name: list(tools.of([name])) for name in config.TOOLSETS}}
    async with (
        keepwell.open("memory://", embedder="none", toolsets="all") as memory,
        Client(build_server(memory)) as client,
    ):
        described["tools"] = {tool.name: _schema(tool.input_schema) for tool in (await client.list_tools()).tools}
        described["resources"] = [str(resource.uri) for resource in (await client.list_resources()).resources]
        described["prompts"] = {}
        for prompt in (await client.list_prompts()).prompts:
            described["prompts"][prompt.name] = {
                "takes": [argument.name for argument in prompt.arguments],
                "needs": [argument.name for argument in prompt.arguments if argument.required],
            }
    return described


def _schema(schema):
    described = {key: schema[key] for key in ("default", "minimum", "maximum") if key in schema}
    described["accepts"] = [schema["type"]]
    if "enum" in schema:
        described["choices"] = schema["enum"]
    if "items" in schema:
        described["items"] = _schema(schema["items"])
        # A lone item counts as a list of one.
        described["accepts"] += described["items"]["accepts"]
    if "properties" in schema:
        described["takes"] = {name: _schema(part) for name, part in schema["properties"].items()}
        described["needs"] = schema.get("required", [])
    return described


async def describe(part):
    described = PARTS[part]()
    if inspect.isawaitable(described):
        return await described
    return described


def _as_json(tree, indent=""):
    """Whatever fits on a line is on one."""
    line = json.dumps(tree, sort_keys=True)
    if len(line) < 200 or not isinstance(tree, dict):
        return line
    entries = [f"{indent} {json.dumps(name)}: {_as_json(tree[name], indent + ' ')}" for name in sorted(tree)]
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


PARTS = {
    "python": python,
    "commands": commands,
    "settings": settings,
    "protocol": protocol,
    "tool results": released_calls.tool_results,
    "server routes": released_calls.server_routes,
}

if __name__ == "__main__":
    print(_as_json({part: asyncio.run(describe(part)) for part in PARTS}))
