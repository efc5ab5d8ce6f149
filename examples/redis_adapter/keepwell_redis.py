"""`redis://HOST:PORT/DB`: a list of headers and a hash of bodies for each namespace.

Redis keeps every acknowledged write only with `appendonly yes`, `appendfsync always` and no eviction.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from redis import asyncio as redis

from keepwell.errors import StoreError, StoreUnavailable
from keepwell.model import Commit, commit_of
from keepwell.storage.ports import LOG_FORMAT, Log, check_format
from keepwell.storage.urls import without_secrets

# A script runs as one step, which makes this the atomic insert-if-absent that a log needs.
_APPEND = """
if redis.call('LLEN', KEYS[1]) + 1 ~= tonumber(ARGV[2]) then return 0 end
for i = 4, #ARGV, 2 do redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]) end
redis.call('SADD', KEYS[3], ARGV[1])
redis.call('RPUSH', KEYS[1], ARGV[3])
return 1
"""
_RAISE_FORMAT = (
    "if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end"
)


class RedisLog(Log):
    def __init__(self, url: str) -> None:
        self.location = without_secrets(url)
        self._redis: Any = redis.from_url(url, decode_responses=True, socket_connect_timeout=5, socket_timeout=20)

    async def open(self) -> None:
        with self._reporting_errors():
            await self._redis.set("keepwell:format", LOG_FORMAT, nx=True)
            check_format(int(await self._redis.get("keepwell:format")), self.location)

    async def mark_format(self) -> bool:
        with self._reporting_errors():
            await self._redis.eval(_RAISE_FORMAT, 1, "keepwell:format", LOG_FORMAT)
        return True

    async def close(self) -> None:
        await self._redis.aclose()

    async def append(self, namespace: str, commit: Commit) -> bool:
        keys = (f"keepwell:headers:{namespace}", f"keepwell:bodies:{namespace}", "keepwell:namespaces")
        bodies = [value for pair in commit.bodies.items() for value in pair]
        with self._reporting_errors():
            return bool(await self._redis.eval(_APPEND, 3, *keys, namespace, commit.seq, commit.header(), *bodies))

    async def read(self, namespace: str, after: int, limit: int) -> list[Commit]:
        with self._reporting_errors():
            headers = await self._redis.lrange(f"keepwell:headers:{namespace}", after, after + limit - 1)
            commits = []
            for seq, header in enumerate(headers, after + 1):
                changes = Commit.from_header(seq, header, {}).changes
                refs = [change.ref for change in changes if commit_of(change.ref) == seq]
                found = await self._redis.hmget(f"keepwell:bodies:{namespace}", refs) if refs else []
                bodies = {ref: body for ref, body in zip(refs, found, strict=True) if body is not None}
                commits.append(Commit.from_header(seq, header, bodies))
            return commits

    async def blank(self, namespace: str, refs: Sequence[int]) -> None:
        if refs:
            with self._reporting_errors():
                await self._redis.hdel(f"keepwell:bodies:{namespace}", *refs)

    async def namespaces(self) -> list[str]:
        with self._reporting_errors():
            return sorted(await self._redis.smembers("keepwell:namespaces"))

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise StoreUnavailable(f"Cannot reach the store {self.location}; check Redis and the URL.") from error
        except redis.RedisError as error:
            raise StoreError(f"Cannot use the store {self.location} ({type(error).__name__}); see its log.") from error
