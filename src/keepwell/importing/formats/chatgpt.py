"""The conversations of a ChatGPT export."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from keepwell.errors import InvalidInput
from keepwell.importing import items
from keepwell.importing.fields import Fields, Shape, clean, read_record
from keepwell.importing.items import Counted, Item, Note, Skipped
from keepwell.importing.messages import Conversation
from keepwell.importing.speech import ABANDONED, ATTACHMENTS, NOTICES, THINKING, TOOLS

_FORMAT = "chatgpt"
# The app's own words around what the user wrote.
_WRAPPED = re.compile(r"The user provided the (?:following|additional) info[^`]{0,1000}```(.*)```", re.DOTALL)
_SPOKEN = ("", "text", "multimodal_text", "code")
_SAVED_MEMORY = re.compile(r"^\d+\. (?:\[(\d{4}-\d\d-\d\d)\]\.? )?", re.MULTILINE)
_CITATION = re.compile(
    r" ?【[^【】†]{0,40}†[^【】]{0,200}】|(?:&#8203;)?:?contentReference\[oaicite:\d+\](?:\{index=\d+\})?(?:&#8203;)?"
)
_WIDGET = re.compile("( ?)\ue200([^\ue200\ue201]*)\ue201")
_STRAY = re.compile("[\ue200-\ue20f]")
_BOX = re.compile(r"^:::\w+\{[^\n]*\}\n", re.MULTILINE)
_BOX_END = re.compile(r"\n:::$", re.MULTILINE)


def _read(record: Fields) -> Iterator[Item]:
    if record.word("is_do_not_remember") in ("true", "1"):
        yield Skipped(record.where, "The conversation is marked as not to be remembered.")
        return
    name = record.text("conversation_id", "id", "title") or record.where
    conversation = Conversation(_FORMAT, name, record.time("create_time", "update_time"), record.text("title"))
    is_empty, branch = True, _current_branch(record)
    written = sum(1 for node in record.mapping("mapping").values() if isinstance(node, dict) and node.get("message"))
    if written > len(branch):
        yield Counted(ABANDONED, written - len(branch))
    for number, (id, message) in enumerate(branch, 1):
        read = partial(_read_message, conversation=conversation, id=id)
        for item in read_record(read, message, f"{record.where} message {number}", record.file):
            is_empty = is_empty and isinstance(item, Counted)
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
    while id in nodes:
        node = nodes.pop(id)
        branch.append((id, node.get("message")))
        id = node.text("parent")
    return [(id, message) for id, message in reversed(branch) if message]


def _read_message(message: Fields, conversation: Conversation, id: str) -> Iterator[Item]:
    content, role, recipient = message.child("content"), message.child("author").word("role"), message.word("recipient")
    memories = [*_instructions(message), *_saved_memories(message)]
    yield from memories
    attached = [part for part in content.sequence("parts") if isinstance(part, dict) and "text" not in part]
    if attached:
        yield Counted(ATTACHMENTS, len(attached))
    text = "\n\n".join(_texts(content))
    if role == "assistant" and recipient.startswith("canmore."):
        text, recipient = _canvas(message, text), "all"
    text = clean(_without_marks(text))
    is_hidden = message.child("metadata").get("is_visually_hidden_from_conversation")
    if text and role == "assistant" and recipient == "bio":
        arguments = {"content": text, "session": conversation.name}
        moment = message.time("create_time") or conversation.latest
        yield Note(message.where, arguments, f"{_FORMAT}:{conversation.name}:{id}", created_at=moment, is_chat=True)
    elif text and role in ("user", "assistant") and recipient in ("", "all") and not is_hidden:
        yield from conversation.message(message.where, role, text, id, message.time("create_time"))
    elif content.word("content_type") in ("thoughts", "reasoning_recap"):
        yield Counted(THINKING)
    elif role == "tool" or message.word("recipient") not in ("", "all"):
        yield Counted(TOOLS)
    elif not memories and (text or content.word("content_type") not in _SPOKEN):
        yield Counted(NOTICES)


def _instructions(message: Fields) -> Iterator[Note]:
    """Yield the custom instructions. Every conversation repeats them, so they get no date or id, and merge."""
    content, older = message.child("content"), message.child("metadata").child("user_context_message_data")
    for name, older_name in (("user_profile", "about_user_message"), ("user_instructions", "about_model_message")):
        written = content.text(name) or older.text(older_name)
        if written:
            wrapped = _WRAPPED.match(written)
            arguments = {"content": wrapped[1].strip() if wrapped else written, "category": "instructions"}
            yield Note(message.where, arguments, is_chat=True, former_ids=[items.by_text(written)])


def _saved_memories(message: Fields) -> Iterator[Note]:
    unnumbered, *numbered = _SAVED_MEMORY.split(message.child("content").text("model_set_context") or "")
    for day, text in [(None, unnumbered), *zip(numbered[::2], numbered[1::2], strict=True)]:
        if text.strip():
            yield Note(message.where, {"content": text.strip(), "occurred_at": day}, is_chat=True)


def _canvas(message: Fields, call: str) -> str:
    """A document that was written beside the conversation, or a change to it."""
    with suppress(InvalidInput):
        given = message.nested({"call": call}).child("call")
        changes = [message.nested(change).text("replacement") for change in given.sequence("updates")]
        if given.text("content"):
            return f"{given.text('name') or 'Document'}:\n{given.text('content')}"
        if any(changes):
            return "\n".join(["The document was changed to:", *filter(None, changes)])
    return ""


def _texts(content: Fields) -> Iterator[str]:
    if content.word("content_type") in _SPOKEN:
        for part in content.sequence("parts") or [content.get("text")]:
            # Of the objects among the parts, only transcribed speech has a text.
            text = content.nested(part).get("text") if isinstance(part, dict) else part
            if isinstance(text, str) and text:
                yield text


def _without_marks(text: str) -> str:
    """The text as a reader of the app saw it."""
    text = _WIDGET.sub(_shown, _CITATION.sub("", text))
    text, boxes = _BOX.subn("", _STRAY.sub("", text))
    if boxes:
        return _BOX_END.sub("", text)
    return text


def _shown(widget: re.Match[str]) -> str:
    kind, _, rest = widget[2].partition("\ue202")
    name = None
    if kind.endswith("entity") or kind == "product":
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            name = json.loads(rest)[1]
    elif kind in ("url", "link_title", "video"):
        name = rest.partition("\ue202")[0]
    if isinstance(name, str):
        return widget[1] + name
    return ""


SHAPE = Shape(_FORMAT, lambda record: record.has("mapping"), _read)
