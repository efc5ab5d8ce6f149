"""A client's entry for a server that runs elsewhere."""

import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from keepwell.errors import InvalidInput
from keepwell.setup.clients import Client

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

    def writes_token(self, client: Client) -> bool:
        """Whether the client's file must hold the token itself."""
        return self.variable is not None and client.name not in (*_REFERENCES, "codex")

    def entry(self, client: Client, *, is_devin: bool) -> dict[str, Any]:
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

    def notices(self, client: Client) -> list[str]:
        if self.variable is None:
            return [f"No token is sent. If the server has no OAuth and wants one, set {_USUAL_VARIABLE} and run again."]
        notices = [f"Set {self.variable} wherever {client.title} is started."]
        if self.writes_token(client):
            notices = [f"{client.title} cannot read the token from a variable, so it is in the file, for you alone."]
        if self.url.startswith("http:") and not _is_loopback(urlsplit(self.url).hostname or ""):
            notices.append("Over http:// the token travels unencrypted.")
        return notices

    def _bridge(self, client: Client) -> dict[str, Any]:
        """Claude Desktop's file takes only commands."""
        entry: dict[str, Any] = {"command": "npx", "args": ["-y", "mcp-remote", self.url]}
        if self.url.startswith("http:"):
            entry["args"].append("--allow-http")
        if self.variable:
            # On Windows a space would split the argument, so the value comes from the environment.
            entry["args"] += ["--header", "Authorization:${KEEPWELL_AUTHORIZATION}"]
            entry["env"] = {"KEEPWELL_AUTHORIZATION": self._authorization(client, self.variable)}
        return entry

    def _authorization(self, client: Client, variable: str) -> str:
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
