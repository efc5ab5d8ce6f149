"""The time that `keepwell ui` takes to answer its page, at 100,000 memories with keyword search.

python benchmarks/page.py STORE    # STORE is filled first if it does not exist
"""

import asyncio
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

import keepwell

KEEPWELL = [sys.executable, "-m", "keepwell"]
NOTES, ENTITIES, RELATIONS, FACTS = 95_000, 5_000, 8_000, 120
COMMON = re.findall(
    r"\w+",
    """the deploy service database meeting garden train budget release cache invoice recipe weekend project review
    backup server ticket design kitchen holiday report migration latency""",
)
SYLLABLES = re.findall(r"\w+", "ka lo mi ra ten vos pel dun sha bri cor nex ul fa gor")
PAGE = {"limit": 40}
FILTERS = {
    "type": {"memory_type": "episodic"},
    "topic": {"topic": "garden"},
    "cue": {"cues": ["budget"]},
    "tag": {"tags": ["plan"]},
    "category": {"category": "garden"},
    "author": {"author": "user"},
    "writer, with no match": {"written_by": "nobody"},
    "session": {"session": "s7"},
    "dates": {"since": "2024-03-01T08:00:00Z", "until": "2024-04-01T07:00:00Z"},
    "pinned": {"pinned": True},
    "replaced": {"marked": "outdated"},
    "ended": {"marked": "passed"},
    "expired too": {"include_expired": True},
}
CALLS = {
    "briefing (the first screen)": ("briefing", {}),
    "counts": ("summary", {}),
    "what hooks tell": ("hooks_briefing", {"project": "default"}),
    "list a page": ("browse", {"search": PAGE}),
    "search, as typed": ("browse", {"query": "deploy migr", "search": PAGE}),
    "search with a filter": ("browse", {"query": "garden", "search": PAGE | {"category": "garden"}}),
    **{f"filter by {name}": ("browse", {"search": PAGE | given}) for name, given in FILTERS.items()},
    "filter suggestions": ("filter_choices", {}),
    "timeline": ("timeline", {}),
    "timeline, ahead": ("upcoming", {}),
    "timeline chart": ("memories_by_period", {"edges": [1.67e9 + month * 2.63e6 for month in range(49)]}),
    "changes": ("recent_changes", {}),
    "changes by one way in": ("recent_changes", {"via": "import"}),
    "sessions": ("sessions", {}),
    "entity graph": ("entity_map", {}),
    "review": ("questions", {}),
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
    asyncio.run(add_facts(rng, rare))


async def add_facts(rng: random.Random, rare: list[str]) -> None:
    """Some that are pinned, replaced, over or ahead, for those filters to find."""
    async with keepwell.open() as memory:
        last = None
        for number in range(FACTS):
            kinds = [{"pinned": number < 40}, {"ends_at": "2024-01-01"}, {"starts_at": "2090-01-01"}, {}]
            fields = {"topic": rng.choice(COMMON), "cues": rng.sample(COMMON, 2), "tags": ["plan"]}
            fields |= kinds[number % 4] or {"supersedes": last}
            last = (await memory.store_memory(" ".join(rng.choices(rare, k=8)), **fields))["id"]


def call(url: str, operation: str, arguments: dict) -> dict:
    with urllib.request.urlopen(f"{url}api/{operation}", json.dumps(arguments).encode()) as reply:
        return json.load(reply)


def report(server: psutil.Process, url: str, name: str, operation: str, arguments: dict) -> None:
    cpu, waited = [], []
    for _ in range(5):
        used, start = sum(server.cpu_times()[:2]), time.perf_counter()
        call(url, operation, arguments)
        waited.append(1000 * (time.perf_counter() - start))
        cpu.append(1000 * (sum(server.cpu_times()[:2]) - used))
    print(f"{name:32} {cpu[0]:10.0f} {statistics.median(cpu):10.0f} {statistics.median(waited):10.0f}", flush=True)


def main(store: str) -> None:
    os.environ.update(KEEPWELL_STORE=store, KEEPWELL_EMBEDDER="none")
    if not Path(store).exists():
        fill()
    with psutil.Popen([*KEEPWELL, "ui", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http\S+", server.stdout.readline())[0]
            print(f"{'milliseconds':32} {'first, CPU':>10} {'then, CPU':>10} {'waited':>10}")
            for name, (operation, arguments) in CALLS.items():
                report(server, url, name, operation, arguments)
            asked = call(url, "questions", {})["questions"]
            queue = [{name: each[name] for name in ("ids", "from_sync", "shown")} for each in asked]
            report(server, url, "review, the next question", "next_question", {"queue": queue})
        finally:
            server.terminate()


if __name__ == "__main__":
    main(*sys.argv[1:])
