"""Start `keepwell` by forking a process that has imported its libraries, which is most of the cost of a start.

    python warm_start.py SOCKET ARGUMENT...

stands in for the command: the fork gets its streams, folder, variables and signals, and dies with it.
"""

import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

LIBRARIES = (
    *("keepwell.wiring", "keepwell.cli.common", "keepwell.cli.transfer", "keepwell.cli.setup", "keepwell.agent.loop"),
    *("keepwell.server.stdio", "keepwell.server.http", "keepwell.sync.syncing", "openai.resources.chat.completions"),
)
# Only a new interpreter heeds these.
_READ_AT_START = ("PYTHON", "LANG", "LC_ALL", "LC_CTYPE", "LD_", "TZ", "TMPDIR")


def _read_at_start():
    return {name: value for name, value in os.environ.items() if name.startswith(_READ_AT_START)}


def stand_in(address, arguments):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(address)
    umask = os.umask(0)
    os.umask(umask)
    request = marshal.dumps((arguments, os.getcwd(), dict(os.environ), umask))  # noqa: PTH109
    if len(request) > 100_000 or marshal.loads(connection.recv(100_000)) != _read_at_start():
        os.execv(sys.executable, [sys.executable, "-m", "keepwell", *arguments])
    socket.send_fds(connection, [request], [0, 1, 2])
    child = int(connection.recv(100))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(child, number))
    code = int(connection.recv(100))
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def serve(descriptor):
    """Fork for each connection to this listening socket, until standard input ends."""
    listener = socket.socket(fileno=descriptor)
    for name in LIBRARIES:
        __import__(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _supervise(connection)
        connection.close()


def _supervise(connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        connection.send(marshal.dumps(_read_at_start()))
        request, streams, _, _ = socket.recv_fds(connection, 100_000, 3)
    except ConnectionError:
        request = None
    if not request:
        os._exit(0)
    child = os.fork()
    if child == 0:
        connection.close()
        _become_keepwell(streams, *marshal.loads(request))

    def kill_when_the_stand_in_dies():
        with suppress(ConnectionError):
            connection.recv(1)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)

    threading.Thread(target=kill_when_the_stand_in_dies, daemon=True).start()
    try:
        for stream in streams:
            os.close(stream)
        connection.send(b"%d" % child)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    finally:
        os._exit(0)


def _become_keepwell(streams, arguments, folder, variables, umask):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = os.fdopen(0, errors=sys.stdin.errors, closefd=False)
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
    os.chdir(folder)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["keepwell", *arguments]
    runpy.run_module("keepwell", run_name="__main__")
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(int(sys.argv[2]))
    else:
        stand_in(sys.argv[1], sys.argv[2:])
