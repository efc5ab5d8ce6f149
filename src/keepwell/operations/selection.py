"""Which memories a delete or an erase is about, and matching a literal text.

A saved session's copy of a short-term item has the id `ITEM~MARK`. It can outlive the item or differ from it.
A part of an entity, such as an observation, has an id too, and can be deleted, though not erased, by itself.
"""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from keepwell.errors import InvalidInput, NotFound
from keepwell.keys import folded
from keepwell.language import text
from keepwell.model import MEMORY_TYPES, TEXT_FIELDS, EntityDetails, Filters, Record, SavedFile, SavedItem
from keepwell.operations import entity_records, records
from keepwell.operations.listing import join_names
from keepwell.storage.index import changes
from keepwell.storage.index.snapshot import Snapshot

SAVED_COPIES = Filters(kinds=("buffered",))

_NAMED = 5


class Part(NamedTuple):
    """An entity's observation, attribute, relation or type."""

    # The last revision of its entity, which may no longer have it.
    owner: Record
    text: str
    kind: str


class Selector:
    """The arguments of a delete or an erase that say which memories it is about."""

    def __init__(
        self,
        id: str | None,
        matching: str | None,
        tags: Sequence[str] | None,
        memory_type: str | None,
        author: str | None,
    ) -> None:
        if matching is not None and not matching.strip():
            raise InvalidInput("matching is blank; give the text to look for.")
        self._is_filtered = bool(matching or tags or memory_type or author)
        if not id and not self._is_filtered:
            raise InvalidInput("Say what to delete: give id, matching, tags, memory_type or author.")
        self.id = id
        kinds = (memory_type,) if memory_type else MEMORY_TYPES
        self._filters = Filters(kinds=kinds, tags=tuple(tags or ()), author=author)
        self.literal = LiteralText(matching) if matching else None

    def to_delete(self, snapshot: Snapshot) -> list[str]:
        """The matching memories, including superseded ones. An id or a text also finds a saved session's copies."""
        if self.id is None:
            return self._fitting(snapshot)
        if part := parts_among(snapshot, [self.id]).get(self.id):
            is_current = snapshot.get(part.owner.id) and part.text in entity_records.part_texts(part.owner.entity)
            fits = self._has_labels(part.owner) and (self.literal is None or self.literal.is_in(part.text))
            return [self.id] if is_current and fits else []
        is_saved = any(_saved_copies(snapshot, self.id))
        if not is_saved:
            last = records.revisions(snapshot, self.id)[-1]
            if not last.shown and last.change != "superseded":
                return []
        if not self._is_filtered:
            return [self.id]
        return [id for id in self._fitting(snapshot) if self.id in (id, entity_records.owner_id(id))]

    def to_erase(self, snapshot: Snapshot) -> list[str]:
        """As `to_delete`, but an entity goes whole, and an id alone may be that of a deleted memory."""
        if self.id and (part := parts_among(snapshot, [self.id]).get(self.id)):
            raise InvalidInput(
                f"Nothing was erased, because {self.id} is one {part.kind} of the entity {part.owner.id}. "
                "Delete it without erase, or erase that whole entity and store its other parts again."
            )
        if self.id and not self._is_filtered:
            if not _had_saved_copy(snapshot, self.id):
                records.revisions(snapshot, self.id)  # Raises if there is nothing left of it.
            return [self.id]
        found = self.to_delete(snapshot)
        if self.id and not found:
            raise NotFound(
                f"The memory {self.id} does not fit the other selectors, so nothing was erased; give id alone."
            )
        parts = parts_among(snapshot, found)
        return list(dict.fromkeys(parts[id].owner.id if id in parts else id for id in found))

    def everywhere(self, snapshot: Snapshot) -> list[str]:
        """The memories, deleted or not, of which any revision or saved copy fits and has the text in any field."""
        if self.literal is None:
            raise InvalidInput("everywhere needs matching, the text to look for.")
        found = []
        for record in chain(snapshot.stream(Filters(kinds=(*MEMORY_TYPES, "buffered"))), snapshot.past()):
            if self._has_labels(record) and self.literal.field_in(record):
                found.append(original_of(record.id))
        return list(dict.fromkeys(found))

    def only_inside_words(self, snapshot: Snapshot, ids: Sequence[str]) -> list[str]:
        """Those of the selected whose content has the text only as a part of longer words."""
        literal = self.literal
        if literal is None:
            return []
        found = []
        for id, content in contents(snapshot, ids):
            if literal.is_in(content) and literal.is_only_inside_words_of(content):
                found.append(id)
        return found

    def _fitting(self, snapshot: Snapshot) -> list[str]:
        # A search of an earlier time still finds these.
        superseded = [
            record.id
            for record in changes.superseded(snapshot)
            if self._has_labels(record) and (self.literal is None or self.literal.is_in(record.content))
        ]
        if self.literal is None:
            return snapshot.ids(self._filters) + superseded
        found = dict.fromkeys(_holding(snapshot, self._filters, self.literal))
        if "short_term" in self._filters.kinds:
            for copy in _holding(snapshot, replace(self._filters, kinds=SAVED_COPIES.kinds), self.literal):
                original = original_of(copy)
                # An item that no longer fits stays, and loses only this copy.
                is_staying = original not in found and snapshot.get(original)
                found[copy if is_staying else original] = None
        return list(found | dict.fromkeys(superseded))

    def _has_labels(self, record: Record) -> bool:
        """The filters, for a revision that the index does not filter because it is not current."""
        wanted = self._filters
        kind = "short_term" if record.kind == "buffered" else record.kind
        has_tags = set(map(folded, wanted.tags)) <= set(map(folded, record.tags))
        has_author = wanted.author is None or folded(wanted.author) == folded(record.author or "")
        return kind in wanted.kinds and has_tags and has_author


