"""One record of another program's file, read by the names of its fields however they are spelled."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

from keepwell.errors import InvalidInput
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.items import Item, Skipped
from keepwell.importing.speech import COLOUR_CODE, HALF_CHARACTER
from keepwell.importing.transcripts.reader import objects_in
from keepwell.language import written_dates

# What people and spreadsheets write in place of a value.
NO_VALUE = frozenset({"", "-", "–", "—", "n/a", "#n/a", "na", "null", "none", "nan", "\\n"})
_TAG_SEPARATOR = re.compile(r"[,;|\n]|\s(?=#)")


class Fields:
    """A method that takes several names reads the first that has a value, and raises if that is of the wrong type."""

    __slots__ = ("_folded", "file", "values", "where")

    def __init__(self, values: object, where: str, file: SourceFile) -> None:
        if not isinstance(values, dict):
            raise InvalidInput("It is not an object with named fields.")
        self.values: Mapping[str, Any] = values
        self.where, self.file = where, file
        self._folded = {fold(str(name)): value for name, value in values.items()}

    def has(self, *names: str) -> bool:
        """True if all of these fields are there, even if empty."""
        return all(fold(name) in self._folded for name in names)

    def get(self, *names: str) -> Any:
        for name in names:
            value = self._folded.get(fold(name))
            if value is not None and value != "":
                return value
        return None

    def pick(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := self.get(name)) not in (None, [], {})}

    def others(self, known: frozenset[str]) -> dict[str, Any]:
        """The fields whose folded names are not among those known."""
        return {
            name: value for name, value in self.values.items() if fold(name) not in known and value not in (None, "")
        }

    def text(self, *names: str) -> str | None:
        value = self.get(*names)
        if isinstance(value, dict | list | bytes):
            raise InvalidInput(f"{names[0]} is not text.")
        return None if value is None else clean(str(value)) or None

    def required(self, *names: str) -> str:
        text = self.text(*names)
        if text is None:
            raise InvalidInput(f"{names[0]} is missing or empty.")
        return text

    def word(self, *names: str) -> str:
        """A keyword, in lower case; empty if there is none."""
        return unicodedata.normalize("NFKC", self.text(*names) or "").casefold().rstrip(".")

    def number(self, name: str) -> float | None:
        text = self.word(name)
        if text in NO_VALUE:
            return None
        try:
            number = float(text.replace(",", ".").removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InvalidInput(f"{name} is not a number: got {text[:20]!r}.")
        return number

    def time(self, *names: str) -> datetime | None:
        for name in names:
            # Programs write 0 for a time that they do not know.
            value = self.get(name)
            if value:
                return written_dates.read(value, name, day_first=self.file.day_first)
        return None

    def sequence(self, *names: str) -> list[Any]:
        value = _unpacked(self.get(*names))
        if isinstance(value, list):
            return value
        return [] if value is None else [value]

    def mapping(self, name: str) -> dict[str, Any]:
        value = _unpacked(self.get(name))
        if value and not isinstance(value, dict):
            raise InvalidInput(f"{name} is not an object.")
        return value or {}

    def tags(self, *names: str) -> list[str]:
        """From a list, or from text with commas or the like."""
        value = _unpacked(self.get(*names))
        if isinstance(value, str):
            value = [tag.strip(" '\"[]") for tag in _TAG_SEPARATOR.split(value)]
        found = value if isinstance(value, list) else [value]
        if any(isinstance(tag, dict | list) for tag in found):
            raise InvalidInput(f"{names[0]} is not a list of words.")
        return [tag for each in found if each is not None and (tag := clean(str(each)).lstrip("#"))]

    def origin(self, source: str, *names: str) -> str | None:
        return (id := self.text(*names)) and f"{source}:{id}"

    def child(self, name: str) -> "Fields":
        return self.nested(self.mapping(name))

    def nested(self, values: object, label: str = "") -> "Fields":
        return Fields(values, f"{self.where} {label}" if label else self.where, self.file)

    def objects(self, values: object) -> list["Fields"]:
        """Return the objects in a list that came from this record. Anything but a list has none."""
        return [self.nested(each) for each in objects_in(values)]

    def each(self, name: str, label: str, read: "Read") -> Iterator[Item]:
        """Read every record of a list inside this one."""
        for number, values in enumerate(self.sequence(name), 1):
            yield from read_record(read, values, f"{self.where} {label} {number}", self.file)


Read = Callable[[Fields], Iterable[Item]]


class Shape(NamedTuple):
    """One kind of record: the name of its format, how to recognise it, and how to read it."""

    format: str
    matches: Callable[[Fields], bool]
    read: Read


class Recognised(NamedTuple):
    """A file's format, and the items in the file."""

    format: str
    items: Iterable[Item]


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """The same for `entityType`, `entity_type` and `Entity Type`."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name[:100]).casefold()))


def clean(text: str) -> str:
    """Make text safe to store. Programs that shorten strings leave half an emoji, and some pad with NUL."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", HALF_CHARACTER.sub("\ufffd", text)).replace("\xa0", " ")
    return COLOUR_CODE.sub("", text).replace("\0", "").strip()


def read_record(read: Read, values: object, where: str, file: SourceFile) -> Iterator[Item]:
    """Read one record. If it cannot be read, it is reported as skipped and the import goes on."""
    try:
        yield from read(Fields(values, where, file))
    except InvalidInput as error:
        yield Skipped(where, str(error))


def _unpacked(value: Any) -> Any:
    """Databases and spreadsheets hold lists and objects as JSON text."""
    if isinstance(value, str) and (value.lstrip()[:1] in ("[", "{") or value == "null") and len(value) < 1_000_000:
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value
