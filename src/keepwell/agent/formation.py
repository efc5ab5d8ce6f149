"""Forming memories from an exchange.

The agent asks its own model and needs only core tools, so this works the same on a server that has no language model
or no sessions toolset.
"""

from contextlib import suppress

from keepwell import limits, text, times
from keepwell.agent.model import Model
from keepwell.agent.toolbox import Toolbox
from keepwell.config import Settings
from keepwell.errors import InvalidInput
from keepwell.facts import judging
from keepwell.operations.extraction.proposing import propose
from keepwell.prompts import context

_CATEGORIES = ("core_bio", "event", "work_project")


async def form_memories(model: Model, toolbox: Toolbox, settings: Settings, message: str, reply: str) -> None:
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
