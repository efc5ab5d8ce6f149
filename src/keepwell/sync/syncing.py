"""`Memory`'s methods for syncing."""

from pathlib import Path
from typing import Annotated

from keepwell.errors import AccessDenied, InvalidInput
from keepwell.operations.arguments import MAY_BE_EMPTY
from keepwell.operations.base import Base
from keepwell.results import Restored
from keepwell.sync.results import Synced


async def sync(
    memory: Base,
    folder: Annotated[str | Path, "a path"] | None = None,
    *,
    passphrase: Annotated[str | None, MAY_BE_EMPTY] = None,
    plain: bool = False,
    new_passphrase: Annotated[str | None, MAY_BE_EMPTY] = None,
) -> Synced:
    """Exchange changes with the other machines, in every namespace. `folder` defaults to `KEEPWELL_SYNC_FOLDER`.

    A machine's first sync needs `passphrase`, `KEEPWELL_SYNC_PASSPHRASE` or `plain`, and later ones remember it.
    """
    # Late, so that other commands start without it.
    from keepwell.sync import runs

    _require_owner(memory)
    folder = folder or memory.settings.sync_folder
    if not folder:
        raise InvalidInput("Name the folder to sync through, or set KEEPWELL_SYNC_FOLDER.")
    if plain and (passphrase or new_passphrase):
        raise InvalidInput("A folder is either plain or has a passphrase; give only one of the two.")
    return await runs.sync(memory.store, memory.settings, folder, runs.SyncOptions(passphrase, plain, new_passphrase))


async def undo_sync(memory: Base) -> Restored:
    """Take back the last sync that changed memories here. The next sync passes that on, unless it was a first."""
    from keepwell.sync import runs

    _require_owner(memory)
    return await runs.undo_last(memory.store, memory.settings)


def _require_owner(memory: Base) -> None:
    if memory.grant:
        raise AccessDenied("Only the store's owner can sync; run `keepwell sync` beside the store.")
