"""Notes in Markdown or plain text: CLAUDE.md, MEMORY.md and its topic files, diaries, vaults and basic-memory."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

from keepwell import limits
from keepwell.errors import InvalidInput
from keepwell.importing import markup, messages
from keepwell.importing.containers import files, markdown
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.markdown import Leading, NoteStatement
from keepwell.importing.fields import Fields, Recognised, clean, fold, read_record
from keepwell.importing.formats.former_ids import FormerIds, SourceLines
from keepwell.importing.items import Counted, ImportedEntity, Item, Note, NoteLine, NotesFile, Skipped, counted
from keepwell.importing.speech import PRIVATE, PrivateCutter
from keepwell.language import text, written_dates

_CREATED = ("date", "created", "created_at", "date created", "creation date", "created on", "created time", "published")
_UPDATED = ("modified", "updated", "updated_at", "date modified", "last modified", "last updated", "last edited time")
_FIELDS = ("tags", "type", "author", "metadata", "originSessionId", "topic", "aliases", "cues", "pinned")
_READ = frozenset(map(fold, (*_CREATED, *_UPDATED, *_FIELDS)))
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

_TAG = re.compile(r"(?<!\S)(?:#(?!\d+\b)[\w/-]{1,100})+")
_RELATION = re.compile(rf"""(?:"([^"\n]{{1,100}})"|([\w-]{{1,100}}))?\s*{markup.LINK.pattern}(?:\s*\(([^\n]*)\))?""")
_INDEX_LINE = re.compile(r"\[[^\]\n]*\]\(([^()\n]+\.md)\)")
_INCLUDE = re.compile(r"@\S+")
_MARKED = re.compile(r"\A\s*?---\n[\w -]+:|^#{1,6} \S", re.MULTILINE)
_TITLED = re.compile(r"^# \S|^\S.*\n=+$", re.MULTILINE)
_DATE_LINE = re.compile(r"\W{0,3}([\w ]{1,20}?)[*_]{0,2}:[*_]{0,2} (.{6,60})")
_DATE_NAMES = frozenset(map(fold, (*_CREATED, *_UPDATED)))
# Properties that tell a program how to show or file the note.
_HOUSEKEEPING = _DATE_NAMES | set("title name tags permalink metadata originsessionid nodetype cssclasses id".split())  # noqa: SIM905

_WRAPPED_CHARS = 55


def notes_file(file: SourceFile) -> NotesFile:
    """Return the name and path by which a later import recognises the file."""
    return NotesFile(clean(file.path.name), clean(file.location), has_own_name=bool(_name_of(file)))


def looks_like_markdown(head: str) -> bool:
    """Used for a file whose name does not show whether it is Markdown."""
    return bool(_MARKED.search(head[:20_000]))


def read_markdown(file: SourceFile, head: str) -> Recognised:
    """A memory for each statement, or one for the note's properties if it has nothing else."""
    values, taken = markdown.front_matter(head)
    if not values:
        values, taken = _outliner_properties(head)
    # Claude Code nests some of its fields.
    if isinstance(values.get("metadata"), dict):
        values = values["metadata"] | values
    is_titled = bool(_TITLED.search(head[:20_000])) or "description" in values
    return Recognised("markdown", read_record(partial(_read, taken, is_titled), values, str(file), file))


def read_plain_text(file: SourceFile) -> Iterator[Item]:
    """Each line is a memory, except that the lines of a wrapped paragraph stay together."""
    fields, private = Fields({}, str(file), file), PrivateCutter()
    page, former_ids = _NotesPage(fields, is_named_by_slug=False), FormerIds(fields)
    day, leads = None, list[_Piece]()
    for piece, following in pairwise(chain(_pieces(file), [None])):
        assert piece
        former = former_ids.in_text(piece.text)
        words = private.cut(piece.text).strip()
        leads = [lead for lead in leads if _is_under(piece, lead)]
        dated = words.removeprefix("Date:")
        its_day = page.read_day(dated) if written_dates.is_alone(dated) else None
        how = _leading(words, piece, following)
        if words and not its_day and how is not Leading.ONLY:
            carried = tuple(lead.text for lead in leads)
            for part in messages.parts(words, limits.CONTENT_CHARS - 10_000):
                note = page.note(NoteStatement(piece.line, (), carried, part, piece.is_item, range(0)), day)
                note.former_ids = [former]
                yield note
        if its_day:
            day, leads = its_day, []
        elif how is not Leading.NO and following:
            # A lead-in applies to the deeper lines after it. If there are none, it applies up to the next gap.
            lead = piece if following.depth > piece.depth else piece._replace(follows_gap=False, line=0)
            leads = [*leads[-5:], lead._replace(text=markdown.carried(words))]
    if private.found:
        yield Counted(PRIVATE, private.found)
    yield page.notes_file


