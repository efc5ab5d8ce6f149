"""The agent loop: recall, answer with tools, then remember.

The agent asks its own model and needs only core tools, so this works the same on a server that has no language model
or no sessions toolset.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from keepwell import limits, times
from keepwell.agent import toolbox
from keepwell.agent.model import Message, Model, resumed, spoken, trimmed, with_prompt
from keepwell.agent.toolbox import Confirm, Toolbox, decoded
from keepwell.agent.turn import Event, Listener, Turn, log_warnings
from keepwell.config import Settings, load_settings
from keepwell.errors import ConfigError, InvalidInput, KeepwellError, ModelError
from keepwell.facts import judging
from keepwell.facts.proposing import propose
from keepwell.language import text
from keepwell.operations import slash
from keepwell.prompts import context
from keepwell.prompts.instructions import MEMORY_IS_DOWN, MEMORY_IS_OFF, NO_MODEL, ROLE, system_prompt, with_memory

_CATEGORIES = ("core_bio", "event", "work_project")


class Agent:
    """A chat model with long-term memory. `docs/agent.md` explains each argument.

    async with keepwell.Agent("assistant", model="gpt-4o-mini") as agent:
        print((await agent.ask("My cat is called Miso")).reply)
    """

    def __init__(
        self,
        name: str,
        instructions: str = ROLE,
        *,
        model: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        namespace: str | None = None,
        session: str | None = None,
        store: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        max_steps: int = 8,
        max_messages: int = 40,
        timeout: float = 120,
        confirm: Confirm = lambda _: False,
        on_event: Listener = log_warnings,
    ) -> None:
        self._settings = load_settings(llm_model=model)
        if not self._settings.llm_model:
            raise ConfigError(NO_MODEL)
        if not name.strip() or max_steps < 0 or max_messages < 1 or not timeout > 0:
            raise InvalidInput("An agent needs a name, max_steps from 0, max_messages from 1 and a timeout above 0.")
        if url and store:
            raise InvalidInput("Give a store or a server's URL, not both.")
        self.name, self.instructions, self.session = name.strip(), instructions, session
        self.namespace = f"agent-{self.name}" if namespace is None else namespace
        self.history: list[Message] = []
        self._max_steps, self._max_messages, self._on_event = max_steps, max_messages, on_event
        self._turn: Turn | None = None
        self._one_at_a_time = asyncio.Lock()
        self._is_open = self._has_memory = False
        if url:
            server = toolbox.remote_server(url, token or os.environ.get("KEEPWELL_TOKEN"))
        else:
            server = toolbox.own_server(store, self.namespace or None)
        self._connection = toolbox.ServerConnection(server, self._emit)
        self._toolbox = Toolbox(self._connection, self.name, self.namespace, confirm, self._emit)
        self._model = Model(self._settings.llm_model, base_url, api_key, timeout, self._emit)

    async def __aenter__(self) -> Self:
        self._is_open = True
        try:
            # A wrong token, namespace or store shows now, before anything is said.
            probe = await self._toolbox.call("get_context", {})
            self._has_memory = probe.data.get("status") != "not_configured"
            if not self._has_memory:
                self._emit("warning", probe.text)
            elif self.session and any(s["session"] == self.session for s in await self._sessions()):
                await self._run(slash.Call("resume_session", {"session": self.session}))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        await self._connection.close()
        await self._model.close()

    async def ask(self, message: str) -> Turn:
        """Send one message and return the turn.

        If the model fails, this raises `ModelError` and the history is unchanged.
        """
        self._require_open()
        if not message.strip() or message.encode(errors="replace").decode() != message:
            raise InvalidInput("The message is empty or is not valid Unicode.")
        async with self._one_at_a_time:
            turn = self._turn = Turn()
            try:
                deletions = self._toolbox.deletions
                messages = await self._answer(await self._recall(message), message)
                self.history = trimmed([*self.history, *messages], self._max_messages)
                self._emit("answered", turn.reply)
                if self._has_memory and self.session:
                    with self._as_warning("This exchange is not saved in the session."):
                        await self.call("add_messages", session=self.session, messages=spoken(messages, self.name))
                # "Forget that I live in Ghent" must not become a memory of living in Ghent.
                if self._has_memory and self._toolbox.deletions == deletions:
                    with self._as_warning("Forming memories from this exchange failed."):
                        await _form_memories(self._model, self._toolbox, self._settings, message, turn.reply)
            finally:
                self._turn = None
        return turn

    async def command(self, line: str) -> str:
        """Run a `/memory …` command, and return its output."""
        self._require_open()
        async with self._one_at_a_time:
            return "\n".join([await self._run(call) for call in slash.parse(line)]) or slash.HELP

    async def call(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """Call one of the server's tools in this agent's namespace and name, without asking for confirmation."""
        self._require_open()
        return (await self._toolbox.call(tool, arguments)).data

    async def clear(self) -> dict[str, Any]:
        """Delete the memories that carry this agent's name, and no others. The result has an `undo` token."""
        result = await self.call("delete_memory", author=self.name)
        self.history = [message for message in self.history if message["role"] == "system"]
        return result

    def has_tool(self, name: str) -> bool:
        return self._toolbox.has(name)

    async def _recall(self, message: str) -> str:
        """What the system prompt says about memory."""
        if not self._has_memory:
            return MEMORY_IS_OFF
        with self._as_warning("Nothing was recalled."):
            found = await self.call("get_context", query=message[-limits.QUERY_CHARS :])
            lines = [line.removeprefix("- ") for line in found["context"].splitlines()]
            for id in found["ids"]:
                self._emit("recalled", next((line for line in lines if line.endswith(f" [{id}]")), id))
            notice = found.get("notice")
            if notice:
                self._emit("warning", notice)
            return with_memory(found["context"])
        return MEMORY_IS_DOWN

    async def _answer(self, recalled: str, message: str) -> list[Message]:
        """The turn's messages, from the user's to the reply."""
        prompt = system_prompt(self.instructions, times.now().astimezone(), recalled)
        messages: list[Message] = [{"role": "user", "content": message}]
        steps_left = self._max_steps if self._has_memory else 0
        while True:
            sent = with_prompt(prompt, trimmed([*self.history, *messages], self._max_messages))
            tools = {"tools": self._toolbox.for_model()} if steps_left else {}
            answer = await self._model.answer(sent, lambda piece: self._emit("text", piece), **tools)
            if not (steps_left and answer.calls):
                break
            if answer.text.strip():
                self._emit("text", "\n")
            messages.append({"role": "assistant", "content": answer.text or None, "tool_calls": answer.calls})
            # In the order given, because a model that asks for a checkpoint and a delete means that order.
            for call in answer.calls:
                function = call["function"]
                result = await self._toolbox.run_for_model(function["name"], function["arguments"])
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
                # llama.cpp and Ollama refuse a history in which the arguments do not parse.
                if not decoded(function["arguments"]):
                    function["arguments"] = "{}"
            steps_left = steps_left - 1
            if not steps_left:
                self._emit("warning", f"The step limit of {self._max_steps} is reached, so the model must answer now.")
        if not answer.text.strip():
            raise ModelError("The model gave no answer; try again.")
        if not answer.is_whole:
            self._emit("warning", "The answer was cut short.")
        return [*messages, {"role": "assistant", "content": answer.text}]

    async def _run(self, call: slash.Call) -> str:
        """A command's call. Saving and resuming also act on this conversation, which goes on as that session."""
        self._toolbox.require(call.tool)
        extras: dict[str, dict[str, object]] = {
            "save_session": {"messages": spoken(self.history, self.name)},
            "resume_session": {"max_messages": self._max_messages, "max_chars": 10**9},
        }
        extra = extras.get(call.tool, {})
        reply = await self._toolbox.call_with_consent(call.tool, call.arguments | extra)
        if extra and self._has_memory:
            self.session = reply.data["session"]
            if call.tool == "resume_session":
                self.history = resumed(reply.data)
        return reply.text

    async def _sessions(self) -> list[dict[str, Any]]:
        self._toolbox.require("list_sessions")
        page = await self.call("list_sessions")
        sessions = list(page["sessions"])
        while "next_cursor" in page:
            page = await self.call("list_sessions", cursor=page["next_cursor"])
            sessions += page["sessions"]
        return sessions

    def _require_open(self) -> None:
        if not self._is_open:
            raise InvalidInput("The agent is not open; use it inside `async with keepwell.Agent(...) as agent`.")

    def _emit(self, event: Event, text: str) -> None:
        if self._turn:
            self._turn.note(event, text)
        self._on_event(event, text)

    @contextmanager
    def _as_warning(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except KeepwellError as error:
            self._emit("warning", f"{consequence} {error}")


async def _form_memories(model: Model, toolbox: Toolbox, settings: Settings, message: str, reply: str) -> None:
    said = {"user": context.without_context(message), "assistant": context.without_context(reply)}
    # The reply is searched for too, so that the model can tell what in it was only recalled.
    hits = [hit for words in said.values() if words.strip() for hit in await toolbox.related(words)]
    exchange = [{"role": role, "content": words} for role, words in said.items()]
    questions = []
    for fact in await propose(model, settings, hits, exchange):
        memory = {name: value for name, value in fact._asdict().items() if value not in (None, ())}
        memory["source"] = text.shorten(said["user"].strip(), limits.CONTENT_CHARS)
        if fact.category not in _CATEGORIES:
            memory["category"] = "core_bio"
        if fact.occurred_at:
            memory["occurred_at"] = times.show(fact.occurred_at)
        stored = (await toolbox.store_if_new(memory)).data
        questions += judging.about_similar({**memory, "id": stored.get("id")}, stored.get("similar", ()))
    for answer in filter(None, await judging.ask(model, questions) if questions else ()):
        # Two of the new facts can replace the same one.
        with suppress(InvalidInput):
            await toolbox.call(answer["tool"], answer["arguments"])
