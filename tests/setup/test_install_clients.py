"""`keepwell install` with `--hooks` for each client, and with `--url`."""

import json
import stat
import subprocess
import sys
import tomllib

import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from support import call, cli, cli_json, http_server

from keepwell.cli import main
from keepwell.setup import clients
from keepwell.setup.doctor import check_clients

URL = "https://memory.example.com/mcp"
HOOKS = {
    "codex": (".codex/hooks.json", "SessionStart UserPromptSubmit Stop PreCompact SessionEnd PostToolUse"),
    "gemini": (".gemini/settings.json", "SessionStart BeforeAgent AfterAgent PreCompress SessionEnd AfterTool"),
    "cursor": (".cursor/hooks.json", "sessionStart beforeSubmitPrompt afterAgentResponse stop preCompact sessionEnd"),
    "vscode": (".copilot/hooks/keepwell.json", "SessionStart UserPromptSubmit Stop PreCompact"),
}
REMOTE = {
    "claude-code": {"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${KEEPWELL_TOKEN}"}},
    "cursor": {"url": URL, "headers": {"Authorization": "Bearer ${env:KEEPWELL_TOKEN}"}},
    "vscode": {"type": "http", "url": URL, "headers": {"Authorization": "Bearer ${env:KEEPWELL_TOKEN}"}},
    "codex": {"url": URL, "bearer_token_env_var": "KEEPWELL_TOKEN"},
    "gemini": {"type": "http", "url": URL, "headers": {"Authorization": "Bearer kw_kiln"}},
    "windsurf": {"serverUrl": URL, "headers": {"Authorization": "Bearer kw_kiln"}},
    "claude-desktop": {
        "command": "npx",
        "args": ["-y", "mcp-remote", URL, "--header", "Authorization:${KEEPWELL_AUTHORIZATION}"],
        "env": {"KEEPWELL_AUTHORIZATION": "Bearer kw_kiln"},
    },
}


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setenv("KEEPWELL_EMBEDDER", "none")


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text(encoding="utf-8"))


def servers_file(client):
    return clients.CLIENTS[client].candidates()[0]


def servers(client):
    return read(servers_file(client)).get(clients.CLIENTS[client].servers_key, {})


def handler_in(path, event):
    entry = read(path)["hooks"][event][-1]
    return entry.get("hooks", [entry])[0]


def hook_findings():
    return [(found["state"], found["detail"]) for found in check_clients(None) if "hooks" in found["check"]]


@pytest.mark.parametrize("client", HOOKS)
def test_hooks_are_installed_run_checked_and_removed(home, tmp_path, client):
    path, events = home / HOOKS[client][0], HOOKS[client][1].split()
    mine = {"type": "command", "command": "beep"}
    is_grouped = client in ("codex", "gemini")
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"hooks": {events[0]: [{"hooks": [mine]} if is_grouped else mine]}}))
    before = read(path)["hooks"]
    for _ in range(2):
        assert main(["install", client, "--hooks", "--store", str(tmp_path / "my store.db")]) == 0
    assert {event: len(listed) for event, listed in read(path)["hooks"].items()} == dict.fromkeys(events, 1) | {
        events[0]: 2
    }
    assert ("hooks" in read(path)["hooks"][events[1]][0]) == is_grouped
    assert read(path).get("version") == (1 if client == "cursor" else None)
    assert ("KEEPWELL_PER_PROJECT" in servers(client)["keepwell"]["env"]) == is_grouped

    handler = handler_in(path, events[0])
    assert handler["timeout"] == (15_000 if client == "gemini" else 15)
    assert main(["add", "Uses tabs", "--project", str(tmp_path), "--store", str(tmp_path / "my store.db")]) == 0
    data = json.dumps({"hook_event_name": events[0], "cwd": str(tmp_path)}).encode()
    assert (
        b"Uses tabs"
        in subprocess.run(handler["command"], shell=True, input=data, capture_output=True, check=True).stdout
    )
    assert hook_findings()[0] == ("ok", str(path))

    assert main(["uninstall", client]) == 0
    assert (read(path)["hooks"], servers(client), hook_findings()) == (before, {}, [])


@pytest.mark.parametrize(
    ("client", "config", "hooks"),
    [
        ("codex", ".codex/config.toml", ".codex/hooks.json"),
        ("gemini", ".gemini/settings.json", ".gemini/settings.json"),
        ("cursor", ".cursor/mcp.json", ".cursor/hooks.json"),
        ("vscode", ".vscode/mcp.json", ".github/hooks/keepwell.json"),
    ],
)
def test_a_projects_own_files(home, tmp_path, client, config, hooks):
    assert main(["install", client, "--hooks", "--config", str(tmp_path / config)]) == 0
    assert "keepwell hook" in (tmp_path / hooks).read_text()
    assert main(["uninstall", client, "--config", str(tmp_path / config)]) == 0
    assert not any("keepwell" in (tmp_path / name).read_text() for name in (config, hooks))
    assert list(home.iterdir()) == []


