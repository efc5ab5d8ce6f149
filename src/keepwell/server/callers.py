"""From a request to the memory that its sender may use."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mcp.server.context import ServerRequestContext

from keepwell.access import discretion
from keepwell.access.grants import Grant
from keepwell.access.rate_limit import RateLimit
from keepwell.errors import KeepwellError
from keepwell.memory import Memory
from keepwell.server import client_names

logger = logging.getLogger(__name__)

# Where the HTTP gate leaves its verdict: a grant, None for the store's owner, or the reason why it could not tell.
VERDICT = "keepwell.verdict"
Verdict = Grant | KeepwellError | None


class Callers:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._rate_limit = RateLimit(memory.settings.rate_limit) if memory.settings.rate_limit else None
        self._in_flight = 0

    @contextmanager
    def serving(self, context: ServerRequestContext) -> Iterator[Memory]:
        """The memory as this request's sender sees it. What goes wrong is raised in words that they may read."""
        memory = self._memory_for(context).through(client_names.of(context))
        self._in_flight += 1
        try:
            yield memory
        except KeepwellError as error:
            if memory.grant is None:
                raise
            raise discretion.for_token_holder(error) from None
        except Exception as error:
            # The text of an unforeseen error can hold anything, such as a path.
            logger.exception("A call failed.")
            name = type(error).__name__
            raise KeepwellError(f"Keepwell failed with {name}; its log says where. Please report it.") from None
        finally:
            self._in_flight -= 1

    async def finished(self, patience: float) -> None:
        """Wait until the calls that have arrived are answered."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                # Quiet twice in a row, because a call is not counted on its way in or out.
                quiet = 0
                while quiet < 2:
                    await asyncio.sleep(0.02)
                    quiet = 0 if self._in_flight else quiet + 1

    def _memory_for(self, context: ServerRequestContext) -> Memory:
        verdict: Verdict = None if context.request is None else context.request.scope[VERDICT]
        if isinstance(verdict, KeepwellError):
            raise verdict
        if verdict is None:
            return self._memory
        if self._rate_limit:
            self._rate_limit.spend(verdict.id)
        return self._memory.restricted_to(verdict)
