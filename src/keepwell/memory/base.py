"""What the parts of `Memory` share, and the one place where a caller's access to a namespace is decided."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypeVar

from keepwell.access.grants import Grant
from keepwell.config import Settings, check_namespace
from keepwell.errors import AccessDenied
from keepwell.memory import policies
from keepwell.providers.ports import ChatModel
from keepwell.results import Result, add_notice
from keepwell.search.engine import SearchEngine
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

T = TypeVar("T")
R = TypeVar("R", bound=Result)


@dataclass(frozen=True, eq=False, repr=False)
class Base:
    settings: Settings
    store: Store
    engine: SearchEngine
    model: ChatModel | None = None
    # None for the store's owner.
    grant: Grant | None = None

    def restricted_to(self, grant: Grant) -> Self:
        """The same memory as the holder of a token sees it."""
        return replace(self, grant=grant)

    def resolve_namespace(self, given: str | None, *, writing: bool = False) -> str:
        default = self.grant.namespaces[0] if self.grant else self.settings.namespace
        name = default if given is None else check_namespace(given)
        allowed = self.settings.allowed_namespaces
        if self.grant and name not in self.grant.namespaces:
            raise AccessDenied(f"This token is only for the namespaces {', '.join(self.grant.namespaces)}.")
        is_readable_extra = not writing and name in self.settings.also_read
        if allowed and name not in allowed and name != self.settings.namespace and not is_readable_extra:
            others = "" if self.grant else f", or use one of {', '.join(allowed)}"
            raise AccessDenied(f"The namespace {name} is not in KEEPWELL_ALLOWED_NAMESPACES; omit namespace{others}.")
        if writing and self.grant and not self.grant.can_write:
            raise AccessDenied("This token may only read; ask for one made with `keepwell token create --write`.")
        return name

    def readable_namespaces(self, given: str | None) -> list[str]:
        """The namespace asked for, then those of `KEEPWELL_ALSO_READ` that the caller may see."""
        others = [name for name in self.settings.also_read if not self.grant or name in self.grant.namespaces]
        return list(dict.fromkeys([self.resolve_namespace(given), *others]))

    async def _read(self, namespace: str | None, work: Callable[[Snapshot], T]) -> T:
        return await self.store.read(self.resolve_namespace(namespace), work)

    async def _write(self, namespace: str | None, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        return await self.store.write(self.resolve_namespace(namespace, writing=not dry_run), decide, dry_run=dry_run)

    async def _add(self, namespace: str | None, decide: Callable[[Draft], R], *, embed_later: bool = True) -> R:
        """Write memories, and in the same commit drop whatever the limits have no room for."""
        result = await self._write(namespace, partial(self._within_limits, decide))
        if embed_later:
            self.engine.fill_later(self.resolve_namespace(namespace))
        return result

    def _within_limits(self, decide: Callable[[Draft], R], draft: Draft) -> R:
        result = decide(draft)
        add_notice(result, *policies.enforce(draft, self.settings, self.store.log.capacity))
        return result
