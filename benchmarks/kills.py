"""Kill Keepwell at random moments of random work, and check after each that nothing acknowledged is lost.

    python benchmarks/kills.py [--kills 2000] [--seed 0] [--jobs 2]

Each process is forked from this one, so it starts at once, and uses the Python API with no embedder. A round begins
with kills while a sync folder of release 0.2 is encrypted or gets a new passphrase, and while a store of format 1 or 2
is upgraded. Then come kills during writes, erases, restores and encrypted syncs with a second store, at times while
another process has the store open too. Keys are derived at a low cost, since nothing is written meanwhile.
"""

import argparse
import asyncio
import gc
import json
import math
import multiprocessing
import os
import platform
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, ClassVar

import keepwell
from keepwell import wiring
from keepwell.config import load_settings
from keepwell.model import Filters
from keepwell.storage.index.snapshot import Snapshot
from keepwell.sync import encryption

State = frozenset[str]

SAMPLES = Path(__file__).parents[1] / "tests" / "formats"
CONVERSIONS_IN_A_ROUND, UPGRADES_IN_A_ROUND, KILLS_IN_A_ROUND = 2, 3, 40
PASSPHRASE = "correct horse battery"
_MOST_CALLS = 4
_WEIGHTS = {"store": 5, "messages": 1, "observe": 3, "delete": 2, "erase": 1, "prune": 1, "checkpoint": 1, "restore": 1}
_WEIGHTS |= {"sync": 2, "store there": 1, "sync there": 1}


class Killed(Exception):
    """The process was killed before it answered."""


def held(snapshot: Snapshot) -> list[str]:
    """Each memory's text, and each observation of an entity."""
    found = []
    for record in snapshot.select(Filters()):
        found += record.entity.observations if record.kind == "entity" else [record.content]
    return found


async def serve(pipe: Connection, stores: dict[str, str]) -> None:
    opened: dict[str, keepwell.Memory] = {}
    while True:
        place, name, arguments = await asyncio.to_thread(pipe.recv)
        if place not in opened:
            opened[place] = wiring.build(load_settings(store=stores[place], embedder="none"))
        if name == "held":
            pipe.send(await opened[place].store.read("default", held))
        else:
            pipe.send(await getattr(opened[place], name)(**arguments))


class Process:
    """Keepwell in a process of its own, which only a kill ends."""

    _seconds: ClassVar[dict[tuple[object, ...], float]] = {}

    def __init__(self, stores: dict[str, str]) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self._process = fork.Process(target=lambda: asyncio.run(serve(theirs, stores)), daemon=True)
        self._process.start()
        theirs.close()
        self._opened: set[str] = set()
        # With this, the next call is killed after that share of the time that such a call last took.
        self.doom: float | None = None

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()

    def call(self, name: str, place: str = "here", /, **arguments: Any) -> Any:
        started, doom, self.doom = time.monotonic(), self.doom, None
        # The first call for a place also opens its store, and a sync with a passphrase may convert a folder.
        alike = (name, place in self._opened, *arguments)
        self._opened.add(place)
        self._pipe.send((place, name, arguments))
        if doom is not None and not self._pipe.poll(doom * self._seconds.get(alike, 0.01)):
            self.__exit__()
            raise Killed
        answer = self._pipe.recv()
        self._seconds[alike] = time.monotonic() - started
        return answer

    def state(self, place: str = "here") -> State:
        found = self.call("held", place)
        assert len(found) == len(set(found)), "Something is there twice."
        return State(found)


