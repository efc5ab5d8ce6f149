"""Cutting Markdown into statements, a line at a time: a list item, a paragraph or a table's row."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from keepwell import limits, text
from keepwell.importers import messages

_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s+(.*))?$")
_BOLD_LINE = re.compile(r"\*\*([^*]{1,80}?):?\*\*:?$")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)$")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}$")
ITEM = re.compile(r"(\s*)(?:[-*+•]|\d{1,9}[.)])(?:\s+|$)")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})")
_TABLE_RULE = re.compile(r"\s*\|[\s|:-]+$")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
# Comments, and what programs have put into the file.
_HIDDEN = re.compile(r"\s*(?:<!--|<(claude-mem-context|memory-context)[\s>])")
_HEADING_CHARS = 200
_BLOCK_CHARS = limits.CONTENT_CHARS - 2_000


class Block(NamedTuple):
    line: int
    headings: tuple[str, ...]
    text: str
    is_item: bool

    def with_heading(self) -> str:
        """A statement often makes no sense without the heading above it."""
        if self.headings:
            return f"{' > '.join(self.headings[-2:])}: {self.text}"
        return self.text


def blocks(lines: Iterable[str], first: int = 1) -> Iterator[Block]:
    cutter = _Cutter()
    for number, line in enumerate(lines, first):
        yield from cutter.take(number, line.rstrip())
    yield from cutter.finish()


class _Cutter:
    def __init__(self) -> None:
        self._headings: dict[int, str] = {}
        self._lines: list[str] = []
        self._start = self._size = 0
        # Of the open list item, whose deeper lines and items belong to it.
        self._indent: int | None = None
        self._fence: str | None = None
        self._hidden_until: str | None = None
        self._columns: list[str] | None = None
        self._after_blank = False

    def take(self, number: int, line: str) -> Iterator[Block]:
        if self._size > _BLOCK_CHARS:
            yield from self.finish()
        if self._fence:
            self._fence = None if line.strip().startswith(self._fence) else self._fence
            self._add(number, line)
        elif line := self._visible(line):
            yield from self._take_text(number, line)
        self._after_blank = not line and not self._fence

    def finish(self) -> Iterator[Block]:
        for part in messages.parts("\n".join(self._lines), _BLOCK_CHARS):
            yield Block(self._start, tuple(self._headings.values()), part, self._indent is not None)
        self._lines, self._size, self._indent = [], 0, None

    def _visible(self, line: str) -> str:
        if not self._hidden_until and (hidden := _HIDDEN.match(line)):
            self._hidden_until = f"</{hidden[1]}>" if hidden[1] else "-->"
        if self._hidden_until:
            _, closing, line = line.partition(self._hidden_until)
            self._hidden_until = None if closing else self._hidden_until
        return line

    def _take_text(self, number: int, line: str) -> Iterator[Block]:
        depth, item = len(line) - len(line.lstrip()), ITEM.match(line)
        is_row = line.lstrip().startswith("|")
        self._columns = self._columns if is_row else None
        is_lone_line = len(self._lines) == 1 and self._indent is None and not self._after_blank
        fence = _FENCE.match(line)
        if fence:
            # Code stays with the words that lead up to it.
            self._fence = fence[1]
        elif self._indent is not None and depth > self._indent:
            pass
        elif is_lone_line and (underline := _UNDERLINE.match(line)):
            self._head(1 if underline[1][0] == "=" else 2, self._lines.pop())
            return
        elif is_lone_line and _TABLE_RULE.match(line):
            self._columns = _cells(self._lines.pop())
            return
        elif (heading := _HEADING.match(line)) or (heading := _BOLD_LINE.match(line)) or _RULE.match(line[:200]):
            yield from self.finish()
            if heading:
                self._head(len(heading[1]) if heading.re is _HEADING else 7, heading.groups("")[-1].rstrip("# "))
            return
        elif item or is_row or self._after_blank:
            yield from self.finish()
            if item:
                self._indent, line = depth, line[item.end() :]
            elif self._columns:
                named = zip([*self._columns, *[""] * line.count("|")], _cells(line), strict=False)
                line = "; ".join(f"{name}: {cell}" if name else cell for name, cell in named if cell)
        self._add(number, line)

    def _head(self, level: int, title: str) -> None:
        self._headings = {above: name for above, name in self._headings.items() if above < level}
        if title.strip():
            self._headings[level] = text.shorten(title.strip().rstrip(":"), _HEADING_CHARS)

    def _add(self, number: int, line: str) -> None:
        self._start = self._start if self._lines else number
        self._lines.append(line)
        self._size += len(line) + 1


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in _CELL_EDGE.split(row.strip().strip("|"))]
