"""The clients that Keepwell can be installed in, and the entry with which each starts or reaches the server.

`CLIENTS` says where each keeps its servers and its hooks. A client that has hooks also needs its events in
`hooks/clients.py`.
"""

import ipaddress
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from keepwell import config
from keepwell.errors import ConfigError, InvalidInput
from keepwell.hooks.clients import HOOK_CLIENTS, HookClient, Moment
from keepwell.setup.config_file import ConfigFile
from keepwell.storage import urls

SYSTEM = sys.platform
SERVER = "keepwell"

# The timeouts that clients are given. Each is longer than the hook's own deadline.
_SECONDS: dict[Moment, int] = {"start": 15, "prompt": 15, "failure": 15, "reply": 30, "compaction": 30, "end": 30}

# With -P, a project's own `json.py` or `keepwell` folder is not imported in place of ours.
ARGUMENTS = ("-P", "-m", "keepwell")
# These move the store, config.toml or the model, and few clients pass them on.
_PLACES = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE")
_PASSWORD = re.compile(
    r"://[^/]*:[^/]*@|(?:chroma|mem0)://[^/]*@|[?&][^=&]*(?:password|key|token)[^=&]*=", re.IGNORECASE
)

_USUAL_VARIABLE = "KEEPWELL_TOKEN"
# What an entry holds to reach its server, whether local or remote.
CONNECTION_KEYS = ("type", "command", "args", "env", "url", "serverUrl", "httpUrl", "headers", "bearer_token_env_var")


@dataclass(frozen=True)
class HookFile:
    client: HookClient
    usual: Callable[[], Path]
    # Given a project's own file of servers, returns the file of hooks that goes with it.
    beside: Callable[[Path], Path] = lambda config: config.with_name("hooks.json")
    # The names of files that take hooks and no servers.
    own_names: tuple[str, ...] = ("hooks.json",)
    # Whether an event lists groups of handlers, or the handlers themselves.
    is_grouped: bool = True
    ticks_per_second: int = 1
    seconds: Mapping[Moment, int] = field(default_factory=_SECONDS.copy)
    # Other top-level values that the file must have.
    extras: Mapping[str, object] = field(default_factory=dict)
    notice: str = ""
    # The folder of its transcripts, if they say which project they are from.
    transcripts: Callable[[], Path | None] = lambda: None

    @property
    def timeouts(self) -> dict[str, int]:
        """The timeout for each event, in the client's unit."""
        return {event: self.seconds[moment] * self.ticks_per_second for event, moment in self.client.events.items()}

    def group(self, event: str, handler: Mapping[str, object]) -> Mapping[str, object]:
        """Return the handler in the form in which the event lists it."""
        if not self.is_grouped:
            return handler
        if self.client.events[event] == "failure":
            return {"matcher": self.client.shell_tool, "hooks": [handler]}
        return {"hooks": [handler]}

    def path(self, config: Path | None) -> Path:
        if config is None:
            return self.usual()
        if config.name in self.own_names:
            return config
        return self.beside(config)


@dataclass(frozen=True)
class ClientApp:
    name: str
    title: str
    # The settings files of all the client's editions, with the usual one first.
    candidates: Callable[[], list[Path]]
    servers_key: str = "mcpServers"
    is_toml: bool = False
    # What its entries hold besides the command.
    extras: Mapping[str, object] = field(default_factory=dict)
    # How its file refers to an environment variable, with NAME for the variable's name. Empty if it cannot.
    variable_syntax: str = ""
    hooks: HookFile | None = None

    @property
    def entry_keys(self) -> tuple[str, str]:
        return self.servers_key, SERVER

    def files(self) -> list[Path]:
        """Return the files of the editions that are installed, or the usual file if none is."""
        candidates = self.candidates()
        return [path for path in candidates if path.parent.is_dir()] or candidates[:1]

    def open(self, path: Path) -> ConfigFile:
        return ConfigFile(path, is_toml=self.is_toml)


def _folder_from(variable: str, in_home: str) -> Path:
    """The folder that a variable names, or else its usual place under the home folder."""
    return Path(os.environ.get(variable) or Path.home() / in_home).expanduser().absolute()


def _config_home() -> Path:
    if SYSTEM == "win32":
        return _folder_from("APPDATA", "AppData/Roaming")
    return _folder_from("XDG_CONFIG_HOME", ".config")


def _application_data() -> Path:
    if SYSTEM == "darwin":
        return Path.home() / "Library/Application Support"
    return _config_home()


