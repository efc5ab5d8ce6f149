"""`keepwell sync`, a server that syncs by itself, and what `doctor` says of them."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from backend_support import mongodb_store, postgres_store
from import_support import open_store
from support import KEEPWELL, call, cli, cli_json, environment, stdio_client
from sync_support import everything, holders, stores, sync_all, texts

from keepwell.config import load_settings
from keepwell.server import running
from keepwell.setup.doctor import check_sync


async def test_the_command_names_a_conflict_and_how_to_take_the_sync_back(store, folder, clock):
    async with stores(store, "memory://") as (here, there):
        stored = await here.store_memory("Has a car")
        await sync_all(folder, here, there)
        await here.update_memory(stored["id"], "Has a bike")
        clock(seconds=1)
        await there.update_memory(stored["id"], "Has a \x1b[31mvan")
        await there.sync(folder)
        said = cli("sync", folder, store=store, embedder="none").stdout
        assert "Sent 1. Received: 0 added, 1 changed" in said
        assert r'is now "Has a \u001b[31mvan". The other version, "Has a bike", is in its history.' in said
        cli(*shlex.split(re.search("keepwell (checkpoint .*)", said)[1]), store=store, embedder="none")
        await sync_all(folder, here, there)
        assert await texts(there) == ["Has a bike"]


def in_terminal(*args, answers, **settings):
    """Run a command on a terminal, typing each answer once the command has asked. Returns all that it showed."""
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    shown = ""
    with subprocess.Popen([*KEEPWELL, *map(str, args)], env=environment(**settings), **streams):
        os.close(theirs)
        with suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data.decode()
                if answers and shown.endswith((": ", "? ")):
                    os.write(ours, f"{answers.pop(0)}\n".encode())
    os.close(ours)
    return shown


if sys.platform != "win32":

    def test_a_terminal_asks_for_the_passphrase_once_and_which_restore_is_meant(store, folder, tmp_path, monkeypatch):
        monkeypatch.delenv("KEEPWELL_SYNC_PASSPHRASE")
        cli("add", "Has a car", store=store, embedder="none")
        refused = cli("sync", folder, store=store, check=False)
        assert (refused.returncode, folder.exists()) == (1, False)
        assert "until it has a passphrase" in cli("doctor", store=store, embedder="none", check=False).stdout
        shown = in_terminal("sync", folder, answers=["open sesame"] * 2, store=store)
        assert "Sent 1" in shown
        assert "sesame" not in shown
        assert cli_json("sync", folder, store=store)["encrypted"]
        assert "has been changed" in cli("sync", folder, "--change-passphrase", input="new\n", store=store).stdout
        cli("backup", tmp_path / "backup.db", store=store)
        shown = in_terminal("restore", tmp_path / "backup.db", answers=["2"], store=store)
        assert "brings the others back on every machine" in shown


@pytest.mark.parametrize(
    ("flag", "expected"), [("--catch-up", ["Added since"]), ("--bring-back", ["Added since", "Has a car", "Has a cat"])]
)
async def test_a_restore_of_a_store_that_syncs_must_say_which_way(store, folder, tmp_path, monkeypatch, flag, expected):
    monkeypatch.delenv("KEEPWELL_SYNC_PASSPHRASE")
    async with stores(store, "memory://") as (here, there):
        for text in ("Has a car", "Has a cat"):
            await here.store_memory(text)
        cli("backup", tmp_path / "backup.db", store=store)
        for machine in (here, there):
            await machine.sync(folder, plain=True)
        await here.delete_memory(matching="car")
        await sync_all(folder, here, there)
        await there.delete_memory(matching="cat")
        await there.store_memory("Added since")
        await there.sync(folder)
        refused = cli("restore", tmp_path / "backup.db", store=store, input="", check=False)
        assert (refused.returncode, await texts(here)) == (1, ["Has a cat"])
        assert all(part in refused.stderr for part in (str(folder), "--catch-up", "--bring-back"))
        cli("restore", tmp_path / "backup.db", flag, store=store)
        await sync_all(folder, here, there)
        assert await texts(here) == await texts(there) == expected
    assert len(list(folder.iterdir())) == 2


async def test_a_server_receives_at_its_start_and_has_sent_by_its_end(store, folder):
    async with open_store() as there:
        await there.store_memory("Has a car")
        await there.sync(folder)
        async with stdio_client(store=store, embedder="none", sync_folder=folder) as client, asyncio.timeout(60):
            while not (await call(client, "search_memory", query="car"))["results"]:
                await asyncio.sleep(0.05)
            await call(client, "store_memory", content="Has a cat")
        await there.sync(folder)
        assert await texts(there) == ["Has a car", "Has a cat"]


async def test_a_server_outlasts_a_missing_drive_and_says_so_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(running, "PAUSE_SECONDS", 0.01)
    folder = tmp_path / "drive" / "folder"
    async with open_store(sync_folder=folder) as memory, running.in_background(memory), asyncio.timeout(60):
        await memory.store_memory("Has a car")
        await asyncio.sleep(0.1)
        folder.parent.mkdir()
        while not list(folder.glob("*/000001-*.enc")):
            await asyncio.sleep(0.01)
    assert caplog.text.count("drive is missing") == 1


async def test_a_store_of_the_first_format_syncs_whole(store, folder):
    shutil.copy(Path(__file__).parents[2] / "formats" / "1" / "memory.db", store)
    async with stores(store, "memory://") as (old, new):
        assert not any(result["waiting"] for result in await sync_all(folder, old, new))
        assert await everything(new) == await everything(old) != {}


@pytest.mark.parametrize("database", [postgres_store, mongodb_store])
async def test_stores_of_other_kinds_sync_and_erase(tmp_path, folder, database):
    with database() as url:
        async with stores(url, f"jsonl://{tmp_path / 'notes'}") as (server, files):
            secret = await server.store_memory("Code zebra")
            await files.store_memory("Has a car")
            await sync_all(folder, server, files)
            await files.delete_memory(secret["id"], erase=True)
            await sync_all(folder, files, server)
        async with open_store(url) as server:
            assert (await server.sync(folder))["sent"] == 0
            assert await texts(server) == ["Has a car"]
    assert holders(tmp_path, "zebra") == []


async def findings(store, **settings):
    return [(found["state"], found["detail"]) for found in await check_sync(load_settings(store=store, **settings))]


async def test_doctor_says_when_each_machine_was_heard_from(store, folder, clock, monkeypatch):
    assert await findings(store) == []
    assert not Path(store).exists()
    assert "cannot be read" in (await findings(store, sync_folder=folder / "unmounted"))[0][1]
    for name, days in (("attic", -400), ("wrong-clock", 4000)):
        monkeypatch.setattr("platform.node", lambda name=name: name)
        clock(days=days)
        async with open_store() as other:
            await other.store_memory(name)
            await other.sync(folder)
        clock(days=-days)
    monkeypatch.setattr("platform.node", lambda: "desk")
    async with open_store(store) as memory:
        await memory.sync(folder)
    next(folder.glob("*attic/000001-*")).write_text("{")
    said = "\n".join(f"{state}: {detail}" for state, detail in await findings(store))
    assert re.search(r"ok: desk \(this machine\) was last heard from at 20", said)
    assert re.search(r"warning: attic .* 400 days ago", said)
    assert re.search(r"warning: wrong-clock .* in the future", said)
    assert "warning: Files that are incomplete or altered: 1" in said


@pytest.mark.parametrize("place", ["Dropbox", "OneDrive - Acme", "Library/Mobile Documents/x", "marked", "folder"])
async def test_doctor_warns_of_a_live_store_in_a_synced_folder(tmp_path, folder, place):
    for made in (tmp_path / "marked" / ".stfolder", tmp_path / ".dropbox", folder):
        made.mkdir(parents=True)
    state, detail = (await findings(tmp_path / place / "notes" / "memory.db", sync_folder=folder))[0]
    assert (state, detail[:38]) == ("warning", "The live store is in the synced folder")
    assert await findings(tmp_path / "dropbox-tools" / "memory.db") == []
