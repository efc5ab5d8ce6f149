"""`keepwell checkpoint`."""

from pathlib import Path

from keepwell.cli import common, selectors
from keepwell.cli.common import Args, Parser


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
        selectors.refuse_empty(args)
    await common.call(args)


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().absolute())
