"""A file that holds one JSON value, or several in a row."""

from collections.abc import Callable, Iterator
from typing import Any

from keepwell.importing.containers import decoding
from keepwell.importing.containers.files import File
from keepwell.importing.containers.json_stream import JsonStream, Step
from keepwell.importing.fields import Fields, Read, fold, read_record
from keepwell.importing.items import Item

ANY = "*"
_OUTLINED_KEYS = 50


class Document:
    """Making one reads the whole file, so that a broken file is refused before any of it is stored."""

    def __init__(self, file: File) -> None:
        self.file = file
        with decoding.open_text(file) as text:
            stream = JsonStream(text)
            # The start of the first value: its first items, or its keys with the start of each one's value.
            self.outline: Any = _outline(stream)
            while stream.peek():
                _outline(stream)
        self.fields = Fields(self.outline if isinstance(self.outline, dict) else {}, str(file), file)

    def values(self, *path: str) -> Iterator[tuple[tuple[Step, ...], Any]]:
        """The values at this path of keys, in which `ANY` is every key or position; each with its own path."""
        with decoding.open_text(self.file) as text:
            stream = JsonStream(text)
            while stream.peek():
                yield from stream.select([_test_for(key) for key in path])

    def read(self, read: Read, *path: str) -> Iterator[Item]:
        label = " ".join([str(self.file), *(key for key in path if key != ANY), "record"])
        for number, (_, values) in enumerate(self.values(*path), 1):
            yield from read_record(read, values, f"{label} {number}", self.file)


def _outline(stream: JsonStream) -> Any:
    if stream.peek() != "{":
        return stream.sketch()
    outline: dict[Step, Any] = {}
    for key in stream.children():
        value = stream.sketch()
        if len(outline) < _OUTLINED_KEYS:
            outline[key] = value
    return outline


def _test_for(key: str) -> Callable[[Step], bool]:
    return lambda step: key == ANY or fold(str(step)) == fold(key)
