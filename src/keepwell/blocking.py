"""`keepwell.open_sync`: every method of `Memory`, for code that is not async."""

import asyncio
import concurrent.futures.thread  # noqa: F401
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager, ExitStack
from os import PathLike
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from anyio.from_thread import start_blocking_portal

from keepwell import wiring
from keepwell.config import Settings
from keepwell.errors import InvalidInput, StoreError
from keepwell.memory import Memory
from keepwell.providers.ports import AskModel, Embedder

P = ParamSpec("P")
T = TypeVar("T")

_open_loops: set["MemoryLoop"] = set()


class MemoryLoop:
    """Runs a `Memory` on an event loop in its own thread, for callers in other threads."""

    def __init__(self, opening: AbstractAsyncContextManager[Memory]) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        # The loop's thread, and any that is running a callback. A call from one of these would deadlock.
        self._busy_threads: set[threading.Thread] = set()
        self._calls: set[asyncio.Task[Any]] = set()
        with ExitStack() as resources:
            self._portal = resources.enter_context(start_blocking_portal(name="keepwell"))
            self._busy_threads.add(self._portal.call(threading.current_thread))
            self.memory = resources.enter_context(self._portal.wrap_async_context_manager(opening))
            self._resources = resources.pop_all()
        _open_loops.add(self)

    def call(self, method: Callable[..., Coroutine[Any, Any, T]], /, *values: Any, **named: Any) -> T:
        """Wait for a method of `Memory`. If the wait is interrupted, as by Ctrl-C, the method is cancelled."""
        self._check_caller()
        for name, value in named.items():
            if callable(value):
                named[name] = functools.partial(self._call_back, value)
        work = functools.partial(method, self.memory, *values, **named)
        with self._lock:
            if self not in _open_loops:
                raise StoreError("The memory is closed; open it again.")
            outcome: Future[T] = self._portal.start_task_soon(self._run, work)
        try:
            return outcome.result()
        except CancelledError:
            raise StoreError("The memory was closed during this call; check whether it took effect.") from None
        finally:
            outcome.cancel()

    def close(self, *, cancel_calls: bool = False) -> None:
        """Refuse new calls, wait for the running ones, and close the memory. It is safe to repeat."""
        if os.getpid() != self._process:
            # A forked child has a copy with no threads. Were its portal not marked as stopped, exit would wait for it.
            asyncio.run(self._portal.stop())
            return
        self._check_caller()
        with self._lock:
            if self not in _open_loops:
                return
            _open_loops.remove(self)
        with self._resources:
            self._portal.call(self._end_calls, cancel_calls)

    def _check_caller(self) -> None:
        """Refuse a call that would otherwise wait for ever."""
        if os.getpid() != self._process:
            raise StoreError("This memory was opened by another process; call open_sync in this one.")
        if threading.current_thread() in self._busy_threads:
            raise InvalidInput("A callback cannot call the memory that is running it; call it afterwards.")

    def _call_back(self, callback: Callable[..., T], /, *values: Any) -> T:
        thread = threading.current_thread()
        if thread in self._busy_threads:
            return callback(*values)
        self._busy_threads.add(thread)
        try:
            return callback(*values)
        finally:
            self._busy_threads.remove(thread)

    async def _run(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        # A task of its own is cancelled once. The portal would also cancel each `await` of its cleaning up.
        task = asyncio.create_task(work())
        self._calls.add(task)
        task.add_done_callback(self._calls.discard)
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    async def _end_calls(self, cancel: bool) -> None:
        for task in self._calls:
            if cancel and not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)


def _close_all() -> None:
    for loop in list(_open_loops):
        loop.close(cancel_calls=True)


# Closing needs thread pools, which are shut down before `atexit` runs. This hook runs before theirs, imported above.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]


def open_sync(
    store: str | PathLike[str] | None = None,
    namespace: str | None = None,
    *,
    embedder: str | Embedder | None = None,
    llm: Callable[[str], str] | AskModel | None = None,
    **settings: Any,
) -> "SyncMemory":
    """Open a memory for code that is not async. It takes what `open` takes, and `llm` may be a plain function.

    Use it in a `with` block, or call `close` at the end.
    """
    ask = None
    if llm:
        ask = functools.partial(_ask_on_a_thread, llm)
    return SyncMemory(MemoryLoop(wiring.open(store, namespace, embedder=embedder, llm=ask, **settings)))


