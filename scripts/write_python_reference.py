"""Write docs/python-reference.md, and the list of `SyncMemory`'s methods for type checkers, from the code.

A test fails when either is out of date.
"""

import dataclasses
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import keepwell
from keepwell import blocking, tools, types

ROOT = Path(__file__).resolve().parents[1]
INTRODUCTION = """\
# Python reference

<!-- Written by scripts/write_python_reference.py. -->

This page lists every public function, method, error and type. For an introduction, see [the Python guide](python.md).
Signatures leave out simple types such as `str` and `bool`. `help()` shows them in full.
"""
ABOUT_TOOL_METHODS = """\
## Methods that are also tools

`Memory` has an async method for each tool, with the arguments listed in [Tools](tools.md). The table shows those that
you can pass by position. Pass the others by keyword. Times may also be `date` objects, and `supersedes` takes a list.

| Method | Returns |
|---|---|"""
ABOUT_TYPES = """\
## Types

Import these from `keepwell.types`. A field marked `NotRequired` may be absent.
"""
_TOOLS = {tool.name: tool for members in tools.TOOLSETS.values() for tool in members}
_SIMPLE_TYPES = {"Any", "None", "Path", "bool", "date", "float", "int", "str"}
_WIDTH = 100


def files() -> dict[Path, str]:
    return {ROOT / "docs" / "python-reference.md": _page(), ROOT / "src" / "keepwell" / "blocking.py": _typed_methods()}


def _typed_methods() -> str:
    lines = [f"        {name} = _blocking(Memory.{name})\n" for name in blocking.async_methods()]
    return re.sub(r"(?: +\w+ = _blocking\(Memory\.\w+\)\n)+", "".join(lines), inspect.getsource(blocking))


def _page() -> str:
    methods = blocking.async_methods()
    parts = [INTRODUCTION, "## Opening a store\n"]
    parts.append(_function("open", keepwell.open, "async with keepwell.open", " as memory"))
    parts.append(f"### `open_sync`\n\n{inspect.getdoc(keepwell.open_sync)}\n")
    parts.append("It returns a `SyncMemory`, which has a blocking version of each `Memory` method, and `close`.\n")
    parts.append(_method("close", keepwell.SyncMemory.close))
    parts += [ABOUT_TOOL_METHODS, *(_tool_row(name, methods[name]) for name in _TOOLS), ""]
    parts += [_python_only_arguments(methods), "## Other methods\n"]
    parts += [_method(name, method) for name, method in methods.items() if name not in _TOOLS]
    parts.append("## `Agent`\n\n[The agent's guide](agent.md#options) explains the options.\n")
    parts.append(_code(_call("async with keepwell.Agent", keepwell.Agent, " as agent")))
    for name, method in inspect.getmembers(keepwell.Agent, inspect.iscoroutinefunction):
        if not name.startswith("_"):
            parts.append(_method(name, method))
    parts += [_errors(), ABOUT_TYPES]
    parts.append(_code("\n\n".join(_type(name, getattr(types, name)) for name in types.__all__)))
    return "\n".join(parts)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "memory")]


def _tool_row(name: str, method: Callable[..., Any]) -> str:
    positional = ", ".join(each.name for each in _parameters(method) if each.kind is not each.KEYWORD_ONLY)
    return f"| `{name}({positional})` | `{_shown(inspect.signature(method).return_annotation)}` |"


def _python_only_arguments(methods: dict[str, Any]) -> str:
    lines = ["These methods take keyword arguments that their tools do not:\n"]
    for name, tool in _TOOLS.items():
        extra = [each for each in _parameters(methods[name]) if each.name not in tool.input_schema["properties"]]
        if extra:
            shown = ", ".join(f"`{_parameter(each)}`" for each in extra)
            lines.append(f"- `{name}` takes {shown}. {' '.join(_docstring(name, methods[name]).split())}")
    return "\n".join([*lines, ""])


def _method(name: str, method: Callable[..., Any]) -> str:
    keyword = "async def" if inspect.iscoroutinefunction(method) else "def"
    return _function(name, method, f"{keyword} {name}", f" -> {_shown(inspect.signature(method).return_annotation)}")


def _function(name: str, function: Callable[..., Any], before: str, after: str) -> str:
    return "\n".join([f"### `{name}`\n", _code(_call(before, function, after)), f"{_docstring(name, function)}\n"])


