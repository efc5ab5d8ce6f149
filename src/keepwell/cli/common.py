"""What most commands share: the store options, the guard on deletes, and calling one method of `Memory`."""

import argparse
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import keepwell
from keepwell import projects
from keepwell.cli import output
from keepwell.errors import ConfigError, InvalidInput
from keepwell.prompts import instructions, replies

if TYPE_CHECKING:
    from keepwell.memory import Memory

Parser = argparse.ArgumentParser
Args = argparse.Namespace

# The options whose flag is not their name in `Args`.
_FLAGS = {"memory_type": "type", "tags": "tag", "older_than_days": "older-than"}


def add_store_options(parser: Parser, *, json: bool = True) -> None:
    # Suppressed defaults leave alone the same options given before the command.
    unset = argparse.SUPPRESS
    parser.add_argument("--store", default=unset, help="a SQLite path or a store's URL")
    parser.add_argument("--namespace", default=unset, help="the user, project or team that owns the memories")
    project = "use the namespace of the project that holds this folder"
    parser.add_argument("--project", dest="namespace", default=unset, type=_project, metavar="FOLDER", help=project)
    if json:
        add_json_option(parser)


def add_json_option(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON")


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C end a wait for input. The event loop's handler would only take effect once the user had answered."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def actions(parser: Parser) -> Callable[[str, str, str], Parser]:
    """For a command with several actions: a function that adds one, given its name, its method and its help."""
    add_store_options(parser)
    group = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def add(name: str, method: str, summary: str) -> Parser:
        action = group.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        calls(action, method)
        return action

    return add


def calls(parser: Parser, method: str, **fixed: Any) -> None:
    """Make a command pass its options to the method's arguments of the same names."""
    add_store_options(parser)
    parser.set_defaults(method=method, **fixed)


@asynccontextmanager
async def open_memory(args: Args, embedder: str | None = None) -> AsyncIterator["Memory"]:
    """The memory that the options name, with a project's name or folder resolved to its namespace."""
    from keepwell.operations import namespaces

    async with keepwell.open(args.store, args.namespace, embedder=embedder) as memory:
        settled, _ = await namespaces.settle(memory, args.namespace)
        yield settled.through("command line")


def require_configured(memory: "Memory") -> None:
    if not memory.settings.is_configured:
        raise ConfigError(instructions.NOT_CONFIGURED)


async def call(args: Args) -> None:
    """Call the method of `Memory` that the command names, and print its result."""
    from keepwell.config import load_settings
    from keepwell.operations import namespaces
    from keepwell.operations.operation import parameters
    from keepwell.results import add_notice

    async with open_memory(args) as memory:
        _, meant = await namespaces.settle(memory, args.namespace)
        method = getattr(memory, args.method)
        names = parameters(getattr(type(memory), args.method))
        result = await method(**{name: value for name, value in vars(args).items() if name in names})
        if meant.is_new:
            add_notice(result, await namespaces.notice_if_begun(memory, meant, load_settings()))
    output.show(result, replies.render(args.method, result), as_json=args.json)


def text_or_stdin(value: str) -> str:
    if value != "-":
        return value
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise argparse.ArgumentTypeError("the input is not UTF-8") from None


def add_tags(parser: Parser, summary: str) -> None:
    parser.add_argument("--tag", dest="tags", action="append", metavar="TAG", help=f"{summary}; repeat for more")
    parser.add_argument("--tags", action="extend", type=_comma_list, metavar="A,B", help="the same, as a list")


def add_type(parser: Parser, choices: str) -> None:
    parser.add_argument("--type", "--memory-type", dest="memory_type", metavar="TYPE", help=choices)


def refuse_empty(args: Args, *names: str) -> None:
    """Raise if one of the named options is empty. With no names, check them all.

    An empty option usually counts as not given. In a delete, an unset shell variable would then widen what is deleted.
    """
    for name in names or vars(args):
        value = getattr(args, name)
        values = value if isinstance(value, list) else [value]
        if any(isinstance(item, str) and not item.strip() for item in values):
            flag = _FLAGS.get(name, name.replace("_", "-"))
            raise InvalidInput(f"Nothing was done, because {flag} is empty; give it a value, or leave it out.")


async def call_guarded(args: Args) -> None:
    """As `call`, but refuse empty options."""
    refuse_empty(args)
    await call(args)


def _project(folder: str) -> str:
    if not folder.strip():
        raise argparse.ArgumentTypeError("it is empty")
    if not Path(folder).expanduser().is_dir():
        raise argparse.ArgumentTypeError(f"{folder} is not a folder")
    return projects.namespace_of(folder)


def _comma_list(value: str) -> list[str]:
    return [item.strip() for item in value.split(",")]
