"""The commands on a store as a whole, such as `stats`, `reindex`, `backup` and `copy`."""

import shlex
import sys
from collections.abc import Sequence

from tqdm import tqdm

from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.config import load_settings
from keepwell.errors import InvalidInput
from keepwell.prompts import replies
from keepwell.results import add_notice
from keepwell.storage.backup import backup, delete_backups
from keepwell.storage.copying import copy
from keepwell.storage.restore import restore

_CATCH_UP = "put the backup in place, and let the next sync redo what has happened since, deletes included"
_BRING_BACK = "bring the backup's memories back on every machine, and keep those added since"


def configure_stats(parser: Parser) -> None:
    common.calls(parser, "memory_stats")


def configure_clear(parser: Parser) -> None:
    parser.add_argument("memory_type", metavar="TYPE", help="short_term, long_term, episodic, entity or all")
    common.calls(parser, "clear_memory")


def configure_memory(parser: Parser) -> None:
    parser.add_argument("line", metavar="COMMAND", nargs="?", default="help", help='in quotes, as in "add Likes tea"')
    common.calls(parser, "memory_command")


def configure_prune(parser: Parser) -> None:
    summary = "free what was replaced or deleted this long ago; KEEPWELL_UNDO_DAYS by default"
    parser.add_argument("--older-than", dest="older_than_days", metavar="DAYS", help=summary)
    parser.add_argument("--dry-run", action="store_true", help="only count what would go")
    common.calls(parser, "prune")


def configure_reindex(parser: Parser) -> None:
    parser.add_argument("--rebuild", action="store_true", help="first make the index again from the log")
    parser.add_argument("--embedder", metavar="MODEL", help="switch to this model for good, such as multilingual")
    common.add_store_options(parser)


run_stats = common.call
run_clear = run_prune = common.call_guarded


async def run_memory(args: Args) -> None:
    common.refuse_empty(args, "store", "namespace")
    args.command = args.line
    await common.call(args)


async def run_reindex(args: Args) -> None:
    from keepwell.setup import installing

    with tqdm(desc="Embedding", unit=" passages", delay=1) as bar:

        def progress(done: int, left: int) -> None:
            bar.total = done + left
            bar.update(done - bar.n)

        async with common.open_memory(args, embedder=args.embedder) as memory:
            if args.embedder:
                await installing.fetch_models(memory.settings)
            result = await memory.reindex(rebuild=args.rebuild, progress=progress)
    # Only now, so that searches keep the old model until the new one has all its vectors.
    if args.embedder:
        add_notice(result, installing.choose_embedder(args.embedder), "Restart your clients to use it.")
    output.show(result, replies.render("reindex", result), as_json=args.json)


def configure_backup(parser: Parser) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument(
        "file", metavar="FILE", nargs="?", help="a new file; it is a SQLite store, with every namespace"
    )
    choice.add_argument("--delete", nargs="+", metavar="BACKUP", help="delete these backups, which an erase has named")
    common.add_store_options(parser)


def configure_restore(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="a backup, or a copy of a store; servers may go on running")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--catch-up", action="store_true", help=f"if the store syncs: {_CATCH_UP}")
    choice.add_argument("--bring-back", action="store_true", help=f"if the store syncs: {_BRING_BACK}")
    common.add_store_options(parser)


def configure_copy(parser: Parser) -> None:
    parser.add_argument("source", metavar="FROM", help="a SQLite path, a backup or a store's URL")
    parser.add_argument("target", metavar="TO", help="a store that is empty, or an earlier copy of FROM")
    common.add_json_option(parser)


async def run_backup(args: Args) -> None:
    _refuse_namespace(args)
    if args.delete:
        deleted = await delete_backups(load_settings(store=args.store).store, args.delete)
        output.show({"status": "ok", "deleted": deleted}, f"Deleted {', '.join(deleted)}.", as_json=args.json)
        return
    result = await backup(load_settings(store=args.store).store, args.file)
    summary = f"Backed up {result['source']} to {result['path']} ({result['bytes']:,} bytes)."
    output.show(result, f"{summary} {result.get('notice', '')}".rstrip(), as_json=args.json)


async def run_restore(args: Args) -> None:
    common.refuse_empty(args)
    _refuse_namespace(args)
    # Late, so that a backup starts without it.
    from keepwell.sync import syncing

    settings = load_settings(store=args.store)
    folders = await syncing.folders_of(settings, args.file)
    if folders and not (args.catch_up or args.bring_back):
        args.bring_back = _ask_to_bring_back(folders)
    if args.bring_back:
        result = await syncing.bring_back(settings, args.file)
    else:
        result = await restore(settings.store, args.file)
    lines = [f"Restored {result['store']} from {result['source']} (namespaces: {result['namespaces']:,})."]
    if args.bring_back:
        lines.append("Memories added since the backup stay. The next sync brings the others back on every machine.")
    elif folders:
        lines.append("The next sync catches up with the other machines, deletes included.")
    if "previous" in result:
        lines.append(f"What the store held is in {result['previous']}; restore that to go back.")
    for namespace, ids in result.get("erased_since", {}).items():
        command = shlex.join(["keepwell", "delete", *ids, "--erase", "--namespace", namespace])
        lines.append(f"The backup holds memories that were erased since. To erase them again: {command}")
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


def _ask_to_bring_back(folders: Sequence[str]) -> bool:
    why = f"This store syncs through {', '.join(folders)}, so the next sync would take a plain restore back."
    if not sys.stdin.isatty():
        raise InvalidInput(
            f"Nothing was restored. {why} Add --catch-up to {_CATCH_UP}. Or add --bring-back to {_BRING_BACK}."
        )
    choices = f"1. Catch up: {_CATCH_UP}.\n2. Bring back: {_BRING_BACK}."
    output.say((f"{why}\n{choices}\nWhich do you mean, 1 or 2? "), end="")
    answer = sys.stdin.readline().strip()
    if answer not in ("1", "2"):
        raise InvalidInput("Nothing was restored; answer 1 or 2.")
    return answer == "2"


def _refuse_namespace(args: Args) -> None:
    # Whoever asks for one namespace must not be handed everyone's.
    if args.namespace:
        raise InvalidInput(f"`keepwell {args.command}` takes every namespace; for one, use `keepwell export`.")
