"""The transcripts of coding agents, stored as the hook stores them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from keepwell import projects
from keepwell.importing import ids, transcripts
from keepwell.importing.containers import decoding, json_stream
from keepwell.importing.containers.files import SourceFile
from keepwell.importing.containers.json_stream import ANY, BrokenJson, Document
from keepwell.importing.digests import Work
from keepwell.importing.fields import Recognised, clean
from keepwell.importing.items import ChatMessage, Counted, InProject, Item, SessionEnd, Skipped
from keepwell.importing.messages import Conversation
from keepwell.importing.transcripts.gemini import Gemini
from keepwell.importing.transcripts.reader import Reader


def read_lines(file: SourceFile, samples: Sequence[object]) -> Recognised | None:
    """A transcript with an entry on each line, if the first of those show it to be one."""
    reader = transcripts.reader_for(samples)
    if reader is None:
        return None
    return Recognised(reader.format, items_of(file, reader, _lines(file), "line"))


def read_document(document: Document) -> Recognised | None:
    """A transcript that is one object, or a list of entries."""
    is_list = isinstance(document.outline, list)
    reader = transcripts.reader_for(document.outline if is_list else [document.outline])
    if reader is None:
        return None
    values = document.values(ANY) if is_list else document.values()
    entries = enumerate((value for _, value in values), 1)
    return Recognised(reader.format, items_of(document.file, reader, entries, "record"))


def _lines(file: SourceFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(decoding.lines(file), 1):
        try:
            for value in json_stream.parse(line):
                yield number, value
        except BrokenJson as error:
            yield number, error


def items_of(file: SourceFile, reader: Reader, entries: Iterable[tuple[int, Any]], unit: str) -> Iterator[Item]:
    """The messages of each session among the numbered entries, then its digest and failures."""
    for number, entry in entries:
        if isinstance(entry, dict):
            reader.take(entry, number)
        elif isinstance(entry, BrokenJson):
            yield Skipped(f"{file} {unit} {number}", f"It cannot be read: {entry}.")
        else:
            yield Skipped(f"{file} {unit} {number}", "It is not an object with named fields.")
    yield from (Counted(what, count) for what, count in reader.passed_over.items() if count)
    abandoned, written = reader.abandoned(), {turn.uuid: turn.uncut for turn in reader.turns}
    places_by_session: dict[str, list[int]] = {}
    for place, turn in enumerate(reader.turns):
        places_by_session.setdefault(turn.session or clean(file.path.stem), []).append(place)
    for session, places in places_by_session.items():
        turns = [reader.turns[place] for place in places]
        dropped = {number for number, place in enumerate(places) if place in abandoned}
        folders = list(dict.fromkeys(turn.cwd for turn in turns if turn.cwd))
        yield InProject(next(chain(filter(projects.is_left_out, folders), folders), None), session)
        work = Work(session)
        for item in Conversation(reader.format, session).turns(turns, dropped, f"{file} {unit}"):
            if isinstance(item, ChatMessage):
                work.add([item])
            if isinstance(item, ChatMessage) and isinstance(reader, Gemini) and item.origin:
                item.misread_id = ids.by_text(written[item.origin[1]])
            yield item
        yield SessionEnd(work)