async def _ask_on_a_thread(llm: Callable[[str], str | Awaitable[str]], prompt: str) -> str:
    reply = await asyncio.to_thread(llm, prompt)
    if isinstance(reply, Awaitable):
        return await reply
    return reply


def _blocking(
    method: Callable[Concatenate[Memory, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncMemory", P], T]:
    @functools.wraps(method)
    def call(self: "SyncMemory", /, *values: P.args, **named: P.kwargs) -> T:
        return self._loop.call(method, *values, **named)

    return call


def async_methods() -> dict[str, Any]:
    """The public async methods of `Memory`, by name."""
    methods = inspect.getmembers(Memory, inspect.iscoroutinefunction)
    return {name: method for name, method in methods if not name.startswith("_")}


class SyncMemory:
    """The methods of `Memory`, each waiting for its result. Threads may share one. Get it from `open_sync`."""

    def __init__(self, loop: MemoryLoop) -> None:
        self._loop = loop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._loop.close(cancel_calls=isinstance(error, KeyboardInterrupt))

    def close(self) -> None:
        """Wait for calls that other threads have begun, then close the store. Later calls raise `StoreError`."""
        self._loop.close()

    @property
    def settings(self) -> Settings:
        return self._loop.memory.settings

    # For type checkers, which cannot follow the loop below. Written by scripts/write_python_reference.py.
    if TYPE_CHECKING:
        add_messages = _blocking(Memory.add_messages)
        add_observations = _blocking(Memory.add_observations)
        capture_conversation = _blocking(Memory.capture_conversation)
        clear_memory = _blocking(Memory.clear_memory)
        compress_memory = _blocking(Memory.compress_memory)
        create_checkpoint = _blocking(Memory.create_checkpoint)
        create_entities = _blocking(Memory.create_entities)
        create_relations = _blocking(Memory.create_relations)
        delete_checkpoint = _blocking(Memory.delete_checkpoint)
        delete_entities = _blocking(Memory.delete_entities)
        delete_entity = _blocking(Memory.delete_entity)
        delete_in_all_namespaces = _blocking(Memory.delete_in_all_namespaces)
        delete_memory = _blocking(Memory.delete_memory)
        delete_observations = _blocking(Memory.delete_observations)
        delete_relations = _blocking(Memory.delete_relations)
        delete_session = _blocking(Memory.delete_session)
        erase_memories = _blocking(Memory.erase_memories)
        export_to = _blocking(Memory.export_to)
        extract_memories = _blocking(Memory.extract_memories)
        get_context = _blocking(Memory.get_context)
        get_entities = _blocking(Memory.get_entities)
        get_memory = _blocking(Memory.get_memory)
        import_from = _blocking(Memory.import_from)
        list_checkpoints = _blocking(Memory.list_checkpoints)
        list_sessions = _blocking(Memory.list_sessions)
        memory_command = _blocking(Memory.memory_command)
        memory_stats = _blocking(Memory.memory_stats)
        move_memories = _blocking(Memory.move_memories)
        open_nodes = _blocking(Memory.open_nodes)
        prune = _blocking(Memory.prune)
        read_graph = _blocking(Memory.read_graph)
        recall_for_failure = _blocking(Memory.recall_for_failure)
        recall_for_prompt = _blocking(Memory.recall_for_prompt)
        recall_for_session = _blocking(Memory.recall_for_session)
        reindex = _blocking(Memory.reindex)
        restore_checkpoint = _blocking(Memory.restore_checkpoint)
        resume_session = _blocking(Memory.resume_session)
        review_memory = _blocking(Memory.review_memory)
        save_session = _blocking(Memory.save_session)
        search_memory = _blocking(Memory.search_memory)
        search_nodes = _blocking(Memory.search_nodes)
        settle_findings = _blocking(Memory.settle_findings)
        store_entity = _blocking(Memory.store_entity)
        store_memory = _blocking(Memory.store_memory)
        summarize_session = _blocking(Memory.summarize_session)
        sync = _blocking(Memory.sync)
        undo_sync = _blocking(Memory.undo_sync)
        update_memory = _blocking(Memory.update_memory)


for _name, _method in async_methods().items():
    setattr(SyncMemory, _name, _blocking(_method))
