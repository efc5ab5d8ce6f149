"""A hook beside a running server."""

import asyncio
import os
import socket
import stat
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from hook_support import context_in, conversation, event, kept, remember, run_hook, write
from support import KEEPWELL, stdio_client

import keepwell
from keepwell.hooks import channel, listener

FACT = "The kiln fires on Fridays"

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no Unix sockets or modes")


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setenv("KEEPWELL_EMBEDDER", "none")


@pytest.fixture
def shop(tmp_path):
    """A plain folder, so that these run where there is no git."""
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@asynccontextmanager
async def server(store=None):
    async with keepwell.open(store) as memory, listener.hooks(memory):
        yield


def sockets():
    return list(Path(channel.folder()).glob(f"{channel.prefix()}*"))


async def run(data, *args, **settings):
    """The hook's stdout, and whether it did the work itself."""
    settings |= {"command": [*KEEPWELL, "hook"], "PYTHONPROFILEIMPORTTIME": "1"}
    stdout, stderr = await asyncio.to_thread(run_hook, data, *args, **settings)
    imported = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    return stdout, bool(imported & {"argparse", "asyncio", "logging", "pydantic", "sqlite3"})


async def test_a_real_server_does_the_work_for_any_project(shop, transcript):
    async with stdio_client():
        assert await run(event("Stop", shop, write(transcript, conversation(FACT, "Yes.")))) == ("", False)
        stdout, is_alone = await run(event("UserPromptSubmit", shop, session="s2", prompt="when is the kiln fired?"))
        assert (FACT in context_in(stdout), is_alone) == (True, False)
        (path,) = sockets()
        if channel.HAS_UNIX_SOCKETS:
            assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]
    assert sockets() == []
    assert await kept(shop) == [FACT, "Yes."]
    assert await run(event("UserPromptSubmit", shop, session="s2", prompt="when is the kiln fired?")) == ("", True)


async def test_the_hooks_own_settings_hold(shop, transcript, store):
    stop = event("Stop", shop, write(transcript, conversation(FACT)))
    async with server(store):
        assert await run(stop, "--store", store, hook_capture="false") == ("", False)
        assert await run(stop, f"--store={store}", "--no-capture") == ("", False)
        assert await run(stop, f"--store={store}", store="none") == ("", True)
        assert await run(stop, "--namespace=team", store=store) == ("", False)
    async with keepwell.open(store) as memory:
        assert await memory.store.namespaces() == ["team"]


@unix_only
async def test_servers_that_are_on_another_store_suspended_or_killed_are_passed_over(shop, store):
    await remember(FACT, folder=shop)
    async with server(store):
        killed, suspended = (Path(channel.folder(), f"{channel.prefix()}{name}") for name in ("killed", "suspended"))
        with socket.socket(socket.AF_UNIX) as dead:
            dead.bind(str(killed))
        with socket.socket(socket.AF_UNIX) as silent:
            silent.bind(str(suspended))
            silent.listen()
            stdout, is_alone = await run(event("SessionStart", shop))
            assert (FACT in stdout, is_alone) == (True, True)
            for path in (killed, suspended):
                os.utime(path, (0, 0))
            async with server():
                assert (killed.exists(), suspended.exists()) == (False, True)
        suspended.unlink()


async def test_over_a_port_each_side_must_know_its_secret(monkeypatch, tmp_path):
    monkeypatch.setattr(channel, "HAS_UNIX_SOCKETS", False)
    async with server():
        (path,) = sockets()
        (await asyncio.to_thread(channel.connect, str(path))).close()
        port, hooks_secret, servers_secret = path.read_text().split()
        for secrets in (("0" * 32, servers_secret), (hooks_secret, "0" * 32)):
            (tmp_path / "address").write_text(" ".join([port, *secrets]))
            with pytest.raises(ConnectionRefusedError):
                await asyncio.to_thread(channel.connect, str(tmp_path / "address"))
    assert sockets() == []


async def test_a_fault_is_still_shown_beside_a_server(shop):
    async with server():
        stdout, _ = await asyncio.to_thread(
            run_hook, event("SessionStart", shop), command=[*KEEPWELL, "hook"], undo_days="soon"
        )
    assert "undo_days" in stdout


@unix_only
@pytest.mark.parametrize("flaw", ["open to others", "a link", "another's"])
def test_a_folder_that_is_not_the_owners_alone_is_not_used(tmp_path, monkeypatch, flaw):
    (tmp_path / "own").mkdir(mode=0o700)
    (tmp_path / "open to others").mkdir()
    (tmp_path / "open to others").chmod(0o755)
    (tmp_path / "a link").symlink_to(tmp_path / "own")
    monkeypatch.setattr(channel, "_FOLDER", str(tmp_path / "own"))
    assert channel.folder() == str(tmp_path / "own")
    if flaw == "another's":
        monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    else:
        monkeypatch.setattr(channel, "_FOLDER", str(tmp_path / flaw))
    assert channel.folder() is None
