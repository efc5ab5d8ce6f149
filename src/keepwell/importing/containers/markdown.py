"""Reading Markdown: its front matter, and its statements.

A statement is a list item, a paragraph or a table's row. It comes with its headings and its lead-ins, which are the
lines that introduce it, such as "Never do these:".
"""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import zip_longest
from typing import Any, NamedTuple

import yaml
from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit

from keepwell import limits
from keepwell.importing import messages
from keepwell.language import english, text, written_dates

# A lead-in is repeated in each of its items. A longer one is stored by itself, and only its last sentence is repeated.
CARRIED_CHARS = 240

_CHUNK_CHARS = 200_000
# A block that is longer than this is cut wherever the chunk ends.
_BLOCK_CHARS = 2_000_000
# Only blocks are parsed: a memory keeps its inline marks. Tags and link definitions stay text.
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable("table").disable(["inline", "reference"])
_BULLET = re.compile(r"^(\s*)[•◦▪‣]\s")
_ITEM = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s")
_BOLD_LINE = re.compile(r"\*\*([^*\n]{0,79}?[^*\n.!]):?\*\*:?")
_ITALIC_LINE = re.compile(r"([*_])([^\W_](?:[^*_\n]{0,58}[^*_\s.!?])?):?\1:?")
_HEADING_CHARS = 200
# Lines that serve as headings rank below real ones.
_DATE_LEVEL, _BOLD_LEVEL = 7, 8
# An item stays with its sub-items up to this size, since they often qualify it.
_NEST_CHARS = 400
_STATEMENT_CHARS = limits.CONTENT_CHARS - 10_000

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n((?:.*\n){0,300}?)(?:---|\.\.\.)[ \t]*(?:\n|$)")
_PAIR = re.compile(r"^[ \t]*([\w-]+):[ \t]+(\S.*)", re.MULTILINE)
_FRONT_MATTER_CHARS = 20_000


class NoteStatement(NamedTuple):
    line: int
    headings: tuple[str, ...]
    # The lead-in and the parent items, outermost first.
    leads: tuple[str, ...]
    text: str
    is_item: bool
    # The lines of the paragraph or outermost item that it is part of.
    span: range
    # True if it is only a lead-in, whose text is repeated in the statements after it.
    is_lead: bool = False
    # The headings and bold lines above it, whether or not they still apply.
    outline: tuple[str, ...] = ()
    # The line in italics above it, if any.
    subheading: tuple[str, ...] = ()


class Leading(Enum):
    NO = auto()
    # It is a lead-in, but is also stored by itself, because it may be a statement or is too long to repeat.
    ALSO = auto()
    ONLY = auto()


@dataclass(slots=True)
class Block:
    # As markdown-it calls it: `paragraph`, `bullet_list`, `list_item`, `fence`, `tr`…
    kind: str
    # The numbers of its first line, and of the one after its last.
    start: int
    end: int
    text: str = ""
    # A heading's `h2`, an item's `-` or `3.`.
    mark: str = ""
    children: list["Block"] = field(default_factory=list)

    @property
    def is_list(self) -> bool:
        return self.kind.endswith("_list")


def ends_in_colon(words: str) -> bool:
    """True also if the colon is inside bold or italics."""
    return words.rstrip("*_ ").endswith((":", "："))


def leading(words: str, *, is_close: bool) -> Leading:
    """Decide whether these words introduce the list after them. `is_close` says that no empty line is between."""
    last = (text.sentences(words[-2 * CARRIED_CHARS :]) or [""])[-1].rstrip("*_ ")
    is_sentence = last.endswith((".", "!", "?", "。", "！", "？"))
    if (
        ends_in_colon(last)
        or english.POINTS_AHEAD.search(last)
        or (not is_sentence and (is_close or english.FORBIDS.search(last)))
    ):
        return Leading.ONLY if len(words) <= CARRIED_CHARS else Leading.ALSO
    if not is_sentence or last.endswith(("?", "？")) or english.FORBIDS.match(last):
        return Leading.ALSO
    return Leading.NO


