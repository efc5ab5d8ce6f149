"""Bringing a SQLite file of any released format to today's.

Commits are never rewritten, so `Record.decode` reads the bodies of every format. A migration makes the index again.
Vectors can take hours or cost money to make, so they wait in `carried_vectors` until their body is indexed again.
"""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from keepwell.errors import StoreError
from keepwell.model import body_ref
from keepwell.storage import stamps
from keepwell.storage.index import schema


def _create(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    schema.run_script(db, schema.LOG)
    schema.run_script(db, schema.INDEX)


def _to_format_2(db: sqlite3.Connection) -> None:
    stamps.create(db)


def _reindex(db: sqlite3.Connection) -> None:
    """The index is made again from the log. Its vectors, and the erasures still to finish, are kept."""
    db.execute(schema.CARRIED_VECTORS)
    names = []
    try:
        names = db.execute("SELECT ns, name FROM namespaces").fetchall()
        _carry_vectors(db)
    except sqlite3.DatabaseError as error:
        # A damaged index must not keep a sound log from opening.
        if error.sqlite_errorcode not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT):
            raise
    schema.replace_tables(db)
    db.executemany("INSERT INTO namespaces (ns, name) VALUES (?, ?)", names)


# Step N takes a file from version N to N + 1. The last must leave an index of today's shape.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_create, _to_format_2, _reindex]


def version() -> int:
    return len(MIGRATIONS)


def set_up(db: sqlite3.Connection, path: Path | None, *, keeps_backup: bool = False) -> None:
    """Configure the writing connection and bring the file to the current version. Call it under the write lock."""
    found = checked_version(db, path)
    db.execute(f"PRAGMA journal_mode = {'WAL' if path else 'MEMORY'}")
    db.execute("PRAGMA secure_delete = ON")
    # On macOS a plain fsync leaves the data in the drive's cache.
    db.execute("PRAGMA fullfsync = ON")
    db.execute("PRAGMA journal_size_limit = 16000000")
    if found == version():
        return
    backup = None
    if path and found and keeps_backup:
        backup = path.with_name(f"{path.name}.v{found}.backup")
        schema.copy_database(db, backup)
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in MIGRATIONS[checked_version(db, path) :]:
            step(db)
        if backup:
            _note_backup(db, backup)
        db.execute(f"PRAGMA user_version = {version()}")
    if path:
        schema.empty_wal(db, patience=0.1)


def checked_version(db: sqlite3.Connection, path: Path | None) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    is_empty = db.execute("SELECT 1 FROM sqlite_master").fetchone() is None and not found
    if not is_empty and db.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
        raise StoreError(
            f"Cannot use the store {path}: it is another program's database; set KEEPWELL_STORE to a new path, "
            "then try `keepwell import` on this file."
        )
    if found > version():
        raise StoreError(
            f"Cannot use the store {path}: it has the newer format {found}, and this Keepwell reads up to "
            f"{version()}; upgrade Keepwell."
        )
    return found


def noted_backups(db: sqlite3.Connection) -> list[str]:
    """The paths of the backups that migrations made."""
    return [path for (path,) in db.execute("SELECT path FROM backups ORDER BY at")]


def has_carried_vectors(db: sqlite3.Connection, ns: int) -> bool:
    return db.execute("SELECT 1 FROM carried_vectors WHERE ns = ?", (ns,)).fetchone() is not None


def take_carried_vectors(db: sqlite3.Connection, ns: int, ref: int, nonce: str, first_passage: int) -> None:
    """Give a body's new passages their old vectors. The nonce guards against another log's body with the same ref."""
    db.execute(
        "INSERT OR IGNORE INTO vectors (passage, model, vector) SELECT passage, model, vector FROM carried_vectors "
        "CROSS JOIN passages ON passage = ? + part WHERE ns = ? AND ref = ? AND nonce = ?",
        (first_passage, ns, ref, nonce),
    )
    drop_carried_vectors(db, ns, ref)


def drop_carried_vectors(db: sqlite3.Connection, ns: int, ref: int) -> None:
    db.execute("DELETE FROM carried_vectors WHERE ns = ? AND ref = ?", (ns, ref))


def _carry_vectors(db: sqlite3.Connection) -> None:
    """Move the vectors to `carried_vectors`. A record's passages are numbered in the order of their parts."""
    db.execute(
        "INSERT OR IGNORE INTO carried_vectors SELECT r.ns, r.ref, passage - first_passage, model, nonce, vector "
        "FROM records r CROSS JOIN vectors ON passage BETWEEN first_passage AND last_passage "
        "CROSS JOIN commits c ON c.ns = r.ns AND c.seq = r.ref / ?",
        (body_ref(1, 0),),
    )


def _note_backup(db: sqlite3.Connection, path: Path) -> None:
    """A migration cannot write to the log, so it lists its backup in a table."""
    db.execute("INSERT OR REPLACE INTO backups VALUES (?, strftime('%Y-%m-%dT%H:%M:%fZ'))", (str(path),))
