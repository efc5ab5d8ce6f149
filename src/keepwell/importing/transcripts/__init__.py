"""Reading the messages and tool calls in a coding agent's transcript.

To add a client, write a subclass of `Reader` in this folder and list it in `_READERS`. Hooks load this package on every
prompt, so it imports little.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from keepwell.importing.transcripts.claude_code import ClaudeCode
from keepwell.importing.transcripts.codex import Codex
from keepwell.importing.transcripts.cursor import Cursor
from keepwell.importing.transcripts.gemini import Gemini
from keepwell.importing.transcripts.reader import JsonObject, Reader
from keepwell.importing.transcripts.vscode import VSCode

_READERS: tuple[type[Reader], ...] = (Gemini, Codex, VSCode, Cursor, ClaudeCode)
_COMPARED_BYTES = 4_096


class Transcript:
    """A file that a client appends to. Each `update` reads only what is new, and passes over broken lines."""

    _position: int
    # The last bytes that were read, by which a rewritten file is noticed.
    _ending: bytes

    def __init__(self, path: Path) -> None:
        self.path = path
        self._start_again()

    def update(self) -> None:
        """If the file was rewritten, `reader` is a new one afterwards."""
        with self.path.open("rb") as file:
            file.seek(self._position - len(self._ending))
            if file.read(len(self._ending)) != self._ending:
                self._start_again()
                file.seek(0)
            for line in file:
                # Gemini CLI may write one object over many lines.
                data = line + file.read() if not self._position and line.strip() == b"{" else line
                entry = None
                with suppress(ValueError, RecursionError):
                    entry = json.loads(data.decode("utf-8-sig", "replace"))
                if isinstance(entry, dict):
                    self._take(entry)
                elif not line.endswith(b"\n") or data != line:
                    # The client is still writing it.
                    break
                self._position += len(data)
            file.seek(max(self._position - _COMPARED_BYTES, 0))
            self._ending = file.read(min(self._position, _COMPARED_BYTES))

    def _start_again(self) -> None:
        self.reader: Reader | None = None
        self._position, self._ending = 0, b""
        self._unread: list[JsonObject] = []

    def _take(self, entry: JsonObject) -> None:
        self._unread.append(entry)
        self.reader = self.reader or reader_for([entry])
        if self.reader:
            for each in self._unread:
                self.reader.take(each, self._position)
            self._unread.clear()


def reader_for(entries: Sequence[object]) -> Reader | None:
    """A new reader for the client that wrote these entries, if any did."""
    for entry in entries:
        for kind in _READERS:
            if isinstance(entry, dict) and kind.matches(entry):
                return kind()
    return None