def _docstring(name: str, function: Callable[..., Any]) -> str:
    if not function.__doc__:
        raise SystemExit(f"{name} is public, so it needs a docstring.")
    return inspect.cleandoc(function.__doc__)


def _call(before: str, function: Callable[..., Any], after: str) -> str:
    shown = []
    for parameter in _parameters(function):
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in shown:
            shown.append("*")
        shown.append(_parameter(parameter))
    line = f"{before}({', '.join(shown)}){after}"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{before}(", *(f"    {part}," for part in shown), f"){after}"])


def _parameter(parameter: inspect.Parameter) -> str:
    declared, equals = parameter.name, "="
    annotation = _shown(parameter.annotation)
    if not _SIMPLE_TYPES.issuperset(annotation.split(" | ")):
        declared, equals = f"{parameter.name}: {annotation}", " = "
    if parameter.kind is parameter.VAR_KEYWORD:
        return f"**{declared}"
    if parameter.default is parameter.empty:
        return declared
    default = repr(parameter.default).replace("'", '"')
    if callable(parameter.default) or len(default) > 40:
        default = "..."
    return f"{declared}{equals}{default}"


def _shown(annotation: Any) -> str:
    """As a caller would write it, without the checks that are attached to it."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (None, NoneType):
        return "None"
    if annotation is Ellipsis:
        return "..."
    if isinstance(annotation, list):
        return f"[{', '.join(map(_shown, annotation))}]"
    if origin is Annotated:
        return _shown(arguments[0])
    if origin in (Union, UnionType):
        return " | ".join(dict.fromkeys(map(_shown, arguments)))
    if origin is Literal:
        return f"Literal{list(arguments)}".replace("'", '"')
    if origin:
        return f"{_shown(origin)}[{', '.join(map(_shown, arguments))}]"
    return str(getattr(annotation, "__name__", annotation))


def _errors() -> str:
    lines = ["## Errors\n", "| Error | Is a | Means |", "|---|---|---|"]
    for name in keepwell.__all__:
        error = getattr(keepwell, name)
        if inspect.isclass(error) and issubclass(error, Exception):
            lines.append(f"| `{name}` | `{error.__bases__[0].__name__}` | {error.__doc__} |")
    return "\n".join([*lines, ""])


def _type(name: str, value: Any) -> str:
    if not inspect.isclass(value) or get_origin(value):
        return f"{name} = {_shown(value)}"
    lines = [f"class {name}({_base(value)}):".replace("():", ":")]
    # A dataclass without a docstring is given its signature as one.
    if value.__doc__ and not value.__doc__.startswith(f"{name}("):
        lines.append(f'    """{value.__doc__}"""')
    return "\n".join([*lines, *_members(value)])


def _members(cls: type) -> list[str]:
    lines = []
    fields = get_type_hints(cls)
    if _base(cls) == "Result":
        fields = {name: fields[name] for name in fields if name not in types.Result.__annotations__}
    for name, annotation in fields.items():
        shown = _shown(annotation)
        if name in getattr(cls, "__optional_keys__", ()):
            shown = f"NotRequired[{shown}]"
        lines += [*_comments(cls, name), f"    {name}: {shown}"]
    if cls is types.Embedder:
        lines += ["", *(f"    # {line}" for line in inspect.getdoc(cls.embed).splitlines() if line)]
        lines.append("    def embed(self, texts: Sequence[str], *, query: bool) -> NDArray[float32]: ...")
    return lines


def _base(cls: type) -> str:
    if dataclasses.is_dataclass(cls):
        return ""
    if issubclass(cls, tuple):
        return "NamedTuple"
    if not issubclass(cls, dict):
        return "Protocol"
    if cls is not types.Result and cls.__annotations__.keys() >= types.Result.__annotations__.keys():
        return "Result"
    return "TypedDict"


def _comments(cls: type, field: str) -> list[str]:
    """Those just above the field, in the source."""
    source = inspect.getsource(inspect.getmodule(cls))
    found = re.search(rf"^class {cls.__name__}\b.*\n(?:(?:    .*)?\n)*?((?:    #.*\n)*)    {field}:", source, re.M)
    return found[1].splitlines() if found else []


def _code(text: str) -> str:
    return f"```py\n{text}\n```\n"


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, "utf-8", newline="\n")
