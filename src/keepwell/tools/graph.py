"""The `graph` toolset: the tools of `@modelcontextprotocol/server-memory`, with its texts."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from keepwell.tools.tool import Tool


def _text(*fields: str) -> Callable[[Mapping[str, Any]], str]:
    """The one field's value, or an object of several. Programs parse this text, so a notice goes only in an object."""

    def render(result: Mapping[str, Any]) -> str:
        shown = {name: result[name] for name in (*fields, "notice") if name in result}
        value = shown[fields[0]] if len(fields) == 1 else shown
        if isinstance(value, str):
            return value
        return json.dumps(value, ensure_ascii=False, indent=2)

    return render


TOOLS = (
    Tool(
        "create_entities",
        "Create entities",
        "Call it to add people, places or things to the knowledge graph. A name that is there already is skipped; "
        "use add_observations for it.",
        "adds",
        is_idempotent=True,
        render=_text("entities"),
    ),
    Tool(
        "create_relations",
        "Create relations",
        "Call it to connect entities in the knowledge graph. Write relationType in the active voice, like works_at.",
        "adds",
        is_idempotent=True,
        render=_text("relations"),
    ),
    Tool(
        "add_observations",
        "Add observations",
        "Call it when you learn new facts about entities that are in the knowledge graph.",
        "adds",
        is_idempotent=True,
        render=_text("results"),
    ),
    Tool(
        "delete_entities",
        "Delete entities",
        "Call it to remove entities from the knowledge graph. Their relations go too.",
        "changes",
        is_idempotent=True,
        render=_text("message"),
    ),
    Tool(
        "delete_observations",
        "Delete observations",
        "Call it to remove wrong or outdated facts from entities. Give each observation whole.",
        "changes",
        is_idempotent=True,
        render=_text("message"),
    ),
    Tool(
        "delete_relations",
        "Delete relations",
        "Call it to remove connections from the knowledge graph. The entities stay.",
        "changes",
        is_idempotent=True,
        render=_text("message"),
    ),
    Tool(
        "read_graph",
        "Read the graph",
        "Call it when you need every entity and relation. For a few, use search_nodes or open_nodes.",
        "reads",
        render=_text("entities", "relations"),
    ),
    Tool(
        "search_nodes",
        "Search the graph",
        "Call it to find entities, with their relations, by text in their name, type or observations, or by meaning.",
        "reads",
        render=_text("entities", "relations"),
    ),
    Tool(
        "open_nodes",
        "Open entities",
        "Call it to get entities whose names you know, with their relations.",
        "reads",
        render=_text("entities", "relations"),
    ),
)