def carried(words: str) -> str:
    """Return the part of a lead-in that is repeated in each of its items."""
    if len(words) > CARRIED_CHARS:
        words = text.shorten((text.sentences(words) or [""])[-1], 2 * CARRIED_CHARS)
    return " ".join(words.split())


def lead_of(headings: tuple[str, ...], leads: tuple[str, ...]) -> str:
    """What goes before a statement's own text."""
    before = [" > ".join(headings), *leads]
    return "".join(f"{words} " if ends_in_colon(words) else f"{words.rstrip('.')}: " for words in before if words)


def cut(lines: Iterable[str], passed_over: Counter[str], first: int = 1) -> Iterator[NoteStatement]:
    """The statements in order. `first` is the number of the first line."""
    cutter = _Cutter(passed_over)
    for node in _top_level_blocks(lines, first):
        yield from cutter.take(node)
    yield from cutter.end_section(1)


def front_matter(head: str) -> tuple[dict[str, Any], int]:
    """Return the fields of the front matter, and how many lines it takes up."""
    found = _FRONT_MATTER.match(head[:_FRONT_MATTER_CHARS])
    if found and (fields := _parse_front_matter(found[1])):
        return fields, found[0].rstrip("\n").count("\n") + 1
    return {}, 0


def _top_level_blocks(lines: Iterable[str], first: int = 1) -> Iterator[Block]:
    """Parse the lines a chunk at a time, so that a large file is never loaded whole. A very long list is split."""
    pending: list[str] = []
    size, limit = 0, _CHUNK_CHARS
    for line in lines:
        pending.append(_BULLET.sub(r"\1- ", line.rstrip()).replace("\r", " "))
        size += len(line) + 1
        if size > limit:
            complete, resume_at = _without_last(_parse(pending, first))
            if size > _BLOCK_CHARS and not complete:
                complete, resume_at = _parse(pending, first), first + len(pending)
            yield from complete
            pending, first = pending[max(resume_at - first, 0) :], max(resume_at, first)
            size = sum(map(len, pending))
            limit = max(_CHUNK_CHARS, 2 * size)
    yield from _parse(pending, first)


def _without_last(parsed: list[Block]) -> tuple[list[Block], int]:
    """Leave out the last block, which may continue in the next chunk. Also returns the line to resume at."""
    if not parsed:
        return [], 0
    last = parsed[-1]
    if last.is_list and len(last.children) > 1:
        return parsed, last.children.pop().start
    return parsed[:-1], last.start


def _parse(lines: list[str], first: int) -> list[Block]:
    open_nodes = [Block("root", first, first)]
    for token in _PARSER.parse("\n".join(lines) + "\n"):
        parent = open_nodes[-1]
        start, end = parent.start, parent.end
        if token.map:
            start, end = first + token.map[0], first + token.map[1]
        if token.nesting < 0:
            closed = open_nodes.pop()
            if closed.kind == "tr":
                closed.children += _extra_cells(closed, lines[closed.start - first])
        elif token.type == "inline":
            parent.text = token.content
        elif token.type == "code_block" and _ITEM.match(token.content) and len(token.content) < _CHUNK_CHARS:
            # People indent a list under its heading.
            parent.children += _parse(textwrap.dedent(token.content).split("\n"), start)
        elif token.type in ("fence", "code_block"):
            fence = token.markup or "```"
            parent.children.append(Block("fence", start, end, f"{fence}{token.info}\n{token.content}{fence}"))
        else:
            mark = token.tag if token.type == "heading_open" else token.info + token.markup
            parent.children.append(Block(token.type.removesuffix("_open"), start, end, mark=mark))
            if token.nesting > 0:
                open_nodes.append(parent.children[-1])
    return open_nodes[0].children


def _extra_cells(row: Block, line: str) -> list[Block]:
    """The parser drops the cells that a row has more than the header."""
    cells = escapedSplit(line.lstrip(" \t>").removeprefix("|"))[len(row.children) :]
    return [Block("td", row.start, row.end, cell.strip()) for cell in cells if cell.strip()]


