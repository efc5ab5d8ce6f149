"""Working out which namespace a caller means. A project's can be given by its folder or its plain name."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from keepwell import projects
from keepwell.config import Settings, check_namespace
from keepwell.errors import InvalidInput, StoreError
from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.projects import Checkout, Project
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

if TYPE_CHECKING:
    from keepwell.memory import Memory

# No caller can name it, because of the slash. Its records are plain notes, so that a copy or a sync carries them.
NAMESPACE = "/projects"

_DEFAULT = Settings.model_fields["namespace"].default
# After this long a server looks again for a project's other namespaces, which a sync may have brought.
_FRESH_SECONDS = 10


class _KnownCheckout(NamedTuple):
    """A checkout as it was last seen, and the namespace that it writes to."""

    id: str
    namespace: str
    root: str
    by_place: str
    by_remote: str | None
    mark: str
    # The namespace that it shared with other clones of a template, before it became a project of its own.
    template: str | None = None


class Meaning(NamedTuple):
    """The namespaces that a name stands for."""

    # The one to write to, then those of other clones of the project.
    namespaces: Sequence[str]
    # Nothing was ever written there, and it does not belong to a project.
    is_new: bool = False


@dataclass
class _Cache:
    used: set[str] = field(default_factory=lambda: {_DEFAULT})
    projects: dict[Checkout, tuple[float, Meaning]] = field(default_factory=dict)


_CACHES: WeakKeyDictionary[Store, _Cache] = WeakKeyDictionary()


async def namespaces_of(store: Store, checkout: Checkout, *, dry_run: bool = False) -> list[str]:
    """The namespace that a checkout writes to, then any others in which it or its clones have memories."""
    entries = await _known_checkouts(store)
    own = _entry_of(checkout, entries)
    first, template = _first_namespace(checkout, entries), None
    if own:
        first, template = own.namespace, own.template
    if own and checkout.by_remote and _has_left_template(own, checkout, entries):
        first, template = checkout.by_remote, own.namespace
    names = [first, *_namespaces_of_remote(checkout.by_remote, entries)]
    used = [name for name in dict.fromkeys(names) if await _is_used(store, name)]
    namespaces = used or [checkout.by_remote or first]

    root = os.fsencode(checkout.root).decode(errors="replace")
    id = own.id if own else digest(root, checkout.mark)
    entry = _KnownCheckout(id, namespaces[0], root, checkout.by_place, checkout.by_remote, checkout.mark, template)
    if entry != own and not dry_run and not (own and not checkout.mark):
        # A read-only store must still work.
        with suppress(StoreError):
            await store.write(NAMESPACE, lambda draft: _put(draft, entry))
    return list(dict.fromkeys([*namespaces, template or namespaces[0]]))


async def settle(memory: "Memory", given: str | None = None) -> tuple["Memory", Meaning]:
    """Resolve `given`, or else the default namespace. Also return a `Memory` that reads all that it stands for."""
    settings = memory.settings
    if memory.grant:
        return memory, _among_granted(memory.grant.namespaces, given)
    name = given or settings.namespace
    if name == settings.namespace and not isinstance(given, Project):
        # The setting may be a `Project`, which equals its name but also carries the checkout.
        name = settings.namespace
    meaning = await _meaning(memory, name)
    first, *others = meaning.namespaces
    if first == name and not others:
        return memory, meaning
    others = [other for other in others if _is_allowed(settings, other) or name == settings.namespace]
    changes: dict[str, object] = {"also_read": tuple(dict.fromkeys([*others, *settings.also_read]))}
    if name == settings.namespace:
        changes["namespace"] = first
    return replace(memory, settings=settings.model_copy(update=changes)), meaning


async def notice_if_begun(memory: "Memory", meaning: Meaning, usual: Settings) -> str:
    """A warning if a call has just made a namespace that a caller with the `usual` settings does not read."""
    name = meaning.namespaces[0]
    if not meaning.is_new or name in (usual.namespace, *usual.also_read):
        return ""
    if not await _is_used(memory.store, name):
        return ""
    return (
        f"The namespace {name} is new, and only calls that name it will find this. "
        f"If that was not meant, store it again without a namespace, which uses {usual.namespace}."
    )


async def _known_checkouts(store: Store) -> list[_KnownCheckout]:
    """Oldest first."""
    return await store.read(NAMESPACE, _entries)


async def _is_used(store: Store, namespace: str) -> bool:
    """Whether anything was ever written there."""
    await store.database()
    return bool(await store.log.nonces(namespace, 0, 1))


def _namespaces_of_remote(by_remote: str | None, entries: Sequence[_KnownCheckout]) -> list[str]:
    """Every namespace that a clone of this remote may have written to."""
    if by_remote is None:
        return []
    return [*(entry.namespace for entry in entries if entry.by_remote == by_remote), by_remote]


def _entry_of(checkout: Checkout, entries: Sequence[_KnownCheckout]) -> _KnownCheckout | None:
    here = [entry for entry in entries if entry.by_place == checkout.by_place]
    for entry in here:
        # A folder that is gone has no mark, and an old transcript may still name it.
        if entry.mark == checkout.mark or not checkout.mark:
            return entry
    for entry in entries:
        # If the mark is still at its old place, this is a copy and not a move.
        if entry.mark and entry.mark == checkout.mark and projects.namespace_of(entry.root).checkout.mark != entry.mark:
            return entry
    return None


def _has_left_template(own: _KnownCheckout, checkout: Checkout, entries: Sequence[_KnownCheckout]) -> bool:
    """True if a checkout now has a differently named remote, and shares its namespace with an unrelated clone."""
    old_name, new_name = (projects.plain_name(name or "") for name in (own.by_remote, checkout.by_remote))
    if own.by_remote is None or old_name == new_name:
        return False
    clones = [entry for entry in entries if entry != own and own.namespace in (entry.namespace, entry.template)]
    others = [entry for entry in clones if projects.plain_name(entry.by_place) != projects.plain_name(own.by_place)]
    return bool(others) and all(entry.by_remote != checkout.by_remote for entry in clones)


def _first_namespace(checkout: Checkout, entries: Sequence[_KnownCheckout]) -> str:
    """The namespace for a new checkout.

    It takes over from an earlier one in its folder, if that is the same project.
    """
    for entry in entries:
        if entry.by_place == checkout.by_place and entry.by_remote in (None, checkout.by_remote):
            return entry.namespace
    if any(entry.namespace == checkout.by_place for entry in entries):
        return projects.name_for(checkout.root.name, f"{checkout.root} {checkout.mark}")
    return checkout.by_place


def _entries(snapshot: Snapshot) -> list[_KnownCheckout]:
    return [
        _KnownCheckout(record.id, record.content, **record.metadata) for record in snapshot.select(Filters(), "oldest")
    ]


def _put(draft: Draft, entry: _KnownCheckout) -> None:
    fields = entry._asdict()
    id, namespace = fields.pop("id"), fields.pop("namespace")
    known = draft.get(id)
    if known:
        draft.put(replace(known, content=namespace, metadata=fields, updated_at=draft.now))
    else:
        # With an author of its own, a merge does not take two clones' entries for one.
        draft.put(Record.new("long_term", namespace, draft.now, id=id, author=id, metadata=fields), "created")


async def _meaning(memory: "Memory", name: str) -> Meaning:
    known = _CACHES.setdefault(memory.store, _Cache())
    if isinstance(name, Project):
        until, meaning = known.projects.get(name.checkout, (0, None))
        if meaning is None or time.monotonic() > until:
            meaning = Meaning(await namespaces_of(memory.store, name.checkout))
            known.projects[name.checkout] = time.monotonic() + _FRESH_SECONDS, meaning
        return meaning
    if name in known.used or await _is_used(memory.store, check_namespace(name)):
        known.used.add(name)
        return Meaning([name])
    return await _project_called(memory, name)


async def _project_called(memory: "Memory", name: str) -> Meaning:
    entries = await _known_checkouts(memory.store)
    used = await memory.store.namespaces()
    # The namespaces of each project that has this name.
    groups: dict[str, list[str]] = {}
    for entry in entries:
        names = (entry.namespace, entry.by_place, entry.by_remote or entry.namespace)
        if name in names or any(_has_plain_name(each, name) for each in names):
            group = _namespaces_of_remote(entry.by_remote, entries) or [entry.namespace]
            group = [each for each in dict.fromkeys(group) if each in used] or [entry.namespace]
            groups[group[0]] = group
    # Those that an earlier Keepwell made, or that came by an import, are not listed.
    grouped = set[str]().union(*groups.values())
    groups |= {each: [each] for each in used if _has_plain_name(each, name) and each not in grouped}
    matches = [first for first in groups if _is_allowed(memory.settings, first)]
    # Prefer a project that has memories to a folder that was only opened.
    matches = [first for first in matches if first in used] or matches
    if not matches:
        return Meaning([name], is_new=True)
    roots = {entry.namespace: entry.root for entry in entries}
    return Meaning(groups[_only(name, matches, roots)])


def _among_granted(granted: Sequence[str], name: str | None) -> Meaning:
    """Only a token's own namespaces are looked at, so its holder learns nothing of the others."""
    if name is None:
        return Meaning(granted[:1])
    matches = [each for each in granted if _has_plain_name(each, name)]
    if name in granted or not matches:
        return Meaning([name])
    return Meaning([_only(name, matches, {})])


def _only(name: str, matches: Sequence[str], roots: dict[str, str]) -> str:
    if len(matches) == 1:
        return matches[0]
    described = [f"{each} ({roots[each]})" if each in roots else each for each in sorted(matches)]
    raise InvalidInput(f"Several projects are called {name}; give one of these as namespace: {', '.join(described)}.")


def _has_plain_name(namespace: str, name: str) -> bool:
    return projects.plain_name(namespace) == projects.slug(name)


def _is_allowed(settings: Settings, name: str) -> bool:
    return not settings.allowed_namespaces or name in settings.allowed_namespaces
