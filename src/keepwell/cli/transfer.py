"""The `import` and `export` commands."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from keepwell.cli import common, import_summary, output
from keepwell.cli.common import Args, Parser
from keepwell.errors import InvalidInput, KeepwellError, ModelError
from keepwell.results import Imported, Result, add_notice
from keepwell.storage import tasks

if TYPE_CHECKING:
    from keepwell.importing.importing import Step
    from keepwell.memory import Memory

_LARGE_RECORDS = 1_500
_FORMATS = (
    "Formats, known by their content: Keepwell exports, JSON Lines of store_memory's arguments, server-memory, "
    "PraisonAI, Agno, mem0, OpenMemory, mcp-memory-service, ChatGPT and Claude.ai exports, the transcripts of Claude "
    "Code, Codex, Gemini CLI, Cursor, VS Code and SpecStory, Markdown, CSV and plain text. "
    "Each owner and each coding project gets a namespace, unless --namespace names one for all."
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
        with _saved(args.source) as source, _bar("Importing", unit="B", unit_scale=True) as move:

            def progress(step: "Step") -> None:
                for skip in step.skipped:
                    say(output.printable(f"Skipped {skip.where}: {skip.reason}"), file=sys.stderr)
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
    output.show(result, import_summary.text_of(result), as_json=args.json)


async def run_export(args: Args) -> None:
    if args.file.lower().startswith("mem0://"):
        from keepwell.cli import mem0_export

        await mem0_export.run(args)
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


async def _review(memory: "Memory", result: Imported) -> None:
    """The import is done by now, so nothing here may make it fail."""
    result["review"] = {}
    try:
        for namespace in result["checkpoints"]:
            counts = (await memory.review_memory(namespace=namespace))["counts"]
            result["review"][namespace] = {kind: count for kind, count in counts.items() if count}
    except KeepwellError as error:
        add_notice(result, f"The memories are in, but could not be reviewed: {error}")


async def embed(memory: "Memory", namespaces: Sequence[str], result: Result) -> None:
    """Embed what these namespaces lack, showing progress. If the model fails, the result gets a notice."""
    try:
        for namespace in namespaces:
            with _bar("Embedding", unit=" passages") as move:
                await memory.engine.fill(namespace, lambda done, left: move(done, done + left))
    except ModelError as error:
        add_notice(result, f"{str(error).rstrip('.')}. Keywords find the memories, and `keepwell reindex` embeds them.")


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
def _saved(source: str) -> Iterator[str | Path]:
    """Standard input as a file, because a source is read more than once."""
    if source != "-":
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="keepwell-") as folder:
        path = Path(folder, "stdin")
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield path
