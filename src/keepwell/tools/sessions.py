"""The `sessions` toolset."""

from keepwell.operations import fitting
from keepwell.tools.tool import Tool

TOOLS = (
    Tool(
        "add_messages",
        "Add messages",
        "Call it after an exchange to append it to a conversation's searchable history.",
        "adds",
    ),
    Tool(
        "save_session",
        "Save a session",
        "Call it when the user wants to continue later. It keeps the short-term buffer with the session.",
        "adds",
        {"messages": "The conversation so far; what is stored already is not added twice."},
        is_idempotent=True,
    ),
    Tool(
        "resume_session",
        "Resume a session",
        "Call it to continue an earlier conversation. It gives the latest messages and the summary, and brings back "
        "the saved short-term buffer.",
        "adds",
        {
            "max_messages": "System messages are always kept, and count toward it.",
            "max_chars": "Raise it to get long messages whole.",
            "cursor": "next_cursor of the last reply, for earlier messages.",
        },
        is_idempotent=True,
    ),
    Tool("list_sessions", "List sessions", "Call it to find a conversation to resume. Newest first.", "reads"),
    Tool(
        "delete_session",
        "Delete a session",
        "Call it when the user asks you to forget a conversation. It can be undone.",
        "changes",
        {"summary_only": "Keep the messages."},
        is_idempotent=True,
        is_strict=lambda _: True,
    ),
    Tool(
        "summarize_session",
        "Summarise a session",
        "Call it when a conversation ends, to keep one searchable summary of it in place of the last.",
        "changes",
        {"summary": "Your own summary; without it one is made."},
    ),
    Tool(
        "compress_memory",
        "Compress short-term memory",
        "Call it when the short-term buffer is long, to fold the older items into one long-term summary. They stay in "
        "history.",
        "changes",
        {"keep": "How many of the newest items stay.", "summary": "Your own summary; without it one is made."},
        is_idempotent=True,
    ),
    Tool(
        "extract_memories",
        "Extract memories",
        "Call it after an exchange to pick out and store the lasting facts in it. Give the two messages, or messages.",
        "adds",
        {"dry_run": "Only show what would be stored."},
        fit=fitting.fit_extracted,
    ),
)
