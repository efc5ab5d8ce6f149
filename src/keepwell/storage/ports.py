"""What a backend implements. `keepwell.storage.conformance` checks it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from keepwell.errors import StoreError
from keepwell.model import Commit

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from keepwell.storage.database import Database

# The version of headers and bodies. A backend records it, and refuses a store that has a higher one.
LOG_FORMAT = 3


def check_format(found: int, location: str) -> None:
    if found > LOG_FORMAT:
        raise StoreError(
            f"Cannot use the store {location}: it has the newer format {found}, and this Keepwell reads up to "
            f"{LOG_FORMAT}; upgrade Keepwell."
        )


class Log(ABC):
    """An append-only list of commits for each namespace, numbered from 1 without gaps.

    Methods raise `StoreUnavailable` when trying again may help, and `StoreError` otherwise.
    """

    # Where the store is, for messages. Never holds a password.
    location: str
    # The most memories that a namespace may hold before the oldest are dropped.
    capacity: int | None = None
    # Identifies this store, without a password. If it is set, a machine keeps its index between runs.
    identity: str | None = None

    async def open(self) -> None:  # noqa: B027
        """Connect, and create what is missing. After a failure it may be called again."""

    async def mark_format(self) -> bool:
        """Called after `open`. Raise the store's format to `LOG_FORMAT`, so that an older Keepwell refuses it.

        True once that is done. A log that says False is given only whole bodies, which take more room.
        """
        return False

    async def close(self) -> None:  # noqa: B027
        """Release every connection."""

    @abstractmethod
    async def append(self, namespace: str, commit: Commit) -> bool:
        """Store the commit atomically and durably. False, with nothing stored, if its number is taken."""

    @abstractmethod
    async def read(self, namespace: str, after: int, limit: int) -> Sequence[Commit]:
        """The `limit` commits that follow number `after`, in order. Fewer only if no more were acknowledged."""

    @abstractmethod
    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        """Destroy these bodies. Safe to repeat."""

    @abstractmethod
    async def namespaces(self) -> list[str]:
        """Every namespace that has a commit."""

    async def nonces(self, namespace: str, after: int, limit: int) -> list[str]:
        """The nonces of what `read` would return. Asked before every read, so worth answering without the bodies."""
        return [commit.nonce for commit in await self.read(namespace, after, limit)]

    @asynccontextmanager
    async def turn(self, namespace: str) -> AsyncIterator[None]:
        """An optional lock, held around a write that has lost a race so that it wins the next. No write needs it."""
        yield

    async def open_index(self) -> "Database | None":
        """The database to keep the index in. With None, Keepwell chooses one."""
        return None

    def is_kept_in(self, database: "Database") -> bool:
        """Whether the log shares its file with this index."""
        return str(database.path) == self.location

    def vector_store(self) -> "VectorStore | None":
        """Where this backend keeps vectors, so that a new process need not embed again."""
        return None


# A passage's id is its body's ref and a number below 2**63 that is unique within that body.
PassageId = tuple[int, int]


class VectorStore(ABC):
    """Vectors shared between processes. They follow the log, and whatever is missing is embedded again."""

    async def close(self) -> None:  # noqa: B027
        """Release every connection."""

    @abstractmethod
    async def put(self, namespace: str, model: str, vectors: "Mapping[PassageId, NDArray[np.float32]]") -> None:
        """Keep these vectors under the model's fingerprint. Safe to repeat."""

    @abstractmethod
    async def get(
        self, namespace: str, model: str, passages: Sequence[PassageId]
    ) -> "Mapping[PassageId, NDArray[np.float32]]":
        """The vectors that are known among those asked for."""

    @abstractmethod
    async def drop(self, namespace: str, refs: Sequence[int]) -> None:
        """Destroy these bodies' vectors under every model. Safe to repeat."""
