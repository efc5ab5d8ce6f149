"""Opening the path or URL that is imported, and reading the items of each of its files."""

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
from keepwell.importing.containers.files import SourceFile, UnknownFormat, check_unpacked, files_at
from keepwell.importing.formats import EMPTY, is_wanted, recognise
from keepwell.importing.items import Counted, InProject, Item, Notice, Skipped, counted
from keepwell.language import text

_URL = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
# The name of the file that holds standard input.
_STDIN = "stdin"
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
        # The total size of its files, in bytes.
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
            yield from counted(ignored)
            if len(files) == 1 and not files[0].collection:
                self.size = files[0].size
                yield from self._read(files[0])
            else:
                yield from self._read_all(files)

    def _read(self, file: SourceFile) -> Iterator[Item]:
        self._file, file.day_first, file.encoding = file, self._day_first, self._encoding
        if file.path.name == _STDIN:
            file.location = ""
        try:
            self._refuse_store(file.on_disk)
            yield InProject(projects.folder_for_notes(file.on_disk) if file.on_disk else None)
            recognised = recognise(file)
            if recognised.format != EMPTY or not file.collection:
                self._formats[recognised.format] = None
            yield from recognised.items
            yield from map(Notice, file.notices)
        except InvalidInput as error:
            if file.path.name in str(error) or str(file) in str(error):
                raise
            raise InvalidInput(f"Cannot import {file}: {error}") from None
        finally:
            self._file, self._finished = None, self._finished + file.size

    def _refuse_store(self, path: Path | None) -> None:
        # Compare without opening it, because closing any handle on a database drops this process's locks on it.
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
                # One bad file does not stop the others.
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