def _claude_desktop() -> list[Path]:
    folders = [_application_data() / "Claude"]
    if SYSTEM == "win32":
        # Packaged builds keep a private copy of that folder.
        local = _folder_from("LOCALAPPDATA", "AppData/Local")
        folders += [*local.glob("Packages/Claude_*/LocalCache/Roaming/Claude"), *local.glob("Claude-Data/claude_*/")]
    return [folder / "claude_desktop_config.json" for folder in folders]


def _vscode() -> list[Path]:
    return [_application_data() / build / "User/mcp.json" for build in ("Code", "Code - Insiders")]


def _windsurf() -> list[Path]:
    # Devin Desktop is its new name.
    return [Path.home() / ".codeium/windsurf/mcp_config.json", _config_home() / "devin/mcp_config.json"]


def _codex_home() -> Path:
    return _folder_from("CODEX_HOME", ".codex")


def _gemini_settings() -> Path:
    return _folder_from("GEMINI_CLI_HOME", "") / ".gemini/settings.json"


def _vscode_hooks(config: Path | None = None) -> Path:
    if config and config.parent.name == ".vscode":
        return config.parent.parent / ".github/hooks/keepwell.json"
    return Path.home() / ".copilot/hooks/keepwell.json"


CLAUDE_CODE = ClientApp(
    "claude-code",
    "Claude Code",
    lambda: [_folder_from("CLAUDE_CONFIG_DIR", "") / ".claude.json"],
    extras={"type": "stdio"},
    variable_syntax="${NAME}",
    hooks=HookFile(
        HOOK_CLIENTS["claude-code"],
        lambda: _folder_from("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
        lambda config: config.parent / ".claude/settings.json",
        own_names=("settings.json", "settings.local.json"),
        transcripts=lambda: _folder_from("CLAUDE_CONFIG_DIR", ".claude") / "projects",
    ),
)
CLIENTS = {
    client.name: client
    for client in (
        ClientApp("claude-desktop", "Claude Desktop", _claude_desktop),
        CLAUDE_CODE,
        ClientApp(
            "cursor",
            "Cursor",
            lambda: [Path.home() / ".cursor/mcp.json"],
            variable_syntax="${env:NAME}",
            hooks=HookFile(
                HOOK_CLIENTS["cursor"],
                lambda: Path.home() / ".cursor/hooks.json",
                is_grouped=False,
                extras={"version": 1},
            ),
        ),
        ClientApp(
            "vscode",
            "VS Code",
            _vscode,
            servers_key="servers",
            extras={"type": "stdio"},
            variable_syntax="${env:NAME}",
            hooks=HookFile(
                HOOK_CLIENTS["vscode"],
                _vscode_hooks,
                _vscode_hooks,
                own_names=("hooks.json", "keepwell.json"),
                is_grouped=False,
            ),
        ),
        ClientApp(
            "codex",
            "Codex",
            lambda: [_codex_home() / "config.toml"],
            servers_key="mcp_servers",
            is_toml=True,
            hooks=HookFile(
                HOOK_CLIENTS["codex"],
                lambda: _codex_home() / "hooks.json",
                # Codex allows no more than this at the end of a session.
                seconds={**_SECONDS, "end": 3},
                notice="Codex runs a hook only once you trust it: open /hooks there.",
                transcripts=lambda: _codex_home() / "sessions",
            ),
        ),
        ClientApp(
            "gemini",
            "Gemini CLI",
            lambda: [_gemini_settings()],
            hooks=HookFile(
                HOOK_CLIENTS["gemini"], _gemini_settings, lambda config: config, own_names=(), ticks_per_second=1_000
            ),
        ),
        ClientApp("windsurf", "Windsurf", _windsurf),
    )
}


def python() -> str:
    # Not resolved: a virtual environment's interpreter is a link to one that has no Keepwell.
    return str(Path(sys.executable).absolute())


def variables(given: Mapping[str, str | None]) -> dict[str, str]:
    """The settings that are in force here, so that the client's server uses the same memory as this shell."""
    found = {}
    for name in config.Settings.model_fields:
        variable = f"KEEPWELL_{name.upper()}"
        value = given.get(name) or os.environ.get(variable)
        # A server finds the key that `keepwell sync` has kept, so no client's file needs the passphrase.
        if not value or name == "sync_passphrase":
            continue
        if name in ("store", "vectors") and _PASSWORD.search(value):
            raise ConfigError(
                f"The {name} URL holds a password, which does not belong in a client's file; "
                f"set {name} in {config.config_file()} instead."
            )
        found[variable] = _with_absolute_paths(name, value)
    return found | {name: _absolute(os.environ[name]) for name in _PLACES if os.environ.get(name)}


def _with_absolute_paths(name: str, value: str) -> str:
    scheme, is_url, _ = value.partition("://")
    if name == "store" and not is_url and value.lower() != "none":
        return _absolute(value)
    if name == "store" and scheme.lower() == "jsonl":
        return f"jsonl://{urls.folder_of(value)}"
    if name == "vectors" and is_url and (folder := urls.Place(value.partition("?")[0]).folder):
        return f"{scheme}://{folder}{''.join(value.partition('?')[1:])}"
    if name == "file_roots":
        return ",".join(str(root.expanduser().absolute()) for root in config.load_settings().file_roots)
    kind, _, model = value.partition(":")
    if name in ("embedder", "reranker") and kind == "sentence-transformers" and Path(model).expanduser().is_dir():
        return f"{kind}:{_absolute(model)}"
    return value


def _absolute(path: str) -> str:
    return os.path.normpath(Path(path).expanduser().absolute())


@dataclass(frozen=True)
class Remote:
    url: str
    # The variable that holds the token. None where the server asks for none, or the client signs in by OAuth.
    variable: str | None

    @classmethod
    def at(cls, url: str, variable: str | None) -> Self:
        """Raises `InvalidInput`, without quoting the URL, which may hold a secret."""
        try:
            parts = urlsplit(url.strip())
            is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_whole = False
        if not is_whole or re.search(r"\s", url.strip()):
            raise InvalidInput("--url takes the server's whole address, such as https://memory.example.com/mcp.")
        if parts.username or parts.password or parts.query:
            raise InvalidInput(f"--url takes no password or query; put the token in {_USUAL_VARIABLE}.")
        if variable is not None and (variable.startswith("kw_") or not re.fullmatch(r"[A-Za-z_]\w*", variable)):
            raise InvalidInput("--token-env takes the name of a variable, and not the token itself.")
        if variable is None and os.environ.get(_USUAL_VARIABLE):
            variable = _USUAL_VARIABLE
        return cls(parts._replace(path=parts.path.rstrip("/") or "/mcp", fragment="").geturl(), variable)

    def writes_token(self, client: ClientApp) -> bool:
        """Whether the client's file must hold the token itself."""
        return self.variable is not None and not client.variable_syntax and client.name != "codex"

    def entry(self, client: ClientApp, *, is_devin: bool) -> dict[str, Any]:
        if client.name == "claude-desktop":
            return self._bridge(client)
        entry: dict[str, Any] = {"url": self.url}
        if client.name in ("claude-code", "vscode", "gemini"):
            entry = {"type": "http", "url": self.url}
        if client.name == "windsurf" and not is_devin:
            entry = {"serverUrl": self.url}
        if self.variable and client.name == "codex":
            entry["bearer_token_env_var"] = self.variable
        elif self.variable:
            entry["headers"] = {"Authorization": self._authorization(client, self.variable)}
        return entry

    def notices(self, client: ClientApp) -> list[str]:
        if self.variable is None:
            return [f"No token is sent. If the server has no OAuth and wants one, set {_USUAL_VARIABLE} and run again."]
        notices = [f"Set {self.variable} wherever {client.title} is started."]
        if self.writes_token(client):
            notices = [f"{client.title} cannot read the token from a variable, so it is in the file, for you alone."]
        if self.url.startswith("http:") and not _is_loopback(urlsplit(self.url).hostname or ""):
            notices.append("Over http:// the token travels unencrypted.")
        return notices

    def _bridge(self, client: ClientApp) -> dict[str, Any]:
        """Claude Desktop's file takes only commands."""
        entry: dict[str, Any] = {"command": "npx", "args": ["-y", "mcp-remote", self.url]}
        if self.url.startswith("http:"):
            entry["args"].append("--allow-http")
        if self.variable:
            # On Windows a space would split the argument, so the value comes from the environment.
            entry["args"] += ["--header", "Authorization:${KEEPWELL_AUTHORIZATION}"]
            entry["env"] = {"KEEPWELL_AUTHORIZATION": self._authorization(client, self.variable)}
        return entry

    def _authorization(self, client: ClientApp, variable: str) -> str:
        if not self.writes_token(client):
            return f"Bearer {client.variable_syntax.replace('NAME', variable)}"
        token = os.environ.get(variable, "").strip()
        if not token:
            raise InvalidInput(f"{client.title} needs the token in its file; set {variable} and run this again.")
        return f"Bearer {token}"


def is_remote(entry: dict[str, Any]) -> bool:
    return bool(entry.keys() & {"url", "serverUrl", "httpUrl"}) or "mcp-remote" in str(entry.get("args"))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
