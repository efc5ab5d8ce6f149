"""Bringing the index up to the log, keeping a cached index small, and finishing erasures.

The index lists each erasure with its next step, so any process can finish one that a crash interrupted.
"""

import asyncio
import json
import logging
import math
import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from keepwell.errors import StoreError, StoreUnavailable
from keepwell.model import Commit
from keepwell.storage import sqlite_file
from keepwell.storage.database import Database
from keepwell.storage.index import writer
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.ports import Log, VectorStore

T = TypeVar("T")
logger = logging.getLogger(__name__)


# A namespace's last use is recorded at most this often, so that reading rarely writes.
_USE_STEP_SECONDS = 60.0

# A rewrite takes a temporary copy of the file, and another in its write-ahead log.
_COPIES_TO_REWRITE = 2.2

_COMMITS_PER_READ = 32
# Long enough for another process, which asks for the write lock every millisecond, to get it.
_PAUSE_SECONDS = 0.01
# Scrubbing rewrites the whole index, which is too much to do each time a namespace leaves it.
SCRUB_SECONDS = 60.0


class Follower:
    """Keeps an index up to date with a log.

    A bounded index holds only the namespaces used most recently. Any other holds all that were ever used.
    """

    def __init__(self, log: Log, database: Database, cached_namespaces: int, *, is_bounded: bool) -> None:
        self._log, self._database, self._cached_namespaces = log, database, cached_namespaces
        self._is_bounded = is_bounded
        self._shares_file = log.is_kept_in(database)
        # A log that is not in the index's own file can be put back to an earlier state, or swapped for another.
        self._can_diverge = not database.in_memory and not self._shares_file
        # The namespaces in use and when each was used, least recent first.
        self._recent: dict[str, float] = {}
        self._readers: Counter[str] = Counter()
        self._slicing = asyncio.Lock()
        self._scrub_at: float | None = None

    async def read(self, namespace: str, work: Callable[[Snapshot], T], caught_up_to: int | None = None) -> T:
        def run(db: sqlite3.Connection) -> list[T]:
            snapshot = Snapshot(db, namespace)
            is_behind = _is_behind_log(db, namespace, snapshot.head) if head is None else snapshot.head < head
            if is_behind or snapshot.is_half_applied:
                return []
            return [work(snapshot)]

        self._recent.pop(namespace, None)
        self._recent[namespace] = time.time()
        self._readers[namespace] += 1
        try:
            await self._shrink()
            head = caught_up_to
            # A log in the same file is asked in the same transaction, which saves two trips to its thread.
            if head is None and not self._shares_file:
                head = await self._catch_up(namespace)
            # The result is empty if the index is behind, has dropped the namespace, or has half applied a commit.
            while not (result := await self._database.read(run, namespace)):
                head = await self._catch_up(namespace)
            return result[0]
        finally:
            self._leave(namespace)

    async def apply(self, namespace: str, commit: Commit) -> None:
        """Index a commit that this process has just appended, to save reading it back."""
        if namespace in self._recent or not self._is_bounded:
            await self._apply(namespace, [commit])

    async def keep_up(self, *, is_last: bool = False) -> None:
        """Follow every namespace in use, and all that a bounded index holds, without counting that as a use."""
        await self._shrink()
        if self._is_bounded:
            held = await self._trim()
        else:
            held = await self._database.read(_unfinished)
        for namespace in dict.fromkeys([*self._recent, *held]):
            if namespace not in self._recent and namespace not in held:
                continue
            self._readers[namespace] += 1
            try:
                await self._catch_up(namespace)
            except StoreUnavailable:
                raise
            except StoreError as error:
                logger.debug("One namespace cannot be followed: %s", error)
            finally:
                self._leave(namespace)
        if self._scrub_at is not None and (is_last or self._scrub_at <= time.monotonic()):
            await _scrub(self._database)
            self._scrub_at = None
            await self._database.empty_wal(patience=0.02)

    async def _catch_up(self, namespace: str) -> int:
        while True:
            head, nonces = await self._database.read(lambda db: _last_nonces(db, namespace), namespace)
            if nonces and self._can_diverge:
                in_log = await self._log.nonces(namespace, max(head - 1, 0), 2)
                if in_log[: len(nonces)] != nonces:
                    logger.warning("The log in %s has been replaced; reading it again.", self._log.location)
                    await self._database.write(lambda db: _abandon_erasures(db, namespace))
                    await self._forget(namespace, scrub_after=0)
                    continue
                if head and len(in_log) == 1:
                    return head
            commits = await self._log.read(namespace, head, _COMMITS_PER_READ)
            if not commits:
                return head
            if [commit.seq for commit in commits] != list(range(head + 1, head + 1 + len(commits))):
                raise StoreError(f"The log in {self._log.location} has a gap after commit {head}; restore a backup.")
            await self._apply(namespace, commits)
            if len(commits) < _COMMITS_PER_READ:
                return commits[-1].seq

    async def _apply(self, namespace: str, commits: Sequence[Commit]) -> None:
        def apply_slice(db: sqlite3.Connection) -> bool:
            # The file may have been restored since these were read from it.
            if self._shares_file and not _is_in_log(db, namespace, commits[-1]):
                return True
            return writer.apply(db, namespace, commits)

        is_done = await self._database.write(apply_slice)
        while not is_done:
            # One at a time, so that no write finds several slices ahead of it.
            async with self._slicing:
                await asyncio.sleep(_PAUSE_SECONDS)
                is_done = await self._database.write(apply_slice)

    def _leave(self, namespace: str) -> None:
        self._readers[namespace] -= 1
        if not self._readers[namespace]:
            del self._readers[namespace]

    async def _shrink(self) -> None:
        while len(self._recent) > self._cached_namespaces:
            # One that is being read stays, or a crowd of namespaces would push each other out for ever.
            oldest = next((name for name in self._recent if name not in self._readers), None)
            if oldest is None:
                return
            del self._recent[oldest]
            if self._is_bounded:
                await self._forget(oldest, scrub_after=SCRUB_SECONDS)

    async def _trim(self) -> list[str]:
        """Bound what all processes together have left in the index. Returns the namespaces that stay."""
        used = await self._database.read(_last_uses)
        later = {name: at for name, at in self._recent.items() if name in used and at > used[name] + _USE_STEP_SECONDS}
        if later:
            await self._database.write(lambda db: _note_uses(db, later))
        used |= later
        for name in sorted(used, key=used.__getitem__)[: -self._cached_namespaces]:
            if name not in self._recent:
                await self._forget(name, scrub_after=SCRUB_SECONDS)
                del used[name]
        return [name for name in used if name not in self._recent]

    async def _forget(self, namespace: str, scrub_after: float) -> None:
        # No erase will reach it from now on, so its words must not linger in the file either.
        due = time.monotonic() + scrub_after
        await self._database.write(lambda db: writer.forget(db, namespace))
        self._scrub_at = min(due, self._scrub_at or due)


