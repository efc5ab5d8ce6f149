"""The MCP tools: what each is called and how it is described. `Memory` does their work."""

from collections.abc import Iterable

from keepwell.tools.tool import Tool
from keepwell.tools.toolsets import ADMIN, CORE, ENTITIES, GRAPH, SESSIONS

TOOLSETS = {
    "core": CORE,
    "entities": ENTITIES,
    "sessions": SESSIONS,
    "admin": ADMIN,
    "graph": GRAPH,
}


def of(toolsets: Iterable[str]) -> dict[str, Tool]:
    return {tool.name: tool for name, tools in TOOLSETS.items() if name in toolsets for tool in tools}
