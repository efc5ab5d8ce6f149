"""`keepwell token`."""

from typing import Any

from keepwell.access import oauth_grants, tokens
from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.memory import Memory

_Outcome = tuple[dict[str, Any], str]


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


def _grant_line(grant: oauth_grants.ListedGrant) -> str:
    where, renewed = grant["redirect_uri"], grant["renewed_at"][:10]
    return f"  [{grant['id']}] granted to {grant['client']} ({where}): may {grant['access']}; last renewed {renewed}"
