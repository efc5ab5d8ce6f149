"""The store's list of project checkouts, by which a project keeps its namespace when it is moved or cloned."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from keepwell import projects
from keepwell.errors import StoreError
from keepwell.keys import digest
from keepwell.model import Filters, Record
from keepwell.projects import Checkout
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

# No caller can name it, because of the slash. Its records are plain notes, so that a copy or a sync carries them.
NAMESPACE = "/projects"


class Entry(NamedTuple):
    """A checkout as it was last seen, and the namespace that it writes to."""

    id: str
    namespace: str
    root: str
    by_place: str
    by_remote: str | None
    mark: str
    # The namespace that it shared with other clones of a template, before it became a project of its own.
    template: str | None = None


async def listed(store: Store) -> list[Entry]:
    """Oldest first."""
    return await store.read(NAMESPACE, _entries)


async def is_used(store: Store, namespace: str) -> bool:
    """Whether anything was ever written there."""
    await store.database()
    return bool(await store.log.nonces(namespace, 0, 1))


async def namespaces_of(store: Store, checkout: Checkout, *, dry_run: bool = False) -> list[str]:
    """The namespace that a checkout writes to, then any others in which it or its clones have memories."""
    entries = await listed(store)
    own = _entry_of(checkout, entries)
    first, template = _first_namespace(checkout, entries), None
    if own:
        first, template = own.namespace, own.template
    if own and checkout.by_remote and _has_left_template(own, checkout, entries):
        first, template = checkout.by_remote, own.namespace
    names = [first, *of_remote(checkout.by_remote, entries)]
    used = [name for name in dict.fromkeys(names) if await is_used(store, name)]
    namespaces = used or [checkout.by_remote or first]

    root = os.fsencode(checkout.root).decode(errors="replace")
    id = own.id if own else digest(root, checkout.mark)
    entry = Entry(id, namespaces[0], root, checkout.by_place, checkout.by_remote, checkout.mark, template)
    if entry != own and not dry_run and not (own and not checkout.mark):
        # A store that can only be read still answers.
        with suppress(StoreError):
            await store.write(NAMESPACE, lambda draft: _put(draft, entry))
    return list(dict.fromkeys([*namespaces, template or namespaces[0]]))


def of_remote(by_remote: str | None, entries: Sequence[Entry]) -> list[str]:
    """Every namespace that a clone of this remote may have written to."""
    if by_remote is None:
        return []
    return [*(entry.namespace for entry in entries if entry.by_remote == by_remote), by_remote]


def _entry_of(checkout: Checkout, entries: Sequence[Entry]) -> Entry | None:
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


def _has_left_template(own: Entry, checkout: Checkout, entries: Sequence[Entry]) -> bool:
    """True if it now has a remote of another name, and shared its namespace with a clone that goes another way."""
    old_name, new_name = (projects.plain_name(name or "") for name in (own.by_remote, checkout.by_remote))
    if own.by_remote is None or old_name == new_name:
        return False
    clones = [entry for entry in entries if entry != own and own.namespace in (entry.namespace, entry.template)]
    others = [entry for entry in clones if projects.plain_name(entry.by_place) != projects.plain_name(own.by_place)]
    return bool(others) and all(entry.by_remote != checkout.by_remote for entry in clones)


def _first_namespace(checkout: Checkout, entries: Sequence[Entry]) -> str:
    """For a checkout that is not listed: that of what stood in its place, unless that was another project."""
    for entry in entries:
        if entry.by_place == checkout.by_place and entry.by_remote in (None, checkout.by_remote):
            return entry.namespace
    if any(entry.namespace == checkout.by_place for entry in entries):
        return projects.name_for(checkout.root.name, f"{checkout.root} {checkout.mark}")
    return checkout.by_place


def _entries(snapshot: Snapshot) -> list[Entry]:
    return [Entry(record.id, record.content, **record.metadata) for record in snapshot.select(Filters(), "oldest")]


def _put(draft: Draft, entry: Entry) -> None:
    fields = entry._asdict()
    id, namespace = fields.pop("id"), fields.pop("namespace")
    known = draft.get(id)
    if known:
        draft.put(replace(known, content=namespace, metadata=fields, updated_at=draft.now))
    else:
        # With an author of its own, a merge does not take two clones' entries for one.
        draft.put(Record.new("long_term", namespace, draft.now, id=id, author=id, metadata=fields), "created")