class Work:
    """Knows what the store holds, and what it will hold if the call in flight is kept."""

    def __init__(self, chance: random.Random, state: State, folder: str) -> None:
        self.chance, self.folder, self.numbers = chance, folder, count()
        self.now = self.next = state
        self.ids: dict[str, str] = {}
        self.erased: set[str] = set()
        self.erasing: str | None = None
        self.checkpoint: tuple[str, State] | None = None
        # Of the other store's memories that are not here yet: all that may exist, those that do, and those sent.
        self.asked: set[str] = set()
        self.stored: set[str] = set()
        self.sent: set[str] = set()
        self.kind = ""

    def step(self, process: Process) -> None:
        new = f"fact{next(self.numbers)}end"
        old = self.chance.choice(sorted(self.now & self.ids.keys()) or [None])
        (self.kind,) = self.chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        if self.kind == "messages":
            batch = [f"{new}{part}" for part in range(20)]
            self.next = self.now.union(batch)
            process.call("add_messages", session="s", messages=[{"role": "user", "content": text} for text in batch])
        elif self.kind == "observe":
            seen = f"{new.upper().replace('END', '')} {'was seen ' * 30}again"
            self.next = self.now | {seen}
            process.call("store_entity", name="Ledger", observations=[seen])
        elif self.kind == "delete" and old:
            self.next = State(content for content in self.now if old[-4:] not in content)
            process.call("delete_memory", matching=old[-4:])
        elif self.kind == "erase" and old:
            self.next, self.erasing = self.now - {old}, old
            process.call("delete_memory", id=self.ids[old], erase=True)
        elif self.kind == "prune":
            process.call("prune", older_than_days=0)
        elif self.kind == "checkpoint":
            self.checkpoint = process.call("create_checkpoint")["id"], self.now
        elif self.kind == "restore" and self.checkpoint:
            self.next = self.checkpoint[1] - self.erased
            process.call("restore_checkpoint", checkpoint=self.checkpoint[0])
        elif self.kind == "store there":
            self.asked.add(new)
            process.call("store_memory", "there", content=new)
            self.stored.add(new)
        elif self.kind == "sync there":
            self.sync_there(process)
        elif self.kind == "sync":
            self.sync(process)
        else:
            self.kind, self.next = "store", self.now | {new}
            self.ids[new] = process.call("store_memory", content=new)["id"]
        self.settle(self.next)

    def sync_there(self, process: Process) -> None:
        process.call("sync", "there", folder=self.folder)
        self.sent |= self.stored

    def sync(self, process: Process) -> None:
        self.kind = "sync"
        process.call("sync", folder=self.folder)
        self.settle(process.state())
        assert not self.sent, f"A sync did not bring {self.sent}."

    def settle(self, found: State) -> None:
        if self.kind == "sync":
            assert self.now <= found <= self.now | self.asked, f"A sync lost or brought back {found ^ self.now}."
            for awaited in (self.asked, self.stored, self.sent):
                awaited.difference_update(found)
        else:
            assert found in (self.now, self.next), f"Neither as before the {self.kind} nor after: {found ^ self.now}."
        if self.erasing and self.erasing not in found:
            self.erased.add(self.erasing)
        self.now, self.next, self.erasing = found, found, None


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kills: Counter[str] = Counter()
        self.acknowledged = 0

    def round(self, chance: random.Random, is_jsonl: bool, has_witness: bool) -> None:
        self.chance = chance
        here = f"jsonl://{self.folder / 'jsonl'}" if is_jsonl else str(self.folder / "memory.db")
        stores = {"here": here, "there": str(self.folder / "there" / "memory.db")}
        for _ in range(CONVERSIONS_IN_A_ROUND):
            self.kill_a_conversion()
        for _ in range(UPGRADES_IN_A_ROUND):
            state = self.kill_an_upgrade(stores, SAMPLES / chance.choice("12"))
        with Process(stores) as process:
            for place in stores:
                process.call("sync", place, folder=str(self.folder / "carried"), passphrase=PASSPHRASE, plain=False)
        work = Work(self.chance, state, str(self.folder / "carried"))
        with Process(stores) as witness:
            for _ in range(KILLS_IN_A_ROUND - UPGRADES_IN_A_ROUND - CONVERSIONS_IN_A_ROUND):
                self.kill_some_work(stores, work)
                if has_witness:
                    work.settle(witness.state())
            work.settle(witness.state())
            for exchange in (work.sync_there, work.sync, work.sync_there):
                exchange(witness)
            assert witness.state("there") == work.now, f"The stores differ in {witness.state('there') ^ work.now}."
            witness.call("reindex", rebuild=True)
            assert witness.state() == work.now, "The log does not hold what the index did."
        for path in self.folder.rglob("*.db"):
            with closing(sqlite3.connect(path)) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    def kill_a_conversion(self) -> None:
        """One of the sample's machines, or a new one, encrypts the folder or changes its passphrase."""
        sample, carried = SAMPLES / "sync-1", str(self.folder / "folder")
        stores = {"here": str(self.folder / self.chance.choice(["laptop.db", "new.db"])), "there": "memory://"}
        is_change = self.chance.random() < 0.3
        arguments = {"new_passphrase": "another"} if is_change else {"passphrase": PASSPHRASE}
        while True:
            self.begin_with(sample)
            with Process(stores) as process, suppress(Killed):
                process.call("store_memory", content="Acknowledged")
                if is_change:
                    process.call("sync", folder=carried, passphrase=PASSPHRASE)
                process.doom = self.chance.random()
                process.call("sync", folder=carried, **arguments)
                continue
            break
        self.kills["new passphrase" if is_change else "conversion"] += 1
        self.acknowledged += 1
        with Process(stores) as process:
            process.call("sync", folder=carried, **arguments)
            process.call("sync", "there", folder=carried, passphrase=next(iter(arguments.values())))
            state = process.state()
            assert state == process.state("there"), "The folder does not hold what the store does."
        wanted = {"Acknowledged"}
        for line in map(json.loads, (sample / "export.jsonl").read_bytes().splitlines()):
            if line["namespace"] == "default" and line["memory_type"] != "session":
                wanted.update(line.get("details", {}).get("observations", [line["content"]]))
        assert state == wanted, f"A conversion lost or brought back {state ^ wanted}."
        clear = [path for path in Path(carried).glob("*/*") if path.stat().st_size and path.suffix != ".enc"]
        assert not clear, f"A conversion left {clear}."

    def begin_with(self, sample: Path) -> None:
        shutil.rmtree(self.folder)
        shutil.copytree(sample, self.folder)

    def kill_an_upgrade(self, stores: dict[str, str], sample: Path) -> State:
        while True:
            self.begin_with(sample)
            with Process(stores) as process, suppress(Killed):
                process.doom = self.chance.random()
                process.call("memory_stats")
                # Too late, so it does not count.
                continue
            break
        self.kills["upgrade"] += 1
        with Process(stores) as process:
            state = process.state()
        expected = json.loads((sample / "expected.json").read_text("utf-8"))["memories"]
        wanted = {old["memory"]["content"] for old in expected if old["memory"]["memory_type"] != "entity"}
        assert state >= wanted, f"An upgrade lost {wanted - state}."
        return state

    def kill_some_work(self, stores: dict[str, str], work: Work) -> None:
        with Process(stores) as process, suppress(Killed):
            work.settle(process.state())
            for calls_left in count(self.chance.randrange(_MOST_CALLS), -1):
                if calls_left <= 0:
                    process.doom = self.chance.random()
                work.step(process)
                self.acknowledged += 1
        self.kills[work.kind.removesuffix(" there")] += 1


