"""Finding the project that a folder, or a coding agent's notes file, belongs to.

A project is a git repository, so its subfolders and worktrees share one namespace.
"""

import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple, Self

LEFT_OUT = ".no-keepwell"
_NAME_CHARS = 60
_PROJECT_NAME = re.compile(r"(.+)-[0-9a-f]{8}")
_REMOTE_SECTION = re.compile(r'\[\s*remote\s+"(.*)"\s*\]', re.IGNORECASE)
_URL_SETTING = re.compile(r'url\s*=\s*"?([^"]+?)"?\s*(?:\s[#;].*)?', re.IGNORECASE)
_URL = re.compile(r"[a-z+]+://(?:[^/]*@)?([^/:]*)(?::\d*)?(/.*)", re.IGNORECASE)
# As in git@example.com:team/shop. One letter before the colon is a drive.
_SHORT_SSH_URL = re.compile(r"(?:[^/@]*@)?([^/:]{2,}):(.*)")
_FS_IOC_GETVERSION = 0x80087601

_INSTRUCTION_FILES = (
    "CLAUDE.md",
    "CLAUDE.local.md",
    "AGENTS.md",
    "GEMINI.md",
    "copilot-instructions.md",
    ".cursorrules",
)
_RULE_FOLDERS = ("/.claude/rules/", "/.cursor/rules/")
_LINES_SEARCHED = 200


class Checkout(NamedTuple):
    """One copy of a project on this machine."""

    root: Path
    # The namespace's name as made from the path, and as made from the remote if there is one.
    by_place: str
    by_remote: str | None
    # Identifies the folder even after it is moved or renamed. Empty if the folder cannot be read.
    mark: str


class Project(str):
    """The namespace for a new project. It carries the checkout, which a store may already know by another name."""

    checkout: Checkout

    @classmethod
    def of(cls, checkout: Checkout) -> Self:
        name = cls(checkout.by_remote or checkout.by_place)
        name.checkout = checkout
        return name


def namespace_of(folder: str | Path) -> Project:
    """Name the project: a readable part, and a digest of its remote or path that makes the name unique."""
    root, git = _find(Path(os.path.realpath(Path(folder).expanduser())))
    by_place = name_for(root.name, os.path.normcase(root))
    remote = git and _remote(root, git)
    by_remote = None
    if remote:
        by_remote = name_for(remote.rpartition("/")[2], remote)
    return Project.of(Checkout(root, by_place, by_remote, _identity(root, git)))


def is_left_out(folder: str | Path) -> bool:
    """True if the folder, its main checkout, or any folder above either has the file `.no-keepwell`."""
    given = Path(folder).expanduser().absolute()
    starts = given, Path(os.path.realpath(given)), namespace_of(given).checkout.root
    return any(os.path.lexists(place / LEFT_OUT) for start in starts for place in (start, *start.parents))


def branch_of(folder: str | Path) -> str | None:
    """The branch that is checked out there."""
    for place in (Path(folder), *Path(folder).parents):
        link = _text_in(place / ".git") or ".git"
        head = _text_in(place / link.removeprefix("gitdir:").strip() / "HEAD")
        if head:
            return head.removeprefix("ref: refs/heads/")
    return None


def name_for(title: str, identity: str) -> str:
    """Make a project's name. Stores contain these names, so the way they are made must never change."""
    return f"{slug(title.removesuffix('.git')) or 'project'}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"


def slug(title: str) -> str:
    return re.sub(r"\W+", "-", title).strip("-").lower()[:_NAME_CHARS]


def plain_name(namespace: str) -> str | None:
    """`shop` for `shop-74f7a756`. None for a namespace that is not a project's."""
    found = _PROJECT_NAME.fullmatch(namespace)
    if found:
        return found[1]
    return None


def is_loaded_by_client(path: str) -> bool:
    """True for a file that a coding agent loads by itself, so that a hook need not repeat it."""
    file = PurePosixPath(path)
    return file.name in _INSTRUCTION_FILES or _is_auto_memory(file) or any(name in path for name in _RULE_FOLDERS)


def folder_for_notes(path: Path) -> str | None:
    """Return the project's folder if the file holds an agent's notes or rules for one project."""
    path = path.resolve()
    if _is_auto_memory(path):
        return _folder_of_sessions(path.parents[1])
    if not is_loaded_by_client(path.as_posix()):
        return None
    root = namespace_of(path.parent).checkout.root
    # Files in the home folder, or in a client's own folder there, apply to every project.
    is_global = Path.home().resolve() in (root, root.parent if root.name.startswith(".") else None)
    if not is_global and any((root / marker).exists() for marker in (".git", ".claude")):
        return str(root)
    return None


