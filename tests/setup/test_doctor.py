"""`keepwell doctor` finds each fault, changes nothing, and names a remedy that works."""

import json
import os
import sqlite3
import sys
import venv
from contextlib import closing
from pathlib import Path

import pytest
from support import cli, contents

import keepwell
from keepwell.providers import local
from keepwell.setup.clients import CLIENTS
from keepwell.setup.doctor import diagnose
from keepwell.setup.installing import install
from keepwell.storage.copying import copy

KILN = "The kiln fires on Fridays"


@pytest.fixture
async def filled(store):
    async with keepwell.open(store) as memory:
        for text in (KILN, "Uses tabs"):
            await memory.store_memory(text)
    return Path(store)


async def found(store=None, state="problem"):
    """Each finding in this state as one text, by its check."""
    checks = (await diagnose(store and str(store), None))["checks"]
    assert all(("remedy" in finding) == (finding["state"] != "ok") for finding in checks)
    return {f["check"]: f"{f['detail']} {f.get('remedy', '')}" for f in checks if f["state"] == state}


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def wreck(path, name):
    """Overwrite the first page of a table or index."""
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_sound_installation(filled):
    cli("install", "claude-code", "--hooks", store=filled)
    checks = json.loads(cli("doctor", "--json", store=filled).stdout)["checks"]
    names = ["versions", "settings", "store", "integrity", "index", "model", "claude-code", "hooks"]
    assert [(finding["check"], finding["state"]) for finding in checks] == [(name, "ok") for name in names]
    assert str(filled) in checks[2]["detail"]
    assert "Memories: 2." in checks[4]["detail"]


async def test_a_new_user_has_no_problem_and_gets_no_file(home):
    assert await found() == {}
    assert "keepwell install" in (await found(state="warning"))["clients"]
    assert "not made yet" in (await found(f"jsonl://{home}/log", "ok"))["store"]
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda path: path.write_text("Not a database, but somebody's notes."), "not a database"),
        (lambda path: path.write_text("x"), "not a database"),
        (lambda path: execute(path, "PRAGMA user_version = 99"), "Upgrade Keepwell"),
        (lambda path: execute(path, "PRAGMA application_id = 7"), "another program"),
        (lambda path: path.chmod(0o400), "read-only"),
        (lambda path: os.truncate(path, 10_000), "keepwell backup"),
        (lambda path: wreck(path, "log_bodies"), "keepwell backup"),
        (lambda path: execute(path, "DELETE FROM log_commits WHERE seq = 1"), "keepwell backup"),
        (lambda path: execute(path, "UPDATE log_bodies SET body = '{'"), "keepwell backup"),
        (lambda path: wreck(path, "records"), "keepwell copy"),
    ],
)
async def test_a_store_that_cannot_be_used_is_named_and_untouched(filled, spoil, expected):
    Path(f"{filled}.lock").unlink(missing_ok=True)
    spoil(filled)
    before = files_in(filled.parent)
    (problem,) = (await found(filled)).values()
    assert expected in problem
    assert files_in(filled.parent) == before


