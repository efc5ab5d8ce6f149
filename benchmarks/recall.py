"""Recall@10 on long conversations, and how often a question with no answer gets none, through real MCP stdio.

python benchmarks/recall.py HISTORY.json... [--weights FILE] [--cosine] [--peer mempalace=VENV]
"""

import argparse
import asyncio
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import histories
import servers

_MEASURES = ("recall@10", "off-topic turned away", "unanswerable turned away")


async def measure(running: servers.Running, history: histories.History, scores: dict[str, list[float]]) -> None:
    covers: dict[str, frozenset[str]] = defaultdict(frozenset)
    for item in history.items:
        for id in await running.store(item.arguments):
            covers[id] |= item.covers
    for question in history.conversation.questions:
        reply = await running.ask(question.text, {"as_of": question.as_of})
        hits = reply["results"] or reply.get("nearest", [])
        scores[_MEASURES[0]].append(question.recall([covers[hit["id"]] for hit in hits]))
    # Only a sample for a server that never says no, to save time.
    off_topic = histories.OFF_TOPIC if running.server.is_keepwell else histories.OFF_TOPIC[::10]
    for name, queries in zip(_MEASURES[1:], (off_topic, history.conversation.unanswerable), strict=True):
        scores[name] += [not await running.search(query) for query in queries]


async def main(args: argparse.Namespace) -> None:
    chosen = [history for history in histories.load_all(args.data) if args.only in (None, history.title)]
    weights = json.loads(args.weights.read_text("utf-8")) if args.weights else {}
    for name, new_server in servers.contenders(args).items():
        for title in dict.fromkeys(history.title for history in chosen):
            scores: dict[str, list[float]] = defaultdict(list)
            for history in [history for history in chosen if history.title == title][: args.conversations]:
                with tempfile.TemporaryDirectory() as folder:
                    server = new_server(Path(folder), weights.get(history.conversation.name))
                    async with servers.start(server) as running:
                        await measure(running, history, scores)
            figures = [f"{measure} {mean(values):.3f} of {len(values)}" for measure, values in scores.items() if values]
            print(f"{name}, {title}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--weights", type=Path, help="the held-out weights that signals.py saved")
    parser.add_argument("--only", metavar="TITLE", help='one set, such as "locomo" or "locomo facts"')
    parser.add_argument("--conversations", type=int, help="only the first so many of each set")
    servers.add_contender_options(parser)
    asyncio.run(main(parser.parse_args()))
