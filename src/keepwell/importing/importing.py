"""Importing a file, folder, zip or vector store, a batch to a commit."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from keepwell import projects, times
from keepwell.errors import AccessDenied, KeepwellError
from keepwell.importing.digests import Work
from keepwell.importing.entries import Entry, ImportBatch, MessageEntry, batches, is_from_notes, namespace_for
from keepwell.importing.items import Skipped
from keepwell.importing.merging import Merger
from keepwell.importing.note_merging import NoteFiles
from keepwell.importing.report import ImportReport, Merged
from keepwell.operations import checkouts
from keepwell.operations.arguments import Name, Time
from keepwell.operations.base import Base
from keepwell.operations.past import checkpoints
from keepwell.projects import Project
from keepwell.results import Imported, Result
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.importing.sources import Source


class Step(NamedTuple):
    """How far an import has come."""

    # In bytes; both are 0 for a source that has no size.
    position: int
    size: int
    records: int
    # Since the last step.
    skipped: Sequence[Skipped]
    # Those that it has changed so far.
    namespaces: Sequence[str] = ()


async def import_from(
    memory: Base,
    source: Annotated[str | Path, "a path or a URL"],
    *,
    dry_run: bool = False,
    day_first: bool | None = None,
    encoding: Name | None = None,
    occurred_at: Time | None = None,
    progress: Callable[[Step], None] | None = None,
    namespace: Name | None = None,
) -> Imported:
    """Add what the source holds and this store lacks. Each owner and project gets a namespace, unless one is given.

    `occurred_at` dates the records that have no date. `encoding` is for text that is not UTF-8, UTF-16, UTF-32 or
    Windows-1252.
    """
    if memory.grant:
        raise AccessDenied("Only the store's owner can import; run `keepwell import` beside the store.")
    report = ImportReport(dry_run, times.parse_optional(occurred_at, "occurred_at"))
    run = _Import(memory.through("import"), namespace, report)
    return await run.read(await run.open(source, day_first, encoding), progress)


class _Import:
    def __init__(self, memory: Base, namespace: str | None, report: ImportReport) -> None:
        self._memory, self._report = memory, report
        self._own, self._is_named = memory.resolve_namespace(namespace, writing=True), bool(namespace)
        self._project_of = cache(projects.namespace_of)
        self._namespaces: dict[str, str] = {}

    async def open(self, location: str | Path, day_first: bool | None, encoding: str | None) -> "Source":
        # Late, so that a server or a hook does not load the readers.
        from keepwell.importing.mem0_hosted import hosted_source
        from keepwell.importing.sources import Source

        database = await self._memory.store.database()
        hosted = await hosted_source(location, self._memory.store, self._place)
        return hosted or Source(location, day_first=day_first, encoding=encoding, store=database.path)

    async def read(self, source: "Source", progress: Callable[[Step], None] | None) -> Imported:
        report = self._report
        try:
            async with aclosing(_in_thread(batches(source.items(), self._place))) as found:
                async for batch in found:
                    report.recent_skips = []
                    await self._commit(batch, f"before importing {source.name}")
                    if progress:
                        changed = [*report.checkpoints]
                        progress(Step(source.position, source.size, report.records, report.recent_skips, changed))
        except KeepwellError as error:
            if report.checkpoints:
                kept = f"The first {report.records:,} records are kept, and the same import goes on from there."
                raise type(error)(f"{error} {kept}") from error
            raise
        if not report.records:
            report.note((), [f"{source.name} holds no records."])
        for name in report.checkpoints:
            self._memory.engine.fill_later(name)
        return report.result(source.format, self._own)

    def _place(self, owner: str | None, folder: str | None = None) -> str:
        if self._is_named:
            return self._own
        if owner and owner != "default":
            return self._memory.resolve_namespace(namespace_for(owner), writing=True)
        if folder:
            return self._project_of(folder)
        return self._own

    async def _commit(self, batch: ImportBatch, checkpoint: str) -> None:
        store, report = self._memory.store, self._report
        report.note(batch.skipped, batch.notices)
        report.counted.update(batch.counted)
        for place in batch.by_namespace | batch.sessions:
            entries, name = batch.by_namespace.get(place, []), place
            if isinstance(place, Project) and place is not self._own:
                name = await self._namespace_of(place)
                entries = await self._allowed_in(name, entries)
            if name not in report.files and any(map(is_from_notes, entries)):
                report.files[name] = await store.read(name, NoteFiles.of)
            merge = partial(self._merge, name, entries, batch.sessions.get(place, []), checkpoint)
            report.add(name, await store.write(name, merge, dry_run=report.dry_run))

    async def _namespace_of(self, project: Project) -> str:
        """The one that the project's hooks write to."""
        if project not in self._namespaces:
            names = await checkouts.namespaces_of(self._memory.store, project.checkout, dry_run=self._report.dry_run)
            self._namespaces[project] = str(names[0])
            self._report.projects[str(names[0])] = project.checkout.root
        return self._namespaces[project]

    async def _allowed_in(self, project: str, entries: list[Entry]) -> list[Entry]:
        """An earlier import may have put the same records in the usual namespace, where someone erased them."""

        def erased(snapshot: Snapshot) -> set[str]:
            ids = filter(None, map(_id_of, entries))
            return {id for id in ids if any(last.change == "erased" for last in snapshot.revisions(id)[-1:])}

        try:
            self._memory.resolve_namespace(project, writing=True)
            refused, reason = await self._memory.store.read(self._own, erased), f"It was erased in {self._own}."
        except AccessDenied as error:
            refused, reason = {_id_of(entry) for entry in entries}, str(error)
        skipped = [entry for entry in entries if _id_of(entry) in refused]
        self._report.note([Skipped(getattr(entry, "where", project), reason) for entry in skipped], ())
        return [entry for entry in entries if _id_of(entry) not in refused]

    def _merge(
        self, namespace: str, entries: Sequence[Entry], sessions: Sequence[Work], checkpoint: str, draft: Draft
    ) -> Merged:
        settings, report = self._memory.settings, self._report
        draft.via = self._memory.via
        merger = Merger(draft, settings, files=report.files.get(namespace, NoteFiles({})))

        def decide(_: Draft) -> Result:
            result = merger.merge(entries)
            if report.occurred_at:
                _date_the_undated(draft, report.occurred_at)
            for work in sessions:
                work.save(draft)
            return result

        made_room = self._memory._within_limits(decide, draft)
        if "notice" in made_room:
            merger.notices.append(made_room["notice"])
        if draft.is_empty:
            return Merged(merger, None, None)
        if namespace in report.checkpoints:
            return Merged(merger, None, draft.undo)
        # It marks the state before this commit, so neither can be there without the other.
        return Merged(merger, checkpoints.add_checkpoint(draft, checkpoint, days=settings.undo_days).id, draft.undo)


def _id_of(entry: Entry) -> str:
    if isinstance(entry, MessageEntry):
        return entry.message.id
    return str(getattr(entry, "id", ""))


def _date_the_undated(draft: Draft, moment: datetime) -> None:
    """Done after the merge, so that a record has the same id whichever date it is given."""
    for record in draft.written():
        if record.occurred_at == draft.now and draft.snapshot.get(record.id) is None:
            draft.put(replace(record, occurred_at=moment))


async def _in_thread(source: Generator[ImportBatch]) -> AsyncGenerator[ImportBatch]:
    # Always the same thread, because readers hold SQLite connections.
    thread = ThreadPoolExecutor(1, "keepwell-import")
    try:
        while batch := await asyncio.wrap_future(thread.submit(next, source, None)):
            yield batch
    finally:
        closed = thread.submit(source.close)
        thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))
