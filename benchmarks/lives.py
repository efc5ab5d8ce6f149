"""A year of ordinary use: how often the answer is what is true now, through real MCP stdio.

python benchmarks/lives.py LIFE.json... [--chat HISTORY.json] [--peer mempalace=VENV] [--misses]
"""

import argparse
import asyncio
import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import histories
import servers

Life = Mapping[str, Any]
_SHOWN = ("right", "changed", "direct", "implicit", "both", "past", "time", "list", "absent", "briefing")


def load(paths: Iterable[Path]) -> list[Life]:
    return [json.loads(path.read_text("utf-8")) for path in paths]


def arguments_of(memory: Mapping[str, Any], mode: str) -> dict[str, Any]:
    """Plain is what a writer stores that knows nothing of topics, cues and pins."""
    plain = {name: value for name, value in memory.items() if name not in ("id", "assist")}
    return plain | memory["assist"] if mode == "assisted" else plain


def is_right(query: Mapping[str, Any], hits: Sequence[Mapping[str, Any]], ids: Mapping[str, str]) -> bool:
    """`ids` gives the life's id for each of the server's."""
    kind = query["kind"]
    if kind == "absent":
        return not hits
    counted = [hit for hit in hits if kind == "past" or not (hit.get("outdated_by") or hit.get("passed"))]
    returned = [ids.get(hit["id"]) for hit in counted]
    if not set(query["want"]) <= set(returned):
        return False
    first = min(map(returned.index, query["want"]))
    misleading = returned if kind == "time" else returned[:first]
    return not set(query["must_not"]) & set(misleading) and not (kind == "direct" and first)


async def live(
    running: servers.Running, life: Life, mode: str, scores: dict[str, list[float]], misses: list[str]
) -> None:
    ids = {}
    for memory in life["memories"]:
        ids |= dict.fromkeys(await running.store(arguments_of(memory, mode)), memory["id"])
    for query in life["queries"]:
        reply = await running.ask(query["query"], {"limit": 5, "as_of": life["today"], **query.get("args", {})})
        outcome = is_right(query, reply["results"], ids)
        scores[query["kind"]].append(outcome)
        if query["kind"] != "absent":
            scores["right"].append(outcome)
        if not outcome:
            got = [
                f"{ids.get(hit['id'], 'chat')}{'*' * ('outdated_by' in hit)}{'!' * ('passed' in hit)}"
                for hit in reply["results"]
            ]
            misses.append(f"{query['kind']}: {query['query']} {query['want']} {query['must_not']} {' '.join(got)}")
    if running.server.is_keepwell:
        told = {ids.get(id) for id in (await running.call("get_context", {"as_of": life["today"]}))["ids"]}
        wanted, misleading = set(life["briefing"]["want"]), told & set(life["briefing"]["must_not"])
        scores["briefing"].append(len(told & wanted) / len(wanted))
        scores["misleading"].append(len(misleading))
        misses.append(f"briefing: lacks {sorted(wanted - told)}, misleads with {sorted(misleading)}")


def row(title: str, scores: Mapping[str, Sequence[float]]) -> str:
    cells = [f"{mean(scores[name]):.2f}" if scores.get(name) else "" for name in _SHOWN]
    return f"| {title} | {' | '.join(cells)} | {max(scores.get('misleading') or [''])} |"


async def main(args: argparse.Namespace) -> None:
    chat = histories.load(args.chat)[0].items["turns"] if args.chat else []
    print(f"| | {' | '.join(_SHOWN)} | most misleading |\n{'|---' * (len(_SHOWN) + 2)}|")
    for name, new_server in servers.contenders(args).items():
        for mode in ("assisted", "plain") if name == "keepwell" else ("plain",):
            scores: dict[str, list[float]] = defaultdict(list)
            misses: list[str] = []
            for life in load(args.lives):
                with tempfile.TemporaryDirectory() as folder:
                    async with servers.start(new_server(Path(folder), None)) as running:
                        for item in chat:
                            await running.store(item.arguments)
                        await live(running, life, mode, scores, misses)
            print(row(f"{name}, {mode}", scores), *misses * args.misses, sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lives", type=Path, nargs="+")
    parser.add_argument("--chat", type=Path, help="first store this file's first conversation in the same namespace")
    parser.add_argument("--misses", action="store_true", help="list the queries that went wrong")
    servers.add_contender_options(parser)
    asyncio.run(main(parser.parse_args()))
