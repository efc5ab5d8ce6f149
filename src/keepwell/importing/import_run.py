"""One import, a batch to a commit."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial

from keepwell.config import Settings
from keepwell.errors import KeepwellError
from keepwell.importing.import_entries import Batch, Entry, batches, is_from_notes
from keepwell.importing.import_lines import NoteFiles
from keepwell.importing.import_merging import Merger
from keepwell.importing.import_report import Merged, Report
from keepwell.importing.items import Skipped
from keepwell.importing.sources import Source
from keepwell.operations.past import checkpoints
from keepwell.results import Result
from keepwell.storage.draft import Draft
from keepwell.storage.store import Store

WithinLimits = Callable[[Callable[[Draft], Result], Draft], Result]


class Run:
    def __init__(
        self, store: Store, settings: Settings, within_limits: WithinLimits, source: Source, *, dry_run: bool
    ) -> None:
        self._store, self._settings, self._within_limits, self._source = store, settings, within_limits, source
        self.report = Report(dry_run)

    async def batches(self, place: Callable[[str | None], str]) -> AsyncGenerator[Sequence[Skipped]]:
        """Commit each batch, and yield what it skipped. `place` gives the namespace for an owner."""
        report = self.report
        try:
            async with aclosing(_in_thread(batches(self._source.items(), place))) as found:
                async for batch in found:
                    report.recent_skips = []
                    await self._commit(batch)
                    yield report.recent_skips
        except KeepwellError as error:
            if report.checkpoints:
                kept = f"The first {report.records:,} records are kept, and the same import goes on from there."
                raise type(error)(f"{error} {kept}") from error
            raise
        if not report.records:
            report.note((), [f"{self._source.name} holds no records."])

    async def _commit(self, batch: Batch) -> None:
        report = self.report
        report.note(batch.skipped, batch.notices)
        report.counted.update(batch.counted)
        for name, entries in batch.by_namespace.items():
            if name not in report.files and any(map(is_from_notes, entries)):
                report.files[name] = await self._store.read(name, NoteFiles.of)
            report.add(name, await self._store.write(name, partial(self._merge, name, entries), dry_run=report.dry_run))

    def _merge(self, namespace: str, entries: Sequence[Entry], draft: Draft) -> Merged:
        merger = Merger(draft, self._settings, files=self.report.files.get(namespace, NoteFiles({})))
        made_room = self._within_limits(lambda _: merger.merge(entries), draft)
        if "notice" in made_room:
            merger.notices.append(made_room["notice"])
        if namespace in self.report.checkpoints or draft.is_empty:
            return Merged(merger, None)
        # It marks the state before this commit, so neither can be there without the other.
        name = f"before importing {self._source.name}"
        return Merged(merger, checkpoints.add_checkpoint(draft, name, days=self._settings.undo_days).id)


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
