"""Speed and size as ratios to a floor that is measured in the same run, through real MCP stdio.

python benchmarks/speed.py LOCOMO.json --sizes 1000 10000 100000 [--case facts] [--peer mempalace=VENV] [--keep FOLDER]
"""

import argparse
import asyncio
import random
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import corpus
import histories
import servers

import keepwell
from keepwell.providers.local import LocalEmbedder

_CALLS, _SPAWNS, _ROUNDS = 200, 7, 5
# Peers have no bulk load here, so they are filled one call at a time.
_LARGEST_FOR_PEERS = 1_000


async def seconds(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def first_result(server: servers.Server, query: str) -> float:
    started = time.perf_counter()
    async with servers.start(server) as running:
        found = await running.search(query)
        elapsed = time.perf_counter() - started
    assert found, "The first search found nothing."
    return elapsed


async def in_turn(
    names: Sequence[str], inputs: Sequence[Any], measure: Callable[[str, Any], Awaitable[float]]
) -> dict[str, float]:
    """The median for each name. Each is timed in runs of its own, and the runs alternate to even out a busy moment."""
    times: dict[str, list[float]] = {name: [] for name in names}
    for start in range(_ROUNDS):
        for name in names:
            times[name] += [await measure(name, value) for value in inputs[start::_ROUNDS]]
    return {name: median(values) for name, values in times.items()}


async def compare(contenders: Mapping[str, servers.Server], queries: Sequence[str], new: Iterator[Any]) -> None:
    names = list(contenders)
    spawn = await in_turn(names, queries[-_SPAWNS:], lambda name, query: first_result(contenders[name], query))
    async with AsyncExitStack() as stack:
        running = {name: await stack.enter_async_context(servers.start(contenders[name])) for name in names}
        await in_turn(names, queries[-5:], lambda name, query: seconds(running[name].search(query)))
        search = await in_turn(names, queries[:_CALLS], lambda name, query: seconds(running[name].search(query)))
        store = await in_turn(names, [*islice(new, _CALLS)], lambda name, memory: seconds(running[name].store(memory)))
        for name in names:
            cells = [f"{1000 * m[name]:,.1f} ms ({m[name] / m['floor']:.2f}×)" for m in (search, store)]
            cells += [
                f"{spawn[name]:.2f} s ({spawn[name] / spawn['floor']:.2f}×)",
                f"{running[name].resident_mb():.0f} MB",
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def filled(folder: Path, conversations: Sequence[histories.Conversation], size: int, case: str) -> Path:
    if not (store := folder / f"{case}-{size}.db").exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{size}-partial.db"
        partial.unlink(missing_ok=True)
        corpus.load(partial, corpus.CASES[case](conversations, seed=1), size)
        partial.rename(store)
    return store


def import_throughput(folder: Path, conversations: Sequence[histories.Conversation], size: int) -> None:
    texts = [memory["content"] for memory in islice(corpus.memories(conversations, seed=1), size)]
    embedder, started = LocalEmbedder(), time.perf_counter()
    for start in range(0, size, 512):
        embedder.embed(texts[start : start + 512], query=False)
    model = time.perf_counter() - started
    whole = corpus.load(folder / "import.db", corpus.memories(conversations, seed=1), size)
    print(f"Import of {size:,}: {size / whole:.0f} a second, {model / whole:.0%} of the model's {size / model:.0f}.")


async def main(args: argparse.Namespace, scratch: Path) -> None:
    conversations = histories.load(args.data)
    queries = list(dict.fromkeys(question.text for c in conversations for question in c.questions))
    memories = corpus.CASES[args.case]
    random.Random(0).shuffle(queries)
    for size in args.sizes:
        store = Path(shutil.copy(filled(args.keep or scratch, conversations, size, args.case), scratch / "measured.db"))
        contenders = {"floor": servers.floor(), "keepwell": servers.keepwell(store)}
        if size > _LARGEST_FOR_PEERS and args.beside:
            corpus.load(store, memories(conversations, seed=1), 1_000, "small")
            alone = shutil.copy(filled(args.keep or scratch, conversations, 1_000, args.case), scratch / "alone.db")
            contenders |= {"1,000 beside it": servers.keepwell(store, "small"), "1,000 alone": servers.keepwell(alone)}
        if args.embedder:
            other = shutil.copy(store, scratch / f"other-{size}.db")
            async with keepwell.open(other, embedder=args.embedder) as memory:
                await memory.reindex()
            contenders[args.embedder] = servers.keepwell(other, embedder=args.embedder)
        for name, venv in args.peer if size <= _LARGEST_FOR_PEERS else ():
            contenders[name] = servers.PEERS[name](venv, scratch / f"{name}-{size}")
            async with servers.start(contenders[name]) as peer:
                for memory in islice(memories(conversations, seed=1), size):
                    await peer.store(memory)
        print(f"\n| {size:,} memories | Search | Durable store | Spawn to first result | Resident |\n{'|---' * 5}|")
        await compare(contenders, queries, memories(conversations, seed=2))
    if args.import_size:
        import_throughput(scratch, conversations, args.import_size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1_000, 10_000])
    parser.add_argument("--case", choices=corpus.CASES, default="mixed", help="what the store holds")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the filled stores for later runs")
    parser.add_argument("--beside", action="store_true", help="also measure a small namespace in each large store")
    parser.add_argument("--embedder", help="also measure Keepwell with this model")
    parser.add_argument("--import-size", type=int, help="also time an import of this many memories")
    servers.add_peer_option(parser)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args(), Path(folder)))