class LiteralText:
    def __init__(self, wanted: str) -> None:
        self._folded = folded(wanted)
        self._words = set(text.words(wanted))

    def is_in(self, content: str) -> bool:
        return self._folded in folded(content)

    def ids_in(self, record: Record) -> list[str]:
        """For a record that has the text: its id, or if it is an entity, those of the parts that the text touches."""
        if record.kind != "entity" or self.is_in(record.entity.name):
            return [record.id]
        name, content = record.entity.name, folded(record.content)
        spans = [match.span() for match in re.finditer(re.escape(self._folded), content)]
        found, end = [], len(folded(name))
        for part in entity_records.part_texts(record.entity):
            start = content.find(folded(part), end)
            end = start + len(folded(part))
            if any(first < end and start < last for first, last in spans):
                found.append(entity_records.part_id(record.id, part))
        return found or [record.id]

    def is_only_inside_words_of(self, content: str) -> bool:
        """Whether a content that contains the text has it only as a part of longer words."""
        return not self._words.issubset(text.words(content, single_characters=True))

    def field_in(self, record: Record) -> str | None:
        """The name of the first field that contains the text, among those that a caller can write."""
        for name, value in _fields(record):
            if any(map(self.is_in, _texts(value))):
                return name
        return None


def original_of(id: str) -> str:
    """The id of the record that a copy belongs to; any other id as it is."""
    return id.partition("~")[0]


def parts_among(snapshot: Snapshot, ids: Sequence[str]) -> dict[str, Part]:
    """Those of the ids that name a part which an entity has or once had."""
    wanted_of: dict[str, set[str]] = {}
    for id in ids:
        if (owner := entity_records.owner_id(id)) and not snapshot.get(id):
            wanted_of.setdefault(owner, set()).add(id)
    found = {}
    for owner, wanted in wanted_of.items():
        revisions = snapshot.revisions(owner)
        versions = [each.record for each in revisions if each.record and each.record.kind == "entity"]
        texts: dict[str, str] = {}
        for version in versions:
            texts |= entity_records.part_texts(version.entity)
        current = entity_records.part_texts(versions[-1].entity) if versions else {}
        for part, kind in texts.items():
            id = entity_records.part_id(owner, part)
            # An observation that was superseded has become a memory, under the same id.
            if id in wanted and (part in current or not snapshot.revisions(id)):
                found[id] = Part(versions[-1], part, kind)
    return found


def by_owner(parts: Mapping[str, Part]) -> list[tuple[Record, set[str]]]:
    """Each entity with the texts of those of these parts that are its own."""
    found: dict[str, tuple[Record, set[str]]] = {}
    for part in parts.values():
        found.setdefault(part.owner.id, (part.owner, set()))[1].add(part.text)
    return list(found.values())


def contents(snapshot: Snapshot, ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each selected id with its newest text, or if that has been pruned, a saved copy's."""
    parts = parts_among(snapshot, ids)
    for id in ids:
        if id in parts:
            yield id, f"{parts[id].owner.entity.name}: {parts[id].text}"
        else:
            record = snapshot.body(snapshot.ref_of(id)) or next(_saved_copies(snapshot, id), None)
            yield id, record.content if record else ""


def texts_of(record: Record) -> Iterator[str]:
    """The text of every field that a caller can write."""
    for _, value in _fields(record):
        yield from _texts(value)


def inside_words_notice(names: list[str]) -> str:
    """A warning about the things that matched only inside longer words; empty if there are none."""
    if not names:
        return ""
    return f"The text matched only inside longer words in {text.shorten(join_names(names, _NAMED), 500)}."


def _holding(snapshot: Snapshot, filters: Filters, literal: LiteralText) -> Iterator[str]:
    for record in snapshot.stream(filters):
        if literal.is_in(record.content):
            yield from literal.ids_in(record)


def _saved_copies(snapshot: Snapshot, id: str) -> Iterator[Record]:
    return (copy for copy in snapshot.attached_to(id) if copy.kind == "buffered")


def _had_saved_copy(snapshot: Snapshot, id: str) -> bool:
    for copy in snapshot.attached_ids(id):
        if any(revision.record and revision.record.kind == "buffered" for revision in snapshot.revisions(copy)):
            return True
    return False


def _fields(record: Record) -> Iterator[tuple[str, Any]]:
    yield from ((name, getattr(record, name)) for name in (*TEXT_FIELDS, "author", "session", "role"))
    # An entity's other parts are all in its content.
    match record.details:
        case EntityDetails(attributes=attributes):
            yield "attributes", attributes
        case SavedItem(session=session):
            yield "session", session
        case SavedFile(data=str(data)):
            yield "file", base64.b64decode(data).decode(errors="replace")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
