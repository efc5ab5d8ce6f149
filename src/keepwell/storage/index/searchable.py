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


def passages(record: Record, ref: int, ordinal: int, first_part: int = 0, offset: int = 0) -> list[Passage]:
    """The parts of a memory that are embedded and ranked. Other records have none.

    Its topic and cues are a passage of their own, just before the first, and their words count as the first one's.
    """
    if record.kind not in MEMORY_TYPES:
        return []
    shared = traits.of_record(record, ref, ordinal)
    spans = text.passages(record.content, offset)
    label = traits.label_of(record) if record.kind != "entity" else ""
    found = []
    if label:
        found.append(Passage("", traits.pack(shared | {"is_label": True, "part": len(spans)})))
    for part, (start, end) in enumerate(spans, first_part):
        passage = record.content[start:end]
        words = text.words(passage, single_characters=True)
        own = {"start": start, "end": end, "part": part, "words": len(words), "has_label": bool(label) and not part}
        if part == 0:
            words += text.words(" ".join([*record.tags, record.topic or "", *record.cues]), single_characters=True)
        packed = traits.pack(shared | own | traits.of_passage(passage, shared["voice"]))
        found.append(Passage(" ".join(words), packed))
    return found


def labels(record: Record) -> set[tuple[str, str]]:
    """The (label, value) pairs by which it can be looked up."""
    found = {("tag", folded(tag)) for tag in record.tags}
    found |= {("cue", folded(cue)) for cue in record.cues}
    found |= {("also_true", id) for id in record.also_true}
    found |= {("derived_from", id) for id in record.derived_from}
    found |= {("supersedes", id) for id in record.supersedes}
    found |= {("will_supersede", id) for id in record.will_supersede}
    found |= {("quote", quote) for quote in quotes(record.source or "")}
    if record.kind == "entity":
        found |= {("target", relation.target_key) for relation in record.entity.relations}
    if (record.author or record.session) and not record.role:
        found.add(("text", digest(record.kind, record.content)))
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
