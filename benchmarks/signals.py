"""Fit the ranking weights, and show what each signal adds.

    python benchmarks/signals.py LOCOMO.json [--save FILE]

It runs the product's own candidate and signal code in this process. `recall.py` checks the result over MCP.
"""

import argparse
import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import locomo
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import keepwell
from keepwell import times
from keepwell.search import query as queries
from keepwell.search.candidates import Candidates, QueryVector
from keepwell.search.relevance import worth_showing
from keepwell.search.signals import SET_BY_HAND, SIGNALS, WEIGHTS
from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot

NAMES = list(SIGNALS)
FITTED = [name for name in NAMES if name not in SET_BY_HAND]
_RIDGE = 2e-4


class Case(NamedTuple):
    conversation: str
    kind: str
    question: locomo.Question
    # For each candidate: its signals, the turns that it covers, and whether the relevance check lets it through.
    signals: NDArray[np.float32]
    covers: list[frozenset[str]]
    shown: NDArray[np.bool_]
    # The same with float32 vectors and every memory as a candidate.
    exact: "Case | None" = None

    def recall(self, weights: Mapping[str, float], *, gated: bool = True) -> float:
        order = np.argsort(-self.signals @ np.array([weights[name] for name in NAMES]), kind="stable")
        return self.question.recall(
            [self.covers[place] for place in (order[self.shown[order]] if gated else order)[:10]]
        )


async def collect(conversations: Sequence[locomo.Conversation]) -> list[Case]:
    async with keepwell.open("memory://") as memory:
        return [case for c in conversations for kind in locomo.KINDS for case in await _cases(memory, c, kind)]


async def _cases(memory: keepwell.Memory, conversation: locomo.Conversation, kind: str) -> list[Case]:
    namespace, covers = f"{conversation.name}-{kind}", {}
    for item in conversation.items[kind]:
        id = (await memory.store_memory(**item.arguments, namespace=namespace))["id"]
        covers[id] = covers.get(id, frozenset()) | item.covers
    await memory.engine.fill(namespace)
    embedding = memory.engine.embedding.model

    def ask_all(snapshot: Snapshot) -> list[Case]:
        view, exact_view = View(snapshot), View(snapshot)
        bodies = {ref: snapshot.body(ref) for ref in view.traits["ref"][view.alive].tolist()}
        spans = view.traits[["ref", "start", "end"]].tolist()
        floats = embedding.embed([bodies[ref].content[start:end] if ref else "" for ref, start, end in spans])
        exact_view.load_vectors(snapshot, embedding.fingerprint, embedding.dimensions).unit = floats.__getitem__

        def ask(question: locomo.Question, vector: QueryVector, view: View, wanted: int) -> Case:
            found = Candidates(snapshot, view, queries.parse(question.text, times.now()), vector, view.alive, wanted)
            signals = np.array([signal(found) for signal in SIGNALS.values()], np.float32).T
            turns = [covers[bodies[ref].id] for ref in found.traits["ref"].tolist()]
            return Case(conversation.name, kind, question, signals, turns, worth_showing(found))

        cases = []
        for question in conversation.questions:
            vector = QueryVector(embedding, embedding.embed([question.text], query=True)[0])
            cases.append(ask(question, vector, view, 12)._replace(exact=ask(question, vector, exact_view, view.count)))
        return cases

    return await memory.store.read(namespace, ask_all)


def fit(cases: Sequence[Case], names: Sequence[str] = FITTED) -> dict[str, float]:
    """The weights under which the evidence is likeliest to be drawn first. Other fitted signals get none."""
    fixed = {name: WEIGHTS[name] if name in SET_BY_HAND else 0.0 for name in NAMES}
    usable = [case for case in cases if any(turns & case.question.evidence for turns in case.covers)]
    signals = np.zeros((len(usable), max(len(case.covers) for case in usable), len(names)), np.float32)
    base, targets = np.full(signals.shape[:2], -1e4, np.float32), np.zeros(signals.shape[:2], np.float32)
    for row, case in enumerate(usable):
        size = len(case.covers)
        signals[row, :size] = case.signals[:, [NAMES.index(name) for name in names]]
        base[row, :size] = case.signals @ np.array(list(fixed.values()))
        targets[row, :size] = [bool(turns & case.question.evidence) for turns in case.covers]
    targets /= targets.sum(axis=1, keepdims=True)

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        totals = (base + signals @ weights.astype(np.float32)).astype(np.float64)
        value = (logsumexp(totals, axis=1) - (totals * targets).sum(axis=1)).mean() + _RIDGE * weights @ weights
        errors = (softmax(totals, axis=1) - targets).astype(np.float32)
        return value, errors.ravel() @ signals.reshape(-1, len(names)) / len(usable) + 2 * _RIDGE * weights

    start = np.array([WEIGHTS[name] for name in names])
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    return fixed | dict(zip(names, best.x.round(2).tolist(), strict=True))


def held_out_weights(cases: Sequence[Case], names: Sequence[str] = FITTED) -> dict[str, dict[str, float]]:
    """For each conversation, the weights fitted on the others."""
    conversations = dict.fromkeys(case.conversation for case in cases)
    return {name: fit([case for case in cases if case.conversation != name], names) for name in conversations}


def recalls(cases: Sequence[Case], weights: Mapping[str, Mapping[str, float]], *, gated: bool = True) -> str:
    means = (
        np.mean([case.recall(weights[case.conversation], gated=gated) for case in cases if case.kind == kind])
        for kind in locomo.KINDS
    )
    return " | ".join(f"{mean:.3f}" for mean in means)


def report(cases: Sequence[Case], save: Path | None) -> None:
    if save:
        save.write_text(json.dumps(held_out_weights(cases)), "utf-8")
    print("Fitted on all:", fit(cases), "\n\n| Signals, held out | Turns | Facts |\n|---|---|---|")
    for count, name in enumerate(FITTED, 1):
        weights = held_out_weights(cases, FITTED[:count])
        print(f"| {'+ ' * (count > 1)}{name} | {recalls(cases, weights)} |", flush=True)
    print(f"| without the relevance check | {recalls(cases, weights, gated=False)} |")
    print(f"| with float32 vectors and no candidate stage | {recalls([case.exact for case in cases], weights)} |")
    for name in SET_BY_HAND:
        print(f"| without {name} | {recalls(cases, {key: w | {name: 0} for key, w in weights.items()})} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--save", type=Path, help="write each conversation's held-out weights here, for recall.py")
    args = parser.parse_args()
    report(asyncio.run(collect(locomo.load(args.data))), args.save)
