"""CSV and its relatives, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from keepwell.errors import InvalidInput
from keepwell.importing.containers import files
from keepwell.importing.containers.files import SourceFile, UnknownFormat
from keepwell.importing.fields import NO_VALUE, Recognised, clean, fold, read_record
from keepwell.importing.formats import own
from keepwell.importing.items import Item, Skipped
from keepwell.language import written_dates

# For each argument, the names that its column may have, best first.
_NAMES = {
    "content": "content memory text note fact message observation body memories notes facts description",
    "occurred_at": "occurred_at date timestamp datetime when time",
    "created_at": "created_at created",
    "updated_at": "updated_at updated modified",
    "expires_at": "expires_at expires expiration_date",
    "tags": "tags tag labels topics keywords categories",
    "author": "author speaker sender",
    "session": "session session_id conversation conversation_id",
    "namespace": "namespace owner user_id",
}
_NAMES |= {name: name for name in ("memory_type", "category", "importance", "quality", "metadata", "source", "role")}
_NAMES |= {name: name for name in ("topic", "cues", "pinned", "supersedes")}
_TIMES = ("occurred_at", "created_at", "updated_at", "expires_at")
_DELIMITERS = ",;\t|"
_TITLE_LINES = 30
# What a spreadsheet shows for a formula that failed, or a cell that is too narrow.
_CELL_ERROR = re.compile(r"#[A-Z/0]{3,12}[!?]|#N/A|#{3,}|Err:\d{3}")
_UNIT = re.compile(r"\s*[(\[].*")


def read(file: SourceFile, head: str, *, is_certain: bool) -> Recognised | None:
    """Read a table. Unless its name makes it certain, a file needs two known columns to count as one."""
    layout = max(_layouts(head), key=lambda found: (found.known, -found.top, len(found.columns)), default=None)
    if layout and (is_certain or (layout.known > 1 and layout.top <= 5 and layout.delimiter != "|")):
        _survey(file, layout)
        return Recognised("csv", _items(file, layout))
    if is_certain:
        raise UnknownFormat(file, "a table with no column called content, memory, text or note")
    return None


@dataclass(frozen=True)
class _Layout:
    # The number of lines up to and including the header.
    top: int
    delimiter: str
    header: list[str]
    columns: list[str]

    @property
    def known(self) -> int:
        return len(_NAMES.keys() & self.columns)


def _layouts(head: str) -> Iterator[_Layout]:
    for number, line in enumerate(head.split("\n", _TITLE_LINES)[:_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            header = [
                clean(cell)
                for cell in next(csv.reader([line[:20_000]], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if "content" in (columns := _columns(header)):
                yield _Layout(number, delimiter, header, columns)


def _columns(header: list[str]) -> list[str]:
    """The header with our names for the columns that we know. Every name is different."""
    folded = [fold(_UNIT.sub("", cell[:100])) for cell in header]
    ours: dict[int, str] = {}
    for argument, names in _NAMES.items():
        place = next((folded.index(name) for name in map(fold, names.split()) if name in folded), None)
        if place is not None:
            ours[place] = argument
    taken, columns = {fold(name) for name in [*_NAMES, ""]}, []
    for place, cell in enumerate(header):
        columns.append(ours.get(place) or (f"{cell or 'column'} {place + 1}" if fold(cell) in taken else cell))
        taken.add(fold(cell))
    return columns


def _rows(file: SourceFile, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with the line on which it starts."""
    lines = islice(files.lines(file), layout.top, None)
    rows = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    start = layout.top + 1
    try:
        for row in rows:
            cells = [clean(cell).strip("\x1a") for cell in row]
            # Files that were joined repeat their header, and a table pasted from a chat ends in a fence.
            if any(cells) and cells not in (layout.header, ["```"]):
                yield start, cells
            start = layout.top + rows.line_num + 1
    except csv.Error:
        raise InvalidInput(
            f"Cannot import {file}: the row at line {start} has a stray or unclosed quote, or a cell that is too long; "
            "mend that row."
        ) from None


def _survey(file: SourceFile, layout: _Layout) -> None:
    """Before anything is stored, refuse a broken table, and settle whether its dates have the day or month first."""
    places = [place for place, name in enumerate(layout.columns) if name in _TIMES]
    orders, doubtful = set(), None
    for line, cells in _rows(file, layout):
        for cell in (cells[place][:80] for place in places if place < len(cells)):
            orders.add(written_dates.order_shown_by(cell))
            doubtful = doubtful or (f"{cell!r} at line {line}" if written_dates.is_ambiguous(cell) else None)
    orders.discard(None)
    if doubtful and file.day_first is None:
        if len(orders) != 1:
            remedy = "pass --day-first or --month-first"
            raise InvalidInput(f"Cannot import {file}: {doubtful} could have its day or its month first; {remedy}.")
        file.day_first = orders.pop()


def _items(file: SourceFile, layout: _Layout) -> Iterator[Item]:
    width = len(layout.columns)
    for line, cells in _rows(file, layout):
        where = f"{file} line {line}"
        if width == 1:
            cells = [f"{layout.delimiter} ".join(filter(None, cells))]  # noqa: PLW2901 (its commas are only text)
        if any(cells[width:]):
            yield Skipped(where, "It has more cells than the header; put quotes around text that holds the separator.")
            continue
        values = dict(zip(layout.columns, cells, strict=False))
        for name in [name for name, cell in values.items() if name != "content" and _CELL_ERROR.fullmatch(cell)]:
            file.notices.append(f"{where} is kept without its {name}, which is {values.pop(name)}.")
        values = {name: cell for name, cell in values.items() if name == "content" or cell.casefold() not in NO_VALUE}
        yield from read_record(own.read_arguments, values, where, file)
