"""How often one caller may do something."""

import math

from keepwell import times
from keepwell.errors import AccessDenied

# Strangers are told apart by their address, and there is no end of those.
_MOST_CALLERS = 10_000


class RateLimit:
    """A bucket for each caller, which holds one minute's calls and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        # What was left and when, the caller who was seen longest ago first.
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
        """Uncount a call that has just been taken."""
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
