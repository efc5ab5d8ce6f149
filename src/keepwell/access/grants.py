"""What a caller may do, how often, and what a token's holder may be told of a failure."""

import logging
import math
from dataclasses import dataclass
from typing import Literal

from keepwell import times
from keepwell.errors import AccessDenied, ConfigError, KeepwellError, StoreError, StoreUnavailable
from keepwell.model import Record

logger = logging.getLogger(__name__)


Access = Literal["read", "contribute", "write"]

# Callers without a token are counted by address, and there is no limit to addresses.
_MOST_CALLERS = 10_000


@dataclass(frozen=True)
class Grant:
    """What an access token allows. Its first namespace is the default one."""

    id: str
    namespaces: tuple[str, ...]
    can_write: bool
    # What its memories show as `written_by`. Two tokens can share a name, so no right depends on it.
    name: str | None = None
    # Narrows `can_write` to adding records, and changing those that this token wrote.
    only_own: bool = False

    @property
    def access(self) -> Access:
        """Its rights in one word."""
        if not self.can_write:
            return "read"
        return "contribute" if self.only_own else "write"

    def may_change(self, record: Record) -> bool:
        """Whether it may edit, replace, delete or bring back this record."""
        return self.can_write and (not self.only_own or record.token_id == self.id)


def for_token_holder(error: KeepwellError) -> KeepwellError:
    """The error as a token's holder may see it, since only the store's owner may learn where the store is.

    An error about the call is returned as it is. One about the server is logged, and replaced by a general one.
    """
    if not isinstance(error, StoreError | ConfigError):
        return error
    # Nothing of the text is passed on, because drivers and other people's adapters word their own causes.
    logger.warning("A token's call met this: %s", error)
    if isinstance(error, ConfigError):
        return ConfigError("The server is not set up for this; tell whoever runs it, whose log says why.")
    if isinstance(error, StoreUnavailable):
        return StoreUnavailable(
            "The server's store was busy or out of reach; try again, but first check whether a write was kept."
        )
    return StoreError("The server cannot use its store, so this failed; tell whoever runs it, whose log says why.")


class RateLimit:
    """A bucket for each caller, which holds one minute's calls and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        # Each caller's remaining calls and the time of its last, least recent first.
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, caller: str) -> int:
        """Count one call and return 0, or if there is no room for it, the seconds until there is."""
        now, per_second = times.now().timestamp(), self._per_minute / 60
        left, then = self._buckets.get(caller, (self._per_minute, now))
        left = min(left + max(now - then, 0) * per_second, self._per_minute)
        if left < 1:
            return math.ceil((1 - left) / per_second)
        self._buckets.pop(caller, None)
        self._buckets[caller] = (left - 1, now)
        if len(self._buckets) > _MOST_CALLERS:
            del self._buckets[next(iter(self._buckets))]
        return 0

    def give_back(self, caller: str) -> None:
        """Undo the last `take`."""
        if caller in self._buckets:
            left, then = self._buckets[caller]
            self._buckets[caller] = (left + 1, then)

    def spend(self, token_id: str) -> None:
        """Count a token's call, or raise `AccessDenied`."""
        wait = self.take(token_id)
        if wait:
            raise AccessDenied(
                f"Rate limit reached: this token may make {self._per_minute} calls a minute, so nothing was done; "
                f"try again in {wait} s."
            )
