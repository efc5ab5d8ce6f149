"""Adding Keepwell to a client's files, and taking it out. Every file is checked before the first is written."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from keepwell.config import load_settings
from keepwell.errors import InvalidInput
from keepwell.setup import clients, hook_entries, launch, models
from keepwell.setup.clients import CLAUDE_CODE, Client
from keepwell.setup.config_file import ConfigFile
from keepwell.storage import backends

_SETTINGS_FILES = ("settings.json", "settings.local.json")


class Edited(TypedDict):
    path: str
    holds: Literal["server", "hooks"]
    changed: bool
    backup: NotRequired[str]


class Installed(TypedDict):
    status: Literal["ok"]
    client: str
    files: list[Edited]
    notice: NotRequired[str]


def install(client: Client, config: Path | None, given: Mapping[str, str | None], *, hooks: bool) -> Installed:
    if hooks and client is not CLAUDE_CODE:
        raise InvalidInput(f"Only claude-code has hooks; leave out --hooks for {client.name}.")
    variables = launch.variables(given)
    # Settings that would stop the server are refused now, while someone is looking.
    if (settings := load_settings(**given)).is_configured:
        backends.log_for(settings.store)
    models.loaders(settings)
    is_hooks_only = hooks and config is not None and config.name in _SETTINGS_FILES
    servers = [] if is_hooks_only else [client.open(path) for path in ([config] if config else client.files())]
    for file in servers:
        variables_there = _add_server(client, file, variables)
    hook_files = []
    if client is CLAUDE_CODE and (hooks or config is None):
        file = ConfigFile(_hooks_path(config))
        # Hooks from an earlier run follow the server.
        if hooks or hook_entries.commands(file):
            hook_entries.add(file, variables_there if servers else variables)
            hook_files.append(file)
    result = _save(client, servers, hook_files)
    if is_hooks_only:
        result["notice"] = "That file takes only hooks; `keepwell install claude-code` adds the server."
    return result


def uninstall(client: Client, config: Path | None) -> Installed:
    servers = [client.open(path) for path in ([config] if config else client.files())]
    for file in servers:
        if clients.SERVER in file.get([client.servers_key], dict):
            file.remove(client.entry_keys)
    hook_files = []
    if client is CLAUDE_CODE:
        path = _hooks_path(config)
        hook_files = [servers[0] if path == config else ConfigFile(path)]
        hook_entries.remove(hook_files[0])
    return _save(client, [file for file in servers if file not in hook_files], hook_files)


def _add_server(client: Client, file: ConfigFile, variables: Mapping[str, str]) -> dict[str, Any]:
    """What the user has added to an earlier entry stays. Returns the entry's variables."""
    keys = client.entry_keys
    earlier = file.get(keys, dict)
    earlier_arguments = file.get((*keys, "args"), list)
    options = earlier_arguments[earlier_arguments.index("serve") + 1 :] if "serve" in earlier_arguments else []
    entry = {**client.extras, "command": launch.python(), "args": [*launch.ARGUMENTS, "serve", *options]}
    environment = file.get((*keys, "env"), dict) | dict(variables)
    if client is CLAUDE_CODE:
        # Always, as for the hook, so that the two cannot disagree. Naming a namespace turns it off for both.
        environment["KEEPWELL_PER_PROJECT"] = "true"
    if "command" not in earlier:
        file.put(keys, entry | ({"env": environment} if environment else {}))
        return environment
    for name, value in entry.items():
        file.put((*keys, name), value)
    for name, value in environment.items():
        file.put((*keys, "env", name), value)
    return environment


def _hooks_path(config: Path | None) -> Path:
    """Claude Code keeps hooks apart from servers: `.claude/settings.json` beside `.claude.json` or `.mcp.json`."""
    if config is None:
        return clients.claude_code_settings()
    if config.name in _SETTINGS_FILES:
        return config
    return config.parent / ".claude" / "settings.json"


def _save(client: Client, servers: Sequence[ConfigFile], hook_files: Sequence[ConfigFile]) -> Installed:
    files = [*servers, *hook_files]
    for file in files:
        if file.is_changed:
            file.check_writable()
    result: Installed = {"status": "ok", "client": client.name, "files": []}
    for file in files:
        edited = Edited(path=str(file.path), holds="server" if file in servers else "hooks", changed=file.is_changed)
        if file.is_changed and (backup := file.save()):
            edited["backup"] = str(backup)
        result["files"].append(edited)
    return result
