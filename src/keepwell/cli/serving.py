"""`keepwell serve`, `keepwell ui` and `keepwell token`."""

from functools import partial
from typing import Any

from keepwell import wiring
from keepwell.access import oauth_grants, tokens
from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.config import load_settings
from keepwell.errors import ConfigError
from keepwell.memory import Memory
from keepwell.server import running
from keepwell.ui import app

_Outcome = tuple[dict[str, Any], str]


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
    async def serve(memory: Memory) -> None:
        common.require_configured(memory)
        await app.serve(memory, args.port, partial(print, flush=True), open_browser=not args.no_browser)

    await wiring.run_until_stopped(load_settings(store=args.store, namespace=args.namespace), serve)


def configure_token(parser: Parser) -> None:
    group = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    create = group.add_parser("create", help="make a token, and show it once", conflict_handler="resolve")
    listing = group.add_parser("list", help="list the tokens, each with the OAuth grants that it approved")
    revoke = group.add_parser("revoke", help="end a token or a grant, at once and on every server")
    for action in (parser, create, listing, revoke):
        common.add_store_options(action)
    create.add_argument("name", metavar="NAME", nargs="?", help="who it is for; shown beside what it writes")
    summary = "a namespace that it may use; repeat for more, its default first"
    create.add_argument("--namespace", dest="namespaces", action="append", metavar="NAMESPACE", help=summary)
    rights = create.add_mutually_exclusive_group()
    rights.add_argument("--write", action="store_true", help="let it add and change memories; by default it only reads")
    rights.add_argument("--contribute", action="store_true", help="let it add memories, and change only its own")
    revoke.add_argument("token", metavar="TOKEN", help="a token's id, its name or the token itself; or a grant's id")


async def run_token(args: Args) -> None:
    async with common.open_memory(args) as memory:
        common.require_configured(memory)
        result, text = await {"create": _create, "list": _list, "revoke": _revoke}[args.action](memory, args)
    output.show({"status": "ok", **result}, text, as_json=args.json)


async def _create(memory: Memory, args: Args) -> _Outcome:
    namespaces = args.namespaces or [memory.settings.namespace]
    token, secret = await tokens.create(memory.store, args.name, namespaces, args.write, contributes=args.contribute)
    return {**token, "token": secret}, f"{secret}\n{_token_line(token)}\nIt is not shown again."


async def _list(memory: Memory, _: Args) -> _Outcome:
    listed, grants = await tokens.listed(memory.store), await oauth_grants.listed(memory.store)
    lines = []
    for token in listed:
        lines.append(_token_line(token))
        lines += [_grant_line(grant) for grant in grants if grant["token_id"] == token["id"]]
    return {"tokens": listed, "grants": grants}, "\n".join(lines) or "No tokens."


async def _revoke(memory: Memory, args: Args) -> _Outcome:
    ids = await oauth_grants.revoke(memory.store, args.token) or await tokens.revoke(memory.store, args.token)
    return {"revoked": ids}, f"Revoked {', '.join(ids)}."


def _token_line(token: tokens.ListedToken) -> str:
    verb = "contribute to" if token["access"] == "contribute" else token["access"]
    return f"[{token['id']}] {token['name']}: may {verb} {', '.join(token['namespaces'])}"


def _grant_line(grant: oauth_grants.Listed) -> str:
    where, renewed = grant["redirect_uri"], grant["renewed_at"][:10]
    return f"  [{grant['id']}] granted to {grant['client']} ({where}): may {grant['access']}; last renewed {renewed}"
