"""The SQLite format, and the migrations that lead to it."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from keepwell import atomic
from keepwell.errors import StoreError
from keepwell.storage import sqlite_file, stamps
from keepwell.storage.index import upgrade

APPLICATION_ID = 0x4B57454C  # "KWEL"

_LOG = """
CREATE TABLE log_commits (namespace TEXT NOT NULL, seq INTEGER NOT NULL, header TEXT NOT NULL, UNIQUE (namespace, seq));
CREATE TABLE log_bodies (namespace TEXT NOT NULL, ref INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (namespace, ref));
CREATE TABLE backups (path TEXT PRIMARY KEY, at TEXT NOT NULL)
"""

# Everything below can be made again from the log. A passage's number is its namespace's `ns` in the high 32 bits and
# a counter in the low ones, so that each namespace is one range of `passages` and `words`.
_INDEX = """
CREATE TABLE namespaces (
    ns INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, head INTEGER NOT NULL DEFAULT 0,
    steps INTEGER NOT NULL DEFAULT 0, passages INTEGER NOT NULL DEFAULT 0, epoch INTEGER NOT NULL DEFAULT (random()),
    used_at REAL NOT NULL DEFAULT 0, blanked_at INTEGER NOT NULL DEFAULT 0);
CREATE TABLE commits (ns INTEGER, seq INTEGER, nonce TEXT NOT NULL, at REAL NOT NULL, writer TEXT, via TEXT,
    PRIMARY KEY (ns, seq)) WITHOUT ROWID;
CREATE TABLE spans (
    ns INTEGER, id TEXT, born INTEGER, died INTEGER NOT NULL, ref INTEGER NOT NULL, shown INTEGER NOT NULL,
    change TEXT NOT NULL, successor TEXT, PRIMARY KEY (ns, id, born)) WITHOUT ROWID;
CREATE INDEX spans_by_birth ON spans (ns, born);
CREATE INDEX spans_by_successor ON spans (ns, successor) WHERE successor IS NOT NULL;
CREATE TABLE records (
    row INTEGER PRIMARY KEY, ns INTEGER NOT NULL, ref INTEGER NOT NULL, id TEXT NOT NULL, live INTEGER NOT NULL,
    kind TEXT NOT NULL, key TEXT NOT NULL, ordinal INTEGER NOT NULL, occurred_at REAL NOT NULL, expires_at REAL,
    importance REAL NOT NULL, quality REAL, category TEXT, author TEXT, session TEXT, role TEXT,
    known_at REAL NOT NULL,
    first_passage INTEGER NOT NULL, last_passage INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (ns, ref));
CREATE INDEX records_by_id ON records (ns, id);
CREATE INDEX records_by_key ON records (ns, key);
CREATE INDEX records_by_time ON records (ns, occurred_at, ordinal, id) WHERE live;
CREATE INDEX records_by_kind ON records (ns, kind, importance, ordinal) WHERE live;
CREATE INDEX records_by_session ON records (ns, session, ordinal) WHERE live AND session IS NOT NULL;
CREATE TABLE growth (ns INTEGER, ref INTEGER, root INTEGER NOT NULL, room INTEGER NOT NULL, PRIMARY KEY (ns, ref))
    WITHOUT ROWID;
CREATE INDEX growth_by_root ON growth (ns, root, ref);
CREATE TABLE labels (ns INTEGER, label TEXT, value TEXT, row INTEGER, PRIMARY KEY (ns, label, value, row))
    WITHOUT ROWID;
CREATE INDEX labels_by_row ON labels (row);
CREATE TABLE passages (passage INTEGER PRIMARY KEY, live INTEGER NOT NULL, traits BLOB NOT NULL);
CREATE VIRTUAL TABLE words USING fts5(text, tokenize = 'porter ascii', columnsize = 0);
CREATE TABLE vectors (
    arrival INTEGER PRIMARY KEY AUTOINCREMENT, passage INTEGER NOT NULL, model TEXT NOT NULL, vector BLOB NOT NULL,
    UNIQUE (passage, model));
CREATE TABLE IF NOT EXISTS erasures (
    erasure INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, refs TEXT NOT NULL, step TEXT NOT NULL);
CREATE VIEW memories AS
    SELECT name AS namespace, id, kind AS memory_type, json_extract(body, '$.content') AS content,
        json_extract(body, '$.occurred_at') AS occurred_at, json_extract(body, '$.tags') AS tags,
        importance, category, author, session
    FROM records JOIN namespaces USING (ns) WHERE live AND kind IN ('long_term', 'short_term', 'episodic', 'entity')
"""
_CARRIED_VECTORS = """
CREATE TABLE IF NOT EXISTS carried_vectors (
    ns INTEGER, ref INTEGER, part INTEGER, model TEXT, nonce TEXT, vector BLOB, UNIQUE (ns, ref, part, model))
