"""Carrying vectors across a change of the index's format, since making them again can take hours or cost money.

They wait in `carried_vectors` until their body is indexed again.
"""

import sqlite3

from keepwell.model import body_ref


def carry_vectors(db: sqlite3.Connection) -> None:
    """A record's passages are numbered in the order of their parts."""
    db.execute(
        "INSERT OR IGNORE INTO carried_vectors SELECT r.ns, r.ref, passage - first_passage, model, nonce, vector "
        "FROM records r CROSS JOIN vectors ON passage BETWEEN first_passage AND last_passage "
        "CROSS JOIN commits c ON c.ns = r.ns AND c.seq = r.ref / ?",
        (body_ref(1, 0),),
    )


def has_carried_vectors(db: sqlite3.Connection, ns: int) -> bool:
    return db.execute("SELECT 1 FROM carried_vectors WHERE ns = ?", (ns,)).fetchone() is not None


def take_carried_vectors(db: sqlite3.Connection, ns: int, ref: int, nonce: str, first_passage: int) -> None:
    """Give them to a body's new passages. The nonce tells it from a body of another log with the same ref."""
    db.execute(
        "INSERT OR IGNORE INTO vectors (passage, model, vector) SELECT passage, model, vector FROM carried_vectors "
        "CROSS JOIN passages ON passage = ? + part WHERE ns = ? AND ref = ? AND nonce = ?",
        (first_passage, ns, ref, nonce),
    )
    drop_carried_vectors(db, ns, ref)


def drop_carried_vectors(db: sqlite3.Connection, ns: int, ref: int) -> None:
    db.execute("DELETE FROM carried_vectors WHERE ns = ? AND ref = ?", (ns, ref))
