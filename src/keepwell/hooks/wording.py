"""The block of text that a hook adds to the model's context."""

from collections.abc import Sequence
from typing import NamedTuple

from keepwell import controls
from keepwell.hooks.recall_reminders import Reminder
from keepwell.prompts import context

# In the order shown.
_HEADINGS = {
    "project": "This project",
    "user": "How the user works",
    "stopped": "Where the last session stopped",
    "undone": "Left undone",
    "relevant": "Relevant memories",
    "storing": "Storing",
}


class Line(NamedTuple):
    # The same whenever the same thing would be told.
    key: str
    section: str
    text: str


def line_for(reminder: Reminder) -> Line:
    words = [reminder["occurred_at"][:10]]
    if "request" in reminder:
        words.append(f'On "{reminder["request"]}",')
    if "speaker" in reminder:
        words.append(f"{reminder['speaker']}:")
    if "is_open" in reminder and reminder["section"] != "undone":
        words.append("(left undone then)")
    words += [reminder["content"], f"[{reminder['id']}]"]
    key = f"{reminder['id']} {reminder['updated_at']} {'is_open' in reminder}"
    return Line(key, reminder["section"], f"- {context.as_data(controls.removed(' '.join(words)))}")


def where_to_store(namespace: str) -> Line:
    """For a client whose MCP server cannot tell which project is open."""
    advice = (
        f'Keepwell keeps this project under namespace="{namespace}". Give that to search_memory, and to store_memory '
        "for each decision or lesson, with a topic and cues."
    )
    return Line("storing", "storing", advice)


def block(lines: Sequence[Line]) -> str:
    """Inside the tags by which a capture knows not to store it again."""
    body = []
    for section, heading in _HEADINGS.items():
        texts = [line.text for line in lines if line.section == section]
        if texts:
            body += [f"## {heading}", *texts]
    return "\n".join([context.OPENING, *body, context.CLOSING])
