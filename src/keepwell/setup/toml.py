"""Editing TOML in place, with the same functions as `jsonc`."""

import tomllib
from itertools import takewhile
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

from keepwell.setup.jsonc import Keys

SYNTAX_ERRORS = (tomllib.TOMLDecodeError, TOMLKitError)


def loads(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, keys: Keys, value: object) -> str:
    document = tomlkit.parse(text)
    parent: Any = document
    depth = 0
    while depth < len(keys) - 1 and keys[depth] in parent:
        parent, depth = parent[keys[depth]], depth + 1
    if isinstance(parent, InlineTable):
        parent[str(keys[depth])] = _inline(_nested(keys[depth + 1 :], value))
        edited = document.as_string()
    elif isinstance(value, dict) and keys[depth] not in parent:
        # Add it at the end of the file, where it cannot come between a comment and its table.
        gap = ""
        if text.strip():
            gap = "\n" if text.endswith("\n") else "\n\n"
        edited = text + gap + tomlkit.dumps(_nested(keys, value))
    else:
        parent[keys[depth]] = _nested(keys[depth + 1 :], value)
        edited = document.as_string()
    # tomlkit ends the lines that it adds with LF.
    is_crlf = text.count("\r\n") == text.count("\n") > 0
    if is_crlf:
        return edited.replace("\r\n", "\n").replace("\n", "\r\n")
    return edited


def remove(text: str, keys: Keys) -> str:
    document = tomlkit.parse(text)
    parent: Any = document
    for key in keys[:-1]:
        parent = parent[key]
    # Comments at the end of a table are about whatever comes next, but tomlkit counts them as the table's.
    closing = _closing_comments(parent[keys[-1]])
    del parent[keys[-1]]
    edited = document.as_string()
    if closing:
        after = text.rpartition(closing)[2]
        before = edited.removesuffix(after) if edited.endswith(after) else edited
        return before + closing + edited[len(before) :]
    # The blank line that set a last table apart goes with it.
    blank_line = next((end for end in ("\r\n", "\n") if edited.endswith(end * 2) and not text.endswith(end * 2)), "")
    return edited.removesuffix(blank_line)


def _closing_comments(table: Any) -> str:
    lines = tomlkit.dumps(table).splitlines(keepends=True) if isinstance(table, Table) else []
    comments = "".join(reversed([*takewhile(lambda line: line.strip()[:1] in ("", "#"), reversed(lines))]))
    return comments.lstrip()


def _nested(keys: Keys, value: object) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _inline(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(inner) for key, inner in value.items()})
    return table
