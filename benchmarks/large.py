"""What a large namespace costs the others, and what a second start costs on a database.

    python benchmarks/large.py [--size 100000] [URL ...]

Each URL is an empty store. There is no embedder here, so the figures are those of the store alone.
"""

import argparse
import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

import keepwell
from keepwell.storage.copying import copy

_BATCH = 1_000


async def fill(store: str, size: int) -> None:
    chance = random.Random(0)
    async with keepwell.open(store, embedder="none") as memory:
        for batch in range(size // _BATCH):
            texts = [" ".join(f"word{chance.randrange(5000)}" for _ in range(20)) for _ in range(_BATCH)]
            await memory.add_messages(f"session {batch}", [{"role": "user", "content": text} for text in texts])


async def beside(memory: keepwell.Memory, work: Awaitable[Any]) -> tuple[Any, float, float]:
    """The work's result and seconds, and the seconds of the slowest call in another namespace meanwhile."""
    task, start, slowest = asyncio.ensure_future(work), time.perf_counter(), 0.0
    while not task.done():
        for call in (memory.store_memory, memory.search_memory):
            asked = time.perf_counter()
            await call(f"A note of {asked}", namespace="other")
            slowest = max(slowest, time.perf_counter() - asked)
        await asyncio.sleep(0.05)
    return task.result(), time.perf_counter() - start, slowest


async def waits(store: str) -> dict[str, tuple[float, float]]:
    """For a clear and for its undo: the seconds that it takes, and the longest that another namespace waits."""
    async with keepwell.open(store, embedder="none") as memory:
        await memory.memory_stats()
        cleared, *clear = await beside(memory, memory.clear_memory("all"))
        _, *restore = await beside(memory, memory.restore_checkpoint(cleared["undo"]))
    return {"clear": tuple(clear), "restore": tuple(restore)}


def search_seconds(store: str) -> float:
    command = [sys.executable, "-m", "keepwell", "search", "word17 word42"]
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | {"KEEPWELL_STORE": store}, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


async def main(size: int, urls: list[str], file: str) -> None:
    await fill(file, size)
    for url in urls:
        await copy(file, url)
    print("| Store | First command | Later command | Clear | Longest wait | Restore | Longest wait |\n|" + "---|" * 7)
    stores = [file, *urls]
    firsts = [search_seconds(store) for store in stores]
    # In turn, so that whatever else the machine does falls on all alike.
    laters = [[search_seconds(store) for store in stores] for _ in range(5)]
    for place, store in enumerate(stores):
        found = await waits(store)
        figures = [firsts[place], min(later[place] for later in laters), *found["clear"], *found["restore"]]
        name = store.partition("://")[0] if place else "SQLite"
        print(f"| {name} | {' | '.join(f'{figure:.2f} s' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("urls", nargs="*", metavar="URL")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"KEEPWELL_EMBEDDER": "none", "XDG_CACHE_HOME": folder}
        asyncio.run(main(args.size, args.urls, str(Path(folder) / "memory.db")))