class _NotesPage:
    """One file of notes, and what its statements share. `fields` is the file's front matter."""

    def __init__(self, fields: Fields, *, is_named_by_slug: bool) -> None:
        self.fields, self.file = fields, fields.file
        self.title = fields.text("title")
        self.tags = [markup.plain(tag) for tag in fields.tags("tags")]
        self.created, self.updated = self._time(_CREATED), self._time(_UPDATED)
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
        """Make the statement into a memory that is clear by itself. `day` is the date of its section."""
        headings, leads = self._headings(statement.headings), tuple(map(markup.plain, statement.leads))
        lead = markdown.lead_of(headings + statement.subheading, leads)
        day = self._day_of(statement) or day or self.day
        read_before = markdown.lead_of(headings, leads) + statement.text, day
        day = self._day_of_entry(statement, day)
        # A diary's entries are not versions of one fact.
        topic = self.fields.tags("topic")[:1] or ([] if day else _topic(headings, statement.text))
        own = {"content": lead + statement.text, "occurred_at": day, "topic": ", ".join(topic)[: limits.NAME_CHARS]}
        where, line = f"{self.file} line {statement.line}", NoteLine(self.notes_file, lead)
        given = self.shared | {"tags": self.tags} | own | arguments
        return Note(where, given, created_at=self.created, updated_at=self.updated, line=line, read_before=read_before)

    def read_day(self, words: str) -> datetime | None:
        """Return the date in these words. An ambiguous one is reported, and not guessed."""
        try:
            return written_dates.find(words, day_first=self.file.day_first)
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
        return None if self.day else written_dates.pieced_together(around)

    def _day_of_entry(self, statement: NoteStatement, day: datetime | None) -> datetime | None:
        """Date a section of a log. An entry may have several sections, with a timestamp only in the first."""
        section = statement.headings
        if day:
            is_stamped = bool(section) and any(map(_STAMP.match, (statement.text, *statement.leads, section[-1])))
            # A stamp on a line of its own has become a heading.
            if section and written_dates.is_alone(section[-1]) and len(section) > 1:
                section = section[:-1]
            elif section and written_dates.is_alone(section[-1]):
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
        day = self.read_day(self.title or "") or self.read_day(path.stem) or written_dates.in_folders(path)
        if day is None and len(self.file.path.parts) > 1 and written_dates.is_alone(path.parent.name):
            return self.read_day(path.parent.name)
        return day

    def _time(self, names: tuple[str, ...]) -> datetime | None:
        for name in names:
            value = str(self.fields.get(name) or "")[:200]
            if written_dates.is_ambiguous(value):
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


def _name_of(file: SourceFile) -> str:
    """Return the subject that the file's name gives, or an empty string if it gives none."""
    name = _EXPORT_ID.sub("", clean(file.path.name).removesuffix(".gz").rsplit(".", 1)[0])
    name = written_dates.removed(name).replace("_", " ").strip(" -,.")
    if name.islower():
        name = name.replace("-", " ")
    specific = [word for word in text.words(name) if word not in _GENERAL_WORDS and not word.isdigit()]
    if any(len(word) > 1 or not word.isascii() for word in specific):
        return name
    return ""


def _topic(headings: tuple[str, ...], words: str) -> list[str]:
    specific = list(filter(_is_specific, headings))
    label = _LABEL.match(words)
    return specific[-1:] + ([label[1]] if label else [])


@lru_cache(maxsize=64)
def _is_specific(heading: str) -> bool:
    return not (set(text.words(heading)) <= _GENERAL_WORDS or written_dates.is_alone(heading))


