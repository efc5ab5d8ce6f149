"""The ids of the tokens and grants that were revoked on this machine.

They are kept outside every store as well, so that the backup of a store that is lost cannot bring one back.
"""

from collections.abc import Iterable
from contextlib import suppress

from keepwell.folders import data_folder


def note(ids: Iterable[str]) -> None:
    """The store has the revocation already, so a home that cannot be written is no failure."""
    with suppress(OSError):
        data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with (data_folder() / "revoked").open("a", encoding="utf-8") as file:
            file.writelines(f"{id}\n" for id in ids)


def ids() -> list[str]:
    try:
        return (data_folder() / "revoked").read_text("utf-8", errors="replace").split()
    except (FileNotFoundError, NotADirectoryError):
        return []
