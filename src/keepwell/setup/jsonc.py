"""Editing JSON with comments in place: every character outside the changed value stays as it was."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Keys = Sequence[str | int]

_STRING = r'"(?:[^"\\\r\n]|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*,|(,)(?=\s*[\]}}])")
_BETWEEN = re.compile(r"[\s,:]*")
_LINE_ENDS = "\r\n"
_DECODER = json.JSONDecoder()


def loads(text: str) -> Any:
    """A file that is empty, or all comments, counts as an empty object. Raises `ValueError`."""
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, keys: Keys, value: object) -> str:
    """Set the value at `keys`, making the objects that lead to it. An index past the end of a list appends."""
    if not _plain(text).strip():
        text = f"{text}{_newline(text) if text.strip() and text[-1] not in _LINE_ENDS else ''}{{}}{_newline(text)}"
    plain = _plain(text)
    parent, depth = _descend(plain, keys)
    if depth == len(keys):
        return text[: parent.value_start] + _render(text, value, _indent_at(text, parent.start)) + text[parent.end :]
    for key in reversed(keys[depth + 1 :]):
        value = {key: value} if isinstance(key, str) else [value]
    return _append(text, parent, _members(plain, parent), keys[depth], value)


def remove(text: str, keys: Keys) -> str:
    """Take out the member at `keys`, which must exist, with its comma and its line."""
    plain, uncommented = _plain(text), _blanked(_COMMENT, text)
    parent, _ = _descend(plain, keys[:-1])
    members = _members(plain, parent)
    place = [member.key for member in members].index(keys[-1])
    start, end = members[place].start, members[place].end
    comma = _comma_after(uncommented, end)
    if comma is not None:
        text = text[:comma] + text[comma + 1 :]
    rest_of_line = re.match(r"[ \t]*(?:[\r\n]|[\]}])", text[end:])
    above = len(text[:start].rstrip())
    # The line end above goes too, unless a comment there would swallow what follows.
    if rest_of_line and (rest_of_line[0][-1] in _LINE_ENDS or plain[above - 1] != " "):
        start = above
    if len(members) == 1 and start == parent.value_start + 1 and not text[end : parent.end - 1].strip():
        end += len(text[end:]) - len(text[end:].lstrip())
    text = text[:start] + text[end:]
    if comma is None and place and (comma := _comma_after(uncommented, members[place - 1].end)) is not None:
        text = text[:comma] + text[comma + 1 :]
    return text


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def _plain(text: str) -> str:
    """Strict JSON in which everything is at the same offset."""
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0], text)


def _descend(plain: str, keys: Keys) -> tuple[_Member, int]:
    """The deepest member on the way to `keys` that exists, and how many keys lead to it."""
    start = _skip(plain, 0)
    parent = _Member("", start, start, len(plain.rstrip()))
    for depth, key in enumerate(keys):
        found = [member for member in _members(plain, parent) if member.key == key]
        if len(found) > 1:
            raise ValueError(f'it has "{key}" twice, and clients read only one of them')
        if not found:
            return parent, depth
        parent = found[0]
    return parent, len(keys)


def _members(plain: str, parent: _Member) -> list[_Member]:
    members: list[_Member] = []
    at = parent.value_start + 1
    while (start := _skip(plain, at)) < parent.end - 1:
        key, at = _DECODER.raw_decode(plain, start) if plain[parent.value_start] == "{" else (len(members), start)
        value_start = _skip(plain, at)
        _, at = _DECODER.raw_decode(plain, value_start)
        members.append(_Member(key, start, value_start, at))
    return members


def _append(text: str, parent: _Member, members: Sequence[_Member], key: str | int, value: object) -> str:
    newline, close, outer = _newline(text), parent.end - 1, _indent_at(text, parent.value_start)
    indent = _indent_at(text, members[-1].start) if members else outer
    indent = indent if indent != outer else outer + _step(text)
    label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
    added = f"{newline}{indent}{label}{_render(text, value, indent)}"
    # After any comment that ends the container, so that it stays beside what it is about.
    at = close - len(text[len(text[:close].rstrip()) : close].lstrip(" \t"))
    closing = "" if members or set(text[at:close]) & set(_LINE_ENDS) else newline + outer
    if not members:
        return text[:at] + added + closing + text[at:]
    last = members[-1].end
    if _comma_after(_blanked(_COMMENT, text), last) is not None:
        return f"{text[:at]}{added},{text[at:]}"
    return f"{text[:last]},{text[last:at]}{added}{text[at:]}"


def _render(text: str, value: object, indent: str) -> str:
    return json.dumps(value, ensure_ascii=False, indent=_step(text)).replace("\n", _newline(text) + indent)


def _comma_after(uncommented: str, at: int) -> int | None:
    found = re.compile(r"\s*,").match(uncommented, at)
    return found.end() - 1 if found else None


def _skip(plain: str, at: int) -> int:
    found = _BETWEEN.match(plain, at)
    return found.end() if found else at


def _indent_at(text: str, at: int) -> str:
    line = text[max(text.rfind(end, 0, at) for end in _LINE_ENDS) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _step(text: str) -> str:
    found = re.search(r'[\r\n]([ \t]+)"', text)
    return found[1] if found else "  "


def _newline(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"
