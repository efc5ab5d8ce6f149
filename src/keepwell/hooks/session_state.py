"""What each session has been shown since its last compaction, so that it is shown nothing twice.

The state is kept in a file beside the default store, so that all hooks and servers of one user agree. The file holds
hashes and times, and no text.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

from keepwell import times
from keepwell.errors import StoreError
from keepwell.folders import data_folder
from keepwell.keys import digest

_SCHEMA = "CREATE TABLE IF NOT EXISTS told (session, item, at, PRIMARY KEY (session, item)) WITHOUT ROWID"
_COMPACTED = "compacted"
# Clients let a session be resumed for about this long.
_KEPT = timedelta(days=30)
# If two hooks are installed, both get the same event within this time.
_SAME_EVENT_SECONDS = 20


class SessionState:
    def __init__(self, store: str, session: str) -> None:
        self._session = digest(ascii(store), ascii(session))

    def claim(self, items: Sequence[str]) -> set[str]:
        """Mark the items as shown, and return those that were not. If two hooks run at once, only one gets each."""
        new = set()
        now = times.now()
        with _transaction() as db:
            db.execute("DELETE FROM told WHERE at < ?", ((now - _KEPT).timestamp(),))
            for item in items:
                row = self._session, digest(ascii(item)), now.timestamp()
                if db.execute("INSERT OR IGNORE INTO told VALUES (?, ?, ?)", row).rowcount:
                    new.add(item)
        return new

    def note_event(self, name: str, *, is_compaction: bool) -> datetime | None:
        """Record an event, and return when the session was last compacted. After that, all may be shown again."""
        now, last_event = times.now().timestamp(), f"event {name} {is_compaction}"
        with _transaction() as db:
            query = "SELECT at FROM told WHERE session = ? AND item = ?"
            before = db.execute(query, (self._session, last_event)).fetchone()
            if is_compaction and not (before and now - before[0] < _SAME_EVENT_SECONDS):
                db.execute("DELETE FROM told WHERE session = ?", (self._session,))
                db.execute("INSERT INTO told VALUES (?, ?, ?)", (self._session, _COMPACTED, now))
            db.execute("DELETE FROM told WHERE session = ? AND item LIKE 'event %'", (self._session,))
            db.execute("INSERT INTO told VALUES (?, ?, ?)", (self._session, last_event, now))
            compacted = db.execute(query, (self._session, _COMPACTED)).fetchone()
        if compacted is None:
            return None
        return times.from_timestamp(compacted[0])


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    path = data_folder() / "hooks.db"
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        with closing(sqlite3.connect(path, isolation_level=None)) as db, db:
            # No prompt should wait for the disk. At worst, a power cut makes a reminder appear twice.
            db.execute("PRAGMA synchronous = OFF")
            db.execute("BEGIN IMMEDIATE")
            db.execute(_SCHEMA)
            yield db
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"Cannot use {path} ({error}); it holds no memories, so delete it if it is damaged.") from None


def is_new_warning(session: str, warning: str) -> bool:
    """Some clients show each warning to the user, so a session gets each only once."""
    try:
        return not session or bool(SessionState("warnings", session).claim([warning]))
    except StoreError:
        return True
