"""`keepwell token`."""

from keepwell.access import tokens
from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser


def configure_token(parser: Parser) -> None:
    group = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    create = group.add_parser("create", help="make a token, and show it once", conflict_handler="resolve")
    listing = group.add_parser("list", help="list the tokens")
    revoke = group.add_parser("revoke", help="end a token, at once and on every server")
    for action in (parser, create, listing, revoke):
        common.add_store_options(action)
    create.add_argument("name", metavar="NAME", nargs="?", help="who or what it is for")
    summary = "a namespace that it may use; repeat for more, its default first"
    create.add_argument("--namespace", dest="namespaces", action="append", metavar="NAMESPACE", help=summary)
    rights = create.add_mutually_exclusive_group()
    rights.add_argument("--write", action="store_true", help="let it add and change memories; by default it only reads")
    rights.add_argument("--contribute", action="store_true", help="let it add memories, and change only its own")
    revoke.add_argument("token", metavar="TOKEN", help="its id, its name or the token itself")


async def run_token(args: Args) -> None:
    async with common.open_memory(args) as memory:
        common.require_configured(memory)
        if args.action == "create":
            namespaces = args.namespaces or [memory.settings.namespace]
            token, secret = await tokens.create(
                memory.store, args.name, namespaces, args.write, contributes=args.contribute
            )
            result, text = {**token, "token": secret}, f"{secret}\n{_line(token)}\nIt is not shown again."
        elif args.action == "list":
            listed = await tokens.listed(memory.store)
            result, text = {"tokens": listed}, "\n".join(map(_line, listed)) or "No tokens."
        else:
            ids = await tokens.revoke(memory.store, args.token)
            result, text = {"revoked": ids}, f"Revoked {', '.join(ids)}."
    output.show({"status": "ok", **result}, text, as_json=args.json)


def _line(token: tokens.Token) -> str:
    return f"[{token['id']}] {token['name']}: may {token['access']} {', '.join(token['namespaces'])}"
