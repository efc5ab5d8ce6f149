"""The conversations, memories and projects of a Claude.ai export."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from keepwell.importing import items, markup, messages
from keepwell.importing.containers import markdown
from keepwell.importing.fields import Fields, Shape, read_record
from keepwell.importing.formats import former_ids
from keepwell.importing.items import Counted, Item, Note, Skipped
from keepwell.importing.speech import ABANDONED, ATTACHMENTS, THINKING, TOOLS

_THINKING = re.compile(r"<antThinking>.*?(?:</antThinking>|\Z)\s*", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"<antArtifact\b([^<>]{0,2000})>\s*", re.IGNORECASE)
_CLOSING = re.compile(r"\n?</antArtifact>", re.IGNORECASE)
_TITLE = re.compile(r'title="([^"]*)"')
_PLACEHOLDER = re.compile(
    r"(?:```\n)?(?:This block is not supported on your current device yet|Viewing artifacts created via the Analysis "
    r"Tool web feature preview isn.t yet supported on mobile)\.(?:\n```)?\n*"
)
_SURROUNDINGS = 200
_FORMAT = "claude.ai"


def _without_marks(text: str) -> str:
    """A message's text without thinking and placeholders, and with each artifact under its title."""
    text = _CLOSING.sub("", _PLACEHOLDER.sub("", _THINKING.sub("", text)))
    return _OPENING.sub(lambda tag: "".join(f"{title}:\n" for title in _TITLE.findall(tag[1])), text).strip()


class _Artifacts:
    """Follows one conversation's documents, so that an edit can be stored with the words around it."""

    def __init__(self) -> None:
        self._titles: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def text_of(self, call: Fields) -> str | None:
        """What a tool call wrote; None if it wrote no document."""
        if call.word("name") not in ("artifacts", "create_file", "str_replace"):
            return None
        given = call.child("input")
        id = given.text("id", "path") or ""
        title = self._titles[id] = given.text("title") or self._titles.get(id) or id.rpartition("/")[2] or "Document"
        whole = given.text("content", "file_text")
        if whole:
            self._texts[id] = whole
            return f"{title}:\n{whole}"
        old, new = given.text("old_str") or "", given.text("new_str") or ""
        if not (old or new):
            return None
        before, found, after = self._texts.get(id, "").partition(old or "\0")
        if found:
            self._texts[id] = before + new + after
            new = before[-_SURROUNDINGS:].rpartition("\n")[2] + new + after[:_SURROUNDINGS].partition("\n")[0]
        if not new:
            return f"Removed from {title}:\n{old}"
        return f"{title}, changed to:\n{new}"


def _read_conversation(record: Fields) -> Iterator[Item]:
    name, started = record.text("uuid", "name") or record.where, record.time("created_at")
    conversation = messages.Conversation(_FORMAT, name, started, record.text("name"))
    said = record.sequence("chat_messages")
    if not said:
        yield Skipped(record.where, "The conversation has no messages.")
        return
    read, abandoned = partial(_read_message, conversation, _Artifacts()), _abandoned(record)
    for place, message in enumerate(said):
        if place in abandoned:
            yield Counted(ABANDONED)
        else:
            yield from read_record(read, message, f"{record.where} message {place + 1}", record.file)
    summary = record.text("summary")
    if summary:
        arguments = {"content": summary, "session": name, "category": "session_summary", "importance": 0.6}
        yield Note(record.where, arguments, f"{_FORMAT}:{name}", None, started, record.time("updated_at"), is_chat=True)


def _abandoned(record: Fields) -> set[int]:
    """The places of the messages that an edit or a retry left behind, where the export shows its branches."""
    said = [each if isinstance(each, dict) else {} for each in record.sequence("chat_messages")]
    places = {str(message.get("uuid")): place for place, message in enumerate(said)}
    parents = [message.get("parent_message_uuid") for message in said]
    # Without parents, or with one for all, there is no tree to follow.
    if not all(parents) or not any(str(parent) in places for parent in parents):
        return set()
    left = set(range(len(said)))
    place: int | None = places.get(record.text("current_leaf_message_uuid") or "", len(said) - 1)
    while place in left:
        left.remove(place)
        root, place = parents[place], places.get(str(parents[place]))
    # A branch whose parent is missing may well be the start of the conversation.
    if any(str(parent) not in places and parent != root for parent in parents):
        return set()
    return left


def _read_message(conversation: messages.Conversation, artifacts: _Artifacts, message: Fields) -> Iterator[Item]:
    role = "assistant" if message.word("sender") == "assistant" else "user"
    texts: list[str | None] = []
    for block in message.objects(message.sequence("content")):
        kind = block.word("type")
        written = artifacts.text_of(block) if kind == "tool_use" else None
        if written or kind in ("text", "voice_note"):
            texts.append(written or block.text("text"))
        elif kind == "thinking" or kind.startswith("tool"):
            yield Counted(THINKING if kind == "thinking" else TOOLS)
    text = "\n\n".join(filter(None, texts)) or message.text("text") or ""
    if role == "assistant":
        text = _without_marks(text)
    # A long paste is kept as an attachment.
    attached = [each.text("extracted_content") for each in map(message.nested, message.sequence("attachments"))]
    if message.sequence("files"):
        yield Counted(ATTACHMENTS, len(message.sequence("files")))
    text, id = "\n\n".join(filter(None, [text, *attached])), message.text("uuid")
    if text:
        yield from conversation.message(message.where, role, text, id, message.time("created_at"))
        return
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
    moment, written = record.time("created_at", "updated_at"), former_ids.SourceLines()
    passed_over: Counter[str] = Counter()
    lines = markup.visible(written.keep((record.text(name) or "").splitlines()), passed_over)
    for statement in markdown.cut(lines, passed_over):
        former = items.by_text(former_ids.with_headings(statement.outline, written.text_of(statement)), dated=moment)
        if statement.is_lead or not statement.text:
            continue
        content, without_subheading = (
            markup.plain(markdown.lead_of(headings, statement.leads) + statement.text)
            for headings in (statement.headings + statement.subheading, statement.headings)
        )
        arguments = {"content": content, "metadata": metadata, "topic": "".join(statement.headings[-1:])}
        note = Note(record.where, arguments, created_at=moment, former_ids=[former], is_chat=True)
        note.read_before = without_subheading, None
        yield note
    yield from items.counted(passed_over)


SHAPES = (
    Shape(_FORMAT, lambda record: record.has("chat_messages"), _read_conversation),
    Shape(_FORMAT, lambda record: record.has("conversations_memory") or record.has("project_memories"), _read_memories),
    Shape(_FORMAT, lambda record: record.has("uuid", "prompt_template"), _read_project),
)
