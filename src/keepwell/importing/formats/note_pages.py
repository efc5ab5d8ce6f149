"""What a file of notes says about all of its statements: whom they are about, when, and under which fields."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from keepwell import limits, text
from keepwell.errors import InvalidInput
from keepwell.importing import dates, markup
from keepwell.importing.containers import statements
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.statements import NoteStatement
from keepwell.importing.fields import Fields, clean, fold
from keepwell.importing.items import Note, NoteLine, NotesFile

CREATED = ("date", "created", "created_at", "date created", "creation date", "created on", "created time", "published")
UPDATED = ("modified", "updated", "updated_at", "date modified", "last modified", "last updated", "last edited time")
_FIELDS = ("tags", "type", "author", "metadata", "originSessionId", "topic", "aliases", "cues", "pinned")
_READ = frozenset(map(fold, (*CREATED, *UPDATED, *_FIELDS)))
# These name a kind of file or section, and not what it is about.
_GENERAL_WORDS = frozenset(
    """agents claude copilot cursorrules gemini instructions local rules readme index memory memories note notes fact
    facts list diary journal log daily untitled new text document file export import sample test stdin misc my copy
    observations relations overview general""".split()  # noqa: SIM905
)
_EXPORT_ID = re.compile(r" [0-9a-f]{32}$")
_LABEL = re.compile(r"\*\*([^*\n]{1,60}?)(?::\*\*|\*\*:)")
_DATE_FIELD = re.compile(r"(?:^|; |\n)\W{0,3}(?:date|when|day)\W{0,2}:\W{0,3}([^;\n]{6,60})", re.IGNORECASE)
# As programs write it: in brackets, or with a time.
_STAMP = re.compile(r"\W{0,3}\[\d{4}-\d\d-\d\d|\W{0,3}\d{4}-\d\d-\d\d[ T]\d\d:\d\d")
_DATE_AT_END = re.compile(r"(?:[(\[@✅]| [-–—] )[ \[]?([^()\[\]\n]{8,30})[)\]]{0,2}\.?$")


class NotesPage:
    """`fields` is the file's front matter."""

    def __init__(self, fields: Fields, *, is_named_by_slug: bool) -> None:
        self.fields, self.file = fields, fields.file
        self.title = fields.text("title")
        self.tags = [markup.plain(tag) for tag in fields.tags("tags")]
        self.created, self.updated = self._time(CREATED), self._time(UPDATED)
        self.day = self._day_of_path()
        name = _name_of(self.file)
        is_slug = name.islower()
        self.subject = self.title or (fields.text("name") if isinstance(fields.get("name"), str) else None)
        self._name = name if is_named_by_slug or not is_slug else ""
        self._headings = lru_cache(maxsize=1)(self._read_headings)
        # In a log, the day of the last entry and the sections that it has had so far.
        self._entry: tuple[datetime, list[tuple[str, ...]]] | None = None
        self.notes_file = notes_file(self.file)
        self.shared: dict[str, Any] = {
            "category": ", ".join(fields.tags("type")) or None,
            "session": fields.text("originSessionId"),
            "author": markup.plain(", ".join(fields.tags("author"))),
            "cues": [markup.plain(cue) for cue in fields.tags("cues", "aliases")][: limits.TAGS],
            "pinned": fields.word("pinned") in ("true", "yes") or None,
            "metadata": fields.others(_READ) | {"file": self.notes_file.name},
        }
        if self.notes_file.path:
            self.shared["metadata"]["path"] = self.notes_file.path

    def note(self, statement: NoteStatement, day: datetime | None = None, **arguments: Any) -> Note:
        """The statement as a memory that stands alone. `day` is the one that its section has been given."""
        headings, leads = self._headings(statement.headings), tuple(map(markup.plain, statement.leads))
        lead = statements.lead_of(headings + statement.subheading, leads)
        day = self._day_of(statement) or day or self.day
        read_before = statements.lead_of(headings, leads) + statement.text, day
        day = self._day_of_entry(statement, day)
        # A diary's entries are not versions of one fact.
        topic = self.fields.tags("topic")[:1] or ([] if day else _topic(headings, statement.text))
        own = {"content": lead + statement.text, "occurred_at": day, "topic": ", ".join(topic)[: limits.NAME_CHARS]}
        where, line = f"{self.file} line {statement.line}", NoteLine(self.notes_file, lead)
        given = self.shared | {"tags": self.tags} | own | arguments
        return Note(where, given, created_at=self.created, updated_at=self.updated, line=line, read_before=read_before)

    def read_day(self, words: str) -> datetime | None:
        """The date in these words. One that reads two ways is reported, and not guessed."""
        try:
            return dates.find(words, day_first=self.file.day_first)
        except InvalidInput as error:
            if not any("--day-first" in notice for notice in self.file.notices):
                self.file.notices.append(f"In {self.file}, {error}")
            return None

    def _read_headings(self, written: tuple[str, ...]) -> tuple[str, ...]:
        headings = [markup.plain(heading) for heading in written]
        headings = [heading for heading in headings if fold(heading) not in ("", "observations", "relations")]
        if self.subject:
            subject = self.subject[: limits.NAME_CHARS]
            return (subject, *(heading for heading in headings if heading != subject))
        said = set(text.words(" ".join(headings)))
        if set(text.words(self._name)) <= said:
            return tuple(headings)
        return (self._name, *headings)

    def _day_of(self, statement: NoteStatement) -> datetime | None:
        for words in _dating_words(statement):
            day = self.read_day(words)
            if day:
                return day
        around = [*reversed(statement.leads), *reversed(statement.headings), self.title or "", self.file.path.stem]
        return None if self.day else dates.pieced_together(around)

    def _day_of_entry(self, statement: NoteStatement, day: datetime | None) -> datetime | None:
        """An entry of a log may have several sections, as a decision and its rationale, with a stamp in the first."""
        section = statement.headings
        if day:
            is_stamped = bool(section) and any(map(_STAMP.match, (statement.text, *statement.leads, section[-1])))
            # A stamp on a line of its own has become a heading.
            if section and dates.is_alone(section[-1]) and len(section) > 1:
                section = section[:-1]
            elif section and dates.is_alone(section[-1]):
                is_stamped = False
            is_same_entry = self._entry and self._entry[1][-1] == section
            if is_stamped or not is_same_entry:
                self._entry = (day, [section]) if is_stamped else None
            return day
        if self._entry is None:
            return None
        day, sections = self._entry
        is_beside = section[: len(sections[0]) - 1] == sections[0][:-1] and len(section) >= len(sections[0])
        if not is_beside or (section in sections and section != sections[-1]):
            self._entry = None
            return None
        if section != sections[-1]:
            sections.append(section)
        return day

    def _day_of_path(self) -> datetime | None:
        path = self.file.on_disk.absolute() if self.file.on_disk else self.file.path
        day = self.read_day(self.title or "") or self.read_day(path.stem) or dates.in_folders(path)
        if day is None and len(self.file.path.parts) > 1 and dates.is_alone(path.parent.name):
            return self.read_day(path.parent.name)
        return day

    def _time(self, names: tuple[str, ...]) -> datetime | None:
        for name in names:
            value = str(self.fields.get(name) or "")[:200]
            if dates.is_ambiguous(value):
                return self.fields.time(name)
            with suppress(InvalidInput):
                moment = self.fields.time(name)
                if moment:
                    return moment
            # It may be a link to a day's note.
            if value and self.read_day(value):
                return self.read_day(value)
            if value:
                self.file.notices.append(f"In {self.file}, {name} is not a date and was left out.")
        return None


