"""How processor time and memory grow when a job is ten times its usual size.

    python benchmarks/growth.py [JOB ...]

Each job runs in a process of its own, under caps on memory and processor time. The exit code is 1 if one passes a cap,
or grows much faster than its input.

There is no embedder here: the model's time is in proportion to the passages, and would hide everything else.
"""

import asyncio
import random
import resource
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import large

import keepwell

Job = Callable[[], Awaitable[object]]
Prepare = Callable[[keepwell.Memory, int], Awaitable[Job]]
# The cells of a row, and whether the job stayed within bounds.
Outcome = tuple[str, bool]

MEMORY_BYTES = 1_000_000_000
PROCESSOR_SECONDS = 120
# Ten times the input costs a linear job ten times as much, and a quadratic one a hundred.
STEEPEST = 25
LONGEST_WAIT_SECONDS = 2
_chance = random.Random(0)


def prose(length: int) -> str:
    return " ".join(f"word{_chance.randrange(5000)}{'.' * (n % 12 == 11)}" for n in range(length // 6))[:length]


def messages(count: int) -> list[dict[str, str]]:
    return [{"role": "user", "content": prose(150)} for _ in range(count)]


async def fill(memory: keepwell.Memory, count: int) -> None:
    for _ in range(count // 500):
        await memory.add_messages("s", messages(500))


async def store_characters(memory: keepwell.Memory, size: int) -> Job:
    return partial(memory.store_memory, prose(size))


async def search_characters(memory: keepwell.Memory, size: int) -> Job:
    await fill(memory, 500)
    return partial(memory.search_memory, prose(size))


async def add_messages(memory: keepwell.Memory, size: int) -> Job:
    return partial(memory.add_messages, "s", messages(size))


async def summarise_messages(memory: keepwell.Memory, size: int) -> Job:
    await fill(memory, size)
    return lambda: memory.summarize_session("s")


async def checkpoint_memories(memory: keepwell.Memory, size: int) -> Job:
    await fill(memory, size)
    return memory.create_checkpoint


async def restore_memories(memory: keepwell.Memory, size: int) -> Job:
    await fill(memory, size)
    undo = (await memory.clear_memory("all"))["undo"]
    return lambda: memory.restore_checkpoint(undo)


async def erase_one_among(memory: keepwell.Memory, size: int) -> Job:
    await fill(memory, size)
    id = (await memory.store_memory("A secret"))["id"]
    return lambda: memory.delete_memory(id, erase=True)


async def store_combining_marks(memory: keepwell.Memory, size: int) -> Job:
    async def job() -> None:
        await memory.store_memory("note " + "\u0301\u0316" * (size // 2))
        await memory.store_memory("A note.")
        await memory.delete_memory(matching="note")

    return job


async def save_repeated_messages(memory: keepwell.Memory, size: int) -> Job:
    await memory.save_session("s", [{"role": "user", "content": "ok"}] * size)
    return partial(memory.save_session, "s", [{"role": "user", "content": text} for text in ("ok", "go") * (size // 2)])


async def add_repeated_dated_messages(memory: keepwell.Memory, size: int) -> Job:
    said = [{"role": "user", "content": "ok", "occurred_at": f"{1025 + number}-01-01"} for number in range(size)]
    return partial(memory.add_messages, "s", said)


async def refuse_bad_items(memory: keepwell.Memory, size: int) -> Job:
    items = [{}] * size

    async def job() -> None:
        for call in (memory.add_messages("s", items), memory.create_entities(items)):
            with suppress(keepwell.InvalidInput):
                await call

    return job


async def observe_in_one_call(memory: keepwell.Memory, size: int) -> Job:
    await memory.store_entity("Atlas", "project")
    return partial(memory.add_observations, [{"entityName": "Atlas", "contents": [prose(60)]} for _ in range(size)])


async def observe_in_many_calls(memory: keepwell.Memory, size: int) -> Job:
    async def job() -> None:
        for _ in range(size):
            await memory.store_entity("Atlas", observations=[prose(60)])

    return job


async def clear_memories(memory: keepwell.Memory, size: int) -> Job:
    await fill(memory, size)
    return partial(memory.clear_memory, "all")


async def hub(memory: keepwell.Memory, size: int) -> list[str]:
    """An entity that is related to many, both ways. Returns their names."""
    names = [f"Spoke {number}" for number in range(size)]
    await memory.create_entities([{"name": name, "entityType": "part", "observations": []} for name in ["Hub", *names]])
    await memory.create_relations([{"from": "Hub", "to": name, "relationType": "has"} for name in names])
    await memory.create_relations([{"from": name, "to": "Hub", "relationType": "joins"} for name in names])
    return names


async def walk_and_delete_spokes(memory: keepwell.Memory, size: int) -> Job:
    names = await hub(memory, size)

    async def job() -> None:
        await memory.get_entities("Hub", depth=2)
        await memory.open_nodes(names)
        await memory.delete_entities(names)

    return job


async def erase_summarised_messages(memory: keepwell.Memory, size: int) -> Job:
    await fill(memory, size)
    await memory.summarize_session("s")
    return partial(memory.erase_memories, matching="word", memory_type="episodic")


JOBS: dict[Prepare, int] = {
    store_characters: 10_000,
    search_characters: 1_000,
    add_messages: 100,
    summarise_messages: 500,
    checkpoint_memories: 500,
    clear_memories: 500,
    restore_memories: 500,
    erase_one_among: 500,
    erase_summarised_messages: 500,
    store_combining_marks: 9_000,
    save_repeated_messages: 100,
    add_repeated_dated_messages: 100,
    refuse_bad_items: 50_000,
    observe_in_one_call: 100,
    observe_in_many_calls: 100,
    walk_and_delete_spokes: 100,
}


async def measure(prepare: Prepare, size: int) -> tuple[float, int]:
    """The median processor time of three runs, and the peak of Python's memory in a fourth."""
    runs = []
    for is_traced in (False, False, False, True):
        with tempfile.TemporaryDirectory() as folder:
            async with keepwell.open(Path(folder) / "memory.db", embedder="none") as memory:
                job = await prepare(memory, size)
                if is_traced:
                    tracemalloc.start()
                started = time.process_time()
                await job()
                runs.append(time.process_time() - started)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
    return median(runs[:3]), peak


async def growth(prepare: Prepare, size: int) -> Outcome:
    time_before, peak_before = await measure(prepare, size)
    time_after, peak_after = await measure(prepare, 10 * size)
    ratios = time_after / time_before, peak_after / peak_before
    return f"{size:,} → {10 * size:,} | time {ratios[0]:.1f}×, memory {ratios[1]:.1f}×", max(ratios) <= STEEPEST


async def observe_one_at_a_time() -> Outcome:
    sizes = []
    for count in (100, 1_000):
        with tempfile.TemporaryDirectory() as folder:
            async with keepwell.open(Path(folder) / "memory.db", embedder="none") as memory:
                for _ in range(count):
                    await memory.store_entity("Atlas", observations=prose(60))
            sizes.append(sum(file.stat().st_size for file in Path(folder).iterdir()))
    ratio = sizes[1] / sizes[0]
    return f"100 → 1,000 | disk {ratio:.1f}×, to {sizes[1] / 1e6:.1f} MB", ratio <= STEEPEST


async def clear_and_restore_beside_another_namespace() -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder) / "memory.db")
        await large.fill(store, 100_000)
        longest = max(wait for _, wait in (await large.waits(store)).values())
    return f"100,000 | the other waits {longest:.1f} s", longest <= LONGEST_WAIT_SECONDS


CASES: dict[str, Callable[[], Awaitable[Outcome]]] = {
    **{prepare.__name__: partial(growth, prepare, size) for prepare, size in JOBS.items()},
    **{case.__name__: case for case in (observe_one_at_a_time, clear_and_restore_beside_another_namespace)},
}


def run_capped(name: str) -> Outcome:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
    return asyncio.run(CASES[name]())


def report(name: str) -> bool:
    """Print a job's row. False if it failed."""
    try:
        with ProcessPoolExecutor(1) as process:
            cells, has_passed = process.submit(run_capped, name).result()
    except (BrokenProcessPool, MemoryError):
        cells, has_passed = "| passed a cap", False
    print(f"| {name.replace('_', ' ')} | {cells} |", flush=True)
    return has_passed


def main(names: list[str]) -> int:
    if not CASES.keys() >= set(names):
        sys.exit(f"The jobs are {', '.join(CASES)}.")
    print("| Job | Size | Cost |\n|---|---|---|", flush=True)
    passed = [report(name) for name in names or CASES]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
