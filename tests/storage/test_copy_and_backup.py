import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from itertools import count, pairwise

import pytest
from backend_support import add, contents, erase, folder_bytes, open_store

from keepwell.errors import InvalidInput, StoreError
from keepwell.storage import migrations, tasks
from keepwell.storage.adapters.sqlite import SqliteLog
from keepwell.storage.backup import backup, read
from keepwell.storage.copying import copy

KINDS = ["sqlite", "jsonl", "postgres", "mongodb"]


async def filled(url):
    async with open_store(url) as store:
        for n in range(40):
            await add(store, f"note {n}")
        await erase(store, (await add(store, "zxqvortex")).id)
        await add(store, "東京", "Team B")
        await add(store, "a token's hash", "/tokens")
    return url


async def whole_log(url):
    async with open_store(url) as store:
        await store.database()
        return {name: list(await store.log.read(name, 0, 10_000)) for name in await store.log.namespaces()}


@pytest.mark.parametrize(("source", "target"), list(pairwise([*KINDS, "redis", "sqlite"])))
async def test_a_copy_has_the_same_log(new_store, source, target):
    source, target = await filled(new_store(source)), new_store(target)
    result = await copy(source, target)
    assert (result["namespaces"], result["commits"], result.get("notice")) == (2, 44, None)
    assert await whole_log(target) == await whole_log(source)
    assert "/tokens" in await whole_log(target)


async def test_copying_again_adds_the_rest_and_carries_erasures(new_store, tmp_path):
    source, target = await filled(new_store("sqlite")), str(tmp_path / "copy" / "memory.db")
    async with open_store(source) as store:
        secret = await add(store, "qqsecretqq")
        await copy(source, target)
        await erase(store, secret.id)
        await add(store, "later")
    await copy(source, target)
    assert await whole_log(target) == await whole_log(source)
    assert b"qqsecretqq" not in folder_bytes(tmp_path / "copy")


async def test_a_target_with_other_writes_is_left_alone(new_store):
    source, target = await filled(new_store("sqlite")), new_store("jsonl")
    async with open_store(target) as store:
        await add(store, "mine")
    before = await whole_log(target)
    with pytest.raises(InvalidInput, match="already has other writes in the namespace a"):
        await copy(source, target)
    assert await whole_log(target) == before


@pytest.mark.parametrize("spoil", [lambda body: body.replace("note 7", "note 8"), lambda body: None])
async def test_verification_catches_a_faulty_target(new_store, monkeypatch, spoil):
    source, append = await filled(new_store("jsonl")), SqliteLog.append

    async def faulty(log, namespace, commit):
        bodies = {ref: spoiled for ref, body in commit.bodies.items() if (spoiled := spoil(body))}
        return await append(log, namespace, replace(commit, bodies=bodies))

    monkeypatch.setattr(SqliteLog, "append", faulty)
    with pytest.raises(StoreError, match="differs from its source"):
        await copy(source, new_store("sqlite"))


async def test_mistakes_are_refused_and_create_nothing(new_store, tmp_path):
    source, missing = await filled(new_store("sqlite")), str(tmp_path / "missing" / "typo.db")
    for call, problem in [
        (lambda: copy(missing, source), "no store at"),
        (lambda: copy(f"jsonl://{missing}", source), "no store at"),
        (lambda: copy(source, source), "Both stores"),
        (lambda: copy(source, "memory://"), "keeps nothing"),
        (lambda: backup(missing, tmp_path / "missing" / "b.db"), "no store at"),
        (lambda: backup(source, source), "already exists"),
        (lambda: backup(source, "jsonl://folder"), "is a file"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            await call()
    assert not (tmp_path / "missing").exists()


@pytest.mark.parametrize("kind", KINDS)
async def test_a_backup_taken_during_writes_restores(new_store, tmp_path, kind):
    url, file = await filled(new_store(kind)), tmp_path / "backups" / "monday.db"

    async def write():
        for n in count(40):
            await add(store, f"note {n}")
            if n % 5 == 0:
                await erase(store, (await add(store, "passing")).id)

    async with open_store(url) as store:
        writer = asyncio.create_task(write())
        result = await backup(url, file)
        assert not writer.done()
        await tasks.stop(writer)
        assert await read(store) == [str(file)]
    assert list(file.parent.iterdir()) == [file]
    assert result["bytes"] == file.stat().st_size
    assert sys.platform == "win32" or not file.stat().st_mode & 0o077
    assert b"zxqvortex" not in file.read_bytes()

    await copy(str(file), restored := new_store(kind))
    async with open_store(restored) as store:
        notes = [text for text in await contents(store) if text != "passing"]
        assert notes == [f"note {n}" for n in range(max(40, len(notes)))]
        assert await contents(store, "/tokens") == ["a token's hash"]
        assert await read(store) == [str(file)]
        await add(store, "life goes on")


async def test_a_backup_is_a_store_and_is_forgotten_once_deleted(new_store, tmp_path, monkeypatch):
    url, file = await filled(new_store("sqlite")), tmp_path / "monday.db"
    await backup(url, file)
    monkeypatch.setattr("platform.node", lambda: "named-by-another-network")
    shutil.move(file, tmp_path / "restored.db")
    async with open_store(url) as store, open_store(str(tmp_path / "restored.db")) as restored:
        assert await contents(restored) == await contents(store)
        assert await read(store) == []


async def test_a_store_that_refuses_writes_can_be_backed_up(new_store, tmp_path):
    url = await filled(new_store("sqlite"))
    with closing(sqlite3.connect(url)) as db:
        db.execute("CREATE TRIGGER refuse BEFORE INSERT ON log_commits BEGIN SELECT raise(ABORT, 'no'); END")
    assert "no record of this backup" in (await backup(url, tmp_path / "b.db"))["notice"]
    assert await whole_log(str(tmp_path / "b.db")) == await whole_log(url)


@pytest.mark.parametrize("fails", [False, True])
async def test_a_migration_takes_a_backup_first(new_store, monkeypatch, fails):
    url = await filled(new_store("sqlite"))
    before, saved = await whole_log(url), f"{url}.v{migrations.version()}.backup"

    def destroy(db):
        db.execute("DELETE FROM log_bodies")
        if fails:
            raise StoreError("The migration failed.")

    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, destroy])
        async with open_store(url) as store:
            if fails:
                with pytest.raises(StoreError, match="migration failed"):
                    await store.database()
            else:
                assert await read(store) == [saved]
    assert await whole_log(url if fails else saved) == before
