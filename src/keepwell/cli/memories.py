"""The commands on memories, entities, sessions and checkpoints."""

import argparse
from pathlib import Path

from keepwell.cli import common
from keepwell.cli.common import Args, Parser
from keepwell.errors import InvalidInput, NotFound

_ALL_TYPES = "long_term, short_term, episodic or entity"

_MESSAGES = 'a JSON list of {"role": ..., "content": ...}, or - to read it from stdin'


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
    parser.add_argument("--only", action="append", metavar="FIELD", help="with --revision: bring back only this field")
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
run_move = common.call_guarded


async def run_list(args: Args) -> None:
    args.since, args.until = args.since or args.day, args.until or args.day
    await common.call(args)


async def run_update(args: Args) -> None:
    common.refuse_empty(args, "store", "namespace", "revision", "if_revision")
    args.content = args.content or args.text
    await common.call(args)


async def run_delete(args: Args) -> None:
    common.refuse_empty(args)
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


def configure_entity(parser: Parser) -> None:
    add = common.actions(parser)
    store = add("store", "store_entity", "store an entity, or merge into the one of that name")
    store.add_argument("name", metavar="NAME")
    store.add_argument("--type", dest="entity_type")
    store.add_argument("--attributes", metavar="JSON")
    store.add_argument("--observation", dest="observations", action="append", metavar="TEXT")
    store.add_argument("--relation", dest="pairs", action="append", nargs=2, metavar=("TYPE", "TARGET"))
    store.add_argument("--forget", action="append", help="an observation, attribute name or relation target to drop")
    listing = add("list", "get_entities", "show one entity, or all")
    listing.add_argument("name", metavar="NAME", nargs="?")
    listing.add_argument("--type", dest="entity_type")
    listing.add_argument("--depth", help="also those this many relations away")
    listing.add_argument("--cursor")
    add("delete", "delete_entity", "delete an entity and the relations to it").add_argument("name", metavar="NAME")


async def run_entity(args: Args) -> None:
    if args.action == "delete":
        common.refuse_empty(args)
    elif args.action == "store" and args.forget:
        common.refuse_empty(args, "store", "namespace", "forget")
    args.relations = [{"type": kind, "target": target} for kind, target in getattr(args, "pairs", None) or ()]
    await common.call(args)


def configure_session(parser: Parser) -> None:
    add = common.actions(parser)

    def add_named(name: str, method: str, summary: str) -> Parser:
        action = add(name, method, summary)
        action.add_argument("session", metavar="NAME")
        return action

    append = add_named("add", "add_messages", "append messages")
    append.add_argument("messages", metavar="MESSAGES", type=common.text_or_stdin, help=_MESSAGES)
    save = add_named("save", "save_session", "keep the short-term buffer with the session")
    save.add_argument("--messages", type=common.text_or_stdin, help=_MESSAGES)
    resume = add_named("resume", "resume_session", "show the messages and bring back the buffer")
    resume.add_argument("--max-messages")
    resume.add_argument("--max-chars", help="cut the reply to about this size")
    resume.add_argument("--cursor", help="from the last reply, for earlier messages")
    add("list", "list_sessions", "list the sessions, newest first")
    summarize = add_named("summarize", "summarize_session", "write or replace the summary")
    summarize.add_argument("--summary")
    summarize.add_argument("--topic", dest="topics", action="append")
    add_named("delete", "delete_session", "delete a session").add_argument("--summary-only", action="store_true")


def configure_compress(parser: Parser) -> None:
    parser.add_argument("--keep", help="how many of the newest items stay; 10 by default")
    parser.add_argument("--summary")
    common.calls(parser, "compress_memory")


def configure_extract(parser: Parser) -> None:
    parser.add_argument("user_message", metavar="TEXT", type=common.text_or_stdin, help="or - to read it from stdin")
    parser.add_argument("--assistant-message")
    parser.add_argument("--min-importance")
    parser.add_argument("--dry-run", action="store_true", help="only show what would be stored")
    common.calls(parser, "extract_memories")


run_extract = common.call


async def run_session(args: Args) -> None:
    if args.action == "delete":
        common.refuse_empty(args)
    await common.call(args)


async def run_compress(args: Args) -> None:
    common.refuse_empty(args, "store", "namespace", "keep")
    await common.call(args)


def configure_checkpoint(parser: Parser) -> None:
    add = common.actions(parser)
    create = add("create", "create_checkpoint", "mark the present state")
    create.add_argument("name", metavar="NAME", nargs="?")
    create.add_argument("--file", dest="files", action="append", type=_absolute, help="also snapshot this file")
    add("list", "list_checkpoints", "list the checkpoints, newest first")
    restore = add("restore", "restore_checkpoint", "go back to a checkpoint, or reverse one operation")
    restore.add_argument("checkpoint", metavar="CHECKPOINT", help="an id, a name or an undo token")
    restore.add_argument("--dry-run", action="store_true", help="only show what would change")
    restore.add_argument("--restore-files", action="store_true", help="also put back its file snapshots")
    delete = add("delete", "delete_checkpoint", "delete a checkpoint; no memory changes")
    delete.add_argument("checkpoint", metavar="CHECKPOINT", help="an id or a name")


async def run_checkpoint(args: Args) -> None:
    if args.action in ("restore", "delete"):
        common.refuse_empty(args)
    await common.call(args)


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


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
