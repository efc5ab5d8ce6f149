"""The Markdown in which SpecStory saves the chats of Cursor, Copilot and Claude Code."""

import re
from collections.abc import Iterator
from datetime import datetime

from keepwell.importing import dates
from keepwell.importing.containers import decoding
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.fields import Recognised
from keepwell.importing.formats import agents
from keepwell.importing.kinds import SUBAGENTS, TOOLS
from keepwell.importing.transcripts.reader import Entry, Reader

_SPEAKER = re.compile(r"_\*\*(User|Assistant|Agent)\b([^\n]{0,200}?)\*\*_\s*$", re.MULTILINE)
_SESSION = re.compile(r"<!-- [\w ]{1,40} Session ([\w-]{8,80})")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T_](\d\d)[:-](\d\d)(?:[:-](\d\d))?(Z|[+-]\d\d:?\d\d)?")
_FOLDED = re.compile(r"<(think|tool-use|details)\b([^<>]{0,500})>")
_TOOL_LINE = re.compile(r"^(?:Tool use: \*\*|Read file: |<!-- ).*$|^---+\s*$", re.MULTILINE)
_TOOL_NAME = re.compile(r'data-tool-name="([^"]+)"')
_FILE = re.compile(r"(?:Edit file: |`)([^\s`<>]{1,300}\.\w{1,8})")


class SpecStory(Reader):
    format = "specstory"

    def _read(self, entry: Entry) -> None:
        if "sidechain" in entry["label"]:
            self.passed_over[SUBAGENTS] += 1
        elif entry["speaker"] == "User":
            self._say("user", [entry["text"].strip().removesuffix("---")], moment=entry["moment"])
        else:
            self._read_reply(entry["text"], entry["moment"])

    def _read_reply(self, text: str, moment: datetime | None) -> None:
        """Thinking, tool calls and their output are folded into tags."""
        position = 0
        while True:
            folded = _FOLDED.search(text, position)
            spoken = _TOOL_LINE.sub("", text[position : folded.start() if folded else None]).strip()
            if spoken:
                self._say("assistant", [spoken], moment=moment)
            if folded is None:
                return
            end = text.find(f"</{folded[1]}>", folded.end())
            position = len(text) if end < 0 else end + len(folded[1]) + 3
            if folded[1] != "think":
                self._read_tool(text[folded.start() : position][:1_000])

    def _read_tool(self, block: str) -> None:
        self.passed_over[TOOLS] += 1
        name, file = _TOOL_NAME.search(block), _FILE.search(block)
        tool = name[1] if name else "edit" * ("Edit file: " in block)
        self._call(None, tool, {"path": file and file[1]})


def read(file: SourceFile, head: str) -> Recognised | None:
    """The chat as a session, if it is one."""
    first = _SPEAKER.search(head[:20_000])
    if first is None or not ("SpecStory" in head[:500] or first[1] == "User"):
        return None
    reader, named = SpecStory(), _SESSION.search(head[: first.start()])
    reader.session = named[1] if named else None
    if file.on_disk and file.on_disk.resolve().match(".specstory/history/*"):
        reader.cwd = str(file.on_disk.resolve().parents[2])
    started = _moment(head[: first.start()]) or _moment(file.path.name)
    return Recognised(reader.format, agents.items_of(file, reader, _entries(file, started), "line"))


def _entries(file: SourceFile, started: datetime | None) -> Iterator[tuple[int, Entry]]:
    speaker, first, lines = None, 0, list[str]()
    for number, line in enumerate([*decoding.lines(file), "_**User**_"], 1):
        found = _SPEAKER.match(line)
        if not found:
            lines.append(line)
            continue
        if speaker:
            moment, started = _moment(speaker[2]) or started, None
            yield first, {"speaker": speaker[1], "label": speaker[2], "text": "".join(lines), "moment": moment}
        speaker, first, lines = found, number, []


def _moment(words: str) -> datetime | None:
    found = _TIME.search(words)
    if found is None:
        return None
    return dates.read(f"{found[1]}T{found[2]}:{found[3]}:{found[4] or '00'}{found[5] or ''}", "the time")