def _find(folder: Path) -> tuple[Path, Path | None]:
    """The main checkout that holds the folder, and its git folder. Outside a repository, the folder itself."""
    home = Path.home().resolve()
    for place in (folder, *folder.parents):
        found = _repository_at(place)
        # A repository of dotfiles must not make one project of everything below it.
        if found and place != home:
            return found
    return folder, None


def _repository_at(place: Path) -> tuple[Path, Path] | None:
    """Reads git's own files, because git may be absent from a client's PATH and is slower to start."""
    marker = place / ".git"
    link = _text_in(marker)
    if link is None:
        if _text_in(marker / "HEAD"):
            return place, marker
        return None
    own = place / link.removeprefix("gitdir:").strip()
    # A submodule has a link too, but shares nothing.
    common = _text_in(own / "commondir")
    if common is None:
        return place, own
    shared = (own / common).resolve()
    if shared.name in (".git", ".bare"):
        return shared.parent, shared
    return shared, shared


def _remote(root: Path, git: Path) -> str | None:
    """Return the address of `origin`, or else of the first remote, without its protocol, user or password."""
    urls: dict[str, str] = {}
    section = None
    for line in map(str.strip, (_text_in(git / "config") or "").splitlines()):
        if line.startswith("["):
            section = _REMOTE_SECTION.match(line)
        setting = _URL_SETTING.fullmatch(line)
        if section and setting:
            urls.setdefault(section[1], setting[1])
    if not urls:
        return None
    url = urls.get("origin") or next(iter(urls.values()))
    parts = _URL.fullmatch(url) or _SHORT_SSH_URL.fullmatch(url)
    if parts and not url.startswith("file:"):
        address = f"{parts[1]}/{parts[2].strip('/')}".lower()
    else:
        address = "file:" + Path(os.path.realpath(root / url.removeprefix("file://"))).as_posix()
    return address.removesuffix(".git").rstrip("/")


def _identity(root: Path, git: Path | None) -> str:
    with suppress(OSError, ValueError):
        if git and (git / "description").exists():
            # Git writes this file once, and a move keeps its time, even to another disk.
            written = (git / "description").stat().st_mtime_ns
            # Whole seconds come from an archive or a coarse file system, where many folders share them.
            if written % 10**9:
                return str(written)
        return f"{root.stat().st_ino}-{_inode_generation(root)}"
    return ""


def _inode_generation(folder: Path) -> str:
    """Return a value that distinguishes a folder from an earlier one that had the same inode."""
    if sys.platform == "linux":
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            return fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8)).hex()
        except OSError:
            return folder.name
        finally:
            os.close(descriptor)
    else:
        return str(getattr(folder.stat(), "st_birthtime", folder.name))


def _text_in(file: Path) -> str | None:
    try:
        return os.fsdecode(file.read_bytes()).strip()
    except (OSError, ValueError):
        return None


def _is_auto_memory(path: PurePath) -> bool:
    """Claude Code keeps its own notes beside a project's transcripts, in a folder named after the project's path."""
    return path.match("memory/*.md") and len(path.parents) > 2 and bool(re.match(r"-|\w--", path.parents[1].name))


def _folder_of_sessions(sessions: Path) -> str:
    for transcript in sorted(sessions.glob("*.jsonl")):
        with suppress(OSError), transcript.open("rb") as lines:
            for line in islice(lines, _LINES_SEARCHED):
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    return str(Path(json.loads(line)["cwd"]))
    drive, _, name = sessions.name.partition("-")
    return str(_path_from_dashed_name(Path(f"{drive}:/" if drive else "/"), name.removeprefix("-") if drive else name))


def _path_from_dashed_name(folder: Path, name: str) -> Path:
    """The name is a path with all punctuation turned into dashes, so only the disk shows which were slashes."""
    children = []
    with suppress(OSError):
        children = [child for child in folder.iterdir() if child.is_dir()]
    for child in sorted(children, key=lambda child: -len(child.name)):
        encoded = re.sub(r"[^A-Za-z0-9]", "-", child.name)
        if f"{name}-".startswith(f"{encoded}-"):
            return _path_from_dashed_name(child, name[len(encoded) + 1 :])
    return folder / name
