"""`keepwell install` and `uninstall`."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from support import call, cli, cli_json

import keepwell
from keepwell.cli import main
from keepwell.errors import ConfigError, InvalidInput, ModelError
from keepwell.providers import local
from keepwell.setup import clients
from keepwell.setup.clients import CLAUDE_CODE, CLIENTS
from keepwell.setup.installing import install, uninstall

APPLICATION_DATA = {"darwin": "Library/Application Support", "win32": "AppData", "linux": ".config"}
PLACES = {
    "claude-desktop": ("{data}/Claude/claude_desktop_config.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": ("{data}/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
    "windsurf": (".codeium/windsurf/mcp_config.json", "mcpServers"),
}
EVENTS = ["SessionStart", "UserPromptSubmit", "Stop", "PreCompact", "SessionEnd", "PostToolUseFailure"]


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text(encoding="utf-8"))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def written(client, config=None, hooks=False, **given):
    return [Path(file["path"]) for file in install(CLIENTS[client], config, given, hooks=hooks)["files"]]


@pytest.mark.parametrize("system", APPLICATION_DATA)
@pytest.mark.parametrize("client", PLACES)
def test_each_client_on_each_system(home, monkeypatch, client, system):
    monkeypatch.setattr(clients, "SYSTEM", system)
    place, key = PLACES[client]
    path = home / place.format(data=APPLICATION_DATA[system])
    uninstall(CLIENTS[client], None)
    assert files_in(home) == {}

    assert written(client) == [path]
    entry = read(path)[key]["keepwell"]
    assert (entry["command"], entry["args"][-1]) == (sys.executable, "serve")
    assert entry.get("type") == ("stdio" if client in ("vscode", "claude-code") else None)
    once = files_in(home)
    written(client)
    assert files_in(home) == once
    assert list(once) == [path]

    uninstall(CLIENTS[client], None)
    assert read(path).get(key, {}) == {}


@pytest.mark.parametrize(
    ("client", "system", "folder"),
    [
        ("claude-desktop", "win32", "AppData/Packages/Claude_abc/LocalCache/Roaming/Claude"),
        ("windsurf", "darwin", ".config/devin"),
        ("vscode", "linux", ".config/Code - Insiders/User"),
    ],
)
def test_another_build_of_a_client_is_found(home, monkeypatch, client, system, folder):
    monkeypatch.setattr(clients, "SYSTEM", system)
    (home / folder).mkdir(parents=True)
    assert [path.parent for path in written(client)] == [home / folder]


def test_a_client_with_a_moved_home(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    assert written("codex") == [tmp_path / "config.toml"]
    assert written("claude-code", hooks=True) == [tmp_path / ".claude.json", tmp_path / "settings.json"]


async def test_the_entry_starts_from_any_folder_with_the_same_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli_json("install", "cursor", "--config", "mcp.json", "--toolsets", "all", store="new dir/mem.db")
    assert [Path(file["path"]) for file in result["files"]] == [tmp_path / "mcp.json"]
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "keepwell.py").write_text("raise SystemExit('The project shadows the package')")
    async with Client(
        StdioServerParameters(**read(tmp_path / "mcp.json")["mcpServers"]["keepwell"], cwd=elsewhere)
    ) as c:
        await call(c, "store_memory", content="The kiln fires on Fridays")
        assert (await call(c, "memory_stats"))["store"] == str(tmp_path / "new dir" / "mem.db")
    assert "Fridays" in cli("list", store="new dir/mem.db").stdout


def test_memory_outlives_the_folder_and_the_installation(tmp_path, home, monkeypatch):
    cli("add", "The kiln fires on Fridays", embedder="none")
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(Path(keepwell.__file__).parent, tmp_path / "reinstalled" / "keepwell")
    assert "Fridays" in cli("list", PYTHONPATH=copy.parent).stdout
    cli("add", "Uses tabs", store="~/new dir/mem.db", embedder="none")
    assert (home / "new dir" / "mem.db").is_file()
    assert str(home / "new dir" / "mem.db") in cli("doctor", store="~/new dir/mem.db").stdout


def test_installing_again_mends_the_command_and_keeps_what_the_user_added(tmp_path):
    (path := tmp_path / "mcp.json").write_text(
        '{"mcpServers": {"keepwell": {"command": "/gone/keepwell", // Mine\n"args": ["serve", "--toolsets", "all"],'
        '"timeout": 5, "env": {"OPENAI_BASE_URL": "local", "KEEPWELL_NAMESPACE": "old"}}}}'
    )
    written("cursor", path, namespace="ines")
    entry = json.loads(path.read_text().replace("// Mine", ""))["mcpServers"]["keepwell"]
    assert (entry["command"], entry["args"][-3:], entry["timeout"]) == (
        sys.executable,
        ["serve", "--toolsets", "all"],
        5,
    )
    assert entry["env"].items() >= {"OPENAI_BASE_URL": "local", "KEEPWELL_NAMESPACE": "ines"}.items()
    assert "// Mine" in path.read_text()


def test_paths_in_settings_are_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    given = {"STORE": "jsonl://", "VECTORS": "chroma://", "EMBEDDER": "sentence-transformers:", "FILE_ROOTS": ""}
    for name, start in given.items():
        monkeypatch.setenv(f"KEEPWELL_{name}", f"{start}model")
    variables = read(*written("cursor"))["mcpServers"]["keepwell"]["env"]
    assert [variables[f"KEEPWELL_{name}"] for name in given] == [f"{s}{tmp_path / 'model'}" for s in given.values()]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"store": "postgresql://ines:kilnfire@127.0.0.1/shop"}, "holds a password"),
        ({"store": "nosuch://x"}, "No backend"),
        ({"namespace": "../x"}, "namespace"),
        ({"toolsets": "nosuch"}, "toolsets"),
        ({"embedder": "nosuch"}, "KEEPWELL_EMBEDDER"),
        ({"hooks": True}, "Only claude-code"),
    ],
)
def test_wrong_settings_write_nothing(home, given, cause):
    with pytest.raises((ConfigError, InvalidInput), match=cause) as refusal:
        written("windsurf", **given)
    assert "kilnfire" not in str(refusal.value)
    assert files_in(home) == {}


def test_install_fetches_a_missing_model_and_survives_a_failure(monkeypatch, capsys):
    cached, downloads = local.cached_files(), []

    def download(_):
        downloads.append(1)
        if len(downloads) == 1:
            raise ModelError("there is no connection")
        return cached

    monkeypatch.setattr(local, "cached_files", lambda *_: None)
    monkeypatch.setattr(local, "download", download)
    for words, count, is_warned in [(["--no-download"], 0, False), ([], 1, True), ([], 2, False)]:
        assert main(["install", "cursor", *words]) == 0
        assert (len(downloads), "no connection" in capsys.readouterr().out) == (count, is_warned)


def test_hooks_join_the_users_own_and_leave_without_them(home):
    mine = {"matcher": "", "hooks": [{"type": "command", "command": "notify 'keepwell-hook"}]}
    original = json.dumps({"model": "small", "hooks": {"Stop": [mine], "PreToolUse": [mine]}}, indent=2)
    (home / ".claude").mkdir()
    (path := home / ".claude" / "settings.json").write_text(original)
    for _ in range(2):
        written("claude-code", hooks=True)
    hooks = read(path)["hooks"]
    assert [len(hooks[event]) for event in EVENTS] == [1, 1, 2, 1, 1, 1]
    assert hooks["Stop"][0] == mine
    uninstall(CLAUDE_CODE, None)
    assert path.read_text() == original


def test_a_hook_added_by_hand_is_mended_and_follows_the_server(home):
    handlers = [{"type": "command", "command": command} for command in ("beep", "'/old env/bin/keepwell' hook")]
    (home / ".claude").mkdir()
    (path := home / ".claude" / "settings.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": handlers}]}}))
    written("claude-code", namespace="ines")
    ((beep, ours),) = (group["hooks"] for group in read(path)["hooks"]["Stop"])
    assert "--namespace=ines" in json.dumps(ours)
    uninstall(CLAUDE_CODE, None)
    assert read(path) == {"hooks": {"Stop": [{"hooks": [beep]}]}}


def test_a_broken_second_file_stops_the_first_from_being_written(home):
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text("{oops")
    with pytest.raises(ConfigError, match=r"settings\.json"):
        written("claude-code", hooks=True)
    assert list(files_in(home).values()) == [b"{oops"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [(".mcp.json", [".mcp.json", ".claude/settings.json"]), ("settings.local.json", ["settings.local.json"])],
)
def test_hooks_with_a_named_file(tmp_path, home, name, expected):
    paths = written("claude-code", tmp_path / name, hooks=True)
    assert paths == [tmp_path / name for name in expected]
    assert list(read(paths[-1])["hooks"]) == EVENTS
    uninstall(CLAUDE_CODE, tmp_path / name)
    assert not any("keepwell" in path.read_text() for path in paths)
    assert files_in(home) == {}


@pytest.mark.parametrize("system", sorted({sys.platform, "win32"}))
async def test_the_installed_hook_and_server_share_a_project(tmp_path, monkeypatch, system):
    monkeypatch.setattr(clients, "SYSTEM", system)
    folder = "it's (mine)" if system == "win32" else "it's $HOME"
    servers, settings = written("claude-code", hooks=True, store=str(tmp_path / folder / "mem.db"))
    (project := tmp_path / "shop").mkdir()
    entry, variables = read(servers)["mcpServers"]["keepwell"], {"CLAUDE_PROJECT_DIR": str(project)}
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=entry["env"] | variables)
    async with Client(server) as client:
        await call(client, "store_memory", content="Prices are integer cents")
    (handler,) = read(settings)["hooks"]["SessionStart"][0]["hooks"]

    def recalled(folder):
        data = json.dumps({"hook_event_name": "SessionStart", "cwd": str(folder)}).encode()
        return subprocess.run(handler["command"], shell=True, input=data, capture_output=True, check=True).stdout

    assert b"integer cents" in recalled(project)
    assert recalled(tmp_path) == b""


def test_installing_hooks_narrows_failures_to_the_shell_and_offers_earlier_sessions(home):
    (home / ".claude/projects/-shop").mkdir(parents=True)
    (home / ".claude/projects/-shop/s1.jsonl").touch()
    said = cli("install", "claude-code", "--hooks", "--no-download", "--namespace", "all").stdout
    assert "keepwell import" in said
    assert "projects --namespace=all" in said
    (group,) = json.loads((home / ".claude/settings.json").read_text())["hooks"]["PostToolUseFailure"]
    assert group["matcher"] == "Bash"
