"""The formats that Keepwell imports, and how a file's format is recognised.

A file's content decides its format. Its name only distinguishes kinds of plain text.

To add a format, write a module in this folder that yields the values of `importing/items.py`, and list it below:

- in `_SHAPES` if it is JSON in which each record shows the format, as `MEMORY_SERVICE` in `mcp_servers.py` is;
- in `_DOCUMENT_READERS` if only the layout of the whole JSON file shows it;
- in `_ROW_SHAPES` if it is a SQLite table.

A coding agent's transcript is read in `importing/transcripts/` instead, because the hooks read it too.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from keepwell.errors import InvalidInput
from keepwell.importing.containers import databases, files, json_stream
from keepwell.importing.containers.files import SourceFile, UnknownFormat
from keepwell.importing.containers.json_stream import ANY, BrokenJson, Document
from keepwell.importing.fields import Fields, Recognised, Shape, read_record
from keepwell.importing.formats import (
    agents,
    agno,
    chatgpt,
    claude_ai,
    mcp_servers,
    mem0,
    notes,
    own,
    praisonai,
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
    mcp_servers.SERVER_MEMORY,
    chatgpt.SHAPE,
    *claude_ai.SHAPES,
    mcp_servers.MEMORY_SERVICE,
    praisonai.SHAPE,
    agno.SHAPE,
    *mem0.SHAPES,
    *own.SHAPES,
)
_DOCUMENT_READERS = (
    agents.read_document,
    mcp_servers.read_graph,
    praisonai.read_document,
    agno.read_document,
    mem0.read_document,
)
# Keys under which programs put a plain list of records.
_LIST_KEYS = ("memories", "conversations", "results", "messages", "items", "data")
_ROW_SHAPES = (mcp_servers.MEMORY_SERVICE, agno.SHAPE, agno.OLD_ROW, praisonai.ROW)


def is_wanted(file: SourceFile) -> bool:
    """Whether to read a file that was found in a folder or zip."""
    is_readable = file.suffix in (*_JSON, *_TABLES, *_MARKDOWN, *_TEXT, *_DATABASES)
    return is_readable and not (file.path.name in _COMPANIONS or praisonai.is_not_current(file) or mem0.is_copy(file))


def recognise(file: SourceFile) -> Recognised:
    if file.head(16) == databases.SIGNATURE:
        return databases.read(file, _ROW_SHAPES)
    files.refuse_binary(file)
    file.check_size()
    head = files.head_text(file, _SAMPLE_CHARS).lstrip("\ufeff")
    damaged = files.count_damaged(file)
    if damaged:
        file.notices.append(f"{file} has {damaged:,} damaged characters, which came in as \ufffd.")
    if not head.strip() and len(head) < _SAMPLE_CHARS:
        # No lines is what an empty store exports, but no program means to write JSON without a value.
        if file.suffix == ".json":
            raise InvalidInput(f"Cannot import {file}: it is empty; export it again.")
        return Recognised(EMPTY, [notes.notes_file(file)] if file.suffix in (*_MARKDOWN, *_TEXT) else [])
    looks_like_json = bool(_JSON_START.match(head))
    if looks_like_json or file.suffix not in _MARKDOWN:
        recognised = _read_as_lines(file, _first_records(file, head))
        if recognised:
            return recognised
    if looks_like_json or file.suffix in _JSON:
        try:
            return _read_document(Document(file))
        except BrokenJson as error:
            raise InvalidInput(f"Cannot import {file}: {error}; mend it, or export it again.") from None
    export = mem0.read_markdown(file, head) or agents.read_specstory(file, head)
    if export:
        return export
    if file.suffix in _MARKDOWN:
        return notes.read_markdown(file, head)
    table = tables.read(file, head, is_certain=file.suffix in _TABLES)
    if table:
        return table
    if file.suffix in ("", *_TEXT) and not re.match(r"\s*<(\?xml|!doctype|html)", head, re.IGNORECASE):
        if notes.looks_like_markdown(head):
            return notes.read_markdown(file, head)
        return Recognised("text", notes.read_plain_text(file))
    raise UnknownFormat(file)


def _shape_of(samples: object, file: SourceFile) -> Shape | None:
    records = Fields({}, str(file), file).objects(samples)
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
    for number, value in json_stream.line_values(file):
        where = f"{file} line {number}"
        if isinstance(value, BrokenJson):
            yield Skipped(where, f"It cannot be read: {value}.")
        else:
            yield from read_record(shape.read, value, where, file)


def _read_document(document: Document) -> Recognised:
    file, fields = document.file, document.fields
    for read in _DOCUMENT_READERS:
        recognised = read(document)
        if recognised:
            return recognised
    # The records may be the items of a list, the whole document, or a list under one of the usual keys.
    places: list[tuple[object, tuple[str, ...]]] = [(document.outline, (ANY,)), ([document.outline], ())]
    places += [(fields.get(key), (key, ANY)) for key in _LIST_KEYS]
    for samples, path in places:
        shape = _shape_of(samples, file)
        if shape:
            return Recognised(shape.format, document.read(shape.read, *path))
    if document.outline == [] or any(fields.get(key) == [] for key in _LIST_KEYS):
        return Recognised(EMPTY, [])
    raise UnknownFormat(file, "JSON, but not in a format that Keepwell reads")
