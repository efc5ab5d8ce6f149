"""Writing out everything current: as JSON Lines for `import`, or as Markdown for people."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any, Literal

from keepwell import atomic
from keepwell.errors import AccessDenied, InvalidInput
from keepwell.importing import export_lines, export_markdown
from keepwell.model import MEMORY_TYPES, Filters
from keepwell.operations.arguments import Choice, Name
from keepwell.operations.base import Base
from keepwell.results import Exported
from keepwell.storage.index.snapshot import Snapshot

# Told how many records of a namespace have been written, and how many it has.
Progress = Callable[[int, int], None]


async def export_to(
    memory: Base,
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
    texts = export_markdown.texts if format == "markdown" else partial(_lines, is_named=all_namespaces)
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
    # Known by its neighbours, because closing any handle on an open database drops this process's locks on it.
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
