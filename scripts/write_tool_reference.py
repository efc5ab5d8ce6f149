"""Write docs/tools.md from the tools themselves. A test fails when the two differ."""

import inspect
from pathlib import Path
from typing import Any

from keepwell import Memory, tools
from keepwell.results import Result
from keepwell.tools.tool import Tool

PAGE = Path(__file__).resolve().parents[1] / "docs" / "tools.md"
INTRODUCTION = """\
# Tools

<!-- Written by scripts/write_tool_reference.py. -->

This page lists the MCP tools, with the descriptions that the model reads. The toolsets `core` and `entities` are on by
default. Choose others, or `all`, with `KEEPWELL_TOOLSETS` or `--toolsets`. Required arguments are in bold, and `?`
marks a field that may be absent.

## What all tools have in common

- Every tool takes a `namespace`, which must be one that the [configuration](configuration.md) allows.
- Null, `""` and `[]` count as not given. A single string is accepted in place of a list, and JSON inside a string
  is parsed.
- A memory must match all the filters that you give.
- An unknown argument is ignored with a `notice`. If ignoring it could delete more than you meant, or it looks like a
  misspelt `dry_run`, the call is refused.
- Times are ISO 8601. A time without a zone is read as UTC, except that `starts_at` and `ends_at` use the server's zone.
  If `until` or `ends_at` is a day, month or year, the whole of it is included.
- A result has `structuredContent` with `status: "ok"`, and the same information as text. A `notice` says if a step was
  skipped, text was cut or a memory was dropped to make room.
- Bad input or a failing store returns `isError`, with the cause and the remedy.
- With `KEEPWELL_STORE=none`, every tool returns `status: "not_configured"`.
- To [reverse a change](undo.md), pass the result's `undo` token to `restore_checkpoint`.

Each search result has `id`, `content`, `memory_type`, `occurred_at`, a `score` from 0 to 1, and any other fields that
are set. `get_memory` also gives `created_at` and `updated_at`. The [Python reference](python-reference.md#types) has
the types of all results.

## Resources and prompts

| Name | Gives |
|---|---|
| resource `keepwell://context{?query,namespace}` | the text of `get_context` |
| prompt `context` | the same, as a message |
| prompt `remember` | a request to store what matters in a text or the conversation |
| prompt `review` | a request to work through the questions of `review_memory` |
| prompt `save_session` | a request to save and summarise the conversation |
"""
_EFFECTS = {"reads": "is read-only", "adds": "only adds data", "changes": "changes or removes data"}


def page() -> str:
    sections = [INTRODUCTION]
    for toolset, members in tools.TOOLSETS.items():
        sections += [f"## Toolset `{toolset}`\n", *map(_section, members)]
    return "\n".join(sections)


def _section(tool: Tool) -> str:
    schema = tool.input_schema
    lines = [f"### `{tool.name}`\n", f"{tool.description}\n"]
    if arguments := {name: part for name, part in schema["properties"].items() if name != "namespace"}:
        lines += [_argument(name, part, name in schema.get("required", ())) for name, part in arguments.items()]
        lines.append("")
    return "\n".join([*lines, f"It {_EFFECTS[tool.effect]}, and returns {_returned(tool)}.\n"])


def _argument(name: str, part: dict[str, Any], is_required: bool) -> str:
    shown = f"`{name}`"
    if is_required:
        shown = f"**{shown}**"
    kind = _type(part)
    if "default" in part:
        kind += f"; default `{part['default']}`"
    if "description" in part:
        return f"- {shown} ({kind}): {part['description']}"
    return f"- {shown} ({kind})"


def _returned(tool: Tool) -> str:
    result = _result_type(tool.name)
    if result is _result_type("delete_memory") and tool.name != "delete_memory":
        return "the same fields as [`delete_memory`](#delete_memory)"
    fields = [name for name in result.__annotations__ if name not in Result.__annotations__]
    return ", ".join(f"`{name}{'?' * (name in result.__optional_keys__)}`" for name in fields)


def _result_type(name: str) -> Any:
    return inspect.signature(getattr(Memory, name)).return_annotation


def _type(part: dict[str, Any]) -> str:
    if "enum" in part:
        return ", ".join(f"`{choice}`" for choice in part["enum"])
    if "items" in part:
        return f"list of {_type(part['items'])}"
    if "properties" in part:
        return (
            "`{" + ", ".join(name + "?" * (name not in part.get("required", ())) for name in part["properties"]) + "}`"
        )
    return f"{part['minimum']:g} to {part['maximum']:g}" if "maximum" in part else part["type"]


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
