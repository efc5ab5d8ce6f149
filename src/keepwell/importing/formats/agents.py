"""The transcripts of coding agents, and SpecStory's Markdown of them, stored as the hook stores them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from keepwell.importing import items, transcripts
from keepwell.importing.containers import files, json_stream
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.json_stream import ANY, BrokenJson, Document
from keepwell.importing.digests import Work
from keepwell.importing.fields import Recognised, clean
from keepwell.importing.items import ChatMessage, InProject, Item, SessionEnd, Skipped
from keepwell.importing.messages import Conversation
from keepwell.importing.speech import SUBAGENTS, TOOLS
from keepwell.importing.transcripts.gemini import Gemini
from keepwell.importing.transcripts.reader import JsonObject, Reader
from keepwell.language import written_dates

_SPEAKER = re.compile(r"_\*\*(User|Assistant|Agent)\b([^\n]{0,200}?)\*\*_\s*$", re.MULTILINE)
_SESSION = re.compile(r"<!-- [\w ]{1,40} Session ([\w-]{8,80})")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T_](\d\d)[:-](\d\d)(?:[:-](\d\d))?(Z|[+-]\d\d:?\d\d)?")
_FOLDED = re.compile(r"<(think|tool-use|details)\b([^<>]{0,500})>")
_TOOL_LINE = re.compile(r"^(?:Tool use: \*\*|Read file: |<!-- ).*$|^---+\s*$", re.MULTILINE)
_TOOL_NAME = re.compile(r'data-tool-name="([^"]+)"')
_FILE = re.compile(r"(?:Edit file: |`)([^\s`<>]{1,300}\.\w{1,8})")


def read_lines(file: SourceFile, samples: Sequence[object]) -> Recognised | None:
    """Read a JSON Lines transcript. Returns None if the sample lines are not from one."""
    reader = transcripts.reader_for(samples)
    if reader is None:
        return None
    return Recognised(reader.format, _items(file, reader, json_stream.line_values(file), "line"))


def read_document(document: Document) -> Recognised | None:
    """A transcript that is one object, or a list of entries."""
    is_list = isinstance(document.outline, list)
    reader = transcripts.reader_for(document.outline if is_list else [document.outline])
    if reader is None:
        return None
    values = document.values(ANY) if is_list else document.values()
    entries = enumerate((value for _, value in values), 1)
    return Recognised(reader.format, _items(document.file, reader, entries, "record"))


def read_specstory(file: SourceFile, head: str) -> Recognised | None:
    """Read a chat that SpecStory saved as Markdown. Returns None for any other file."""
    first = _SPEAKER.search(head[:20_000])
    if first is None or not ("SpecStory" in head[:500] or first[1] == "User"):
        return None
    reader, named = _SpecStory(), _SESSION.search(head[: first.start()])
    reader.session = named[1] if named else None
    if file.on_disk and file.on_disk.resolve().match(".specstory/history/*"):
        reader.cwd = str(file.on_disk.resolve().parents[2])
    started = _moment(head[: first.start()]) or _moment(file.path.name)
    return Recognised(reader.format, _items(file, reader, _specstory_entries(file, started), "line"))


def _items(file: SourceFile, reader: Reader, entries: Iterable[tuple[int, Any]], unit: str) -> Iterator[Item]:
    """The messages of each session among the numbered entries, then its digest and failures."""
    for number, entry in entries:
        if isinstance(entry, dict):
            reader.take(entry, number)
        elif isinstance(entry, BrokenJson):
            yield Skipped(f"{file} {unit} {number}", f"It cannot be read: {entry}.")
        else:
            yield Skipped(f"{file} {unit} {number}", "It is not an object with named fields.")
    yield from items.counted(reader.passed_over)
    abandoned, written = reader.abandoned(), {turn.uuid: turn.uncut for turn in reader.turns}
    places_by_session: dict[str, list[int]] = {}
    sessions = [turn.session or clean(file.path.stem) for turn in reader.turns]
    end, left_out = reader.left_out()
    for place, session in enumerate(sessions[:end]):
        places_by_session.setdefault(session, []).append(place)
    for session, places in places_by_session.items():
        turns = [reader.turns[place] for place in places]
        dropped = {number for number, place in enumerate(places) if place in abandoned}
        yield InProject(next((turn.cwd for turn in turns if turn.cwd), None), session)
        work = Work(session)
        for item in Conversation(reader.format, session).turns(turns, dropped, f"{file} {unit}"):
            if isinstance(item, ChatMessage):
                work.add([item])
                if isinstance(reader, Gemini) and item.origin:
                    item.misread_id = items.by_text(written[item.origin[1]])
            yield item
        yield SessionEnd(work)
    # A log of prompts may have these sessions too, without their folders.
    yield from (InProject(left_out, session) for session in dict.fromkeys(sessions[end:]))


class _SpecStory(Reader):
    format = "specstory"

    def _read(self, entry: JsonObject) -> None:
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


def _specstory_entries(file: SourceFile, started: datetime | None) -> Iterator[tuple[int, JsonObject]]:
    speaker, first, lines = None, 0, list[str]()
    for number, line in enumerate([*files.lines(file), "_**User**_"], 1):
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
    return written_dates.read(f"{found[1]}T{found[2]}:{found[3]}:{found[4] or '00'}{found[5] or ''}", "the time")
