"""The conversations of a ChatGPT export."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from keepwell.importers.fields import Fields, Shape, clean, read_record
from keepwell.importers.items import Item, Note, Skipped
from keepwell.importers.messages import Conversation

_FORMAT = "chatgpt"
# Marks that the app turns into links.
_CITATION = re.compile("【[^【】†]{0,40}†[^【】]{0,200}】|\ue200[^\ue200\ue201]{0,500}\ue201")
_SAVED_MEMORY = re.compile(r"^\d+\. (?:\[(\d{4}-\d\d-\d\d)\]\.? )?", re.MULTILINE)


def _read(record: Fields) -> Iterator[Item]:
    if record.word("is_do_not_remember") in ("true", "1"):
        yield Skipped(record.where, "The conversation is marked as not to be remembered.")
        return
    name = record.text("conversation_id", "id", "title") or record.where
    conversation = Conversation(_FORMAT, name, record.time("create_time", "update_time"), record.text("title"))
    is_empty = True
    for number, (id, message) in enumerate(_current_branch(record), 1):
        read = partial(_read_message, conversation=conversation, id=id)
        for item in read_record(read, message, f"{record.where} message {number}", record.file):
            is_empty = False
            yield item
    if is_empty:
        yield Skipped(record.where, "The conversation has no messages.")


def _current_branch(record: Fields) -> list[tuple[str, Any]]:
    """The map is in no order, and also holds the branches that an edit or a retry left behind."""
    nodes = {id: record.nested(node) for id, node in record.mapping("mapping").items() if isinstance(node, dict)}
    id = record.text("current_node")
    if id not in nodes:
        parents = {node.text("parent") for node in nodes.values()}
        leaves = [leaf for leaf in reversed(nodes) if leaf not in parents]
        id = max(leaves, key=lambda leaf: nodes[leaf].child("message").number("create_time") or 0, default=None)
    branch = []
    while id and (node := nodes.pop(id, None)):
        branch.append((id, node.get("message")))
        id = node.text("parent")
    return [(id, message) for id, message in reversed(branch) if message]


def _read_message(message: Fields, conversation: Conversation, id: str) -> Iterator[Item]:
    content, role, recipient = message.child("content"), message.child("author").word("role"), message.word("recipient")
    # These two come with every conversation, so they have no date or id that would tell the copies apart.
    for text in filter(None, map(content.text, ("user_profile", "user_instructions"))):
        yield Note(message.where, {"content": text, "category": "instructions"})
    saved = content.text("model_set_context")
    if saved:
        unnumbered, *numbered = _SAVED_MEMORY.split(saved)
        for day, text in [(None, unnumbered), *zip(numbered[::2], numbered[1::2], strict=True)]:
            if text.strip():
                yield Note(message.where, {"content": text.strip(), "occurred_at": day})
    text = clean(_CITATION.sub("", "\n\n".join(_texts(content))))
    is_hidden = message.child("metadata").get("is_visually_hidden_from_conversation")
    if text and role == "assistant" and recipient == "bio":
        arguments = {"content": text, "session": conversation.name}
        moment = message.time("create_time") or conversation.latest
        yield Note(message.where, arguments, f"{_FORMAT}:{conversation.name}:{id}", created_at=moment)
    elif text and role in ("user", "assistant") and recipient in ("", "all") and not is_hidden:
        yield from conversation.message(message.where, role, text, id, message.time("create_time"))


def _texts(content: Fields) -> Iterator[str]:
    if content.word("content_type") in ("", "text", "multimodal_text", "code"):
        for part in content.sequence("parts") or [content.get("text")]:
            # Of the objects among the parts, only transcribed speech has a text.
            if isinstance(text := content.nested(part).get("text") if isinstance(part, dict) else part, str) and text:
                yield text


SHAPE = Shape(_FORMAT, lambda record: record.has("mapping"), _read)
