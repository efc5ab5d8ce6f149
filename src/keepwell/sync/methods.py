"""`Memory`'s methods for syncing. They import the rest late, so that other commands start without it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from keepwell.errors import AccessDenied, InvalidInput
from keepwell.operations.arguments import MAY_BE_EMPTY
from keepwell.results import Restored
from keepwell.sync.results import Synced

if TYPE_CHECKING:
    from keepwell.memory import Memory


async def sync(
    memory: "Memory",
    folder: Annotated[str | Path, "a path"] | None = None,
    *,
    passphrase: Annotated[str | None, MAY_BE_EMPTY] = None,
    plain: bool = False,
    new_passphrase: Annotated[str | None, MAY_BE_EMPTY] = None,
) -> Synced:
    """Exchange changes with the other machines, in every namespace. `folder` defaults to `KEEPWELL_SYNC_FOLDER`.

    A machine's first sync needs `passphrase`, `KEEPWELL_SYNC_PASSPHRASE` or `plain`, and later ones remember it.
    """
    from keepwell.sync import syncing

    _require_owner(memory)
    folder = folder or memory.settings.sync_folder
    if not folder:
        raise InvalidInput("Name the folder to sync through, or set KEEPWELL_SYNC_FOLDER.")
    if plain and (passphrase or new_passphrase):
        raise InvalidInput("A folder is either plain or has a passphrase; give only one of the two.")
    return await syncing.run_sync(
        memory.store, memory.settings, folder, syncing.SyncOptions(passphrase, plain, new_passphrase)
    )


async def undo_sync(memory: "Memory") -> Restored:
    """Take back the last sync that changed memories here. The next sync passes that on, unless it was a first."""
    from keepwell.sync import syncing

    _require_owner(memory)
    return await syncing.undo_last(memory.store, memory.settings)


def _require_owner(memory: "Memory") -> None:
    if memory.grant:
        raise AccessDenied("Only the store's owner can sync; run `keepwell sync` beside the store.")
