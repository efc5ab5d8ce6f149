"""The commands on single memories."""

import argparse

from keepwell.cli import common, selectors
from keepwell.cli.common import Args, Parser
from keepwell.errors import InvalidInput, NotFound

_ALL_TYPES = "long_term, short_term, episodic or entity"


def configure_add(parser: Parser) -> None:
    parser.add_argument("content", metavar="TEXT", type=common.text_or_stdin, help="or - to read it from stdin")
    _add_fields(parser)
    common.calls(parser, "store_memory")


def configure_search(parser: Parser) -> None:
    parser.add_argument("query", metavar="QUERY")
    parser.add_argument("--min-score", help="from 0 to 1; 0 keeps weak matches")
    parser.add_argument("--explain", action="store_true", help="show each signal's share of the ranking")
    parser.add_argument("--why-not", metavar="ID", help="say what kept this memory out, or down")
    _add_filters(parser, limit=5)


def configure_list(parser: Parser) -> None:
    parser.add_argument("--day", help="only this day, month or year: 2025-03-14, 2025-03 or 2025")
    _add_filters(parser, limit=50)


def configure_show(parser: Parser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("--around", metavar="N", help="also show this many messages before and after it")
    common.calls(parser, "get_memory")


def configure_update(parser: Parser) -> None:
    parser.add_argument("id", metavar="ID")
    parser.add_argument("text", metavar="TEXT", nargs="?", type=common.text_or_stdin, help="the new content")
    parser.add_argument("--content", type=common.text_or_stdin, help="the same as TEXT")
    parser.add_argument("--clear", action="append", metavar="FIELD", help="empty this field")
    parser.add_argument("--revision", help="bring back this revision; `keepwell show` lists them")
    parser.add_argument("--if-revision", metavar="N", help="change nothing if there is a later revision than this")
    _add_fields(parser)
    common.calls(parser, "update_memory")


def configure_delete(parser: Parser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*")
    parser.add_argument("--matching", metavar="TEXT", help="literal text that the content contains")
    parser.add_argument("--author")
    common.add_tags(parser, "a tag that they must have")
    common.add_type(parser, _ALL_TYPES)
    parser.add_argument("--dry-run", action="store_true", help="only show what would go")
    parser.add_argument("--erase", action="store_true", help="destroy them and their history, with no undo")
    everywhere = "with --erase: look for the text in every field and revision, of deleted memories too"
    parser.add_argument("--everywhere", action="store_true", help=everywhere)
    parser.add_argument("--all-namespaces", action="store_true", help="apply the same filters in every namespace")
    common.calls(parser, "delete_memory")


def configure_move(parser: Parser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="+")
    parser.add_argument("--to", required=True, metavar="NAMESPACE", help="where they go; --namespace is where they are")
    common.calls(parser, "move_memories")


def configure_context(parser: Parser) -> None:
    parser.add_argument("query", metavar="QUERY", nargs="?")
    parser.add_argument("--max-tokens")
    _add_as_of(parser)
    common.calls(parser, "get_context")


run_add = run_search = run_show = run_context = common.call
run_move = selectors.call


async def run_list(args: Args) -> None:
    args.since, args.until = args.since or args.day, args.until or args.day
    await common.call(args)


async def run_update(args: Args) -> None:
    selectors.refuse_empty(args, "store", "namespace", "revision", "if_revision")
    args.content = args.content or args.text
    await common.call(args)


async def run_delete(args: Args) -> None:
    selectors.refuse_empty(args)
    if args.everywhere and (args.ids or not args.erase):
        raise InvalidInput("--everywhere goes with --erase and --matching, and no ID.")
    if args.all_namespaces and args.namespace:
        raise InvalidInput("Give either --namespace or --all-namespaces.")
    if args.json and args.ids[1:]:
        raise InvalidInput("--json prints one result, so give one ID.")
    if args.all_namespaces:
        args.method = "delete_in_all_namespaces"
    elif args.erase and not args.ids:
        args.method = "erase_memories"
    missing = []
    for id in dict.fromkeys(args.ids or [None]):
        args.id = id
        try:
            await common.call(args)
        except NotFound as error:
            missing.append(str(error))
    if missing:
        raise NotFound(" ".join(missing))


def _add_fields(parser: Parser) -> None:
    common.add_type(parser, "long_term, short_term or episodic")
    common.add_tags(parser, "a tag")
    parser.add_argument("--topic", help='what the fact is about, in a few words, such as "home city"')
    cue = "a word for a situation in which it matters; repeat for more"
    parser.add_argument("--cue", dest="cues", action="append", metavar="CUE", help=cue)
    parser.add_argument("--cues", action="extend", type=lambda text: text.split(","), metavar="A,B", help="as a list")
    parser.add_argument("--pinned", action=argparse.BooleanOptionalAction, help="every conversation should know it")
    outdated = "an outdated memory that this replaces; repeat for more"
    parser.add_argument("--supersedes", action="append", metavar="ID", help=outdated)
    parser.add_argument("--at-once", action="store_true", help="supersede now, although --starts-at is ahead")
    both = "a memory that this does not replace; repeat for more"
    parser.add_argument("--also-true", action="append", metavar="ID", help=both)
    parser.add_argument("--starts-at", metavar="TIME", help="when it takes place or becomes true")
    parser.add_argument("--ends-at", metavar="TIME", help="when it is over; a bare date includes that day")
    parser.add_argument("--repeats", help="weekly, monthly or yearly, from --starts-at")
    for flag in ("--importance", "--quality"):
        parser.add_argument(flag, help="from 0 to 1")
    for flag in ("--occurred-at", "--expires-at"):
        parser.add_argument(flag, metavar="TIME", help="ISO 8601")
    for flag in ("--category", "--author", "--session", "--source"):
        parser.add_argument(flag)
    parser.add_argument("--metadata", metavar="JSON")


def _add_filters(parser: Parser, limit: int) -> None:
    parser.add_argument("-n", "--limit", default=limit, help=f"how many to show; {limit} by default")
    common.add_type(parser, _ALL_TYPES)
    common.add_tags(parser, "a tag that they must have")
    for flag in ("--topic", "--category", "--author", "--session", "--min-quality", "--cursor"):
        parser.add_argument(flag)
    for flag in ("--since", "--until"):
        parser.add_argument(flag, metavar="TIME", help="ISO 8601")
    _add_as_of(parser)
    parser.add_argument("--order", help="relevance, newest or oldest")
    parser.add_argument("--include-expired", action="store_true", help="also what is expired or superseded")
    common.calls(parser, "search_memory", whole=True)


def _add_as_of(parser: Parser) -> None:
    parser.add_argument("--as-of", metavar="TIME", help="answer as at this time, in ISO 8601")
