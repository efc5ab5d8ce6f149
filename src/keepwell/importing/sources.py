"""From a path or URL to the items in it. A file's content decides its format, and `_SHAPES` lists them."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib import import_module
from pathlib import Path

from keepwell import projects
from keepwell.errors import InvalidInput
from keepwell.importing.containers import databases, files, json_stream
from keepwell.importing.containers.files import SourceFile, UnknownFormat, check_unpacked, files_at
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
from keepwell.importing.items import Counted, InProject, Item, Notice, Skipped
from keepwell.language import text

# Which format a file is in. Its content decides; its name only tells kinds of plain text apart.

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
    *(mcp_servers.SERVER_MEMORY, chatgpt.SHAPE, *claude_ai.SHAPES, mcp_servers.MEMORY_SERVICE),
    *(praisonai.SHAPE, agno.SHAPE, *mem0.SHAPES, *own.SHAPES),
)
_CONTAINERS = (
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
        reading = _read_as_lines(file, _first_records(file, head))
        if reading:
            return reading
    if looks_like_json or file.suffix in _JSON:
        try:
            return _read_document(Document(file))
        except BrokenJson as error:
            raise InvalidInput(f"Cannot import {file}: {error}; mend it, or export it again.") from None
    export = mem0.read_markdown(file, head) or agents.read(file, head)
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
    for number, line in enumerate(files.lines(file), 1):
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


_URL = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
# The name of the file that holds standard input.
STDIN = "stdin"
_FILES_NAMED = 10
# These repeat the prompts of transcripts, which know more and so are read first.
_PROMPT_LOGS = ("history.jsonl", "logs.json")
_VECTOR_STORES = ("chroma", "mem0")


class Source:
    """Nothing is opened until `items` is read, which blocks."""

    def __init__(
        self,
        location: str | Path,
        *,
        day_first: bool | None = None,
        encoding: str | None = None,
        store: Path | None = None,
    ) -> None:
        self._location, self._day_first, self._store = str(location), day_first, store
        self._encoding = encoding and _text_encoding(encoding)
        url = _URL.match(self._location)
        self._scheme = url[1].lower() if url else None
        # A URL may hold a password, so it is never shown.
        self.name = (
            self._scheme or text.shorten("".join(filter(str.isprintable, Path(location).name)), 80) or "a folder"
        )
        # Of all its files, in bytes.
        self.size = 0
        self._formats: dict[str, None] = {}
        self._finished = 0
        self._file: SourceFile | None = None

    @property
    def format(self) -> str:
        return ", ".join(self._formats)

    @property
    def position(self) -> int:
        return self._finished + (self._file.position if self._file else 0)

    def items(self) -> Iterator[Item]:
        if self._scheme in _VECTOR_STORES:
            self._formats[self._scheme] = None
            yield from import_module("keepwell.importing.formats.vector_stores").read(self._location)
            return
        if self._scheme:
            remedy = "give a file, a folder, chroma://… or mem0://…, or use `keepwell copy` for a Keepwell store"
            raise InvalidInput(f"Cannot import from {self._scheme}://; {remedy}.")
        with ExitStack() as resources:
            path = Path(os.path.expanduser(self._location))  # noqa: PTH111 (never raises)
            self._refuse_store(path)
            ignored: Counter[str] = Counter()
            files = files_at(path, resources, is_wanted, ignored)
            yield from (Counted(what, count) for what, count in ignored.items())
            if len(files) == 1 and not files[0].collection:
                self.size = files[0].size
                yield from self._read(files[0])
            else:
                yield from self._read_all(files)

    def _read(self, file: SourceFile) -> Iterator[Item]:
        self._file, file.day_first, file.encoding = file, self._day_first, self._encoding
        if file.path.name == STDIN:
            file.location = ""
        try:
            self._refuse_store(file.on_disk)
            yield InProject(projects.folder_for_notes(file.on_disk) if file.on_disk else None)
            reading = recognise(file)
            if reading.format != EMPTY or not file.collection:
                self._formats[reading.format] = None
            yield from reading.items
            yield from map(Notice, file.notices)
        except InvalidInput as error:
            if file.path.name in str(error) or str(file) in str(error):
                raise
            raise InvalidInput(f"Cannot import {file}: {error}") from None
        finally:
            self._file, self._finished = None, self._finished + file.size

    def _refuse_store(self, path: Path | None) -> None:
        # Without opening it: closing any handle on a database drops all of this process's locks on it.
        for suffix in ("", "-shm") if path and self._store else ():
            with suppress(OSError, ValueError):
                if Path(f"{self._store}{suffix}").samefile(str(path)):
                    raise InvalidInput(f"Cannot import {path}: it is the store itself; name another file.")

    def _read_all(self, files: list[SourceFile]) -> Iterator[Item]:
        wanted = [file for file in files if is_wanted(file)]
        wanted.sort(key=lambda file: file.path.name in _PROMPT_LOGS)
        self.size = sum(file.size for file in wanted)
        problem, unpacked = None, 0
        for file in wanted:
            try:
                yield from self._read(file)
            except InvalidInput as error:
                # One bad file takes no other with it.
                problem = problem or error
                yield Skipped(str(file), str(error))
            # Many gzip files, each within the limit, must not add up to more.
            unpacked += file.unpacked
            check_unpacked(self.name, unpacked, self.size)
        if not self._formats:
            raise problem or UnknownFormat(self.name, "a folder or zip with no memories that Keepwell reads")
        others = [file for file in files if not is_wanted(file)]
        if others:
            yield from (Counted(f"{file.suffix[:10] or 'other'} files") for file in others)
            named = ", ".join(map(str, others[:_FILES_NAMED])) + (", …" if others[_FILES_NAMED:] else "")
            yield Notice(f"Files that hold no current memories were passed over: {len(others):,} ({named}).")


def _text_encoding(name: str) -> str:
    try:
        # Refuses codecs that are not for text, too.
        b"a\xff".decode(name, "replace")
    except (LookupError, ValueError):
        raise InvalidInput(f"{name[:40]!r} is not an encoding; use a name such as cp1251, gbk or shift_jis.") from None
    return codecs.lookup(name).name
