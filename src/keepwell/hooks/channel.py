"""Passing a hook's event to a running server, which has already imported everything and loaded its model.

Each server listens on a Unix socket in a folder that only its owner can enter. Python has no Unix sockets on Windows,
so there the folder holds a file with a loopback port and two secrets, one for each side to identify itself. The hook
sends its options first, and the event only if the server uses the same store.

This runs on every prompt, so it imports very little.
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
HAS_UNIX_SOCKETS = sys.platform != "win32"
# Not TMPDIR or XDG_RUNTIME_DIR, which clients pass to hooks and hide from servers.
_FOLDER = "/tmp/keepwell-{user}"
# These variables decide which config.toml is read and where the default store is. They are ignored on Windows, where
# the profile decides and Git Bash sets HOME for hooks but not for servers.
_PLACES = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME") if HAS_UNIX_SOCKETS else ()
_CLIENT_VARIABLES = ("GEMINI_SESSION_ID", "CLAUDE_PLUGIN_ROOT", "CLAUDE_CONFIG_DIR")
_FLAGS = ("--store", "--namespace")
# A server may be suspended along with its client.
_GREETING_SECONDS = 0.5
_REPLY_SECONDS = 22


def folder() -> str | None:
    """Return the folder in which this user's servers listen, or None if other users could enter it."""
    if sys.platform == "win32":
        # Windows keeps other users out of a profile. AppData is avoided, because a packaged client sees only a copy.
        return os.path.expanduser("~\\.keepwell\\hooks")  # noqa: PTH111
    path = _FOLDER.format(user=os.getuid())
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return path
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        return path
    return None


def prefix() -> str:
    """Return the start of the socket names of servers that have this version and read the same settings."""
    places = repr([__version__, *(os.environ.get(name) for name in _PLACES)])
    return f"{zlib.crc32(places.encode()):08x}-"


def ask(words: list[str]) -> bool:
    """Have a server answer the event on stdin. If none does, return False and leave stdin readable."""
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


def connect(path: str) -> socket.socket:
    """Connect to the server that made this file. Raises `ConnectionRefusedError` if that server has gone."""
    server = socket.socket(socket.AF_UNIX if HAS_UNIX_SOCKETS else socket.AF_INET)
    try:
        server.settimeout(_GREETING_SECONDS)
        if HAS_UNIX_SOCKETS:
            server.connect(path)
        else:
            _connect_by_port(server, path)
    except BaseException:
        server.close()
        raise
    return server


def _connect_by_port(server: socket.socket, path: str) -> None:
    with open(path, "rb") as file:  # noqa: PTH123
        port, hooks_secret, servers_secret = file.read().split()
    try:
        server.connect(("127.0.0.1", int(port)))
    except TimeoutError:
        # Windows takes seconds to refuse a connection, but accepts one at once even if the server is suspended.
        raise ConnectionRefusedError from None
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.sendall(hooks_secret + b"\n")
    # Another program may have taken the port of a server that was killed.
    with server.makefile("rb") as answer:
        if answer.read(len(servers_secret)) != servers_secret:
            raise ConnectionRefusedError


def _exchange(path: str, greeting: bytes, data: bytes) -> dict[str, str] | None:
    with connect(path) as server:
        server.sendall(greeting)
        if server.recv(1) != ACCEPTED:
            return None
        server.settimeout(_REPLY_SECONDS)
        server.sendall(data)
        server.shutdown(socket.SHUT_WR)
        with server.makefile("rb") as answer:
            return dict(json.load(answer))


def _options(words: list[str]) -> dict[str, object] | None:
    """Parse the flags that `keepwell install` writes. Returns None if there is any other argument."""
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
