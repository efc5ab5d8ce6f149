"""Printing to a terminal, where a memory's text must not act as control codes."""

import json
from collections.abc import Mapping
from typing import Any

from keepwell import controls


def printable(text: str) -> str:
    """The text with its control and invisible characters spelt out."""
    return controls.escaped(text)


def show(result: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    # The escapes that `printable` makes are JSON's own, so the data is unchanged.
    print(printable(json.dumps(result, ensure_ascii=False) if as_json else text))
