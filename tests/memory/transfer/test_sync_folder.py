"""What carriers, crashes and copies do to a sync folder."""

import asyncio
import itertools
import shutil

import pytest
from import_support import open_store
from sync_support import data_files, everything, files, holders, stores, sync_all, texts

from keepwell import InvalidInput, atomic
from keepwell.folders import data_folder
from keepwell.storage.store import Store
from keepwell.sync import encryption, sending
from keepwell.sync import folder as sync_folder


async def fill(memory, count):
    messages = [{"role": "user", "content": f"Message {number} " + "word " * 100} for number in range(count)]
    await memory.add_messages("s1", messages)


async def newcomer_finds(folder):
    async with open_store() as memory:
        await memory.sync(shutil.copytree(folder, folder.with_name("seen by a newcomer"), dirs_exist_ok=False))
        shutil.rmtree(folder.with_name("seen by a newcomer"))
        return await texts(memory)


async def test_a_half_copied_file_waits_and_is_read_once_it_is_whole(pair, folder):
    a, b = pair
    await a.store_memory("Has a car")
    await a.sync(folder)
    (path,) = data_files(folder)
    whole = path.read_bytes()
    for part in (b"", whole[:20], whole[:-1], bytes(len(whole))):
        path.write_bytes(part)
        result = await b.sync(folder)
        assert (result["added"], result["waiting"]) == (0, [f"{path.parent.name}/{path.name}"])
        assert "not arrived whole" in result["notice"]
    path.write_bytes(b"\xef\xbb\xbf" + whole.replace(b"\n", b"\r\n"))
    assert (await b.sync(folder))["added"] == 1


@pytest.mark.parametrize("loss", ["file", "half", "folder"])
async def test_what_the_folder_loses_is_sent_again(pair, folder, loss):
    a, b = pair
    await a.store_memory("Has a car")
    await sync_all(folder, a, b)
    (path,) = data_files(folder)
    if loss == "half":
        path.write_bytes(path.read_bytes()[:50])
    elif loss == "file":
        path.unlink()
    else:
        shutil.rmtree(folder)
    assert "sent again" in (await a.sync(folder))["notice"]
    assert "notice" not in await a.sync(folder)
    assert await newcomer_finds(folder) == ["Has a car"]
    assert (await b.sync(folder))["waiting"] == []


async def test_a_retired_machines_memories_outlive_its_files(pair, folder):
    a, b = pair
    await a.store_memory("Has a car")
    await sync_all(folder, a, b)
    shutil.rmtree(data_files(folder)[0].parent)
    await b.sync(folder)
    assert await newcomer_finds(folder) == ["Has a car"]


async def test_a_store_passes_changes_between_two_folders(pair, folder, tmp_path):
    a, b = pair
    await a.store_memory("Has a car")
    await sync_all(folder, a, b)
    await b.sync(tmp_path / "second")
    assert await newcomer_finds(tmp_path / "second") == ["Has a car"]


async def test_conflict_copies_bring_nothing_back_and_lose_erased_text(pair, folder):
    a, b = pair
    gone, secret = [(await a.store_memory(text))["id"] for text in ("Has a car", "Code zebra")]
    await sync_all(folder, a, b)
    (path,) = data_files(folder)
    old = path.read_bytes()
    await b.delete_memory(gone)
    await b.delete_memory(secret, erase=True)
    await sync_all(folder, b, a)
    path.with_stem(f"{path.stem} (Zoë's conflicted copy)").write_bytes(old)
    path.with_stem(f"{path.stem}.sync-conflict-1").write_bytes(old[:-9])
    copied = shutil.copytree(path.parent, path.parent.with_name(f"{path.parent.name} 2"))
    (copied / path.name).write_bytes(old)
    (folder / "notes.txt").write_text("Not Keepwell's")
    await sync_all(folder, b, a)
    assert await texts(a) == await texts(b) == []
    assert holders(folder, "zebra") == []


async def test_a_file_from_a_newer_keepwell_is_named_and_the_rest_is_used(pair, folder):
    a, b = pair
    await a.store_memory("Has a car")
    await a.sync(folder)
    (machine,) = sync_folder.machines(folder).values()
    keyring = encryption.load(machine.id)
    (line,) = keyring.read(machine.files[0])
    lines = [b"{\n", line.replace(b'"default"', b'"/tokens"'), line.replace(b"long_term", b"token")]
    keyring.write(machine, 7, [*lines, line.replace(b'"default"', b'"work"')])
    result = await b.sync(folder)
    assert (result["added"], len(result["waiting"])) == (2, 1)
    assert "a newer Keepwell" in result["notice"]
    assert await b.store.catch_up("/tokens") == 0


async def test_a_folder_that_cannot_be_used_is_named(pair, tmp_path):
    (tmp_path / "file").touch()
    for place, cause in ((None, "Name the folder"), (tmp_path / "file", "is a file"), (tmp_path / "a/b", "is missing")):
        with pytest.raises(InvalidInput, match=cause):
            await pair[0].sync(place)


async def test_a_copied_store_is_a_machine_of_its_own(tmp_path, folder, clock):
    async with open_store(tmp_path / "a.db") as a:
        await a.store_entity("Hive", observations=["Blue", "Leaks"])
        await a.sync(folder)
        unsent = await a.store_memory("Has a car")
    shutil.copy(tmp_path / "a.db", tmp_path / "b.db")
    async with stores(tmp_path / "a.db", tmp_path / "b.db") as (a, b):
        await a.store_entity("Hive", observations=["Tall"], forget=["Leaks"])
        clock(seconds=1)
        await b.store_entity("Hive", observations=["Loud"])
        await a.update_memory(unsent["id"], "Has a van")
        before = files(folder)
        await b.sync(folder)
        assert before.items() < files(folder).items()
        assert not any(result["conflicts"] for result in await sync_all(folder, a, b))
        assert await texts(a) == await texts(b) == ["Has a van", "Hive: Blue; Tall; Loud"]


