"""What the carrier of an encrypted folder sees, and what it cannot do."""

import json
import shutil
import sys
import threading
from pathlib import Path

import pytest
from import_support import open_store
from sync_support import PASSPHRASE, carry, data_files, everything, files, holders, in_clear, stores, sync_all, texts

from keepwell import InvalidInput
from keepwell.errors import PassphraseNeeded, WrongPassphrase
from keepwell.folders import data_folder
from keepwell.operations import sync_state
from keepwell.setup import clients
from keepwell.storage.backup import backup
from keepwell.sync import encryption
from keepwell.sync import folder as sync_folder

# What release 0.2 wrote: a folder, and the stores of the machines `laptop` and `desk`.
SAMPLE = Path(__file__).parents[2] / "formats" / "sync-1"


@pytest.fixture
async def pair(monkeypatch):
    """Two machines, with no passphrase in their settings."""
    monkeypatch.delenv("KEEPWELL_SYNC_PASSPHRASE")
    async with stores("memory://", "memory://") as machines:
        yield machines


async def joined(pair, folder):
    await pair[0].store_memory("Has a zebra", namespace="menagerie")
    for machine in pair:
        await machine.sync(folder, passphrase=PASSPHRASE)
    return pair


async def test_the_folder_shows_no_text_id_or_namespace_and_the_key_stays_on_the_machine(tmp_path, folder):
    async with open_store(tmp_path / "a.db") as memory:
        stored = await memory.store_memory("Has a zebra", namespace="menagerie")
        await memory.sync(folder)
        await memory.export_to(tmp_path / "export.jsonl", all_namespaces=True)
    await backup(str(tmp_path / "a.db"), tmp_path / "backup.db")
    assert holders(folder, "zebra")
    for text in ("zebra", "menagerie", stored["id"]):
        assert in_clear(folder, text) == []
    (path,) = data_folder().glob("sync-keys/*")
    keyring = encryption.load(path.stem)
    for secret in (PASSPHRASE, keyring.secret, *keyring.keys.values()):
        assert in_clear(tmp_path, secret) == []
    assert in_clear(data_folder(), PASSPHRASE) == []
    assert "KEEPWELL_SYNC_PASSPHRASE" not in clients.variables({})
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


async def test_with_no_passphrase_nothing_is_written_and_everything_is_sent_later(pair, folder):
    a, b = pair
    await a.store_memory("Has a car")
    with pytest.raises(PassphraseNeeded, match=r"KEEPWELL_SYNC_PASSPHRASE.*--plain"):
        await a.sync(folder)
    assert not folder.exists()
    assert "until it has a passphrase" in (await sync_state.notices(a))[0]
    await a.sync(folder, passphrase="Zoe\u0308\n")
    assert await sync_state.notices(a) == []
    before = files(folder)
    with pytest.raises(PassphraseNeeded, match="is encrypted"):
        await b.sync(folder)
    with pytest.raises(InvalidInput, match="is encrypted"):
        await b.sync(folder, plain=True)
    assert files(folder) == before
    await b.sync(folder, passphrase="Zo\u00eb")
    await b.store_memory("Has a cat")
    await sync_all(folder, b, a)
    assert await texts(a) == ["Has a car", "Has a cat"]


async def test_a_wrong_passphrase_changes_nothing_even_where_the_key_is_kept(pair, folder):
    a, b = await joined(pair, folder)
    await a.store_memory("Has a car")
    async with open_store() as newcomer:
        for machine in (a, newcomer):
            before = files(folder), files(data_folder()), await machine.store.catch_up("/sync")
            with pytest.raises(WrongPassphrase):
                await machine.sync(folder, passphrase="wrong")
            assert before == (files(folder), files(data_folder()), await machine.store.catch_up("/sync"))
    await sync_all(folder, a, b)
    assert "Has a car" in await texts(b)