def test_a_problem_is_printed_with_its_remedy_and_fails_the_command(tmp_path):
    done = cli("doctor", store=tmp_path, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert "it is a folder" in done.stdout
    assert "Name a file" in done.stdout


@pytest.mark.parametrize(
    "script",
    ["DROP TABLE records", "DELETE FROM words", "DELETE FROM words_data WHERE id > 10", "DELETE FROM records"],
)
async def test_rebuilding_mends_a_damaged_index(filled, script):
    execute(filled, script)
    (problem,) = (await found(filled)).values()
    assert "keepwell reindex --rebuild" in problem
    async with keepwell.open(filled) as memory:
        await memory.reindex(rebuild=True)
        assert await contents(memory, "kiln") == [KILN]
    assert await found(filled) == {}


async def test_copying_saves_a_store_with_a_damaged_page(filled, tmp_path):
    wreck(filled, "records")
    await copy(str(filled), str(new := tmp_path / "new.db"))
    assert await found(new) == {}
    async with keepwell.open(new) as memory:
        assert await contents(memory, "kiln") == [KILN]


async def test_missing_vectors_are_counted_beside_a_running_server(memory, store):
    async with keepwell.open(store, "ines", embedder="none") as plain:
        await plain.store_memory(KILN)
    assert "no vector yet: 1. Run `keepwell reindex`" in (await found(store, "warning"))["index"]
    await memory.reindex()
    assert "ines" in (await found(store, "ok"))["index"]


async def test_another_backend_is_read_to_its_end(tmp_path):
    async with keepwell.open(store := f"jsonl://{tmp_path}") as memory:
        await memory.store_memory(KILN)
        await memory.store_memory("Uses tabs")
    assert "Memories: 2." in (await found(store, "ok"))["index"]
    (log,) = tmp_path.rglob("*.jsonl")
    log.write_bytes(b"x" + log.read_bytes()[1:])
    assert list(await found(store)) == ["store"]


async def test_stores_that_keep_nothing_or_cannot_be_made(tmp_path):
    for store in ("none", "memory://"):
        assert "nothing outlasts" in (await found(store, "warning"))["store"]
    (tmp_path / "file").touch()
    assert "cannot be made" in (await found(tmp_path / "file" / "memory.db"))["store"]
    assert "No backend" in (await found("nosuch://x"))["store"]


async def test_a_missing_or_damaged_model(monkeypatch, tmp_path):
    monkeypatch.setattr(local, "download", lambda _: pytest.fail("A check must not download."))
    monkeypatch.setattr(local, "cached_files", lambda *_: None)
    assert "not downloaded" in (await found(state="warning"))["model"]
    (damaged := tmp_path / "model.onnx").write_text("cut short")
    monkeypatch.setattr(local, "cached_files", lambda *_: [damaged, damaged])
    assert "damaged; delete" in (await found())["model"]


async def test_a_wrong_setting_does_not_stop_the_client_checks(monkeypatch):
    install(CLIENTS["codex"], None, {}, hooks=False)
    monkeypatch.setenv("KEEPWELL_UNDO_DAYS", "soon")
    assert "KEEPWELL_UNDO_DAYS" in (await found())["settings"]
    assert "codex" in await found(state="ok")


@pytest.mark.parametrize(
    ("entry", "state", "expected"),
    [
        ({"command": "/gone/python"}, "problem", "cannot be found. Run `keepwell install cursor`"),
        ({"command": "cmd" if sys.platform == "win32" else "sh"}, "warning", "by name"),
        ({"command": sys.executable, "args": "serve"}, "problem", "not a list"),
        ({"command": sys.executable, "disabled": True}, "warning", "turned off"),
        ({"command": sys.executable, "env": {"KEEPWELL_STORE": "/other.db"}}, "warning", "another store"),
        ({"url": "http://127.0.0.1:8765/mcp"}, "ok", "remote"),
    ],
)
async def test_a_client_entry(home, entry, state, expected):
    (home / ".cursor").mkdir()
    (home / ".cursor" / "mcp.json").write_text(json.dumps({"mcpServers": {"keepwell": entry}}))
    assert expected in (await found(state=state))["cursor"]


async def test_an_environment_that_lost_keepwell_is_mended_by_installing_again(tmp_path, monkeypatch):
    venv.create(tmp_path / "env")
    with monkeypatch.context() as patch:
        patch.setattr(
            sys, "executable", str(tmp_path / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
        )
        install(CLIENTS["claude-code"], None, {}, hooks=True)
    problems = await found()
    assert list(problems) == ["claude-code", "hooks"]
    assert all("cannot run Keepwell" in problem for problem in problems.values())
    install(CLIENTS["claude-code"], None, {}, hooks=False)
    assert await found() == {}


async def test_a_missing_visual_cpp_runtime_is_named(monkeypatch):
    def load(*_):
        raise ImportError("DLL load failed while importing onnxruntime_pybind11_state: Module not found.")

    monkeypatch.setattr(local.LocalEmbedder, "__init__", load)
    assert "Visual C++ Redistributable" in (await found())["model"]
