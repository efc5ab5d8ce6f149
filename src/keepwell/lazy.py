"""Constants that are made on first use, so that a start does not pay for those it never needs."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

T = TypeVar("T")


class _StandIn:
    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make
        self._made: object = None

    def __getattr__(self, name: str) -> Any:
        if self._made is None:
            self._made = self._make()
        value = getattr(self._made, name)
        setattr(self, name, value)
        return value


def made(make: Callable[..., T], *arguments: object) -> T:
    """A stand-in for `make(*arguments)`. Call its methods; it is no instance of that type."""
    return cast(T, _StandIn(partial(make, *arguments)))


def pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    return made(re.compile, source, flags)
