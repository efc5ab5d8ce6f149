"""The lock that the processes on one SQLite file take in turn to write."""

import os
import time
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from keepwell.storage import sqlite_file

_POLL_SECONDS = 0.001


class WriteLock:
    """SQLite's own lock is unfair, and before 3.51.3 a checkpoint could race with another process's write.

    It contends with a `filelock.FileLock` on the same file, whose checks would take a third of a store's time.
    One thread uses it, and may enter it again while it holds it.
    """

    def __init__(self, database: Path) -> None:
        self._path = Path(f"{database}.lock")
        self._descriptor = self._depth = 0

    def __enter__(self) -> None:
        if not self._depth:
            self._descriptor = self._acquire()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        if self._depth == 1:
            unlock_descriptor(self._descriptor)
            os.close(self._descriptor)
        self._depth = max(self._depth - 1, 0)

    def _acquire(self) -> int:
        deadline = time.monotonic() + sqlite_file.WAIT_SECONDS
        while time.monotonic() < deadline:
            # Opened each time, since the file may have been removed with its folder.
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            is_held = False
            try:
                is_held = lock_descriptor(descriptor, blocking=False) and os.fstat(descriptor).st_nlink > 0
            finally:
                if not is_held:
                    os.close(descriptor)
            if is_held:
                return descriptor
            time.sleep(_POLL_SECONDS)
        raise TimeoutError
