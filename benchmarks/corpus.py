"""Stores of any size, filled with distinct memories made from real sentences."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import histories
import numpy as np

from keepwell.language import text
from keepwell.providers.local import LocalEmbedder
from keepwell.search.vectors import quantise
from keepwell.storage.index import writer

# Past this size, embedding would take hours, so the vectors are made up.
LARGEST_EMBEDDED = 100_000
_SESSION_LENGTH = 20


def memories(conversations: Sequence[histories.Conversation], seed: int) -> Iterator[dict[str, Any]]:
    """Two sentences each. Sessions of conversation alternate with runs of single facts."""
    items = [item for conversation in conversations for kind in histories.KINDS for item in conversation.items[kind]]
    sentences = sorted({s for item in items for s in text.sentences(item.arguments["content"].split(": ", 1)[-1])})
    authors = sorted({item.arguments["author"] for item in items if "author" in item.arguments})
    chance, start = random.Random(seed), datetime(2022, 1, 1, tzinfo=UTC)
    for number in range(sys.maxsize):
        session = number // _SESSION_LENGTH
        moment = start + timedelta(days=session % 1000, seconds=number // 1000 + number % 1000)
        memory = {"content": " ".join(chance.sample(sentences, 2)), "occurred_at": moment.isoformat()}
        turn = {"memory_type": "episodic", "session": f"{seed}-{session}", "author": chance.choice(authors)}
        yield memory | turn if session % 2 else memory


def facts(conversations: Sequence[histories.Conversation], seed: int) -> Iterator[dict[str, Any]]:
    """Long-term facts only, with many near-copies: the same facts over and over, each time with another number."""
    told = [item.arguments for conversation in conversations for item in conversation.items["facts"]]
    for number in range(seed * 10**7, sys.maxsize):
        fact = told[number % len(told)]
        yield fact | {"content": f"{fact['content']} ({number})"}


CASES = {"mixed": memories, "facts": facts}


def load(store: Path, lines: Iterator[dict[str, Any]], size: int, namespace: str = "default") -> float:
    """Fill a store with `keepwell import`, and return the seconds that it took."""
    source = store.with_suffix(".jsonl")
    with source.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(line)}\n" for line in islice(lines, size))
    command = [sys.executable, "-m", "keepwell", "import", str(source), "--store", str(store), "--namespace", namespace]
    environment = os.environ | {"KEEPWELL_EMBEDDER": "local" if size <= LARGEST_EMBEDDED else "none"}
    started = time.perf_counter()
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - started
    source.unlink()
    if size > LARGEST_EMBEDDED:
        _make_up_vectors(store)
    return seconds


def _make_up_vectors(store: Path) -> None:
    """Each is the mean of two real vectors plus noise, so that queries have near and far neighbours as usual."""
    chance = np.random.default_rng(0)
    with closing(sqlite3.connect(store)) as db, db:
        texts = [content for (content,) in db.execute("SELECT content FROM memories LIMIT 5000")]
        real = quantise(LocalEmbedder().embed(texts, query=False)).astype(np.float32)
        passages = [passage for (passage,) in db.execute("SELECT passage FROM passages")]
        for start in range(0, len(passages), 10_000):
            batch = passages[start : start + 10_000]
            mixed = real[chance.integers(len(real), size=(len(batch), 2))].mean(axis=1)
            vectors = quantise(mixed + chance.normal(0, 8, mixed.shape))
            writer.put_vectors(db, LocalEmbedder.name, zip(batch, map(np.ndarray.tobytes, vectors), strict=True))
