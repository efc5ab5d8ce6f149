"""The `keepwell` command.

A command NAME lives in the module that `COMMANDS` names, as `configure_NAME(parser)` and `run_NAME(args)`. The latter
may be async, and may return an exit code. Only the chosen command's module is imported, so that each starts quickly.
"""

import argparse
import io
import os
import sys
from collections.abc import Coroutine, Sequence
from importlib import import_module
from typing import NoReturn

from keepwell import __version__, controls
from keepwell.cli import output
from keepwell.errors import KeepwellError

COMMANDS = {
    "serve": ("serving", "run the MCP server"),
    "chat": ("chat", "chat with a model that remembers"),
    "ui": ("serving", "open a local page to see, edit and delete memories"),
    "add": ("memories", "store a memory"),
    "search": ("memories", "find memories"),
    "list": ("memories", "list memories, newest first"),
    "show": ("memories", "show one memory and its history"),
    "update": ("memories", "correct a memory, or bring back an earlier revision"),
    "delete": ("memories", "delete or erase memories"),
    "move": ("memories", "move memories to another namespace"),
    "context": ("memories", "print memories as a block for a system prompt"),
    "review": ("review", "find conflicts, duplicates, passed plans and secrets, and settle them"),
    "checkpoint": ("memories", "create, list, restore or delete checkpoints; undo an operation"),
    "entity": ("memories", "store, list or delete entities"),
    "session": ("memories", "add to, save, resume, list, summarise or delete sessions"),
    "compress": ("memories", "fold older short-term items into a summary"),
    "extract": ("memories", "store the lasting facts in a message"),
    "stats": ("maintenance", "count memories, and show the store in use"),
    "clear": ("maintenance", "delete every memory of one type, or all"),
    "memory": ("maintenance", "run a /memory slash command"),
    "prune": ("maintenance", "free old revisions that no checkpoint needs"),
    "reindex": ("maintenance", "embed what has no vector yet, or rebuild the index"),
    "export": ("transfer", "write memories as JSON Lines or Markdown"),
    "import": ("transfer", "bring in memories from a file, folder or zip"),
    "sync": ("sync", "exchange changes with your other machines through a folder"),
    "backup": ("maintenance", "write a consistent copy of the store"),
    "restore": ("maintenance", "put a backup in the store's place"),
    "copy": ("maintenance", "copy a store to another backend, with its history"),
    "install": ("setup", "add Keepwell to a client, such as Claude Desktop or Cursor"),
    "uninstall": ("setup", "take Keepwell out of a client; memories stay"),
    "doctor": ("setup", "check the store, the model and the clients, and say how to mend them"),
    "hook": ("hook", "recall and capture for a coding agent, which runs it with an event on stdin"),
    "token": ("tokens", "create, list or revoke access tokens, and list or revoke OAuth grants"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, controls.escaped(f"{self.prog}: {message}; see `{self.prog} --help`.\n"))


def build_parser(loaded: Sequence[str]) -> Parser:
    """Only the `loaded` commands get their options."""
    parser = Parser(prog="keepwell", description="Long-term memory for models and agents.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"keepwell {__version__}")
    parser.add_argument("--store", help=argparse.SUPPRESS)
    parser.add_argument("--namespace", help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (module, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in loaded:
            getattr(import_module(f"keepwell.cli.{module}"), f"configure_{name}")(command)
    return parser


def main(argv: Sequence[str]) -> int:
    chosen, _ = build_parser([]).parse_known_args([word for word in argv if word not in ("-h", "--help")])
    parser = build_parser([chosen.command])
    try:
        args = parser.parse_args(argv)
    except SystemExit:
        # To Claude Code, a usage error's exit code means "block this prompt".
        if chosen.command == "hook":
            return 0
        raise
    if args.command is None:
        parser.print_help()
        return 0
    try:
        outcome = getattr(import_module(f"keepwell.cli.{COMMANDS[args.command][0]}"), f"run_{args.command}")(args)
        if isinstance(outcome, Coroutine):
            outcome = import_module("asyncio").run(outcome)
    except KeepwellError as error:
        output.say(" ".join(str(error).splitlines()))
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return int(outcome or 0)


def run() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # What is piped on is UTF-8 whatever the locale. A terminal gets what it can show.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    output.start_logging()
    try:
        code = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        code = 1
    sys.stderr.flush()
    # The store is closed by now. A normal exit could abort in, or wait for, a model that is still loading.
    os._exit(code)
