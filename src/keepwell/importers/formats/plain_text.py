"""Plain text."""

from collections.abc import Iterator

from keepwell import limits
from keepwell.importers import dates, messages
from keepwell.importers.containers import decoding, markdown
from keepwell.importers.containers.files import File
from keepwell.importers.fields import clean
from keepwell.importers.items import Item, Note

_WRAPPED_CHARS = 55


def read(file: File) -> Iterator[Item]:
    """Each line is a memory, except that the lines of a wrapped paragraph stay together."""
    held: list[str] = []
    start = size = 0

    def finish() -> Iterator[Item]:
        for part in messages.parts(" ".join(held)):
            day = dates.ISO_DAY.match(part.lstrip("[")) or dates.ISO_DAY.search(file.path.name)
            arguments = {"content": part, "occurred_at": day and day[0], "metadata": {"file": clean(file.path.name)}}
            yield Note(f"{file} line {start}", arguments)

    for number, line in enumerate(map(clean, decoding.lines(file)), 1):
        item = markdown.ITEM.match(line)
        if not (held and line and not item and size < limits.CONTENT_CHARS and _goes_on(held, line)):
            yield from finish()
            held, start, size = [], number, 0
        if any(map(str.isalnum, line)):
            held.append(line[item.end() :] if item else line)
            size += len(line)
    yield from finish()


def _goes_on(held: list[str], line: str) -> bool:
    is_mid_sentence = held[-1][-1:] not in ".!?:。！？" and (line[0].islower() or held[-1].endswith(","))
    return len(held[-1]) >= _WRAPPED_CHARS and (is_mid_sentence or len(held) > 1)
