"""A memory as a list shows it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from keepwell import credentials, text, times
from keepwell.facts import schedule
from keepwell.keys import digest
from keepwell.memory import Memory
from keepwell.model import MEMORY_TYPES, Record
from keepwell.operations import records
from keepwell.results import Fields
from keepwell.storage.index import passages
from keepwell.storage.index.snapshot import Snapshot

_EXCERPT_CHARS = 360
_LINK_CHARS = 200
_LINKS = 50
_FIELDS = (
    *("id", "memory_type", "occurred_at", "expires_at", "tags", "category", "author", "role", "namespace"),
    *("topic", "cues", "pinned", "outdated_by", "passed", "replaces", "written_by"),
    *("starts_at", "ends_at", "repeats", "next_at", "names_day", "replaced_at"),
)


def version(record: Record) -> str:
    """A digest that changes when the memory does. A row carries it as `shown`."""
    return digest(record.encode())


def of_hit(hit: Mapping[str, Any], terms: Sequence[str] = ()) -> Fields:
    """A long text is cut to the part that has the longest of the terms."""
    row = {name: hit[name] for name in _FIELDS if hit.get(name)}
    row["content"] = _excerpt(hit["content"], terms)
    return row


def of_record(record: Record, terms: Sequence[str] = ()) -> Fields:
    return {**of_hit(records.whole(record) | schedule.marks(record, times.now()), terms), "shown": version(record)}


def current(snapshot: Snapshot, ids: list[str], terms: Sequence[str] = ()) -> dict[str, Fields]:
    """Those of these memories that the namespace has now."""
    replaced, announced = passages.replaced_by(snapshot, ids), snapshot.announced()
    found = {}
    for record in filter(None, map(snapshot.get, ids)):
        row = found[record.id] = of_record(record, terms)
        if record.id in replaced and record.kind != "entity":
            row["replaces"] = records.brief(replaced[record.id])
        if record.id in announced:
            row["replaced_at"] = announced[record.id].starts_at
    return found


async def from_namespaces(
    memory: Memory, namespaces: Sequence[str], ids: list[str], own: str, terms: Sequence[str] = ()
) -> dict[str, Fields]:
    """As `current`, each from the first namespace that has it. A row names its namespace unless that is `own`."""
    found: dict[str, Fields] = {}
    for name in namespaces:
        for id, row in (await memory.store.read(name, partial(current, ids=ids, terms=terms))).items():
            if name != own:
                row["namespace"] = name
            found.setdefault(id, row)
    return found


def links(snapshot: Snapshot, ids: Iterable[str]) -> list[Fields]:
    """The start of each memory's last text, whether it is deleted or not."""
    found: list[Fields] = []
    for id in ids:
        record = snapshot.body(snapshot.ref_of(id))
        if record and record.kind in MEMORY_TYPES:
            found.append({**records.brief(record, _LINK_CHARS)})
        if len(found) == _LINKS:
            break
    return found


def _excerpt(content: str, terms: Sequence[str]) -> str:
    if len(content) <= _EXCERPT_CHARS:
        return content
    places = map(content.lower().find, sorted(terms, key=len, reverse=True))
    found = next((place for place in places if place >= 0), 0)
    if found > _EXCERPT_CHARS // 3:
        return "…" + text.shorten(credentials.masked_part(content, found - 40, found + _EXCERPT_CHARS), _EXCERPT_CHARS)
    return text.shorten(credentials.masked_part(content, 0, _EXCERPT_CHARS + 1), _EXCERPT_CHARS)
