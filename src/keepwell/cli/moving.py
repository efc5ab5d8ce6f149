"""`keepwell backup`, `keepwell restore` and `keepwell copy`."""

import argparse

from keepwell.cli import common, output, selectors
from keepwell.cli.common import Args, Parser
from keepwell.config import load_settings
from keepwell.errors import InvalidInput
from keepwell.storage.backup import backup
from keepwell.storage.copying import copy
from keepwell.storage.restore import restore


def configure_backup(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new file; it is a SQLite store, with every namespace")
    common.add_store_options(parser)


def configure_restore(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="a backup, or a copy of a store; servers may go on running")
    common.add_store_options(parser)


def configure_copy(parser: Parser) -> None:
    parser.add_argument("source", metavar="FROM", help="a SQLite path, a backup or a store's URL")
    parser.add_argument("target", metavar="TO", help="a store that is empty, or an earlier copy of FROM")
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON")


async def run_backup(args: Args) -> None:
    _refuse_namespace(args)
    result = await backup(load_settings(store=args.store).store, args.file)
    summary = f"Backed up {result['source']} to {result['path']} ({result['bytes']:,} bytes)."
    output.show(result, f"{summary} {result.get('notice', '')}".rstrip(), as_json=args.json)


async def run_restore(args: Args) -> None:
    selectors.refuse_empty(args)
    _refuse_namespace(args)
    result = await restore(load_settings(store=args.store).store, args.file)
    lines = [f"Restored {result['store']} from {result['source']} (namespaces: {result['namespaces']:,})."]
    if "previous" in result:
        lines.append("Memories erased and tokens revoked since the backup are back too.")
        lines.append(f"What the store held is in {result['previous']}; restore that to go back.")
    for namespace, token in result.get("undo", {}).items():
        lines.append(f"To take back the change to {namespace}, use the undo token {token}.")
    output.show(result, "\n".join(lines), as_json=args.json)


async def run_copy(args: Args) -> None:
    _refuse_namespace(args)
    result = await copy(args.source, args.target)
    summary = (
        f"Copied {result['source']} to {result['target']} and verified it "
        f"(namespaces: {result['namespaces']:,}, commits: {result['commits']:,}). "
        "Run `keepwell reindex` on the copy to embed it."
    )
    output.show(result, f"{summary} {result.get('notice', '')}".rstrip(), as_json=args.json)


def _refuse_namespace(args: Args) -> None:
    # Whoever asks for one namespace must not be handed everyone's.
    if args.namespace:
        raise InvalidInput(f"`keepwell {args.command}` takes every namespace; for one, use `keepwell export`.")
