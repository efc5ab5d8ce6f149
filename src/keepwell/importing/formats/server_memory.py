"""The knowledge graph of `@modelcontextprotocol/server-memory` and its forks."""

from collections.abc import Iterator
from itertools import chain

from keepwell.importing.containers.json_stream import ANY, Document
from keepwell.importing.fields import Fields, Recognised, Shape
from keepwell.importing.items import ImportedEntity, Item


def _matches(record: Fields) -> bool:
    is_marked = record.get("type") == "entity" and record.has("name")
    return is_marked or record.has("entityType", "observations") or record.has("relationType", "from", "to")


def _read(record: Fields) -> Iterator[Item]:
    if record.has("relationType") or record.word("type") == "relation":
        relation = {"type": record.required("relationType"), "target": record.required("to")}
        yield ImportedEntity(
            record.where, record.required("from"), relations=[relation], created_at=record.time("createdAt")
        )
        return
    # A fork writes each observation as an object.
    given = (each if isinstance(each, dict) else {"text": each} for each in record.sequence("observations"))
    yield ImportedEntity(
        record.where,
        record.required("name", "entityName", "id"),
        record.text("entityType"),
        observations=[text for each in given if (text := record.nested(each).text("text", "content"))],
        created_at=record.time("createdAt", "savedAt"),
        updated_at=record.time("updatedAt", "savedAt"),
    )


def read_graph(document: Document) -> Recognised | None:
    """What its `read_graph` tool returns."""
    if not document.fields.has("entities", "relations"):
        return None
    return Recognised(
        SHAPE.format, chain(document.read(_read, "entities", ANY), document.read(_read, "relations", ANY))
    )


SHAPE = Shape("server-memory", _matches, _read)
