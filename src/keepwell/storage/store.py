"""The store: a log and its index, kept in step. Every read and write passes through here."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager, nullcontext, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakValueDictionary

from keepwell import times
from keepwell.errors import KeepwellError, StoreUnavailable
from keepwell.keys import digest
from keepwell.model import Commit, commit_of
from keepwell.storage import index_cache, redating, sqlite_file, tasks
from keepwell.storage.database import Database
from keepwell.storage.draft import Draft
from keepwell.storage.index import follower
from keepwell.storage.index.follower import Follower
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.ports import Log, PassageId, VectorStore

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

T = TypeVar("T")
logger = logging.getLogger(__name__)


# Given a namespace and commit numbers, returns the nonce of each commit.
FindNonces = Callable[[str, set[int]], Awaitable[dict[int, str]]]
NewDraft = Callable[[Snapshot, datetime], Draft]

_APPEND_PATIENCE_SECONDS = 20.0
UPKEEP_SECONDS = 2.0
_LAST_UPKEEP_SECONDS = 2.0


class Store:
    """Opens on first use, and again after a failure, so that a mended store works without a restart."""

    def __init__(
        self, log: Log, vectors: VectorStore | None = None, cached_namespaces: int = 64, *, keep_index: bool = True
    ) -> None:
        self.log = log
        self._keep_index = keep_index
        self._has_kept_index = False
        self._takes_additions = False
        vectors = vectors or log.vector_store()
        self.vectors: VectorStore | None = _SharedVectors(vectors, self._find_nonces) if vectors else None
        self._cached_namespaces = cached_namespaces
        self._database: Database | None = None
        self._resources = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._erasing = asyncio.Lock()
        self._writing: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._writes: set[asyncio.Task[Any]] = set()
        self._outages = 0
        self._upkeep: list[asyncio.Task[None]] = []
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
                    raise sqlite_file.closed()
                if self._database is None:
                    with self._failing_fast(outages):
                        self._database = await self._open()
        return self._database

    async def close(self) -> None:
        # A loop, because queued writes start as earlier ones end.
        while self._writes:
            await asyncio.wait(self._writes)
            await asyncio.sleep(0)
        async with self._opening:
            self._closed = True
        while self._upkeep:
            await tasks.stop(self._upkeep.pop())
        with suppress(KeepwellError):
            if self._database and await self._database.is_in_place():
                await self._last_upkeep()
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
            with self._failing_fast(outages):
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
            return await follower.finish_erasures(self.log, self.vectors, await self.database(), patience)

    async def _open(self) -> Database:
        async with AsyncExitStack() as resources:
            await self.log.open()
            resources.push_async_callback(self.log.close)
            self._takes_additions = await self.log.mark_format()
            if self.vectors:
                resources.push_async_callback(self.vectors.close)
            own = await self.log.open_index()
            database = own or await self._open_cache()
            resources.push_async_callback(database.close)
            self._resources = resources.pop_all()
        self._follower = Follower(self.log, database, self._cached_namespaces, is_bounded=own is None)
        for work in (self._keep_up, _WalCheckpointer(database).checkpoint):
            self._upkeep.append(asyncio.create_task(_repeat(database, UPKEEP_SECONDS, work)))
        return database

    async def _open_cache(self) -> Database:
        kept = None
        if self._keep_index and self.log.identity:
            kept = await index_cache.open_for(self.log.identity)
        self._has_kept_index = kept is not None
        return kept or await Database(None).open()

    @contextmanager
    def _failing_fast(self, outages: int) -> Iterator[None]:
        """Fail the calls that queued behind one that met an outage, so that they do not each wait for a timeout."""
        if self._outages != outages:
            raise StoreUnavailable(f"Cannot reach the store {self.log.location}, so nothing was done; try again.")
        try:
            yield
        except StoreUnavailable:
            self._outages += 1
            raise

    async def _write(self, namespace: str, decide: Callable[[Draft], T], new_draft: NewDraft) -> T:
        def draft_commit(snapshot: Snapshot) -> tuple[list[T], Commit | None]:
            now = times.now()
            correction = redating.clock_correction(snapshot, now)
            if correction:
                return [], correction
            draft = new_draft(snapshot, now)
            return [decide(draft)], draft.to_commit(with_additions=self._takes_additions)

        # The first try takes no lock, since the lock holds up every namespace for as long as the draft takes.
        lock: AbstractAsyncContextManager[None] = nullcontext()
        while True:
            is_kept = False
            try:
                async with lock:
                    results, commit = await self.read(namespace, draft_commit)
                    is_kept = commit is None or await self._append(namespace, commit)
                if is_kept and commit:
                    await self._follower.apply(namespace, commit)
            except Exception as error:
                if not is_kept:
                    raise
                # The write is safe in the log. If the index cannot take it, the next read says why.
                logger.debug("A write was kept, and then met %s.", type(error).__name__)
            if is_kept and results:
                return results[0]
            # Without jitter, writers that clashed once clash again.
            await asyncio.sleep(random.random() * 0.005)
            # Catch up first, so that the lock is not held while a large commit is indexed.
            await self.catch_up(namespace)
            lock = self.log.turn(namespace)

    async def _append(self, namespace: str, commit: Commit) -> bool:
        deadline = time.monotonic() + _APPEND_PATIENCE_SECONDS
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
        await self._follower.keep_up()
        await self.finish_erasures(patience=0.02)

    async def _last_upkeep(self) -> None:
        # A command can end before its first upkeep, and the index that it leaves behind must not miss an erase.
        if self._has_kept_index:
            with suppress(TimeoutError, KeepwellError):
                async with asyncio.timeout(_LAST_UPKEEP_SECONDS):
                    await self._follower.keep_up(is_last=True)
        await self.finish_erasures(patience=0)


async def _repeat(database: Database, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    """Run `work` periodically until cancelled. A file that was deleted or replaced is left for a caller to reopen."""
    while True:
        await asyncio.sleep(seconds)
        try:
            if await database.is_in_place():
                await work()
        except KeepwellError as error:
            logger.debug("Upkeep will be tried again: %s", error)


class _WalCheckpointer:
    """Moves the write-ahead log into the file, whoever wrote it, so that a copy of the file alone holds everything."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._written_at = 0

    async def checkpoint(self) -> None:
        path = self._database.path
        if path is None or sqlite_file.wal_bytes(path) <= sqlite_file.SETTLED_WAL_BYTES:
            return
        with sqlite_file.reporting_errors(path):
            earlier, self._written_at = self._written_at, sqlite_file.wal_of(path).stat().st_mtime_ns
        if earlier == self._written_at:
            await self._database.empty_wal(patience=0.02)
        else:
            # Not emptied while it is in use, because a log that must grow again takes longer to sync.
            await self._database.alone(lambda db: db.execute("PRAGMA wal_checkpoint(PASSIVE)").close())


