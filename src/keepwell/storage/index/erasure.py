"""Carrying out what a commit blanks, until no file holds it.

The index lists each erasure with its next step, so any process can finish one that a crash interrupted.
"""

import json
import math
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keepwell.errors import StoreError
from keepwell.storage import sqlite_file
from keepwell.storage.database import Database
from keepwell.storage.ports import Log, VectorStore

# A rewrite takes a temporary copy of the file, and another in its write-ahead log.
_COPIES_TO_REWRITE = 2.2


async def finish(log: Log, vectors: VectorStore | None, database: Database, patience: float) -> bool:
    """False if another process still reads old pages, so that the last step must be tried again."""
    rows = await database.read(lambda db: db.execute("SELECT erasure, namespace, refs, step FROM erasures").fetchall())
    if not rows:
        return True
    last = max(row[0] for row in rows)
    unblanked = _by_namespace((namespace, refs) for _, namespace, refs, step in rows if step in ("blank", "replayed"))
    for namespace, refs in unblanked.items():
        await log.blank(namespace, refs)
    steps = {step for *_, step in rows}
    # An index meets a namespace's old erasures each time it loads it, and never held their text.
    if steps & {"blank", "scrub"} or (unblanked and log.is_kept_in(database)):
        if unblanked:
            await _move_on(database, last, "scrub")
        try:
            await scrub(database)
        except StoreError:
            # All that takes no room is done all the same, and a failed attempt gives back the room it took.
            with suppress(StoreError):
                await database.empty_wal(patience)
            raise
    if steps != {"wal"}:
        await _move_on(database, last, "wal")
    is_emptied = await database.empty_wal(patience)
    # Last, so that a vector store that is down does not keep the text in our own files.
    if vectors:
        for namespace, refs in _by_namespace(row[1:3] for row in rows).items():
            await vectors.drop(namespace, refs)
    if is_emptied:
        await database.write(lambda db: db.execute("DELETE FROM erasures WHERE erasure <= ?", (last,)).close())
    return is_emptied


def abandon(db: sqlite3.Connection, namespace: str) -> None:
    """For a log that has been replaced, in which the same refs may name other text."""
    db.execute("DELETE FROM erasures WHERE namespace = ?", (namespace,))


async def scrub(database: Database) -> None:
    """FTS5 keeps deleted words until its segments merge, and a page split can leave a copy of a row behind."""
    if database.in_memory:
        return
    if database.path:
        _require_room(database.path, await database.read(_bytes_in_use))
    await database.write(lambda db: db.execute("INSERT INTO words (words) VALUES ('optimize')").close())
    await database.alone(lambda db: db.execute("VACUUM").close())


def _bytes_in_use(db: sqlite3.Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def _require_room(path: Path, size: int) -> None:
    with sqlite_file.reporting_errors(path):
        lacking = size * _COPIES_TO_REWRITE - shutil.disk_usage(path.parent).free
    if lacking > 0:
        raise StoreError(
            f"The disk is too full to rewrite the store {path}; free {math.ceil(lacking / 1e6):,} MB more on it."
        )


async def _move_on(database: Database, last: int, step: str) -> None:
    query = "UPDATE erasures SET step = ? WHERE erasure <= ?"
    await database.write(lambda db: db.execute(query, (step, last)).close())


def _by_namespace(erasures: Iterable[tuple[str, str]]) -> dict[str, list[int]]:
    merged: dict[str, list[int]] = {}
    for namespace, refs in erasures:
        merged.setdefault(namespace, []).extend(json.loads(refs))
    return merged
