"""`keepwell export mem0://USER`, which says what would leave this machine and asks first."""

import signal
import sys

from tqdm import tqdm

from keepwell.cli import common, output
from keepwell.cli.common import Args
from keepwell.errors import InvalidInput, StoreError
from keepwell.importing import mem0_hosted
from keepwell.importing.mem0_hosted import ExportPlan


async def run(args: Args) -> None:
    if args.all_namespaces or args.format:
        raise InvalidInput("A user of mem0 takes one namespace, in mem0's format; leave out the other options.")
    async with common.open_memory(args) as memory, mem0_hosted.connect(args.file) as service:
        common.require_configured(memory)
        namespace = memory.resolve_namespace(None)
        plan = await mem0_hosted.plan_export(service, memory.store, namespace)
        total = len(plan.new) + len(plan.changed)
        if total or plan.outdated:
            _say(_announcement(plan, namespace, f"the user {service.user} at {service.host}"))
            if not args.yes and not _is_confirmed():
                raise InvalidInput("Nothing was sent. Answer y, or pass --yes.")
        with tqdm(desc="Exporting", total=total, unit=" memories", delay=1) as bar:
            refusals = await mem0_hosted.export(service, plan, bar.update)
    for refusal in refusals:
        _say(f"[{refusal.id}] {refusal.reason}")
    if refusals:
        raise StoreError(f"mem0 did not store {len(refusals):,} of {total:,}; run the export again to send only those.")
    counts = {"exported": len(plan.new), "updated": len(plan.changed), "deleted": len(plan.outdated)}
    counts |= {"duplicates": plan.unchanged, "credentials": plan.masked}
    summary = "Exported {exported:,} to mem0, updated {updated:,} and deleted {deleted:,}; {duplicates:,} were there."
    result = {"status": "ok", "format": "mem0", "namespaces": [namespace], **counts}
    output.show(result, summary.format_map(counts), as_json=args.json)


def _announcement(plan: ExportPlan, namespace: str, place: str) -> str:
    total = len(plan.new) + len(plan.changed)
    lines = [f"{total:,} {'memory' if total == 1 else 'memories'} of {namespace} will leave this machine for {place}."]
    if plan.changed:
        lines.append(f"Of those, {len(plan.changed):,} will overwrite an earlier version there.")
    if plan.masked:
        lines.append(f"Credentials have been taken out of {plan.masked:,}.")
    if plan.outdated:
        lines.append(f"{len(plan.outdated):,} that an earlier export sent will be deleted there, as no longer current.")
    return "\n".join(lines)


def _is_confirmed() -> bool:
    _say("Go ahead? [y/N]")
    # The event loop's handler would only take effect once the user had answered.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    finally:
        signal.signal(signal.SIGINT, handler)


def _say(message: str) -> None:
    print(output.printable(message), file=sys.stderr, flush=True)
