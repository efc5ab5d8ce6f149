"""`keepwell entity`."""

from keepwell.cli import common, selectors
from keepwell.cli.common import Args, Parser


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
        selectors.refuse_empty(args)
    elif args.action == "store" and args.forget:
        selectors.refuse_empty(args, "store", "namespace", "forget")
    args.relations = [{"type": kind, "target": target} for kind, target in getattr(args, "pairs", None) or ()]
    await common.call(args)
