"""The server's tools as one agent uses them: in its namespace, under its name, and asking before it destroys."""

from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from keepwell import limits
from keepwell.agent.connection import Connection, Reply
from keepwell.agent.turn import Listener
from keepwell.errors import ConfigError, InvalidInput, KeepwellError
from keepwell.operations import slash

# Given a question, it says whether to go ahead.
Confirm = Callable[[str], bool]
Arguments = dict[str, Any]

_SIGNED = ("store_memory", "extract_memories")
_DELETING = ("delete_", "clear_", "restore_")
_ADMIN = ("memory_stats", "clear_memory")


class Toolbox:
    def __init__(self, connection: Connection, author: str, namespace: str, confirm: Confirm, emit: Listener) -> None:
        self._connection, self._author, self._namespace = connection, author, namespace
        self._confirm, self._emit = confirm, emit
        # How many calls have taken memories away.
        self.deletions = 0

    def has(self, name: str) -> bool:
        return name in self._connection.tools

    def for_model(self) -> list[dict[str, Any]]:
        """Each tool as a function, without the arguments that are not the model's to choose."""
        functions = []
        for tool in self._connection.tools.values():
            fixed = {"namespace", *self._signature(tool.name)}
            properties = {name: part for name, part in tool.input_schema["properties"].items() if name not in fixed}
            parameters = tool.input_schema | {"properties": properties}
            functions.append({"name": tool.name, "description": tool.description, "parameters": parameters})
        return [{"type": "function", "function": function} for function in functions]

    async def call(self, name: str, arguments: Arguments) -> Reply:
        if arguments.get("namespace") not in (None, "", self._namespace):
            raise InvalidInput("Nothing was done, because this agent keeps to its own namespace; omit namespace.")
        if name.startswith(_DELETING) and arguments.get("dry_run") is not True:
            self.deletions += 1
        reply = await self._connection.call(name, arguments | self._signature(name) | {"namespace": self._namespace})
        if name == "store_memory" and reply.data.get("created"):
            outdated = f" (replaces {arguments['supersedes']})" if arguments.get("supersedes") else ""
            self._emit("remembered", f"{arguments['content']} [{reply.data['id']}]{outdated}")
        elif name == "extract_memories":
            for memory in reply.data.get("memories", []):
                if memory.get("created") and "id" in memory:
                    self._emit("remembered", f"{memory['content']} [{memory['id']}]")
        return reply

    async def call_with_consent(self, name: str, arguments: Arguments) -> Reply:
        question = _question(name, arguments)
        if question and self.has(name) and not self._confirm(question):
            raise InvalidInput("Nothing was deleted, because the user did not confirm it.")
        return await self.call(name, arguments)

    async def store_if_new(self, arguments: Arguments) -> Reply:
        """The server keeps the same words again if the author differs, as when one agent repeats another."""
        content = str(arguments.get("content") or "")
        if content.strip() and arguments.get("memory_type") != "episodic":
            for hit in await self.related(content):
                if _plain(hit["content"]) == _plain(content) and arguments.get("supersedes") in (None, "", hit["id"]):
                    return Reply(f"Already stored as {hit['id']}; update_memory changes it.", {})
        return await self.call("store_memory", arguments)

    async def related(self, text: str) -> list[dict[str, Any]]:
        search = {"query": text[-limits.QUERY_CHARS :], "memory_type": "long_term", "limit": 10, "min_score": 0}
        return list((await self.call("search_memory", search)).data["results"])

    async def run_for_model(self, name: str, encoded: str) -> str:
        """A failure is the call's result, so that the model can try again or tell the user."""
        self._emit("tool", name)
        arguments = decoded(encoded)
        if arguments is None:
            return f"Error: nothing was done, because the arguments are not a valid JSON object: {encoded[:200]!a}"
        try:
            if name == "memory_command" and self.has(name):
                calls = slash.parse(str(arguments.get("command") or ""))
                return "\n".join([(await self.call_with_consent(*call)).text for call in calls]) or slash.HELP
            if name == "store_memory":
                return (await self.store_if_new(arguments)).text
            return (await self.call_with_consent(name, arguments)).text
        except KeepwellError as error:
            return f"Error: {error}"

    def require(self, name: str) -> None:
        if not self.has(name):
            toolset = "admin" if name in _ADMIN else "sessions" if "session" in name or "compress" in name else "core"
            raise ConfigError(f"The server lacks the {toolset} toolset; start it with `--toolsets all` for this.")

    def _signature(self, name: str) -> Arguments:
        return {"author": self._author} if name in _SIGNED else {}


def decoded(encoded: str) -> Arguments | None:
    try:
        # Unlike the json module, this refuses what could not be sent on: NaN, and half a surrogate pair.
        arguments = from_json(encoded.strip().encode() or b"{}", allow_inf_nan=False)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _question(name: str, arguments: Arguments) -> str | None:
    if name == "clear_memory":
        kind = arguments.get("memory_type")
        return f"Clear {'all memories' if kind == 'all' else f'every {kind} memory'}? It can be undone."
    if name != "delete_memory" or arguments.get("dry_run") is True:
        return None
    # The server reads "true", "yes" and 1 as true as well.
    if arguments.get("erase") not in (None, False, "", "false"):
        return f"Erase the memory {arguments.get('id')} and its history? It cannot be undone."
    filters = [f"{key} {arguments[key]}" for key in ("memory_type", "author", "tags") if arguments.get(key)]
    # This is a clear by another name.
    if filters and not (arguments.get("id") or arguments.get("matching")):
        return f"Delete every memory with {' and '.join(filters)}? It can be undone."
    return None


def _plain(content: str) -> list[str]:
    return content.casefold().strip().rstrip(".").split()
