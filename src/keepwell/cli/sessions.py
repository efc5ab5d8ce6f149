"""The commands of the `sessions` toolset."""

from keepwell.cli import common, selectors
from keepwell.cli.common import Args, Parser

_MESSAGES = 'a JSON list of {"role": ..., "content": ...}, or - to read it from stdin'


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
        selectors.refuse_empty(args)
    await common.call(args)


async def run_compress(args: Args) -> None:
    selectors.refuse_empty(args, "store", "namespace", "keep")
    await common.call(args)