def test_doctor_sees_hooks_that_will_not_run(home):
    for client in ("codex", "gemini"):
        main(["install", client, "--hooks"])
    settings = read(home / HOOKS["gemini"][0]) | {"hooksConfig": {"enabled": False}}
    del settings["hooks"]["AfterAgent"]
    (home / HOOKS["gemini"][0]).write_text(json.dumps(settings))
    assert [detail for state, detail in hook_findings() if state == "warning"] == [
        "Codex has not been told to trust them.",
        "There is none for AfterAgent, so some of the recall or capture is off.",
        "All hooks are turned off.",
    ]


def test_capture_that_is_off_at_install_stays_off(home, monkeypatch):
    monkeypatch.setenv("KEEPWELL_HOOK_CAPTURE", "false")
    main(["install", "cursor", "--hooks"])
    assert handler_in(home / HOOKS["cursor"][0], "stop")["command"].endswith(" --no-capture")


def test_on_windows_a_command_suits_every_shell(home, monkeypatch, capsys):
    monkeypatch.setattr(clients, "SYSTEM", "win32")
    monkeypatch.setattr("keepwell.setup.clients.python", lambda: r"C:\Program Files\env\python.exe")
    main(["install", "cursor", "--hooks", "--namespace", "my work"])
    command = 'C:/"Program Files"/env/python.exe -P -m keepwell hook --namespace="my work"'
    assert handler_in(home / HOOKS["cursor"][0], "stop") == {"type": "command", "command": command, "timeout": 30}
    assert main(["install", "cursor", "--hooks", "--namespace", "100%"]) == 1
    assert "cannot be given" in capsys.readouterr().err


@pytest.mark.parametrize("client", REMOTE)
def test_a_remote_server_takes_the_local_ones_place_and_gives_it_back(monkeypatch, capsys, client):
    monkeypatch.setenv("KEEPWELL_TOKEN", "kw_kiln")
    main(["install", client])
    local = servers(client)
    servers_file(client).chmod(0o644)
    assert main(["install", client, "--url", "https://memory.example.com/"]) == 0
    assert servers(client) == {"keepwell": REMOTE[client]}
    assert "kw_kiln" not in capsys.readouterr().out
    mode = 0o600 if "kw_kiln" in str(REMOTE[client]) else 0o644
    assert sys.platform == "win32" or stat.S_IMODE(servers_file(client).stat().st_mode) == mode
    assert [found["state"] for found in check_clients(None)] == ["ok"]
    main(["install", client])
    assert servers(client) == local


def test_a_team_server_stands_beside_ones_own(home):
    main(["install", "cursor", "--hooks"])
    main(["install", "cursor", "--url", URL, "--name", "team"])
    assert servers("cursor")["team"] == {"url": URL}
    main(["uninstall", "cursor", "--name", "team"])
    assert list(servers("cursor")) == ["keepwell"]
    assert "keepwell hook" in (home / HOOKS["cursor"][0]).read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--url memory.example.com", "whole address"),
        ("--url https://memory.example.com:port", "whole address"),
        ("--url https://ines:kw_kiln@memory.example.com", "no password"),
        (f"--url {URL}?token=kw_kiln", "no password"),
        (f"--url {URL} --token-env kw_kiln", "name of a variable"),
        (f"--url {URL} --token-env UNSET_TOKEN", "set UNSET_TOKEN"),
        (f"--url {URL} --hooks", "without --url"),
        (f"--url {URL} --namespace team", "leave them out"),
        ("--token-env TEAM_TOKEN", "--url"),
    ],
)
def test_a_wrong_remote_writes_nothing(home, capsys, words, cause):
    assert main(["install", "gemini", *words.split()]) == 1
    message = capsys.readouterr().err
    assert cause in message
    assert "kw_kiln" not in message
    assert list(home.iterdir()) == []


async def test_the_entry_reaches_a_real_server(store):
    token = cli_json("token", "create", "ines", "--namespace", "team", "--write", store=store)["token"]
    with http_server(store=store) as address:
        cli("install", "gemini", "--url", address, token=token)
        entry = servers("gemini")["keepwell"]
        async with (
            create_mcp_http_client(headers=entry["headers"]) as http,
            Client(streamable_http_client(entry["url"], http_client=http)) as client,
        ):
            await call(client, "store_memory", content="Uses tabs")
    assert "Uses tabs" in cli("list", "--namespace", "team", store=store).stdout
