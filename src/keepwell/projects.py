"""A project's namespace. It follows the git repository, so every subfolder and worktree shares it."""

import hashlib
import os
import re
from pathlib import Path

_NAME_CHARS = 60


def namespace_of(folder: str | Path) -> str:
    """The project's name for people, and a digest of its place to tell it from others of that name."""
    root = root_of(Path(os.path.realpath(Path(folder).expanduser())))
    name = re.sub(r"\W+", "-", root.name.removesuffix(".git")).strip("-").lower()[:_NAME_CHARS] or "project"
    return f"{name}-{hashlib.sha256(os.fsencode(os.path.normcase(root))).hexdigest()[:8]}"


def root_of(folder: Path) -> Path:
    """The main checkout of the repository that holds the folder, or outside one, the folder itself."""
    home = Path.home().resolve()
    for place in (folder, *folder.parents):
        # A repository of dotfiles must not make one project of everything below it.
        if place != home and (root := _checkout_at(place)):
            return root
    return folder


def _checkout_at(place: Path) -> Path | None:
    """Reads git's own files, because git may be absent from a client's PATH and is slower to start."""
    marker = place / ".git"
    link = _line_in(marker)
    if link is None:
        return place if _line_in(marker / "HEAD") else None
    own = place / link.removeprefix("gitdir:").strip()
    # A submodule has a link too, but shares nothing.
    common = _line_in(own / "commondir")
    if common is None:
        return place
    shared = (own / common).resolve()
    if shared.name in (".git", ".bare"):
        return shared.parent
    return shared


def _line_in(file: Path) -> str | None:
    try:
        return os.fsdecode(file.read_bytes()).strip()
    except (OSError, ValueError):
        return None
