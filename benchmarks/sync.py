"""What a sync costs in a large store: the first one, one with nothing to do, and one of a single change.

    python benchmarks/sync.py [MEMORIES]

Bytes are all that the process reads and writes, in the store and the folder, as Linux counts them. Each sync opens
the store anew, as `keepwell sync` does. There is no embedder.
"""

import asyncio
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import keepwell

_chance = random.Random(0)


def sentence() -> str:
    return " ".join(f"word{_chance.randrange(5000)}" for _ in range(20))


def traffic() -> tuple[int, int]:
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["rchar"]), int(counts["wchar"])


def megabytes(*paths: Path) -> str:
    return f"{sum(path.stat().st_size for path in paths if path.is_file()) / 1e6:,.0f} MB"


async def measure(what: str, store: Path, folder: Path) -> None:
    # Only a machine's first sync is given the passphrase.
    passphrase = "correct horse battery" if what.startswith("First") else None
    (read, written), started = traffic(), time.process_time()
    async with keepwell.open(store, embedder="none") as memory:
        result = await memory.sync(folder, passphrase=passphrase)
    seconds = time.process_time() - started
    now_read, now_written = traffic()
    moved = result["sent"] + result["added"] + result["changed"]
    cost = f"{seconds:,.2f} s | {(now_read - read) / 1e6:,.2f} MB | {(now_written - written) / 1e6:,.2f} MB"
    print(f"| {what} | {moved:,} | {cost} |", flush=True)


async def main(size: int, root: Path) -> None:
    first, second, folder = root / "first.db", root / "second.db", root / "folder"
    async with keepwell.open(first, embedder="none") as memory:
        for session in range(size // 500):
            await memory.add_messages(f"s{session}", [{"role": "user", "content": sentence()} for _ in range(500)])
        edited = await memory.store_memory(sentence())
    before = megabytes(first)
    print("| Sync | Memories | Processor time | Read | Written |\n|---|---|---|---|---|")
    await measure("First, sending", first, folder)
    await measure("First, receiving", second, folder)
    async with keepwell.open(first, embedder="none") as memory:
        await memory.update_memory(edited["id"], sentence())
    await measure("One edit, sending", first, folder)
    await measure("One edit, receiving", second, folder)
    await measure("Nothing to do", second, folder)
    print(f"\nThe store grew from {before} to {megabytes(first)}; the folder holds {megabytes(*folder.rglob('*'))}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_DATA_HOME"] = temporary
        asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 100_000, Path(temporary)))