async def finish_erasures(log: Log, vectors: VectorStore | None, database: Database, patience: float) -> bool:
    """Carry out the listed erasures. False if another process still reads old pages, so that this must run again."""
    rows = await database.read(lambda db: db.execute("SELECT erasure, namespace, refs, step FROM erasures").fetchall())
    if not rows:
        return True
    last = max(row[0] for row in rows)
    unblanked = _by_namespace((namespace, refs) for _, namespace, refs, step in rows if step in ("blank", "replayed"))
    for namespace, refs in unblanked.items():
        await log.blank(namespace, refs)
    steps = {step for *_, step in rows}
    # An index replays old erasures each time it loads a namespace. It never held their text, so needs no scrub.
    if steps & {"blank", "scrub"} or (unblanked and log.is_kept_in(database)):
        if unblanked:
            await _set_step(database, last, "scrub")
        try:
            await _scrub(database)
        except StoreError:
            # Emptying the write-ahead log needs no room, and frees what the failed attempt took.
            with suppress(StoreError):
                await database.empty_wal(patience)
            raise
    if steps != {"wal"}:
        await _set_step(database, last, "wal")
    is_emptied = await database.empty_wal(patience)
    # Last, so that a vector store that is down does not keep the text in our own files.
    if vectors:
        for namespace, refs in _by_namespace(row[1:3] for row in rows).items():
            await vectors.drop(namespace, refs)
    if is_emptied:
        await database.write(lambda db: db.execute("DELETE FROM erasures WHERE erasure <= ?", (last,)).close())
    return is_emptied


async def _scrub(database: Database) -> None:
    """Rewrite the file, since FTS5 keeps deleted words until it merges, and a page split can leave a row behind."""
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


async def _set_step(database: Database, last: int, step: str) -> None:
    query = "UPDATE erasures SET step = ? WHERE erasure <= ?"
    await database.write(lambda db: db.execute(query, (step, last)).close())


def _by_namespace(erasures: Iterable[tuple[str, str]]) -> dict[str, list[int]]:
    merged: dict[str, list[int]] = {}
    for namespace, refs in erasures:
        merged.setdefault(namespace, []).extend(json.loads(refs))
    return merged


def _abandon_erasures(db: sqlite3.Connection, namespace: str) -> None:
    """For a log that has been replaced, in which the same refs may name other text."""
    db.execute("DELETE FROM erasures WHERE namespace = ?", (namespace,))


def _last_nonces(db: sqlite3.Connection, namespace: str) -> tuple[int, list[str]]:
    """The number of the last whole commit, and a list of its nonce and that of any half-applied commit."""
    found = db.execute(
        "SELECT head, nonce FROM namespaces n CROSS JOIN commits c ON c.ns = n.ns AND seq >= head "
        "WHERE name = ? ORDER BY seq",
        (namespace,),
    ).fetchall()
    if not found:
        return 0, []
    return found[0][0], [nonce for _, nonce in found]


def _is_in_log(db: sqlite3.Connection, namespace: str, commit: Commit) -> bool:
    """For a log that is kept in the index's own file."""
    query = "SELECT 1 FROM log_commits WHERE namespace = ? AND seq = ? AND instr(header, ?)"
    return db.execute(query, (namespace, commit.seq, commit.nonce)).fetchone() is not None


def _is_behind_log(db: sqlite3.Connection, namespace: str, head: int) -> bool:
    """For a log that is kept in the index's own file."""
    query = "SELECT 1 FROM log_commits WHERE namespace = ? AND seq > ?"
    return db.execute(query, (namespace, head)).fetchone() is not None


def _unfinished(db: sqlite3.Connection) -> list[str]:
    """The namespaces that an upgrade or a crash has left to be indexed."""
    return [name for (name,) in db.execute("SELECT name FROM namespaces WHERE steps OR NOT head")]


def _last_uses(db: sqlite3.Connection) -> dict[str, float]:
    return dict(db.execute("SELECT name, used_at FROM namespaces"))


def _note_uses(db: sqlite3.Connection, uses: Mapping[str, float]) -> None:
    db.executemany("UPDATE namespaces SET used_at = ?2 WHERE name = ?1", uses.items())
