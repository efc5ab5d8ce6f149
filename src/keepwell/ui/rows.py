"""A memory as a list shows it, and what changed between two of its revisions."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import Any

from keepwell import credentials, times
from keepwell.facts import schedule
from keepwell.keys import digest
from keepwell.language import text
from keepwell.memory import Memory
from keepwell.model import MEMORY_TYPES, EntityDetails, Record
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

# A piece of text is "same", "removed" or "added".
Piece = tuple[str, str]

_SENTENCES = re.compile(r"[^.;!?。\n]+[.;!?。\n]*|.", re.DOTALL)
# In scripts that have no spaces, each character is compared by itself.
_WORDS = re.compile(r"[^\W\u2e80-\U0003ffff]{1,40}|\s+|.", re.DOTALL)
# Comparing takes time in proportion to the pairs of parts.
_MOST_PAIRS = 250_000
_CONTEXT_CHARS = 90
_CHANGED_CHARS = 400
_MOST_PIECES = 200
_UNCOMPARED = frozenset(
    {"id", "content", "created_at", "updated_at", "stated_at", "written_by", "token_id", "derived_from"}
)
_VERDICTS = ("also_true", "will_supersede")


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


def between(before: Record, after: Record, *, reveal: bool = False) -> Fields:
    """`text` holds the pieces of both texts, if they differ, and `facts` those that an entity has lost or gained.

    `fields` names each other value that differs.
    """
    old, new = _values(before, reveal), _values(after, reveal)
    difference: Fields = {"text": [], "facts": [], "fields": []}
    for name in {**old, **new}:
        if name not in _UNCOMPARED and new.get(name) != old.get(name):
            difference["fields"].append({"name": name, "before": old.get(name), "after": new.get(name)})
    if before.kind == after.kind == "entity":
        difference["facts"] = _changed_facts(before.entity, after.entity)
    elif old["content"] != new["content"]:
        difference["text"] = _shortened(pieces(old["content"], new["content"]))
    return difference


def pieces(before: str, after: str) -> list[Piece]:
    """Without the added pieces they spell `before`, and without the removed ones `after`."""
    joined: list[Piece] = []
    for kind, part in _compare(before, after, (_SENTENCES, _WORDS)):
        if joined and joined[-1][0] == kind:
            joined[-1] = (kind, joined[-1][1] + part)
        elif part:
            joined.append((kind, part))
    return joined


def _excerpt(content: str, terms: Sequence[str]) -> str:
    if len(content) <= _EXCERPT_CHARS:
        return content
    places = map(content.lower().find, sorted(terms, key=len, reverse=True))
    found = next((place for place in places if place >= 0), 0)
    if found > _EXCERPT_CHARS // 3:
        return "…" + text.shorten(credentials.masked_part(content, found - 40, found + _EXCERPT_CHARS), _EXCERPT_CHARS)
    return text.shorten(credentials.masked_part(content, 0, _EXCERPT_CHARS + 1), _EXCERPT_CHARS)


def _values(record: Record, reveal: bool) -> Fields:
    values = records.whole(record)
    for name in _VERDICTS:
        values[name] = len(values.get(name, ()))
    if record.kind == "entity":
        values |= {"entity_type": record.entity.entity_type, "content": ""}
    if reveal:
        return values
    # Before any text is cut into pieces, in which a credential could no longer be recognised.
    return dict(credentials.masked_in(values))


def _changed_facts(before: EntityDetails, after: EntityDetails) -> list[Fields]:
    old, new = dict.fromkeys(before.facts()), dict.fromkeys(after.facts())
    changed = [{"change": "removed", "content": fact} for fact in old if fact not in new]
    changed += [{"change": "added", "content": fact} for fact in new if fact not in old]
    if len(changed) > _MOST_PIECES:
        changed[_MOST_PIECES:] = [{"change": "same", "content": "… and more changes"}]
    return changed


def _compare(before: str, after: str, units: Sequence[re.Pattern[str]]) -> Iterator[Piece]:
    """Compare by the first unit, such as sentences, then by the next within each stretch that differs."""
    if not (units and before and after):
        yield from [("removed", before), ("added", after)]
        return
    old, new = units[0].findall(before), units[0].findall(after)
    for ours, theirs in _stretches(old, new):
        if ours == theirs:
            yield "same", "".join(ours)
        elif len(ours) == len(theirs) and units[1:]:
            for old_part, new_part in zip(ours, theirs, strict=True):
                yield from _compare(old_part, new_part, units[1:])
        else:
            yield from _compare("".join(ours), "".join(theirs), units[1:])


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Both lists, cut at the same places into what they share and what they do not."""
    start = _shared_start(old, new)
    yield old[:start], new[:start]
    old, new = old[start:], new[start:]
    length = _shared_start(old[::-1], new[::-1])
    ending = old[len(old) - length :]
    old, new = old[: len(old) - length], new[: len(new) - length]
    if len(old) * len(new) > _MOST_PAIRS:
        yield old, new
    else:
        # Spaces do not count as a match, or a rewritten sentence would be shown word by word.
        for _, i, j, k, m in SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes():
            yield old[i:j], new[k:m]
    yield ending, ending


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    for place, (ours, theirs) in enumerate(zip(old, new, strict=False)):
        if ours != theirs:
            return place
    return min(len(old), len(new))


def _shortened(whole: Sequence[Piece]) -> list[Piece]:
    """Cut long pieces. Unchanged text is kept only next to a change."""
    shown = []
    for place, (kind, part) in enumerate(whole[:_MOST_PIECES]):
        keep = _CONTEXT_CHARS if kind == "same" else _CHANGED_CHARS
        if len(part) <= 2 * keep:
            shown.append((kind, part))
        elif kind == "same" and place == 0:
            shown.append((kind, f"… {part[-keep:]}"))
        elif kind == "same" and place == len(whole) - 1:
            shown.append((kind, f"{part[:keep]} …"))
        else:
            shown.append((kind, f"{part[:keep]} … {part[-keep:]}"))
    if len(whole) > _MOST_PIECES:
        shown.append(("same", " … and more changes"))
    return shown
