"""`keepwell sync`."""

import getpass
import shlex
import sys
from typing import TYPE_CHECKING

from keepwell.cli import common, output, transfer
from keepwell.cli.common import Args, Parser
from keepwell.errors import InvalidInput, PassphraseNeeded
from keepwell.results import Restored
from keepwell.sync.results import SyncConflict, Synced

if TYPE_CHECKING:
    from keepwell.memory import Memory

_LISTED = 10
# Embedding loads the model and all of the vectors. The next search does that anyway, and fills in a few.
_LEAST_EMBEDDED = 50
_UNDO = "To take it back, here and then on the other machines"


def configure_sync(parser: Parser) -> None:
    parser.epilog = (
        "Keepwell only reads and writes the folder. Something else carries it between machines, such as Dropbox, "
        "iCloud, Syncthing or git. Every namespace is synced. The folder is encrypted with a passphrase, which is "
        "asked for once on each machine, or comes from KEEPWELL_SYNC_PASSPHRASE."
    )
    parser.add_argument("folder", metavar="FOLDER", nargs="?", help="KEEPWELL_SYNC_FOLDER by default")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--plain", action="store_true", help="leave the folder unencrypted, from now on")
    choice.add_argument("--encrypt", action="store_true", help="ask for the passphrase, as for a folder that was plain")
    new = "ask for a new passphrase, or read it from stdin; the old one is not needed on a machine that has synced"
    choice.add_argument("--change-passphrase", action="store_true", help=new)
    choice.add_argument("--undo", action="store_true", help="take back the last sync that changed memories here")
    common.add_store_options(parser)


async def run_sync(args: Args) -> None:
    async with common.open_memory(args) as memory:
        common.require_configured(memory)
        if args.undo:
            undone = await memory.undo_sync()
            output.show(undone, _undo_summary(undone), as_json=args.json)
        else:
            result = await _sync(memory, args)
            if result["added"] + result["changed"] >= _LEAST_EMBEDDED:
                await transfer.embed(memory, result["namespaces"], result)
            changed = "The passphrase has been changed.\n" * args.change_passphrase
            output.show(result, changed + _summary(result), as_json=args.json)


async def _sync(memory: "Memory", args: Args) -> Synced:
    passphrase = new = None
    if args.change_passphrase:
        new = _ask("New passphrase", twice=True)
    elif args.encrypt:
        passphrase = _ask("Passphrase", twice=True)
    try:
        return await memory.sync(args.folder, passphrase=passphrase, plain=args.plain, new_passphrase=new)
    except PassphraseNeeded as needed:
        if not sys.stdin.isatty():
            raise
        if needed.is_new:
            print("Choose a passphrase for the folder. Each of your machines will ask for it once.", file=sys.stderr)
        passphrase = _ask("Passphrase", twice=needed.is_new)
    return await memory.sync(args.folder, passphrase=passphrase, new_passphrase=new)


def _ask(what: str, *, twice: bool) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline()
    try:
        typed = getpass.getpass(f"{what}: ")
        if twice and getpass.getpass("The same again: ") != typed:
            raise InvalidInput("The two passphrases differ, so nothing was done; try again.")
    except EOFError:
        raise InvalidInput("No passphrase was given, so nothing was done.") from None
    return typed


def _summary(result: Synced) -> str:
    counts = ", ".join(f"{result[name]:,} {name}" for name in ("added", "changed", "removed", "erased"))
    lines = [f"Sent {result['sent']:,}. Received: {counts}."]
    if not result["machines"]:
        lines.append(f"No other machine has synced through {result['folder']} yet.")
    lines += map(_conflict, result["conflicts"][:_LISTED])
    if len(result["conflicts"]) > _LISTED:
        lines.append(f"There are {len(result['conflicts']) - _LISTED:,} more conflicts like these.")
    if result["conflicts"]:
        lines.append("`keepwell review` shows how to settle each.")
    if result["first"]:
        lines.append("To take it back, on this machine alone: keepwell sync --undo")
    elif result["undo"]:
        namespace = shlex.quote(result["namespaces"][0])
        lines.append(f"{_UNDO}: keepwell checkpoint restore {result['undo']} --namespace {namespace}")
    elif result["undo_steps"]:
        lines.append(f"{_UNDO}: keepwell sync --undo")
    return "\n".join(filter(None, [*lines, result.get("notice")]))


def _conflict(conflict: SyncConflict) -> str:
    outcome = "was edited on one machine and deleted on another, and stays deleted"
    if conflict["content"]:
        outcome = f'was edited on two machines, and is now "{_one_line(conflict["content"])}"'
    other = "" if conflict["other"] == conflict["content"] else f', "{_one_line(conflict["other"])}",'
    rest = f"The other version{other} is in its history. {conflict['difference']}".rstrip()
    return f"Conflict: {conflict['id']} in {conflict['namespace']} {outcome}. {rest}"


def _one_line(content: str) -> str:
    return " ".join(content.split())


def _undo_summary(result: Restored) -> str:
    counts = f"{result['added']:,} brought back, {result['changed']:,} changed, {result['removed']:,} removed"
    lines = [f"Undone: {counts}.", result.get("notice")]
    return "\n".join(filter(None, lines))
