"""`keepwell hook`. It always ends soon and with exit code 0, because clients act on any other code."""

import json
import logging
import os
import sys
import threading
from pathlib import Path

from keepwell.cli import common
from keepwell.cli.common import Args, Parser
from keepwell.errors import KeepwellError
from keepwell.hooks import clients
from keepwell.hooks.session_state import is_new_warning

logger = logging.getLogger(__name__)


def configure_hook(parser: Parser) -> None:
    parser.add_argument("--no-capture", action="store_true", help="recall, and store nothing")
    common.add_store_options(parser, json=False)


def run_hook(args: Args) -> None:
    event = None
    try:
        data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
        event = clients.parse(data, os.environ, str(Path.cwd()))
        if event:
            _handle_in_time(event, args)
    except KeepwellError as error:
        _warn(event, str(error))
        # Most clients hide a hook's stderr, so the user is told at the start. The model does not see this.
        if event and event.moment == "start" and is_new_warning(event.session, f"start {error}"):
            print(json.dumps({"systemMessage": f"Keepwell cannot recall or capture: {error}"}))
    except (Exception, KeyboardInterrupt) as error:
        if event is None or is_new_warning(event.session, type(error).__name__):
            logger.exception("The hook failed.")


def _handle_in_time(event: clients.HookEvent, args: Args) -> None:
    # On a thread, because a wait for another process's lock cannot be cancelled. A write is whole or absent.
    deadline = threading.Timer(clients.SECONDS_ALLOWED[event.moment], _give_up, [event])
    deadline.start()
    try:
        import asyncio

        from keepwell.hooks import handling

        call = handling.Invocation(os.environ, str(Path.cwd()), args.store, args.namespace, args.no_capture)
        reply = asyncio.run(handling.handle_alone(event, call))
    finally:
        deadline.cancel()
    print(reply.stdout, end="")
    if reply.notice:
        _warn(event, reply.notice)


def _warn(event: clients.HookEvent | None, warning: str) -> None:
    if event is None or is_new_warning(event.session, warning):
        logger.warning("%s", warning)


def _give_up(event: clients.HookEvent) -> None:
    _warn(event, clients.OUT_OF_TIME)
    os._exit(0)
