"""Making a store on a server show what a backup shows, by adding commits, so that its other users need not stop."""

from functools import partial

from keepwell.model import MEMORY_TYPES, Filters, Record
from keepwell.storage.copying import copy_namespace, is_start_of
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

# Not checkpoints, which name commits of their own log.
_KINDS = Filters(kinds=(*MEMORY_TYPES, "session", "buffered"))


async def level(source: Store, target: Store) -> dict[str, str]:
    """Returns the undo token of each namespace that needed a commit of its own. What was erased stays erased."""
    users = dict.fromkeys([*await source.namespaces(), *await target.namespaces()])
    tokens = {}
    for name in dict.fromkeys([*await source.log.namespaces(), *users]):
        if await is_start_of(target.log, source.log, name):
            await copy_namespace(source.log, target, name)
        elif name in users:
            wanted = await source.read(name, _visible)
            token = await target.write(name, partial(_show_only, wanted))
            if token:
                tokens[name] = token
    return tokens


def _visible(snapshot: Snapshot) -> dict[str, Record]:
    return {record.id: record for record in snapshot.stream(_KINDS)}


def _show_only(wanted: dict[str, Record], draft: Draft) -> str | None:
    snapshot = draft.snapshot
    for id in snapshot.ids(_KINDS):
        if id not in wanted:
            draft.hide(id)
    for id, record in wanted.items():
        if snapshot.get(id) == record:
            continue
        if not any(revision.change == "erased" for revision in snapshot.revisions(id)):
            draft.put(record, "restored")
    return None if draft.is_empty else draft.undo
