"""The `admin` toolset."""

from keepwell.operations import fitting
from keepwell.tools.tool import Tool

TOOLS = (
    Tool("memory_stats", "Count memories", "Call it when asked how much is stored, and where.", "reads"),
    Tool(
        "clear_memory",
        "Clear memory",
        "Call it only when the user asks to delete every memory of one type, or all. It can be undone.",
        "changes",
        is_idempotent=True,
        is_strict=lambda _: True,
    ),
    Tool(
        "memory_command",
        "Run a /memory command",
        "Call it when the user types a /memory command, with the line as typed. /memory help lists them.",
        "changes",
        fit=fitting.fit_command,
    ),
)
