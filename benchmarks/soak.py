"""Many mixed calls on one real server whose live data stays the same size, watching its memory and open files.

python benchmarks/soak.py [--calls 50000]
"""

import argparse
import asyncio
import random
import tempfile
from pathlib import Path
from typing import Any

import servers

_WORDS = "kiln glaze van tyre garden train ticket invoice parrot river bakery lamp".split()  # noqa: SIM905
_LIVE = 500
_CALLS_IN_A_ROUND = 10


async def one_round(running: servers.Running, chance: random.Random, ids: list[str]) -> None:
    async def call(tool: str, **arguments: Any) -> dict[str, Any]:
        return await running.call(tool, arguments)

    def words(count: int) -> str:
        return " ".join([*chance.sample(_WORDS, count), str(chance.randrange(10**6))])

    ids.append((await call("store_memory", content=words(4)))["id"])
    await call("search_memory", query=words(2))
    await call("search_memory", memory_type="long_term")
    await call("get_memory", id=chance.choice(ids))
    undo = (await call("update_memory", id=chance.choice(ids), importance=chance.random()))["undo"]
    await call("restore_checkpoint", checkpoint=undo)
    await call("get_context", max_tokens=200)
    await call("list_checkpoints", namespace=f"other-{chance.randrange(500)}")
    assert (await running.client.call_tool("get_memory", {"id": "absent"})).is_error
    is_full = len(ids) > _LIVE
    await call("delete_memory", id=ids.pop(0) if is_full else ids[0], dry_run=not is_full)


async def main(calls: int, store: Path) -> None:
    chance, ids = random.Random(0), list[str]()
    async with servers.start(servers.keepwell(store)) as running:
        for tenth in range(1, 11):
            for _ in range(calls // 10 // _CALLS_IN_A_ROUND):
                await one_round(running, chance, ids)
            process = running.process
            files = process.num_fds() if hasattr(process, "num_fds") else process.num_handles()
            usage = f"{running.resident_mb():.1f} MB, {files} open files, {process.num_threads()} threads"
            print(f"{tenth * calls // 10:,} calls: {usage}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=50_000)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args().calls, Path(folder) / "memory.db"))