class _SharedVectors(VectorStore):
    """Mixes each commit's nonce into the ids of its passages.

    A vector store can outlive its log. After a restored backup, or with a new `memory://`, the same ref holds other
    text, which must not be given the old text's vector.
    """

    def __init__(self, vectors: VectorStore, find_nonces: FindNonces) -> None:
        self._vectors, self._find_nonces = vectors, find_nonces

    async def close(self) -> None:
        await self._vectors.close()

    async def put(self, namespace: str, model: str, vectors: "Mapping[PassageId, NDArray[np.float32]]") -> None:
        ids = await self._stored_ids(namespace, vectors)
        await self._vectors.put(namespace, model, {stored: vectors[id] for stored, id in ids.items()})

    async def get(
        self, namespace: str, model: str, passages: Sequence[PassageId]
    ) -> "Mapping[PassageId, NDArray[np.float32]]":
        ids = await self._stored_ids(namespace, passages)
        found = await self._vectors.get(namespace, model, list(ids))
        return {ids[stored]: vector for stored, vector in found.items()}

    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        await self._vectors.drop(namespace, refs)

    async def _stored_ids(self, namespace: str, passages: Collection[PassageId]) -> dict[PassageId, PassageId]:
        nonces = await self._find_nonces(namespace, {commit_of(ref) for ref, _ in passages})
        return {
            (ref, int(digest(nonce, part)[:15], 16)): (ref, part)
            for ref, part in passages
            if (nonce := nonces.get(commit_of(ref)))
        }
