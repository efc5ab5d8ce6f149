"""Fit the ranking weights on all the sets together, and show what each signal adds.

    python benchmarks/signals.py HISTORY.json... [--write] [--save FILE] [--table]

It runs the product's own candidate and signal code in this process. `recall.py` checks the result over MCP.
"""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import histories
import numpy as np
from scipy.optimize import minimize

import keepwell
from keepwell import times
from keepwell.language.query import parse
from keepwell.model import Filters
from keepwell.search.candidates import Candidates, QueryVector
from keepwell.search.ranking import SET_BY_HAND, SIGNALS, WEIGHTS, WEIGHTS_FILE
from keepwell.search.relevance import matches, worth_showing
from keepwell.search.view import View
from keepwell.storage.index.features import Voice
from keepwell.storage.index.snapshot import Snapshot

NAMES = list(SIGNALS)
Weights = Mapping[str, Sequence[float]]
_RIDGE = 4e-4
_FOLDS = 5


class Case(NamedTuple):
    title: str
    conversation: str
    question: histories.Question
    # For each candidate: its signals, its voice, its memory, what that covers, and whether it is relevant at all.
    signals: np.ndarray
    voices: np.ndarray
    refs: np.ndarray
    covers: list[frozenset[str]]
    shown: np.ndarray
    is_listing: bool

    def recall(self, weights: Weights) -> float:
        totals = (self.signals * np.array([weights[name] for name in NAMES]).T[self.voices]).sum(axis=1)
        order = np.argsort(-totals, kind="stable")
        most = 10 if self.shown.any() else 5
        if self.shown.any():
            order = order[self.shown[order]]
        firsts = np.sort(np.unique(self.refs[order], return_index=True)[1])
        return self.question.recall([self.covers[place] for place in order[firsts[:most]]])


async def cases_of(memory: keepwell.Memory, history: histories.History) -> list[Case]:
    namespace, covers = f"{history.title} {history.conversation.name}", {}
    for item in history.items:
        id = (await memory.store_memory(**item.arguments, namespace=namespace))["id"]
        covers[id] = covers.get(id, frozenset()) | item.covers
    return await ask(memory, namespace, history, covers)


async def ask(
    memory: keepwell.Memory, namespace: str, history: histories.History, covers: Mapping[str, frozenset[str]]
) -> list[Case]:
    await memory.engine.fill(namespace)
    embedding = memory.engine.embedding.model

    def ask_all(snapshot: Snapshot) -> list[Case]:
        view = View(snapshot)
        ids = {ref: snapshot.body(ref).id for ref in set(view.features["ref"][view.alive].tolist())}
        cases = []
        for question in history.conversation.questions:
            now, known_by = times.viewpoint(question.as_of)
            query = parse(question.text, now)
            vector = QueryVector(embedding, embedding.embed([query.text], query=True)[0])
            found = Candidates(snapshot, view, query, vector, view.allowed(snapshot, Filters(known_by=known_by)), 30)
            signals = np.zeros((0, len(NAMES)), np.float32)
            if len(found.rows):
                signals = np.array([signal(found) for signal in SIGNALS.values()], np.float32).T
            shown = worth_showing(found, matches(found)) if len(found.rows) else np.zeros(0, bool)
            refs = found.features["ref"]
            own = signals, found.voices, refs, [covers[ids[ref]] for ref in refs.tolist()], shown
            cases.append(Case(history.title, history.conversation.name, question, *own, found.is_listing))
        return cases

    return await memory.store.read(namespace, ask_all)


async def collect(args: argparse.Namespace) -> list[Case]:
    every = histories.load_all(args.data)
    async with keepwell.open("memory://") as memory:
        return [case for history in every for case in await cases_of(memory, history)]


