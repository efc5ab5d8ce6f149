"""What every operation is given, and the one place where a caller's access to a namespace is decided."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from keepwell.access import discretion
from keepwell.access.grants import Grant
from keepwell.access.signing import SignedDraft
from keepwell.config import Settings, check_namespace
from keepwell.errors import AccessDenied, KeepwellError
from keepwell.model import Record
from keepwell.operations import policies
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
    # The way in, which each commit records.
    via: str = "python"
    # It is given each finished draft and its result, in a dry run too. If it raises, nothing is written.
    before_commit: Callable[[Draft, Any], None] | None = None

    def through(self, via: str) -> Self:
        """The same memory, with its changes recorded as coming this way."""
        return replace(self, via=via)

    def restricted_to(self, grant: Grant) -> Self:
        """The same memory as the holder of a token sees it."""
        return replace(self, grant=grant)

    def resolve_namespace(self, given: str | None, *, writing: bool = False) -> str:
        """The namespace that a call means. Raises `AccessDenied` if the caller may not use it in this way."""
        name = self.grant.namespaces[0] if self.grant else self.settings.namespace
        if given is not None:
            name = check_namespace(given)
        allowed = self.settings.allowed_namespaces
        if self.grant and name not in self.grant.namespaces:
            raise AccessDenied(f"This token is only for the namespaces {', '.join(self.grant.namespaces)}.")
        is_readable_extra = not writing and name in self.settings.also_read
        if allowed and name not in allowed and name != self.settings.namespace and not is_readable_extra:
            others = "" if self.grant else f", or use one of {', '.join(allowed)}"
            raise AccessDenied(f"The namespace {name} is not in KEEPWELL_ALLOWED_NAMESPACES; omit namespace{others}.")
        if writing and self.grant and not self.grant.can_write:
            raise AccessDenied(
                "This token may only read; ask for one made with `keepwell token create --write` or `--contribute`."
            )
        return name

    def readable_namespaces(self, given: str | None) -> list[str]:
        """The namespace asked for, then those of `KEEPWELL_ALSO_READ` that the caller may see."""
        others = [name for name in self.settings.also_read if not self.grant or name in self.grant.namespaces]
        return list(dict.fromkeys([self.resolve_namespace(given), *others]))

    def _may_change(self, record: Record) -> bool:
        """For an operation that should pass over others' records, where `_write` would refuse the whole of it."""
        return self.grant is None or self.grant.may_change(record)

    def _explain(self, error: KeepwellError) -> str:
        """An error as this caller may read it. Use it for every error that goes into a notice."""
        if self.grant is None:
            return str(error)
        return str(discretion.for_token_holder(error))

    async def _read(self, namespace: str | None, work: Callable[[Snapshot], T]) -> T:
        return await self.store.read(self.resolve_namespace(namespace), work)

    async def _write(self, namespace: str | None, decide: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        """Commit what `decide` drafts, signed by the caller, unless it changes what the caller may not."""

        def decide_and_check(draft: Draft) -> T:
            assert isinstance(draft, SignedDraft)
            draft.via = self.via
            result = decide(draft)
            if self.before_commit:
                self.before_commit(draft, result)
            draft.check()
            return result

        name = self.resolve_namespace(namespace, writing=not dry_run)
        new_draft = partial(SignedDraft, grant=self.grant)
        return await self.store.write(name, decide_and_check, dry_run=dry_run, new_draft=new_draft)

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
