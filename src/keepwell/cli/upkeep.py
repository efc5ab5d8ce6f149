"""The commands on a store as a whole."""

from tqdm import tqdm

from keepwell.cli import common, output, selectors
from keepwell.cli.common import Args, Parser
from keepwell.prompts import replies
from keepwell.results import add_notice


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
run_clear = run_prune = selectors.call


async def run_memory(args: Args) -> None:
    selectors.refuse_empty(args, "store", "namespace")
    args.command = args.line
    await common.call(args)


async def run_reindex(args: Args) -> None:
    from keepwell.setup import models

    with tqdm(desc="Embedding", unit=" passages", delay=1) as bar:

        def progress(done: int, left: int) -> None:
            bar.total = done + left
            bar.update(done - bar.n)

        async with common.open_memory(args, embedder=args.embedder) as memory:
            if args.embedder:
                await models.fetch(memory.settings)
            result = await memory.reindex(rebuild=args.rebuild, progress=progress)
    # Only now, so that searches keep the old model until the new one has all its vectors.
    if args.embedder:
        add_notice(result, models.choose(args.embedder), "Restart your clients to use it.")
    output.show(result, replies.render("reindex", result), as_json=args.json)
