"""Parsing a `/memory …` command. What follows the verb is the user's own text, so it is never split or unescaped."""

from typing import Any, NamedTuple

from keepwell.errors import InvalidInput
from keepwell.language.text import shorten

HELP = """\
/memory show                    counts, and the newest memories
/memory add TEXT                store a long-term memory
/memory list                    the newest memories, with their ids
/memory search QUERY            find memories
/memory delete ID               delete one memory
/memory delete --query TEXT     delete every memory that contains this exact text
/memory clear [short|all]       delete the short-term buffer, or everything (also long, episodic, entity)
/memory save NAME               save the short-term buffer as a session
/memory resume NAME             bring a session back
/memory sessions                list the sessions
/memory compress                fold older short-term items into a summary
/memory checkpoint [NAME]       mark the present state
/memory restore ID              go back to a checkpoint, or undo with a token
/memory checkpoints             list the checkpoints
/memory refresh                 catch up with what other processes wrote
/memory help                    this list"""

# Each verb's tool, and the argument that takes the rest of the line.
_VERBS = {
    "show": ("memory_stats", None),
    "refresh": ("memory_stats", None),
    "add": ("store_memory", "content"),
    "list": ("search_memory", None),
    "search": ("search_memory", "query"),
    "delete": ("delete_memory", "id"),
    "save": ("save_session", "session"),
    "resume": ("resume_session", "session"),
    "sessions": ("list_sessions", None),
    "compress": ("compress_memory", None),
    "restore": ("restore_checkpoint", "checkpoint"),
    "checkpoints": ("list_checkpoints", None),
}
_CLEARED = {"": "short_term", "short": "short_term", "long": "long_term", "entities": "entity"}
_LISTED = 50


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]


def parse(command: str) -> list[Call]:
    """The calls that carry out a command; none for help."""
    verb, rest = _first_word(command)
    if verb in ("/memory", "memory"):
        verb, rest = _first_word(rest)
    if verb in ("", "help"):
        return []
    if verb == "checkpoint":
        return [Call("create_checkpoint", {"name": rest})]
    if verb == "clear":
        return [Call("clear_memory", {"memory_type": _CLEARED.get(rest.lower(), rest)})]
    if verb not in _VERBS:
        raise InvalidInput(f"There is no command /memory {shorten(verb, 40)}; /memory help lists them.")
    tool, argument = _VERBS[verb]
    if verb == "delete" and _first_word(rest)[0] == "--query":
        argument, rest = "matching", _unquoted(_first_word(rest)[1])
    if bool(argument) != bool(rest):
        usage = " or ".join(line.split("  ")[0] for line in HELP.splitlines() if line.split()[1] == verb)
        raise InvalidInput(f"Write it as {usage}.")
    calls = [Call(tool, {argument: rest} if argument else {"limit": _LISTED} if verb == "list" else {})]
    if verb == "show":
        return [*calls, Call("search_memory", {})]
    return calls


def _first_word(line: str) -> tuple[str, str]:
    word, *rest = line.split(maxsplit=1) or [""]
    return word.lower(), "".join(rest).strip()


def _unquoted(pattern: str) -> str:
    is_quoted = len(pattern) > 1 and pattern[0] == pattern[-1] and pattern[0] in "\"'"
    return pattern[1:-1] if is_quoted else pattern
