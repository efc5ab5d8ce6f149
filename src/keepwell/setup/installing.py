"""Adding Keepwell to a client's files and removing it, and choosing and downloading the model.

Every file is checked before the first one is written.
"""

import locale
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import tomlkit

from keepwell import atomic
from keepwell.config import Settings, config_file, load_settings
from keepwell.errors import InvalidInput, ModelError
from keepwell.hooks.clients import HOOK_CLIENTS
from keepwell.providers import loading
from keepwell.providers.loading import Loader
from keepwell.setup import clients, hook_config
from keepwell.setup.clients import CLAUDE_CODE, SERVER, ClientApp
from keepwell.setup.config_file import ConfigFile
from keepwell.storage import backends
from keepwell.storage.copying import existing_log


class Edited(TypedDict):
    path: str
    holds: Literal["server", "hooks", "server and hooks"]
    changed: bool
    backup: NotRequired[str]


class Installed(TypedDict):
    status: Literal["ok"]
    client: str
    files: list[Edited]
    notice: NotRequired[str]
    # The model, if it was chosen for the system's language.
    embedder: NotRequired[str]


def install(
    client: ClientApp, config: Path | None, given: Mapping[str, str | None], *, hooks: bool, name: str = SERVER
) -> Installed:
    """Add or mend the entry that starts a server, and the hooks if they are asked for or are there already."""
    if hooks and client.hooks is None:
        raise InvalidInput(f"Only {', '.join(HOOK_CLIENTS)} have hooks; leave out --hooks for {client.name}.")
    variables: Mapping[str, Any] = clients.variables(given)
    # Settings that would stop the server are refused now, while someone is looking.
    settings = load_settings(**given)
    if settings.is_configured:
        backends.log_for(settings.store)
    _local_loaders(settings)
    is_multilingual = _wants_multilingual(settings)
    if is_multilingual and "KEEPWELL_STORE" in variables:
        variables = {**variables, "KEEPWELL_EMBEDDER": "multilingual"}

    is_hooks_only = hooks and client.hooks and config and config.name in client.hooks.own_names
    servers = [] if is_hooks_only else _server_files(client, config)
    hook_file = None
    if hooks or (config is None and name == SERVER):
        hook_file = _hook_file(client, config, servers)
    # Hooks from an earlier run are updated along with the server.
    if not hooks and not _has_hooks(client, hook_file):
        hook_file = None
    # The server must choose the same namespace as the hook. Naming a namespace turns this off for both.
    if client is CLAUDE_CODE or (hook_file and HOOK_CLIENTS[client.name].server_knows_project):
        variables = {**variables, "KEEPWELL_PER_PROJECT": "true"}
    environments = [_add_server(client, file, name, variables) for file in servers]
    notices = []
    if client.hooks and hook_file:
        hook_config.add(client.hooks, hook_file, environments[-1] if servers else variables)
        notices.append(client.hooks.notice)
    if is_hooks_only:
        notices.append(f"That file takes only hooks; `keepwell install {client.name}` adds the server.")
    if is_multilingual:
        notices.append("This system is not set to English, so the model is multilingual.")
    result = _save(client, servers, hook_file, notices)
    if is_multilingual:
        result["embedder"] = "multilingual"
        # For the default store, commands must use the client's model. For another, the choice is in the client's file.
        if "KEEPWELL_STORE" not in variables:
            choose_embedder("multilingual")
    return result


def import_offer(client: ClientApp, given: Mapping[str, str | None]) -> str:
    """The command that brings in the client's earlier sessions, if it has any."""
    if client.hooks is None:
        return ""
    folder = client.hooks.transcripts()
    if folder is None or not any(folder.rglob("*.jsonl")):
        return ""
    flags = [f"--{name}={given[name]}" for name in ("store", "namespace") if given.get(name)]
    command = hook_config.command_line(["keepwell", "import", str(folder), *flags])
    return f"To give each project its earlier sessions too, run: {command}"


def connect(client: ClientApp, config: Path | None, server: clients.Remote, name: str = SERVER) -> Installed:
    """Add or mend the entry for a server that runs elsewhere."""
    servers = _server_files(client, config)
    for file in servers:
        _replace_connection(file, (client.servers_key, name), server.entry(client, is_devin="devin" in file.path.parts))
        file.is_secret = server.writes_token(client)
    notices = server.notices(client)
    hook_file = _hook_file(client, config, servers)
    if name == SERVER and _has_hooks(client, hook_file):
        notices.append("The hooks still use the store on this machine; --name keeps its server beside the remote one.")
    return _save(client, servers, None, notices)