def _dating_words(statement: NoteStatement) -> Iterator[str]:
    """The places in which people date a statement, nearest first. A date in mid-sentence is often another's."""
    yield written_dates.at_start(statement.text)
    for found in (_DATE_FIELD.search(statement.text[:2_000]), _DATE_AT_END.search(statement.text[-60:])):
        if found and written_dates.is_alone(found[1]):
            yield found[1]
    yield from map(written_dates.at_start, reversed(statement.leads))
    yield from reversed(statement.headings)


def _outliner_properties(head: str) -> tuple[dict[str, Any], int]:
    """Logseq's `name:: value` lines at the top of a page."""
    values = {}
    for line in head[:20_000].split("\n"):
        found = markup.PROPERTY.fullmatch(line)
        if not found or found[1] in values:
            break
        values[found[1]] = markup.plain(found[2])
    return values, len(values)


def _read(taken: int, is_titled: bool, fields: Fields) -> Iterator[Item]:
    page, written = _NotesPage(fields, is_named_by_slug=not is_titled), SourceLines(taken + 1)
    lines = written.keep(map(_clean_line, islice(files.lines(fields.file), taken, None)))
    passed_over: Counter[str] = Counter()
    # The days that lines such as `Date: …` give their sections.
    given_days: dict[tuple[str, ...], datetime] = {}
    former_ids, is_empty = FormerIds(fields), True
    for statement in markdown.cut(markup.visible(lines, passed_over), passed_over, taken + 1):
        former = former_ids.in_markdown(statement, written.text_of(statement))
        is_only_day = _note_days(page, statement, given_days)
        if statement.is_lead or is_only_day or not markup.plain(statement.text):
            continue
        is_empty = False
        sections = (statement.headings[:depth] for depth in range(len(statement.headings), -1, -1))
        yield from _items(page, statement, next(filter(None, map(given_days.get, sections)), None), former)
    if is_empty:
        yield _properties(page)
    yield from counted(passed_over)
    yield page.notes_file


def _note_days(page: _NotesPage, statement: NoteStatement, given_days: dict[tuple[str, ...], datetime]) -> bool:
    """Lines such as `Date: …` date their section, and `Created: …` the file. True if it has no other lines."""
    lines, dating = markup.plain(statement.text[:1_000]).split("\n"), 0
    for found in filter(None, map(_DATE_LINE.fullmatch, lines)):
        name = fold(found[1])
        day = page.read_day(found[2]) if name in _DATE_NAMES and written_dates.is_alone(found[2]) else None
        if day is None:
            continue
        dating += 1
        if name == "date" or len(statement.headings) > 1:
            given_days[statement.headings] = day
        elif name in map(fold, _UPDATED):
            page.updated = day
        else:
            page.created = day
    return dating == len(lines)


def _items(page: _NotesPage, statement: NoteStatement, day: datetime | None, former: str) -> Iterator[Item]:
    where, prose = f"{page.file} line {statement.line}", markup.prose(statement.text)
    is_entity = page.fields.has("permalink")
    relation = _RELATION.fullmatch(statement.text) if statement.is_item else None
    kind, targets = "links_to", [link[1] for link in markup.LINK.finditer(prose) if is_entity]
    if relation:
        kind, targets = relation[1] or relation[2] or kind, [relation[3]]
    if targets:
        name = page.title or clean(page.file.path.stem)
        relations = [{"type": kind, "target": target} for target in targets]
        entity = ImportedEntity(where, name, page.shared["category"], relations=relations, tags=page.tags)
        yield replace(entity, created_at=page.created, updated_at=page.updated)
    reason = _why_no_statement(statement, page.file)
    if reason:
        yield Skipped(where, reason)
    # Elsewhere, "Met [[Ann]]" is a sentence as well.
    elif not relation or relation[5] or statement.leads or not (is_entity or _is_plainly_a_relation(statement)):
        own_tags = " ".join(_TAG.findall(prose) if statement.is_item else []).replace("#", " ").split()
        words, label = _labelled(statement)
        arguments: dict[str, Any] = {"tags": list(dict.fromkeys([*page.tags, *own_tags]))[: limits.TAGS]}
        if label:
            arguments["category"] = label
        note = page.note(statement._replace(text=words), day, **arguments)
        note.former_ids = [former]
        yield note


def _is_plainly_a_relation(statement: NoteStatement) -> bool:
    is_typed = statement.text.startswith('"') or "_" in statement.text.partition("[[")[0]
    return is_typed or "relations" in map(fold, statement.headings)