@pytest.mark.parametrize("forgery", ["altered", "altered and renamed", "moved", "clear", "clear, in its own folder"])
async def test_an_altered_or_clear_file_changes_no_memory_and_is_reported(pair, folder, tmp_path, forgery):
    a, b = await joined(pair, folder)
    await a.store_memory("Has a car")
    await a.sync(folder)
    by_files = sorted(sync_folder.machines(folder).values(), key=lambda machine: len(machine.files))
    own, other = by_files
    (file,) = other.files
    data = file.path.read_bytes()
    altered = data[:60] + (b"A" if data[60:61] != b"A" else b"B") + data[61:]
    file.path.unlink()
    if forgery == "altered":
        file.path.write_bytes(altered)
    elif forgery == "altered and renamed":
        sync_folder.write(other, file.number, altered, file.salt)
    elif forgery == "moved":
        sync_folder.write(other, file.number + 1, data, file.salt)
    else:
        async with open_store() as stranger:
            await stranger.store_memory("Owes me money")
            await stranger.sync(tmp_path / "clear", plain=True)
        shutil.copy(data_files(tmp_path / "clear")[0], (other if forgery == "clear" else own).path)
    result = await b.sync(folder)
    assert await texts(b) == ["Has a zebra"]
    assert result["waiting"][0] in result["notice"]


async def test_a_folder_once_seen_encrypted_is_taken_in_clear_only_with_plain(pair, folder):
    _, b = await joined(pair, folder)
    shutil.rmtree(folder)
    shutil.copytree(SAMPLE / "folder", folder)
    for passphrase in (None, PASSPHRASE):
        assert "in clear, so it was not used" in (await b.sync(folder, passphrase=passphrase))["notice"]
    shutil.rmtree(data_folder())
    await b.sync(folder, passphrase=PASSPHRASE)
    assert await texts(b) == ["Has a zebra"]
    assert in_clear(folder, "zebra") == []
    assert "in clear" in (await sync_state.notices(b))[0]
    shutil.rmtree(folder)
    shutil.copytree(SAMPLE / "folder", folder)
    await b.sync(folder, plain=True)
    assert "The kiln fires on Fridays" in await texts(b)
    assert not (await b.sync(folder))["encrypted"]


async def test_a_plain_machine_stops_once_another_encrypts_the_folder(pair, folder):
    a, b = pair
    await b.store_memory("Has a zebra")
    for machine in (b, a):
        await machine.sync(folder, plain=True)
    await a.sync(folder, passphrase=PASSPHRASE)
    await b.store_memory("Has a second zebra")
    with pytest.raises(PassphraseNeeded):
        await b.sync(folder)
    await b.sync(folder, passphrase=PASSPHRASE)
    await a.sync(folder)
    assert await texts(a) == ["Has a second zebra", "Has a zebra"]
    assert in_clear(folder, "zebra") == []


async def test_a_folder_of_release_0_2_opens_whole_and_keeps_nothing_in_clear(folder):
    shutil.copytree(SAMPLE / "folder", folder)
    expected = [json.loads(line) for line in (SAMPLE / "export.jsonl").read_bytes().splitlines()]
    # Its limit drops memories that the folder must not lose.
    async with open_store(long_term_limit=1) as first, open_store() as second:
        assert "run 0.2: " in (await first.sync(folder))["notice"]
        assert [path for path, data in files(folder).items() if data and path.suffix != ".enc"] == []
        assert "notice" not in await second.sync(folder)
        assert await everything(second) == {(line["namespace"], line["id"]): line for line in expected}


async def test_what_a_machine_on_0_2_wrote_in_clear_is_taken_once_it_has_upgraded(tmp_path, folder, monkeypatch):
    shutil.copytree(SAMPLE / "folder", folder)
    for name in ("laptop", "desk"):
        shutil.copy(SAMPLE / f"{name}.db", tmp_path)
    monkeypatch.setattr("platform.node", lambda: "laptop")
    async with stores(tmp_path / "laptop.db", tmp_path / "desk.db") as (laptop, desk):
        (dose,) = (await laptop.search_memory("dose"))["results"]
        await laptop.update_memory(dose["id"], "The dose is 25 mg")
        await laptop.sync(folder)
        # The desk has since stored a memory and pinned the dose, with 0.2.
        (late,) = (SAMPLE / "later").iterdir()
        carry(late, folder)
        assert "desk wrote" in (await laptop.sync(folder))["notice"]
        assert "Written late on the desk" not in await texts(laptop)
        monkeypatch.setattr("platform.node", lambda: "desk")
        await desk.sync(folder)
        assert [path for path, data in files(folder).items() if data and path.suffix != ".enc"] == []
        async with open_store() as newcomer:
            await newcomer.sync(folder)
            assert await everything(newcomer) == await everything(desk)
        assert "Written late on the desk" in await texts(desk)
        merged = (await desk.get_memory(dose["id"]))["memory"]
        assert (merged["content"], merged["pinned"]) == ("The dose is 25 mg", True)
        assert await sync_state.notices(desk) == []


