"""What was said in a coding agent's transcript. Hooks load this on every turn, so it imports almost nothing."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from keepwell.importing.speech import spoken_text
from keepwell.importing.transcripts.claude_code import ClaudeCode
from keepwell.importing.transcripts.codex import Codex
from keepwell.importing.transcripts.cursor import Cursor
from keepwell.importing.transcripts.gemini import Gemini
from keepwell.importing.transcripts.reader import Entry, Reader, Turn
from keepwell.importing.transcripts.vscode import VSCode

__all__ = ["READERS", "Reader", "Turn", "read", "read_turns", "spoken_text"]

READERS: tuple[type[Reader], ...] = (Gemini, Codex, VSCode, Cursor, ClaudeCode)


def read(path: Path) -> Reader | None:
    """The reader that knows this transcript, once it has read all of it; None if no reader does."""
    last = None
    for reader, _ in _reading(path, 0):
        last = reader
    return last


def read_turns(path: Path, start: int = 0) -> Iterator[tuple[Turn, int]]:
    """Each turn from byte `start` on, with the byte at which to go on next time. Broken lines are passed over."""
    given = 0
    for reader, end in _reading(path, start):
        yield from ((turn, end) for turn in reader.turns[given:] if turn.content)
        given = len(reader.turns)


def _reading(path: Path, start: int) -> Iterator[tuple[Reader, int]]:
    reader: Reader | None = None
    unread: list[Entry] = []
    for entry, end in _entries(path, start):
        unread.append(entry)
        reader = reader or next((kind() for kind in READERS if kind.matches(entry)), None)
        if reader:
            for each in unread:
                reader.take(each, end)
            unread.clear()
            yield reader, end


def _entries(path: Path, start: int) -> Iterator[tuple[Entry, int]]:
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            # Gemini CLI may write one object over many lines.
            data = line + file.read() if not start and line.strip() == b"{" else line
            start += len(data)
            entry = None
            with suppress(ValueError, RecursionError):
                entry = json.loads(data.decode("utf-8-sig", "replace"))
            if isinstance(entry, dict):
                yield entry, start
