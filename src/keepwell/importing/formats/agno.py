"""Agno: its memory tables, and what `to_dict()` gives in each version."""

import ast
import json
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from keepwell.errors import InvalidInput
from keepwell.importing.containers.json_stream import ANY, Document
from keepwell.importing.fields import Fields, Recognised, Shape, clean, read_record
from keepwell.importing.items import Item, Note, Notice

_FORMAT = "agno"
_LITERAL_CHARS = 500_000


def read_document(document: Document) -> Recognised | None:
    sections = [document.fields.get(name) for name in ("memories", "summaries")]
    if any(
        isinstance(section, dict) and all(isinstance(user, dict) for user in section.values()) for section in sections
    ):
        return Recognised(_FORMAT, _by_user(document))
    if any(map(_is_item, document.fields.objects(sections[0]))):
        return Recognised(_FORMAT, document.read(_read, "memories", ANY))
    return None


def _read(record: Fields, owner: str | None = None, id: str | None = None) -> Iterator[Item]:
    # A table holds the text, or the whole item, in one column.
    record = record.nested({**record.values, **_unpacked(record.get("memory"))})
    arguments = {
        "content": record.required("memory"),
        "tags": record.tags("topics", "topic"),
        "source": record.text("input"),
        "metadata": record.pick("agent_id", "team_id", "feedback"),
    }
    id = record.text("memory_id", "id") or id
    times = record.time("created_at"), record.time("updated_at", "last_updated")
    yield Note(record.where, arguments, id and f"{_FORMAT}:{id}", record.text("user_id") or owner, *times)


def _read_old_row(record: Fields) -> Iterator[Item]:
    """Agno 1 wrote the item as Python prints it."""
    try:
        if len(text := record.required("memory")) > _LITERAL_CHARS:
            raise ValueError
        with warnings.catch_warnings(action="ignore"):
            item = _unpacked(text) or ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError):
        raise InvalidInput("memory is neither JSON nor a plain Python value.") from None
    yield from _read(record.nested({**record.values, **(item if isinstance(item, dict) else {"memory": item})}))


def _unpacked(value: object) -> dict[str, object]:
    if isinstance(value, str) and value[:1] in ('"', "{"):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(value), str):
                return {"memory": value}
    if isinstance(value, dict) and "memory" in value:
        return value
    return {}


def _read_summary(record: Fields, owner: str, id: str) -> Iterator[Item]:
    arguments = {
        "content": record.required("summary"),
        "tags": record.tags("topics"),
        "session": id,
        "category": "session_summary",
    }
    yield Note(record.where, arguments, f"{_FORMAT}:summary:{id}", owner, record.time("last_updated"))


def _by_user(document: Document) -> Iterator[Item]:
    for section, read in (("memories", _read), ("summaries", _read_summary)):
        for number, ((_, user, id), values) in enumerate(document.values(section, ANY, ANY), 1):
            read_owned = partial(read, owner=clean(str(user)), id=clean(str(id)))
            yield from read_record(read_owned, values, f"{document.file} {section} record {number}", document.file)
    if document.fields.get("runs"):
        yield Notice(f"The runs in {document.file} were left out, because they do not say whose they are.")


def _is_item(record: Fields) -> bool:
    return record.has("memory") and any(map(record.has, ("memory_id", "topics", "topic", "input", "last_updated")))


SHAPE = Shape(_FORMAT, _is_item, _read)
OLD_ROW = Shape(_FORMAT, lambda record: record.has("id", "user_id", "memory"), _read_old_row)
