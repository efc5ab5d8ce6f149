"""`keepwell install`, `uninstall` and `doctor`."""

import argparse
import os
import re
from pathlib import Path

from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.config import load_settings
from keepwell.errors import InvalidInput, ModelError
from keepwell.setup import installing
from keepwell.setup.clients import CLIENTS, SERVER, Remote
from keepwell.setup.doctor import diagnose


def configure_install(parser: Parser) -> None:
    _add_client_options(parser)
    parser.add_argument("--hooks", action="store_true", help="in a coding agent, recall and capture without asking")
    parser.add_argument("--url", help="connect to the server at this address, rather than start one")
    parser.add_argument("--token-env", metavar="NAME", help="the variable with that server's token: KEEPWELL_TOKEN")
    parser.add_argument("--toolsets", help="from core, entities, sessions, admin and graph, with commas; or all")
    parser.add_argument("--no-download", action="store_true", help="leave fetching the model to the first start")
    common.add_store_options(parser)


def configure_uninstall(parser: Parser) -> None:
    _add_client_options(parser)
    common.add_json_option(parser)


def configure_doctor(parser: Parser) -> None:
    common.add_store_options(parser)


async def run_install(args: Args) -> None:
    client = CLIENTS[args.client]
    given = {"store": args.store, "namespace": args.namespace, "toolsets": args.toolsets}
    if args.url is None and args.token_env is not None:
        raise InvalidInput("--token-env is for a remote server; give its address with --url.")
    if args.url is None:
        result = installing.install(client, args.config, given, hooks=args.hooks, name=args.name)
        given["embedder"] = result.get("embedder")
    elif args.hooks:
        raise InvalidInput("Hooks need a store that this machine can open; install them without --url.")
    elif any(given.values()):
        raise InvalidInput("A remote server and its token decide the store, namespace and toolsets; leave them out.")
    else:
        result = installing.connect(client, args.config, Remote.at(args.url, args.token_env), args.name)
    try:
        if not args.no_download and args.url is None:
            await installing.fetch_models(load_settings(**given))
    except ModelError as error:
        later = f"Search is by keywords for now, because {error}; the server tries again when it starts."
        result["notice"] = f"{result.get('notice', '')} {later}".lstrip()
    offer = args.hooks and installing.import_offer(client, given)
    if offer:
        result["notice"] = f"{result.get('notice', '')} {offer}".lstrip()
    lines = [_line(file, "Wrote the {holds} to {path}", "{path} already has the {holds}") for file in result["files"]]
    if result.get("notice"):
        lines.append(result["notice"])
    output.show(result, "\n".join([*lines, f"Restart {client.title} to use it."]), as_json=args.json)


def run_uninstall(args: Args) -> None:
    result = installing.uninstall(CLIENTS[args.client], args.config, args.name)
    lines = [
        _line(file, "Removed the {holds} from {path}", "{path} has no Keepwell {holds}") for file in result["files"]
    ]
    output.show(result, "\n".join([*lines, "Your memories are kept."]), as_json=args.json)


async def run_doctor(args: Args) -> int:
    result = await diagnose(args.store, args.namespace)
    lines = []
    for finding in result["checks"]:
        lines.append(f"{finding['state']:8} {finding['check']:15} {finding['detail']}")
        if "remedy" in finding:
            lines.append(f"{'':24} {finding['remedy']}")
    output.show(result, "\n".join(lines), as_json=args.json)
    return int(result["status"] != "ok")


def _add_client_options(parser: Parser) -> None:
    parser.add_argument("client", metavar="CLIENT", choices=CLIENTS, help=", ".join(CLIENTS))
    parser.add_argument(
        "--config", metavar="FILE", type=_file, help="a file other than the user's, such as a project's"
    )
    parser.add_argument("--name", default=SERVER, type=_name, help="the entry's name, to have more than one server")


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
        raise argparse.ArgumentTypeError("clients take only letters, digits, - and _")
    return name


def _file(name: str) -> Path:
    return Path(os.path.normpath(Path(name).expanduser().absolute()))


def _line(file: installing.Edited, if_changed: str, if_not: str) -> str:
    backup = f" (backup: {Path(file['backup']).name})" if "backup" in file else ""
    return f"{(if_changed if file['changed'] else if_not).format(**file)}{backup}."
