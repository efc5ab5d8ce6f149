"""The `import` and `export` commands."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from keepwell import controls
from keepwell.cli import common, output
from keepwell.cli.common import Args, Parser
from keepwell.errors import InvalidInput, KeepwellError, ModelError, StoreError
from keepwell.importing import mem0_hosted
from keepwell.importing.mem0_hosted import ExportPlan
from keepwell.language import text
from keepwell.results import Imported, Result, add_notice
from keepwell.storage import tasks

if TYPE_CHECKING:
    from keepwell.importing.importing import Step
    from keepwell.memory import Memory

_LINES_NAMED = 20
_NAMESPACES_NAMED = 5

_LARGE_RECORDS = 1_500
_FORMATS = (
    "Formats, known by their content: Keepwell exports, JSON Lines of store_memory's arguments, server-memory, "
    "PraisonAI, Agno, mem0, OpenMemory, mcp-memory-service, ChatGPT and Claude.ai exports, the transcripts of Claude "
    "Code, Codex, Gemini CLI, Cursor, VS Code and SpecStory, Markdown, CSV and plain text. "
    "Each owner and each coding project gets a namespace, unless --namespace names one for all."
)


class _EmbeddingAhead:
    """Keeps the model busy while the rest of a large source is read."""

    def __init__(self, memory: "Memory") -> None:
        self._memory = memory
        self._task: asyncio.Task[None] | None = None

    def follow(self, step: "Step") -> None:
        if step.namespaces:
            self._memory.engine.start_loading()
        if step.namespaces and step.records >= _LARGE_RECORDS and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._fill(step.namespaces[-1]))

    async def stop(self) -> None:
        if self._task:
            await tasks.stop(self._task)

    async def _fill(self, namespace: str) -> None:
        # What fails here is tried again after the import, and reported then.
        with suppress(KeepwellError):
            await self._memory.engine.fill(namespace)


def text_of(result: Imported) -> str:
    """A line for each thing that the user should know."""
    return "\n".join(
        filter(None, [*_what_happened(result), *_lines_gone(result), result.get("notice"), *_next_steps(result)])
    )


def configure_import(parser: Parser) -> None:
    parser.epilog = _FORMATS
    parser.add_argument("source", metavar="PATH", help="a file, folder or zip, chroma://…, mem0://…, or - for stdin")
    parser.add_argument("--dry-run", action="store_true", help="only count what would come in")
    parser.add_argument("--encoding", metavar="NAME", help="for text that is not Unicode or Windows-1252, such as gbk")
    parser.add_argument("--occurred-at", metavar="DATE", help="the date of records that have none")
    order = parser.add_mutually_exclusive_group()
    order.add_argument("--day-first", action="store_true", default=None, help="read 03/04/2025 as 3 April")
    order.add_argument("--month-first", action="store_false", dest="day_first", default=None, help="or as 4 March")
    common.add_store_options(parser)


def configure_export(parser: Parser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="or mem0://USER; standard output by default"
    )
    parser.add_argument("--yes", "-y", action="store_true", help="send to mem0://USER without asking")
    parser.add_argument("--format", help="jsonl, which can be imported, or markdown, the default for a .md file")
    parser.add_argument("--all-namespaces", action="store_true", help="every namespace, named on each line")
    common.add_store_options(parser)


async def run_import(args: Args) -> None:
    say: Callable[..., None] = tqdm.write if sys.stderr.isatty() else print
    async with common.open_memory(args) as memory:
        common.require_configured(memory)
        ahead = _EmbeddingAhead(memory)
        with _as_file(args.source) as source, _bar("Importing", unit="B", unit_scale=True) as move:

            def progress(step: "Step") -> None:
                for skip in step.skipped:
                    say(controls.escaped(f"Skipped {skip.where}: {skip.reason}"), file=sys.stderr)
                move(step.position, step.size, records=f"{step.records:,}")
                ahead.follow(step)

            options = {"dry_run": args.dry_run, "day_first": args.day_first, "namespace": args.namespace}
            options["occurred_at"] = args.occurred_at
            try:
                result = await memory.import_from(source, progress=progress, encoding=args.encoding, **options)
            except BaseException:
                await ahead.stop()
                raise
        if not args.dry_run:
            # Also after an import that added nothing, since an earlier one may have been stopped at this step.
            await embed(memory, result["namespaces"], result)
            await ahead.stop()
            await _review(memory, result)
    output.show(result, text_of(result), as_json=args.json)


async def run_export(args: Args) -> None:
    if args.file.lower().startswith("mem0://"):
        await _export_to_mem0(args)
        return
    is_piped = args.file == "-"
    async with common.open_memory(args) as memory:
        common.require_configured(memory)
        with (
            _ending_with_reader(),
            _bar("Exporting", unit=" memories", disable=is_piped and sys.stdout.isatty()) as move,
        ):
            target = sys.stdout.buffer if is_piped else args.file
            result = await memory.export_to(
                target, format=args.format, all_namespaces=args.all_namespaces, progress=move
            )
    if not is_piped:
        output.show(result, f"Exported {result['exported']:,} to {args.file}.", as_json=args.json)


async def embed(memory: "Memory", namespaces: Sequence[str], result: Result) -> None:
    """Embed what these namespaces lack, showing progress. If the model fails, the result gets a notice."""
    try:
        for namespace in namespaces:
            with _bar("Embedding", unit=" passages") as move:
                await memory.engine.fill(namespace, lambda done, left: move(done, done + left))
    except ModelError as error:
        add_notice(result, f"{str(error).rstrip('.')}. Keywords find the memories, and `keepwell reindex` embeds them.")


def _what_happened(result: Imported) -> Iterator[str]:
    verb = "Would import" if result["dry_run"] else "Imported"
    counts = f"{result['updated']:,} updated, {result['duplicates']:,} already there, {result['skipped']:,} skipped"
    yield f"{verb} {result['imported']:,} ({result['format']}); {counts}."
    if result["superseded"]:
        yield f"Changed lines that supersede their old version: {result['superseded']:,}."
    if result["credentials"]:
        yield f"Credentials removed: {result['credentials']:,}."
    if result["passed_over"]:
        yield f"Passed over: {_listed(result['passed_over'])}."


def _lines_gone(result: Imported) -> Iterator[str]:
    left = result["left"]
    if left:
        yield "These lines have left their files, and are remembered until you `keepwell delete ID`:"
    for line in left[:_LINES_NAMED]:
        yield f"  {line['id']}  {line['file']}  {text.shorten(' '.join(line['content'].split()), 160)}"
    if left[_LINES_NAMED:]:
        yield f"  and {len(left) - _LINES_NAMED:,} more, which --json lists"


def _next_steps(result: Imported) -> Iterator[str]:
    checkpoints = result["checkpoints"]
    for namespace in list(checkpoints)[:_NAMESPACES_NAMED]:
        option, found = f'--namespace "{namespace}"', result.get("review", {}).get(namespace)
        if found:
            yield f"Review found: {_listed(found)}. To see them: keepwell review {option}"
        elif found is not None:
            yield f"`keepwell review {option}` finds nothing to mend."
        yield f"To take it back: keepwell checkpoint restore {result['undo'][namespace]} {option}"
    if len(checkpoints) > _NAMESPACES_NAMED:
        more = len(checkpoints) - _NAMESPACES_NAMED
        yield f"{more:,} more namespaces have changed; --json lists the undo token of each."


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{what} ({count:,})" for what, count in counts.items())


async def _review(memory: "Memory", result: Imported) -> None:
    """The import is done by now, so nothing here may make it fail."""
    result["review"] = {}
    try:
        for namespace in result["checkpoints"]:
            counts = (await memory.review_memory(namespace=namespace))["counts"]
            result["review"][namespace] = {kind: count for kind, count in counts.items() if count}
    except KeepwellError as error:
        add_notice(result, f"The memories are in, but could not be reviewed: {error}")


@contextmanager
def _bar(title: str, **options: Any) -> Iterator[Callable[..., None]]:
    # A log gets a line now and then, and only from a long run.
    pace: dict[str, Any] = {} if sys.stderr.isatty() else {"delay": 1, "mininterval": 2}
    with tqdm(desc=title, **pace, **options) as bar:

        def move(done: int, total: int, **notes: Any) -> None:
            bar.total = total or None
            if notes:
                bar.set_postfix(notes, refresh=False)
            bar.update(done - bar.n)

        yield move


@contextmanager
def _ending_with_reader() -> Iterator[None]:
    """`keepwell export | head` ends without a message, as other commands do."""
    try:
        yield
    except InvalidInput as error:
        raise error.__cause__ if isinstance(error.__cause__, BrokenPipeError) else error from None


@contextmanager
def _as_file(source: str) -> Iterator[str | Path]:
    """Standard input as a file, because a source is read more than once."""
    if source != "-":
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="keepwell-") as folder:
        path = Path(folder, "stdin")
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield path


async def _export_to_mem0(args: Args) -> None:
    if args.all_namespaces or args.format:
        raise InvalidInput("A user of mem0 takes one namespace, in mem0's format; leave out the other options.")
    async with common.open_memory(args) as memory, mem0_hosted.connect(args.file) as service:
        common.require_configured(memory)
        namespace = memory.resolve_namespace(None)
        plan = await mem0_hosted.plan_export(service, memory.store, namespace)
        total = len(plan.new) + len(plan.changed)
        if total or plan.outdated:
            output.say(_announcement(plan, namespace, f"the user {service.user} at {service.host}"))
            if not args.yes and not _is_confirmed():
                raise InvalidInput("Nothing was sent. Answer y, or pass --yes.")
        with tqdm(desc="Exporting", total=total, unit=" memories", delay=1) as bar:
            refusals = await mem0_hosted.export(service, plan, bar.update)
    for refusal in refusals:
        output.say(f"[{refusal.id}] {refusal.reason}")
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
    output.say("Go ahead? [y/N]")
    with common.interruptible():
        return sys.stdin.readline().strip().lower() in ("y", "yes")
