"""Syncing through a folder, and taking a sync back."""

from functools import partial
from pathlib import Path
from typing import Annotated

from keepwell.errors import AccessDenied, InvalidInput, NotFound
from keepwell.operations.base import Base
from keepwell.operations.operation import operation
from keepwell.operations.past import restoring
from keepwell.results import Restored, add_notice
from keepwell.sync.results import Synced


class Syncing(Base):
    @operation
    async def sync(self, folder: Annotated[str | Path, "a path"] | None = None) -> Synced:
        """Exchange changes with the other machines, in every namespace. `folder` defaults to `KEEPWELL_SYNC_FOLDER`."""
        # Late, so that other commands start without it.
        from keepwell.sync import opening

        self._require_owner()
        folder = folder or self.settings.sync_folder
        if not folder:
            raise InvalidInput("Name the folder to sync through, or set KEEPWELL_SYNC_FOLDER.")
        return await opening.sync(self.store, self.settings, folder)

    @operation
    async def undo_sync(self) -> Restored:
        """Take back the last sync that changed memories here. As with any undo, the next sync passes that on."""
        from keepwell.sync import links

        self._require_owner()
        tokens = await links.last_undo(self.store)
        if not tokens:
            raise NotFound("There is no sync to undo: none has changed a memory here since the last undo.")
        result: Restored = {"status": "ok", "added": 0, "removed": 0, "changed": 0, "undo": None}
        days = self.settings.undo_days
        while tokens:
            namespace, token = tokens.pop()
            done = await self.store.write(namespace, partial(restoring.reverse, token=token, days=days, dry_run=False))
            await links.note_undo(self.store, tokens)
            for count in ("added", "removed", "changed"):
                result[count] += done[count]
            add_notice(result, done.get("notice", ""))
        return result

    def _require_owner(self) -> None:
        if self.grant:
            raise AccessDenied("Only the store's owner can sync; run `keepwell sync` beside the store.")
