"""Checking a SQLite store without changing it."""

import os
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

from keepwell import folders
from keepwell.setup.findings import Finding, ok, problem, warning
from keepwell.storage import sqlite_file, swaps
from keepwell.storage.index import schema

_RESTORE = "Run `keepwell restore FILE` with a file made by `keepwell backup`. It keeps the damaged one."
_GAPS = "SELECT 1 FROM log_commits GROUP BY namespace HAVING count(*) != max(seq)"
_UNREADABLE = """
SELECT 1 FROM log_commits WHERE NOT json_valid(header) UNION ALL SELECT 1 FROM log_bodies WHERE NOT json_valid(body)
"""


def is_new(path: Path) -> bool:
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def check_new(path: Path) -> Finding:
    folder = next(place for place in path.parents if place.exists())
    if folder.is_dir() and os.access(folder, os.W_OK):
        return ok("store", f"{path} is not made yet; the first memory creates it.")
    return problem("store", f"{path} cannot be made in {folder}.", "Set KEEPWELL_STORE to a path that you may write.")


def check_windows_folders(path: Path) -> list[Finding]:
    """Warn of a default store that Claude Desktop would take with it, and of others that this one hides."""
    places = [(folder / folders.STORE_NAME).resolve() for folder in folders.windows_folders()]
    preferred, _, *redirected = places
    if path not in places:
        return []
    findings = []
    if path in redirected:
        remedy = f"Close every client, and move the folder {path.parent} to {preferred.parent}."
        findings.append(warning("store", "Uninstalling Claude Desktop would delete it.", remedy))
    for other in places:
        if other != path and other.exists():
            remedy = f'Run `keepwell export old.jsonl --store "{other}"`, then `keepwell import old.jsonl`.'
            findings.append(warning("store", f"Another store, which is not in use, is at {other}.", remedy))
    return findings


def check(path: Path) -> list[Finding]:
    """Raises `StoreError` for a file that Keepwell would refuse."""
    with sqlite_file.reporting_errors(path):
        sqlite_file.prepare(path)
        findings = [ok("store", f"{path} ({path.stat().st_size / 1e6:,.1f} MB)")]
        if os.name == "posix" and path.stat().st_mode & 0o077:
            findings.append(warning("store", "Other users may read it.", f"Run `chmod 600 {shlex.quote(str(path))}`."))
        if swaps.has_foreign_wal(path):
            remedy = "Opening it mends that. Next time, use `keepwell restore FILE`."
            return [
                *findings,
                warning("store", "It was put in another's place, whose -wal file is still there.", remedy),
            ]
        # Closing a writable connection would move a leftover write-ahead log into the file. A read-only one would
        # leave an empty log behind where there was none.
        mode = "ro" if Path(f"{path}-wal").exists() else "rw"
        with closing(sqlite3.connect(sqlite_file.uri(path, f"mode={mode}"), uri=True)) as db:
            db.execute("PRAGMA query_only = ON")
            if _is_blank(db, path):
                return findings
            return [*findings, _integrity(db, path)]


def _is_blank(db: sqlite3.Connection, path: Path) -> bool:
    try:
        return not schema.checked_version(db, path)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
            raise
        return False


def _integrity(db: sqlite3.Connection, path: Path) -> Finding:
    is_file_sound = _answers(db, "PRAGMA integrity_check", "ok")
    is_log_sound = is_file_sound or all(
        _answers(db, f"PRAGMA integrity_check({table})", "ok") for table in ("log_commits", "log_bodies")
    )
    if not (is_log_sound and _answers(db, _GAPS) and _answers(db, _UNREADABLE)):
        return problem("integrity", "The log, which holds the memories, is damaged.", _RESTORE)
    if not is_file_sound:
        remedy = (
            "Run `keepwell reindex --rebuild`. If that fails, "
            f"`keepwell copy {shlex.quote(str(path))} NEW_FILE` makes a sound store to put in its place."
        )
        return problem("integrity", "The index is damaged. The log, which holds the memories, is whole.", remedy)
    return ok("integrity", "The file and its log are whole.")


def _answers(db: sqlite3.Connection, query: str, *expected: str) -> bool:
    try:
        return tuple(value for (value,) in db.execute(query)) == expected
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise
        return False
