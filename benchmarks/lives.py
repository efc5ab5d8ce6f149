"""A year of ordinary use: how often the answer is what is true now, through real MCP stdio.

python benchmarks/lives.py LIFE.json... [--chat HISTORY.json] [--mode plain] [--misses]
"""

import argparse
import asyncio
import json
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import histories
import servers

Life = Mapping[str, Any]
Call = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]
Scores = dict[str, list[float]]
MODES = ("assisted-settled", "plain-settled", "assisted", "plain")
_SHOWN = (
    *("right", "changed", "direct", "implicit", "both", "past", "time", "list", "absent"),
    *("briefing", "misleading", "similar", "true but marked"),
)


def load(paths: Iterable[Path]) -> list[Life]:
    return [json.loads(path.read_text("utf-8")) for path in paths]


def arguments_of(memory: Mapping[str, Any], mode: str) -> dict[str, Any]:
    """Plain is what a writer stores that knows nothing of topics, cues, pins and stated times."""
    plain = {name: value for name, value in memory.items() if name not in ("id", "assist")}
    return plain | memory["assist"] if "assisted" in mode else plain


def is_right(query: Mapping[str, Any], hits: Sequence[Mapping[str, Any]], ids: Mapping[str, str], today: str) -> bool:
    """`ids` gives the life's id for each of the server's."""
    kind = query["kind"]
    if kind == "absent":
        return not hits
    returned = []
    for hit in hits:
        is_behind = kind == "time" and hit.get("names_day", today) < today[:10]
        if kind == "past":
            returned += [ids.get(hit["id"]), ids.get(hit.get("replaces", {}).get("id"))]
        elif not (hit.get("outdated_by") or hit.get("passed") or is_behind):
            returned.append(ids.get(hit["id"]))
    if not set(query["want"]) <= set(returned):
        return False
    first = min(map(returned.index, query["want"]))
    misleading = returned if kind == "time" else returned[:first]
    return not set(query["must_not"]) & set(misleading) and not (kind == "direct" and first)


async def store_all(call: Call, life: Life, mode: str, scores: Scores) -> dict[str, str]:
    """In a settled mode, each store's question is answered as a caller that judges rightly would."""
    ids: dict[str, str] = {}
    for memory in life["memories"]:
        stored = await call("store_memory", arguments_of(memory, mode))
        ids[stored["id"]] = memory["id"]
        similar = [other["id"] for other in stored["similar"]]
        scores["similar"].append(len(similar))
        replaced = [id for id in similar if memory["id"] in life["truth"]["replaced"].get(ids.get(id), ())]
        if similar and "settled" in mode:
            others = [id for id in similar if id not in replaced]
            await call("update_memory", {"id": stored["id"], "supersedes": replaced, "also_true": others})
    return ids


async def ask_all(call: Call, life: Life, ids: Mapping[str, str], scores: Scores, misses: list[str]) -> None:
    truth, today = life["truth"], life["today"]
    untrue = {*truth["replaced"], *truth.get("partly", ()), *truth["over"]}
    ending = {memory["id"] for memory in life["memories"] if "ends_at" in memory["assist"]}
    marked = set()
    for query in life["queries"]:
        arguments = {"query": query["query"], "limit": 5, "as_of": today, **query.get("args", {})}
        hits = (await call("search_memory", arguments))["results"]
        marked |= {ids.get(hit["id"]) for hit in hits if hit.get("outdated_by") or hit.get("passed")}
        outcome = is_right(query, hits, ids, today)
        scores[query["kind"]].append(outcome)
        if query["kind"] != "absent":
            scores["right"].append(outcome)
        if not outcome:
            got = " ".join(f"{ids.get(hit['id'], 'chat')}{'!' * ('passed' in hit)}" for hit in hits)
            misses.append(f"{query['kind']}: {query['query']} {query['want']} {query['must_not']} {got}")
    scores["true but marked"].append(len(marked - untrue - ending))
    told = {ids.get(id) for id in (await call("get_context", {"as_of": today}))["ids"]}
    wanted = set(life["briefing"]["want"])
    misleading = {
        id for id in told & set(life["briefing"]["must_not"]) if told.isdisjoint(truth["replaced"].get(id, ()))
    }
    scores["briefing"].append(len(told & wanted) / len(wanted))
    scores["misleading"].append(len(misleading))
    misses.append(f"briefing: lacks {sorted(wanted - told)}, misleads with {sorted(misleading)}")


def row(title: str, scores: Mapping[str, Sequence[float]]) -> str:
    cells = [f"{mean(scores[name]):.2f}" if scores.get(name) else "" for name in _SHOWN]
    return f"| {title} | {' | '.join(cells)} |"


async def main(args: argparse.Namespace) -> None:
    chat = histories.load(args.chat)[0].items["turns"] if args.chat else []
    print(f"| | {' | '.join(_SHOWN)} |\n{'|---' * (len(_SHOWN) + 1)}|")
    for mode in args.mode or MODES:
        scores: Scores = defaultdict(list)
        misses: list[str] = []
        for life in load(args.lives):
            with tempfile.TemporaryDirectory() as folder:
                server = servers.keepwell(Path(folder) / "memory.db", embedder=args.embedder)
                async with servers.start(server) as running:
                    for item in chat:
                        await running.store(item.arguments)
                    ids = await store_all(running.call, life, mode, scores)
                    await ask_all(running.call, life, ids, scores, misses)
        print(row(mode, scores), *misses * args.misses, sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lives", type=Path, nargs="+")
    parser.add_argument("--chat", type=Path, help="first store this file's first conversation in the same namespace")
    parser.add_argument("--misses", action="store_true", help="list the queries that went wrong")
    parser.add_argument("--mode", choices=MODES, action="append", help="all of them by default")
    parser.add_argument("--embedder", help="as the Keepwell setting")
    asyncio.run(main(parser.parse_args()))