def uninstall(client: ClientApp, config: Path | None, name: str = SERVER) -> Installed:
    """Take out the entry of that name. The hooks go with the usual one."""
    servers = _server_files(client, config)
    for file in servers:
        if name in file.get([client.servers_key], dict):
            file.remove((client.servers_key, name))
    hook_file = _hook_file(client, config, servers) if name == SERVER else None
    if client.hooks and hook_file:
        hook_config.remove(client.hooks, hook_file)
        if hook_file.path.name in client.hooks.own_names:
            servers = [file for file in servers if file is not hook_file]
    return _save(client, servers, hook_file, [])


async def fetch_models(settings: Settings) -> None:
    """Download what is missing, and load it once to see that it works."""
    for loader in _local_loaders(settings):
        if await loader.wait(math.inf) is None:
            raise ModelError(loader.problem)


def choose_embedder(embedder: str) -> str:
    """Make it the model of every command, server and hook on this machine. Returns a sentence that says so."""
    path = config_file()
    settings = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
    settings["embedder"] = embedder
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.replacing(path.resolve()) as partial:
        partial.write_text(tomlkit.dumps(settings), "utf-8")
    if os.environ.get("KEEPWELL_EMBEDDER", embedder) not in (embedder, ""):
        return f"The model is now {embedder} in {path}, but KEEPWELL_EMBEDDER overrides that; remove the variable."
    return f"The model is now {embedder}, as {path} says."


def _local_loaders(settings: Settings) -> list[Loader[Any]]:
    """Return loaders for the models that run on this machine, without starting them. Raises for an invalid choice."""
    embedder = loading.embedding_loader(settings.embedder, math.inf)
    reranker = loading.reranker_loader(settings.reranker, math.inf)
    is_remote = settings.embedder.startswith("openai:")
    return [loader for loader in (None if is_remote else embedder, reranker) if loader]


def _wants_multilingual(settings: Settings) -> bool:
    """True for a store that does not exist yet, with no model chosen, on a system that is not set to English."""
    if "embedder" in settings.model_fields_set or not settings.is_configured or _is_english():
        return False
    try:
        existing_log(settings.store)
    except InvalidInput:
        return True
    return False


def _is_english() -> bool:
    names = [os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG")]
    language = next(filter(None, names), None) or locale.getlocale()[0] or "C"
    return language.partition(".")[0] in ("C", "POSIX") or language.lower().startswith("en")


def _server_files(client: ClientApp, config: Path | None) -> list[ConfigFile]:
    if config is None:
        return [client.open(path) for path in client.files()]
    if config.suffix == ".json":
        return [ConfigFile(config)]
    return [client.open(config)]


def _hook_file(client: ClientApp, config: Path | None, servers: Sequence[ConfigFile]) -> ConfigFile | None:
    if client.hooks is None:
        return None
    path = client.hooks.path(config)
    for file in servers:
        if file.path == path:
            return file
    return ConfigFile(path)


def _has_hooks(client: ClientApp, file: ConfigFile | None) -> bool:
    return bool(client.hooks and file and hook_config.commands(client.hooks, file))


def _add_server(client: ClientApp, file: ConfigFile, name: str, variables: Mapping[str, str]) -> dict[str, Any]:
    """What the user has added to an earlier entry stays. Returns the entry's variables."""
    keys = client.servers_key, name
    entry: dict[str, Any] = {**client.extras, "command": clients.python(), "args": [*clients.ARGUMENTS, "serve"]}
    earlier = file.get(keys, dict)
    if "command" not in earlier or clients.is_remote(earlier):
        if variables:
            entry["env"] = dict(variables)
        _replace_connection(file, keys, entry)
        return dict(variables)
    arguments = file.get((*keys, "args"), list)
    if "serve" in arguments:
        entry["args"] += arguments[arguments.index("serve") + 1 :]
    environment = file.get((*keys, "env"), dict) | dict(variables)
    for key, value in entry.items():
        file.put((*keys, key), value)
    for key, value in environment.items():
        file.put((*keys, "env", key), value)
    return environment


def _replace_connection(file: ConfigFile, keys: tuple[str, str], entry: Mapping[str, Any]) -> None:
    """The user's other settings for the entry, such as a timeout, stay."""
    others = {key: value for key, value in file.get(keys, dict).items() if key not in clients.CONNECTION_KEYS}
    file.put(keys, {**entry, **others})


def _save(
    client: ClientApp, servers: Sequence[ConfigFile], hooks: ConfigFile | None, notices: Sequence[str]
) -> Installed:
    files = list(servers)
    if hooks and hooks not in files:
        files.append(hooks)
    for file in files:
        if file.is_changed:
            file.check_writable()
    result: Installed = {"status": "ok", "client": client.name, "files": []}
    for file in files:
        edited = Edited(path=str(file.path), holds="server", changed=file.is_changed)
        if file is hooks:
            edited["holds"] = "server and hooks" if file in servers else "hooks"
        backup = file.is_changed and file.save()
        if backup:
            edited["backup"] = str(backup)
        result["files"].append(edited)
    if any(notices):
        result["notice"] = " ".join(filter(None, notices))
    return result
