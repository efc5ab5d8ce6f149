"""Walking a JSON file of any size, with one record in memory at a time.

The standard library parses each record. ijson would refuse a whole file over one NaN, huge number or half of an
emoji, all of which Python and JavaScript programs write into their exports.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from keepwell.errors import InvalidInput
from keepwell.importing import items
from keepwell.importing.containers import files
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.fields import Fields, Read, fold, read_record
from keepwell.importing.items import Item

_CHUNK = 1 << 18
# A value that ends, or breaks, this near to the end of the buffer may only be cut short.
_MARGIN = 64
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
_NOT_BETWEEN_VALUES = re.compile(r"[^\s,\ufeff\x1a]")
# Not strict, so that a raw tab or line break in a string is read as itself. NaN is read as null.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)

PathStep = str | int
ANY = "*"
_OUTLINED_KEYS = 50


class BrokenJson(InvalidInput):
    """Its message is a clause that names the place and the cause, and quotes nothing from the file."""


class Document:
    """A JSON file. It is scanned to the end when made, so that a broken one is refused before anything is stored."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        with files.open_text(file) as text:
            stream = _JsonStream(text)
            # The start of the first value: its first items, or its keys with the start of each one's value.
            self.outline: Any = _outline(stream)
            while stream.peek():
                _outline(stream)
        self.fields = Fields(self.outline if isinstance(self.outline, dict) else {}, str(file), file)

    def values(self, *path: str) -> Iterator[tuple[tuple[PathStep, ...], Any]]:
        """The values at this path of keys, in which `ANY` is every key or position; each with its own path."""
        with files.open_text(self.file) as text:
            stream = _JsonStream(text)
            while stream.peek():
                yield from stream.select([_test_for(key) for key in path])

    def read(self, read: Read, *path: str) -> Iterator[Item]:
        label = " ".join([str(self.file), *(key for key in path if key != ANY), "record"])
        for number, (_, values) in enumerate(self.values(*path), 1):
            yield from read_record(read, values, f"{label} {number}", self.file)


def parse(line: str) -> Iterator[Any]:
    """Yield the values on one line. Usually there is one, but two programs writing at once can leave more."""
    if _count_values(line) > items.RECORD_VALUES:
        raise BrokenJson(_too_large())
    end = 0
    while start := _NOT_BETWEEN_VALUES.search(line, end):
        try:
            value, end = _DECODER.raw_decode(line, start.start())
        except (ValueError, RecursionError) as error:
            raise BrokenJson(f"it is not valid JSON ({_cause(error)})") from None
        yield value
        if not isinstance(value, dict):
            return


def line_values(file: SourceFile) -> Iterator[tuple[int, Any]]:
    """Yield each value of a JSON Lines file with its line number. A broken line gives its `BrokenJson` as the value."""
    for number, line in enumerate(files.lines(file), 1):
        try:
            for value in parse(line):
                yield number, value
        except BrokenJson as error:
            yield number, error


class _JsonStream:
    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._lines_dropped = 0
        self._text_read = 0
        self._is_complete = False

    def peek(self) -> str:
        """Return the next character that is not a space, or an empty string at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if self._is_complete:
                return ""
            self._read_more()
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            edge = len(self._buffer) - _MARGIN
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                if self._is_complete or (error.pos < edge and not error.msg.startswith("Unterminated")):
                    raise self._broken(_cause(error), error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._broken(_cause(error), self._at) from None
            else:
                if self._is_complete or end < edge:
                    self._at = end
                    return value
            self._read_more()

    def children(self) -> Iterator[PathStep]:
        """Each key or position of the object or list that comes next. The caller reads each one's value."""
        closing = "]" if self.peek() == "[" else "}"
        self._at += 1
        position = 0
        # A comma after the last child is let through: it is the commonest slip of editing by hand.
        while self.peek() != closing:
            if closing == "]":
                yield position
            elif self.peek() == '"':
                key = self.value()
                self._expect(":")
                yield key
            else:
                raise self._broken("expecting a key in double quotes", self._at)
            if self.peek() != closing:
                self._expect(",")
            position += 1
        self._at += 1

    def select(self, path: Sequence[Callable[[PathStep], bool]]) -> Iterator[tuple[tuple[PathStep, ...], Any]]:
        """Yield each value inside the next one whose path passes the tests, one test for each step, with that path."""
        if not path:
            yield (), self.value()
        elif self.peek() not in ("[", "{"):
            self.value()
        else:
            for step in self.children():
                if path[0](step):
                    yield from (((step, *steps), value) for steps, value in self.select(path[1:]))
                else:
                    self.sketch()

    def sketch(self, keep: int = 20) -> Any:
        """The next value, with only its first few children if it has any."""
        opening = self.peek()
        if opening not in ("[", "{"):
            return self.value()
        kept, start = dict[PathStep, Any](), self._text_read
        for step in self.children():
            is_kept = len(kept) < keep and self._text_read - start <= _CHUNK * 4
            value = self.value()
            if is_kept:
                kept[step] = value
        return kept if opening == "{" else list(kept.values())

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._broken(f"expecting '{mark}'", self._at)
        self._at += 1

    def _read_more(self) -> None:
        self._lines_dropped += self._buffer.count("\n", 0, self._at)
        self._buffer, self._at = self._buffer[self._at :], 0
        # Growing the buffer by half keeps the total time for a long record linear in its length.
        wanted = max(_CHUNK, min(len(self._buffer) // 2, items.RECORD_CHARS - len(self._buffer)))
        is_too_long = len(self._buffer) >= items.RECORD_CHARS
        more = "" if is_too_long else self._text.read(wanted)
        self._buffer += more
        self._text_read += len(more)
        self._is_complete = len(more) < wanted
        if is_too_long or _count_values(self._buffer) > items.RECORD_VALUES:
            raise BrokenJson(f"at line {self._lines_dropped + 1} {_too_large()}")

    def _broken(self, cause: str, position: int) -> BrokenJson:
        line = self._lines_dropped + self._buffer.count("\n", 0, position) + 1
        if self._is_complete and not self._buffer[position:].strip():
            cause = "it ends too soon"
        return BrokenJson(f"it is not valid JSON at line {line} ({cause})")


def _count_values(text: str) -> int:
    if len(text) > items.RECORD_VALUES:
        return sum(map(text.count, "[{,"))
    return 0


def _too_large() -> str:
    return f"a record is over the limit of {items.RECORD_CHARS:,} characters or {items.RECORD_VALUES:,} values"


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return "a number is too long"


def _outline(stream: _JsonStream) -> Any:
    if stream.peek() != "{":
        return stream.sketch()
    outline: dict[PathStep, Any] = {}
    for key in stream.children():
        value = stream.sketch()
        if len(outline) < _OUTLINED_KEYS:
            outline[key] = value
    return outline


def _test_for(key: str) -> Callable[[PathStep], bool]:
    return lambda step: key == ANY or fold(str(step)) == fold(key)