async def test_a_changed_passphrase_shuts_out_the_old_one_and_loses_nothing(pair, folder):
    a, b = await joined(pair, folder)
    await b.store_memory("Sent before")
    await b.sync(folder)
    old = next(iter(sync_folder.machines(folder).values())).key_files[0].salt
    await a.sync(folder, new_passphrase="a new one")
    assert [path for path in files(folder) if old in path.name] == []
    await b.store_memory("Stored since")
    before = files(folder)
    with pytest.raises(PassphraseNeeded, match="has been changed"):
        await b.sync(folder)
    async with open_store() as newcomer:
        for machine in (a, b, newcomer):
            with pytest.raises(WrongPassphrase):
                await machine.sync(folder, passphrase=PASSPHRASE)
        assert files(folder) == before
        await newcomer.sync(folder, passphrase="a new one")
        assert await texts(newcomer) == ["Has a zebra", "Sent before"]
    await b.sync(folder, passphrase="a new one")
    assert (await a.sync(folder))["waiting"] == []
    assert await texts(a) == await texts(b) == ["Has a zebra", "Sent before", "Stored since"]


async def test_a_lost_passphrase_and_key_lose_nothing_that_a_machine_holds(pair, folder):
    _, b = await joined(pair, folder)
    for lost in (data_folder(), folder):
        shutil.rmtree(lost)
    await b.sync(folder, passphrase="a new one")
    async with open_store() as newcomer:
        await newcomer.sync(folder, passphrase="a new one")
        assert await texts(newcomer) == ["Has a zebra"]


@pytest.mark.parametrize("second", [PASSPHRASE, "another"])
async def test_two_machines_that_begin_apart_converge(pair, folder, tmp_path, second):
    a, b = pair
    for machine, place, passphrase in ((a, folder, PASSPHRASE), (b, tmp_path / "copy", second)):
        await machine.store_memory(f"In {place.name}")
        await machine.sync(place, passphrase=passphrase)
    shutil.copytree(tmp_path / "copy", folder, dirs_exist_ok=True)
    if second != PASSPHRASE:
        assert "with another passphrase" in (await a.sync(folder))["notice"]
        await b.sync(folder, passphrase=PASSPHRASE)
    assert (await sync_all(folder, a, b))[-1]["waiting"] == []
    assert await texts(a) == await texts(b) == ["In copy", "In folder"]


@pytest.mark.parametrize("trouble", ["fails", "hangs"])
async def test_an_evicted_file_does_not_stop_the_sync(pair, folder, monkeypatch, trouble):
    a, b = await joined(pair, folder)
    (evicted,), real, downloaded = data_files(folder), Path.read_bytes, threading.Event()

    def read_bytes(path):
        if path == evicted and not downloaded.wait(60 if trouble == "hangs" else 0):
            raise OSError(35, "Resource deadlock avoided")
        return real(path)

    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    monkeypatch.setattr(sync_folder, "READ_SECONDS", 1)
    await a.store_memory("Has a car")
    await sync_all(folder, a, b)
    downloaded.set()
    assert "Has a car" in await texts(b)


async def test_a_delete_that_is_refused_is_made_by_a_later_sync(pair, folder, monkeypatch):
    a, b = await joined(pair, folder)
    (held,), real = data_files(folder), Path.unlink
    (hit,) = (await a.search_memory("zebra", namespace="menagerie"))["results"]

    def unlink(path, **options):
        if path == held:
            raise PermissionError(13, "The file is in use")
        real(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", unlink)
        await a.store_memory("Has a car")
        await a.delete_memory(hit["id"], erase=True, namespace="menagerie")
        assert "Erased text may stay" in (await a.sync(folder))["notice"]
    await sync_all(folder, a, b)
    assert await texts(a) == await texts(b) == ["Has a car"]
    assert holders(folder, "zebra") == []
    assert await sync_state.notices(a) == []
