"""A process dies at each SQL statement of an operation in turn. The store is then as before it, or as after it."""

import asyncio
import json
import multiprocessing
import os
import re
import shutil
import sqlite3
from contextlib import closing
from itertools import count

import pytest
from support import contents

import keepwell
from keepwell.storage import migrations
from keepwell.storage.index import schema

_STEP = re.compile(r"\s*(INSERT|UPDATE|DELETE|DROP|CREATE|ALTER|COMMIT|VACUUM|PRAGMA (wal|user_version =))")
_DIED = 9


async def write(memory, old, folder):
    await memory.store_memory("A newer fact", supersedes=old)


async def restore(memory, old, folder):
    await memory.restore_checkpoint("early")


async def erase(memory, old, folder):
    await memory.delete_memory(old, erase=True)


async def bring_in(memory, old, folder):
    await memory.import_from(folder.parent / "lines.jsonl")


async def prune(memory, old, folder):
    await memory.prune(0)


async def migrate(memory, old, folder):
    await memory.memory_stats()


def _next_format(db):
    db.execute("CREATE TABLE added (x)")
    schema.reset_index(db)


def run_until(step, operation, old, folder):
    steps, connect = count(1), sqlite3.connect

    def die_at_the_step(statement):
        if _STEP.match(statement) and next(steps) == step:
            os._exit(_DIED)

    def watched(*args, **named):
        (db := connect(*args, **named)).set_trace_callback(die_at_the_step)
        return db

    async def run():
        async with keepwell.open(folder / "memory.db", embedder="none") as memory:
            await operation(memory, old, folder)

    sqlite3.connect = watched
    if operation is migrate:
        migrations.MIGRATIONS.append(_next_format)
    asyncio.run(run())


async def state(folder):
    async with keepwell.open(folder / "memory.db", embedder="none") as memory:
        listed = sorted(await contents(memory))
        assert sorted(await contents(memory, "fact")) == listed
        await memory.restore_checkpoint("early")
        assert "A lasting fact" in await contents(memory)
    with closing(sqlite3.connect(folder / "memory.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return listed


_SLOWER = (restore, erase, bring_in, prune, migrate)


@pytest.mark.parametrize("operation", [write, *(pytest.param(each, marks=pytest.mark.sweep) for each in _SLOWER)])
async def test_death_at_every_step(operation, tmp_path, monkeypatch):
    async with keepwell.open(tmp_path / "start" / "memory.db", embedder="none") as memory:
        lasting = await memory.store_memory("A lasting fact")
        await memory.create_checkpoint("early")
        old = (await memory.store_memory("A first fact"))["id"]
        await memory.update_memory(old, "A secret fact: xylovantrix")
        await memory.delete_memory(lasting["id"])
        before = sorted(await contents(memory))
    lines = [json.dumps({"content": f"Imported fact {number}"}) for number in range(2)]
    (tmp_path / "lines.jsonl").write_text("\n".join(lines), "utf-8")
    if operation is migrate:
        monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, _next_format])
    # A fork server saves importing everything again for each step.
    can_fork = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    context.set_forkserver_preload(["keepwell.wiring", "pytest", "mcp", "keepwell.server.handlers"])

    outcomes = []
    for step in count(1):
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        process = context.Process(target=run_until, args=(step, operation, old, folder))
        process.start()
        process.join()
        assert process.exitcode in (0, _DIED)
        outcomes.append(await state(folder))
        if operation is erase and outcomes[-1] != before:
            assert not any(b"xylovantrix" in path.read_bytes() for path in folder.iterdir()), step
        shutil.rmtree(folder)
        if process.exitcode == 0:
            break
    assert len(outcomes) > 5
    assert (outcomes[-1] == before) == (operation in (prune, migrate))
    done_at = outcomes.index(outcomes[-1])
    assert outcomes == [before] * done_at + [outcomes[-1]] * (len(outcomes) - done_at)
