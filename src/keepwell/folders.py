"""Where Keepwell keeps its files, unless it is told another place."""

import sys
from pathlib import Path

import platformdirs

STORE_NAME = "memory.db"


def data_folder() -> Path:
    """The folder of the default store: the same for every client, and kept when one is uninstalled."""
    if sys.platform == "win32":
        return windows_data_folder()
    return platformdirs.user_data_path("keepwell", appauthor=False)


def cache_folder() -> Path:
    """For what can be made again."""
    return platformdirs.user_cache_path("keepwell", appauthor=False)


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
