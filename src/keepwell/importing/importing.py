"""Importing a file, folder, zip or vector store."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Annotated, NamedTuple

from keepwell.errors import AccessDenied
from keepwell.importing.import_entries import namespace_for
from keepwell.importing.items import Skipped
from keepwell.operations.arguments import Name
from keepwell.operations.base import Base
from keepwell.operations.operation import operation
from keepwell.results import Imported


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
        # Late, so that a server or a hook does not load the readers.
        from keepwell.importing.import_run import Run
        from keepwell.importing.sources import Source

        if self.grant:
            raise AccessDenied("Only the store's owner can import; run `keepwell import` beside the store.")
        own = self.resolve_namespace(namespace, writing=True)
        database = await self.store.database()

        def place(owner: str | None) -> str:
            if namespace or not owner or owner == "default":
                return own
            return self.resolve_namespace(namespace_for(owner), writing=True)

        reader = Source(source, day_first=day_first, encoding=encoding, store=database.path)
        run = Run(self.store, self.settings, self._within_limits, reader, dry_run=dry_run)
        async with aclosing(run.batches(place)) as steps:
            async for skipped in steps:
                if progress:
                    progress(Step(reader.position, reader.size, run.report.records, skipped, [*run.report.checkpoints]))
        for name in run.report.checkpoints:
            self.engine.fill_later(name)
        return run.report.result(reader.format, own)
