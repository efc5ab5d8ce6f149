"""The CPU time that `keepwell ui` takes to answer its page, at 100,000 memories with keyword search.

python benchmarks/page.py STORE    # STORE is filled first if it does not exist
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

KEEPWELL = [sys.executable, "-m", "keepwell"]
NOTES, ENTITIES, RELATIONS = 95_000, 5_000, 8_000
COMMON = re.findall(
    r"\w+",
    """the deploy service database meeting garden train budget release cache invoice recipe weekend project review
    backup server ticket design kitchen holiday report migration latency""",
)
SYLLABLES = re.findall(r"\w+", "ka lo mi ra ten vos pel dun sha bri cor nex ul fa gor")
PAGE = {"limit": 40}
CALLS = {
    "briefing": ("briefing", {}),
    "review": ("findings", {}),
    "list a page": ("browse", {"search": PAGE}),
    "search, as typed": ("browse", {"query": "deploy migr", "search": PAGE}),
    "search with a filter": ("browse", {"query": "garden", "search": PAGE | {"category": "garden"}}),
    "recent changes": ("recent_changes", {}),
    "counts": ("summary", {}),
    "timeline chart": ("memories_by_period", {"edges": [1.67e9 + month * 2.63e6 for month in range(49)]}),
    "entity graph": ("entity_map", {}),
    "filter suggestions": ("filter_choices", {}),
}


def notes(rng: random.Random, rare: list[str]) -> Iterator[dict]:
    for number in range(NOTES):
        words = [rng.choice(COMMON if rng.random() < 0.4 else rare) for _ in range(rng.randint(8, 30))]
        yield {
            "content": f"{' '.join(words).capitalize()} {number}.",
            "memory_type": rng.choice(["long_term", "episodic"]),
            "tags": rng.sample(rare[:300], 2),
            "category": rng.choice(COMMON),
            "session": f"s{number // 40}",
            "author": rng.choice(["user", "assistant"]),
            "occurred_at": (datetime(2023, 1, 1, tzinfo=UTC) + timedelta(0, rng.random() ** 0.6 * 1.24e8)).isoformat(),
        }


def graph(rng: random.Random, rare: list[str]) -> Iterator[dict]:
    names = [f"{rare[number]} {number}" for number in range(ENTITIES)]
    for name in names:
        kind, facts = rng.choice(COMMON[:8]), [" ".join(rng.choices(rare, k=8))]
        yield {"type": "entity", "name": name, "entityType": kind, "observations": facts}
    for _ in range(RELATIONS):
        start, end = rng.choice(names), names[int(rng.random() ** 3 * ENTITIES)]
        yield {"type": "relation", "from": start, "to": end, "relationType": "uses"}


def fill() -> None:
    rng = random.Random(1)
    rare = ["".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))) for _ in range(20_000)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memories.jsonl")
        for make in (notes, graph):
            path.write_text("\n".join(map(json.dumps, make(rng, rare))), encoding="utf-8")
            subprocess.run([*KEEPWELL, "import", str(path)], check=True)


def milliseconds(server: psutil.Process, url: str, arguments: dict) -> float:
    before = sum(server.cpu_times()[:2])
    with urllib.request.urlopen(url, json.dumps(arguments).encode()) as reply:
        reply.read()
    return 1000 * (sum(server.cpu_times()[:2]) - before)


def main(store: str) -> None:
    os.environ.update(KEEPWELL_STORE=store, KEEPWELL_EMBEDDER="none")
    if not Path(store).exists():
        fill()
    with psutil.Popen([*KEEPWELL, "ui", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http\S+", server.stdout.readline())[0]
            for name, (operation, arguments) in CALLS.items():
                runs = [milliseconds(server, f"{url}api/{operation}", arguments) for _ in range(9)]
                print(f"{name:22} {statistics.median(runs):5.0f} ms")
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
