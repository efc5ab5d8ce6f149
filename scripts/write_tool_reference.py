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

`core` and `entities` are on by default; `KEEPWELL_TOOLSETS` or `--toolsets` chooses others, or `all`. Each tool is also
a method of the [Python API](python.md). Required arguments are in bold, and `?` marks what may be absent.

## What every tool does

- It takes `namespace`, among those [allowed](configuration.md).
- Null, `""` and `[]` count as not given. A lone string counts as a list, and JSON inside a string is read.
- Filters combine with AND. An unknown argument is ignored with a `notice`, unless that could widen a delete or
  turn a misspelt `dry_run` into the real thing; then the call is refused.
- It returns `structuredContent` with `status: "ok"`, and the same as compact text. A `notice` says when a stage was
  skipped, text was cut or a memory made room.
- Bad input or a failing store gives `isError` with the cause and the remedy, never an empty result.
- With `KEEPWELL_STORE=none` it returns `status: "not_configured"` and says how to turn memory on.
- Times are ISO 8601. One with no zone is read as UTC, but in `starts_at` and `ends_at` it is read in the server's zone.
  A bare day, month or year as `until` or `ends_at` includes all of it.
- `undo` is a token for `restore_checkpoint`; see [Undo, checkpoints and erasure](undo.md).

A search hit has `id`, `content`, `memory_type`, `score` (0 to 1, higher is closer) and `occurred_at`, and whichever
other fields are set. [What is true now](current.md#what-a-hit-says) explains those that say how it stands, and
`written_by` names the token that wrote it. `get_memory` gives every field, with `created_at` and `updated_at`.

## Resources and prompts

| Name | Gives |
|---|---|
| resource `keepwell://context{?query,namespace}` | the text of `get_context` |
| prompt `context` | the same, as a message |
| prompt `remember` | a request to store what matters in a text or the conversation |
| prompt `save_session` | a request to save and summarise the conversation |
"""
_EFFECTS = {"reads": "Read-only", "adds": "Adds, and destroys nothing", "changes": "Changes or removes"}


def page() -> str:
    sections = [INTRODUCTION]
    for toolset, members in tools.TOOLSETS.items():
        sections += [f"## Toolset `{toolset}`\n", *map(_section, members)]
    return "\n".join(sections)


def _section(tool: Tool) -> str:
    schema, result = tool.input_schema, inspect.signature(getattr(Memory, tool.name)).return_annotation
    fields = [name for name in result.__annotations__ if name not in Result.__annotations__]
    returned = ", ".join(f"`{name}{'?' * (name in result.__optional_keys__)}`" for name in fields)
    lines = [f"### `{tool.name}`\n", f"{tool.description}\n"]
    if arguments := {name: part for name, part in schema["properties"].items() if name != "namespace"}:
        lines += ["| Argument | Type | Default | Note |", "|---|---|---|---|"]
        for name, part in arguments.items():
            shown = f"**`{name}`**" if name in schema.get("required", ()) else f"`{name}`"
            lines.append(f"| {shown} | {_type(part)} | {part.get('default', '')} | {part.get('description', '')} |")
        lines.append("")
    return "\n".join([*lines, f"{_EFFECTS[tool.effect]}. Returns {returned}.\n"])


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
