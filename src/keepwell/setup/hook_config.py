"""Where each client keeps its hooks, in what form, and Keepwell's entries among them."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from keepwell.errors import ConfigError
from keepwell.hooks.clients import HOOK_CLIENTS, Moment
from keepwell.setup import clients
from keepwell.setup.clients import CLIENTS, folder_from
from keepwell.setup.config_file import ConfigFile
from keepwell.setup.jsonc import Keys

# Each lies beyond the hook's own deadline.
_SECONDS: dict[Moment, int] = {"start": 15, "prompt": 15, "failure": 15, "reply": 30, "compaction": 30, "end": 30}


@dataclass(frozen=True)
class HookFile:
    client: str
    usual: Callable[[], Path]
    # For a project's own file of servers, the file of hooks that goes with it.
    beside: Callable[[Path], Path]
    # The names of files that take hooks and no servers.
    own_names: tuple[str, ...] = ("hooks.json",)
    # Whether an event lists groups of handlers, or the handlers themselves.
    is_grouped: bool = True
    ticks_per_second: int = 1
    seconds: Mapping[Moment, int] = field(default_factory=_SECONDS.copy)
    # What the file must hold besides.
    extras: Mapping[str, object] = field(default_factory=dict)
    notice: str = ""
    # The folder of its transcripts, if they say which project they are from.
    transcripts: Callable[[], Path | None] = lambda: None

    @property
    def timeouts(self) -> dict[str, int]:
        """By event, in the client's unit."""
        events = HOOK_CLIENTS[self.client].events
        return {event: self.seconds[moment] * self.ticks_per_second for event, moment in events.items()}

    def group(self, event: str, handler: Mapping[str, object]) -> Mapping[str, object]:
        """What the event lists for the handler."""
        client = HOOK_CLIENTS[self.client]
        if not self.is_grouped:
            return handler
        if client.events[event] == "failure":
            return {"matcher": client.shell_tool, "hooks": [handler]}
        return {"hooks": [handler]}

    def path(self, config: Path | None) -> Path:
        if config is None:
            return self.usual()
        if config.name in self.own_names:
            return config
        return self.beside(config)


def _beside_servers(client: str) -> Path:
    return CLIENTS[client].candidates()[0].with_name("hooks.json")


def _vscode_hooks(config: Path) -> Path:
    if config.parent.name == ".vscode":
        return config.parent.parent / ".github/hooks/keepwell.json"
    return HOOK_FILES["vscode"].usual()


