"""`keepwell sync`."""

import shlex

from keepwell.cli import common, output, transfer
from keepwell.cli.common import Args, Parser
from keepwell.results import Restored
from keepwell.sync.results import SyncConflict, Synced

_LISTED = 10
# Embedding loads the model and all of the vectors. The next search does that anyway, and fills in a few.
_LEAST_EMBEDDED = 50
_UNDO = "To take it back, here and then on the other machines"


def configure_sync(parser: Parser) -> None:
    parser.epilog = (
        "Keepwell only reads and writes the folder. Something else carries it between machines, such as Dropbox, "
        "iCloud, Syncthing or git. Every namespace is synced, and the folder is not encrypted."
    )
    parser.add_argument("folder", metavar="FOLDER", nargs="?", help="KEEPWELL_SYNC_FOLDER by default")
    parser.add_argument("--undo", action="store_true", help="take back the last sync that changed memories here")
    common.add_store_options(parser)


async def run_sync(args: Args) -> None:
    async with common.open_memory(args) as memory:
        common.require_configured(memory)
        if args.undo:
            undone = await memory.undo_sync()
            output.show(undone, _undo_summary(undone), as_json=args.json)
        else:
            result = await memory.sync(args.folder)
            if result["added"] + result["changed"] >= _LEAST_EMBEDDED:
                await transfer.embed(memory, result["namespaces"], result)
            output.show(result, _summary(result), as_json=args.json)


def _summary(result: Synced) -> str:
    counts = ", ".join(f"{result[name]:,} {name}" for name in ("added", "changed", "removed", "erased"))
    lines = [f"Sent {result['sent']:,}. Received: {counts}."]
    if not result["machines"]:
        lines.append(f"No other machine has synced through {result['folder']} yet.")
    lines += map(_conflict, result["conflicts"][:_LISTED])
    if len(result["conflicts"]) > _LISTED:
        lines.append(f"There are {len(result['conflicts']) - _LISTED:,} more conflicts like these.")
    if result["undo"]:
        namespace = shlex.quote(result["namespaces"][0])
        lines.append(f"{_UNDO}: keepwell checkpoint restore {result['undo']} --namespace {namespace}")
    elif result["undo_steps"]:
        lines.append(f"{_UNDO}: keepwell sync --undo")
    return "\n".join(filter(None, [*lines, result.get("notice")]))


def _conflict(conflict: SyncConflict) -> str:
    outcome = "was edited on one machine and deleted on another, and stays deleted"
    if conflict["content"]:
        outcome = f'was edited on two machines, and is now "{_one_line(conflict["content"])}"'
    other = f'The other version, "{_one_line(conflict["other"])}", is in its history.'
    return f"Conflict: {conflict['id']} in {conflict['namespace']} {outcome}. {other}"


def _one_line(content: str) -> str:
    return " ".join(content.split())


def _undo_summary(result: Restored) -> str:
    counts = f"{result['added']:,} brought back, {result['changed']:,} changed, {result['removed']:,} removed"
    lines = [f"Undone: {counts}. The next sync does the same on the other machines.", result.get("notice")]
    return "\n".join(filter(None, lines))
