"""The part of the entity graph that fits on a screen, and editing an entity."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain, pairwise
from typing import Any

from keepwell import credentials, limits
from keepwell.errors import Conflict, InvalidInput
from keepwell.keys import compact_json, entity_key
from keepwell.language import text
from keepwell.memory import Memory
from keepwell.model import EntityDetails, EntityRelation, Filters, Record
from keepwell.operations import entity_records, history, records
from keepwell.operations.arguments import Content, Json, Name, Relations, Texts
from keepwell.operations.entity_records import EntityPart
from keepwell.operations.operation import operation
from keepwell.results import Fields, Updated
from keepwell.storage.draft import Draft
from keepwell.storage.index import overview
from keepwell.storage.index.snapshot import Snapshot

MOST_NODES = 60
_CHANGED = "It was changed elsewhere just now, so nothing was done."
_NOT_KEPT_ON_RENAME = ("id", "kind", "content", "details", "created_at", "updated_at", "supersedes", "joined")


@operation
async def entity_map(memory: Memory, matching: Name | None = None, *, namespace: Name | None = None) -> Fields:
    """As much of the graph as fits on a screen."""
    return await memory._read(namespace, lambda snapshot: _draw(snapshot.stream(Filters(kinds=("entity",))), matching))


@operation
async def add_to_entity(
    memory: Memory,
    id: Name,
    observations: Texts | None = None,
    relations: Relations | None = None,
    *,
    namespace: Name | None = None,
) -> Updated:
    """Unlike `store_entity`, it fails if the entity has been deleted meanwhile."""
    links = tuple(map(EntityRelation.from_dict, relations or ()))

    def decide(draft: Draft) -> Updated:
        addition = EntityDetails(
            _current(draft, id).entity.name, observations=tuple(observations or ()), relations=links
        )
        return _saved(draft, entity_records.merge(draft, addition))

    return await memory._add(namespace, decide)


@operation
async def edit_fact(
    memory: Memory,
    id: Name,
    key: Name,
    value: Content | None = None,
    name: Name | None = None,
    *,
    namespace: Name | None = None,
) -> Updated:
    """Rewrite one fact, or with no `value` remove it. `name` is an attribute's name or a relation's type."""

    def decide(draft: Draft) -> Updated:
        record = _current(draft, id)
        parts = entity_records.parts_of(record.entity)
        if key not in parts:
            raise Conflict(_CHANGED)
        if value is None:
            del parts[key]
        else:
            _refuse_masked(value, name)
            parts[key] = _rewritten(parts[key], value, name)
        places = [part.place for part in parts.values() if part.place]
        if len(set(places)) < len(places):
            raise InvalidInput("It has an attribute of that name already.")
        edited = _without_repeats(entity_records.with_parts(record.entity, parts.values()))
        saved = entity_records.save(draft, record, edited)
        if not (edited.relations or entity_records.is_node(saved)):
            draft.hide(id)
        return _saved(draft, saved)

    return await memory._add(namespace, decide)


@operation
async def rename_entity(
    memory: Memory, id: Name, was: Json, name: Name, entity_type: Name | None = None, *, namespace: Name | None = None
) -> Updated:
    """Set its name and type, which must still be those in `was`. Relations to it follow the new name."""

    def decide(draft: Draft) -> Updated:
        record = _current(draft, id)
        if (was.get("name"), was.get("entity_type")) != (record.entity.name, record.entity.entity_type):
            raise Conflict(_CHANGED)
        _refuse_masked(name, entity_type)
        entity = replace(record.entity, name=name, entity_type=entity_type)
        if entity_key(name) == record.key:
            renamed = entity_records.save(draft, record, entity)
        elif entity_records.find(draft, name):
            raise InvalidInput(f"Another entity is called {name}. Choose another name, or delete that one first.")
        else:
            # A name keeps its id for good, so a new name is a new record, which supersedes the old.
            kept = {
                each.name: getattr(record, each.name) for each in fields(record) if each.name not in _NOT_KEPT_ON_RENAME
            }
            renamed = entity_records.save(draft, None, entity, **kept)
            draft.hide(id, "superseded", successor=renamed.id)
        sources = [renamed.id, *(source.id for source in draft.snapshot.labelled("target", record.key))]
        for source in filter(None, map(draft.get, sources)):
            links = [replace(r, target=name) if r.target_key == record.key else r for r in source.entity.relations]
            entity_records.save(draft, source, _without_repeats(replace(source.entity, relations=tuple(links))))
        return _saved(draft, renamed)

    return await memory._add(namespace, decide)


def described(snapshot: Snapshot, record: Record) -> Fields:
    """An entity's facts, each with the `key` that `edit_fact` takes, and the relations to it."""
    entity = record.entity
    facts = []
    for key, part in entity_records.parts_of(entity).items():
        fact: Fields = {"key": key, "field": part.field, "name": part.name, "value": part.value}
        if part.field == "relation":
            other = next((found.id for found in snapshot.with_key(part.value.target_key)), None)
            fact |= {"name": part.value.type, "value": part.value.target, "id": other}
        elif part.field == "attribute":
            # Under this name, a value is masked for what its attribute is called too.
            fact["attributes"] = {part.name: _as_text(fact.pop("value"))}
        facts.append(fact)
    incoming = [
        {"id": source.id, "key": key, "source": source.entity.name, "name": part.value.type}
        for source in snapshot.labelled("target", record.key)
        for key, part in entity_records.parts_of(replace(source.entity, observations=())).items()
        if part.field == "relation" and part.value.target_key == record.key and source.id != record.id
    ]
    return {"name": entity.name, "entity_type": entity.entity_type, "facts": facts, "incoming": incoming}