HOOK_FILES = {
    file.client: file
    for file in (
        HookFile(
            "claude-code",
            lambda: folder_from("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
            lambda config: config.parent / ".claude/settings.json",
            own_names=("settings.json", "settings.local.json"),
            transcripts=lambda: folder_from("CLAUDE_CONFIG_DIR", ".claude") / "projects",
        ),
        HookFile(
            "codex",
            lambda: _beside_servers("codex"),
            lambda config: config.with_name("hooks.json"),
            # It allows no more at the end of a session.
            seconds={**_SECONDS, "end": 3},
            notice="Codex runs a hook only once you trust it: open /hooks there.",
            transcripts=lambda: _beside_servers("codex").with_name("sessions"),
        ),
        HookFile(
            "gemini",
            lambda: CLIENTS["gemini"].candidates()[0],
            lambda config: config,
            own_names=(),
            ticks_per_second=1_000,
        ),
        HookFile(
            "cursor",
            lambda: _beside_servers("cursor"),
            lambda config: config.with_name("hooks.json"),
            is_grouped=False,
            extras={"version": 1},
        ),
        HookFile(
            "vscode",
            lambda: Path.home() / ".copilot/hooks/keepwell.json",
            _vscode_hooks,
            own_names=("hooks.json", "keepwell.json"),
            is_grouped=False,
        ),
    )
}


_OURS = re.compile(r"""(?:^|[\s/\\"'])keepwell(?:\.exe)?["']? hook(?:\s|$)""")
_FLAGS = {"KEEPWELL_STORE": "--store", "KEEPWELL_NAMESPACE": "--namespace"}
# What Git Bash, PowerShell or cmd would act on: outside double quotes, and even inside them.
_NEEDS_QUOTES = re.compile(r"[^/=]*[^\w/=:.-][^/]*")
_UNQUOTABLE = re.compile(r'["$`%]')


def add(form: HookFile, file: ConfigFile, server_variables: Mapping[str, Any]) -> None:
    """A hook has no environment of its own, so the server's settings become its flags."""
    flags = [f"{flag}={server_variables[name]}" for name, flag in _FLAGS.items() if server_variables.get(name)]
    if not TypeAdapter(bool).validate_python(server_variables.get("KEEPWELL_HOOK_CAPTURE") or True):
        flags.append("--no-capture")
    command = command_line([clients.python(), *clients.ARGUMENTS, "hook", *flags])
    for name, value in form.extras.items():
        if name not in file.get((), dict):
            file.put((name,), value)
    for event, timeout in form.timeouts.items():
        # None is async, because `claude -p` kills those at exit.
        handler = {"type": "command", "command": command, "timeout": timeout}
        places = [keys for keys, _ in _ours(file, event)]
        for keys in places:
            file.put(keys, handler)
        if not places:
            end = "hooks", event, len(file.get(("hooks", event), list))
            file.put(end, form.group(event, handler))


def remove(form: HookFile, file: ConfigFile) -> None:
    for event in form.timeouts:
        for keys, _ in reversed(list(_ours(file, event))):
            file.remove(_with_what_it_empties(form, file, keys))


def commands(form: HookFile, file: ConfigFile) -> dict[str, list[str]]:
    """The words of the command for each event that has one."""
    found = {}
    for event in form.timeouts:
        for _, handler in _ours(file, event):
            found[event] = _words(handler)
    return found


def _with_what_it_empties(form: HookFile, file: ConfigFile, keys: Keys) -> Keys:
    listed = file.get(keys[:2], list)
    is_in_group = len(keys) > 3
    if is_in_group and len(listed[int(keys[2])]["hooks"]) > 1:
        return keys
    if len(listed) > 1:
        return keys[:3]
    # A file that is only for hooks must keep the object.
    if len(file.get(keys[:1], dict)) > 1 or not form.is_grouped:
        return keys[:2]
    return keys[:1]


def _ours(file: ConfigFile, event: str) -> Iterator[tuple[Keys, dict[str, Any]]]:
    for place, entry in enumerate(file.get(("hooks", event), list)):
        if _is_ours(entry):
            yield ("hooks", event, place), entry
        elif isinstance(entry, dict) and isinstance(entry.get("hooks"), list):
            for inner, handler in enumerate(entry["hooks"]):
                if _is_ours(handler):
                    yield ("hooks", event, place, "hooks", inner), handler


def _is_ours(handler: object) -> bool:
    return isinstance(handler, dict) and bool(_OURS.search(" ".join(_words(handler))))


def _words(handler: Mapping[str, Any]) -> list[str]:
    command, arguments = str(handler.get("command", "")), handler.get("args")
    if isinstance(arguments, list):
        return [command, *map(str, arguments)]
    try:
        return shlex.split(command)
    except ValueError:
        return [command]


def command_line(words: Sequence[str]) -> str:
    if clients.SYSTEM != "win32":
        return shlex.join(words)
    for word in words:
        if _UNQUOTABLE.search(word):
            raise ConfigError(f'A hook on Windows cannot be given {word}; use a path and names without ", $, ` or %.')
    # The client chooses the shell. PowerShell takes a line that starts with a quote for text, so only parts are quoted.
    return " ".join(_NEEDS_QUOTES.sub(r'"\g<0>"', word.replace("\\", "/")) for word in words)
