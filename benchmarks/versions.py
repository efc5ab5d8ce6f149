"""Fit the weights that tell a changed fact from two that are both true.

python benchmarks/versions.py LIFE.json...

It learns from the lives' labels and from the model-labelled pairs in data/versions.tsv, with the product's own code.
"""

import argparse
import asyncio
import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import lives
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import keepwell
from keepwell import times
from keepwell.search.facts import Facts
from keepwell.search.versions import evidence

PAIRS = [
    line.split("\t") for line in (Path(__file__).with_name("data") / "versions.tsv").read_text("utf-8").splitlines()
]
_RIDGE = 0.3
_BYSTANDERS = 8


class Example(NamedTuple):
    # Examples of one source are held out together.
    source: str
    mode: str
    evidence: dict[str, float]
    is_change: bool
    texts: tuple[str, str]


async def pairs_in(memory: keepwell.Memory, namespace: str) -> list[tuple[evidence.Pair, dict[str, float]]]:
    def read(facts: Facts) -> list[tuple[evidence.Pair, dict[str, float]]]:
        lineup = facts.lineup(facts.rows)
        return [(pair, evidence.evidence(pair)) for _, _, pair in lineup.pairs(list(range(len(facts.rows))))]

    await memory.engine.fill(namespace)
    return await memory.engine.read_facts(namespace, read, times.now())


async def of_life(memory: keepwell.Memory, life: lives.Life, mode: str) -> list[Example]:
    namespace, ids = f"{life['name']}-{mode}", {}
    for item in life["memories"]:
        ids[(await memory.store_memory(**lives.arguments_of(item, mode), namespace=namespace))["id"]] = item["id"]
    changes, outdated = set(), set(life["briefing"]["must_not"])
    for query in life["queries"]:
        if query["kind"] == "changed":
            versions = sorted([*query["must_not"], *query["want"]])
            changes |= {(earlier, later) for earlier in query["must_not"] for later in versions if earlier < later}
        outdated |= set(query["must_not"])
    # An outdated memory whose successor no query names teaches nothing either way.
    unclear = outdated - {earlier for earlier, _ in changes}
    changed = {id for change in changes for id in change}
    wanted = {id for query in life["queries"] for id in query["want"]}
    examples = []
    for pair, found in await pairs_in(memory, namespace):
        key = ids[pair.earlier.record.id], ids[pair.later.record.id]
        # Nor does the first version of a fact that became true again, which no query lists.
        is_unlisted = key not in changes and key[1] in changed and pair.lead_of_earlier > 0 and key[0] not in wanted
        if key[0] not in unclear and not is_unlisted:
            texts = pair.earlier.record.content, pair.later.record.content
            examples.append(Example(life["name"], mode, found, key in changes, texts))
    return examples


async def of_pair(memory: keepwell.Memory, number: int, mode: str, bystanders: int) -> list[Example]:
    kind, topic, *texts = PAIRS[number]
    namespace = f"pair-{number}-{mode}-{bystanders}"
    others = random.Random(number).sample([pair for pair in PAIRS if pair[1] != topic], bystanders)
    for own_topic, content in [*((pair[1], pair[2]) for pair in others), *((topic, text) for text in texts)]:
        await memory.store_memory(content, topic=own_topic if mode == "assisted" else None, namespace=namespace)
    return [
        Example(f"pairs {number % 4}", mode, found, kind == "changed", (texts[0], texts[1]))
        for pair, found in await pairs_in(memory, namespace)
        if [pair.earlier.record.content, pair.later.record.content] == texts
    ]


async def collect(paths: Sequence[Path]) -> list[Example]:
    examples = []
    async with keepwell.open("memory://") as memory:
        for mode in ("plain", "assisted"):
            for life in lives.load(paths):
                examples += await of_life(memory, life, mode)
            for number in range(len(PAIRS)):
                examples += await of_pair(memory, number, mode, _BYSTANDERS * ((number + (mode == "plain")) % 2))
    return examples


def matrix(examples: Sequence[Example], names: Sequence[str]) -> np.ndarray:
    return np.array([[example.evidence.get(name, 0) for name in names] for example in examples])


def fit(examples: Sequence[Example], names: Sequence[str]) -> np.ndarray:
    values, targets = matrix(examples, names), np.array([example.is_change for example in examples])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        totals = values @ weights
        value = (np.logaddexp(0, totals) - targets * totals).sum() + _RIDGE * weights[1:] @ weights[1:]
        return value, (expit(totals) - targets) @ values + 2 * _RIDGE * np.append(0, weights[1:])

    return minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B").x


def report(examples: Sequence[Example], errors: bool) -> None:
    names = list(dict.fromkeys(name for example in examples for name in example.evidence))
    print("Fitted on all:", dict(zip(names, fit(examples, names).round(2).tolist(), strict=True)))
    judged = []
    for source in dict.fromkeys(example.source for example in examples):
        own = [example for example in examples if example.source == source]
        weights = fit([example for example in examples if example.source != source], names)
        judged += zip(own, expit(matrix(own, names) @ weights), strict=True)
    print("| Held out | Changes | Ordered | Marked | Others | Wrongly ordered | Wrongly marked |\n" + "|---" * 7 + "|")
    for kind in ("lives", "pairs"):
        for mode in ("assisted", "plain"):
            own = [(e, p) for e, p in judged if e.mode == mode and e.source.startswith("pairs") == (kind == "pairs")]
            cells = []
            for is_change in (True, False):
                chances = np.array([chance for example, chance in own if example.is_change == is_change])
                cells += [
                    len(chances),
                    *((chances >= bar).sum() for bar in (evidence.ENOUGH_TO_ORDER, evidence.ENOUGH_TO_MARK)),
                ]
            print(f"| {kind}, {mode} | {' | '.join(map(str, cells))} |")
    for example, chance in judged if errors else ():
        if abs(chance - example.is_change) > (0.7 if example.is_change else 0.45):
            reasons = [name for name, value in example.evidence.items() if value >= 1]
            print(
                f"{example.mode} {example.is_change} {chance:.2f}",
                *(text[:90] for text in example.texts),
                *reasons[1:],
                sep=" | ",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lives", type=Path, nargs="+")
    parser.add_argument("--errors", action="store_true", help="list the pairs that were judged wrongly")
    args = parser.parse_args()
    report(asyncio.run(collect(args.lives)), args.errors)
