"""Importing a file, folder, zip or vector store, one batch to a commit."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from keepwell.errors import AccessDenied, KeepwellError
from keepwell.importers.items import Skipped
from keepwell.memory.arguments import Name
from keepwell.memory.base import Base
from keepwell.memory.operation import operation
from keepwell.memory.past import checkpoints
from keepwell.memory.transfer.import_entries import Batch, Entry, batches, is_from_notes, namespace_for
from keepwell.memory.transfer.import_lines import NoteFiles
from keepwell.memory.transfer.import_merging import Merger
from keepwell.memory.transfer.import_report import Merged, Report
from keepwell.results import Imported
from keepwell.storage.draft import Draft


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


class Importing(Base):
    @operation
    async def import_from(
        self,
        source: Annotated[str | Path, "a path or a URL"],
        *,
        dry_run: bool = False,
        day_first: bool | None = None,
        encoding: Name | None = None,
        progress: Callable[[Step], None] | None = None,
        namespace: Name | None = None,
    ) -> Imported:
        """Add what the source holds and this store lacks. Each owner gets a namespace, unless one is given.

        `encoding` is for text that is not UTF-8, UTF-16, UTF-32 or Windows-1252.
        """
        # Late, so that a server does not load the readers.
        from keepwell.importers.sources import Source

        if self.grant:
            raise AccessDenied("Only the store's owner can import; run `keepwell import` beside the store.")
        own = self.resolve_namespace(namespace, writing=True)
        database = await self.store.database()

        def place(owner: str | None) -> str:
            if namespace or not owner or owner == "default":
                return own
            return self.resolve_namespace(namespace_for(owner), writing=True)

        reader = Source(source, day_first=day_first, encoding=encoding, store=database.path)
        report = Report(dry_run)
        try:
            async with aclosing(_in_thread(batches(reader.items(), place))) as found:
                async for batch in found:
                    report.note(batch.skipped, batch.notices)
                    report.counted.update(batch.counted)
                    for name, entries in batch.by_namespace.items():
                        if name not in report.files and any(map(is_from_notes, entries)):
                            report.files[name] = await self.store.read(name, NoteFiles.of)
                        files = report.files.get(name, NoteFiles({}))
                        decide = partial(self._merge, entries, files, name not in report.checkpoints, reader.name)
                        report.add(name, await self.store.write(name, decide, dry_run=dry_run))
                    if progress:
                        changed = list(report.checkpoints)
                        progress(Step(reader.position, reader.size, report.records, report.recent_skips, changed))
                    report.recent_skips = []
        except KeepwellError as error:
            if report.checkpoints:
                kept = f"The first {report.records:,} records are kept, and the same import goes on from there."
                raise type(error)(f"{error} {kept}") from error
            raise
        if not report.records:
            report.note((), [f"{reader.name} holds no records."])
        for name in report.checkpoints:
            self.engine.fill_later(name)
        return report.result(reader.format, own)

    def _merge(self, entries: Sequence[Entry], files: NoteFiles, is_first: bool, source: str, draft: Draft) -> Merged:
        merger = Merger(draft, self.settings, files=files)
        made_room = self._within_limits(lambda _: merger.merge(entries), draft)
        if "notice" in made_room:
            merger.notices.append(made_room["notice"])
        if not is_first or draft.is_empty:
            return Merged(merger, None)
        # It marks the state before this commit, so neither can be there without the other.
        checkpoint = checkpoints.add_checkpoint(draft, f"before importing {source}", days=self.settings.undo_days)
        return Merged(merger, checkpoint.id)


async def _in_thread(source: Generator[Batch]) -> AsyncGenerator[Batch]:
    # Always the same thread, because readers hold SQLite connections.
    thread = ThreadPoolExecutor(1, "keepwell-import")
    try:
        while batch := await asyncio.wrap_future(thread.submit(next, source, None)):
            yield batch
    finally:
        closed = thread.submit(source.close)
        thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closed))
