"""A log and its index, kept in step."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import datetime
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from keepwell import times
from keepwell.errors import KeepwellError, StoreError, StoreUnavailable
from keepwell.model import Commit
from keepwell.storage import tasks
from keepwell.storage.database import Database
from keepwell.storage.draft import Draft
from keepwell.storage.index import erasure
from keepwell.storage.index.follower import Follower
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.ports import Log, VectorStore
from keepwell.storage.shared_vectors import SharedVectors

T = TypeVar("T")
NewDraft = Callable[[Snapshot, datetime], Draft]
logger = logging.getLogger(__name__)

APPEND_PATIENCE_SECONDS = 20.0
UPKEEP_SECONDS = 2.0


class Store:
    """Opens on first use, and again after a failure, so that a mended store works without a restart."""

    def __init__(self, log: Log, vectors: VectorStore | None = None, cached_namespaces: int = 64) -> None:
        self.log = log
        vectors = vectors or log.vector_store()
        self.vectors: VectorStore | None = SharedVectors(vectors, self._find_nonces) if vectors else None
        self._cached_namespaces = cached_namespaces
        self._database: Database | None = None
        self._resources = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._erasing = asyncio.Lock()
        self._writing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._writes: set[asyncio.Task[Any]] = set()
        self._outages = 0
        self._upkeep: asyncio.Task[None] | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def database(self) -> Database:
        if self._database is None:
            outages = self._outages
            async with self._opening:
                if self._closed:
                    raise StoreError("The store is closed; open it again.")
                if self._database is None:
                    with self._unless_outage_since(outages):
                        self._database = await self._open()
        return self._database

    async def close(self) -> None:
        # Waiting writes start as earlier ones end.
        while self._writes:
            await asyncio.wait(self._writes)
            await asyncio.sleep(0)
        async with self._opening:
            self._closed = True
        upkeep = self._upkeep
        if upkeep:
            self._upkeep = None
            await tasks.stop(upkeep)
            with suppress(KeepwellError):
                await self.finish_erasures(patience=0)
        self._database = None
        await self._resources.aclose()

    async def namespaces(self) -> list[str]:
        """The users' namespaces. Those that Keepwell keeps for itself start with a slash."""
        await self.database()
        return [name for name in await self.log.namespaces() if not name.startswith("/")]

    async def read(self, namespace: str, work: Callable[[Snapshot], T], *, caught_up_to: int | None = None) -> T:
        """Run `work` on a snapshot that holds every acknowledged write.

        A caller that has just caught up passes the head it saw, to save asking the log again.
        """
        await self.database()
        return await self._follower.read(namespace, work, caught_up_to)

    async def write(
        self, namespace: str, decide: Callable[[Draft], T], *, dry_run: bool = False, new_draft: NewDraft = Draft
    ) -> T:
        """Commit what `decide` drafts. It runs again if another writer got in first, so it must only draft."""
        if dry_run:
            return await self.read(namespace, lambda snapshot: decide(new_draft(snapshot, times.now())))
        await self.database()
        outages = self._outages
        lock = self._writing.setdefault(namespace, asyncio.Lock())
        await lock.acquire()

        async def run() -> T:
            with self._unless_outage_since(outages):
                return await self._write(namespace, decide, new_draft)

        def finished(task: asyncio.Task[T]) -> None:
            lock.release()
            self._writes.discard(task)

        # Once started, a write runs to its end even if the caller is cancelled.
        task = asyncio.create_task(run())
        self._writes.add(task)
        task.add_done_callback(finished)
        return await asyncio.shield(task)

    async def catch_up(self, namespace: str) -> int:
        """Bring the index up to the end of the log, and return that commit's number."""
        return await self.read(namespace, lambda snapshot: snapshot.head)

    async def finish_erasures(self, patience: float = 2) -> bool:
        async with self._erasing:
            return await erasure.finish(self.log, self.vectors, await self.database(), patience)

    async def _open(self) -> Database:
        async with AsyncExitStack() as resources:
            await self.log.open()
            resources.push_async_callback(self.log.close)
            if self.vectors:
                resources.push_async_callback(self.vectors.close)
            database = await self.log.open_index() or await Database.open_private(in_memory=False)
            resources.push_async_callback(database.close)
            self._resources = resources.pop_all()
        self._follower = Follower(self.log, database, self._cached_namespaces)
        self._upkeep = asyncio.create_task(self._keep_up())
        return database

    @contextmanager
    def _unless_outage_since(self, outages: int) -> Iterator[None]:
        """Fail the calls that queued behind one that met an outage, or each would wait out a timeout in turn."""
        if self._outages != outages:
            raise StoreUnavailable(f"Cannot reach the store {self.log.location}, so nothing was done; try again.")
        try:
            yield
        except StoreUnavailable:
            self._outages += 1
            raise

    async def _write(self, namespace: str, decide: Callable[[Draft], T], new_draft: NewDraft) -> T:
        def draft_commit(snapshot: Snapshot) -> tuple[T, Commit | None]:
            draft = new_draft(snapshot, times.now())
            return decide(draft), draft.to_commit()

        async with self.log.turn(namespace):
            while True:
                result, commit = await self.read(namespace, draft_commit)
                if commit is None or await self._append(namespace, commit):
                    break
                # Without jitter, writers that clashed once clash again.
                await asyncio.sleep(random.random() * 0.005)
            if commit:
                # The write is safe in the log. If the index cannot take it, the next read says why.
                with suppress(StoreError):
                    await self._follower.apply(namespace, commit)
        return result

    async def _append(self, namespace: str, commit: Commit) -> bool:
        deadline = time.monotonic() + APPEND_PATIENCE_SECONDS
        while True:
            try:
                if await self.log.append(namespace, commit):
                    return True
                # The commit that took the number may be this one, sent twice after a lost acknowledgement.
                for taken in await self.log.read(namespace, commit.seq - 1, 1):
                    return taken.nonce == commit.nonce
                if commit.seq > 1 and not await self.log.nonces(namespace, commit.seq - 2, 1):
                    # The log was put back to an earlier state after this commit was drafted.
                    return False
                raise StoreUnavailable(f"The store {self.log.location} has not settled its last write.")
            except StoreUnavailable as error:
                if time.monotonic() > deadline:
                    raise StoreUnavailable(f"{error} The write may or may not have been kept; check first.") from error
            await asyncio.sleep(0.2)

    async def _find_nonces(self, namespace: str, commits: set[int]) -> dict[int, str]:
        def find(snapshot: Snapshot) -> dict[int, str]:
            return {seq: found[0] for seq in commits if (found := snapshot.commit(seq))}

        return await self.read(namespace, find, caught_up_to=max(commits, default=0))

    async def _keep_up(self) -> None:
        """Follow the log while idle, so that an erase made elsewhere or cut short reaches this index too."""
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            try:
                await self._follower.keep_up()
                await self.finish_erasures(patience=0.02)
            except KeepwellError as error:
                logger.debug("Upkeep will be tried again: %s", error)
