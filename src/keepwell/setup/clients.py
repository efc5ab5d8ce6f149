"""Where each client keeps its MCP servers, and the entry with which it starts or reaches Keepwell."""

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
from keepwell.setup.config_file import ConfigFile
from keepwell.storage import urls

SYSTEM = sys.platform
SERVER = "keepwell"


@dataclass(frozen=True)
class ClientApp:
    name: str
    title: str
    # Every file that some build of it reads, the usual one first.
    candidates: Callable[[], list[Path]]
    servers_key: str = "mcpServers"
    is_toml: bool = False
    # What its entries hold besides the command.
    extras: Mapping[str, object] = field(default_factory=dict)

    @property
    def entry_keys(self) -> tuple[str, str]:
        return self.servers_key, SERVER

    def files(self) -> list[Path]:
        """Those of the builds that are installed, or if none is yet, the usual one."""
        candidates = self.candidates()
        return [path for path in candidates if path.parent.is_dir()] or candidates[:1]

    def open(self, path: Path) -> ConfigFile:
        return ConfigFile(path, is_toml=self.is_toml)


def folder_from(variable: str, in_home: str) -> Path:
    """The folder that a variable names, or else its usual place under the home folder."""
    return Path(os.environ.get(variable) or Path.home() / in_home).expanduser().absolute()


def _config_home() -> Path:
    if SYSTEM == "win32":
        return folder_from("APPDATA", "AppData/Roaming")
    return folder_from("XDG_CONFIG_HOME", ".config")


def _application_data() -> Path:
    if SYSTEM == "darwin":
        return Path.home() / "Library/Application Support"
    return _config_home()


def _claude_desktop() -> list[Path]:
    folders = [_application_data() / "Claude"]
    if SYSTEM == "win32":
        # Packaged builds keep a private copy of that folder.
        local = folder_from("LOCALAPPDATA", "AppData/Local")
        folders += [*local.glob("Packages/Claude_*/LocalCache/Roaming/Claude"), *local.glob("Claude-Data/claude_*/")]
    return [folder / "claude_desktop_config.json" for folder in folders]


def _vscode() -> list[Path]:
    return [_application_data() / build / "User/mcp.json" for build in ("Code", "Code - Insiders")]


def _windsurf() -> list[Path]:
    # Devin Desktop is its new name.
    return [Path.home() / ".codeium/windsurf/mcp_config.json", _config_home() / "devin/mcp_config.json"]


_TYPED = {"type": "stdio"}
CLAUDE_CODE = ClientApp(
    "claude-code", "Claude Code", lambda: [folder_from("CLAUDE_CONFIG_DIR", "") / ".claude.json"], extras=_TYPED
)
CLIENTS = {
    client.name: client
    for client in (
        ClientApp("claude-desktop", "Claude Desktop", _claude_desktop),
        CLAUDE_CODE,
        ClientApp("cursor", "Cursor", lambda: [Path.home() / ".cursor/mcp.json"]),
        ClientApp("vscode", "VS Code", _vscode, "servers", extras=_TYPED),
        ClientApp("codex", "Codex", lambda: [folder_from("CODEX_HOME", ".codex") / "config.toml"], "mcp_servers", True),
        ClientApp("gemini", "Gemini CLI", lambda: [folder_from("GEMINI_CLI_HOME", "") / ".gemini/settings.json"]),
        ClientApp("windsurf", "Windsurf", _windsurf),
    )
}


# With -P, a project's own `json.py` or `keepwell` folder is not imported in place of ours.
ARGUMENTS = ("-P", "-m", "keepwell")
# These move the store, config.toml or the model, and few clients pass them on.
_PLACES = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE")
_PASSWORD = re.compile(
    r"://[^/]*:[^/]*@|(?:chroma|mem0)://[^/]*@|[?&][^=&]*(?:password|key|token)[^=&]*=", re.IGNORECASE
)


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
        found[variable] = _anchored(name, value)
    return found | {name: _absolute(os.environ[name]) for name in _PLACES if os.environ.get(name)}


def _anchored(name: str, value: str) -> str:
    """With any path in it made absolute."""
    scheme, is_url, _ = value.partition("://")
    if name == "store" and not is_url and value.lower() != "none":
        return _absolute(value)
    if name == "store" and scheme.lower() == "jsonl":
        return f"jsonl://{urls.folder_of(value)}"
    if name == "vectors" and is_url and (folder := _vector_folder(value)):
        return f"{scheme}://{folder}{''.join(value.partition('?')[1:])}"
    if name == "file_roots":
        return ",".join(str(root.expanduser().absolute()) for root in config.load_settings().file_roots)
    kind, _, model = value.partition(":")
    if name in ("embedder", "reranker") and kind == "sentence-transformers" and Path(model).expanduser().is_dir():
        return f"{kind}:{_absolute(model)}"
    return value


def _vector_folder(url: str) -> Path | None:
    return urls.Place(url.partition("?")[0]).folder


def _absolute(path: str) -> str:
    return os.path.normpath(Path(path).expanduser().absolute())


_USUAL_VARIABLE = "KEEPWELL_TOKEN"
# How a client's file refers to a variable of its environment. Those that are absent here cannot, Codex apart.
_REFERENCES = {"claude-code": "${{{}}}", "cursor": "${{env:{}}}", "vscode": "${{env:{}}}"}
# What an entry holds to reach its server, whether local or remote.
CONNECTION_KEYS = ("type", "command", "args", "env", "url", "serverUrl", "httpUrl", "headers", "bearer_token_env_var")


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
        return self.variable is not None and client.name not in (*_REFERENCES, "codex")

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
            return f"Bearer {_REFERENCES[client.name].format(variable)}"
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