async def preload(folder: Path) -> None:
    """Import and prepare what each process would."""
    for store in (folder / "memory.db", f"jsonl://{folder / 'jsonl'}"):
        async with keepwell.open(store, embedder="none") as memory:
            mark = await memory.create_checkpoint()
            await memory.store_memory("A memory")
            await memory.add_messages("s", [{"role": "user", "content": "A message"}])
            await memory.store_entity("Ledger", observations=["An observation"])
            await memory.sync(folder / "carried", passphrase=PASSPHRASE)
            await memory.delete_memory(matching="message")
            await memory.restore_checkpoint(mark["id"])
            await memory.prune()
            await memory.memory_stats()


def run_rounds(seed: int, numbers: range) -> tuple[Counter[str], int]:
    """The kills during each kind of call, and how many calls were acknowledged."""
    with tempfile.TemporaryDirectory() as folder:
        # The keys go with each round's files, and the machine is the sample's laptop.
        os.environ["XDG_DATA_HOME"], platform.node = f"{folder}/data", lambda: "laptop"
        encryption.SCRYPT_COST = 16
        asyncio.run(preload(Path(folder)))
        # Or each process would copy every page that the collector visits.
        gc.freeze()
        run = Run(Path(folder))
        for number in numbers:
            run.round(random.Random(f"{seed} {number}"), is_jsonl=number % 5 == 4, has_witness=number % 3 == 1)
            print(f"Round {number} passed, with {KILLS_IN_A_ROUND} kills.", file=sys.stderr, flush=True)
    return run.kills, run.acknowledged


def main(kills: int, seed: int, jobs: int) -> None:
    shares = [range(job, math.ceil(kills / KILLS_IN_A_ROUND), jobs) for job in range(jobs)]
    with ProcessPoolExecutor(jobs) as pool:
        results = list(pool.map(partial(run_rounds, seed), shares))
    during = sum((counted for counted, _ in results), Counter())
    calls = sum(acknowledged for _, acknowledged in results)
    print(f"{during.total():,} kills, {calls:,} acknowledged calls: none lost, none half applied.")
    print("Killed during:", ", ".join(f"{kind} {times}" for kind, times in during.most_common()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="how many rounds run at once")
    args = parser.parse_args()
    main(args.kills, args.seed, args.jobs)
