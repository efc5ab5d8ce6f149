"""Which format a file is in. Its content decides; its name only tells kinds of plain text apart."""

import re
from collections.abc import Iterator
from contextlib import suppress

from keepwell.errors import InvalidInput
from keepwell.importing.containers import databases, decoding, json_stream
from keepwell.importing.containers.files import SourceFile, UnknownFormat
from keepwell.importing.containers.json_stream import ANY, BrokenJson, Document
from keepwell.importing.fields import Fields, Recognised, Shape, read_record
from keepwell.importing.formats import (
    agents,
    agno,
    chatgpt,
    claude_ai,
    mem0,
    memory_service,
    note_pages,
    notes,
    own,
    plain_text,
    praisonai,
    server_memory,
    specstory,
    tables,
)
from keepwell.importing.items import Item, Skipped

EMPTY = "empty"
_JSON = (".json", ".jsonl", ".ndjson")
_TABLES = (".csv", ".tsv")
_MARKDOWN = (".md", ".markdown", ".mdc")
_TEXT = (".txt", ".text")
_DATABASES = (".db", ".sqlite", ".sqlite3")
# What chat exports hold besides conversations.
_COMPANIONS = frozenset(
    {"user.json", "users.json", "user_settings.json", "export_manifest.json", "message_feedback.json"}
    | {"model_comparisons.json", "shared_conversations.json", "sessions-index.json"}
)
_SAMPLE_CHARS = 1 << 20
_SAMPLE_LINES = 200
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')

# Our own comes last, because it takes any record with a `content`.
_SHAPES = (
    *(server_memory.SHAPE, chatgpt.SHAPE, *claude_ai.SHAPES, memory_service.SHAPE),
    *(praisonai.SHAPE, agno.SHAPE, *mem0.SHAPES, *own.SHAPES),
)
_CONTAINERS = (
    agents.read_document,
    server_memory.read_graph,
    praisonai.read_document,
    agno.read_document,
    mem0.read_document,
)
# Keys under which programs put a plain list of records.
_LIST_KEYS = ("memories", "conversations", "results", "messages", "items", "data")
_ROW_SHAPES = (memory_service.SHAPE, agno.SHAPE, agno.OLD_ROW, praisonai.ROW)


def is_wanted(file: SourceFile) -> bool:
    """Whether to read a file that was found in a folder or zip."""
    is_readable = file.suffix in (*_JSON, *_TABLES, *_MARKDOWN, *_TEXT, *_DATABASES)
    return is_readable and not (file.path.name in _COMPANIONS or praisonai.is_not_current(file) or mem0.is_copy(file))


def recognise(file: SourceFile) -> Recognised:
    if file.head(16) == databases.SIGNATURE:
        return databases.read(file, _ROW_SHAPES)
    decoding.refuse_binary(file)
    file.check_size()
    head = decoding.head_text(file, _SAMPLE_CHARS).lstrip("\ufeff")
    damaged = decoding.count_damaged(file)
    if damaged:
        file.notices.append(f"{file} has {damaged:,} damaged characters, which came in as \ufffd.")
    if not head.strip() and len(head) < _SAMPLE_CHARS:
        # No lines is what an empty store exports, but no program means to write JSON without a value.
        if file.suffix == ".json":
            raise InvalidInput(f"Cannot import {file}: it is empty; export it again.")
        return Recognised(EMPTY, [note_pages.notes_file(file)] if file.suffix in (*_MARKDOWN, *_TEXT) else [])
    looks_like_json = bool(_JSON_START.match(head))
    if looks_like_json or file.suffix not in _MARKDOWN:
        reading = _read_as_lines(file, _first_records(file, head))
        if reading:
            return reading
    if looks_like_json or file.suffix in _JSON:
        try:
            return _read_document(Document(file))
        except BrokenJson as error:
            raise InvalidInput(f"Cannot import {file}: {error}; mend it, or export it again.") from None
    export = mem0.read_markdown(file, head) or specstory.read(file, head)
    if export:
        return export
    if file.suffix in _MARKDOWN:
        return notes.read(file, head)
    table = tables.read(file, head, is_certain=file.suffix in _TABLES)
    if table:
        return table
    if file.suffix in ("", *_TEXT) and not re.match(r"\s*<(\?xml|!doctype|html)", head, re.IGNORECASE):
        if notes.looks_like_markdown(head):
            return notes.read(file, head)
        return Recognised("text", plain_text.read(file))
    raise UnknownFormat(file)


def _shape_of(samples: object, file: SourceFile) -> Shape | None:
    values = samples if isinstance(samples, list) else []
    records = [Fields(each, str(file), file) for each in values if isinstance(each, dict)]
    return next((shape for shape in _SHAPES if any(map(shape.matches, records))), None)


def _read_as_lines(file: SourceFile, records: list[object]) -> Recognised | None:
    transcript, shape = agents.read_lines(file, records), _shape_of(records, file)
    if shape and not transcript:
        return Recognised(shape.format, _read_lines(file, shape))
    return transcript


def _first_records(file: SourceFile, head: str) -> list[object]:
    """None, unless the file has a record on each line."""
    lines = [line for line in head.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    records: list[object] = []
    for line in lines:
        with suppress(BrokenJson):
            records += json_stream.parse(line) if line.lstrip().startswith("{") else []
        # The start of one long value, whose records may well have a line each.
        if line is lines[0] and not records and line.rstrip().endswith(("[", "{", ",")):
            return []
    is_named_so = file.suffix in (".jsonl", ".ndjson") or head.lstrip().startswith("{")
    if is_named_so or len(records) * 2 > len(lines):
        return records
    return []


def _read_lines(file: SourceFile, shape: Shape) -> Iterator[Item]:
    for number, line in enumerate(decoding.lines(file), 1):
        where = f"{file} line {number}"
        try:
            for values in json_stream.parse(line):
                yield from read_record(shape.read, values, where, file)
        except BrokenJson as error:
            yield Skipped(where, f"It cannot be read: {error}.")


def _read_document(document: Document) -> Recognised:
    file, fields = document.file, document.fields
    for read in _CONTAINERS:
        reading = read(document)
        if reading:
            return reading
    shape = _shape_of(document.outline, file)
    if shape:
        return Recognised(shape.format, document.read(shape.read, ANY))
    shape = _shape_of([document.outline], file)
    if shape:
        return Recognised(shape.format, document.read(shape.read))
    for key in _LIST_KEYS:
        shape = _shape_of(fields.get(key), file)
        if shape:
            return Recognised(shape.format, document.read(shape.read, key, ANY))
    if document.outline == [] or any(fields.get(key) == [] for key in _LIST_KEYS):
        return Recognised(EMPTY, [])
    raise UnknownFormat(file, "JSON, but not in a format that Keepwell reads")
