"""Copying a store to another backend, commit by commit, so that ids, history, checkpoints and undo tokens all hold."""

from collections.abc import AsyncIterator
from typing import Literal, NotRequired, TypedDict

from keepwell.errors import InvalidInput, StoreError
from keepwell.model import Commit, commit_of
from keepwell.storage.adapters.jsonl import JsonlLog
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.backends import log_for
from keepwell.storage.ports import Log
from keepwell.storage.store import Store

_COMMITS_PER_READ = 32


class Copied(TypedDict):
    status: Literal["ok"]
    source: str
    target: str
    namespaces: int
    # How many the target holds, all verified.
    commits: int
    notice: NotRequired[str]


async def copy(source: str, target: str) -> Copied:
    """The target must be empty or an earlier copy, so a copy that was cut short or overtaken can be run again."""
    origin, destination = existing_log(source), lasting_log(target)
    if origin.location == destination.location:
        raise InvalidInput(f"Both stores are {origin.location}; name another to copy to.")
    async with Store(origin, keep_index=False) as from_store, Store(destination, keep_index=False) as to_store:
        await from_store.database()
        if not await origin.namespaces():
            raise InvalidInput(f"The store {origin.location} is empty; check its name.")
        await to_store.database()
        heads = await copy_log(origin, to_store)
        result: Copied = {
            "status": "ok",
            "source": origin.location,
            "target": destination.location,
            "namespaces": sum(not name.startswith("/") for name in heads),
            "commits": sum(heads.values()),
        }
        if any([await origin.nonces(name, heads.get(name, 0), 1) for name in await origin.namespaces()]):
            result["notice"] = "The source has been written to since; stop its servers and copy again to add the rest."
        return result


def existing_log(store: str) -> Log:
    """A log to read from. Opening a mistyped path would create an empty store there."""
    log = lasting_log(store)
    is_missing_file = isinstance(log, SqliteLog) and not log.path.exists()
    if is_missing_file or (isinstance(log, JsonlLog) and not log.marker.exists()):
        raise InvalidInput(f"There is no store at {log.location}; check its name.")
    return log


def lasting_log(store: str) -> Log:
    """The log of a store that outlasts the command. Refuses `none` and `memory://`."""
    if not store.strip() or store.lower() == "none" or store.lower().startswith("memory://"):
        raise InvalidInput("That store keeps nothing between commands; name a file or a database.")
    return log_for(store)


async def copy_log(source: Log, target: Store) -> dict[str, int]:
    """Copy and verify every namespace, and return the last commit of each."""
    names = await source.namespaces()
    for name in names:
        if not await is_start_of(target.log, source, name):
            raise InvalidInput(
                f"The store {target.log.location} already has other writes in the namespace {name}; copy to an empty "
                "store, or merge the two with `keepwell export` and `keepwell import`."
            )
    if isinstance(target.log, SqliteLog):
        target.log.syncs_each_commit = False
    heads = {name: await copy_namespace(source, target, name) for name in names}
    await target.finish_erasures()
    # A checkpoint syncs the write-ahead log, whether or not it can empty it.
    await (await target.database()).empty_wal(patience=2)
    return heads


async def is_start_of(shorter: Log, longer: Log, namespace: str) -> bool:
    """Whether this namespace's commits in `shorter` are the first of those in `longer`."""
    head = await _head_of(shorter, namespace)
    return not head or await shorter.nonces(namespace, head - 1, 1) == await longer.nonces(namespace, head - 1, 1)


async def copy_namespace(source: Log, target: Store, namespace: str) -> int:
    """Add the commits that the target lacks, verify all, and return the number of the last."""
    head = await _append_rest(source, target.log, namespace, await _head_of(target.log, namespace))
    await _verify(source, target.log, namespace, head)
    # Proves that the copy can be used, and finds the erasures that must be carried out in it.
    await target.catch_up(namespace)
    return head


async def _head_of(log: Log, namespace: str) -> int:
    """The number of the last commit, found by doubling and halving."""
    found, missing = 0, 1
    while await log.nonces(namespace, missing - 1, 1):
        found, missing = missing, missing * 2
    while missing - found > 1:
        middle = (found + missing) // 2
        found, missing = (middle, missing) if await log.nonces(namespace, middle - 1, 1) else (found, middle)
    return found


async def _append_rest(source: Log, target: Log, namespace: str, head: int) -> int:
    # The end is fixed first, or writers that are faster than the copy would keep it going for ever.
    end = await _head_of(source, namespace)
    awaiting_erase: set[int] = set()
    async for commit in _commits(source, namespace, head):
        # A body that was erased during the copy is missing, so the commit that erased it must come too.
        if head >= end and not awaiting_erase:
            break
        if commit.seq != head + 1:
            raise StoreError(f"The log in {source.location} has a gap after commit {head}; restore a backup.")
        awaiting_erase |= _missing_bodies(commit)
        awaiting_erase -= set(commit.blanks)
        if not await target.append(namespace, commit) and await target.nonces(namespace, head, 1) != [commit.nonce]:
            raise StoreError(f"Something else is writing to {target.location}; stop it, and copy to an empty store.")
        head = commit.seq
    return head


async def _verify(source: Log, target: Log, namespace: str, head: int) -> None:
    """Read both again. The only difference allowed is a body that one of them has already erased."""
    failure = StoreError(
        f"The copy in {target.location} differs from its source in the namespace {namespace}; do not use it."
    )
    originals = _commits(source, namespace, 0)
    lacking: set[int] = set()
    verified = 0
    async for copied in _commits(target, namespace, 0):
        original = await anext(originals, None)
        if original is None or (original.seq, original.header()) != (copied.seq, copied.header()):
            raise failure
        if any(copied.bodies.get(ref, body) != body for ref, body in original.bodies.items()):
            raise failure
        lacking |= original.bodies.keys() - copied.bodies.keys()
        lacking -= set(copied.blanks)
        verified = copied.seq
    if lacking or verified != head:
        raise failure


async def _commits(log: Log, namespace: str, after: int) -> AsyncIterator[Commit]:
    while commits := await log.read(namespace, after, _COMMITS_PER_READ):
        for commit in commits:
            yield commit
        after = commits[-1].seq


def _missing_bodies(commit: Commit) -> set[int]:
    return {change.ref for change in commit.changes if commit_of(change.ref) == commit.seq} - commit.bodies.keys()