def restore_relations(draft: Draft, id: str) -> None:
    """If the draft brings back a deleted entity, put back the relations that went only because an end was deleted."""
    snapshot, record = draft.snapshot, draft.get(id)
    if record is None or record.kind != "entity":
        return
    revisions = snapshot.revisions(id)
    for _, _, source in overview.changed_in(snapshot, revisions[-1].seq):
        if source and source.kind == "entity" and source.id != id:
            _relink(draft, source, record.key)
    lost: dict[tuple[str, str], EntityRelation] = {}
    for earlier, later in pairwise(revisions):
        if earlier.record and later.record:
            kept = {relation.link for relation in later.record.entity.relations}
            dropped = [relation for relation in earlier.record.entity.relations if relation.link not in kept]
            lost = {link: relation for link, relation in lost.items() if link not in kept}
            lost |= {each.link: each for each in dropped if _is_back(draft, each.target, later.seq)}
    _add_relations(draft, record, tuple(lost.values()))


def _add_relations(draft: Draft, record: Record, relations: tuple[EntityRelation, ...]) -> None:
    # Not by name, under which a draft does not find an entity that it has brought back.
    entity_records.save(draft, record, record.entity.merged(EntityDetails(record.entity.name, relations=relations)))


def _is_back(draft: Draft, name: str, seq: int) -> bool:
    """Whether the commit `seq` deleted the entity of this name, and the entity exists again."""
    target = draft.get(draft.snapshot.earlier_id(entity_key(name)) or "")
    return target is not None and any(r.seq == seq and not r.shown for r in draft.snapshot.revisions(target.id))


def _relink(draft: Draft, earlier: Record, target_key: str) -> None:
    """Give an entity the relations to one target that it had in an earlier revision."""
    lost = tuple(relation for relation in earlier.entity.relations if relation.target_key == target_key)
    known = draft.get(earlier.id)
    if lost and known:
        _add_relations(draft, known, lost)
    elif lost and not entity_records.is_node(earlier):
        # It existed only to hold relations, and went with its last.
        entity_records.save(draft, None, replace(earlier.entity, relations=lost))


def _current(draft: Draft, id: str) -> Record:
    record = records.current(draft.snapshot, id)
    if record.kind != "entity":
        raise InvalidInput(f"{record.id} is not an entity; open it as a memory.")
    return record


def _saved(draft: Draft, record: Record) -> Updated:
    return {"status": "ok", "memory": {"id": record.id}, "undo": history.token(draft)}


def _refuse_masked(*texts: str | None) -> None:
    if any(credentials.MASK in each for each in texts if each):
        raise InvalidInput(f"Nothing was changed, because the text has {credentials.MASK} in place of a credential.")


def _rewritten(part: EntityPart, value: str, name: str | None) -> EntityPart:
    if part.field == "relation":
        if len(value) > limits.NAME_CHARS:
            raise InvalidInput(f"An entity's name has at most {limits.NAME_CHARS:,} characters.")
        return part._replace(value=replace(part.value, type=name or part.value.type, target=value))
    if part.field != "attribute":
        return part._replace(value=value)
    edited = part._replace(value=value, name=name or part.name)
    if not isinstance(part.value, str):
        # A number or a list stays one, as long as it is typed as one.
        with suppress(ValueError, RecursionError):
            compact_json(parsed := json.loads(value))
            return edited._replace(value=value if parsed is None else parsed)
    return edited


def _without_repeats(entity: EntityDetails) -> EntityDetails:
    return replace(entity, observations=(), relations=()).merged(entity)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else compact_json(value)


def _draw(entities: Iterable[Record], matching: str | None) -> dict[str, Any]:
    """The entities whose name or type has the text, then their neighbours. With no text, the best connected."""
    nodes: dict[str, dict[str, Any]] = {}
    links: list[tuple[str, str, str]] = []
    neighbours: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for record in entities:
        entity, key = record.entity, record.key
        nodes[key] = {"id": record.id, "name": entity.name, "type": entity.entity_type}
        for relation in entity.relations:
            target = relation.target_key
            # A target need not be stored.
            nodes.setdefault(target, {"id": None, "name": relation.target, "type": None})
            links.append((key, relation.type, target))
            neighbours[key][target] = neighbours[target][key] = None
    ranked = sorted(nodes, key=lambda key: -len(neighbours[key]))
    matches = _matches(nodes, ranked, matching) if matching else []
    if matching:
        near = chain.from_iterable(neighbours[key] for key in matches[:MOST_NODES])
        chosen = list(dict.fromkeys([*matches, *near]))
    else:
        chosen = ranked
    places = {key: place for place, key in enumerate(chosen[:MOST_NODES])}
    return {
        "total": sum(nodes[key]["id"] is not None for key in chosen),
        "nodes": [
            nodes[key]
            | {"degree": sum(other in places for other in neighbours[key]), "matches": places[key] < len(matches)}
            for key in places
        ],
        "links": [
            {"from": places[source], "type": kind, "to": places[target]}
            for source, kind, target in links
            if source in places and target in places
        ],
    }


def _matches(nodes: Mapping[str, Mapping[str, Any]], keys: Iterable[str], typed: str) -> list[str]:
    """Case and accents do not count. The one with exactly that name comes first."""

    def plain(name: str) -> str:
        return " ".join(text.words(name)) or name

    wanted, found = plain(typed), []
    for key in keys:
        label = f"{nodes[key]['name']} {nodes[key]['type'] or ''}"
        if typed.casefold() in label.casefold() or wanted in plain(label):
            found.append(key)
    return sorted(found, key=lambda key: (key != entity_key(typed), plain(nodes[key]["name"]) != wanted))
