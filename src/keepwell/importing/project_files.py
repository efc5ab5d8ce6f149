"""The files of notes and chats that coding agents keep for one project, and which project that is."""

import json
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath

from keepwell import projects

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


def is_loaded_by_client(path: str) -> bool:
    """True for a file that a coding agent reads by itself, so that a hook need not tell it."""
    file = PurePosixPath(path)
    return file.name in _INSTRUCTION_FILES or _is_auto_memory(file) or any(name in path for name in _RULE_FOLDERS)


def folder_of(path: Path) -> str | None:
    """The folder of the project that the file belongs to, if it is such a file."""
    path = path.resolve()
    if _is_auto_memory(path):
        return _folder_of_sessions(path.parents[1])
    if not is_loaded_by_client(path.as_posix()):
        return None
    root = projects.namespace_of(path.parent).checkout.root
    # Those in the home folder, and in a client's own folder there, hold for every project.
    is_global = Path.home().resolve() in (root, root.parent if root.name.startswith(".") else None)
    if not is_global and any((root / marker).exists() for marker in (".git", ".claude")):
        return str(root)
    return None


def _is_auto_memory(path: PurePath) -> bool:
    """Claude Code keeps it beside a project's transcripts, in a folder named after the project's path."""
    return path.match("memory/*.md") and len(path.parents) > 2 and bool(re.match(r"-|\w--", path.parents[1].name))


def _folder_of_sessions(sessions: Path) -> str:
    for transcript in sorted(sessions.glob("*.jsonl")):
        with suppress(OSError), transcript.open("rb") as lines:
            for line in islice(lines, _LINES_SEARCHED):
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    return str(Path(json.loads(line)["cwd"]))
    drive, _, name = sessions.name.partition("-")
    return str(_decode(Path(f"{drive}:/" if drive else "/"), name.removeprefix("-") if drive else name))


def _decode(folder: Path, name: str) -> Path:
    """The name is a path with a dash for each mark in it, so only the disk shows which dashes were slashes."""
    children = []
    with suppress(OSError):
        children = [child for child in folder.iterdir() if child.is_dir()]
    for child in sorted(children, key=lambda child: -len(child.name)):
        encoded = re.sub(r"[^A-Za-z0-9]", "-", child.name)
        if f"{name}-".startswith(f"{encoded}-"):
            return _decode(child, name[len(encoded) + 1 :])
    return folder / name
