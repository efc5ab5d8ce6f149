"""Printing and logging. A memory's text must not act as control codes, and must not reach a log."""

import json
import logging
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from keepwell import controls


def printable(text: str) -> str:
    """The text with its control and invisible characters spelt out."""
    return controls.escaped(text)


def show(result: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    # The escapes that `printable` makes are JSON's own, so the data is unchanged.
    print(printable(json.dumps(result, ensure_ascii=False) if as_json else text))


class _Discreet(logging.Formatter):
    """Other libraries' messages, and the text of any exception, may quote what they were given. Their place is safe."""

    def format(self, record: logging.LogRecord) -> str:
        is_ours = record.name.partition(".")[0] == "keepwell"
        place = f"{record.name} reported a problem ({record.funcName}, line {record.lineno})."
        lines = [f"keepwell: {record.getMessage() if is_ours else place}"]
        if record.exc_info and record.exc_info[0]:
            frames = traceback.format_tb(record.exc_info[2]) if is_ours else []
            lines += [*(frame.rstrip() for frame in frames), f"  {record.exc_info[0].__name__}"]
        return "\n".join(lines)


def start() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Discreet())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
