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
from keepwell.prompts import context, forming
from keepwell.providers import structured

_CATEGORIES = ("core_bio", "event", "work_project")


async def form_memories(model: Model, toolbox: Toolbox, settings: Settings, message: str, reply: str) -> None:
    said = {"user": context.without_context(message), "assistant": context.without_context(reply)}
    # The reply is searched for too, so that the model can tell what in it was only recalled.
    hits = [hit for words in said.values() if words.strip() for hit in await toolbox.related(words)]
    known = {hit["id"]: {"id": hit["id"], "date": hit["occurred_at"][:10], "content": hit["content"]} for hit in hits}
    system = forming.system_prompt(forming.EXTRACTION, settings.extraction_prompt, settings.extraction_instructions)
    exchange = [{"role": role, "content": words} for role, words in said.items()]
    question = forming.extraction_input(times.now().astimezone(), known.values(), exchange)

    for proposal in (await structured.ask(model, system, question, forming.Proposals)).memories:
        if proposal.action == "skip" or not proposal.content.strip():
            continue
        memory = {
            "content": proposal.content.strip(),
            "category": proposal.category if proposal.category in _CATEGORIES else "core_bio",
            "importance": min(1.0, max(0.0, proposal.importance)),
            "source": text.shorten(said["user"].strip(), limits.CONTENT_CHARS),
        }
        # The model may retire only a memory that it was shown, and only once.
        if proposal.action == "supersede" and proposal.supersedes in known:
            del known[proposal.supersedes]
            memory["supersedes"] = proposal.supersedes
        # A date is a nicety, and the sentence carries it too.
        with suppress(InvalidInput):
            memory["occurred_at"] = times.show(times.parse(proposal.date or "", "date"))
        await toolbox.store_if_new(memory)