class _Cutter:
    def __init__(self, passed_over: Counter[str]) -> None:
        self._passed_over = passed_over
        self._outline: dict[int, str] = {}
        # While the last heading has nothing under it: its level, and its own statement if it is a bold line.
        self._empty: tuple[int, NoteStatement | None] | None = None
        self._is_label = False
        self._headings: dict[int, str] = {}
        # The last statement is held back, because code may yet be added to it, or it may turn out to be a lead-in.
        self._pending: NoteStatement | None = None
        self._lead: tuple[str, ...] = ()
        self._follows_list = False
        self._subheading: tuple[str, ...] = ()
        # The last line in italics, while it has nothing under it.
        self._italic: NoteStatement | None = None

    def take(self, node: Block) -> Iterator[NoteStatement]:
        if node.kind == "blockquote":
            for child in node.children:
                yield from self.take(child)
        elif node.kind == "fence" and self._pending and len(self._pending.text) < _STATEMENT_CHARS:
            pending = self._pending
            self._pending = pending._replace(
                text=f"{pending.text}\n{node.text}", span=range(pending.span.start, node.end)
            )
        elif node.is_list or node.kind == "table":
            yield from self._take_list(node)
        elif node.kind == "heading":
            yield from self.end_section(int(node.mark[1]))
            self._head(int(node.mark[1]), node.text)
            self._outline = _with_heading(self._outline, int(node.mark[1]), node.text)
        elif node.kind == "hr":
            yield from self.finish()
            yield from self._end_subsection()
            self._lead, self._follows_list = (), False
        else:
            yield from self._take_paragraph(node)

    def end_section(self, level: int) -> Iterator[NoteStatement]:
        """End the sections that a heading of this level closes."""
        self._lead, self._follows_list = (), False
        yield from self._end_subsection()
        if self._empty and self._empty[0] >= level:
            # A bold line with nothing under it was meant as a statement.
            self._pending = self._empty[1]
            self._passed_over["headings with nothing under them"] += self._pending is None
        yield from self.finish()

    def finish(self) -> Iterator[NoteStatement]:
        pending, self._pending = self._pending, None
        if pending:
            yield from (pending._replace(text=part) for part in messages.parts(pending.text, _STATEMENT_CHARS))

    def _take_paragraph(self, node: Block) -> Iterator[NoteStatement]:
        first, _, rest = node.text.partition("\n")
        bold, is_date = _BOLD_LINE.fullmatch(first), written_dates.is_alone(first)
        italic = _ITALIC_LINE.fullmatch(first)
        # A line such as "Last updated: May" is a statement, not a subheading.
        if italic and not is_date and ": " not in italic[2]:
            yield from self._take_subheading(node, italic[2].rstrip(":"), rest)
            return
        if self._follows_list and self._is_label:
            # A bold line that ends in a colon reaches no further than its list.
            self._headings.pop(_BOLD_LEVEL, None)
        self._lead, self._follows_list = (), False
        if self._pending and ends_in_colon(self._pending.text) and not (bold or is_date or self._pending.is_item):
            yield from self._lead_on(node)
        yield from self.finish()
        if not (bold or is_date):
            self._pending = self._statement(node, self._lead, node.text)
            self._lead = ()
            return
        level = _DATE_LEVEL if is_date else _BOLD_LEVEL
        yield from self.end_section(level)
        line = self._statement(node, (), first)
        if not (bold or rest):
            yield line._replace(is_lead=True)
        self._head(level, bold[1] if bold else first)
        self._is_label = ends_in_colon(first)
        if bold:
            self._outline = _with_heading(self._outline, _BOLD_LEVEL, bold[1])
        if not (is_date or self._is_label):
            self._empty = level, line._replace(headings=tuple(self._headings.values())[:-1])
        if rest:
            self._pending = self._statement(Block("paragraph", node.start + bool(bold), node.end), (), rest)

    def _take_subheading(self, node: Block, title: str, rest: str) -> Iterator[NoteStatement]:
        yield from self.finish()
        yield from self._end_subsection()
        self._lead, self._follows_list = (), False
        self._italic, self._subheading = self._statement(node, (), node.text), (title,)
        if rest:
            self._pending = self._statement(Block("paragraph", node.start + 1, node.end), (), rest)

    def _end_subsection(self) -> Iterator[NoteStatement]:
        """A line in italics with nothing under it was meant as a statement."""
        if self._italic:
            yield self._italic
        self._italic, self._subheading = None, ()

    def _take_list(self, node: Block) -> Iterator[NoteStatement]:
        if self._pending and not self._follows_list:
            yield from self._lead_on(node)
        self._follows_list = True
        found = self._rows(node) if node.kind == "table" else self._items(node, self._lead)
        for statement in found:
            yield from self.finish()
            self._pending = statement

    def _lead_on(self, node: Block) -> Iterator[NoteStatement]:
        pending = self._pending
        assert pending
        how = Leading.NO
        if not pending.text.endswith(("```", "~~~")):
            how = leading(pending.text, is_close=pending.span.stop == node.start)
        if how is not Leading.NO:
            self._lead = (*pending.leads[-1:], carried(pending.text))
            self._pending = pending._replace(is_lead=how is Leading.ONLY)
        yield from self.finish()

    def _items(self, node: Block, leads: tuple[str, ...], outermost: Block | None = None) -> Iterator[NoteStatement]:
        for item in node.children:
            if [child.kind for child in item.children] == ["heading"]:
                self._passed_over["headings with nothing under them"] += 1
                continue
            own = "\n".join(_text_of(child) for child in item.children if not child.is_list)
            lists, whole = [child for child in item.children if child.is_list], _text_of(item)
            is_label = not own or ends_in_colon(own) or written_dates.is_alone(own)
            is_label = is_label or item.children[0].kind == "heading"
            statement = self._statement(outermost or item, leads, whole)._replace(line=item.start, is_item=True)
            if not lists or not (is_label or len(whole) > _NEST_CHARS):
                yield statement
                continue
            if len(own) > CARRIED_CHARS:
                yield statement._replace(text=own)
            for child in lists:
                yield from self._items(child, (*leads, carried(own))[-6:], outermost or item)

    def _rows(self, table: Block) -> Iterator[NoteStatement]:
        header, *rows = [row for section in table.children for row in section.children]
        names = [cell.text for cell in header.children]
        for row in rows:
            named = zip_longest(names, (cell.text for cell in row.children), fillvalue="")
            cells = [f"{name}: {cell}" if name else cell for name, cell in named if cell]
            yield self._statement(row, self._lead, "; ".join(cells))

    def _statement(self, node: Block, leads: tuple[str, ...], words: str) -> NoteStatement:
        self._empty = self._italic = None
        headings, outline = tuple(self._headings.values()), tuple(self._outline.values())
        return NoteStatement(
            node.start, headings, leads, words, False, range(node.start, node.end), False, outline, self._subheading
        )

    def _head(self, level: int, title: str) -> None:
        self._headings, self._empty = _with_heading(self._headings, level, title), (level, None)


def _with_heading(headings: dict[int, str], level: int, title: str) -> dict[int, str]:
    kept = {above: name for above, name in headings.items() if above < level}
    if title.strip():
        kept[level] = text.shorten(title.strip().replace("\n", " ").rstrip(":"), _HEADING_CHARS)
    return kept


def _text_of(node: Block) -> str:
    if node.is_list:
        items = (f"{item.mark} {_text_of(item)}" for item in node.children if item.children)
        return "\n".join("  " + item.replace("\n", "\n  ") for item in items)
    if node.kind == "tr":
        return " | ".join(cell.text for cell in node.children)
    return node.text or "\n".join(filter(None, map(_text_of, node.children)))


def _parse_front_matter(text: str) -> dict[str, Any]:
    try:
        # YAML aliases can make a few lines expand to gigabytes.
        if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            # This loader leaves every value as text, and builds no objects.
            fields = yaml.load(text, yaml.BaseLoader)
            return fields if isinstance(fields, dict) else {}
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        pass
    # Models write lines like `description: Use: this`, which YAML refuses.
    return {name: value.strip().strip("'\"") for name, value in _PAIR.findall(text)}
