"""Which namespaces the index holds, and how far it has followed each."""

import sqlite3
from collections.abc import Mapping

from keepwell.model import Commit

# A use is written down only if the last one is this many seconds older, so that reading stays free of writes.
USE_STEP = 60.0


def last_nonces(db: sqlite3.Connection, namespace: str) -> tuple[int, list[str]]:
    """The number of the last whole commit; and its nonce, then that of a commit which is half applied."""
    found = db.execute(
        "SELECT head, nonce FROM namespaces n CROSS JOIN commits c ON c.ns = n.ns AND seq >= head "
        "WHERE name = ? ORDER BY seq",
        (namespace,),
    ).fetchall()
    if not found:
        return 0, []
    return found[0][0], [nonce for _, nonce in found]


def is_in_log(db: sqlite3.Connection, namespace: str, commit: Commit) -> bool:
    """For a log that is kept in the index's own file."""
    query = "SELECT 1 FROM log_commits WHERE namespace = ? AND seq = ? AND instr(header, ?)"
    return db.execute(query, (namespace, commit.seq, commit.nonce)).fetchone() is not None


def is_behind_log(db: sqlite3.Connection, namespace: str, head: int) -> bool:
    """For a log that is kept in the index's own file."""
    query = "SELECT 1 FROM log_commits WHERE namespace = ? AND seq > ?"
    return db.execute(query, (namespace, head)).fetchone() is not None


def unfinished(db: sqlite3.Connection) -> list[str]:
    """The namespaces that an upgrade or a crash has left to be indexed."""
    return [name for (name,) in db.execute("SELECT name FROM namespaces WHERE steps OR NOT head")]


def last_uses(db: sqlite3.Connection) -> dict[str, float]:
    return dict(db.execute("SELECT name, used_at FROM namespaces"))


def note_uses(db: sqlite3.Connection, uses: Mapping[str, float]) -> None:
    db.executemany("UPDATE namespaces SET used_at = ?2 WHERE name = ?1", uses.items())
