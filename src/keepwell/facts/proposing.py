"""Asking a chat model which facts a conversation holds. `extract_memories` and the agent both do it this way."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from keepwell import limits, times
from keepwell.config import Settings
from keepwell.errors import InvalidInput, ModelError
from keepwell.prompts import forming
from keepwell.providers.chat import ask
from keepwell.providers.ports import ChatModel


class ProposedFact(NamedTuple):
    """Each field is an argument of `store_memory`."""

    content: str
    importance: float
    category: str
    occurred_at: datetime | None = None
    supersedes: str | None = None
    topic: str | None = None
    cues: tuple[str, ...] = ()
    pinned: bool | None = None
    starts_at: str | None = None
    ends_at: str | None = None
    repeats: str | None = None
    source: str | None = None
    tags: tuple[str, ...] = ()
    author: str | None = None


async def propose(
    model: ChatModel, settings: Settings, related: Iterable[Mapping[str, Any]], messages: Iterable[Mapping[str, Any]]
) -> list[ProposedFact]:
    """The new facts in `messages`. `related` are search hits, which the model need not repeat and may supersede."""
    known: dict[str, dict[str, str]] = {}
    for hit in related:
        known[hit["id"]] = {"id": hit["id"], "date": hit["occurred_at"][:10], "content": hit["content"]}
        if hit.get("topic"):
            known[hit["id"]]["topic"] = hit["topic"]
    system = forming.system_prompt(forming.EXTRACTION, settings.extraction_prompt, settings.extraction_instructions)
    question = forming.extraction_input(times.now().astimezone(), known.values(), messages)
    facts = []
    for proposal in (await ask(model, system, question, forming.Proposals)).memories:
        if proposal.action == "skip" or not proposal.content.strip():
            continue
        if len(proposal.content) > limits.CONTENT_CHARS:
            raise ModelError("Nothing was changed, because the language model wrote a memory that is too long.")
        outdated = occurred_at = None
        # The model may retire only a memory that it was shown, and only once.
        if proposal.action == "supersede" and proposal.supersedes in known:
            outdated = known.pop(proposal.supersedes)["id"]
        # A bad date is ignored, since the sentence states the date too.
        with suppress(InvalidInput):
            occurred_at = times.parse(proposal.date or "", "date")
        importance = min(1.0, max(0.0, proposal.importance))
        category = proposal.category.strip()[: limits.NAME_CHARS] or "core_bio"
        topic = (proposal.topic or "").strip()[: limits.NAME_CHARS] or None
        cues = tuple(dict.fromkeys(cue.strip()[: limits.NAME_CHARS] for cue in proposal.cues if cue.strip()))
        described = topic, cues[: limits.TAGS], proposal.pinned or None, *_stated_times(proposal)
        facts.append(ProposedFact(proposal.content.strip(), importance, category, occurred_at, outdated, *described))
    return facts


def _stated_times(proposal: forming.Proposal) -> tuple[str | None, str | None, str | None]:
    """The start, end and repetition, or None for all three if they are invalid or contradict each other."""
    try:
        start = times.stated(proposal.starts_at, "starts_at") if proposal.starts_at else None
        end = times.stated(proposal.ends_at, "ends_at", end=True) if proposal.ends_at else None
    except InvalidInput:
        return None, None, None
    if start and end and times.parse_stated(end, "ends_at", end=True) < times.parse_stated(start, "starts_at"):
        return None, None, None
    repeats = proposal.repeats if start and proposal.repeats in ("weekly", "monthly", "yearly") else None
    return start, end, repeats
