"""Entities as records: `details` is the truth, and `content` is that written out for search."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from keepwell import limits
from keepwell.errors import InvalidInput
from keepwell.memory import records
from keepwell.model import Filters, Record, compact_json, entity_key
from keepwell.results import Entity
from keepwell.storage.draft import Draft


def find(draft: Draft, name: str) -> Record | None:
    return next(draft.with_key(entity_key(name)), None)


def merge(
    draft: Draft,
    name: str,
    entity_type: str | None = None,
    attributes: Mapping[str, Any] | None = None,
    observations: Iterable[str] = (),
    relations: Iterable[Mapping[str, Any]] = (),
    **fields: Any,
) -> Record:
    """Add to the entity of this name, or make it. `fields` are those of a `Record`."""
    known = find(draft, name)
    empty: Mapping[str, Any] = {"name": name, "attributes": {}, "observations": [], "relations": []}
    details = known.details if known else empty
    held = set(map(link, details["relations"]))
    new: dict[tuple[str, str], Mapping[str, Any]] = {}
    for relation in relations:
        new.setdefault(link(relation), relation)
    merged = {
        **details,
        "entity_type": entity_type or details.get("entity_type"),
        "attributes": details["attributes"] | {k: v for k, v in (attributes or {}).items() if v is not None},
        "observations": list(dict.fromkeys([*details["observations"], *observations])),
        "relations": [*details["relations"], *(relation for key, relation in new.items() if key not in held)],
    }
    return save(draft, known, merged, **fields)


def link(relation: Mapping[str, Any]) -> tuple[str, str]:
    """What two relations share when they are the same."""
    return relation["type"].casefold(), entity_key(relation["target"])


def save(draft: Draft, known: Record | None, details: Mapping[str, Any], **fields: Any) -> Record:
    content = describe(details)
    if len(content) > limits.CONTENT_CHARS:
        raise InvalidInput(
            f"The entity would pass {limits.CONTENT_CHARS:,} characters; keep further details with store_memory."
        )
    if known:
        return records.revise(draft, known, {**fields, "content": content, "details": details})
    # A name keeps its id for good, so that no undo or restore can leave two entities with one name.
    fields["id"] = draft.snapshot.earlier_id(entity_key(details["name"])) or fields.get("id")
    return draft.put(Record.new("entity", content, draft.now, details=details, **fields), "created")


def unlink(draft: Draft, deleted_ids: Sequence[str]) -> None:
    """Remove the relations to whichever of these memories were entities."""
    snapshot = draft.snapshot
    if len(deleted_ids) > 1:
        entity_ids = set(snapshot.ids(Filters(kinds=("entity",))))
        deleted_ids = [id for id in deleted_ids if id in entity_ids]
    keys = {record.key for id in deleted_ids if (record := snapshot.get(id)) and record.kind == "entity"}
    for id in dict.fromkeys(source.id for key in keys for source in snapshot.labelled("target", key)):
        if source := draft.get(id):
            kept = [relation for relation in source.details["relations"] if entity_key(relation["target"]) not in keys]
            save(draft, source, {**source.details, "relations": kept})


def shown(record: Record) -> Entity:
    details = record.details
    return {
        "id": record.id,
        "name": details["name"],
        "entity_type": details.get("entity_type"),
        "attributes": details["attributes"],
        "observations": details["observations"],
        "relations": [{"type": relation["type"], "target": relation["target"]} for relation in details["relations"]],
    }


def attribute_text(key: str, value: object) -> str:
    return f"{key}={value if isinstance(value, str) else compact_json(value)}"


def describe(details: Mapping[str, Any]) -> str:
    title = f"{details['name']} ({details['entity_type']})" if details.get("entity_type") else details["name"]
    facts = [
        *(attribute_text(key, value) for key, value in details["attributes"].items()),
        *details["observations"],
        *(f"{relation['type']} {relation['target']}" for relation in details["relations"]),
    ]
    return f"{title}: {'; '.join(facts)}" if facts else str(title)
