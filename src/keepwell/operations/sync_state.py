"""What syncs have left for the user to see: the folders in use, why a sync fails, and open conflicts.

`keepwell.sync` writes these records. They hold no memory's text.
"""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from keepwell import credentials, times
from keepwell.keys import compact_json
from keepwell.language import text
from keepwell.model import Filters, Record
from keepwell.operations import history
from keepwell.results import Answer
from keepwell.storage.index.snapshot import Snapshot
from keepwell.storage.store import Store

if TYPE_CHECKING:
    from keepwell.memory import Memory

SYNC_NAMESPACE = "/sync"
# A note on a conflict has the memory's id with this suffix, so an erase takes it along.
CONFLICT_SUFFIX = "~conflict"
CONFLICTS = Filters(kinds=("sync",), session="conflict")
PROBLEMS = Filters(kinds=("problem",))
_LINKS = Filters(kinds=("link",))
# A folder that nobody has tried for this long is no longer in use.
_GIVEN_UP = timedelta(days=7)
_VALUE_CHARS = 120


class OpenConflict(NamedTuple):
    """A field of one memory that two machines changed."""

    id: str
    # The names of the fields; none if it was edited on one machine and deleted on another.
    fields: list[str]
    # The current version. None if the memory stays deleted.
    kept: Record | None
    # The version that lost.
    other: Record
    reason: str
    # The calls that would each settle it.
    answers: list[Answer]

    @property
    def sides(self) -> list[Record]:
        """The version that lost, then the current one if there is one."""
        return list(filter(None, (self.other, self.kept)))


async def notices(memory: "Memory", namespace: str | None = None) -> list[str]:
    """Sentences for the user on a sync that fails or lacks its passphrase, and on this namespace's conflicts."""
    found = await problems(memory)
    count = len(await memory.store.read(memory.resolve_namespace(namespace), open_conflicts))
    if count:
        what = "1 memory was" if count == 1 else f"{count:,} memories were"
        found.append(f"{what} changed on two machines, in conflict; review_memory shows both versions.")
    return found


async def problems(memory: "Memory") -> list[str]:
    """A sentence for each folder that is not syncing as it should."""

    def read(snapshot: Snapshot) -> tuple[list[Record], list[Record]]:
        return list(snapshot.select(PROBLEMS)), list(snapshot.select(_LINKS))

    noted, links = await memory.store.read(SYNC_NAMESPACE, read)
    now, settings = times.now(), memory.settings
    found = {}
    for problem in noted:
        is_due = now - problem.created_at >= timedelta(seconds=problem.metadata["patience"])
        if is_due and now - problem.updated_at < _GIVEN_UP:
            since = times.local(problem.created_at)
            found[problem.source] = f"Sync has had a problem since {since:%Y-%m-%d}: {problem.content}"
    if settings.sync_folder and not settings.sync_passphrase:
        # A briefing can come before the server's first try.
        folder = str(Path(settings.sync_folder).expanduser().resolve())
        if not any(link.metadata["folder"] == folder and link.metadata.get("mode") for link in links):
            found.setdefault(folder, needs_passphrase(folder))
    if found and memory.grant:
        return ["This store is not syncing with its other machines; its owner can see why with `keepwell doctor`."]
    return list(found.values())


def needs_passphrase(folder: str) -> str:
    return (
        f"Nothing is synced through {folder} until it has a passphrase; memories are kept here, and sent then. "
        f"Run `{command_for(folder)}` in a terminal, or set KEEPWELL_SYNC_PASSPHRASE. "
        "To leave the folder unencrypted, add --plain."
    )


def command_for(folder: str) -> str:
    return f"keepwell sync {shlex.quote(folder)}"


async def folders(store: Store) -> list[str]:
    """Every folder that this store has synced through."""
    links = await store.read(SYNC_NAMESPACE, lambda snapshot: list(snapshot.select(_LINKS)))
    return list(dict.fromkeys(link.metadata["folder"] for link in links))


async def note_prune(store: Store) -> None:
    """Have the next sync through each folder take the freed text out of this machine's files."""
    if await folders(store):
        await store.write(SYNC_NAMESPACE, lambda draft: draft.put(Record.new("prune", "", draft.now, id="prune")))


async def last_prune(store: Store) -> int:
    """A number that each `note_prune` changes."""
    return await store.read(SYNC_NAMESPACE, lambda snapshot: snapshot.ref_of("prune") if snapshot.get("prune") else 0)


def open_conflicts(snapshot: Snapshot) -> list[OpenConflict]:
    """The conflicts that nobody has settled, by an answer or by changing the field again. Oldest first."""
    return [conflict for note in snapshot.select(CONFLICTS) for conflict in _if_open(snapshot, note)]


def difference(kept: Record, other: Record, fields: Sequence[str]) -> str:
    """A sentence for each field in conflict, with its two values."""
    sentences = []
    for field, name in zip(fields, _as_arguments(fields), strict=True):
        values = [credentials.masked_in(side.as_dict((field,))).get(field) for side in (kept, other)]
        texts = ["not set" if value is None else compact_json(value) for value in values]
        # Two long values may differ only near their ends.
        start = len(os.path.commonprefix(texts)) - _VALUE_CHARS // 2  # noqa: RUF071 (these are no paths)
        now, lost = (text.shorten(f"…{each[start:]}" if start > 0 else each, _VALUE_CHARS) for each in texts)
        sentences.append(f"Its {name} is now {now}, and in the other version {lost}.")
    return " ".join(sentences)


def _as_arguments(fields: Sequence[str]) -> list[str]:
    return ["memory_type" if name == "kind" else name for name in fields]


def _if_open(snapshot: Snapshot, note: Record) -> Iterator[OpenConflict]:
    id, fields, seq = note.id.removesuffix(CONFLICT_SUFFIX), note.metadata["fields"], note.metadata["seq"]
    revisions, kept = snapshot.revisions(id), snapshot.get(id)
    later = [revision for revision in revisions if revision.seq > seq]
    then = revisions[-len(later) - 1].record
    if then is None or any(revision.change == "restored" or not revision.shown for revision in later):
        return
    if kept and any(getattr(kept, name) != getattr(then, name) for name in fields):
        return
    lineage = history.lineage(snapshot, id)
    for number, (holder, revision) in enumerate(lineage, 1):
        if [holder, revision.seq] == note.metadata["other"] and revision.record:
            other: dict[str, Any] = {"id": id, "revision": number, "namespace": snapshot.namespace}
            lost = revision.record
            if kept:
                # Its other fields may have been changed since, and no answer may take that back.
                other["only"] = _as_arguments(fields)
                if kept.kind == "entity" and "content" in fields:
                    other["if_revision"] = len(lineage)
                lost = replace(history.with_fields_of(kept, lost, other["only"]), id=lost.id)
                reason = f"Two machines changed it, and the later change stands. {difference(kept, lost, fields)}"
                answers = [
                    _answer("Keep this version", "update_memory", other | {"revision": len(lineage)}),
                    _answer("Use the other version", "update_memory", other),
                ]
            else:
                reason = "It was edited on one machine and deleted on another, and stays deleted."
                answers = [
                    _answer("Keep it deleted", "delete_memory", {"id": id, "namespace": snapshot.namespace}),
                    _answer("Bring back the edit", "update_memory", other),
                ]
            yield OpenConflict(id, fields, kept, lost, reason, answers)


def _answer(label: str, tool: str, arguments: dict[str, Any]) -> Answer:
    return {"label": label, "tool": tool, "arguments": arguments}
