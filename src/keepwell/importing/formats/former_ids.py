"""The ids that version 0.1 gave to the statements of notes. This code must keep giving the same results.

A note's id is made from its text, and earlier releases cut that text differently. An import also looks each statement
up under its former id, so that it neither stores the statement twice nor brings back one that was erased. A migration
could not replace this, because an erased memory has no text from which to make the new id.

Readers whose former id takes only one line set it themselves; see `Note` and `ChatMessage` in `items.py`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from keepwell import limits, times
from keepwell.errors import InvalidInput
from keepwell.importing import items, markup
from keepwell.importing.containers.markdown import NoteStatement
from keepwell.importing.fields import Fields, fold

_ISO_DAY = re.compile(r"(?<!\d)(?:19|20)\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])(?!\d)")


class SourceLines:
    """Remembers the lines of a file until the statements in them have been read."""

    def __init__(self, first: int = 1) -> None:
        self._lines: dict[int, str] = {}
        self._first = self._next = first

    def keep(self, lines: Iterable[str]) -> Iterator[str]:
        """Yield the lines unchanged, and remember each."""
        for line in lines:
            self._lines[self._next] = line.rstrip()
            self._next += 1
            yield line

    def text_of(self, statement: NoteStatement) -> str:
        """The statement as it was written, with all its sub-items and without its marker."""
        while self._first < statement.span.start:
            self._lines.pop(self._first, None)
            self._first += 1
        kept, is_code = [], False
        for number in statement.span[:1_000]:
            line = self._lines.get(number, "")
            is_code = is_code != line.lstrip().startswith(("```", "~~~"))
            if line or is_code:
                kept.append(line)
        written = "\n".join(kept)
        if written.lstrip().startswith("|"):
            return statement.text
        marker = markup.LIST_MARKER.match(written)
        return written[marker.end() if marker else 0 :].strip()


class FormerIds:
    """Makes the former ids for one file. `fields` is the file's front matter."""

    def __init__(self, fields: Fields) -> None:
        self._name, self._title = fields.file.path.name, fields.text("title")
        self._author, self._session = ", ".join(fields.tags("author")) or None, fields.text("originSessionId")
        self._dated: datetime | None = None
        with suppress(InvalidInput):
            self._dated = fields.time("created", "created_at", "date", "modified", "updated", "updated_at")

    def in_markdown(self, statement: NoteStatement, written: str) -> str:
        """Return the id of a Markdown statement, whose text `written` comes from `SourceLines`."""
        days = (_ISO_DAY.search(place) for place in (*reversed(statement.outline), self._name))
        day = next((day[0] for day in days if day), None)
        label = markup.LABEL.match(written) if statement.is_item else None
        if label:
            written = written[label.end() :]
            day = label[1] if _ISO_DAY.fullmatch(label[1]) else day
        headings = [heading for heading in statement.outline if fold(heading) not in ("observations", "relations")]
        if self._title:
            others = [heading for heading in headings if heading != self._title]
            headings = [self._title[: limits.NAME_CHARS], *others[-1:]]
        return self.of(with_headings(headings, written), day)

    def in_text(self, written: str) -> str:
        """Return the id of a line of plain text."""
        day = _ISO_DAY.match(written.lstrip("[")) or _ISO_DAY.search(self._name)
        return self.of(written, day[0] if day else None)

    def of(self, content: str, day: str | None = None) -> str:
        dated = self._dated
        with suppress(InvalidInput):
            dated = times.parse_optional(day, "date") or dated
        return items.by_text(content, author=self._author, session=self._session, dated=dated)


def with_headings(headings: Sequence[str], written: str) -> str:
    """Put the last two headings before the text."""
    if headings:
        return f"{' > '.join(headings[-2:])}: {written}"
    return written
