"""Carrying out what a commit blanks, until no file holds it.

The index lists each erasure with its next step, so any process can finish one that a crash interrupted.
"""

import json
import sqlite3
from collections.abc import Iterable

from keepwell.storage.database import Database
from keepwell.storage.ports import Log, VectorStore


async def finish(log: Log, vectors: VectorStore | None, database: Database, patience: float) -> bool:
    """False if another process still reads old pages, so that the last step must be tried again."""
    rows = await database.read(lambda db: db.execute("SELECT erasure, namespace, refs, step FROM erasures").fetchall())
    if not rows:
        return True
    last = max(row[0] for row in rows)
    unblanked = _by_namespace((namespace, refs) for _, namespace, refs, step in rows if step != "wal")
    if unblanked:
        for namespace, refs in unblanked.items():
            await log.blank(namespace, refs)
        # A private index meets a namespace's old erasures each time it loads it, and never held their text.
        if database.path or any(step == "blank" for *_, step in rows):
            await scrub(database)
        blanked = "UPDATE erasures SET step = 'wal' WHERE erasure <= ?"
        await database.write(lambda db: db.execute(blanked, (last,)).close())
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
    if not database.in_memory:
        await database.write(lambda db: db.execute("INSERT INTO words (words) VALUES ('optimize')").close())
        await database.vacuum()


def _by_namespace(erasures: Iterable[tuple[str, str]]) -> dict[str, list[int]]:
    merged: dict[str, list[int]] = {}
    for namespace, refs in erasures:
        merged.setdefault(namespace, []).extend(json.loads(refs))
    return merged