def notes_file(file: SourceFile) -> NotesFile:
    """What a later import knows the file by."""
    return NotesFile(clean(file.path.name), clean(file.location), has_own_name=bool(_name_of(file)))


def _name_of(file: SourceFile) -> str:
    """Nothing, if the name does not say what the file is about."""
    name = _EXPORT_ID.sub("", clean(file.path.name).removesuffix(".gz").rsplit(".", 1)[0])
    name = dates.removed(name).replace("_", " ").strip(" -,.")
    if name.islower():
        name = name.replace("-", " ")
    telling = [word for word in text.words(name) if word not in _GENERAL_WORDS and not word.isdigit()]
    if any(len(word) > 1 or not word.isascii() for word in telling):
        return name
    return ""


def _topic(headings: tuple[str, ...], words: str) -> list[str]:
    telling = list(filter(_is_telling, headings))
    label = _LABEL.match(words)
    return telling[-1:] + ([label[1]] if label else [])


@lru_cache(maxsize=64)
def _is_telling(heading: str) -> bool:
    return not (set(text.words(heading)) <= _GENERAL_WORDS or dates.is_alone(heading))


def _dating_words(statement: NoteStatement) -> Iterator[str]:
    """The places in which people date a statement, nearest first. A date in mid-sentence is often another's."""
    yield dates.at_start(statement.text)
    for found in (_DATE_FIELD.search(statement.text[:2_000]), _DATE_AT_END.search(statement.text[-60:])):
        if found and dates.is_alone(found[1]):
            yield found[1]
    yield from map(dates.at_start, reversed(statement.leads))
    yield from reversed(statement.headings)
