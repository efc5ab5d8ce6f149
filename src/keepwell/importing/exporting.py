"""Writing out everything current: as JSON Lines for `import`, or as Markdown for people."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal

from keepwell import atomic, controls, times
from keepwell.errors import AccessDenied, InvalidInput
from keepwell.importing import export_lines
from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.operations.arguments import Choice, Name
from keepwell.prompts import replies
from keepwell.results import Exported
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.memory import Memory

_TITLES = {"long_term": "Long-term", "entity": "Entities", "short_term": "Short-term", "episodic": "Episodes"}
# What would make a viewer fetch or run something, or start a heading or a block that swallows the page.
_MARKUP = re.compile(r"[\\<]|(?<=!)\[|^ {0,3}(?:#(?=#* )|`(?=``)|~(?=~~)|[=-](?=[=-]*$))", re.MULTILINE)

# It is called with the number of a namespace's records that have been written, and their total.
Progress = Callable[[int, int], None]


async def export_to(
    memory: "Memory",
    target: Any,
    *,
    format: Annotated[Literal["jsonl", "markdown"], Choice] | None = None,
    all_namespaces: bool = False,
    progress: Progress | None = None,
    namespace: Name | None = None,
) -> Exported:
    """Write to a path or a binary stream. A file appears whole or not at all; one named `.md` is Markdown."""
    if memory.grant:
        raise AccessDenied("Only the store's owner can export; run `keepwell export` beside the store.")
    if isinstance(target, str) and "://" in target:
        raise InvalidInput("Give a file to export to. For mem0's hosted service, run `keepwell export mem0://USER`.")
    path = Path(target).expanduser() if isinstance(target, str | os.PathLike) else None
    format = format or ("markdown" if path and path.suffix.lower() in (".md", ".markdown") else "jsonl")
    names = sorted(await memory.store.namespaces()) if all_namespaces else [namespace or memory.settings.namespace]
    names = [memory.resolve_namespace(name) for name in names]
    texts = _markdown_texts if format == "markdown" else partial(_lines, is_named=all_namespaces)
    kinds = MEMORY_TYPES if format == "markdown" else export_lines.KINDS

    def write(snapshot: Snapshot) -> int:
        total = snapshot.count(Filters(kinds=kinds))
        with _reporting_errors(path):
            for done, text in enumerate(texts(snapshot), 1):
                stream.write(text.encode())
                if progress:
                    progress(done, total)
            stream.flush()
        return total

    # Opened first, so that a store that cannot be read leaves the target alone.
    await memory.store.database()
    with _reporting_errors(path), _opened(path or target) as stream:
        count = sum([await memory.store.read(name, write) for name in names])
    return {"status": "ok", "format": format, "exported": count, "namespaces": names}


def _markdown_texts(snapshot: Snapshot) -> Iterator[str]:
    """One text for each memory, with the headings that come before it."""
    now, announced = times.now(), snapshot.announced()
    headings = f"# Memories: {_one_line(snapshot.namespace)}\n\n"
    for kind, title in _TITLES.items():
        section, session = f"## {title}\n\n", None
        for record in snapshot.stream(Filters(kinds=(kind,))):
            headings, section = headings + section, ""
            if kind == "episodic" and record.session != session:
                session = record.session
                headings += f"### {f'Session {_one_line(session)}' if session else 'No session'}\n\n"
            body = _entity(record) if kind == "entity" else _item(record.content, record.author or record.role)
            yield f"{headings}{body}\n\n  *{_one_line(_about(record, announced.get(record.id), now))}*\n\n"
            headings = ""


def _item(text: str, speaker: str | None = None) -> str:
    label = f"**{_one_line(speaker)}:** " if speaker else ""
    return f"- {label}" + _escaped(text.strip()).replace("\n", "\n  ")


def _entity(record: Record) -> str:
    entity = record.entity
    title = f"- **{_one_line(entity.name)}**"
    if entity.entity_type:
        title += f" ({_one_line(entity.entity_type)})"
    facts = [f"{key}: {text[len(key) + 1 :]}" for key, text in entity.attribute_texts().items()]
    facts += entity.observations
    facts += [f"{relation.type} → {relation.target}" for relation in entity.relations]
    return "\n".join([title, *map(_item, facts)]).replace("\n", "\n  ")


def _about(record: Record, successor: Record | None, now: datetime) -> str:
    marks = replies.when(record.as_dict(("starts_at", "ends_at", "repeats"))) + ["over"] * record.has_ended(now)
    if successor:
        marks.append(f"superseded by {successor.id} from {successor.starts_at}")
    expiry = f"expires {record.expires_at.date()}" if record.expires_at else None
    tags = " ".join(f"#{tag}" for tag in record.tags)
    return " · ".join(
        filter(
            None, [str(times.wall_clock(record.occurred_at).date()), *marks, record.category, tags, expiry, record.id]
        )
    )


def _one_line(text: str) -> str:
    return _escaped(" ".join(text.split()))


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda found: f"{found[0][:-1]}\\{found[0][-1]}", controls.removed(text))


def _lines(snapshot: Snapshot, *, is_named: bool) -> Iterator[str]:
    for record in snapshot.stream(Filters(kinds=export_lines.KINDS)):
        line = export_lines.line_of(snapshot, record) | ({"namespace": snapshot.namespace} if is_named else {})
        yield export_lines.encoded(line)


@contextmanager
def _opened(target: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    if not isinstance(target, Path):
        yield target
    elif target.exists() and not target.is_file():
        with target.open("wb") as device:
            yield device
    else:
        _refuse_database(target)
        with atomic.replacing(target.resolve()) as partial, partial.open("wb") as file:
            yield file


def _refuse_database(path: Path) -> None:
    # Go by the file names, because closing any handle on an open database drops this process's locks on it.
    database = re.sub(r"-(wal|shm)$", "", str(path.resolve()))
    if Path(f"{database}-shm").exists() or (path.exists() and path.suffix.lower() in (".db", ".sqlite", ".sqlite3")):
        raise InvalidInput(f"Cannot export to {path}: that would overwrite a database; choose another name.")


@contextmanager
def _reporting_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(
            f"Cannot export to {path or 'the output'}: {error.strerror}; choose another place."
        ) from error