def fit(cases: Sequence[Case], without: str | None = None) -> dict[str, list[float]]:
    """The weights under which the evidence is likeliest to be drawn first. One that is zero now stays so."""
    start = np.array([WEIGHTS[name] if name != without else [0] * len(Voice) for name in NAMES], float).T
    is_fitted = (start != 0) & ~np.isin(NAMES, SET_BY_HAND)
    usable = [c for c in cases if not c.is_listing and any(covered & c.question.evidence for covered in c.covers)]
    sizes = Counter(case.title for case in usable)
    # A large set counts for more than a small one, but not in proportion.
    shares = np.array([sizes[case.title] ** -0.5 for case in usable])
    shares /= shares.sum()
    case_of = np.repeat(np.arange(len(usable)), [len(case.covers) for case in usable])
    signals, voices = np.concatenate([c.signals for c in usable]), np.concatenate([c.voices for c in usable])
    blocks = [(np.flatnonzero(voices == voice), signals[voices == voice]) for voice in Voice]
    targets = np.flatnonzero([bool(covered & c.question.evidence) for c in usable for covered in c.covers])
    # A long memory is found if any of its passages is.
    refs = np.concatenate([case.refs for case in usable])
    memories, memory_of = np.unique(np.stack([case_of[targets], refs[targets]]), axis=1, return_inverse=True)
    memory_shares = (shares / np.bincount(memories[0]))[memories[0]]

    def loss(free: np.ndarray) -> tuple[float, np.ndarray]:
        weights = start.copy()
        weights[is_fitted] = free
        totals = np.zeros(len(case_of))
        for (rows, block), own in zip(blocks, weights.astype(np.float32), strict=True):
            totals[rows] = block @ own
        odds = np.exp(totals)
        of_cases, of_memories = np.bincount(case_of, odds), np.bincount(memory_of, odds[targets])
        value = shares @ np.log(of_cases) - memory_shares @ np.log(of_memories) + _RIDGE * free @ free
        errors = odds * (shares / of_cases)[case_of]
        errors[targets] -= odds[targets] * (memory_shares / of_memories)[memory_of]
        slopes = np.array([errors[rows].astype(np.float32) @ block for rows, block in blocks])
        return value, slopes[is_fitted] + 2 * _RIDGE * free

    options = {"ftol": 1e-6, "maxcor": 30}
    start[is_fitted] = minimize(loss, start[is_fitted], jac=True, method="L-BFGS-B", options=options).x
    return dict(zip(NAMES, start.T.round(2).tolist(), strict=True))


def held_out_weights(cases: Sequence[Case], without: str | None = None) -> dict[str, Weights]:
    """For each conversation, weights that were fitted without it."""
    names = list(dict.fromkeys(case.conversation for case in cases))
    weights: dict[str, Weights] = {}
    for fold in range(_FOLDS):
        own = names[fold::_FOLDS]
        weights |= dict.fromkeys(own, fit([case for case in cases if case.conversation not in own], without))
    return weights


def recalls(cases: Sequence[Case], weights: Mapping[str, Weights]) -> str:
    titles = dict.fromkeys(case.title for case in cases)
    means = (np.mean([c.recall(weights[c.conversation]) for c in cases if c.title == title]) for title in titles)
    return " | ".join(f"{mean:.3f}" for mean in means)


def report(cases: Sequence[Case], args: argparse.Namespace) -> None:
    fitted = ",\n".join(f"  {json.dumps(name)}: {json.dumps(weights)}" for name, weights in fit(cases).items())
    print(f"Fitted on all:\n{fitted}")
    if args.write:
        WEIGHTS_FILE.write_text(f"{{\n{fitted}\n}}\n", "utf-8")
    titles = list(dict.fromkeys(case.title for case in cases))
    weights = held_out_weights(cases)
    if args.save:
        args.save.write_text(json.dumps(weights), "utf-8")
    print(f"| Held out | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|\n| all | {recalls(cases, weights)} |")
    for name in NAMES if args.table else ():
        print(f"| without {name} | {recalls(cases, held_out_weights(cases, name))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--write", action="store_true", help="make the weights fitted on all the ones that ship")
    parser.add_argument("--save", type=Path, help="write each conversation's held-out weights here, for recall.py")
    parser.add_argument("--table", action="store_true", help="also fit and score without each signal in turn")
    args = parser.parse_args()
    report(asyncio.run(collect(args)), args)
