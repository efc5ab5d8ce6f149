"""Markdown of any length as markdown-it's top-level blocks, parsed a stretch at a time."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit

_STRETCH_CHARS = 200_000
# One block that is longer than this is cut wherever the stretch ends.
_BLOCK_CHARS = 2_000_000
# Only blocks are parsed: a memory keeps its inline marks. Tags and link definitions stay text.
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable("table").disable(["inline", "reference"])
_BULLET = re.compile(r"^(\s*)[•◦▪‣]\s")
_ITEM = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s")


@dataclass(slots=True)
class Node:
    # As markdown-it calls it: `paragraph`, `bullet_list`, `list_item`, `fence`, `tr`…
    kind: str
    # The numbers of its first line, and of the one after its last.
    start: int
    end: int
    text: str = ""
    # A heading's `h2`, an item's `-` or `3.`.
    mark: str = ""
    children: list["Node"] = field(default_factory=list)

    @property
    def is_list(self) -> bool:
        return self.kind.endswith("_list")


def nodes(lines: Iterable[str], first: int = 1) -> Iterator[Node]:
    """The top-level blocks. A very long list comes as several."""
    held: list[str] = []
    size, limit = 0, _STRETCH_CHARS
    for line in lines:
        held.append(_BULLET.sub(r"\1- ", line.rstrip()).replace("\r", " "))
        size += len(line) + 1
        if size > limit:
            complete, resume_at = _without_last(_parse(held, first))
            if size > _BLOCK_CHARS and not complete:
                complete, resume_at = _parse(held, first), first + len(held)
            yield from complete
            held, first = held[max(resume_at - first, 0) :], max(resume_at, first)
            size = sum(map(len, held))
            limit = max(_STRETCH_CHARS, 2 * size)
    yield from _parse(held, first)


def _without_last(parsed: list[Node]) -> tuple[list[Node], int]:
    """The last block may go on in the next stretch."""
    if not parsed:
        return [], 0
    last = parsed[-1]
    if last.is_list and len(last.children) > 1:
        return parsed, last.children.pop().start
    return parsed[:-1], last.start


def _parse(lines: list[str], first: int) -> list[Node]:
    open_nodes = [Node("root", first, first)]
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
        elif token.type == "code_block" and _ITEM.match(token.content) and len(token.content) < _STRETCH_CHARS:
            # People indent a list under its heading.
            parent.children += _parse(textwrap.dedent(token.content).split("\n"), start)
        elif token.type in ("fence", "code_block"):
            fence = token.markup or "```"
            parent.children.append(Node("fence", start, end, f"{fence}{token.info}\n{token.content}{fence}"))
        else:
            mark = token.tag if token.type == "heading_open" else token.info + token.markup
            parent.children.append(Node(token.type.removesuffix("_open"), start, end, mark=mark))
            if token.nesting > 0:
                open_nodes.append(parent.children[-1])
    return open_nodes[0].children


def _extra_cells(row: Node, line: str) -> list[Node]:
    """The parser drops the cells that a row has more than the header."""
    cells = escapedSplit(line.lstrip(" \t>").removeprefix("|"))[len(row.children) :]
    return [Node("td", row.start, row.end, cell.strip()) for cell in cells if cell.strip()]
