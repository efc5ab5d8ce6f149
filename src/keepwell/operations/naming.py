"""From the name that a caller gives to the namespace that it means: a project's, by its folder or its plain name."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from keepwell import projects
from keepwell.config import Settings, check_namespace
from keepwell.errors import InvalidInput
from keepwell.operations import checkouts
from keepwell.operations.base import Base
from keepwell.projects import Checkout, Project
from keepwell.storage.store import Store

M = TypeVar("M", bound=Base)

_DEFAULT = Settings.model_fields["namespace"].default
# After this long a server looks again for a project's other namespaces, which a sync may have brought.
_FRESH_SECONDS = 10


class Meant(NamedTuple):
    # The one to write to, then those of other clones of the project.
    namespaces: Sequence[str]
    # Nothing was ever written there, and it is no project's.
    is_new: bool = False


@dataclass
class _Known:
    used: set[str] = field(default_factory=lambda: {_DEFAULT})
    projects: dict[Checkout, tuple[float, Meant]] = field(default_factory=dict)


_KNOWN: WeakKeyDictionary[Store, _Known] = WeakKeyDictionary()


async def settle(memory: M, given: str | None = None) -> tuple[M, Meant]:
    """What `given` or else the memory's own namespace means, and a memory that reads all of that."""
    settings = memory.settings
    if memory.grant:
        return memory, _among_granted(memory.grant.namespaces, given)
    name = given or settings.namespace
    if name == settings.namespace and not isinstance(given, Project):
        name = settings.namespace
    meant = await _meaning(memory, name)
    first, *others = meant.namespaces
    if first == name and not others:
        return memory, meant
    others = [other for other in others if _is_allowed(settings, other) or name == settings.namespace]
    changes: dict[str, object] = {"also_read": tuple(dict.fromkeys([*others, *settings.also_read]))}
    if name == settings.namespace:
        changes["namespace"] = first
    return replace(memory, settings=settings.model_copy(update=changes)), meant


async def notice_if_begun(memory: Base, meant: Meant, usual: Settings) -> str:
    """A warning if a call has just made a namespace that a caller with the `usual` settings does not read."""
    name = meant.namespaces[0]
    if not meant.is_new or name in (usual.namespace, *usual.also_read):
        return ""
    if not await checkouts.is_used(memory.store, name):
        return ""
    return (
        f"The namespace {name} is new, and only calls that name it will find this. "
        f"If that was not meant, store it again without a namespace, which uses {usual.namespace}."
    )


async def _meaning(memory: Base, name: str) -> Meant:
    known = _KNOWN.get(memory.store)
    if known is None:
        known = _KNOWN[memory.store] = _Known()
    if isinstance(name, Project):
        until, meant = known.projects.get(name.checkout, (0, None))
        if meant is None or time.monotonic() > until:
            meant = Meant(await checkouts.namespaces_of(memory.store, name.checkout))
            known.projects[name.checkout] = time.monotonic() + _FRESH_SECONDS, meant
        return meant
    if name in known.used or await checkouts.is_used(memory.store, check_namespace(name)):
        known.used.add(name)
        return Meant([name])
    return await _project_called(memory, name)


async def _project_called(memory: Base, name: str) -> Meant:
    entries = await checkouts.listed(memory.store)
    used = await memory.store.namespaces()
    # Each project's namespaces, and the names that it goes by.
    groups: dict[str, list[str]] = {}
    for entry in entries:
        names = (entry.namespace, entry.by_place, entry.by_remote or entry.namespace)
        if name in names or any(_goes_by(each, name) for each in names):
            group = checkouts.of_remote(entry.by_remote, entries) or [entry.namespace]
            group = [each for each in dict.fromkeys(group) if each in used] or [entry.namespace]
            groups[group[0]] = group
    # Those that an earlier Keepwell made, or that came by an import, are not listed.
    grouped = set[str]().union(*groups.values())
    groups |= {each: [each] for each in used if _goes_by(each, name) and each not in grouped}
    matches = [first for first in groups if _is_allowed(memory.settings, first)]
    # A folder that was only opened is no rival to a project with memories.
    matches = [first for first in matches if first in used] or matches
    if not matches:
        return Meant([name], is_new=True)
    roots = {entry.namespace: entry.root for entry in entries}
    return Meant(groups[_only(name, matches, roots)])


def _among_granted(granted: Sequence[str], name: str | None) -> Meant:
    """Only a token's own namespaces are looked at, so its holder learns nothing of the others."""
    if name is None:
        return Meant(granted[:1])
    matches = [each for each in granted if _goes_by(each, name)]
    if name in granted or not matches:
        return Meant([name])
    return Meant([_only(name, matches, {})])


def _only(name: str, matches: Sequence[str], roots: dict[str, str]) -> str:
    if len(matches) == 1:
        return matches[0]
    described = [f"{each} ({roots[each]})" if each in roots else each for each in sorted(matches)]
    raise InvalidInput(f"Several projects are called {name}; give one of these as namespace: {', '.join(described)}.")


def _goes_by(namespace: str, name: str) -> bool:
    return projects.plain_name(namespace) == projects.slug(name)


def _is_allowed(settings: Settings, name: str) -> bool:
    return not settings.allowed_namespaces or name in settings.allowed_namespaces