def _labelled(statement: NoteStatement) -> tuple[str, str | None]:
    """Its plain text, and the label of `- [label] text` unless that is a date."""
    label = markup.LABEL.match(statement.text) if statement.is_item else None
    if label is None or label[1].startswith("!"):
        return markup.plain(statement.text), None
    words = f"{label[1]}: {markup.plain(statement.text[label.end() :])}"
    if written_dates.is_alone(label[1]):
        return words, None
    return words, label[1]


def _why_no_statement(statement: NoteStatement, file: SourceFile) -> str | None:
    if all(map(_INCLUDE.fullmatch, statement.text.split("\n"))):
        return "It only includes another file; import that file too."
    link = _INDEX_LINE.match(statement.text)
    if statement.is_item and link and file.beside(link[1]):
        return "It is an index entry for a file that is imported itself."
    return None


def _properties(page: _NotesPage) -> Item:
    fields = page.fields
    description = fields.text("description")
    named = {name: _spelt_out(value) for name, value in fields.others(_HOUSEKEEPING | {"description"}).items()}
    said = [description, *(f"{name}: {value}" for name, value in named.items() if value)]
    words = markup.plain(clean("; ".join(filter(None, said))))
    if not (words or page.title):
        return Skipped(str(page.file), "It holds nothing but headings and comments.")
    note = page.note(NoteStatement(1, (), (), words, False, range(1, 2)))
    note.arguments["content"] = note.arguments["content"].removesuffix(": ")
    note.former_ids = [FormerIds(fields).of(description or page.title or "")]
    return note


def _spelt_out(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_spelt_out(each)}" for name, each in value.items())
    if isinstance(value, list):
        return ", ".join(filter(None, map(_spelt_out, value)))
    return str(value)


def _clean_line(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))] + clean(line)


class _Piece(NamedTuple):
    """A line, or the lines of a wrapped paragraph."""

    line: int
    text: str
    indent: int
    is_item: bool
    follows_gap: bool

    @property
    def depth(self) -> tuple[int, bool]:
        return self.indent, self.is_item


def _leading(words: str, piece: _Piece, following: _Piece | None) -> Leading:
    if not words or following is None or written_dates.is_alone(following.text):
        return Leading.NO
    is_deeper = following.depth > piece.depth
    if is_deeper and (following.is_item or not following.follows_gap):
        how = markdown.leading(words, is_close=False)
        # In a file of one fact to a line, the line before a gap is no title.
        if how is Leading.ALSO and following.follows_gap and len(words) <= markdown.CARRIED_CHARS:
            return Leading.NO
        return how
    if markdown.ends_in_colon(words) and not (piece.is_item or following.follows_gap):
        return Leading.NO if markdown.ends_in_colon(following.text) else markdown.leading(words, is_close=True)
    return Leading.NO


def _is_under(piece: _Piece, lead: _Piece) -> bool:
    if lead.line:
        return piece.depth > lead.depth
    return not (piece.follows_gap or markdown.ends_in_colon(piece.text))


def _pieces(file: SourceFile) -> Iterator[_Piece]:
    paragraph: list[str] = []
    first, size, follows_gap = _Piece(0, "", 0, False, False), 0, False
    for number, written in enumerate(chain(files.lines(file), [""]), 1):
        line = clean(written)
        item = markup.LIST_MARKER.match(line)
        if paragraph and not (
            line and not item and size < limits.CONTENT_CHARS and _continues_paragraph(paragraph, line)
        ):
            yield first._replace(text=" ".join(paragraph))
            paragraph, size = [], 0
        if not any(map(str.isalnum, line)):
            follows_gap = follows_gap or not line
            continue
        if not paragraph:
            indent = len(written.expandtabs(4)) - len(written.expandtabs(4).lstrip())
            first = _Piece(number, "", indent, bool(item), follows_gap)
        paragraph.append(line[item.end() :] if item else line)
        size, follows_gap = size + len(line), False


def _continues_paragraph(paragraph: list[str], line: str) -> bool:
    is_mid_sentence = paragraph[-1][-1:] not in ".!?:。！？" and (line[0].islower() or paragraph[-1].endswith(","))
    return len(paragraph[-1]) >= _WRAPPED_CHARS and (is_mid_sentence or len(paragraph) > 1)
