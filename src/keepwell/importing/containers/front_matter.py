"""The YAML at the top of a Markdown file."""

import re
from typing import Any

import yaml

_BLOCK = re.compile(r"\s*---[ \t]*\n((?:.*\n){0,300}?)(?:---|\.\.\.)[ \t]*(?:\n|$)")
_PAIR = re.compile(r"^[ \t]*([\w-]+):[ \t]+(\S.*)", re.MULTILINE)
_CHARS = 20_000


def split(head: str) -> tuple[dict[str, Any], int]:
    """Its fields, and how many lines it takes up."""
    found = _BLOCK.match(head[:_CHARS])
    fields = parse(found[1]) if found else {}
    if found and fields:
        return (fields, found[0].rstrip("\n").count("\n") + 1)
    return ({}, 0)


def parse(text: str) -> dict[str, Any]:
    try:
        # Aliases can make a few lines stand for gigabytes.
        if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            # This loader leaves every value as text, and builds no objects.
            fields = yaml.load(text, yaml.BaseLoader)
            return fields if isinstance(fields, dict) else {}
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        pass
    # Models write lines like `description: Use: this`, which YAML refuses.
    return {name: value.strip().strip("'\"") for name, value in _PAIR.findall(text)}
