"""The tables of the SQLite file, and copying or resetting them."""

import sqlite3
from contextlib import closing
from pathlib import Path

from keepwell import atomic
from keepwell.storage import sqlite_file, stamps

APPLICATION_ID = 0x4B57454C  # "KWEL"

LOG = """
CREATE TABLE log_commits (namespace TEXT NOT NULL, seq INTEGER NOT NULL, header TEXT NOT NULL, UNIQUE (namespace, seq));
CREATE TABLE log_bodies (namespace TEXT NOT NULL, ref INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (namespace, ref));
CREATE TABLE backups (path TEXT PRIMARY KEY, at TEXT NOT NULL)
"""

# Everything below can be made again from the log. A passage's number is its namespace's `ns` in the high 32 bits and
# a counter in the low ones, so that each namespace is one range of `passages` and `words`.
INDEX = """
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
CARRIED_VECTORS = """
CREATE TABLE IF NOT EXISTS carried_vectors (
    ns INTEGER, ref INTEGER, part INTEGER, model TEXT, nonce TEXT, vector BLOB, UNIQUE (ns, ref, part, model))
"""
_INDEX_TABLES = ("words", "namespaces", "commits", "spans", "records", "growth", "labels", "passages", "vectors")


def run_script(db: sqlite3.Connection, script: str) -> None:
    # Not executescript, which would commit the transaction that is open.
    for statement in script.split(";"):
        db.execute(statement)


def reset_index(db: sqlite3.Connection) -> None:
    """Replace the index with an empty one, which the next read fills from the log."""
    for table in ("erasures", "carried_vectors"):
        db.execute(f"DROP TABLE IF EXISTS {table}")
    db.execute(CARRIED_VECTORS)
    replace_tables(db)


def start_new_epoch(db: sqlite3.Connection) -> None:
    """Make every process drop what it has in memory of this index."""
    db.execute("UPDATE namespaces SET epoch = random()")


def replace_tables(db: sqlite3.Connection) -> None:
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
    run_script(db, INDEX)
    # Running processes key their caches by these numbers, so none may be used again.
    db.execute("DELETE FROM sqlite_sequence")
    db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", counters)


def empty_wal(db: sqlite3.Connection, patience: float) -> bool:
    """Move the write-ahead log into the file. False if a reader still needs it. Call it under the write lock."""
    db.execute(f"PRAGMA busy_timeout = {int(patience * 1000)}")
    try:
        is_busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute(f"PRAGMA busy_timeout = {sqlite_file.WAIT_SECONDS * 1000}")
    if not is_busy:
        # A new stamp, so that the empty log still identifies its file.
        stamps.renew(db, stamps.current(db))
    return not is_busy


def copy_database(db: sqlite3.Connection, target: Path) -> None:
    """Write a consistent copy that only its owner can read. It appears whole or not at all."""
    with atomic.replacing(target, f"{target.name}.partial") as partial, closing(sqlite3.connect(partial)) as copy:
        db.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
        if stamps.current(copy) != stamps.NONE:
            with copy:
                stamps.renew(copy, stamps.NONE)
