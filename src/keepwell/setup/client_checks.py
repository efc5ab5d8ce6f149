"""Checking that each client can start the Keepwell that its files name."""

import functools
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from keepwell import __version__
from keepwell.config import Settings
from keepwell.errors import ConfigError
from keepwell.setup import hook_entries, launch, remote
from keepwell.setup.clients import CLAUDE_CODE, CLIENTS, Client
from keepwell.setup.config_file import ConfigFile
from keepwell.setup.findings import Finding, of_error, ok, problem, warning
from keepwell.setup.hook_files import HOOK_FILES


def check_clients(settings: Settings | None) -> list[Finding]:
    findings: list[Finding] = []
    for client in CLIENTS.values():
        for path in filter(Path.exists, client.candidates()):
            try:
                findings += _check_server(client, client.open(path), settings)
            except ConfigError as error:
                findings.append(of_error(client.name, error, "Mend the file."))
    for name in HOOK_FILES:
        try:
            findings += _check_hooks(CLIENTS[name])
        except ConfigError as error:
            finding = of_error(_hooks_check(CLIENTS[name]), error, "Mend the file.")
            # Gemini keeps its servers and its hooks in one file.
            if all(finding["detail"] != earlier["detail"] for earlier in findings):
                findings.append(finding)
    remedy = f"Run `keepwell install CLIENT`, with one of {', '.join(CLIENTS)}."
    return findings or [warning("clients", "No client's own settings have Keepwell.", remedy)]


def _check_server(client: Client, file: ConfigFile, settings: Settings | None) -> Iterator[Finding]:
    entry = file.get(client.entry_keys, dict)
    if not entry:
        return
    if remote.is_remote(entry):
        yield ok(client.name, f"{file.path} names a remote server, which is not checked.")
        return
    words = [str(entry.get("command", "")), *map(str, file.get((*client.entry_keys, "args"), list))]
    yield _check_command(client.name, file.path, words, f"Run `keepwell install {client.name}`.")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        yield warning(client.name, "Keepwell is turned off there.", f"Turn it on in {client.title}'s MCP settings.")
    store = file.get((*client.entry_keys, "env"), dict).get("KEEPWELL_STORE")
    if settings and store and not _is_same_store(str(store), settings.store):
        remedy = f"If that is not meant, make KEEPWELL_STORE the same here and in {file.path}."
        yield warning(client.name, "It uses another store than this command does.", remedy)


def _check_hooks(client: Client) -> Iterator[Finding]:
    form = HOOK_FILES[client.name]
    file = ConfigFile(form.usual())
    commands = hook_entries.commands(form, file)
    if not commands:
        return
    check, remedy = _hooks_check(client), f"Run `keepwell install {client.name} --hooks`."
    for words in dict.fromkeys(map(tuple, commands.values())):
        yield _check_command(check, file.path, words, remedy)
    missing = [event for event in form.timeouts if event not in commands]
    if missing:
        yield warning(
            check, f"There is none for {', '.join(missing)}, so some of the recall or capture is off.", remedy
        )
    if file.get((), dict).get("disableAllHooks"):
        yield warning(check, "All hooks are turned off.", f"Remove disableAllHooks from {file.path}.")
    if file.get(("hooksConfig",), dict).get("enabled") is False:
        yield warning(check, "All hooks are turned off.", f"Remove hooksConfig.enabled from {file.path}.")
    if client.name == "codex":
        yield from _check_codex_hooks(client.open(client.candidates()[0]), file.path)


def _check_codex_hooks(config: ConfigFile, path: Path) -> Iterator[Finding]:
    if config.get(("features",), dict).get("hooks") is False:
        yield warning("codex hooks", "All hooks are turned off.", f"Remove features.hooks from {config.path}.")
    if not any(str(path) in key for key in config.get(("hooks", "state"), dict)):
        yield warning("codex hooks", "Codex has not been told to trust them.", "Open /hooks in Codex.")


def _hooks_check(client: Client) -> str:
    if client is CLAUDE_CODE:
        return "hooks"
    return f"{client.name} hooks"


def _check_command(check: str, path: Path, words: Sequence[str], remedy: str) -> Finding:
    program = words[0]
    if not shutil.which(program):
        return problem(check, f"{path} starts {program or 'nothing'}, which cannot be found.", remedy)
    if not Path(program).is_absolute():
        return warning(check, f"{path} starts {program} by name, and clients often lack your PATH.", remedy)
    # Only a command that `keepwell install` wrote is known to be harmless to run.
    if tuple(words[1 : 1 + len(launch.ARGUMENTS)]) == launch.ARGUMENTS:
        version = _version_in(program)
        if version is None:
            return problem(check, f"{path} starts {program}, which cannot run Keepwell.", remedy)
        if version != __version__:
            return warning(check, f"{path} starts Keepwell {version}, and this is {__version__}.", remedy)
    return ok(check, str(path))


@functools.cache
def _version_in(python: str) -> str | None:
    try:
        done = subprocess.run([python, *launch.ARGUMENTS, "--version"], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip().removeprefix("keepwell ")


def _is_same_store(first: str, second: str) -> bool:
    return first == second or Path(first).expanduser().resolve() == Path(second).expanduser().resolve()
