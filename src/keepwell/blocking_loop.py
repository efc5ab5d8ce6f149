"""A memory on an event loop of its own, which any thread can call and wait for."""

import asyncio
import concurrent.futures.thread  # noqa: F401
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import AbstractAsyncContextManager, ExitStack
from typing import Any, TypeVar

from anyio.from_thread import start_blocking_portal

from keepwell.errors import InvalidInput, StoreError
from keepwell.memory import Memory

T = TypeVar("T")

_open_loops: set["MemoryLoop"] = set()


class MemoryLoop:
    def __init__(self, opening: AbstractAsyncContextManager[Memory]) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        # The loop's own, and any that is in a callback: the memory cannot answer until they go on.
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
        """Refuse new calls, see the running ones end, and close the memory. Safe to repeat."""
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
        """Either of these would wait for ever."""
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


def _close_the_forgotten() -> None:
    for loop in list(_open_loops):
        loop.close(cancel_calls=True)


# Closing needs thread pools, which are shut down before `atexit` runs. This hook runs before theirs, imported above.
threading._register_atexit(_close_the_forgotten)  # type: ignore[attr-defined]
