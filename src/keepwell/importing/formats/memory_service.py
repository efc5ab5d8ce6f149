"""mcp-memory-service: both of its exports, and its database."""

from collections.abc import Iterator

from keepwell.importing.fields import Fields, Shape
from keepwell.importing.items import Item, Note, Skipped


def _read(record: Fields) -> Iterator[Item]:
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
        record.origin(SHAPE.format, "content_hash"),
        created_at=record.time("created_at", "created_at_iso"),
        updated_at=record.time("updated_at", "updated_at_iso"),
    )


SHAPE = Shape("mcp-memory-service", lambda record: record.has("content", "content_hash"), _read)
