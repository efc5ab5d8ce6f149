"""The index of a store on a server, kept in the user's cache folder from one run to the next."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from keepwell import folders
from keepwell.errors import StoreError
from keepwell.keys import digest
from keepwell.storage import migrations, sqlite_file, swaps
from keepwell.storage.database import Database, WriteLock

logger = logging.getLogger(__name__)

# No erase reaches the index of a store that is never opened, so such an index does not stay for ever.
_UNUSED_SECONDS = 30 * 86_400


async def open_for(identity: str) -> Database | None:
    """Open this machine's index of a store. None if that fails, as in a home folder that is read-only."""
    # A file for each format, so that versions of Keepwell on one machine do not lock each other out.
    path = folders.cache_folder() / "indexes" / f"{digest(identity, migrations.version())}.db"
    try:
        database = await open_cache(path)
    except StoreError as error:
        logger.warning("The index is not kept between runs: %s", error)
        return None
    with suppress(OSError):
        path.touch()
        _remove_unused(path.parent)
    return database


async def open_cache(path: Path) -> Database:
    """Open a file that holds only an index. A damaged one is replaced with an empty one."""
    try:
        return await Database(path, is_cache=True).open()
    except StoreError as error:
        if not sqlite_file.is_damage(error):
            raise
    logger.warning("The index %s is damaged; building it again.", path)
    with sqlite_file.reporting_errors(path):
        _remove(path)
    return await Database(path, is_cache=True).open()


def _remove_unused(folder: Path) -> None:
    for path in folder.glob("*.db"):
        if path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            _remove(path)


def _remove(path: Path) -> None:
    with WriteLock(path):
        swaps.remove_side_files(path)
        path.unlink(missing_ok=True)
