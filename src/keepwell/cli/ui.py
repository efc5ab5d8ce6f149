"""`keepwell ui`."""

from functools import partial

from keepwell import wiring
from keepwell.cli import common
from keepwell.cli.common import Args, Parser
from keepwell.config import load_settings
from keepwell.memory import Memory
from keepwell.ui import serving


def configure_ui(parser: Parser) -> None:
    parser.add_argument("--port", type=int, default=0, help="a free one by default")
    parser.add_argument("--no-browser", "--no-open", action="store_true", help="only print the page's address")
    common.add_store_options(parser, json=False)


async def run_ui(args: Args) -> None:
    async def serve(memory: Memory) -> None:
        common.require_configured(memory)
        await serving.serve(memory, args.port, partial(print, flush=True), open_browser=not args.no_browser)

    await wiring.run_until_stopped(load_settings(store=args.store, namespace=args.namespace), serve)
