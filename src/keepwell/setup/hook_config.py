"""Adding, finding and removing Keepwell's entries in a client's file of hooks."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from keepwell.errors import ConfigError
from keepwell.setup import clients
from keepwell.setup.clients import HookFile
from keepwell.setup.config_file import ConfigFile
from keepwell.setup.jsonc import Keys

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
        # No hook is marked async, because `claude -p` kills those when it exits.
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


def command_line(words: Sequence[str]) -> str:
    if clients.SYSTEM != "win32":
        return shlex.join(words)
    for word in words:
        if _UNQUOTABLE.search(word):
            raise ConfigError(f'A hook on Windows cannot be given {word}; use a path and names without ", $, ` or %.')
    # The client chooses the shell. PowerShell takes a line that starts with a quote for text, so only parts are quoted.
    return " ".join(_NEEDS_QUOTES.sub(r'"\g<0>"', word.replace("\\", "/")) for word in words)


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