async def test_copies_with_one_host_name_and_path_lose_nothing(tmp_path, folder):
    path = tmp_path / "a.db"
    async with open_store(path) as memory:
        await memory.store_memory("Common")
        await memory.sync(folder)
    copies = dict.fromkeys("xy", path.read_bytes())
    for number, name in enumerate("xyxy"):
        path.write_bytes(copies[name])
        async with open_store(path) as memory:
            await memory.store_memory(f"{name}{number}")
            assert "notice" not in await memory.sync(folder)
            held = await texts(memory)
        copies[name] = path.read_bytes()
    assert held == await newcomer_finds(folder) == ["Common", "x0", "x2", "y1", "y3"]


async def test_a_store_put_back_from_a_backup_catches_up_from_its_own_files(tmp_path, folder):
    async with open_store(tmp_path / "a.db") as a:
        secret = await a.store_memory("Code zebra")
        await a.sync(folder)
    backup = (tmp_path / "a.db").read_bytes()
    async with open_store(tmp_path / "a.db") as a:
        await a.store_memory("Has a car")
        await a.delete_memory(secret["id"], erase=True)
        await a.sync(folder)
    (tmp_path / "a.db").write_bytes(backup)
    async with open_store(tmp_path / "a.db") as a:
        await a.store_memory("Has a cat")
        await a.sync(folder)
        assert await texts(a) == await newcomer_finds(folder) == ["Has a car", "Has a cat"]
    assert holders(tmp_path, "zebra") == []


@pytest.mark.parametrize("change", ["moved", "renamed", "replaced"])
async def test_an_erase_reaches_the_files_from_before_a_move_or_a_new_host_name(tmp_path, folder, monkeypatch, change):
    path = tmp_path / "a.db"
    async with open_store(path) as a:
        secret = await a.store_memory("Code zebra")
        await a.sync(folder)
    if change == "moved":
        path, folder = path.rename(tmp_path / "b.db"), folder.rename(tmp_path / "elsewhere")
    else:
        monkeypatch.setattr("platform.node", lambda: "new-laptop.local")
    if change == "replaced":
        shutil.rmtree(data_folder())
    async with open_store(path) as a:
        await a.sync(folder)
        await a.delete_memory(secret["id"], erase=True)
        await a.sync(folder)
    assert holders(folder, "zebra") == []
    assert len(list(folder.iterdir())) == 1 + (change == "replaced")


async def test_two_users_of_one_store_sync_at_once(tmp_path, folder):
    async with stores(tmp_path / "a.db", tmp_path / "a.db") as users:

        async def work(memory, name):
            for number in range(5):
                await memory.store_memory(f"{name} {number}")
                await memory.sync(folder)

        await asyncio.gather(*map(work, users, "xy"))
    assert len(list(folder.iterdir())) == 1
    assert len(await newcomer_finds(folder)) == 10


async def test_one_change_touches_about_that_change(pair, folder, monkeypatch):
    a, b = pair
    await fill(a, 600)
    await sync_all(folder, a, b)
    before, read, real = files(folder), [], sync_folder.SyncFile.read
    monkeypatch.setattr(sync_folder.SyncFile, "read", lambda file: read.append(file) or real(file))
    await a.store_memory("Has a car")
    await sync_all(folder, a, b)
    written = sum(len(data) for path, data in files(folder).items() if path not in before)
    assert 0 < written == sum(file.path.stat().st_size for file in read if file.number) < 1_000
    assert await b.resume_session("s1") == await a.resume_session("s1")


async def test_old_versions_do_not_pile_up(pair, folder, monkeypatch):
    a, b = pair
    monkeypatch.setattr(sending, "_LEAST_COMPACTED_BYTES", 0)
    stored = await a.store_memory("Draft")
    for number in range(20):
        await a.update_memory(stored["id"], f"Draft {number} " + "word " * 1_000)
        await a.sync(folder)
    assert sum(map(len, files(folder).values())) < 20_000
    await b.sync(folder)
    assert await everything(a) == await everything(b)


class Crash(BaseException):
    pass


@pytest.mark.parametrize("stride", [4, pytest.param(1, marks=pytest.mark.sweep)])
async def test_a_sync_that_stops_at_any_step_goes_on_the_next_time(tmp_path, monkeypatch, clock, stride):
    steps_left = [-1]

    def crashing(real):
        def step(*args, **named):
            steps_left[0] -= 1
            if steps_left[0] == 0:
                raise Crash
            return real(*args, **named)

        return step

    for owner, name in ((Store, "write"), (atomic, "put_in_place"), (sending.OwnFiles, "remove")):
        monkeypatch.setattr(owner, name, crashing(getattr(owner, name)))
    for steps in itertools.count(1, stride):
        folder = tmp_path / str(steps)
        async with stores("memory://", "memory://") as (a, b):
            secret = await a.store_memory("Code zebra")
            await a.store_entity("Hive")
            await sync_all(folder, a, b)
            await a.store_entity("Hive", observations=["Blue"])
            clock(seconds=1)
            await b.store_entity("Hive", observations=["Tall"])
            await b.delete_memory(secret["id"], erase=True)
            await b.sync(folder)
            steps_left[0] = steps
            try:
                await a.sync(folder)
                break
            except Crash:
                await a.sync(folder)
            await b.sync(folder)
            assert await texts(a) == await texts(b) == await newcomer_finds(folder) == ["Hive: Blue; Tall"]
            assert holders(folder, "zebra") == []
    assert steps > 10
