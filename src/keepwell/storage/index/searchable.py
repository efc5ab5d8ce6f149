"""What the index holds of a record, so that searches and filters find it."""

from typing import NamedTuple

from keepwell import text
from keepwell.keys import digest, folded
from keepwell.model import MEMORY_TYPES, Record
from keepwell.storage.index import traits

_SHORTEST_QUOTE = 12


class Passage(NamedTuple):
    words: str
    traits: bytes


def passages(record: Record, ref: int, ordinal: int, first_part: int = 0) -> list[Passage]:
    """The parts of a memory that are embedded and ranked. Other records have none."""
    if record.kind not in MEMORY_TYPES:
        return []
    found = []
    for part, span in enumerate(text.passages(record.content)[first_part:], first_part):
        searchable = record.content[span[0] : span[1]]
        if part == 0:
            searchable = " ".join([searchable, *record.tags])
        words = " ".join(text.words(searchable, single_characters=True))
        found.append(Passage(words, traits.pack(record, ref, ordinal, part, span)))
    return found


def labels(record: Record) -> set[tuple[str, str]]:
    """The (label, value) pairs by which it can be looked up."""
    found = {("tag", folded(tag)) for tag in record.tags}
    found |= {("derived_from", id) for id in record.derived_from}
    found |= {("supersedes", id) for id in record.supersedes}
    found |= {("quote", quote) for quote in quotes(record.source or "")}
    if record.kind == "entity":
        found |= {("target", relation.target_key) for relation in record.entity.relations}
    if record.topic:
        found.add(("topic", folded(record.topic)))
    if record.pinned:
        found.add(("pinned", "yes"))
    if record.written_by:
        found.add(("written_by", record.written_by))
    return found


def quotes(message: str) -> set[str]:
    """Digests of a message and its longer sentences, by which an erase finds the memories that have it as `source`."""
    sentences = [sentence for sentence in text.sentences(message) if len(sentence) >= _SHORTEST_QUOTE]
    return {digest(part) for part in [message.strip(), *sentences] if part}
