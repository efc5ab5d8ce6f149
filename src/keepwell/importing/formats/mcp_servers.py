"""The files of two other MCP servers: `@modelcontextprotocol/server-memory` and mcp-memory-service."""

from collections.abc import Iterator
from itertools import chain

from keepwell.importing.containers.json_stream import ANY, Document
from keepwell.importing.fields import Fields, Recognised, Shape
from keepwell.importing.items import ImportedEntity, Item, Note, Skipped


def read_graph(document: Document) -> Recognised | None:
    """What its `read_graph` tool returns."""
    if not document.fields.has("entities", "relations"):
        return None
    return Recognised(
        SERVER_MEMORY.format,
        chain(document.read(_read_graph_line, "entities", ANY), document.read(_read_graph_line, "relations", ANY)),
    )


def _is_graph_line(record: Fields) -> bool:
    is_marked = record.get("type") == "entity" and record.has("name")
    return is_marked or record.has("entityType", "observations") or record.has("relationType", "from", "to")


def _read_graph_line(record: Fields) -> Iterator[Item]:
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


def _read_service_record(record: Fields) -> Iterator[Item]:
    if record.get("deleted_at"):
        yield Skipped(record.where, "It was deleted in mcp-memory-service.")
        return
    arguments = {
        "content": record.required("content"),
        "tags": record.tags("tags"),
        # Its types are free words, such as note or decision.
        "category": record.text("memory_type"),
        "metadata": record.mapping("metadata") | record.pick("store", "export_source"),
    }
    yield Note(
        record.where,
        arguments,
        record.origin(MEMORY_SERVICE.format, "content_hash"),
        created_at=record.time("created_at", "created_at_iso"),
        updated_at=record.time("updated_at", "updated_at_iso"),
    )


SERVER_MEMORY = Shape("server-memory", _is_graph_line, _read_graph_line)

MEMORY_SERVICE = Shape("mcp-memory-service", lambda record: record.has("content", "content_hash"), _read_service_record)
