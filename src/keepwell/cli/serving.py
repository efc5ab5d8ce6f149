"""`keepwell serve` and `keepwell ui`."""

from functools import partial

from keepwell import wiring
from keepwell.cli import common
from keepwell.cli.common import Args, Parser
from keepwell.config import load_settings
from keepwell.errors import ConfigError
from keepwell.memory import Memory
from keepwell.server import running


def configure_serve(parser: Parser) -> None:
    transports = ("stdio", "sse", "http")
    parser.add_argument(
        "--transport", choices=transports, help="stdio by default; sse and http both serve /mcp and /sse"
    )
    summary = "serve HTTP with OAuth, for connectors that reach it at this address through your TLS proxy"
    parser.add_argument("--public-url", metavar="URL", help=summary)
    parser.add_argument("--host", default="127.0.0.1", help="any but a loopback address needs a token")
    parser.add_argument("--port", type=int, default=8765, help="8765 by default; 0 picks a free one")
    parser.add_argument("--toolsets", help="from core, entities, sessions, admin and graph, with commas; or all")
    parser.add_argument("--no-auth", action="store_true", help="on loopback, ask for no token even if there are some")
    common.add_store_options(parser, json=False)


async def run_serve(args: Args) -> None:
    settings = load_settings(
        store=args.store, namespace=args.namespace, toolsets=args.toolsets, public_url=args.public_url
    )
    if args.public_url is not None and not args.public_url.strip():
        raise ConfigError("--public-url is empty; give the address of your proxy, such as https://memory.example.com.")
    if args.public_url and args.transport == "stdio":
        raise ConfigError("--public-url serves HTTP; leave out --transport stdio.")
    # Only the flag implies HTTP: the setting is also read by the servers that clients start over stdio.
    if args.transport == "stdio" or not (args.transport or args.public_url):
        await running.over_stdio(settings)
    else:
        await running.over_http(settings, args.host, args.port, no_auth=args.no_auth)


def configure_ui(parser: Parser) -> None:
    parser.add_argument("--port", type=int, default=0, help="a free one by default")
    parser.add_argument("--no-browser", "--no-open", action="store_true", help="only print the page's address")
    common.add_store_options(parser, json=False)


async def run_ui(args: Args) -> None:
    # Imported late, so that a server starts without it.
    from keepwell.ui import app

    async def serve(memory: Memory) -> None:
        common.require_configured(memory)
        await app.serve(memory, args.port, partial(print, flush=True), open_browser=not args.no_browser)

    await wiring.run_until_stopped(load_settings(store=args.store, namespace=args.namespace), serve)
