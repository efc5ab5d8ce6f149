"""Where each client keeps its hooks, and in what form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from keepwell.hooks.clients import HOOK_CLIENTS, Moment
from keepwell.setup.clients import CLIENTS, folder_from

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
