"""Handing an event to a running server, which has its imports done and its model loaded.

Each server listens on a Unix socket in a folder that only its owner can enter. The hook sends its options, and if the
server is on that store, the event. This module is on the path of every prompt, so it imports next to nothing.
"""

import io
import json
import os
import socket
import stat
import sys
import zlib

from keepwell import __version__

ACCEPTED = b"+"
# Not TMPDIR or XDG_RUNTIME_DIR, which clients pass to hooks and hide from servers.
_FOLDER = "/tmp/keepwell-{user}"
# They decide which config.toml is read and where the default store is.
_PLACES = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
_CLIENT_VARIABLES = ("GEMINI_SESSION_ID", "CLAUDE_PLUGIN_ROOT", "CLAUDE_CONFIG_DIR")
_FLAGS = ("--store", "--namespace")
# A server may be suspended along with its client.
_GREETING_SECONDS = 0.5
_REPLY_SECONDS = 22


def folder() -> str | None:
    """Where this user's servers listen. None if there is no such place that others are kept out of."""
    if sys.platform == "win32":
        return None
    path = _FOLDER.format(user=os.getuid())
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return path
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return path
    return None


def prefix() -> str:
    """How the sockets' names start, of the servers that would read a hook's settings as it does."""
    places = repr([__version__, *(os.environ.get(name) for name in _PLACES)])
    return f"{zlib.crc32(places.encode()):08x}-"


def ask(words: list[str]) -> bool:
    """Have a server answer the event on stdin. False, with stdin still whole, if none does."""
    place, options = folder(), _options(words)
    if place is None or options is None or sys.stdin is None or sys.stdin.isatty():
        return False
    try:
        names = [name for name in os.listdir(place) if name.startswith(prefix())]  # noqa: PTH208
        greeting = {"options": options, "environ": _variables(), "folder": os.getcwd()}  # noqa: PTH109
    except OSError:
        return False
    data = sys.stdin.buffer.read()
    for name in names:
        try:
            reply = _exchange(f"{place}/{name}", f"{json.dumps(greeting)}\n".encode(), data)
        except (OSError, ValueError):
            continue
        if reply is not None:
            sys.stdout.buffer.write(reply["stdout"].encode())
            sys.stderr.write(reply["stderr"])
            return True
    sys.stdin = io.TextIOWrapper(io.BytesIO(data))
    return False


def _exchange(path: str, greeting: bytes, data: bytes) -> dict[str, str] | None:
    with socket.socket(socket.AF_UNIX) as server:
        server.settimeout(_GREETING_SECONDS)
        server.connect(path)
        server.sendall(greeting)
        if server.recv(1) != ACCEPTED:
            return None
        server.settimeout(_REPLY_SECONDS)
        server.sendall(data)
        server.shutdown(socket.SHUT_WR)
        with server.makefile("rb") as answer:
            return dict(json.load(answer))


def _options(words: list[str]) -> dict[str, object] | None:
    """None for anything but the flags that `keepwell install` writes."""
    options: dict[str, object] = {}
    rest = iter(words)
    for word in rest:
        flag, _, value = word.partition("=")
        if word == "--no-capture":
            options["no_capture"] = True
        elif flag in _FLAGS:
            options[flag.removeprefix("--")] = value or next(rest, "")
        else:
            return None
    if not all(options.values()):
        return None
    return options


def _variables() -> dict[str, str]:
    names = [name for name in os.environ if name.startswith("KEEPWELL_") or name.endswith("_PROJECT_DIR")]
    return {name: os.environ[name] for name in (*names, *_CLIENT_VARIABLES) if name in os.environ}
