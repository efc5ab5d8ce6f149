"""Printing and logging. A memory's text must not act as control codes, and must not reach a log."""

import json
import logging
import sys
import traceback
from collections.abc import Mapping
from typing import Any

from keepwell import controls


class _PrivateFormatter(logging.Formatter):
    """Logs only where an exception or another library's message came from, since its text may quote a memory."""

    def format(self, record: logging.LogRecord) -> str:
        is_ours = record.name.partition(".")[0] == "keepwell"
        place = f"{record.name} reported a problem ({record.funcName}, line {record.lineno})."
        lines = [f"keepwell: {record.getMessage() if is_ours else place}"]
        if record.exc_info and record.exc_info[0]:
            frames = traceback.format_tb(record.exc_info[2]) if is_ours else []
            lines += [*(frame.rstrip() for frame in frames), f"  {record.exc_info[0].__name__}"]
        return "\n".join(lines)


def show(result: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    # The escapes for control characters are JSON's own, so the data is unchanged.
    print(controls.escaped(json.dumps(result, ensure_ascii=False) if as_json else text))


def say(message: str, end: str = "\n") -> None:
    """Print to standard error, where questions and progress go."""
    print(controls.escaped(message), end=end, file=sys.stderr, flush=True)


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_PrivateFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
