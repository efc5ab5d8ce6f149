"""Where each client keeps its MCP servers, on each system."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from keepwell.setup.config_file import ConfigFile

SYSTEM = sys.platform
SERVER = "keepwell"


@dataclass(frozen=True)
class Client:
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
CLAUDE_CODE = Client(
    "claude-code", "Claude Code", lambda: [folder_from("CLAUDE_CONFIG_DIR", "") / ".claude.json"], extras=_TYPED
)
CLIENTS = {
    client.name: client
    for client in (
        Client("claude-desktop", "Claude Desktop", _claude_desktop),
        CLAUDE_CODE,
        Client("cursor", "Cursor", lambda: [Path.home() / ".cursor/mcp.json"]),
        Client("vscode", "VS Code", _vscode, "servers", extras=_TYPED),
        Client("codex", "Codex", lambda: [folder_from("CODEX_HOME", ".codex") / "config.toml"], "mcp_servers", True),
        Client("gemini", "Gemini CLI", lambda: [folder_from("GEMINI_CLI_HOME", "") / ".gemini/settings.json"]),
        Client("windsurf", "Windsurf", _windsurf),
    )
}
