"""Where Keepwell keeps its files by default."""

import secrets
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

STORE_NAME = "memory.db"


def data_folder() -> Path:
    """The folder of the default store: the same for every client, and kept when one is uninstalled."""
    if sys.platform == "win32":
        return windows_data_folder()
    return platformdirs.user_data_path("keepwell", appauthor=False)


def cache_folder() -> Path:
    """The folder for files that can be made again."""
    return platformdirs.user_cache_path("keepwell", appauthor=False)


def machine_id(*, create: bool = False) -> str:
    """A random id for this machine, since a host name can change with the network. Empty if there is none."""
    path = data_folder() / "machine-id"
    # Without the id, the host name still identifies the machine.
    with suppress(OSError):
        if create and not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError), path.open("x", encoding="ascii") as file:
                file.write(secrets.token_hex(8))
        return path.read_text("ascii", errors="replace")
    return ""


def windows_data_folder() -> Path:
    """Outside AppData, unless a store is there already.

    Windows gives a packaged app such as Claude Desktop its own copy of what it creates in AppData, hides that from
    other programs, and deletes it with the app.
    """
    for folder in windows_folders():
        if (folder / STORE_NAME).exists():
            return folder
    return windows_folders()[0]


def windows_folders() -> list[Path]:
    """Every folder that may hold a default store on Windows, the preferred first."""
    in_app_data = platformdirs.user_data_path("keepwell", appauthor=False)
    redirected = sorted(in_app_data.parent.glob("Packages/Claude_*/LocalCache/Local/keepwell"))
    return [Path.home() / ".keepwell", in_app_data, *redirected]
