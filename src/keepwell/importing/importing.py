"""Importing a file, folder, zip or vector store with one commit for each batch, and reporting the result."""

import asyncio
from collections import Counter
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
from keepwell.importing.changed_lines import NoteFiles
from keepwell.importing.digests import Work
from keepwell.importing.entries import Entry, ImportBatch, MessageEntry, batches, is_from_notes, namespace_for
from keepwell.importing.items import Skipped
from keepwell.importing.merging import Merger, is_erased
from keepwell.importing.speech import CREDENTIALS
from keepwell.operations import checkpoints, history, records
from keepwell.operations.arguments import Name, Time
from keepwell.operations.namespaces import namespaces_of
from keepwell.projects import Project
from keepwell.results import Imported, LeftLine, Result, add_notice
from keepwell.storage.draft import Draft
from keepwell.storage.index.snapshot import Snapshot

if TYPE_CHECKING:
    from keepwell.importing.sources import Source
    from keepwell.memory import Memory

_SKIPS_LISTED = 1_000
_NOTICES_SHOWN = 10
_NAMESPACES_NAMED = 5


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
    memory: "Memory",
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
    report = _ImportReport(dry_run, times.parse_optional(occurred_at, "occurred_at"))
    run = _Import(memory.through("import"), namespace, report)
    return await run.read(await run.open(source, day_first, encoding), progress)


class _MergedBatch(NamedTuple):
    merger: Merger
    checkpoint: str | None
    # None if nothing changed.
    undo: str | None


class _ImportReport:
    def __init__(self, dry_run: bool, occurred_at: datetime | None) -> None:
        self.dry_run = dry_run
        # The date for records that have none.
        self.occurred_at = occurred_at
        # The folder of each project that records went to, by its namespace.
        self.projects: dict[str, Path] = {}
        self.checkpoints: dict[str, str] = {}
        self.recent_skips: list[Skipped] = []
        # What the readers have passed over or taken out, by kind.
        self.counted: Counter[str] = Counter()
        self.files: dict[str, NoteFiles] = {}
        # For each namespace, the undo tokens of its first commit and its last.
        self._undo: dict[str, tuple[str, str]] = {}
        self._counts: Counter[str] = Counter()
        self._namespaces: dict[str, None] = {}
        self._notices: dict[str, None] = {}
        self._skips: list[Skipped] = []

    @property
    def records(self) -> int:
        return sum(self._counts[name] for name in ("imported", "updated", "duplicates", "skipped"))

    def note(self, skipped: Sequence[Skipped], notices: Sequence[str]) -> None:
        self._counts["skipped"] += len(skipped)
        self._skips += skipped[: _SKIPS_LISTED - len(self._skips)]
        self.recent_skips += skipped
        self._notices |= dict.fromkeys(notices)

    def add(self, namespace: str, merged: _MergedBatch) -> None:
        self._namespaces[namespace] = None
        self._counts.update(merged.merger.counts)
        self.note(merged.merger.skipped, merged.merger.notices)
        if merged.undo and not self.dry_run:
            self._undo[namespace] = self._undo.get(namespace, (merged.undo,))[0], merged.undo
        if merged.checkpoint and not self.dry_run:
            self.checkpoints[namespace] = merged.checkpoint

    def result(self, format: str, own: str) -> Imported:
        left = [line for files in self.files.values() for line in _left_lines(files)]
        result: Imported = {
            "status": "ok",
            "format": format,
            "imported": self._counts["imported"],
            "updated": self._counts["updated"],
            "duplicates": self._counts["duplicates"],
            "skipped": self._counts["skipped"],
            "skips": [{"where": skip.where, "reason": skip.reason} for skip in self._skips],
            "namespaces": list(self._namespaces),
            "checkpoints": self.checkpoints,
            "undo": {name: history.token_spanning(*tokens) for name, tokens in self._undo.items()},
            "dry_run": self.dry_run,
            "undated": self._counts["undated"],
            "credentials": self.counted[CREDENTIALS],
            "passed_over": {what: count for what, count in self.counted.most_common() if what != CREDENTIALS},
            "superseded": self._counts["superseded"],
            "left": left[:_SKIPS_LISTED],
        }
        if len(left) > _SKIPS_LISTED:
            add_notice(result, f"{len(left):,} lines have left their files; the first {_SKIPS_LISTED:,} are listed.")
        others = [name for name in self._namespaces if name != own and name not in self.projects]
        if others:
            named = ", ".join(others[:_NAMESPACES_NAMED]) + (", …" if others[_NAMESPACES_NAMED:] else "")
            remedy = f"search with --namespace, or import with --namespace {own} to have everything there"
            add_notice(result, f"Each owner's memories go to a namespace of their own ({named}); {remedy}.")
        if self.projects:
            named = ", ".join(f"{name} ({_described(folder)})" for name, folder in self.projects.items())
            add_notice(result, f"Each project's records go to its own namespace: {named}.")
        if result["undated"] and self.occurred_at:
            add_notice(result, f"Records with no date were dated {self.occurred_at.date()}: {result['undated']:,}.")
            result["undated"] = 0
        elif result["undated"]:
            add_notice(
                result,
                f"Undated: {result['undated']:,}. These count as from today, so an old fact may pass for the newest. "
                "To date them, take the import back and run it again with --occurred-at DATE.",
            )
        add_notice(result, *list(self._notices)[:_NOTICES_SHOWN])
        if len(self._notices) > _NOTICES_SHOWN:
            add_notice(result, f"There are {len(self._notices) - _NOTICES_SHOWN:,} more notices like these.")
        return result


def _left_lines(files: NoteFiles) -> list[LeftLine]:
    return [{**records.brief(record), "file": record.metadata["file"]} for record in files.left]


def _described(folder: Path) -> str:
    if folder.is_dir():
        return str(folder)
    return f"{folder}, which is gone"


class _Import:
    def __init__(self, memory: "Memory", namespace: str | None, report: _ImportReport) -> None:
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
        """Return the namespace that the project's hooks write to."""
        if project not in self._namespaces:
            names = await namespaces_of(self._memory.store, project.checkout, dry_run=self._report.dry_run)
            self._namespaces[project] = str(names[0])
            self._report.projects[str(names[0])] = project.checkout.root
        return self._namespaces[project]

    async def _allowed_in(self, project: str, entries: list[Entry]) -> list[Entry]:
        """Drop entries that were erased in the default namespace, where an earlier import may have put them."""

        def erased(snapshot: Snapshot) -> set[str]:
            ids = filter(None, map(_id_of, entries))
            return {id for id in ids if is_erased(snapshot, id)}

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
    ) -> _MergedBatch:
        settings, report = self._memory.settings, self._report
        draft.via = self._memory.via
        merger = Merger(draft, settings, report.files.get(namespace, NoteFiles({})))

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
            return _MergedBatch(merger, None, None)
        if namespace in report.checkpoints:
            return _MergedBatch(merger, None, draft.undo)
        # The checkpoint marks the state before this commit. It is part of the commit, so neither exists alone.
        return _MergedBatch(
            merger, checkpoints.add_checkpoint(draft, checkpoint, days=settings.undo_days).id, draft.undo
        )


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