"""
_INDEX_TABLES = ("words", "namespaces", "commits", "spans", "records", "growth", "labels", "passages", "vectors")


def _run(db: sqlite3.Connection, script: str) -> None:
    # Not executescript, which would commit the transaction that is open.
    for statement in script.split(";"):
        db.execute(statement)


def _create(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    _run(db, _LOG)
    _run(db, _INDEX)


def version() -> int:
    return len(MIGRATIONS)


def reset_index(db: sqlite3.Connection) -> None:
    """Replace the index with an empty one, which the next read fills from the log."""
    for table in ("erasures", "carried_vectors"):
        db.execute(f"DROP TABLE IF EXISTS {table}")
    db.execute(_CARRIED_VECTORS)
    _replace_tables(db)


def start_new_epoch(db: sqlite3.Connection) -> None:
    """Make every process drop what it has in memory of this index."""
    db.execute("UPDATE namespaces SET epoch = random()")


def _replace_tables(db: sqlite3.Connection) -> None:
    counters = db.execute("SELECT name, seq FROM sqlite_sequence").fetchall()
    db.execute("DROP VIEW IF EXISTS memories")
    # FTS5 cannot drop a table whose own tables are damaged, so give it sound ones first.
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'words'").fetchone():
        db.execute("CREATE TABLE IF NOT EXISTS words_config (k PRIMARY KEY, v) WITHOUT ROWID")
        db.execute("INSERT OR REPLACE INTO words_config VALUES ('version', 4)")
        db.execute("CREATE TABLE IF NOT EXISTS words_data (id INTEGER PRIMARY KEY, block BLOB)")
        db.execute("INSERT OR REPLACE INTO words_data VALUES (10, zeroblob(7))")  # An empty list of segments.
    for table in _INDEX_TABLES:
        db.execute(f"DROP TABLE IF EXISTS {table}")
    _run(db, _INDEX)
    # Running processes key their caches by these numbers, so none may be used again.
    db.execute("DELETE FROM sqlite_sequence")
    db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", counters)


def _to_format_2(db: sqlite3.Connection) -> None:
    stamps.create(db)


def _reindex(db: sqlite3.Connection) -> None:
    """The index is made again from the log. Its vectors, and the erasures still to finish, are kept."""
    db.execute(_CARRIED_VECTORS)
    names = []
    try:
        names = db.execute("SELECT ns, name FROM namespaces").fetchall()
        upgrade.carry_vectors(db)
    except sqlite3.DatabaseError as error:
        # A damaged index must not keep a sound log from opening.
        if error.sqlite_errorcode not in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT):
            raise
    _replace_tables(db)
    db.executemany("INSERT INTO namespaces (ns, name) VALUES (?, ?)", names)


# Step N takes a file from version N to N + 1. The last must leave an index of today's shape.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [_create, _to_format_2, _reindex]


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
        copy_database(db, backup)
    with db:
        db.execute("BEGIN IMMEDIATE")
        for step in MIGRATIONS[checked_version(db, path) :]:
            step(db)
        if backup:
            note_backup(db, backup)
        db.execute(f"PRAGMA user_version = {version()}")
    if path:
        empty_wal(db, patience=0.1)


def empty_wal(db: sqlite3.Connection, patience: float) -> bool:
    """Move the write-ahead log into the file. False if a reader still needs it. Call it under the write lock."""
    db.execute(f"PRAGMA busy_timeout = {int(patience * 1000)}")
    try:
        is_busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {sqlite_file.WAIT_SECONDS * 1000}")
    if not is_busy:
        # So that the log still says which file it is for.
        stamps.renew(db, stamps.current(db))
    return not is_busy


def copy_database(db: sqlite3.Connection, target: Path) -> None:
    """Write a consistent copy that appears whole or not at all, for its owner alone."""
    with atomic.replacing(target, f"{target.name}.partial") as partial, closing(sqlite3.connect(partial)) as copy:
        db.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
        if stamps.current(copy) != stamps.NONE:
            with copy:
                stamps.renew(copy, stamps.NONE)


def noted_backups(db: sqlite3.Connection) -> list[str]:
    return [path for (path,) in db.execute("SELECT path FROM backups ORDER BY at")]


def note_backup(db: sqlite3.Connection, path: Path) -> None:
    """A migration cannot write to the log, so it lists its backup in a table."""
    db.execute("INSERT OR REPLACE INTO backups VALUES (?, strftime('%Y-%m-%dT%H:%M:%fZ'))", (str(path),))


def checked_version(db: sqlite3.Connection, path: Path | None) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    is_empty = db.execute("SELECT 1 FROM sqlite_master").fetchone() is None and not found
    if not is_empty and db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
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
