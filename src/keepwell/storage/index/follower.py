"""Bringing the index up to the log, and keeping a private index small."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from keepwell.errors import StoreError, StoreUnavailable
from keepwell.model import Commit
from keepwell.storage.database import Database
from keepwell.storage.index import erasure, writer
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.ports import Log

T = TypeVar("T")
logger = logging.getLogger(__name__)

_COMMITS_PER_READ = 32
# Scrubbing rewrites the whole index, which is too much to do each time a namespace leaves it.
SCRUB_SECONDS = 60.0


class Follower:
    def __init__(self, log: Log, database: Database, cached_namespaces: int) -> None:
        self._log, self._database, self._cached_namespaces = log, database, cached_namespaces
        self._is_private = database.path is None and not database.in_memory
        # A log that is not in the index's own file can be put back to an earlier state, or swapped for another.
        self._can_diverge = not database.in_memory and not log.is_kept_in(database)
        # The namespaces in use, least recent first.
        self._recent: dict[str, None] = {}
        self._readers: Counter[str] = Counter()
        self._scrub_at: float | None = None

    async def read(self, namespace: str, work: Callable[[Snapshot], T], caught_up_to: int | None = None) -> T:
        def run(db: sqlite3.Connection) -> list[T]:
            snapshot = Snapshot(db, namespace)
            return [work(snapshot)] if snapshot.head >= head else []

        self._recent.pop(namespace, None)
        self._recent[namespace] = None
        self._readers[namespace] += 1
        try:
            await self._shrink()
            head = await self._catch_up(namespace) if caught_up_to is None else caught_up_to
            # Empty if the namespace has left the index meanwhile.
            while not (result := await self._database.read(run)):
                head = await self._catch_up(namespace)
            return result[0]
        finally:
            self._leave(namespace)

    async def apply(self, namespace: str, commit: Commit) -> None:
        """Index a commit that this process has just appended, to save reading it back."""
        if namespace in self._recent or not self._is_private:
            await self._database.write(lambda db: writer.apply(db, namespace, [commit]))

    async def keep_up(self) -> None:
        """Follow every namespace in use, without counting that as a use."""
        await self._shrink()
        if self._scrub_at is not None and self._scrub_at <= time.monotonic():
            self._scrub_at = None
            await erasure.scrub(self._database)
        for namespace in list(self._recent):
            if namespace not in self._recent:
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

    async def _catch_up(self, namespace: str) -> int:
        while True:
            head, nonce = await self._database.read(lambda db: _last_commit(Snapshot(db, namespace)))
            if head and self._can_diverge:
                nonces = await self._log.nonces(namespace, head - 1, 2)
                if nonces == [nonce]:
                    return head
                if nonce not in nonces[:1]:
                    logger.warning("The log in %s has been replaced; reading it again.", self._log.location)
                    await self._database.write(lambda db: erasure.abandon(db, namespace))
                    await self._forget(namespace, scrub_after=0)
                    continue
            commits = await self._log.read(namespace, head, _COMMITS_PER_READ)
            if not commits:
                return head
            if [commit.seq for commit in commits] != list(range(head + 1, head + 1 + len(commits))):
                raise StoreError(f"The log in {self._log.location} has a gap after commit {head}; restore a backup.")
            await self._database.write(lambda db: writer.apply(db, namespace, commits))  # noqa: B023
            if len(commits) < _COMMITS_PER_READ:
                return commits[-1].seq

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
            if self._is_private:
                # No erase will reach it from now on, so its words must not linger in the file either.
                await self._forget(oldest, scrub_after=SCRUB_SECONDS)

    async def _forget(self, namespace: str, scrub_after: float) -> None:
        due = time.monotonic() + scrub_after
        await self._database.write(lambda db: writer.forget(db, namespace))
        self._scrub_at = min(due, self._scrub_at or due)


def _last_commit(snapshot: Snapshot) -> tuple[int, str | None]:
    found = snapshot.commit(snapshot.head)
    return snapshot.head, found[0] if found else None
