"""The conversations, memories and projects of a Claude.ai export."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from keepwell.importers import messages
from keepwell.importers.containers import markdown
from keepwell.importers.fields import Fields, Shape
from keepwell.importers.items import Item, Note, Skipped

_FORMAT = "claude.ai"


def _read_conversation(record: Fields) -> Iterator[Item]:
    name, started = record.text("uuid", "name") or record.where, record.time("created_at")
    conversation = messages.Conversation(_FORMAT, name, started, record.text("name"))
    if not record.sequence("chat_messages"):
        yield Skipped(record.where, "The conversation has no messages.")
        return
    yield from record.each("chat_messages", "message", partial(_read_message, conversation=conversation))
    summary = record.text("summary")
    if summary:
        arguments = {"content": summary, "session": name, "category": "session_summary", "importance": 0.6}
        yield Note(record.where, arguments, f"{_FORMAT}:{name}", None, started, record.time("updated_at"))


def _read_message(message: Fields, conversation: messages.Conversation) -> Iterator[Item]:
    blocks = (message.nested(block) for block in message.sequence("content") if isinstance(block, dict))
    text = "\n\n".join(filter(None, (block.text("text") for block in blocks if block.word("type") == "text")))
    role = "assistant" if message.word("sender") == "assistant" else "user"
    id, moment = message.text("uuid"), message.time("created_at")
    # A long paste is kept as an attachment.
    attached = [each.text("extracted_content") for each in map(message.nested, message.sequence("attachments"))]
    text = "\n\n".join(filter(None, [text or message.text("text"), *attached]))
    if text:
        yield from conversation.message(message.where, role, text, id, moment)
    else:
        yield Skipped(message.where, "The message has no text.")


def _read_memories(record: Fields) -> Iterator[Item]:
    yield from _notes(record, "conversations_memory")
    for project, text in record.mapping("project_memories").items():
        yield from _notes(record.nested({"memory": text}), "memory", project=project)
    yield from record.each("memory_files", "file", lambda file: _notes(file, "content", **file.pick("path")))


def _read_project(record: Fields) -> Iterator[Item]:
    project = record.text("name", "uuid")
    for name in ("description", "prompt_template"):
        yield from _notes(record, name, project=project)
    yield from record.each(
        "docs", "document", lambda doc: _notes(doc, "content", project=project, **doc.pick("filename"))
    )


def _notes(record: Fields, name: str, **metadata: Any) -> Iterator[Item]:
    moment = record.time("created_at", "updated_at")
    for block in markdown.blocks((record.text(name) or "").splitlines()):
        yield Note(record.where, {"content": block.with_heading(), "metadata": metadata}, created_at=moment)


SHAPES = (
    Shape(_FORMAT, lambda record: record.has("chat_messages"), _read_conversation),
    Shape(_FORMAT, lambda record: record.has("conversations_memory") or record.has("project_memories"), _read_memories),
    Shape(_FORMAT, lambda record: record.has("uuid", "prompt_template"), _read_project),
)
