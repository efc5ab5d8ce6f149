"""A version as a line of a file in the folder, and back. The memory in it is a line of an export."""

import json
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

from pydantic import Field, TypeAdapter, with_config

# Pydantic needs this one before Python 3.12.
from typing_extensions import TypedDict

from keepwell import lazy
from keepwell.config import check_namespace
from keepwell.errors import InvalidInput
from keepwell.importing import export_lines
from keepwell.operations.arguments import validated
from keepwell.sync import versions
from keepwell.sync.versions import Side

# The only one of Keepwell's own namespaces that is synced. It records which clones are the same project.
PROJECTS = "/projects"

# No later than the year 9999.
_Name = Annotated[str, Field(pattern=r"^([0-9a-d][0-9a-f]|e[0-5])[0-9a-f]{18}$")]
_Id = Annotated[str, Field(pattern=f"^{export_lines.ID_PATTERN}$")]


@with_config(extra="forbid")
class _Version(TypedDict):
    name: _Name
    seen: NotRequired[list[_Name]]
    turns: NotRequired[Annotated[int, Field(ge=0)]]
    hidden: NotRequired[Literal["deleted", "superseded", "compressed", "erased"]]
    successor: NotRequired[_Id]
    edit: NotRequired[_Name]
    fields: NotRequired[dict[str, _Name]]
    parts: NotRequired[dict[str, _Name]]
    apart: NotRequired[list[_Id]]


@with_config(extra="forbid")
class _VersionLine(TypedDict):
    id: _Id
    namespace: str
    version: _Version
    memory: NotRequired[dict[str, Any]]


_LINE = lazy.made(TypeAdapter, _VersionLine)


class VersionLine(NamedTuple):
    namespace: str
    id: str
    side: Side


def encode(line: VersionLine) -> bytes:
    """The id comes first, so that an erase can recognise even a line that has been cut short."""
    version, record = line.side
    values: dict[str, Any] = {"id": line.id, "namespace": line.namespace, "version": version.as_dict()}
    if record:
        values["memory"] = export_lines.fields_of(record)
    return export_lines.encoded(values).encode()


def decode(data: bytes) -> VersionLine:
    """Raises `InvalidInput` for a line that Keepwell could not have written."""
    try:
        values = validated("line", _LINE, json.loads(data))
    except (ValueError, RecursionError):
        raise InvalidInput("It is not JSON.") from None
    id, namespace, version = values["id"], values["namespace"], versions.Version.from_dict(values["version"])
    if namespace != PROJECTS:
        check_namespace(namespace)
    record = None
    if "memory" in values or not version.hidden:
        record = export_lines.record_of(values.get("memory", {}))
    if id.endswith(versions.SUFFIX) or (record and record.id != id):
        raise InvalidInput("Its id is not that of its memory.")
    return VersionLine(namespace, id, Side(version, record))
